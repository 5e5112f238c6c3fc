//! The header of a `.npy` file: a Python dictionary with three keys.

use std::fmt;
use std::io::Read;

use anyhow::{Context, bail, ensure};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far above what an array of numbers needs.
const MAX_BYTES: usize = 1 << 16;

/// The length of each axis. It prints as a Python tuple.
pub struct Shape(pub Vec<u64>);

pub struct Header {
    /// NumPy's name for the element type, such as `<u2`.
    pub descr: String,
    pub fortran_order: bool,
    pub shape: Shape,
}

impl Header {
    pub fn read(file: &mut impl Read) -> anyhow::Result<Header> {
        let mut take = |len: usize| {
            let mut bytes = vec![0; len];
            file.read_exact(&mut bytes)
                .map(|()| bytes)
                .context("its header is cut short")
        };
        let start = take(8)?;
        ensure!(
            !start.starts_with(b"PK"),
            "it is a .npz archive: save one array with numpy.save"
        );
        ensure!(
            start.starts_with(MAGIC),
            "it is not a .npy file: write one with numpy.save"
        );
        let width = match start[6] {
            1 => 2,
            2 | 3 => 4,
            version => bail!("its .npy version, {version}, is unknown"),
        };
        let len = take(width)?
            .iter()
            .rev()
            .fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        ensure!(
            len <= MAX_BYTES,
            "its header claims {len} bytes, over the limit of {MAX_BYTES}"
        );
        Header::parse(&String::from_utf8_lossy(&take(len)?))
    }

    fn parse(text: &str) -> anyhow::Result<Header> {
        let text: String = text.replace('"', "'").split_whitespace().collect();
        // What stands after `key`, between `open` and one of `close`.
        let value = |key: &str, open: &str, close: &[char]| {
            let (_, rest) = text.split_once(&format!("'{key}':{open}"))?;
            Some(rest.split_once(close)?.0)
        };
        ensure!(
            !text.contains("'descr':["),
            "it holds records: save one plain array"
        );
        let parsed = || {
            let sides = value("shape", "(", &[')'])?.split_terminator(',');
            // Python 2 wrote long integers with an L.
            let sides = sides.map(|side| side.trim_end_matches('L').parse().ok());
            Some(Header {
                descr: value("descr", "'", &['\''])?.into(),
                fortran_order: value("fortran_order", "", &[',', '}'])?
                    .to_lowercase()
                    .parse()
                    .ok()?,
                shape: Shape(sides.collect::<Option<_>>()?),
            })
        };
        parsed().with_context(|| {
            format!(
                "its header is damaged: {:.100}",
                text.escape_debug().to_string()
            )
        })
    }

    /// Version 1, padded so that the values start on a multiple of 64 bytes.
    pub fn to_bytes(descr: &str, shape: &Shape) -> Vec<u8> {
        let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
        let len = (10 + text.len() + 1).next_multiple_of(64) - 10;
        let text = format!("{text:0$}\n", len - 1);
        [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat()
    }
}

impl Shape {
    /// The index, as NumPy writes it, of the element at `position` in a file.
    pub fn index(&self, mut position: u64, fortran_order: bool) -> Vec<u64> {
        let mut digit = |side: &u64| (position % side, position /= side).0;
        if fortran_order {
            return self.0.iter().map(digit).collect();
        }
        let backwards: Vec<_> = self.0.iter().rev().map(&mut digit).collect();
        backwards.into_iter().rev().collect()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides: Vec<_> = self.0.iter().map(u64::to_string).collect();
        write!(
            f,
            "({}{})",
            sides.join(", "),
            if sides.len() == 1 { "," } else { "" }
        )
    }
}

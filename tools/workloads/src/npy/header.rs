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
        let start = read_bytes(file, 8)?;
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
        let mut len = [0; 4];
        len[..width].copy_from_slice(&read_bytes(file, width)?);
        let len = u32::from_le_bytes(len) as usize;
        ensure!(
            len <= MAX_BYTES,
            "its header claims {len} bytes, over the limit of {MAX_BYTES}"
        );
        Header::parse(&String::from_utf8_lossy(&read_bytes(file, len)?))
    }

    fn parse(text: &str) -> anyhow::Result<Header> {
        let text: String = text.replace('"', "'").split_whitespace().collect();
        ensure!(
            !text.contains("'descr':["),
            "it holds records: save one plain array"
        );
        match Header::from_dictionary(&text) {
            Some(header) => Ok(header),
            None => bail!(
                "its header is damaged: {:.100}",
                text.escape_debug().to_string()
            ),
        }
    }

    /// `text` has no spaces, and only single quotes.
    fn from_dictionary(text: &str) -> Option<Header> {
        let descr = between(text, "'descr':'", &['\''])?;
        let order = between(text, "'fortran_order':", &[',', '}'])?;
        let mut sides = Vec::new();
        for side in between(text, "'shape':(", &[')'])?.split_terminator(',') {
            // Python 2 wrote long integers with an L.
            sides.push(side.trim_end_matches('L').parse().ok()?);
        }
        Some(Header {
            descr: descr.into(),
            fortran_order: order.to_lowercase().parse().ok()?,
            shape: Shape(sides),
        })
    }

    /// Version 1, padded so that the values start on a multiple of 64 bytes.
    pub fn to_bytes(descr: &str, shape: &Shape) -> Vec<u8> {
        let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
        // The version and the length take two bytes each.
        let before = MAGIC.len() + 4;
        let len = (before + text.len() + 1).next_multiple_of(64) - before;
        let text = format!("{text:0$}\n", len - 1);
        [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat()
    }
}

fn read_bytes(file: &mut impl Read, len: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    file.read_exact(&mut bytes)
        .context("its header is cut short")?;
    Ok(bytes)
}

/// What stands after `start`, up to one of `ends`.
fn between<'a>(text: &'a str, start: &str, ends: &[char]) -> Option<&'a str> {
    let (_, rest) = text.split_once(start)?;
    let (value, _) = rest.split_once(ends)?;
    Some(value)
}

impl Shape {
    /// The number of elements, or `u64::MAX` if it is greater.
    pub fn count(&self) -> u64 {
        self.0.iter().copied().fold(1, u64::saturating_mul)
    }

    /// The index, as NumPy writes it, of the element at `position` in a file.
    pub fn index(&self, mut position: u64, fortran_order: bool) -> Vec<u64> {
        let axes = self.0.len();
        let mut index = vec![0; axes];
        for step in 0..axes {
            let axis = if fortran_order { step } else { axes - 1 - step };
            index[axis] = position % self.0[axis];
            position /= self.0[axis];
        }
        index
    }

    /// Where the element at `position` in C's order lies in Fortran's.
    pub fn fortran_position(&self, mut position: u64) -> u64 {
        let mut reordered = 0;
        for side in self.0.iter().rev() {
            reordered = reordered * side + position % side;
            position /= side;
        }
        reordered
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides: Vec<_> = self.0.iter().map(u64::to_string).collect();
        match &sides[..] {
            [only] => write!(f, "({only},)"),
            _ => write!(f, "({})", sides.join(", ")),
        }
    }
}

//! The element types that a file may hold, and what they are read as.

use anyhow::bail;

/// How a file stores one number.
#[derive(Clone, Copy)]
pub struct DataType {
    /// NumPy's letter: `u`, `i` or `f`.
    kind: char,
    pub bytes: usize,
    big_endian: bool,
}

impl DataType {
    pub fn parse<T: Element>(descr: &str) -> anyhow::Result<DataType> {
        let mut letters = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        match (letters.next(), letters.as_str().parse()) {
            (Some(kind), Ok(bytes)) if T::reads(kind, bytes) => Ok(DataType {
                kind,
                bytes,
                big_endian: descr.starts_with('>'),
            }),
            _ => bail!(
                "its element type is `{}`, but must be {}",
                descr.escape_debug(),
                T::TYPES
            ),
        }
    }

    /// Whether the bytes are already a `T`, of which every value is allowed.
    pub fn is_plain<T>(self) -> bool {
        self.kind == 'u'
            && self.bytes == size_of::<T>()
            && self.big_endian == cfg!(target_endian = "big")
    }

    fn bits(self, bytes: &[u8]) -> u64 {
        let append = |sum: u64, &byte: &u8| sum << 8 | u64::from(byte);
        if self.big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        }
    }
}

/// A type that a file's numbers are converted to.
pub trait Element: bytemuck::Pod {
    /// The stored types that it reads, in words.
    const TYPES: &str;

    fn reads(kind: char, bytes: usize) -> bool;

    /// Converts one number, or says what is wrong with it.
    fn convert(data_type: DataType, bytes: &[u8]) -> Result<Self, String>;
}

/// An unsigned type, which reads any integer that fits.
pub trait Unsigned: bytemuck::Pod + TryFrom<i128> {}
impl Unsigned for u16 {}
impl Unsigned for u32 {}

impl<T: Unsigned> Element for T {
    const TYPES: &str = "an integer type";

    fn reads(kind: char, bytes: usize) -> bool {
        matches!((kind, bytes), ('u' | 'i', 1 | 2 | 4 | 8))
    }

    #[inline]
    fn convert(data_type: DataType, bytes: &[u8]) -> Result<T, String> {
        let bits = data_type.bits(bytes);
        let value = if data_type.kind == 'i' {
            // Shifting up and down again extends the sign.
            let unused = 64 - 8 * data_type.bytes;
            i128::from((bits << unused) as i64 >> unused)
        } else {
            i128::from(bits)
        };
        let most = u64::MAX >> (64 - 8 * size_of::<T>());
        value
            .try_into()
            .map_err(|_| format!("{value}, outside 0 to {most}"))
    }
}

impl Element for f32 {
    const TYPES: &str = "float32 or float64";

    fn reads(kind: char, bytes: usize) -> bool {
        matches!((kind, bytes), ('f', 4 | 8))
    }

    fn convert(data_type: DataType, bytes: &[u8]) -> Result<f32, String> {
        let bits = data_type.bits(bytes);
        let value = match data_type.bytes {
            4 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        };
        let narrow = value as f32;
        if !narrow.is_finite() {
            return Err(format!("{value:e}, no finite float32"));
        }
        Ok(narrow)
    }
}

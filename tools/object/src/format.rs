//! What the readers share: their error, and reading that checks its bounds.

use std::fmt::Display;
use std::io::Read;

use flate2::bufread::ZlibDecoder;
use ruzstd::{BlockDecodingStrategy, FrameDecoder};

/// The most that one compressed piece may unpack to.
pub(crate) const MAX_UNPACKED: u64 = 16 << 30;

/// Why some bytes are not a code object, a bundle or a library.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FormatError(String);

pub(crate) type Result<T> = std::result::Result<T, FormatError>;

pub(crate) fn bad(cause: impl Display) -> FormatError {
    FormatError(cause.to_string())
}

pub(crate) fn bad_elf(cause: object::Error) -> FormatError {
    bad(format_args!(
        "the ELF file is damaged or cut short ({cause})"
    ))
}

/// The `len` bytes from `start` on.
pub(crate) fn range(bytes: &[u8], start: u64, len: u64) -> Result<&[u8]> {
    let end = start.saturating_add(len);
    let found = usize::try_from(end)
        .ok()
        .and_then(|end| bytes.get(start as usize..end));
    found.ok_or_else(|| {
        bad(format_args!(
            "it is cut short: {end} bytes are needed and {} are there",
            bytes.len()
        ))
    })
}

/// Reads little-endian fields one after another.
pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    pub(crate) at: u64,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8], at: u64) -> Reader<'a> {
        Reader { bytes, at }
    }

    pub(crate) fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let taken = range(self.bytes, self.at, len)?;
        self.at += len;
        Ok(taken)
    }

    /// An unsigned number that is `width` bytes wide.
    pub(crate) fn number(&mut self, width: u64) -> Result<u64> {
        Ok(self
            .take(width)?
            .iter()
            .rev()
            .fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    pub(crate) fn u32(&mut self) -> Result<u32> {
        Ok(self.number(4)? as u32)
    }

    pub(crate) fn u64(&mut self) -> Result<u64> {
        self.number(8)
    }

    /// Text that follows its length.
    pub(crate) fn text(&mut self) -> Result<&'a str> {
        let len = self.u64()?;
        std::str::from_utf8(self.take(len)?).map_err(|_| bad("a name in it is not UTF-8"))
    }
}

/// A way to unpack the data at the start of some bytes, which it takes from them.
#[derive(Clone, Copy)]
pub(crate) enum Method {
    Zlib,
    Zstd,
}

/// Unpacks to exactly `len` bytes. Memory grows with the real data, not with what `len` claims.
pub(crate) fn unpack(method: Method, packed: &mut &[u8], len: u64) -> Result<Vec<u8>> {
    if len > MAX_UNPACKED {
        return Err(bad(format_args!(
            "it claims {len} bytes, over the limit of {MAX_UNPACKED}"
        )));
    }
    let mut bytes = Vec::new();
    match method {
        Method::Zlib => {
            let mut decoder = ZlibDecoder::new(packed).take(len + 1);
            decoder.read_to_end(&mut bytes).map_err(damaged)?;
        }
        Method::Zstd => bytes = unpack_zstd(packed, len)?,
    }
    if bytes.len() as u64 != len {
        return Err(wrong_length(len));
    }
    Ok(bytes)
}

/// Reads one zstd frame, which may hold no more than `most` bytes.
pub fn unpack_zstd(mut packed: &mut dyn Read, most: u64) -> Result<Vec<u8>> {
    let mut decoder = FrameDecoder::new();
    decoder.init(&mut packed).map_err(damaged)?;
    let enough = BlockDecodingStrategy::UptoBytes(most as usize + 1);
    let is_whole = decoder.decode_blocks(packed, enough).map_err(damaged)?;
    let bytes = decoder.collect().unwrap_or_default();
    if !is_whole || bytes.len() as u64 > most {
        return Err(wrong_length(most));
    }
    let stated = decoder.get_checksum_from_data();
    if stated.is_some() && stated != decoder.get_calculated_checksum() {
        return Err(damaged("the checksum differs"));
    }
    Ok(bytes)
}

fn wrong_length(len: u64) -> FormatError {
    bad(format_args!(
        "it does not unpack to the {len} bytes that it claims"
    ))
}

fn damaged(cause: impl Display) -> FormatError {
    bad(format_args!("its compressed data are damaged ({cause})"))
}

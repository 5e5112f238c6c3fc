//! Stands for `compression` in a build script, which is spared compiling libzstd. It stores values
//! as they are, and reads those that the command has compressed.

use std::io::{self, Read};

use hipkiln_object::unpack_zstd;

pub(super) fn compress(_value: &[u8]) -> Option<Vec<u8>> {
    None
}

pub(super) fn decompress(mut packed: &[u8], most: u64) -> Option<Vec<u8>> {
    unpack_zstd(&mut packed, most).ok()
}

pub(super) fn reader(mut packed: impl Read, most: u64) -> io::Result<impl Read> {
    let value = unpack_zstd(&mut packed, most).map_err(io::Error::other)?;
    Ok(io::Cursor::new(value))
}

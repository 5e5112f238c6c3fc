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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_libzstd_has_packed_is_read_up_to_the_limit() {
        let value: Vec<u8> = (0..300_000u32).map(|n| (n % 251) as u8).collect();
        assert_eq!(compress(&value), None);
        let packed = zstd::bulk::compress(&value, 1).unwrap();
        let size = value.len() as u64;
        assert_eq!(decompress(&packed, size - 1), None);
        assert_eq!(decompress(&packed[..packed.len() - 1], size), None);

        let mut read = Vec::new();
        let mut unpacking = reader(&packed[..], size).unwrap();
        unpacking.read_to_end(&mut read).unwrap();
        assert!(read == value);
    }
}

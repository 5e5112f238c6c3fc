//! Reads users' files, which may be pipes or devices that never end.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{bail, ensure};
use hipkiln_jobs::format_size;

/// How much of a file is read before its kind is judged.
const HEAD_BYTES: u64 = 1 << 20;
/// The most that is held of an input whose length is not known ahead.
const MOST_STREAM_BYTES: usize = 1 << 30;

/// A whole file, if `check_head` accepts its start.
pub fn read(
    path: &Path,
    check_head: impl FnOnce(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    let mut bytes = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
    check_head(&bytes)?;
    let length = metadata.is_file().then_some(metadata.len());
    read_rest(file, length, &mut bytes)?;
    Ok(bytes)
}

/// Adds the rest of an input to its start in `bytes`. `length` is that of the whole, if known.
pub fn read_rest(
    mut input: impl Read,
    length: Option<u64>,
    bytes: &mut Vec<u8>,
) -> anyhow::Result<()> {
    let length = usize::try_from(length.unwrap_or(0))?;
    let most = length.max(MOST_STREAM_BYTES);
    let mut piece = Vec::new();
    loop {
        piece.clear();
        if input.by_ref().take(HEAD_BYTES).read_to_end(&mut piece)? == 0 {
            return Ok(());
        }
        let needed = bytes.len() + piece.len();
        ensure!(
            needed <= most,
            "it goes on past {}, the limit for a pipe or a compressed file: if that is right, \
             save it as a plain file first",
            format_size(most as u64)
        );
        if needed > bytes.capacity() {
            let room = if needed <= length {
                length
            } else {
                most.min(2 * needed)
            };
            if bytes.try_reserve_exact(room - bytes.len()).is_err() {
                return too_large(room);
            }
        }
        bytes.extend_from_slice(&piece);
    }
}

/// Fails if this much cannot be allocated. It goes before code that would abort in that case.
pub fn ensure_memory(bytes: usize) -> anyhow::Result<()> {
    let mut trial = Vec::<u8>::new();
    if trial.try_reserve_exact(bytes).is_err() {
        return too_large(bytes);
    }
    std::hint::black_box(&trial);
    Ok(())
}

fn too_large(bytes: usize) -> anyhow::Result<()> {
    bail!(
        "it needs about {} of memory, which is more than this process may have: give a smaller \
         file, or raise the limit on memory",
        format_size(bytes as u64)
    )
}

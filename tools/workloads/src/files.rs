//! Opens the workloads' inputs, and writes their outputs all or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Take, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use flate2::bufread::MultiGzDecoder;
use tempfile::NamedTempFile;

use crate::error::usage;

/// Real data shrink far less than this in gzip…
const MOST_RATIO: u64 = 200;
/// …though a small file may.
const ANY_RATIO_BYTES: u64 = 64 << 20;

/// Runs a reader, and names the file in its error.
pub fn read<T>(path: &Path, reader: impl FnOnce(&Path) -> anyhow::Result<T>) -> anyhow::Result<T> {
    reader(path).with_context(|| format!("cannot read {}", path.display()))
}

/// An open file, which is unpacked as it is read if it is gzipped.
pub struct Input {
    pub contents: Box<dyn Read>,
    /// The length of the contents, if that is known ahead.
    pub length: Option<u64>,
}

pub fn open(path: &Path) -> io::Result<Input> {
    let mut file = BufReader::new(File::open(path)?);
    let metadata = file.get_ref().metadata()?;
    if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        let gzip = Gzip {
            decoder: MultiGzDecoder::new(file.take(u64::MAX)),
            unpacked: 0,
        };
        return Ok(Input {
            contents: Box::new(gzip),
            length: None,
        });
    }
    Ok(Input {
        contents: Box::new(file),
        length: metadata.is_file().then_some(metadata.len()),
    })
}

struct Gzip {
    /// The limit counts down the bytes that were read.
    decoder: MultiGzDecoder<Take<BufReader<File>>>,
    unpacked: u64,
}

impl Read for Gzip {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.decoder.read(bytes).map_err(|cause| {
            io::Error::other(format!("its gzip stream is cut short or damaged ({cause})"))
        })?;
        self.unpacked += len as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        if self.unpacked > ANY_RATIO_BYTES.max(packed * MOST_RATIO) {
            return Err(io::Error::other(format!(
                "it unpacks to over {MOST_RATIO} times its size: if that is right, gunzip it first"
            )));
        }
        Ok(len)
    }
}

/// Fails if writing `output` would replace one of the inputs.
pub fn check_is_no_input(output: &Path, inputs: &[Option<&PathBuf>]) -> anyhow::Result<()> {
    let Ok(real) = output.canonicalize() else {
        return Ok(());
    };
    for input in inputs.iter().flatten() {
        if input.canonicalize().is_ok_and(|path| path == real) {
            let output = output.display();
            return Err(usage(format!("{output} is an input: name another output")));
        }
    }
    Ok(())
}

/// Files of which none appears until all are whole.
#[derive(Default)]
pub struct Outputs(Vec<PendingFile>);

/// A whole file that is not yet in its place.
struct PendingFile {
    file: NamedTempFile,
    destination: PathBuf,
}

impl Outputs {
    pub fn add(
        &mut self,
        path: &Path,
        fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let pending = PendingFile::write(path, fill).with_context(|| cannot_write(path))?;
        self.0.push(pending);
        Ok(())
    }

    pub fn publish(self) -> anyhow::Result<()> {
        for PendingFile { file, destination } in self.0 {
            file.persist(&destination)
                .with_context(|| cannot_write(&destination))?;
        }
        Ok(())
    }
}

impl PendingFile {
    fn write(
        path: &Path,
        fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> anyhow::Result<PendingFile> {
        // A link is followed, not replaced.
        let destination = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        if destination.exists() {
            ensure!(!destination.is_dir(), "it is a folder");
            ensure!(destination.is_file(), "it is no ordinary file");
        }
        let folder = destination.with_file_name("");
        fs::create_dir_all(&folder)?;
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        let mut out = BufWriter::with_capacity(1 << 16, file.as_file());
        fill(&mut out)?;
        out.flush()?;
        drop(out);
        Ok(PendingFile { file, destination })
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// What a reader makes of a file with these bytes.
#[cfg(test)]
pub fn read_bytes<T>(bytes: &[u8], reader: impl FnOnce(&Path) -> T) -> T {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    reader(file.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gzip_bomb_is_refused_early() {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(&vec![b'A'; 1 << 20]).unwrap();
        let member = encoder.finish().unwrap();
        let unpack = |members| {
            read_bytes(&member.repeat(members), |path| {
                io::copy(&mut open(path)?.contents, &mut io::sink())
            })
        };
        assert_eq!(unpack(2).unwrap(), 2 << 20);
        assert!(
            unpack(10_000)
                .unwrap_err()
                .to_string()
                .contains("over 200 times its size")
        );
    }
}

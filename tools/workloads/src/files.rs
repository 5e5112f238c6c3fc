//! Opens the workloads' inputs, and writes their outputs all or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Take, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use flate2::bufread::MultiGzDecoder;
use tempfile::NamedTempFile;

/// Real data shrink far less than this in gzip…
const MOST_RATIO: u64 = 200;
/// …though a small file may.
const ANY_RATIO_BYTES: u64 = 64 << 20;

/// Runs a reader, and names the file in its error.
pub fn read<T>(path: &Path, reader: impl FnOnce(&Path) -> anyhow::Result<T>) -> anyhow::Result<T> {
    reader(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A file's contents, gzipped or not, and their length if that is known ahead.
pub fn open(path: &Path) -> io::Result<(Box<dyn Read>, Option<u64>)> {
    let mut file = BufReader::new(File::open(path)?);
    let metadata = file.get_ref().metadata()?;
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => (
            Box::new(Gzip {
                decoder: MultiGzDecoder::new(file.take(u64::MAX)),
                unpacked: 0,
            }),
            None,
        ),
        _ => (Box::new(file), metadata.is_file().then_some(metadata.len())),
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
            let cause = format!("it unpacks to over {MOST_RATIO} times its size");
            return Err(io::Error::other(format!(
                "{cause}: if that is right, gunzip it first"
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
    if inputs
        .iter()
        .flatten()
        .any(|input| input.canonicalize().is_ok_and(|path| path == real))
    {
        return Err(super::usage(format!(
            "{} is an input: name another output",
            output.display()
        )));
    }
    Ok(())
}

/// Files of which none appears until all are whole.
#[derive(Default)]
pub struct Outputs(Vec<(NamedTempFile, PathBuf)>);

impl Outputs {
    pub fn add(
        &mut self,
        path: &Path,
        fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let write = || {
            // A link is followed, not replaced.
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            ensure!(!path.is_dir(), "it is a folder");
            ensure!(path.is_file() || !path.exists(), "it is no ordinary file");
            let folder = path.with_file_name("");
            fs::create_dir_all(&folder)?;
            let mode = Permissions::from_mode(0o666);
            let file = tempfile::Builder::new()
                .permissions(mode)
                .tempfile_in(folder)?;
            let mut out = BufWriter::with_capacity(1 << 16, file.as_file());
            fill(&mut out).and_then(|()| out.flush())?;
            drop(out);
            Ok((file, path))
        };
        self.0.push(write().with_context(|| cannot_write(path))?);
        Ok(())
    }

    pub fn publish(self) -> anyhow::Result<()> {
        self.0.into_iter().try_for_each(|(file, path)| {
            file.persist(&path)
                .map(drop)
                .with_context(|| cannot_write(&path))
        })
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
                io::copy(&mut open(path)?.0, &mut io::sink())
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

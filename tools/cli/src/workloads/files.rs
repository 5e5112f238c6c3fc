//! Opens the workloads' inputs, and writes their outputs all or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use flate2::bufread::MultiGzDecoder;
use tempfile::NamedTempFile;

/// Runs a reader, and names the file in its error.
pub fn read<T>(path: &Path, reader: impl FnOnce(&Path) -> anyhow::Result<T>) -> anyhow::Result<T> {
    reader(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A file's contents, gzipped or not, and their length if that is known ahead.
pub fn open(path: &Path) -> io::Result<(Box<dyn Read>, Option<u64>)> {
    let mut file = BufReader::new(File::open(path)?);
    let metadata = file.get_ref().metadata()?;
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => (Box::new(Gzip(MultiGzDecoder::new(file))), None),
        _ => (Box::new(file), metadata.is_file().then_some(metadata.len())),
    })
}

struct Gzip(MultiGzDecoder<BufReader<File>>);

impl Read for Gzip {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).map_err(|cause| {
            io::Error::other(format!("its gzip stream is cut short or damaged ({cause})"))
        })
    }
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
            let file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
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
            file.persist(&path).map(drop).with_context(|| cannot_write(&path))
        })
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

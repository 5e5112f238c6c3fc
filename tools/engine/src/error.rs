//! Why a build did not happen.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// The result of a build step.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a build did not happen. The text names the thing, the cause and the cure.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The targets, sources, manifest or settings are wrong.
    #[error("{0}")]
    Usage(String),
    /// A part of the toolchain is missing or does not work.
    #[error("{0}")]
    Toolchain(String),
    /// A file could not be read or written.
    #[error("cannot {verb} {}: {source}{}", path.display(), cure(source))]
    File {
        /// What was being done.
        verb: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's error.
        source: Arc<io::Error>,
    },
    /// A process could not be started, or the pool of jobs has failed.
    #[error("{0}")]
    System(#[source] Arc<dyn std::error::Error + Send + Sync>),
    /// A file is not what it should be.
    #[error("{0}")]
    Io(String),
    /// A compiler or generator failed.
    #[error("{0}")]
    Failed(String),
    /// The signal with this number arrived.
    #[error("interrupted by signal {0}")]
    Interrupted(i32),
}

/// A build script's `main` prints this form, so it reads as the message does.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<hipkiln_jobs::Error> for Error {
    fn from(error: hipkiln_jobs::Error) -> Error {
        match error {
            hipkiln_jobs::Error::Interrupted(signal) => Error::Interrupted(signal),
            other => Error::System(Arc::new(other)),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::System(Arc::new(error))
    }
}

impl Error {
    /// Whether the machine is at fault, and neither the user nor a compiler.
    pub fn is_io(&self) -> bool {
        matches!(self, Error::File { .. } | Error::System(_) | Error::Io(_))
    }
}

fn cure(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; free some space (`hipkiln cache trim` may help) and build again"
        }
        _ => "",
    }
}

/// Says what was being done to which file.
pub trait Doing<T> {
    /// The error then reads "cannot VERB PATH".
    fn doing(self, verb: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, verb: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| Error::File {
            verb,
            path: path.as_ref().into(),
            source: Arc::new(error),
        })
    }
}

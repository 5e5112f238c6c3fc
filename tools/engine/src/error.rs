//! Why a build did not happen.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// The result of a build step.
pub type Result<T> = std::result::Result<T, Error>;

/// Any error, as the source of one of ours.
pub type AnyError = Box<dyn std::error::Error + Send + Sync>;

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
    /// One of the kinds above, with the error that its message was made from.
    #[error("{error}")]
    Caused {
        /// The kind and the message.
        error: Box<Error>,
        /// The error that the message quotes.
        source: Arc<dyn std::error::Error + Send + Sync>,
    },
}

/// A build script's `main` prints this form, so it reads as the message does.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(feature = "executor")]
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
    /// A usage error that reads "PLACE: CAUSE".
    pub fn usage_at(place: impl fmt::Display, cause: impl Into<AnyError>) -> Error {
        let cause = cause.into();
        Error::Usage(format!("{place}: {cause}")).caused_by(cause)
    }

    /// Keeps the error that the message quotes.
    pub fn caused_by(self, source: impl Into<AnyError>) -> Error {
        Error::Caused {
            error: Box::new(self),
            source: source.into().into(),
        }
    }

    /// Whether the user has asked for something wrong.
    pub fn is_usage(&self) -> bool {
        match self {
            Error::Caused { error, .. } => error.is_usage(),
            _ => matches!(self, Error::Usage(_)),
        }
    }

    /// Whether a part of the toolchain is missing or does not work.
    pub fn is_toolchain(&self) -> bool {
        match self {
            Error::Caused { error, .. } => error.is_toolchain(),
            _ => matches!(self, Error::Toolchain(_)),
        }
    }

    /// Whether the machine is at fault, and neither the user nor a compiler.
    pub fn is_io(&self) -> bool {
        match self {
            Error::Caused { error, .. } => error.is_io(),
            _ => matches!(self, Error::File { .. } | Error::System(_) | Error::Io(_)),
        }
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

/// Takes "not found" for success, where another process may remove the file too.
pub fn unless_gone<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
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

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn an_error_with_a_source_keeps_its_kind() {
        let usage = Error::usage_at("kiln.toml", io::Error::other("it is gone"));
        assert_eq!(usage.to_string(), "kiln.toml: it is gone");
        assert_eq!(usage.source().unwrap().to_string(), "it is gone");
        assert!(usage.is_usage() && !usage.is_io());

        let io = Error::Io("no room".into()).caused_by(usage);
        assert!(io.is_io() && !io.is_usage());
    }
}

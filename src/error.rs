//! The one error type.

use std::fmt::{self, Display};

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. Its message names the cause and, where there is one, the cure.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The vendor's library is not installed, or cannot be loaded.
    NoRuntime,
    /// The kernel driver is not loaded.
    NoDriver,
    /// This user may not open the GPU.
    NoPermission,
    /// There is no such GPU, or a variable hides it.
    NoDevice,
    /// Nothing was built that this device and its runtime can run.
    NoCode,
    /// A library or code object is missing or damaged.
    BadCode,
    /// There is no module, kernel or global of that name.
    NotFound,
    /// An argument was refused before anything was queued.
    Invalid,
    /// An allocation does not fit.
    OutOfMemory,
    /// The driver reported a failure, which may be that of an earlier kernel.
    Driver,
    /// A `host` kernel that was built to check every access has made a mistake.
    Mistake,
}

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same error, with what it is about in front.
    pub(crate) fn about(self, subject: impl Display) -> Error {
        self.kind.error(format_args!("{subject}: {self}"))
    }

    /// The same error, with more words at its end.
    pub(crate) fn followed_by(self, words: impl Display) -> Error {
        self.kind.error(format_args!("{self}{words}"))
    }

    /// The system has refused a new thread.
    pub(crate) fn no_thread(cause: impl Display) -> Error {
        ErrorKind::Driver.error(format_args!("cannot start a thread: {cause}"))
    }
}

impl ErrorKind {
    #[cold]
    pub(crate) fn error(self, message: impl Display) -> Error {
        Error {
            kind: self,
            message: message.to_string().into(),
        }
    }
}

/// A `main` that returns an error prints this form, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind)
    }
}

/// Returns an error of this kind, with a message as `format!` takes it.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::ErrorKind::$kind.error(format_args!($($message)+)))
    };
}
pub(crate) use fail;

/// Names the first few items, for a message.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    const MOST_SHOWN: usize = 12;

    let mut items = items.into_iter();
    let mut shown = Vec::new();
    for item in items.by_ref().take(MOST_SHOWN) {
        shown.push(item.to_string());
    }
    if shown.is_empty() {
        return "none".into();
    }
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

//! The one error that the command tells from the others.

/// The arguments ask for something that cannot be done, whatever the input holds.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(String);

pub(crate) fn usage(message: impl Into<String>) -> anyhow::Error {
    UsageError(message.into()).into()
}

//! The commands that run the library's workloads on files.

mod ecal;
mod error;
mod files;
mod hamming;
mod npy;
mod options;
mod scale_fit;

pub use self::error::UsageError;

/// One of the three programs, with its arguments.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Reconstruct ECAL amplitudes and timing from digitised samples
    Ecal(ecal::Args),
    /// Find the pairs of receptor sequences within a Hamming distance, as a sparse matrix
    Hamming(hamming::Args),
    /// Fit the bulk solvent and the anisotropic scale of a crystal model to its data
    ScaleFit(scale_fit::Args),
}

impl Command {
    /// Runs it. Arguments that do not go together give a [`UsageError`].
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Ecal(args) => ecal::run(args),
            Command::Hamming(args) => hamming::run(args),
            Command::ScaleFit(args) => scale_fit::run(args),
        }
    }
}

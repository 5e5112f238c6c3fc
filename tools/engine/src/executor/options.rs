//! How one walk of a graph differs from another.

use std::path::PathBuf;

use crate::store::sampler::Sampler;

/// The settings of an executor.
pub struct Options {
    /// The folder or file whose history of costs applies.
    pub project: String,
    /// Chooses the hits, and the results of shortcuts, that are compared with a plain run.
    pub verify: Sampler,
    /// The memory to expect of a job with no history, where its siblings ran in other processes.
    pub assumed_memory: Option<u64>,
    /// Only questions run, and the jobs that are released one by one.
    pub dry_run: bool,
    /// The `hipkiln` binary, if jobs are to run on Slurm's nodes.
    pub slurm: Option<PathBuf>,
}

impl Options {
    /// Those of a build on this machine.
    pub fn new(project: &str, verify: Sampler) -> Options {
        Options {
            project: project.into(),
            verify,
            assumed_memory: None,
            dry_run: false,
            slurm: None,
        }
    }
}

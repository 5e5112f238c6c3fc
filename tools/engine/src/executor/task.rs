//! A job as the queue holds it.

use std::sync::Arc;

use super::shortcuts::Shortcut;
use crate::base::digest::Digest;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Artifact, Job, JobId};

/// A job that is ready to run, and all that it needs.
pub(super) struct Task {
    pub id: JobId,
    pub job: Arc<Job>,
    /// The results of the job's inputs, each of them in a file.
    pub inputs: Vec<Arc<Artifact>>,
    pub shortcut: Option<Box<dyn Shortcut>>,
    /// Whether a cached result will do.
    pub accepts_cached: bool,
    /// Whether to compare a hit, or the result of a shortcut, with a plain run.
    pub verify: bool,
    /// Whether other jobs will read the output.
    pub is_intermediate: bool,
}

impl Task {
    pub fn key(&self, context: &Context) -> Result<Digest> {
        let inputs: Vec<Digest> = self.inputs.iter().map(|input| input.digest).collect();
        self.job.action.key(context, &inputs)
    }
}

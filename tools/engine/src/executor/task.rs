//! A job as the queue holds it.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use hipkiln_jobs::BackgroundWork;

use super::shortcuts::Shortcut;
use crate::base::digest::Digest;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Artifact, Job, JobId};
use crate::lock;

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
    pub milestone: Mutex<Option<Milestone>>,
}

/// The way by which a running job tells the executor that it has reached its milestone.
pub(super) struct Milestone {
    pub news: Sender<JobId>,
    /// Wakes the executor as it is dropped.
    pub _errand: BackgroundWork,
}

impl Task {
    pub fn reach_milestone(&self) {
        if let Some(milestone) = lock(&self.milestone).take() {
            let _ = milestone.news.send(self.id);
        }
    }

    pub fn key(&self, context: &Context) -> Result<Digest> {
        let inputs: Vec<Digest> = self.inputs.iter().map(|input| input.digest).collect();
        self.job.action.key(context, &inputs)
    }
}

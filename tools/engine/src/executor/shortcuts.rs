//! How the executor lets jobs take a quicker way to the same output.

use crate::context::Context;
use crate::events::reporter::Reporter;
use crate::graph::{Failure, Graph, Job, JobId, Produced, Run};

/// A way to run one job that must give the output of [`Action::run`](crate::graph::Action::run).
pub trait Shortcut: Send + Sync {
    /// What messages call its result, as in "the … differs".
    fn describe(&self) -> &'static str;

    /// Runs the job.
    fn run(&self, run: &mut Run) -> Result<Produced, Failure>;

    /// Why this result must not stand. The job's inputs have just been looked at again.
    fn objection(&self, context: &Context, result: Result<&Produced, &Failure>) -> Option<String>;

    /// What is left of it for the next attempt.
    fn fallback(&self) -> Option<Box<dyn Shortcut>>;
}

/// Chooses the shortcuts of a build. One may rest on helper jobs that several jobs share.
pub trait Shortcuts {
    /// Whether a job that has missed should wait for [`Shortcuts::add_helpers`].
    fn may_use_helpers(&self, context: &Context, job: &Job) -> bool;

    /// Makes some of these jobs wait for helpers, and returns the others.
    fn add_helpers(
        &mut self,
        context: &Context,
        graph: &mut Graph,
        reporter: &mut Reporter,
        jobs: &[JobId],
        dry_run: bool,
    ) -> Vec<JobId>;

    /// The helpers that a job has been given.
    fn helpers(&self, job: JobId) -> Vec<JobId>;

    /// Looks at what a job's helpers have made, and says whether it should be given others.
    fn wants_other_helpers(&mut self, context: &Context, graph: &Graph, job: JobId) -> bool;

    /// What the user should hear of a helper that has made nothing, and printed `text`.
    fn describe_loss(&self, helper: &Job, text: &str) -> Option<String>;

    /// The shortcut of a job that is about to be queued.
    fn shortcut(&self, context: &Context, graph: &Graph, job: JobId) -> Option<Box<dyn Shortcut>>;
}

//! What the executor needs to know of a kind of job.

use std::any::Any;

use super::run::{Failure, Produced, Run};
use crate::base::digest::{Digest, Key};
use crate::context::Context;
use crate::error::Result;
use crate::events::history::{Fingerprint, LastRun};
use crate::inputs::Roots;

/// A kind of job: its key, its commands and what they read.
///
/// An action never looks its own result up and never stores it. That is the executor's work.
pub trait Action: Send + Sync {
    /// Lets a planner recognise its own jobs.
    fn as_any(&self) -> &dyn Any;

    /// How the executor treats it.
    fn policy(&self) -> Policy;

    /// The folder in which it runs, and from which its dependencies are seen.
    fn dir(&self) -> &str;

    /// With the dependencies that a run reports, this is all that can change the output.
    /// `inputs` are the hashes of the outputs of the job's inputs.
    fn key(&self, context: &Context, inputs: &[Digest]) -> Result<Digest>;

    /// Runs its commands, with no shortcut.
    fn run(&self, run: &mut Run) -> std::result::Result<Produced, Failure>;

    /// The files whose content is in the key, other than the [tools](Action::tools).
    fn keyed_files(&self, _context: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The programs and libraries whose content is in the key.
    fn tools(&self) -> Option<&dyn Tools> {
        None
    }

    /// The folders that its key and its stored dependencies leave out.
    fn roots(&self) -> Roots {
        Roots::default()
    }

    /// Stands for the folders that a result may name although the key leaves them out.
    fn place(&self) -> Digest {
        Key::new("place").with(self.dir()).finish()
    }

    /// Brings back the files that came with a stored output, and says whether it could.
    fn restore(&self, _context: &Context, _output: &[u8]) -> Result<bool> {
        Ok(true)
    }

    /// The size of its input. With nothing measured, a larger one is expected to take longer.
    fn size(&self, _context: &Context) -> Option<u64> {
        None
    }

    /// What history keeps for [`Action::explain_miss`].
    fn fingerprint(&self, _context: &Context) -> Fingerprint {
        Fingerprint::default()
    }

    /// Why it has to run, if more can be said than that it has never run here.
    fn explain_first_run(&self, _context: &Context) -> Option<String> {
        None
    }

    /// What has most likely changed since its last run, if the store has nothing under its key.
    fn explain_miss(&self, _context: &Context, _last: &LastRun, _has_inputs: bool) -> String {
        "the toolchain or flags have changed, or it was evicted".into()
    }
}

/// The programs of an action, and the files that their arguments name.
pub trait Tools {
    /// Each file, with the content that the key has for it.
    fn files(&self) -> &[(String, Digest)];

    /// The folders in which they look for further files.
    fn folders(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Why nothing that they make may be cached.
    fn uncacheable(&self) -> Option<&str> {
        None
    }

    /// An option that would make the output depend on the machine that runs them.
    fn machine_option(&self) -> Option<&str> {
        None
    }
}

/// What a job is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It makes something that the user has asked for, or a part of that.
    Work,
    /// It asks a tool something that a planner must know. It runs in a dry run too, and a
    /// verification asks it afresh.
    Question,
    /// A shortcut has added it, and no planner hears of it. Its users can do without it.
    Helper,
}

/// How the executor treats a kind of job.
#[derive(Clone, Copy)]
pub struct Policy {
    /// What it is for.
    pub role: Role,
    /// Its result is of use on another machine, and dearer to make than to fetch.
    pub is_shared: bool,
    /// It has no effect but its output, so it runs again if an input changes meanwhile.
    pub is_repeatable: bool,
    /// Its output follows from its inputs alone, so a verification can compare two of them.
    pub is_verified: bool,
    /// It must run on this machine, and not on a Slurm node.
    pub is_local: bool,
    /// Other jobs wait for it, or it is quick, so it goes before the bulk of the work.
    pub is_urgent: bool,
    /// Its output is large, and other jobs read it in the cache. Of several builds that want it at
    /// once, one makes it and the others wait.
    pub is_read_in_place: bool,
}

impl Policy {
    /// An urgent piece of work that stays in the local cache, and runs once on any machine.
    pub const DEFAULT: Policy = Policy {
        role: Role::Work,
        is_shared: false,
        is_repeatable: false,
        is_verified: false,
        is_local: false,
        is_urgent: true,
        is_read_in_place: false,
    };
}

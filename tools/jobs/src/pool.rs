//! What the caller has granted: tokens and memory.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::{env, fmt, io, thread};

use crate::Error;
use crate::budget::{self, Budget, Share};
use crate::capacity::Capacity;
use crate::jobserver::{FIFO_VARIABLE, FOR_CARGO, Form, Jobserver};
use crate::limits::{Machine, MemoryGrant};
use crate::local::Local;
use crate::makeflags::{self, Auth};
use crate::process::Children;
use crate::queue::Queue;
use crate::runner::{Context, Runner};
use crate::signals::{self, Signals};
use crate::slots::Slots;
use crate::slurm::{Allocation, Nodes};

/// A pipe is only sure to hold this many tokens.
const MOST_JOBS: usize = 4096;

/// The limits that a user has asked for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The most jobs at once. Under a jobserver, tokens are needed as well.
    pub jobs: Option<usize>,
    /// The most jobs at once if there is no jobserver, whatever make or the machine would allow.
    pub jobs_alone: Option<usize>,
    /// The memory that running jobs may use together. Default: what is really available.
    pub memory: Option<u64>,
}

/// Where the limit on jobs comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grant {
    /// The calling build's jobserver.
    Jobserver,
    /// [`Options::jobs`].
    Asked,
    /// A make that runs no jobserver.
    Make,
    /// A jobserver that is advertised but out of reach.
    Unreachable,
    /// The CPUs that this process may use.
    Machine,
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Grant::Jobserver => "the jobserver",
            Grant::Asked => "-j",
            Grant::Make => "make",
            Grant::Unreachable => "an unreachable jobserver",
            Grant::Machine => "this machine",
        })
    }
}

/// The tokens and memory granted to this process.
///
/// While it lives, INT, TERM, HUP and QUIT are caught and reported as [`Error::Interrupted`], and
/// a pool that another thread makes waits for it. The same thread may make further pools.
pub struct Pool {
    server: Jobserver,
    signals: Signals,
    /// A bound on top of the tokens.
    most: usize,
    shared_budget: Option<Budget>,
    slots: Option<Slots>,
    jobs: usize,
    memory: u64,
    memory_grant: MemoryGrant,
    asked_memory: Option<u64>,
    grant: Grant,
    unreachable: bool,
}

impl Pool {
    /// Joins the jobserver in the environment, or else starts one.
    ///
    /// It also joins the memory budget of a `hipkiln run`, whose file `HIPKILN_BUDGET` names and
    /// whose size is `HIPKILN_MEMORY`. [`Options::memory`] can then only lower this pool's part.
    pub fn new(options: Options) -> Result<Pool, Error> {
        // What a run has left for cargo is older news than the flags of any make since.
        let is_current =
            |text: &OsString| !text.is_empty() && !text.as_bytes().ends_with(FOR_CARGO.as_bytes());
        let flags = ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"]
            .iter()
            .find_map(|name| env::var_os(name).filter(is_current))
            .map(|text| makeflags::parse(&text))
            .unwrap_or_default();
        let under_make = env::var_os("MAKELEVEL").is_some();
        // A make that has left the jobserver, by `-j1` say, has the last word.
        let mut ours = None;
        if flags.auth.is_some() || !under_make {
            ours = env::var_os(FIFO_VARIABLE).map(|path| Auth::Fifo(path.into()));
        }
        let joined = flags.auth.iter().chain(&ours).find_map(Jobserver::join);
        let unreachable = joined.is_none() && flags.auth.is_some();

        let machine = Machine::real();
        let advertised = flags.jobs.filter(|&jobs| jobs != usize::MAX);
        // A jobserver that is out of reach still limits the build, and has granted one job.
        let alone = if unreachable {
            None
        } else {
            options.jobs_alone
        };
        let (grant, jobs) = match (options.jobs.or(alone), advertised) {
            _ if joined.is_some() => {
                let size = advertised.unwrap_or_else(|| machine.cpus());
                (Grant::Jobserver, size.min(options.jobs.unwrap_or(size)))
            }
            (Some(jobs), _) => (Grant::Asked, jobs),
            _ if unreachable => (Grant::Unreachable, 1),
            (_, Some(jobs)) if under_make => (Grant::Make, jobs),
            _ if under_make && flags.jobs.is_none() => (Grant::Make, 1),
            _ => (Grant::Machine, machine.cpus()),
        };
        let jobs = jobs.clamp(1, MOST_JOBS);
        let own_memory = || match options.memory {
            Some(bytes) => (bytes, MemoryGrant::Asked),
            None => machine.memory_limit(),
        };
        let shared_budget = Budget::inherited(|| own_memory().0);
        let (memory, memory_grant) = match (&shared_budget, options.memory) {
            (Some(budget), asked) if asked.is_none_or(|asked| asked >= budget.bytes) => {
                (budget.bytes, MemoryGrant::Run)
            }
            _ => own_memory(),
        };
        Ok(Pool {
            server: joined.map_or_else(|| Jobserver::create(jobs), Ok)?,
            signals: Signals::catch()?,
            most: options.jobs.unwrap_or(MOST_JOBS).clamp(1, MOST_JOBS),
            shared_budget,
            slots: None,
            jobs,
            memory,
            memory_grant,
            asked_memory: options.memory,
            grant,
            unreachable: unreachable && options.jobs_alone != Some(1),
        })
    }

    /// Shares the memory budget with every other process that names this file.
    pub fn share_budget(&mut self, file: PathBuf) {
        // The budget that was inherited keeps its size, which may be more than this pool's part.
        if self
            .shared_budget
            .as_ref()
            .is_none_or(|budget| budget.file != file)
        {
            self.shared_budget = Some(Budget {
                file,
                bytes: self.memory,
            });
        }
    }

    /// Makes each task also take one of the [`Slots`] of the `hipkiln run` above, if there is one.
    pub fn use_slots(&mut self) {
        self.slots = Slots::inherited();
    }

    /// How many jobs can run at once. Under a jobserver, this is what it advertises.
    pub fn jobs(&self) -> usize {
        self.jobs
    }

    /// The memory budget in bytes.
    pub fn memory(&self) -> u64 {
        self.memory
    }

    /// Where the memory budget comes from.
    pub fn memory_grant(&self) -> MemoryGrant {
        self.memory_grant
    }

    /// Where the limit on jobs comes from.
    pub fn grant(&self) -> Grant {
        self.grant
    }

    /// What to tell the user, once, if the jobserver is out of reach.
    pub fn warning(&self) -> Option<String> {
        if !self.unreachable {
            return None;
        }
        Some(format!(
            "the jobserver in MAKEFLAGS is out of reach, so the limit is -j{}: \
             start the make recipe with `+`",
            self.jobs
        ))
    }

    /// Fails if a signal has arrived. For long work outside a queue.
    pub fn check(&self) -> Result<(), Error> {
        signals::caught().map_or(Ok(()), |signal| Err(Error::Interrupted(signal)))
    }

    /// Lets a command that the caller runs itself draw on these tokens.
    pub fn offer(&self, command: &mut Command, form: Form) -> io::Result<()> {
        self.server.offer(command, form, self.jobs)
    }

    /// Calls `drive` with an empty queue, whose tasks `work` carries out on other threads.
    ///
    /// Whatever still runs when `drive` returns is stopped.
    pub fn run<T: Clone + Send, R: Send, X>(
        &self,
        work: impl Fn(&T, &mut Runner) -> R + Sync,
        drive: impl FnOnce(&mut Queue<T, R>) -> X,
    ) -> X {
        self.run_on(None, work, drive)
    }

    /// As [`Pool::run`], but given an allocation, the tasks' commands run on its nodes.
    ///
    /// They then take no tokens. Each node runs as many as it has CPUs, and [`Options::memory`] is
    /// the budget of each. A task whose node is lost runs again, so it must write to new paths.
    /// A task with [`Needs::local`](crate::Needs::local) stays on this machine, and
    /// [`Options::jobs`] bounds such tasks and the others separately.
    pub fn run_on<T: Clone + Send, R: Send, X>(
        &self,
        allocation: Option<&Allocation>,
        work: impl Fn(&T, &mut Runner) -> R + Sync,
        drive: impl FnOnce(&mut Queue<T, R>) -> X,
    ) -> X {
        let (waits, wait_texts) = mpsc::channel();
        let context = Context {
            children: Children::default(),
            server: &self.server,
            signals: &self.signals,
            jobs: self.jobs,
            shares_budget: self.shared_budget.is_some(),
            holds_slots: self.slots.is_some(),
            waits,
        };
        // An outer pool of this thread may hold memory for its next task until we have finished.
        let caller_holds = budget::ancestor_holds() || self.signals.nested;
        let share = Share::new(self.shared_budget.clone(), caller_holds);
        let local = Local::new(
            &self.server,
            Capacity::new(self.most, self.memory),
            share,
            self.slots.clone(),
        );
        let nodes = allocation.map(|found| Nodes::new(found, self.most, self.asked_memory));
        thread::scope(|scope| {
            drive(&mut Queue::new(
                &context, wait_texts, local, nodes, scope, &work,
            ))
        })
    }
}

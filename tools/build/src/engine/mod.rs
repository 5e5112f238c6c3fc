//! The one engine: looks jobs up in the cache, and runs those that it does not find.

mod cluster;
mod compile;
pub(crate) mod generate;
mod history;
mod schedule;
mod scratch;
mod tally;
mod witness;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

use hipkiln_jobs::Runner;
use hipkiln_object::Target;

pub(crate) use self::cluster::Cluster;
pub(crate) use self::compile::{Holes, Link, Unit, read_depfile};
pub(crate) use self::history::Past;
pub(crate) use self::schedule::{Control, Session};
pub(crate) use self::scratch::Scratch;
pub use self::witness::serve_node;
use crate::Error;
use crate::cache::{Cache, Outcome};
use crate::digest::Digest;
use crate::inputs::{Basis, Inputs, Remembered};
use crate::pch::{Header, Preambles, Ready};
use crate::recipe::probe::Probe;
use crate::variables::Variables;

/// What the threads of a build share.
pub(crate) struct Engine<'a> {
    pub cache: Arc<Cache>,
    pub inputs: Inputs,
    pub variables: &'a Variables,
    pub preambles: Preambles,
    /// Each tool's shared libraries.
    pub libraries: Mutex<HashMap<String, Vec<String>>>,
    /// The first failure to store a result. The build goes on without.
    pub cache_trouble: OnceLock<Error>,
    /// An absolute folder that is this build's alone.
    scratch: String,
    scratches: AtomicU64,
}

/// What a job is called in messages and reports.
#[derive(Clone)]
pub(crate) struct Label {
    pub kind: &'static str,
    pub module: Arc<str>,
    pub target: Option<Target>,
    pub source: Option<Arc<str>>,
}

pub(crate) struct Task {
    pub label: Label,
    pub work: Work,
    /// The caller's own number for it.
    pub id: usize,
    /// It is the first of its module to run, and so the one to measure.
    pub first: bool,
}

pub(crate) enum Work {
    Probe(Box<Probe>),
    Generate(Box<generate::Run>),
    Precompile(Box<Header>),
    Compile(Unit),
    Link(Box<Link>),
}

/// A job's result.
#[derive(Default)]
pub(crate) struct Made {
    pub bytes: Vec<u8>,
    pub output: Digest,
    /// What it printed.
    pub text: String,
    /// Its key and facts, if it is in the cache.
    pub stored: Option<(Digest, Digest)>,
    /// Why it may not be cached.
    pub doubt: Option<String>,
    /// Another build stored it while this one waited.
    pub cached: bool,
    /// What a compile read, unless that changed meanwhile or the result came from the cache.
    pub basis: Option<Arc<Basis>>,
    /// The precompiled header that it made or used.
    pub header: Option<Arc<Ready>>,
}

pub(crate) enum Failure {
    /// A command failed, and printed this.
    Exit {
        text: String,
        out_of_memory: bool,
    },
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Other(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::Other(Error::Io(error.to_string()))
    }
}

impl<'a> Engine<'a> {
    pub fn new(
        cache: Arc<Cache>,
        variables: &'a Variables,
        scratch: String,
        remembered: Remembered,
    ) -> Self {
        Engine {
            inputs: Inputs::new(cache.clone(), remembered),
            cache,
            variables,
            preambles: Preambles::default(),
            libraries: Mutex::default(),
            cache_trouble: OnceLock::new(),
            scratch,
            scratches: AtomicU64::new(0),
        }
    }

    /// The cached result under `key`, with its bytes.
    pub fn fetch(&self, key: Digest, dir: &str) -> Option<Made> {
        self.load(key, self.inputs.look_up(key, dir).ok()?)
    }

    pub fn load(&self, key: Digest, outcome: Outcome) -> Option<Made> {
        let Outcome { facts, output, text, .. } = outcome;
        let bytes = self.cache.blob(output)?;
        Some(Made {
            bytes,
            output,
            text,
            stored: Some((key, facts)),
            cached: true,
            ..Made::default()
        })
    }

    /// Makes a result of a job's output, and caches it if it has a basis.
    pub fn keep(
        &self,
        key: Digest,
        bytes: Vec<u8>,
        basis: Option<&Basis>,
        text: String,
        runner: &Runner,
    ) -> Made {
        let mut made = Made { output: Digest::of(&bytes), bytes, text, ..Made::default() };
        let store = |basis: &Basis| {
            let (output, facts) = (self.cache.put_blob(&made.bytes)?, basis.store(&self.cache)?);
            let outcome =
                Outcome { facts, output, text: made.text.clone(), spent: runner.cost().into() };
            self.cache.put_outcome(key, &outcome).map(|()| (key, facts))
        };
        made.stored = basis.and_then(|basis| self.or_note(store(basis)));
        made
    }

    /// The output of an earlier job of this build.
    fn stored_part(&self, digest: Digest) -> crate::Result<Vec<u8>> {
        let gone = "an object was evicted from the cache during the build; build again, with a larger HIPKILN_CACHE_SIZE";
        self.cache.blob(digest).ok_or_else(|| Error::Io(gone.into()))
    }

    /// For writes to the cache that the build can do without.
    pub fn or_note<T>(&self, result: crate::Result<T>) -> Option<T> {
        result.map_err(|error| self.cache_trouble.get_or_init(|| error)).ok()
    }

    /// Does a task, on the thread and token that the queue gave it.
    fn work(
        &self,
        task: &Task,
        header: Option<&Arc<Ready>>,
        runner: &mut Runner,
    ) -> Result<Made, Failure> {
        match &task.work {
            Work::Probe(probe) => probe.run(self, runner),
            Work::Generate(run) => run.run(self, runner),
            Work::Precompile(header) => header.make(self, runner),
            Work::Compile(unit) => unit.compile(self, header, runner),
            Work::Link(link) => link.run(self, runner),
        }
    }
}

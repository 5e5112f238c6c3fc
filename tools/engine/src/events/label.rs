//! What a job is called in messages, logs and reports.

use std::fmt;
use std::sync::Arc;

use hipkiln_object::Target;

use crate::events::report::Job;

/// What a job does, as far as a user can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// A question to a compiler. Reports count it as overhead, and do not list it.
    Probe,
    /// A program of the user's writes sources, or deferred kernels get their machine code.
    Generate,
    /// A header is precompiled.
    Precompile,
    /// A source is compiled for one target.
    Compile,
    /// An assembly file is assembled.
    Assemble,
    /// Objects are linked.
    Link,
    /// The outputs for several targets are put into one file.
    Bundle,
    /// The plain run with which another job's result is compared.
    Verify,
    /// A device pass that did not run, as the object would not have held its output.
    Skipped,
    /// No job, but what has become of a device pass that was to be deferred.
    Deferred,
}

impl Kind {
    /// As reports spell it.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Probe => "probe",
            Kind::Generate => "generate",
            Kind::Precompile => "pch",
            Kind::Compile => "compile",
            Kind::Assemble => "assemble",
            Kind::Link => "link",
            Kind::Bundle => "bundle",
            Kind::Verify => "verify",
            Kind::Skipped => "skipped",
            Kind::Deferred => "deferred",
        }
    }
}

/// The name of a job, which stays the same when its inputs change.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// What the job does.
    pub kind: Kind,
    /// Its module. For a precompiled header, the last include in it.
    pub module: Arc<str>,
    /// Its target, if it has just one.
    pub target: Option<Target>,
    /// Its source file, if it has just one.
    pub source: Option<Arc<str>>,
}

impl Label {
    /// Its entry in a report, with no cost yet.
    pub fn job(&self) -> Job {
        let target = self.target.map(|target| target.to_string());
        Job {
            kind: self.kind.name().into(),
            module: self.module.to_string(),
            target: target.unwrap_or_default(),
            source: self.source.as_deref().map(String::from),
            ..Job::default()
        }
    }

    /// Whether the two differ in nothing but their kind and target.
    pub fn is_sibling(&self, other: &Label) -> bool {
        self.module == other.module && self.source == other.source
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.module)?;
        if let Some(source) = &self.source {
            write!(f, " ({source})")?;
        }
        if let Some(target) = self.target {
            write!(f, " for {target}")?;
        }
        Ok(())
    }
}

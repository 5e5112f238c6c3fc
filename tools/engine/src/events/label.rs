//! What a job is called in messages, logs and reports.

use std::fmt;
use std::sync::Arc;

use hipkiln_object::Target;

/// What a job does, as far as a user can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// A question to a compiler. Reports count it as overhead, and do not list it.
    Probe,
    Generate,
    Precompile,
    Compile,
    Assemble,
    Link,
    /// The plain run with which another job's result is compared.
    Verify,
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
            Kind::Verify => "verify",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub kind: Kind,
    pub module: Arc<str>,
    pub target: Option<Target>,
    pub source: Option<Arc<str>>,
}

impl Label {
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

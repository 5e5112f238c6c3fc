//! What the sampler knows of one process.

use hipkiln_engine::Job;

use super::procfs::Stat;
use super::spin::Spin;

/// A process that is alive, as far as we know.
pub struct Process {
    pub pid: i32,
    /// Its own id first, then its ancestors' as they were when it was found.
    pub lineage: Vec<i32>,
    /// What the last sample read.
    pub stat: Stat,
    /// Empty until it has been identified.
    pub program: String,
    pub job: Option<Job>,
    pub package: Owner,
    /// What it has used, and those of its descendants that no sample saw.
    pub cpu_seconds: f64,
    /// The most cores that it is taken to use until the next sample. It is zero if it is idle.
    pub cores: f64,
    pub spin: Spin,
}

impl Process {
    /// A process that has not been sampled yet. It has no `parent` if it is our own child.
    pub fn new(pid: i32, parent: Option<&Process>) -> Process {
        let mut lineage = vec![pid];
        let mut package = Owner::Unknown;
        if let Some(parent) = parent {
            lineage.extend(&parent.lineage);
            if let Owner::Named(name) = &parent.package {
                package = Owner::Named(name.clone());
            }
        }
        Process {
            pid,
            lineage,
            stat: Stat::default(),
            program: String::new(),
            job: None,
            package,
            cpu_seconds: 0.0,
            cores: 0.0,
            spin: Spin::default(),
        }
    }

    /// Whether it must be identified, as it is new or has called `exec` since the last sample.
    pub fn may_run_another_program(&self, now: &Stat) -> bool {
        if self.program.is_empty() || now.name != self.stat.name {
            return true;
        }
        now.arguments_at != 0 && now.arguments_at != self.stat.arguments_at
    }
}

/// The package that a process works for.
pub enum Owner {
    Unknown,
    /// Its own variables name it, or its parent's did.
    Named(String),
    /// Spack runs a recipe in a fork of itself, whose variables only show in what that starts.
    OfChildren(String),
    /// Its children work for different packages.
    Several,
}

impl Owner {
    pub fn name(&self) -> Option<&str> {
        match self {
            Owner::Named(name) | Owner::OfChildren(name) => Some(name),
            Owner::Unknown | Owner::Several => None,
        }
    }

    pub fn add_child(&mut self, package: &str) {
        match self {
            Owner::Unknown => *self = Owner::OfChildren(package.into()),
            Owner::OfChildren(name) if name != package => *self = Owner::Several,
            _ => {}
        }
    }
}

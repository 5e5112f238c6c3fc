//! What the user of `hipkiln fill` has asked for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hipkiln_object::{AmdTarget, Target};

use crate::list::KernelList;

/// Gives the names of the kernels that are wanted of the modules in a folder.
pub type Chooser<'a> = dyn Fn(&Path) -> anyhow::Result<HashSet<String>> + 'a;

pub struct Request<'a> {
    /// Programs, libraries, modules, and folders to search for them.
    pub paths: &'a [PathBuf],
    /// Without one, every kernel is wanted.
    pub list: Option<KernelList>,
    /// With one, a module's kernels are wanted if it or the list names them.
    pub chooser: Option<&'a Chooser<'a>>,
    /// With none, every target is wanted.
    pub targets: Vec<Target>,
    pub limits: hipkiln_jobs::Options,
    /// The hipkiln command, if the jobs are to run on Slurm's nodes.
    pub slurm: Option<PathBuf>,
}

/// What a search for missing kernels has come across.
#[derive(Default)]
pub(super) struct Seen {
    pub has_target: bool,
    pub has_wanted: bool,
}

impl Request<'_> {
    /// Whether a GPU that one of the targets describes could run code for this one.
    pub(super) fn is_for(&self, target: &str) -> bool {
        let Ok(own) = target.parse::<AmdTarget>() else {
            return false;
        };
        let may_run = |mut device: AmdTarget| {
            device.xnack = device.xnack.or(own.xnack);
            device.sramecc = device.sramecc.or(own.sramecc);
            own.fit(device).is_some()
        };
        let mut devices = self.targets.iter().filter_map(|it| it.amd());
        self.targets.is_empty() || devices.any(may_run)
    }
}

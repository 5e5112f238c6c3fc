//! What is left to do once a line under `HIPKILN_ONLY_TARGETS` has succeeded.

use std::fs;
use std::path::Path;

use hipkiln_engine::base::paths;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::progress::Progress;
use hipkiln_object::bundle;

use super::marker::Marker;
use super::note::warn_once;
use super::unmarked;
use crate::line::Output;

pub(crate) struct FollowUp {
    task: Task,
    /// The ids that are enforced.
    list: Vec<String>,
    outputs: Vec<Output>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Task {
    /// The line has compiled for other targets than it named.
    MarkCompile,
    /// The line has linked relocatable code for fewer targets than it named.
    MarkLink,
    /// The line has linked these files' relocatable code for none of the list's targets.
    CheckLink(Vec<String>),
}

impl FollowUp {
    pub(super) fn new(task: Task, list: Vec<String>, outputs: Vec<Output>) -> FollowUp {
        FollowUp {
            task,
            list,
            outputs,
        }
    }

    /// Does it. If that fails, the outputs are removed, as a build would take them for good.
    pub fn run(mut self, progress: &mut dyn Progress) -> Result<()> {
        let was_written = |output: &Output| Path::new(&output.path).is_file();
        self.outputs.retain(was_written);
        let result = self.treat_outputs(progress);
        if result.is_err() {
            for output in &self.outputs {
                let _ = fs::remove_file(&output.path);
            }
        }
        result
    }

    fn treat_outputs(&self, progress: &mut dyn Progress) -> Result<()> {
        for output in &self.outputs {
            match &self.task {
                Task::MarkCompile | Task::MarkLink => self.mark(output, progress)?,
                Task::CheckLink(inputs) => self.check_link(&output.path, inputs)?,
            }
        }
        Ok(())
    }

    fn mark(&self, output: &Output, progress: &mut dyn Progress) -> Result<()> {
        let marker = Marker::find(&self.list);
        if let Some(depfile) = &output.depfile {
            if marker.add_to(depfile)? {
                return Ok(());
            }
        }
        if let Some(folder) = &marker.folder {
            unmarked::add(folder, &paths::join(&paths::current_dir()?, &output.path))?;
        }
        // A link runs again when its objects have been rebuilt.
        if self.task == Task::MarkLink {
            return Ok(());
        }
        let warning = format!(
            "warning: a compile that was held to {} has no depfile, so a build for other targets \
             will find it up to date; build from clean then",
            self.list.join(", ")
        );
        warn_once(&warning, progress);
        Ok(())
    }

    /// The driver is content if no object has code for a target that it links.
    fn check_link(&self, output: &str, inputs: &[String]) -> Result<()> {
        let linked = fs::read(output).doing("read", output)?;
        let entries = bundle::read(&linked).unwrap_or_default().concat();
        if entries.is_empty() || !entries.iter().all(bundle::Entry::is_empty) {
            return Ok(());
        }
        for input in inputs {
            if fs::read(input).is_ok_and(|bytes| paths::contains(&bytes, "amdgcn-amd-amdhsa")) {
                return Err(Error::Usage(format!(
                    "{output} would have no kernel: it is linked for {}, but its objects are held \
                     to {}; name the same targets on the link as on the compiles",
                    entries[0].target,
                    self.list.join(", ")
                )));
            }
        }
        Ok(())
    }
}

//! Has a Slurm node vouch that a job saw there the very files that its key and dependencies speak
//! of here.
//!
//! Keys are made on this machine, but a node may have another compiler or other headers under the
//! same paths. It compares contents, and judges changes by its own clock alone.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use hipkiln_jobs::{Allocation, Runner};
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use crate::base::digest::{Digest, encode};
use crate::base::paths::{self, join, parent};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::graph::{Action, Failure};
use crate::inputs::{Dependencies, Files, Moment, Remembered, State};
use crate::lock;
use crate::store::cache::LocalState;

/// How many sets of dependencies a node keeps for the next job with the same headers.
const SETS_KEPT: usize = 256;

#[derive(Serialize, Deserialize)]
struct Question<D, F> {
    /// A job's first question comes before its commands, and its last one after them.
    job: u64,
    last: bool,
    dir: D,
    /// Dependencies that few jobs share.
    own: F,
    /// The hashes of the others, which are sent in full only for a node that lacks them.
    sets: Vec<(Digest, Option<F>)>,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Same,
    /// All is the same now, but this path may have changed since the job's first question.
    MayHaveChanged(String),
    /// What is not so on the node, in words.
    Differs(String),
    SendInFull,
}

/// The allocation of a build, and the folders that its nodes must share.
pub(super) struct Cluster {
    pub allocation: Allocation,
    /// A new name in the cache, by which a node shows that it has the same one.
    _mark: Option<TempPath>,
}

impl Cluster {
    /// `program` is the `hipkiln` binary.
    pub fn new(context: &Context, program: &Path) -> Result<Cluster> {
        let Some(mut allocation) = Allocation::current(program.into(), "serve-node") else {
            return Err(Error::Usage(
                "--slurm needs an allocation, but SLURM_JOB_ID and SLURM_JOB_NODELIST are not \
                 both set; run it under salloc or sbatch"
                    .into(),
            ));
        };
        let scratch = context.scratch.folder()?;
        allocation.require(
            scratch.into(),
            format!("the output folder {}", parent(scratch)),
        );
        let mut mark = None;
        if let Some(cache) = &context.state.0 {
            // In a read-only cache, the folder's presence has to do.
            mark = tempfile::NamedTempFile::new_in(cache.temporaries())
                .ok()
                .map(|file| file.into_temp_path());
            let path = paths::text(mark.as_deref().unwrap_or(cache.folder()))?;
            allocation.require(path, format!("the cache {}", cache.folder().display()));
        }
        Ok(Cluster {
            allocation,
            _mark: mark,
        })
    }
}

/// Follows one run of a job's commands. If they run on this machine, it does nothing.
pub(super) struct NodeCheck<'a> {
    context: &'a Context<'a>,
    action: &'a dyn Action,
    job: u64,
    start: Moment,
    tools: Dependencies,
    source: Dependencies,
}

impl<'a> NodeCheck<'a> {
    /// To be called before the commands. A node with other tools is turned down at once.
    pub fn begin(
        context: &'a Context,
        action: &'a dyn Action,
        keyed_files: &[String],
        runner: &mut Runner,
    ) -> std::result::Result<NodeCheck<'a>, Failure> {
        let (job, start, (tools, source)) =
            (context.scratch.number(), Moment::now(), Default::default());
        let mut check = NodeCheck {
            context,
            action,
            job,
            start,
            tools,
            source,
        };
        let (Some(_), Some(tools)) = (runner.node(), action.tools()) else {
            return Ok(check);
        };
        if let Some(flag) = tools.machine_option() {
            let cure = "name the processor, or build without --slurm";
            return Err(Error::Usage(format!("{flag} depends on the node: {cure}")).into());
        }
        for (path, _) in tools.files() {
            check
                .tools
                .add_content(&context.inputs.files, action.dir(), path);
        }
        for path in keyed_files {
            check
                .source
                .add_content(&context.inputs.files, action.dir(), path);
        }
        check.ask(runner, false, None)?;
        Ok(check)
    }

    /// After the commands, which relied on `dependencies`: names a change that spoils their result.
    pub fn confirm(
        &self,
        runner: &mut Runner,
        dependencies: Option<&Dependencies>,
    ) -> std::result::Result<Option<String>, Failure> {
        match runner.node() {
            Some(_) => self.ask(runner, true, dependencies),
            None => Ok(None),
        }
    }

    /// After a command has failed, perhaps only because the node lacks a folder of headers.
    pub fn explain(&self, runner: &mut Runner, failure: Failure) -> Failure {
        let (Some(_), Some(tools)) = (runner.node(), self.action.tools()) else {
            return failure;
        };
        let mut folders = Dependencies::default();
        let dir = self.action.dir();
        for folder in tools.folders() {
            if Path::new(&join(dir, folder)).is_dir() {
                folders.add(folder, State::Folder);
            }
        }
        self.ask(runner, true, Some(&folders))
            .err()
            .unwrap_or(failure)
    }

    fn ask(
        &self,
        runner: &mut Runner,
        last: bool,
        dependencies: Option<&Dependencies>,
    ) -> std::result::Result<Option<String>, Failure> {
        let sets = || [&self.tools].into_iter().chain(dependencies);
        let mut ask = |in_full: bool| {
            let sets = sets()
                .map(|set| (Digest::of(&encode(set)), in_full.then_some(set)))
                .collect();
            runner.ask(&Question {
                job: self.job,
                last,
                dir: self.action.dir(),
                own: &self.source,
                sets,
            })
        };
        let answer = match ask(false)? {
            Answer::SendInFull => ask(true)?,
            answer => answer,
        };
        let difference = match answer {
            Answer::Same => return Ok(None),
            Answer::MayHaveChanged(path) => return Ok(Some(format!("{path} has changed"))),
            Answer::Differs(difference) => difference,
            Answer::SendInFull => return Err(std::io::Error::other("a node made no sense").into()),
        };
        // An edit since this machine last looked is not the node's fault.
        let inputs = &self.context.inputs;
        let edit = sets().chain([&self.source]).find_map(|set| {
            set.refresh_folders(&inputs.files, self.action.dir());
            let paths = set.paths().map(|path| join(self.action.dir(), path));
            inputs
                .changed(paths, self.start)
                .or_else(|| set.outdated(&inputs.files, self.action.dir()))
        });
        if edit.is_none() {
            let why = format!(
                "its files are not this machine's ({difference} there); give all nodes the same \
                 toolchain and sources, or start the build on one of them"
            );
            runner.reject_node(why.clone());
            return Err(Error::Toolchain(why).into());
        }
        Ok(edit)
    }
}

/// A node's side.
struct Node {
    files: Files,
    starts: Mutex<HashMap<u64, Moment>>,
    sets: Mutex<HashMap<Digest, Arc<Dependencies>>>,
}

/// Serves a build that runs on Slurm on one of its nodes.
pub fn serve_node() -> Result<()> {
    let node = Node {
        files: Files::new(LocalState::default(), Remembered::default()),
        starts: Default::default(),
        sets: Default::default(),
    };
    Ok(hipkiln_jobs::serve(|question| node.answer(question))?)
}

impl Node {
    fn answer(&self, question: Question<String, Dependencies>) -> Answer {
        let Question {
            job,
            last,
            dir,
            own,
            sets,
        } = question;
        let sets = sets.into_iter().map(|(name, set)| self.recall(name, set));
        let Some(mut sets) = sets.collect::<Option<Vec<_>>>() else {
            return Answer::SendInFull;
        };
        sets.push(Arc::new(own));

        let start = lock(&self.starts).remove(&job).unwrap_or_else(Moment::now);
        let mut changed = None;
        for path in sets
            .iter()
            .flat_map(|set| set.paths())
            .map(|path| join(&dir, path))
        {
            // It is read first and looked at afterwards, so that no edit falls between the two.
            self.files.content(&path);
            if !self.files.refresh(&path, start) {
                changed = Some(path);
            }
        }
        for set in &sets {
            set.refresh_folders(&self.files, &dir);
        }
        let difference = sets.iter().find_map(|set| set.outdated(&self.files, &dir));
        if !last {
            lock(&self.starts).insert(job, Moment::now());
        }
        difference
            .map(Answer::Differs)
            .or(changed.map(Answer::MayHaveChanged))
            .unwrap_or(Answer::Same)
    }

    fn recall(&self, name: Digest, set: Option<Dependencies>) -> Option<Arc<Dependencies>> {
        let mut known = lock(&self.sets);
        let Some(set) = set.map(Arc::new) else {
            return known.get(&name).cloned();
        };
        if known.len() == SETS_KEPT {
            known.clear();
        }
        known.insert(name, set.clone());
        Some(set)
    }
}

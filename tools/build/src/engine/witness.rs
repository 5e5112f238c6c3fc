//! Has a node vouch that a job saw there the very files that its key and facts speak of here.
//!
//! Keys are made on this machine, but a node may have another compiler or other headers under the
//! same paths. It compares contents, and judges changes by its own clock alone.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use hipkiln_jobs::Runner;
use serde::{Deserialize, Serialize};

use super::{Engine, Failure};
use crate::digest::{Digest, encode};
use crate::inputs::{Facts, Files, Moment, Remembered};
use crate::paths::join;
use crate::recipe::Recipe;
use crate::{Error, Result, lock};

/// How many sets of facts a node keeps for the next job with the same headers.
const SETS_KEPT: usize = 256;

#[derive(Serialize, Deserialize)]
struct Question<D, F> {
    /// A job's first question comes before its commands, and its last one after them.
    job: u64,
    last: bool,
    dir: D,
    /// Facts that few jobs share.
    own: F,
    /// The hashes of the others, which are spelled out only for a node that lacks them.
    sets: Vec<(Digest, Option<F>)>,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Same,
    /// All is the same now, but this path may have changed since the job's first question.
    Unsteady(String),
    /// What is not so on the node, in words.
    Differs(String),
    SpellOut,
}

/// Follows one run of a job's commands. If they run on this machine, it does nothing.
pub(crate) struct Witness<'a> {
    engine: &'a Engine<'a>,
    recipe: &'a Recipe,
    dir: &'a str,
    job: u64,
    start: Moment,
    tools: Facts,
    source: Facts,
}

impl Engine<'_> {
    /// To be called before the commands. A node with other tools is turned down at once.
    pub fn witness<'a>(
        &'a self,
        runner: &mut Runner,
        recipe: &'a Recipe,
        dir: &'a str,
        source: Option<&str>,
    ) -> std::result::Result<Witness<'a>, Failure> {
        let (job, start) = (self.scratches.fetch_add(1, Ordering::Relaxed), Moment::now());
        let (tools, source_facts) = Default::default();
        let mut witness =
            Witness { engine: self, recipe, dir, job, start, tools, source: source_facts };
        if runner.node().is_none() {
            return Ok(witness);
        }
        let mut flags = recipe.script.steps.iter().flat_map(|step| step.texts());
        if let Some(flag) = flags.find(|flag| flag.starts_with("-m") && flag.ends_with("=native")) {
            let cure = "name the processor, or build without --slurm";
            return Err(Error::Usage(format!("{flag} depends on the node: {cure}")).into());
        }
        let files = &self.inputs.files;
        recipe.files.iter().for_each(|(path, _)| _ = witness.tools.add_content(files, dir, path));
        source.inspect(|source| _ = witness.source.add_content(files, dir, source));
        witness.ask(runner, false, None)?;
        Ok(witness)
    }
}

impl Witness<'_> {
    /// After the commands, which relied on `facts`: names a change that spoils their result.
    pub fn confirm(
        &self,
        runner: &mut Runner,
        facts: Option<&Facts>,
    ) -> std::result::Result<Option<String>, Failure> {
        match runner.node() {
            Some(_) => self.ask(runner, true, facts),
            None => Ok(None),
        }
    }

    /// After a command has failed, perhaps only because the node lacks a folder of headers.
    pub fn excuse(&self, runner: &mut Runner, failure: Failure) -> Failure {
        if runner.node().is_none() {
            return failure;
        }
        let (mut facts, files) = (Facts::default(), &self.engine.inputs.files);
        for folder in self.recipe.script.search.folders() {
            if std::path::Path::new(&join(self.dir, folder)).is_dir() {
                facts.add_probe(files, self.dir, "", folder);
            }
        }
        self.ask(runner, true, Some(&facts)).err().unwrap_or(failure)
    }

    fn ask(
        &self,
        runner: &mut Runner,
        last: bool,
        facts: Option<&Facts>,
    ) -> std::result::Result<Option<String>, Failure> {
        let sets = || [&self.tools].into_iter().chain(facts);
        let mut ask = |in_full: bool| {
            let sets =
                sets().map(|set| (Digest::of(&encode(set)), in_full.then_some(set))).collect();
            runner.ask(&Question { job: self.job, last, dir: self.dir, own: &self.source, sets })
        };
        let answer = match ask(false)? {
            Answer::SpellOut => ask(true)?,
            answer => answer,
        };
        let difference = match answer {
            Answer::Same => return Ok(None),
            Answer::Unsteady(path) => return Ok(Some(format!("{path} has changed"))),
            Answer::Differs(difference) => difference,
            Answer::SpellOut => return Err(std::io::Error::other("a node made no sense").into()),
        };
        // An edit since this machine last looked is not the node's fault.
        let inputs = &self.engine.inputs;
        let edit = sets().chain([&self.source]).find_map(|set| {
            let paths = set.paths().map(|path| join(self.dir, path));
            inputs.changed(paths, self.start).or_else(|| set.broken(&inputs.files, self.dir))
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
    sets: Mutex<HashMap<Digest, Arc<Facts>>>,
}

/// Serves a build with [`Build::slurm`](crate::Build::slurm) on one of its nodes.
pub fn serve_node() -> Result<()> {
    let (starts, sets) = Default::default();
    let node = Node { files: Files::new(None, Remembered::new()), starts, sets };
    Ok(hipkiln_jobs::serve(|question| node.answer(question))?)
}

impl Node {
    fn answer(&self, question: Question<String, Facts>) -> Answer {
        let Question { job, last, dir, own, sets } = question;
        let sets = sets.into_iter().map(|(name, set)| self.recall(name, set));
        let Some(mut sets) = sets.collect::<Option<Vec<_>>>() else { return Answer::SpellOut };
        sets.push(Arc::new(own));

        let start = lock(&self.starts).remove(&job).unwrap_or_else(Moment::now);
        let mut unsteady = None;
        for path in sets.iter().flat_map(|set| set.paths()).map(|path| join(&dir, path)) {
            // It is read first and looked at afterwards, so that no edit falls between the two.
            self.files.content(&path);
            if !self.files.refresh(&path, start) {
                unsteady = Some(path);
            }
        }
        let difference = sets.iter().find_map(|set| set.broken(&self.files, &dir));
        if !last {
            lock(&self.starts).insert(job, Moment::now());
        }
        difference.map(Answer::Differs).or(unsteady.map(Answer::Unsteady)).unwrap_or(Answer::Same)
    }

    fn recall(&self, name: Digest, set: Option<Facts>) -> Option<Arc<Facts>> {
        let mut known = lock(&self.sets);
        let Some(set) = set.map(Arc::new) else { return known.get(&name).cloned() };
        if known.len() == SETS_KEPT {
            known.clear();
        }
        known.insert(name, set.clone());
        Some(set)
    }
}

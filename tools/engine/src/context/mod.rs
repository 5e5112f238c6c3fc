//! What the threads of one build share.

pub mod log;
pub mod origin;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use hipkiln_jobs::{Lock, Runner};

use self::log::Log;
use self::origin::Origin;
use crate::base::digest::Digest;
use crate::base::scratch::Scratch;
use crate::base::variables::Variables;
use crate::clang::pch::Preambles;
use crate::clang::recipe::{Pipeline, Recipe, STEP_VARIABLES};
use crate::error::{Error, Result};
use crate::inputs::{Files, Inputs, Remembered};
use crate::store::cache::{Cache, LocalState};
use crate::store::rejected::Rejected;
use crate::store::{NoStore, Store};

/// The environment, the cache and all else that every job of a build may use.
pub struct Context<'a> {
    /// The environment.
    pub variables: &'a Variables,
    /// Where results are kept.
    pub store: Arc<dyn Store>,
    /// What is remembered of this machine.
    pub state: LocalState,
    /// Holds what passes between jobs.
    pub scratch: Scratch,
    /// The files that jobs have read, and their hashes.
    pub inputs: Inputs,
    /// Which headers may be precompiled, and which of them each source starts with.
    pub preambles: Preambles,
    /// The log of decisions.
    pub log: Log,
    /// The package and the base folder.
    pub origin: Origin,
    /// Whether a device pass runs even if its output is not needed, for the sake of its errors.
    pub runs_all_passes: bool,
    /// Whether a compile may use a precompiled header.
    pub uses_pch: bool,
    /// Whether a compile may run as a front end and a back end.
    pub(crate) uses_stages: bool,
    /// The results that have failed a verification.
    pub(crate) rejected: Rejected,
    /// Each tool's shared libraries.
    pub(crate) libraries: Mutex<HashMap<String, Arc<[String]>>>,
    /// The first failure to store a result. The build goes on without.
    pub(crate) store_failure: OnceLock<Error>,
    obstacle_to_observing: OnceLock<Option<String>>,
}

impl<'a> Context<'a> {
    /// The scratch folder will be made in `scratch_parent`.
    pub fn new(
        variables: &'a Variables,
        cache: Option<Arc<Cache>>,
        scratch_parent: PathBuf,
        remembered: Remembered,
    ) -> Result<Context<'a>> {
        let store: Arc<dyn Store> = match &cache {
            Some(cache) => cache.clone(),
            None => Arc::new(NoStore),
        };
        let state = LocalState(cache);
        let mut preambles = Preambles::new(state.clone());
        preambles.add_named(variables.get("HIPKILN_PRECOMPILE").unwrap_or_default());
        let runs_all_passes = variables.switch("HIPKILN_ALL_PASSES")?.unwrap_or(false);
        Ok(Context {
            variables,
            store,
            inputs: Inputs::new(Files::new(state.clone(), remembered)),
            scratch: Scratch::new(scratch_parent),
            preambles,
            rejected: Rejected::new(state.clone()),
            state,
            log: Log::open(variables)?,
            origin: Origin::of(variables)?,
            runs_all_passes,
            // A precompiled header forgets some of the errors that its user has asked for.
            uses_pch: variables.switch("HIPKILN_PCH")?.unwrap_or(!runs_all_passes),
            uses_stages: variables.switch("HIPKILN_STAGES")?.unwrap_or(true),
            libraries: Mutex::default(),
            store_failure: OnceLock::new(),
            obstacle_to_observing: OnceLock::new(),
        })
    }

    /// Whether a `hipkiln run` reads the journal. It says a thing once for all its builds, and where
    /// no build system hides it.
    pub fn is_below_run(&self) -> bool {
        let is_set = |name| self.variables.undeclared(name).is_some();
        is_set("HIPKILN_EXE") && is_set("HIPKILN_JOURNAL")
    }

    /// Why commands cannot be observed on this machine.
    pub fn obstacle_to_observing(&self) -> Option<&str> {
        self.obstacle_to_observing
            .get_or_init(hipkiln_jobs::trace::obstacle)
            .as_deref()
    }

    /// Waits until no other job, of any build with this cache, has the turn for `key`. `what` tells
    /// the user what the job is waiting for.
    pub(crate) fn wait_for_turn(
        &self,
        runner: &mut Runner,
        key: Digest,
        what: &str,
    ) -> Option<Lock> {
        let file = self.state.lock_file("locks")?;
        runner.wait_for_lock(&file, (key.short() >> 2) as i64, what)
    }

    /// Binds a pipeline to the tools and variables as they are now.
    pub fn recipe(&self, pipeline: Pipeline, dir: &str) -> Arc<Recipe> {
        let variables = self.variables.settings(STEP_VARIABLES);
        let recipe = Recipe::new(pipeline, &self.inputs.files, dir, &variables);
        let unpacked = self.state.unpacked();
        Arc::new(recipe.movable(self.origin.relocates(), unpacked.as_deref()))
    }
}

//! What a run gives its command: the jobserver, the memory budget, the journal and the launcher.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::{MAP_PATHS, Variables};
use hipkiln_engine::{Cache, INTERCEPT_VARIABLE};
use hipkiln_io::environment;
use hipkiln_io::output::{describe, tell};
use hipkiln_jobs::{Form, Grant, Pool, Slots};
use hipkiln_ondemand::{KernelList, settings};

use super::{cmake, intercept};

/// What the user of a run has chosen.
pub struct Offer<'a> {
    /// How the jobserver is offered.
    pub form: Form,
    /// Whether the user has named a number of jobs.
    pub names_jobs: bool,
    /// Whether to intercept clang. By default that is done wherever it can be.
    pub intercept: Option<bool>,
    /// Headers of the project's to precompile.
    pub precompile: &'a [String],
    /// Whether compiles are kept from seeing the base folder or Spack's stage.
    pub map_paths: bool,
    /// Whether device passes run even if their output is not needed.
    pub all_passes: bool,
    /// What objects are to hold in the place of device code.
    pub on_demand: Option<settings::Form>,
    /// The list of kernels to generate at once all the same.
    pub kernels: Option<&'a Path>,
}

/// The file in which the launchers of a run record their jobs. `temporary` is the run's own folder.
pub fn journal_in(temporary: &Path) -> PathBuf {
    temporary.join("journal")
}

impl Offer<'_> {
    /// Sets the command's variables. `temporary` must last as long as the command does.
    pub fn make(&self, command: &mut Command, pool: &Pool, temporary: &Path) -> anyhow::Result<()> {
        self.offer_jobs(command, pool, temporary)?;
        offer_memory(command, pool, temporary)?;
        command.env("HIPKILN_JOURNAL", empty_file(&journal_in(temporary))?);
        command.env_remove("HIPKILN_REPORT");
        if environment::get("HIPKILN_REMOTE").is_some() {
            // Otherwise each launcher would go uncached, and say so only in the build's log.
            Cache::locate(None)?;
        }
        if !self.precompile.is_empty() {
            let mut names = self.precompile.to_vec();
            names.extend(std::env::var("HIPKILN_PRECOMPILE"));
            command.env("HIPKILN_PRECOMPILE", names.join(","));
        }
        if self.all_passes {
            command.env("HIPKILN_ALL_PASSES", "1");
        }
        if self.map_paths || Variables::of_process().switch(MAP_PATHS)? == Some(true) {
            command.env(MAP_PATHS, "1");
            if environment::get("HIPKILN_BASE_DIR").is_none() {
                command.env("HIPKILN_BASE_DIR", logical_working_folder()?);
            }
        }
        self.offer_on_demand(command)?;
        self.offer_launcher(command, temporary)
    }

    fn offer_on_demand(&self, command: &mut Command) -> anyhow::Result<()> {
        if let Some(form) = self.on_demand {
            command.env(settings::FORM_VARIABLE, form.name());
        }
        let inherited = environment::get(settings::LIST_VARIABLE).map(PathBuf::from);
        if let Some(list) = self.kernels.or(inherited.as_deref()) {
            // Each compile reads it, from a folder of its own.
            let list = paths::text(&std::path::absolute(list)?)?;
            KernelList::read(&list)?;
            command.env(settings::LIST_VARIABLE, list);
        }
        Ok(())
    }

    fn offer_jobs(
        &self,
        command: &mut Command,
        pool: &Pool,
        temporary: &Path,
    ) -> anyhow::Result<()> {
        if let Some(warning) = pool.warning() {
            tell(format_args!("hipkiln: {warning}"));
        }
        if self.names_jobs && pool.grant() == Grant::Jobserver {
            tell("hipkiln: the outer jobserver sets the limit, not -j");
        } else if Slots::inherited().is_none() {
            Slots::offer(command, &temporary.join("slots"), pool.jobs())
                .with_context(|| format!("cannot write in {}", temporary.display()))?;
        }
        pool.offer(command, self.form)
            .context("cannot offer the jobserver")?;
        hipkiln_jobs::keep_outer_makeflags(command);
        Ok(())
    }

    fn offer_launcher(&self, command: &mut Command, temporary: &Path) -> anyhow::Result<()> {
        let exe = std::env::current_exe().context("cannot find hipkiln's own path")?;
        command.env("HIPKILN_EXE", &exe);
        cmake::offer(command, &exe, self.intercept != Some(false));
        if !self.intercept.unwrap_or(intercept::IS_SUPPORTED) {
            // An outer run may have set it.
            command.env_remove(INTERCEPT_VARIABLE);
        } else if let Err(error) = intercept::offer(command, &exe, temporary) {
            let cause = describe(&error);
            tell(format_args!("hipkiln: clang is not intercepted: {cause}"));
        }
        Ok(())
    }
}

/// As the shell spells it, since a build will too. Its real path counts as the base folder as well.
fn logical_working_folder() -> anyhow::Result<String> {
    let real = paths::current_dir()?;
    Ok(paths::logical(&real, std::env::var("PWD").ok().as_deref()).into())
}

fn offer_memory(command: &mut Command, pool: &Pool, temporary: &Path) -> anyhow::Result<()> {
    if environment::get("HIPKILN_BUDGET").is_none() {
        command.env("HIPKILN_BUDGET", empty_file(&temporary.join("budget"))?);
        // Whatever an ancestor holds, it is no part of this new budget.
        command.env_remove("HIPKILN_BUDGET_HELD");
    }
    command.env("HIPKILN_MEMORY", pool.memory().to_string());
    Ok(())
}

/// Returns its absolute path, as the command may change its folder.
fn empty_file(path: &Path) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

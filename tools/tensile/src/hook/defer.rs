//! `hipkiln serve-hook defer`: writes a module in the place of each of a generator's files of code.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::base::{atomic, paths};
use hipkiln_engine::error::Doing;
use hipkiln_engine::events::journal::record_finished;
use hipkiln_engine::events::label::Kind;
use hipkiln_engine::{Event, Job};
use hipkiln_io::output::tell;
use hipkiln_object::CodeObject;
use hipkiln_ondemand::KernelList;
use hipkiln_ondemand::fill;
use hipkiln_ondemand::module::{Generator, Module, NewKernel, Recipe, generate_alone};
use hipkiln_ondemand::settings::LIST_VARIABLE;
use serde::Deserialize;

use super::tally;

/// What `deferring/plan.py` writes.
#[derive(Deserialize)]
struct Plan {
    /// The generator's archive.
    archive: PathBuf,
    python: String,
    tools: Vec<String>,
    variables: BTreeMap<String, String>,
    /// The file that holds what the generator needs for each kernel.
    texts: PathBuf,
    modules: Vec<PlannedModule>,
}

#[derive(Deserialize)]
struct PlannedModule {
    path: PathBuf,
    /// A code object with all that is not deferred.
    rest: PathBuf,
    commands: Vec<Vec<Vec<String>>>,
    kernels: Vec<PlannedKernel>,
    companions: Vec<String>,
}

#[derive(Deserialize)]
struct PlannedKernel {
    name: String,
    key: String,
    text: Range<usize>,
    commands: usize,
    /// The code that the generator has made of it in the build, if it has.
    expected: Option<PathBuf>,
}

fn read(path: &Path) -> hipkiln_engine::Result<Vec<u8>> {
    fs::read(path).doing("read", path)
}

/// Carries out the plan in this file.
pub fn run(path: &Path) -> anyhow::Result<()> {
    let plan: Plan = serde_json::from_slice(&read(path)?)?;
    let archive = read(&plan.archive)?;
    let generator = Generator::new(&archive, plan.python, &plan.tools, plan.variables)?;
    let folders: BTreeSet<_> = plan
        .modules
        .iter()
        .map(|it| it.path.with_file_name(""))
        .collect();
    for folder in &folders {
        atomic::replace(&folder.join(generator.file_name()), &archive)?;
    }

    let texts = read(&plan.texts)?;
    let mut passes = HashSet::new();
    let mut tried = HashSet::new();
    let mut targets = BTreeSet::new();
    for planned in &plan.modules {
        let module = planned.write(&generator, &texts)?;
        passes.extend(module.kernels.iter().map(|kernel| kernel.pass.clone()));
        if targets.insert(module.target.clone()) {
            journal(&module, "TensileCreateLibrary");
        }
        for (number, kernel) in planned.kernels.iter().enumerate() {
            if let Some(expected) = kernel.expected.as_ref().filter(|it| tried.insert(*it)) {
                planned.try_kernel(number, expected)?;
            }
        }
    }
    tally::record(&tally::Event::Deferred {
        kernels: passes.len(),
        python: generator.python,
        assembler: plan.modules[0].commands[0][0][0].clone(),
    });
    generate_listed(&Vec::from_iter(folders))
}

impl PlannedModule {
    fn write(&self, generator: &Generator, texts: &[u8]) -> anyhow::Result<Module> {
        let rest = read(&self.rest)?;
        let code = CodeObject::parse(&rest)?;
        let kernels = self.kernels.iter().map(|kernel| NewKernel {
            name: &kernel.name,
            key: &kernel.key,
            text: &texts[kernel.text.clone()],
            recipe: Recipe::Commands(kernel.commands),
        });
        let mut generator = generator.clone();
        generator.commands = self.commands.clone();
        let kernels: Vec<NewKernel> = kernels.collect();
        let mut module = Module::of_generator(code.target.to_string(), generator, &kernels)?;
        module.others = code.kernels.into_iter().map(|it| it.name).collect();
        module.companions = self.companions.clone();
        atomic::replace(&self.path, &module.to_bytes(&own_path()?, &rest)?)?;
        Ok(module)
    }

    /// Shows in the build that the install will be able to generate, and gives the generator's code.
    fn try_kernel(&self, number: usize, expected: &Path) -> anyhow::Result<()> {
        let name = &self.kernels[number].name;
        let module = Module::read(&read(&self.path)?)?.context("a module has been replaced")?;
        let code = generate_alone(&self.path, module, number)
            .with_context(|| format!("the installed library could not generate {name}"))?;
        ensure!(
            code == read(expected)?,
            "the installed library would generate other code for {name} than the build does"
        );
        Ok(())
    }
}

pub(super) fn own_path() -> anyhow::Result<String> {
    Ok(paths::text(&std::env::current_exe()?)?)
}

/// Gives the run's report an entry under which to count what is generated later.
pub(super) fn journal(module: &Module, name: &str) {
    let mut job = Job::default();
    job.kind = Kind::Deferred.name().into();
    job.module = name.into();
    job.target = module.target.clone();
    job.cached = true;
    job.pass = Some(module.account().into());
    record_finished(std::process::id() as i32, job);
}

/// The helper kernels' modules are in these folders by now too.
fn generate_listed(folders: &[PathBuf]) -> anyhow::Result<()> {
    let variables = Variables::of_process();
    let Some(list) = variables.get(LIST_VARIABLE) else {
        return Ok(());
    };
    let request = fill::Request {
        paths: folders,
        list: Some(KernelList::read(list)?),
        chooser: None,
        targets: Vec::new(),
        limits: hipkiln_jobs::Options::default(),
        slurm: None,
    };
    let report = fill::run(request, &mut |event: Event| {
        if let Event::Message(message) = event {
            tell(message.text.trim_end());
        }
    })?;
    ensure!(
        report.count(|job| job.failed) == 0,
        "some of the listed kernels could not be generated"
    );
    Ok(())
}

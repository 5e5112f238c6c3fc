//! The launcher of Tensile's one long compile, that of its helper kernels.
//!
//! It compiles parts of the source side by side, each through `hipkiln cc`, and links them as
//! Tensile links its other kernels. Whatever it does not understand goes to `hipkiln cc` as it is.

mod compile;
mod deferred;
mod kernels;
mod parts;
mod pieces;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use hipkiln_io::destination::Destination;
use hipkiln_jobs::{Event, Form, Needs, Options, Pool, TemporaryFolder};
use hipkiln_launcher::cc;
use hipkiln_object::{AmdTarget, bundle};
use hipkiln_ondemand::settings::{FORM_VARIABLE, LIST_VARIABLE};

use self::compile::Compile;
use self::kernels::{Kernels, kernels_of};
use super::tally;
use super::verify::is_drawn_for_verifying;

/// One source, to be compiled for one target.
#[derive(Clone)]
struct PartJob {
    target: AmdTarget,
    source: PathBuf,
    object: PathBuf,
}

/// Runs the compile of a generator's helper kernels: later if it `defers`, and else in parts.
pub fn launch(command: Vec<OsString>, defers: bool) -> anyhow::Result<()> {
    let Some(compile) = Compile::recognise(&command) else {
        if defers {
            let why = "hipkiln does not know their compiler's line";
            tally::record(&tally::Event::HelpersNotDeferred(why.into()));
        }
        return cc::run(&command);
    };
    let source = fs::read_to_string(&compile.source).unwrap_or_default();
    if defers && source.len() >= deferred::LEAST_BYTES {
        match compile.attempt(|folder| compile.deferred(&source, folder))? {
            Ok(count) => {
                tally::record(&tally::Event::HelpersDeferred(count));
                return Ok(());
            }
            Err(why) => tally::record(&tally::Event::HelpersNotDeferred(why)),
        }
    }
    let parts = parts::split(&source);
    if parts.len() > 1 {
        match compile.attempt(|folder| compile.in_parts(&parts, folder))? {
            Ok(()) => {
                tally::record(&tally::Event::Split(parts.len()));
                return Ok(());
            }
            Err(why) => tally::record(&tally::Event::NotSplit(why)),
        }
    }
    cc::run(&command)
}

impl Compile {
    /// Gives a way of compiling a folder for its files. An error of the engine's must end the build,
    /// and any other only says why that way will not do.
    fn attempt<T>(
        &self,
        way: impl FnOnce(&Path) -> anyhow::Result<T>,
    ) -> anyhow::Result<Result<T, String>> {
        // A fixed place lets the next build's parts hit the cache.
        let path = self.output.with_extension("parts");
        let folder = TemporaryFolder::at(&path);
        let folder = folder.with_context(|| format!("{} cannot be made", path.display()));
        match folder.and_then(|folder| way(folder.path())) {
            Err(error) if error.is::<hipkiln_engine::Error>() => Err(error),
            result => Ok(result.map_err(|why| hipkiln_io::output::describe(&why))),
        }
    }

    fn in_parts(&self, parts: &[String], folder: &Path) -> anyhow::Result<()> {
        let mut sources = self.write_parts(folder, parts)?;
        let is_verified = is_drawn_for_verifying()?;
        if is_verified {
            sources.push(self.source.clone());
        }
        self.compile_all(folder, &sources)?;

        let mut linked = Vec::new();
        for &target in &self.targets {
            let mut kernels = Kernels::new();
            for index in 0..parts.len() {
                kernels.extend(kernels_of(&object_path(folder, target, index))?);
            }
            if is_verified {
                self.verify(target, kernels, &object_path(folder, target, parts.len()))?;
            }
            linked.push((target, self.link(folder, target, parts.len())?));
        }
        self.write_output(&linked)
    }

    fn write_output(&self, linked: &[(AmdTarget, Vec<u8>)]) -> anyhow::Result<()> {
        let entries: Vec<_> = linked.iter().map(|(id, code)| (*id, &code[..])).collect();
        Destination::check(&self.output)?.write(|out| out.write_all(&bundle::write(&entries)))
    }

    fn write_parts(&self, folder: &Path, parts: &[String]) -> anyhow::Result<Vec<PathBuf>> {
        let stem = self.source.file_stem().unwrap_or_default();
        let mut sources = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let path = folder.join(format!("{}-{index}.cpp", stem.to_string_lossy()));
            fs::write(&path, part)?;
            sources.push(path);
        }
        Ok(sources)
    }

    /// The start of a line for a source that is not where the generator has put it.
    fn launcher(&self) -> std::io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["cc", &self.compiler]).args(&self.flags);
        let beside_source = std::path::absolute(&self.source)?.with_file_name("");
        command.arg("-iquote").arg(beside_source);
        Ok(command)
    }

    /// Compiles each source for each target, into the objects of [`object_path`].
    fn compile_all(&self, folder: &Path, sources: &[PathBuf]) -> anyhow::Result<()> {
        let pool = Pool::new(Options::default()).map_err(hipkiln_engine::Error::from)?;
        pool.run(
            |job: &PartJob, runner| {
                let mut command = self.launcher()?;
                command.env_remove(FORM_VARIABLE).env_remove(LIST_VARIABLE);
                command.arg("--cuda-device-only");
                command.arg(format!("--offload-arch={}", job.target));
                command.args(["-fhip-emit-relocatable", "--no-gpu-bundle-output", "-c"]);
                command.arg(&job.source).arg("-o").arg(&job.object);
                runner.run_served(&mut command, Form::Fifo)
            },
            |queue| {
                for job in self.jobs(folder, sources) {
                    queue.push(job, Needs::default());
                }
                while let Some(event) = queue.wait().map_err(hipkiln_engine::Error::from)? {
                    if let Event::Finished { result, .. } = event {
                        ensure!(result?.status.success(), "a part does not compile alone");
                    }
                }
                Ok(())
            },
        )
    }

    fn jobs(&self, folder: &Path, sources: &[PathBuf]) -> Vec<PartJob> {
        let mut jobs = Vec::new();
        for &target in &self.targets {
            for (index, source) in sources.iter().enumerate() {
                jobs.push(PartJob {
                    target,
                    source: source.clone(),
                    object: object_path(folder, target, index),
                });
            }
        }
        jobs
    }

    /// Compares the kernels of all the parts with those in the object of the `whole` source.
    fn verify(&self, target: AmdTarget, of_parts: Kernels, whole: &Path) -> anyhow::Result<()> {
        if kernels_of(whole).ok() != Some(of_parts) {
            bail!(hipkiln_engine::Error::Usage(format!(
                "the parts of {} differ from the whole for {target}; build again with \
                 Tensile_CXX_COMPILER_LAUNCHER='hipkiln cc', which compiles it whole",
                self.source.display()
            )));
        }
        Ok(())
    }

    /// Links the first `count` objects for a target.
    fn link(&self, folder: &Path, target: AmdTarget, count: usize) -> anyhow::Result<Vec<u8>> {
        let objects = (0..count).map(|index| object_path(folder, target, index));
        let output = &folder.join("linked");
        let mut command = Command::new(&self.compiler);
        command.arg("--target=amdgcn-amd-amdhsa");
        command.args(&self.linker_flags);
        // What the headers define is in every part. All uses bind to the first copy.
        command.args(["-Xlinker", "--allow-multiple-definition"]);
        let linked = command.args(objects).arg("-o").arg(output).output()?;
        ensure!(linked.status.success(), "the parts do not link");
        Ok(fs::read(output)?)
    }
}

fn object_path(folder: &Path, target: AmdTarget, index: usize) -> PathBuf {
    folder.join(format!("{target}-{index}.o"))
}

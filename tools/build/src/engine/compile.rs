//! Compiles one source for one target, and links the parts of a generated module.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use hipkiln_jobs::Runner;

use super::{Engine, Failure, Made, Scratch};
use crate::digest::{Digest, Key};
use crate::error::Doing;
use crate::inputs::{Basis, Moment, Reading, depfile, scan};
use crate::paths::{file_name, join, without_dot};
use crate::pch::Ready;
use crate::recipe::{Arg, EMBED, Recipe, Shape, Step};
use crate::{Error, host};

/// How often a job is run while its inputs keep changing under it.
const ATTEMPTS: usize = 3;

#[derive(Clone)]
pub(crate) struct Unit {
    pub recipe: Arc<Recipe>,
    pub dir: Arc<str>,
    pub source: Arc<str>,
    pub defines: Arc<[String]>,
    /// Further front-end arguments, which no header can notice.
    pub extra: Vec<String>,
    /// For a host pass, the bundle in the cache that it embeds.
    pub bundle: Option<Digest>,
    /// Whether to stop before the link.
    pub part: bool,
}

/// What fills the holes of a recipe.
pub(crate) struct Holes<'a> {
    pub dir: &'a str,
    pub source: &'a str,
    pub defines: &'a [String],
    /// Each step's output. A link of parts has many in the place of one.
    pub outputs: &'a [Vec<String>],
}

impl Holes<'_> {
    pub fn fill(&self, step: &Step) -> Vec<String> {
        let mut args = Vec::with_capacity(step.args.len() + 16);
        step.args.iter().for_each(|arg| self.add(arg, &mut args));
        args
    }

    fn add(&self, arg: &Arg, args: &mut Vec<String>) {
        match arg {
            Arg::Text(text) => args.push(text.clone()),
            Arg::Source => args.push(self.source.into()),
            Arg::SourceName => args.push(file_name(self.source).into()),
            Arg::Defines(option) => {
                args.extend(self.defines.iter().flat_map(|d| [option.clone(), d.clone()]))
            }
            Arg::Dir(option) => args.push(format!("{option}{}", self.dir)),
            Arg::Temporary(step) => args.extend_from_slice(&self.outputs[*step]),
            Arg::Output => args.extend(self.outputs.last().into_iter().flatten().cloned()),
            Arg::Joined(option, file) => {
                let start = args.len();
                self.add(file, args);
                args[start..].iter_mut().for_each(|file| file.insert_str(0, option));
            }
        }
    }
}

/// What the commands of a compile left behind.
struct Raw {
    bytes: Vec<u8>,
    text: String,
    headers: Option<Vec<String>>,
    doubt: Option<String>,
}

impl Unit {
    pub fn new(
        recipe: Arc<Recipe>,
        dir: Arc<str>,
        source: Arc<str>,
        defines: Arc<[String]>,
    ) -> Unit {
        Unit { recipe, dir, source, defines, extra: Vec::new(), bundle: None, part: false }
    }

    pub fn path(&self) -> String {
        join(&self.dir, &self.source)
    }

    /// With the facts about its headers, this is all that can change the output.
    pub fn key(&self, engine: &Engine) -> crate::Result<Digest> {
        let path = self.path();
        let content = engine.inputs.files.digest(&path).ok_or_else(|| {
            let cause = std::fs::File::open(&path)
                .err()
                .map_or("it is not a file".into(), |e| e.to_string());
            Error::Io(format!("cannot read the source {path}: {cause}"))
        })?;
        let dir = if self.recipe.script.uses_dir { &*self.dir } else { "" };
        let key =
            Key::new(if self.part { "part" } else { "compile" }).with(self.recipe.key).with(dir);
        Ok(key
            .with(&*self.source)
            .with(content)
            .with_all(&*self.defines)
            .with_all(&self.extra)
            .with_all(self.bundle)
            .finish())
    }

    pub fn compile(
        &self,
        engine: &Engine,
        mut header: Option<&Arc<Ready>>,
        runner: &mut Runner,
    ) -> Result<Made, Failure> {
        let script = &self.recipe.script;
        let mut changes = 0;
        loop {
            let key = self.key(engine)?;
            if let Some(made) =
                script.doubt.is_none().then(|| engine.fetch(key, &self.dir)).flatten()
            {
                return Ok(made);
            }
            let start = Moment::now();
            let witness = engine.witness(runner, &self.recipe, &self.dir, Some(&self.source))?;
            let raw = match script.shape {
                Shape::Host => self.run_host(engine, runner),
                _ => self.run_steps(engine, header.map(|header| &**header), runner),
            };
            let raw = match raw.map_err(|failure| witness.excuse(runner, failure)) {
                // Only a plain compile may say that a source is wrong.
                Err(Failure::Exit { out_of_memory: false, .. }) if header.take().is_some() => {
                    continue;
                }
                raw => raw?,
            };
            let headers = raw.headers.as_deref();
            let reading =
                Reading { dir: &self.dir, source: &self.source, search: &script.search, headers };
            let basis = engine.inputs.basis(&reading, start).and_then(|basis| {
                let steady = self.key(engine).is_ok_and(|now| now == key);
                steady.then_some(basis).ok_or_else(|| format!("{} has changed", self.source))
            });
            let facts = basis.as_ref().ok().map(|basis| &basis.facts);
            let basis = witness.confirm(runner, facts)?.map_or(basis, Err);
            let tools = self.recipe.changed(engine, start);
            let doubt = match &basis {
                Ok(_) if header.is_some_and(|header| !header.was_right_for(self, engine)) => {
                    header = None;
                    continue;
                }
                Ok(basis) => {
                    let known = tools.or(raw.doubt).or(script.doubt.clone());
                    known.or(basis.doubt.clone()).or_else(|| self.doubt_in_macros())
                }
                Err(_) if header.take().is_some() => continue,
                Err(_) if changes + 1 < ATTEMPTS => {
                    changes += 1;
                    continue;
                }
                Err(change) => Some(format!("{change} during the compile")),
            };
            let known = basis.ok();
            let basis = known.clone().filter(|_| doubt.is_none());
            let made = engine.keep(key, raw.bytes, basis.as_deref(), raw.text, runner);
            if self.part && made.stored.is_none() {
                engine.cache.put_blob(&made.bytes)?;
            }
            return Ok(Made { doubt, header: header.cloned(), basis: known, ..made });
        }
    }

    /// A macro on the command line can hold all that a header can.
    fn doubt_in_macros(&self) -> Option<String> {
        let own = self.defines.iter().map(String::as_str);
        own.chain(self.recipe.script.steps[0].texts()).find_map(|word| {
            let (name, body) = word.split_once('=')?;
            scan::scan(body.as_bytes()).doubt.map(|doubt| format!("the macro {name} {doubt}"))
        })
    }

    fn run_steps(
        &self,
        engine: &Engine,
        header: Option<&Ready>,
        runner: &mut Runner,
    ) -> Result<Raw, Failure> {
        let script = &self.recipe.script;
        let steps = &script.steps[..script.steps.len() - usize::from(self.part)];
        if steps.is_empty() {
            let doubt = script.doubt.as_deref().unwrap_or("the compiler has no link step");
            return Err(Error::Toolchain(format!("cannot link generated files: {doubt}")).into());
        }
        let scratch = engine.scratch();
        let outputs: Vec<_> =
            (0..steps.len()).map(|step| vec![scratch.path(&format!("{step}.o"))]).collect();
        let holes = Holes {
            dir: &self.dir,
            source: &self.source,
            defines: &self.defines,
            outputs: &outputs,
        };
        let only_assembles = match script.shape {
            Shape::Driver => self.source.ends_with(".s"),
            _ => steps[0].is_assembler(),
        };
        let depfile = (!only_assembles).then(|| scratch.path("d"));
        let (mut text, mut doubt) = (String::new(), None);
        for (number, step) in steps.iter().enumerate() {
            let mut args = holes.fill(step);
            let mut entered = None;
            if number == 0 {
                let mut own = self.extra.clone();
                if let Some(bundle) = self.bundle {
                    own.extend([
                        EMBED.into(),
                        scratch.write("hipfb", engine.stored_part(bundle)?)?,
                    ]);
                }
                if let Some(depfile) = &depfile {
                    own.extend(
                        ["-dependency-file", depfile, "-MT", "x", "-sys-header-deps"]
                            .map(Into::into),
                    );
                }
                let forward = (script.shape == Shape::Driver).then(|| "-Xclang".to_owned());
                args.extend(
                    own.into_iter().flat_map(|arg| forward.clone().into_iter().chain([arg])),
                );
                entered = header.map(|header| header.apply(&mut args, &scratch));
            } else if step.is_assembler() {
                let assembly = std::fs::read(&outputs[number - 1][0]).unwrap_or_default();
                let includes = !scan::assembly_directives(&assembly).is_empty();
                doubt = includes
                    .then(|| format!("{} uses both the preprocessor and .include", self.source));
            }
            let result = match script.shape {
                Shape::Replay => runner.run(&mut scratch.step(&step.program, args, &self.dir)?),
                _ => runner.run_tree(&mut scratch.command(&step.program, args, &self.dir)?),
            };
            text +=
                &Scratch::outcome(result, &step.program).map_err(|failure| failure.after(&text))?;
            if header.zip(entered).is_some_and(|(header, list)| header.was_reentered(&list)) {
                return Err(Failure::Exit { text, out_of_memory: false });
            }
        }
        let mut raw = self.collect(&outputs[steps.len() - 1][0], depfile.as_deref(), text)?;
        if let (Some(header), Some(headers)) = (header, &mut raw.headers) {
            header.complete(headers);
        }
        Ok(Raw { doubt, ..raw })
    }

    fn run_host(&self, engine: &Engine, runner: &mut Runner) -> Result<Raw, Failure> {
        let step = &self.recipe.script.steps[0];
        let scratch = engine.scratch();
        let [folder, depfile, output] = ["host", "d", "so"].map(|name| scratch.path(name));
        std::fs::create_dir(&folder).doing("create", &folder)?;
        let defines = self.defines.iter().map(|define| format!("-D{define}").into());
        let flags: Vec<OsString> = step.texts().map(Into::into).chain(defines).collect();
        let unit = host::Unit {
            flags: &flags,
            source: Path::new(&*self.source),
            dir: Path::new(&*self.dir),
            scratch: Path::new(&folder),
            depfile: Path::new(&depfile),
            output: Path::new(&output),
        };
        let mut text = String::new();
        host::compile(&unit, &mut |args: Vec<OsString>| -> Result<(), Failure> {
            let args = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
            let result = runner.run_tree(&mut scratch.command(&step.program, args, &self.dir)?);
            text +=
                &Scratch::outcome(result, &step.program).map_err(|failure| failure.after(&text))?;
            Ok(())
        })?;
        self.collect(&output, Some(&depfile), text)
    }

    fn collect(&self, output: &str, depfile: Option<&str>, text: String) -> Result<Raw, Failure> {
        let bytes = std::fs::read(output).doing("read the compiler's output", output)?;
        if let Some(error) = crate::cuda::unresolved(&bytes) {
            return Err(Failure::Exit { text: text + &error, out_of_memory: false });
        }
        let mut headers = depfile.map(read_depfile).transpose()?;
        headers
            .iter_mut()
            .for_each(|headers| headers.retain(|header| header != without_dot(&self.source)));
        Ok(Raw { bytes, text, headers, doubt: None })
    }
}

/// The files in a depfile, sorted. No depfile is an error, never "no inputs".
pub(crate) fn read_depfile(path: &str) -> crate::Result<Vec<String>> {
    let text = std::fs::read(path).doing("read the compiler's list of inputs", path)?;
    let files = depfile::parse(&String::from_utf8_lossy(&text));
    let files =
        files.ok_or_else(|| Error::Toolchain("the compiler did not list its inputs".into()))?;
    let mut files: Vec<String> = files.iter().map(|file| without_dot(file).to_owned()).collect();
    files.sort();
    files.dedup();
    Ok(files)
}

impl Recipe {
    /// Names a tool or library that is no longer the one in the key.
    pub fn changed(&self, engine: &Engine, start: Moment) -> Option<String> {
        engine.inputs.changed(self.files.iter().map(|(path, _)| path), start).or_else(|| {
            let differs = |(path, digest): &&(String, Digest)| {
                engine.inputs.files.digest(path) != Some(*digest)
            };
            self.files.iter().find(differs).map(|(path, _)| format!("{path} has changed"))
        })
    }
}

impl Failure {
    /// Puts what earlier steps printed in front.
    fn after(mut self, earlier: &str) -> Failure {
        if let Failure::Exit { text, .. } = &mut self {
            text.insert_str(0, earlier);
        }
        self
    }
}

/// Joins files from the cache: objects into a code object, or code objects into a bundle.
pub(crate) struct Link {
    pub recipe: Arc<Recipe>,
    pub dir: Arc<str>,
    /// Each object, and the name of its source.
    pub parts: Vec<(Digest, Arc<str>)>,
}

impl Link {
    pub fn key(&self) -> Digest {
        Key::new("link")
            .with(self.recipe.key)
            .with_all(self.parts.iter().map(|part| part.0))
            .finish()
    }

    pub fn run(&self, engine: &Engine, runner: &mut Runner) -> Result<Made, Failure> {
        let script = &self.recipe.script;
        let scratch = engine.scratch();
        let folder = scratch.path("parts");
        std::fs::create_dir(&folder).doing("create", &folder)?;
        let mut objects = Vec::new();
        for (number, (digest, source)) in self.parts.iter().enumerate() {
            // The name shows in the linker's messages.
            let object = format!("{folder}/{number}-{:.50}.o", file_name(source));
            std::fs::write(&object, engine.stored_part(*digest)?).doing("write", &object)?;
            objects.push(object);
        }
        let output = scratch.path("co");
        // A linker takes all the objects in the place of its one input, and a bundler takes each.
        let mut outputs = match script.steps.len() {
            1 => objects.into_iter().map(|object| vec![object]).collect(),
            steps => vec![objects; steps - 1],
        };
        outputs.push(vec![output.clone()]);
        let step = &script.steps[script.steps.len() - 1];
        let args = Holes { dir: &self.dir, source: "", defines: &[], outputs: &outputs }.fill(step);
        let start = Moment::now();
        let witness = engine.witness(runner, &self.recipe, &self.dir, None)?;
        let result = runner.run(&mut scratch.step(&step.program, args, &self.dir)?);
        let text = Scratch::outcome(result, &step.program)
            .map_err(|failure| witness.excuse(runner, failure))?;
        let bytes = std::fs::read(&output).doing("read the linker's output", &output)?;
        let doubt = witness.confirm(runner, None)?.or(script.doubt.clone());
        let doubt = doubt.or(self.recipe.changed(engine, start));
        let basis = doubt.is_none().then(Basis::default);
        Ok(Made { doubt, ..engine.keep(self.key(), bytes, basis.as_ref(), text, runner) })
    }
}

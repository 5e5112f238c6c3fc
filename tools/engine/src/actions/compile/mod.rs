//! Compiles one source for one target.

pub(super) mod cut_off;
mod early;
mod elsewhere;
mod observed;
mod places;
mod relocation;
mod renamed;
mod stages;
mod steps;
mod unobserved;
mod warned_files;

use std::any::Any;

pub use self::early::finishing_commands;
pub use self::steps::Compilation;
use super::header::Precompiled;
use crate::base::digest::{Digest, Key};
use crate::clang::recipe::{Product, Unit};
use crate::clang::{clock, cuda, placeholder};
use crate::context::Context;
use crate::error::{Doing, Error, Result};
use crate::events::history::{Fingerprint, LastRun};
use crate::events::report::IN_ANOTHER_FOLDER;
use crate::graph::{Action, Cause, Failure, Policy, Produced, Run, Tools};
use crate::inputs::{EVICTED, Roots};

/// Runs the commands of a compile.
pub type Compiler = fn(&Compilation, &mut Run) -> std::result::Result<Produced, Failure>;

/// The job that compiles or assembles a unit.
pub struct Compile {
    /// The source and its recipe.
    pub unit: Unit,
    compiler: Compiler,
}

impl Compile {
    /// Compiles by the steps of the unit's recipe.
    pub fn new(unit: Unit) -> Compile {
        let compiler = compiler_of(unit.product);
        Compile::with(unit, compiler)
    }

    /// Compiles by other commands. The recipe's key must cover all that they do.
    pub fn with(unit: Unit, compiler: Compiler) -> Compile {
        Compile { unit, compiler }
    }
}

/// The commands that make a product in one stage.
pub(super) fn compiler_of(product: Product) -> Compiler {
    match product {
        Product::Code => Compilation::run_steps,
        Product::Ir => early::ir,
        Product::Source => early::source,
    }
}

impl Action for Compile {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        Policy {
            is_shared: true,
            is_repeatable: true,
            is_verified: true,
            is_urgent: false,
            ..Policy::DEFAULT
        }
    }

    fn dir(&self) -> &str {
        &self.unit.dir
    }

    fn key(&self, context: &Context, inputs: &[Digest]) -> Result<Digest> {
        let unit = &self.unit;
        let path = unit.path();
        let Some(content) = context.inputs.files.digest(&path) else {
            std::fs::metadata(&path).doing("read the source", &path)?;
            return Err(Error::Io(format!(
                "cannot read the source {path}: it is not a file that may be read"
            )));
        };
        let roots = unit.roots();
        let recipe = if roots.is_empty() {
            unit.recipe.key
        } else {
            unit.recipe.key_without(&roots)
        };
        let dir = if unit.recipe.pipeline.records_folder {
            &*unit.dir
        } else {
            ""
        };
        // Whoever switches a shortcut off must not get what it has made, and only a build that names
        // a header takes the risk of precompiling it.
        let key = Key::new("compile")
            .with([u8::from(context.uses_pch), u8::from(context.uses_stages)])
            .with_all(&context.preambles.named)
            .with(recipe)
            .with(dir)
            .with(&*roots.hide(&unit.source))
            .with(content)
            .with_all(&*unit.defines)
            .with_all(&unit.own_options)
            .with([u8::from(unit.embeds_placeholder), unit.product as u8])
            .with_all(inputs);
        Ok(key.finish())
    }

    fn run(&self, run: &mut Run) -> std::result::Result<Produced, Failure> {
        Compilation::run(&self.unit, None, self.compiler, run)
    }

    fn keyed_files(&self, _context: &Context) -> Result<Vec<String>> {
        Ok(vec![self.unit.source.to_string()])
    }

    fn tools(&self) -> Option<&dyn Tools> {
        Some(&*self.unit.recipe)
    }

    fn roots(&self) -> Roots {
        self.unit.roots()
    }

    fn place(&self) -> Digest {
        self.unit.roots().place()
    }

    fn size(&self, context: &Context) -> Option<u64> {
        Some(context.inputs.files.size(&self.unit.path()))
    }

    fn fingerprint(&self, context: &Context) -> Fingerprint {
        let source = context.inputs.files.digest(&self.unit.path());
        Fingerprint {
            key: None,
            source: source.unwrap_or_default().short(),
            recipe: self.unit.recipe.key.short(),
        }
    }

    fn explain_first_run(&self, context: &Context) -> Option<String> {
        elsewhere::was_built_elsewhere(&self.unit, context).then(|| IN_ANOTHER_FOLDER.into())
    }

    fn explain_miss(&self, context: &Context, last: &LastRun, has_inputs: bool) -> String {
        let now = self.fingerprint(context);
        if now.source != last.fingerprint.source {
            return format!("{} has changed", self.unit.source);
        }
        if now.recipe != last.fingerprint.recipe {
            return "the toolchain, flags or variables have changed".into();
        }
        let Some(last_key) = last.fingerprint.key else {
            return "its last result could not be cached".into();
        };
        if has_inputs {
            return "its macros, or the device code that it embeds, have changed".into();
        }
        match self.key(context, &[]) {
            Ok(key) if key.short() != last_key => "its macros have changed".into(),
            _ => EVICTED.into(),
        }
    }
}

impl Compilation<'_> {
    /// Has `compiler` compile a unit, and finds out what its result depends on.
    pub(super) fn run(
        unit: &Unit,
        header: Option<&Precompiled>,
        compiler: Compiler,
        run: &mut Run,
    ) -> std::result::Result<Produced, Failure> {
        let mut inputs = run.inputs.to_vec();
        if unit.embeds_placeholder {
            inputs.push(run.files.write("placeholder", placeholder::BYTES)?);
        }
        let plain = Compilation {
            unit,
            inputs: &inputs,
            header,
            watches_clock: false,
        };
        if run.is_verification {
            return compiler(&plain, run);
        }
        if let Some(produced) = renamed::find(unit, run) {
            return Ok(produced);
        }
        let watching = Compilation {
            watches_clock: true,
            ..plain
        };
        let mut result;
        let uses_clock;
        if unit.recipe.pipeline.embeds_options() {
            let trial = watching.preprocess(&[], run);
            uses_clock = has_tripped(&trial.map(|_| Produced::default()));
            result = plain.run_once(compiler, run);
        } else {
            result = watching.run_once(compiler, run);
            uses_clock = has_tripped(&result);
            if uses_clock {
                run.log("compiling again, as it uses the date or time");
                result = plain.run_once(compiler, run);
            }
        }

        let mut produced = result?;
        if let Some(error) = produced.output.as_deref().and_then(cuda::unresolved) {
            return Err(Failure::Exit {
                text: produced.text + &error,
                cause: Cause::Rejected,
            });
        }
        if let Some(used) = header {
            produced.breakdown.header = Some(used.header.name());
            produced.breakdown.header_seconds = used.saved_seconds();
        }
        if uses_clock {
            produced.uncacheable = Some(format!("{} uses the date or time", unit.source));
        }
        Ok(produced)
    }

    fn run_once(
        &self,
        compiler: Compiler,
        run: &mut Run,
    ) -> std::result::Result<Produced, Failure> {
        match run.obstacle_to_observing() {
            Some(obstacle) => unobserved::run(self, compiler, obstacle, run),
            None => observed::run(self, compiler, run),
        }
    }
}

fn has_tripped(result: &std::result::Result<Produced, Failure>) -> bool {
    match result {
        Ok(Produced { text, .. }) | Err(Failure::Exit { text, .. }) => clock::has_tripped(text),
        Err(Failure::Fatal(_)) => false,
    }
}

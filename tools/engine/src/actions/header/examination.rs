//! The guards that need clang to parse a header again: the dump of its syntax tree, and the trials.
//!
//! Their verdict follows from the preprocessed text and the settings of the language. It is
//! remembered by those, and so serves every target and set of flags that gives the same text.

use std::collections::BTreeSet;

use super::PREFIX_FILE;
use super::early_functions;
use crate::base::digest::{Digest, Key};
use crate::clang::flags::Property;
use crate::clang::pch::{self, Header, dump, trial};
use crate::clang::recipe::WRAPPER;
use crate::error::Doing;
use crate::graph::{Cause, Failure, Run};
use crate::inputs::Snapshot;
use crate::store::cache::Table;

/// Why a header was not made.
pub(super) enum Stop {
    /// It failed a guard, which is worth remembering.
    Refused(String),
    Failed(Failure),
}

impl From<String> for Stop {
    fn from(why: String) -> Stop {
        Stop::Refused(why)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Stop {
        match failure {
            Failure::Exit {
                text,
                cause: Cause::Rejected,
            } => Stop::Refused(text),
            other => Stop::Failed(other),
        }
    }
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Stop {
        Stop::Failed(error.into())
    }
}

/// The symbols of a header's early functions, or else why it is refused.
type Verdict = Result<Vec<String>, String>;

/// By the hash of all that an examination goes by.
const VERDICTS: Table<Verdict> = Table::new("verdict");

pub(super) struct Examination<'a> {
    header: &'a Header,
    snapshot: &'a Snapshot,
    trial_source: String,
    /// Whether the header can have made one of the wrapper's templates `consteval`.
    has_consteval: bool,
    key: Digest,
}

impl<'a> Examination<'a> {
    /// `preprocessed` is the output of `-E -dD`.
    pub fn new(
        header: &'a Header,
        preprocessed: &str,
        snapshot: &'a Snapshot,
        pushed_macros: &BTreeSet<String>,
        run: &Run,
    ) -> Examination<'a> {
        let trial_source = trial::source(header, pushed_macros);
        let pipeline = &header.recipe.pipeline;
        let mut key = Key::new("examination").with(&trial_source);
        for tool in &pipeline.tools {
            key = key.with_all(run.context.inputs.files.digest(tool));
        }
        key = key.with_all(snapshot.dependencies.read().map(|(_, content)| content));
        key = key.with_all(language_settings(header));
        // The predefined macros come before the wrapper. They name the target and the flags.
        let start = preprocessed.find(&format!("/{WRAPPER}\" 1")).unwrap_or(0);
        let lines = preprocessed[start..].lines();
        let key = key
            .with_all(lines.filter(|line| !line.contains(PREFIX_FILE)))
            .finish();
        Examination {
            header,
            snapshot,
            trial_source,
            has_consteval: preprocessed.contains("consteval "),
            key,
        }
    }

    pub fn earlier_verdict(&self, run: &Run) -> Option<Verdict> {
        run.context.state.get(&VERDICTS, self.key)
    }

    /// Examines the header, which has been precompiled into `file`, unless some job already has.
    pub fn verdict(&self, file: &str, run: &mut Run) -> Result<Vec<String>, Stop> {
        let what = format!("the examination of {}", self.header.name());
        let _turn = run.context.wait_for_turn(run.runner, self.key, &what);
        if let Some(verdict) = self.earlier_verdict(run) {
            run.log("its text has been examined before");
            return Ok(verdict?);
        }
        run.log("examining its text");
        let verdict: Verdict = match self.examine(file, run) {
            Ok(early) => Ok(early),
            Err(Stop::Refused(why)) => Err(why),
            Err(failed) => return Err(failed),
        };
        // After an edit meanwhile, it may be the verdict on another text than the key's.
        if run
            .context
            .inputs
            .changed_during(self.snapshot, &[], run.dir, run.start)
            .is_none()
        {
            run.context.state.put(&VERDICTS, self.key, &verdict);
        }
        Ok(verdict?)
    }

    fn examine(&self, file: &str, run: &mut Run) -> Result<Vec<String>, Stop> {
        let header = self.header;
        // The wrapper has had an examination of its own, and need not be parsed again.
        let base = run.inputs.first().map(String::as_str);
        let source = run
            .files
            .write("dumped.hip", header.text() + dump::CONTROL)?;
        let dump_base = if self.has_consteval { None } else { base };
        let templates = dump::check(&self.print(&source, dump_base, &["-ast-dump"], run)?)?;

        let source = run.files.write("trial.hip", &self.trial_source)?;
        let plain = self.ir(&source, base, &[], run)?;
        let entered = run.files.path("entered");
        let options = ["-header-include-file", &entered, "-sys-header-deps"];
        let shortened = self.ir(&source, Some(file), &options, run)?;
        if !read(&entered)?.is_empty() || header.has_own_macros() {
            self.check_second_reading(run)?;
        }
        trial::compare_ir(&plain, &shortened)?;

        if !header.recipe.pipeline.is_device() {
            // A variable that nothing has used yet is only loaded at its first use, and is
            // initialised in that order.
            let all = self.ir(&source, base, &["-fkeep-persistent-storage-variables"], run)?;
            if trial::initialisers(&all) > trial::initialisers(&plain) {
                let why = "it has a static or inline variable whose initialiser would run late";
                return Err(Stop::Refused(why.into()));
            }
        }
        if !header.instantiates() || templates.is_empty() {
            return Ok(Vec::new());
        }
        self.early_functions(&templates, &source, file, run)
    }

    /// A source goes through the header's lines again, which reads any file without a guard once more,
    /// as `<cstdio>` is. That must add no code, and leave every macro as it was.
    fn check_second_reading(&self, run: &mut Run) -> Result<(), Stop> {
        let text = self.header.text();
        let once = run.files.write("once.hip", &text)?;
        let twice = run.files.write("twice.hip", text.repeat(2))?;
        for action in [["-E", "-P"], ["-E", "-dM"]] {
            let first = self.print(&once, None, &action, run)?;
            let second = self.print(&twice, None, &action, run)?;
            if !first.split_whitespace().eq(second.split_whitespace()) {
                return Err(Stop::Refused(
                    "including it a second time changes something".into(),
                ));
            }
        }
        Ok(())
    }

    /// The symbols of these templates' instances, once it is certain that a compile can watch for them.
    fn early_functions(
        &self,
        templates: &BTreeSet<String>,
        trial: &str,
        file: &str,
        run: &mut Run,
    ) -> Result<Vec<String>, Stop> {
        let mut symbols = Vec::new();
        for template in templates {
            let action = ["-ast-dump-all=json", "-ast-dump-filter", template];
            let found = dump::instances(&self.print(trial, Some(file), &action, run)?, template);
            if found.is_empty() {
                return Err(format!("it instantiates `{template}` for the device").into());
            }
            symbols.extend(found);
        }
        let output = run.files.path("watched.bc");
        let mut args = self.arguments(trial, Some(file), &output, &["-emit-llvm-bc"]);
        args.extend(early_functions::watch_for(&[trial::DEVICE_FUNCTION]));
        run.step(self.header.program(), args)?;
        if !early_functions::were_seen(&std::mem::take(&mut run.text)) {
            return Err(Stop::Refused(
                "this clang does not say which functions it generates".into(),
            ));
        }
        Ok(symbols)
    }

    /// The unoptimised IR of `source`.
    fn ir(
        &self,
        source: &str,
        precompiled: Option<&str>,
        options: &[&str],
        run: &mut Run,
    ) -> Result<String, Stop> {
        let output = run.files.path("ll");
        let action = [&["-emit-llvm", "-disable-llvm-passes"], options].concat();
        run.step(
            self.header.program(),
            self.arguments(source, precompiled, &output, &action),
        )?;
        Ok(read(&output)?)
    }

    /// What an action writes to its standard output.
    fn print(
        &self,
        source: &str,
        precompiled: Option<&str>,
        action: &[&str],
        run: &mut Run,
    ) -> Result<String, Stop> {
        let output = run.files.path("printed");
        let args = self.arguments(source, precompiled, "-", action);
        run.step_into(&output, self.header.program(), args)?;
        Ok(read(&output)?)
    }

    fn arguments(
        &self,
        source: &str,
        precompiled: Option<&str>,
        output: &str,
        action: &[&str],
    ) -> Vec<String> {
        let mut args = self.header.arguments(source, output, action);
        args.retain(|word| !word.starts_with("-fcolor-diagnostics"));
        args.push("-w".into());
        if let Some(path) = precompiled {
            pch::use_file(&mut args, path);
        }
        args
    }
}

/// The front end's options and their values, without those that cannot change the verdict.
fn language_settings(header: &Header) -> Vec<&str> {
    let mut settings = Vec::new();
    let mut is_kept = true;
    let mut is_value = false;
    for word in header.recipe.pipeline.steps[0].texts() {
        if word.starts_with('-') && !is_value {
            is_kept = !Property::BesideLanguage.of(word);
        }
        is_value = !is_value && Property::FrontEndValue.of(word);
        if is_kept {
            settings.push(word);
        }
    }
    settings
}

pub(super) fn read(path: &str) -> crate::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(path).doing("read", path)?).into_owned())
}

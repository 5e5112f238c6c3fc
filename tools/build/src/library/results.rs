//! Gathers each module's results, so that it is bundled, and its messages are shown, once.

use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::clang::targets;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::progress::Message;
use hipkiln_engine::events::reporter::Reporter;
use hipkiln_engine::graph::Artifact;
use hipkiln_object::Target;

use super::goals::Goal;
use super::outputs::Outputs;
use crate::request::module::Module;

/// The closing error names at most this many modules.
const MOST_NAMED: usize = 8;

#[derive(Default)]
struct ModuleResult {
    /// How many of its goals have not ended.
    unfinished: usize,
    built: Vec<(Target, Digest)>,
    failed: Vec<Target>,
    /// Those that have not been shown yet.
    diagnostics: Vec<Diagnostic>,
}

/// What a tool has printed, and for which targets.
struct Diagnostic {
    text: String,
    failed: bool,
    targets: Vec<Target>,
}

pub(super) struct Results<'a> {
    modules: &'a [Module],
    by_module: Vec<ModuleResult>,
    pub outputs: Outputs<'a>,
    /// What to do about the first failure that was the toolchain's fault.
    pub cure: Option<String>,
}

impl<'a> Results<'a> {
    pub fn new(modules: &'a [Module], goals: &[Goal], outputs: Outputs<'a>) -> Results<'a> {
        let mut by_module = Vec::new();
        by_module.resize_with(modules.len(), ModuleResult::default);
        for goal in goals {
            by_module[goal.module].unfinished += 1;
        }
        Results {
            modules,
            by_module,
            outputs,
            cure: None,
        }
    }

    /// Keeps what a job that has worked has printed.
    pub fn add_messages(&mut self, goal: Goal, text: &str) {
        self.add_diagnostic(goal, text, false);
    }

    fn add_diagnostic(&mut self, goal: Goal, text: &str, failed: bool) {
        if text.is_empty() {
            return;
        }
        let diagnostics = &mut self.by_module[goal.module].diagnostics;
        for known in diagnostics.iter_mut() {
            if known.failed == failed && known.text == text {
                if !known.targets.contains(&goal.target) {
                    known.targets.push(goal.target);
                }
                return;
            }
        }
        diagnostics.push(Diagnostic {
            text: text.into(),
            failed,
            targets: vec![goal.target],
        });
    }

    /// Puts a goal's code object in its place. One that has no bytes is there already.
    pub fn deliver(&mut self, reporter: &mut Reporter, goal: Goal, code: &Artifact) -> Result<()> {
        if let Some(bytes) = code.bytes() {
            // The ledger holds no text, so a result with warnings is fetched and shown every time.
            let receipt = if code.text.is_empty() {
                code.receipt
            } else {
                None
            };
            let module = &self.modules[goal.module].name;
            self.outputs.put_code(module, goal.target, bytes, receipt)?;
        }
        self.add_messages(goal, &code.text);
        self.finish(reporter, goal, Some(code.digest))
    }

    /// Takes the failure of one of a goal's jobs. Several of them may fail.
    pub fn fail(&mut self, reporter: &mut Reporter, goal: Goal, text: &str) -> Result<()> {
        self.add_diagnostic(goal, text, true);
        let failed = &mut self.by_module[goal.module].failed;
        if failed.contains(&goal.target) {
            return Ok(());
        }
        failed.push(goal.target);
        let module = &self.modules[goal.module].name;
        self.outputs.discard(module, goal.target)?;
        self.finish(reporter, goal, None)
    }

    /// Ends a goal, with the hash of its code object if it has one.
    pub fn finish(
        &mut self,
        reporter: &mut Reporter,
        goal: Goal,
        code: Option<Digest>,
    ) -> Result<()> {
        let result = &mut self.by_module[goal.module];
        if let Some(code) = code {
            // There may be millions of these lists, so none gets more room than it can need.
            result.built.reserve_exact(result.unfinished);
            result.built.push((goal.target, code));
        }
        result.unfinished -= 1;
        if result.unfinished > 0 {
            return Ok(());
        }
        result.built.sort();
        if result.failed.is_empty() {
            let module = &self.modules[goal.module].name;
            self.outputs.complete(module, &result.built)?;
        }
        self.show(reporter, goal.module);
        Ok(())
    }

    fn show(&mut self, reporter: &mut Reporter, module: usize) {
        for mut diagnostic in std::mem::take(&mut self.by_module[module].diagnostics) {
            diagnostic.targets.sort();
            reporter.message(&Message {
                module: &self.modules[module].name,
                targets: &diagnostic.targets,
                text: &diagnostic.text,
                failed: diagnostic.failed,
            });
        }
    }

    /// Shows what has not been shown, and fails if any module has.
    pub fn conclude(&mut self, reporter: &mut Reporter) -> Result<()> {
        let mut failed = Vec::new();
        for (number, module) in self.modules.iter().enumerate() {
            self.show(reporter, number);
            let result = &mut self.by_module[number];
            if !result.failed.is_empty() {
                result.failed.sort();
                let targets = targets::join(&result.failed);
                failed.push(format!("{} ({targets})", module.name));
            } else if result.unfinished == 0 && result.built.is_empty() {
                // It has no targets now, but an earlier build may have left code for some.
                self.outputs.complete(&module.name, &[])?;
            }
        }
        if failed.is_empty() {
            return Ok(());
        }
        if failed.len() > MOST_NAMED {
            let more = failed.len() - MOST_NAMED;
            failed.truncate(MOST_NAMED);
            failed.push(format!("and {more} more"));
        }
        let mut text = format!("could not build {}", failed.join("; "));
        if let Some(cure) = &self.cure {
            text += &format!("\n{cure}");
        }
        Err(Error::Failed(text))
    }

    pub fn built(&self) -> Vec<(&str, Target)> {
        let mut built = Vec::new();
        for (module, result) in self.modules.iter().zip(&self.by_module) {
            for (target, _) in &result.built {
                built.push((&*module.name, *target));
            }
        }
        built
    }
}

//! The two stages of a compile: a front end that makes unoptimised bitcode, and a back end that
//! makes the output from nothing else.

use super::places::Hints;
use super::steps::{Compilation, hide_prefix_file, run_later_steps};
use crate::actions::header::Precompiled;
use crate::base::digest::{Digest, Key};
use crate::base::paths::{contains, file_name};
use crate::clang::bitcode::has_source_offsets;
use crate::clang::flags::Property;
use crate::clang::ir::without_places;
use crate::clang::placeholder;
use crate::clang::recipe::{Unit, replace_action};
use crate::error::Doing;
use crate::graph::{Cause, Failure, Produced, Run};

/// What a front end has made.
pub(super) struct FrontEnd {
    path: String,
    digest: Digest,
    has_source_offsets: bool,
    /// Its CPU time.
    pub seconds: f64,
    /// Its warnings.
    pub text: String,
}

impl FrontEnd {
    pub fn run(compilation: &Compilation, run: &mut Run) -> Result<FrontEnd, Failure> {
        let unit = compilation.unit;
        let start = run.runner.cost().cpu_seconds;
        let (path, bitcode) = emit(compilation, "-emit-llvm-bc", run)?;
        if unit.embeds_placeholder && contains(&bitcode, placeholder::REGISTRATION) {
            (run.milestone)();
        }
        Ok(FrontEnd {
            path,
            digest: Digest::of(&bitcode),
            has_source_offsets: has_source_offsets(&bitcode),
            text: std::mem::take(&mut run.text),
            seconds: run.runner.cost().cpu_seconds - start,
        })
    }

    /// The result of the compile, given what its back end has made and printed.
    pub fn with_output(&self, output: Vec<u8>, messages: &str) -> Produced {
        Produced {
            output: Some(output),
            text: self.text.clone() + messages,
            ..Produced::default()
        }
    }

    /// The key covers all that the back end is given.
    pub fn key(&self, unit: &Unit, hints: &Hints, run: &mut Run) -> Result<Digest, Failure> {
        let mut content = self.digest;
        // Bitcode names its source, of which a back end writes no more than the file's name.
        let has_moving_path = unit.recipe.moves_source && unit.source.starts_with('/');
        if has_moving_path || self.has_source_offsets && hints.may_move_assembly {
            let path = run.files.path("ll");
            let mut args = self.arguments(unit, std::slice::from_ref(&path));
            emit_unoptimised(&mut args, "-emit-llvm");
            run.step(&unit.recipe.pipeline.steps[0].program, args)?;
            content = Digest::of(&without_places(&std::fs::read(&path).doing("read", &path)?));
        }
        let source = if has_moving_path {
            file_name(&unit.source)
        } else {
            &unit.source
        };
        let key = Key::new("back end")
            .with(unit.recipe.back_end_key())
            .with(source)
            .with(content);
        Ok(key.with_all(&hints.silenced).finish())
    }

    /// Runs the back end and the steps after it. It fails if the back end has a message. Those of
    /// the later steps are the plain compile's, and are left in `run`.
    pub fn finish(
        &self,
        unit: &Unit,
        silenced: &[&str],
        run: &mut Run,
    ) -> Result<Vec<u8>, Failure> {
        let steps = &unit.recipe.pipeline.steps;
        let outputs = run.files.numbered(steps.len(), "o");
        let mut args = self.arguments(unit, &outputs);
        args.extend(silenced.iter().map(|warning| format!("-Wno-{warning}")));
        run.step_until_message(&steps[0].program, args)?;
        if !run.text.is_empty() {
            return Err(run.failure(Cause::Rejected));
        }
        run_later_steps(unit, run.inputs, &outputs, run)?;
        let output = &outputs[outputs.len() - 1];
        Ok(std::fs::read(output).doing("read the tool's output", output)?)
    }

    /// The first step, with the bitcode in place of the source and of all that went into it.
    fn arguments(&self, unit: &Unit, outputs: &[String]) -> Vec<String> {
        let mut whole = unit.recipe.pipeline.steps[0].arguments(&unit.substitutions(&[], outputs));
        if let Some(source) = whole.iter().rposition(|word| *word == *unit.source) {
            whole.remove(source);
        }
        let mut args = Vec::new();
        let mut words = whole.into_iter();
        while let Some(word) = words.next() {
            if Property::FrontEndInput.of(&word) {
                words.next();
            } else {
                args.push(word);
            }
        }
        args.extend(["-x".into(), "ir".into(), self.path.clone()]);
        args
    }
}

/// Runs the front end alone, with an action that writes IR. Returns that file's path and content.
pub(super) fn emit(
    compilation: &Compilation,
    action: &str,
    run: &mut Run,
) -> Result<(String, Vec<u8>), Failure> {
    let path = run.files.path("bc");
    let mut args = compilation.first_arguments(std::slice::from_ref(&path));
    emit_unoptimised(&mut args, action);
    run.step(&compilation.unit.recipe.pipeline.steps[0].program, args)?;
    hide_prefix_file(&mut run.text);

    // Bitcode too holds its symbols as plain text.
    let ir = std::fs::read(&path).doing("read", &path)?;
    let early = compilation
        .header
        .map(Precompiled::early_functions)
        .unwrap_or_default();
    if early.iter().any(|symbol| contains(&ir, symbol)) {
        return Err(run.failure(Cause::Rejected));
    }
    Ok((path, ir))
}

/// The order of a value's uses can change the code, so the output has to keep it.
fn emit_unoptimised(args: &mut Vec<String>, action: &str) {
    replace_action(
        args,
        &[action, "-disable-llvm-passes", "-emit-llvm-uselists"],
    );
}

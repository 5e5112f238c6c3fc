//! The two stages of a compile: a front end that makes unoptimised bitcode, and a back end that
//! makes the output from nothing else.

use std::collections::HashSet;
use std::sync::Arc;

use memchr::memmem;

use super::steps::{Compilation, hide_prefix_file};
use crate::actions::header::Precompiled;
use crate::base::digest::{Digest, Key};
use crate::base::paths::file_name;
use crate::clang::flags::Property;
use crate::clang::recipe::{Unit, replace_action};
use crate::error::Doing;
use crate::graph::{Cause, Failure, Produced, Run};
use crate::inputs::{Snapshot, scan};

/// What a front end has made.
pub(super) struct FrontEnd {
    bitcode: String,
    /// Its warnings.
    pub text: String,
    pub snapshot: Arc<Snapshot>,
    /// The content of each file that may switch one of the back end's warnings on or off.
    pragmas: Vec<Digest>,
}

impl FrontEnd {
    pub fn run(compilation: &Compilation, run: &mut Run) -> Result<FrontEnd, Failure> {
        let Compilation { unit, header, .. } = *compilation;
        let bitcode = run.files.path("bc");
        let depfile = run.files.path("d");
        let outputs = [bitcode.clone()];
        let mut args = compilation.first_arguments(run.inputs, &outputs, Some(&depfile));
        emit_unoptimised(&mut args, "-emit-llvm-bc");
        run.step(&unit.recipe.pipeline.steps[0].program, args)?;
        hide_prefix_file(&mut run.text);
        let early = header.map(Precompiled::early_functions).unwrap_or_default();
        if !early.is_empty() {
            // No pass has run that could print one, but bitcode holds its symbols as plain text.
            let content = std::fs::read(&bitcode).doing("read", &bitcode)?;
            if early
                .iter()
                .any(|symbol| crate::base::paths::contains(&content, symbol))
            {
                return Err(run.failure(Cause::Rejected));
            }
        }
        let snapshot = compilation.snapshot(&depfile, run.context)?;

        let inputs = &run.context.inputs;
        let mut pragmas = Vec::new();
        for path in snapshot.dependencies.read_paths().chain([&*unit.source]) {
            let path = crate::base::paths::join(&unit.dir, path);
            if inputs
                .scan(&path)
                .is_some_and(|scan| scan.names_back_end_warning)
            {
                pragmas.extend(inputs.files.digest(&path));
            }
        }
        let on_line = unit.recipe.pipeline.steps[0].values_of("-D");
        let defines = unit
            .defines
            .iter()
            .map(String::as_str)
            .chain(on_line)
            .map(str::as_bytes);
        pragmas.extend(
            defines
                .filter(|it| scan::names_back_end_warning(it))
                .map(Digest::of),
        );
        Ok(FrontEnd {
            bitcode,
            text: std::mem::take(&mut run.text),
            snapshot,
            pragmas,
        })
    }

    /// The result of the compile, given what its back end has made and printed.
    pub fn with_output(&self, output: Vec<u8>, messages: &str) -> Produced {
        Produced {
            output: Some(output),
            text: self.text.clone() + messages,
            snapshot: self.snapshot.clone(),
            ..Produced::default()
        }
    }

    /// Whether a back end that reads only the bitcode acts as that of a plain compile.
    pub fn bitcode_suffices(&self, unit: &Unit) -> bool {
        let mut options = unit.recipe.pipeline.steps[0].texts();
        self.pragmas.is_empty() && !options.any(|option| Property::NeedsSource.of(option))
    }

    /// The key covers all that the back end's output depends on, and whether it is silent.
    pub fn key(&self, unit: &Unit, run: &mut Run) -> Result<Digest, Failure> {
        let bitcode = std::fs::read(&self.bitcode).doing("read", &self.bitcode)?;
        let mut content = Digest::of(&bitcode);
        // Bitcode names its source, of which a back end writes no more than the file's name.
        let has_moving_path = unit.recipe.moves_source && unit.source.starts_with('/');
        if has_moving_path || has_source_offsets(&bitcode) {
            let path = run.files.path("ll");
            let mut args = self.arguments(unit, std::slice::from_ref(&path));
            emit_unoptimised(&mut args, "-emit-llvm");
            run.step(&unit.recipe.pipeline.steps[0].program, args)?;
            content = without_places(&std::fs::read(&path).doing("read", &path)?);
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
        Ok(key.with_all(&self.pragmas).finish())
    }

    /// Runs the back end and the steps after it. It fails if the back end has a message. Those of
    /// the later steps are the plain compile's, and are left in `run`.
    pub fn finish(&self, unit: &Unit, run: &mut Run) -> Result<Vec<u8>, Failure> {
        let steps = &unit.recipe.pipeline.steps;
        let outputs = run.files.numbered(steps.len(), "o");
        run.step_until_message(&steps[0].program, self.arguments(unit, &outputs))?;
        if !run.text.is_empty() {
            return Err(run.failure(Cause::Rejected));
        }
        for step in &steps[1..] {
            let args = step.arguments(&unit.substitutions(run.inputs, &outputs));
            run.step(&step.program, args)?;
        }
        let output = &outputs[outputs.len() - 1];
        Ok(std::fs::read(output).doing("read the tool's output", output)?)
    }

    /// The first step, with the bitcode in place of the source and of all that went into it.
    fn arguments(&self, unit: &Unit, outputs: &[String]) -> Vec<String> {
        let whole = unit.recipe.pipeline.steps[0].arguments(&unit.substitutions(&[], outputs));
        let source = whole.iter().rposition(|word| *word == *unit.source);
        let mut args = Vec::new();
        let mut is_value = false;
        for (at, word) in whole.into_iter().enumerate() {
            let is_dropped = is_value || Some(at) == source;
            is_value = !is_dropped && Property::FrontEndInput.of(&word);
            if !is_dropped && !is_value {
                args.push(word);
            }
        }
        args.extend(["-x".into(), "ir".into(), self.bitcode.clone()]);
        args
    }
}

/// The order of a value's uses can change the code, so the output has to keep it.
fn emit_unoptimised(args: &mut Vec<String>, action: &str) {
    replace_action(
        args,
        &[action, "-disable-llvm-passes", "-emit-llvm-uselists"],
    );
}

/// Inline assembly carries its offset in the source, as metadata of the kind `srcloc`. Bitcode names
/// a kind only if it is used, at any bit, with each letter as two groups of six bits.
///
/// A wrong answer costs only time, or a miss.
fn has_source_offsets(bitcode: &[u8]) -> bool {
    let mut name = 0u128;
    for &letter in b"srcloc".iter().rev() {
        name = name << 12 | u128::from(letter >> 5) << 6 | u128::from(letter & 31 | 32);
    }
    (0..8).any(|shift| memmem::find(bitcode, &(name >> shift).to_le_bytes()[..8]).is_some())
}

/// A hash of textual IR without those offsets, which only place the back end's messages, and without
/// the path of the source.
fn without_places(text: &[u8]) -> Digest {
    let number = |rest: &[u8]| rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    // Equal metadata is one node, so a node may hold an offset and also something that matters.
    let mut offsets = HashSet::new();
    let mut others = HashSet::new();
    for at in memchr::memchr_iter(b'!', text) {
        let before = &text[..at];
        let node = &text[at..at + 1 + number(&text[at + 1..])];
        if before.ends_with(b"!srcloc ") {
            offsets.insert(node);
        } else if !before.ends_with(b"\n") {
            others.insert(node);
        }
    }
    let mut hasher = blake3::Hasher::new();
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let node = &line[..1 + number(&line[1..])];
        if offsets.contains(node) && !others.contains(node) {
            hasher.update(node).update(b"\n");
        } else if !line.starts_with(b"; ModuleID = ") && !line.starts_with(b"source_filename = ") {
            hasher.update(line);
        }
    }
    Digest(hasher.finalize().into())
}

#[cfg(test)]
mod tests {
    use super::without_places;

    #[test]
    fn only_a_node_that_holds_nothing_but_an_offset_is_left_out() {
        let hash = |other_use: &str, first: u32, second: u32| {
            let text = format!(
                "; ModuleID = '{first}.bc'\n  call void asm \"\", \"\"(), !srcloc !1\n  \
                 load ptr, ptr %0, !align {other_use}\n!1 = !{{i64 {first}}}\n!12 = !{{i64 {second}}}\n"
            );
            without_places(text.as_bytes())
        };
        assert_eq!(hash("!12", 8, 4), hash("!12", 16, 4));
        assert_ne!(hash("!12", 8, 4), hash("!12", 8, 2));
        assert_ne!(hash("!1", 8, 4), hash("!1", 16, 4));
    }
}

//! Device passes that stop early, and the commands that can finish them at any later time.

use super::stages::emit;
use super::steps::Compilation;
use crate::base::paths::join;
use crate::clang::flags::Property;
use crate::clang::ir::without_places;
use crate::clang::recipe::{Product, Unit};
use crate::graph::{Failure, Produced, Run};

/// Makes [`Product::Ir`]. As text it compresses better than bitcode, and can be edited without LLVM.
pub(super) fn ir(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
    let (_, text) = emit(compilation, "-emit-llvm", run)?;
    Ok(Produced {
        output: Some(without_places(&text)),
        text: std::mem::take(&mut run.text),
        ..Produced::default()
    })
}

/// Makes [`Product::Source`]. Plain `-E` would lose the macro in `#pragma unroll N`, and each column.
pub(super) fn source(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
    Ok(Produced {
        output: Some(compilation.preprocess(&["-frewrite-includes"], run)?),
        ..Produced::default()
    })
}

/// The commands that make a unit's code from its product, which is the file `input`. Each writes
/// one of the `outputs`. They read nothing else but the toolchain, and run in any folder.
pub fn finishing_commands(unit: &Unit, input: &str, outputs: &[String]) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for (number, step) in unit.recipe.pipeline.steps.iter().enumerate() {
        let mut command = vec![join(&unit.dir, &step.program)];
        if number == 0 {
            command.extend(first_arguments(unit, input, outputs));
        } else {
            command.extend(step.arguments(&unit.substitutions(&[], outputs)));
        }
        commands.push(command);
    }
    commands
}

fn first_arguments(unit: &Unit, input: &str, outputs: &[String]) -> Vec<String> {
    let is_ir = unit.product == Product::Ir;
    let plain = Compilation {
        unit,
        inputs: &[],
        header: None,
        watches_clock: false,
    };
    let mut whole = plain.first_arguments(outputs);
    if let Some(source) = whole.iter().rposition(|word| *word == *unit.source) {
        whole.remove(source);
    }
    let mut args = Vec::new();
    let mut words = whole.into_iter();
    while let Some(word) = words.next() {
        let is_in_ir = Property::FrontEndInput.of(&word) || Property::Preprocessor.of(&word);
        let is_in_source = Property::FolderValue.of(&word) || word == "-include" || word == "-x";
        let names_folder = word.contains("-compilation-dir=");
        if is_in_source || is_ir && is_in_ir {
            words.next();
        } else if word == "-mlink-builtin-bitcode" {
            args.push(word);
            args.extend(words.next().map(|path| join(&unit.dir, &path)));
        } else if names_folder && !unit.recipe.pipeline.has_debug_information() {
            continue;
        } else if !(is_ir && Property::MapsPaths.of(&word)) {
            args.push(word);
        }
    }
    // Under `-Werror`, a warning would stop the program that wants the kernel.
    args.extend(["-w", "-x", if is_ir { "ir" } else { "hip" }, input].map(String::from));
    args
}

//! Device passes that stop early, and the commands that can finish them at any later time.

use super::stages::emit;
use super::steps::Compilation;
use crate::base::paths::join;
use crate::clang::flags::Property;
use crate::clang::ir::without_places;
use crate::clang::recipe::{Product, Unit};
use crate::clang::sources::{Sources, TOKENS};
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

/// Makes [`Product::Source`].
pub(super) fn source(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
    let (tokens, paths) = compilation.preprocess_and_list(&TOKENS, run)?;
    Ok(Produced {
        output: Some(Sources::pack(&compilation.unit.dir, paths, &tokens)?),
        ..Produced::default()
    })
}

/// The commands that make a unit's code from its product, which is the IR or the overlay in the file
/// `input`. Each writes one of the `outputs`. They read nothing else but the toolchain, and run in any
/// folder.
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
    let plain = Compilation {
        unit,
        inputs: &[],
        header: None,
        watches_clock: false,
    };
    let mut args = plain.first_arguments(outputs);
    if unit.product == Product::Ir {
        args = for_ir(unit, args);
        args.extend(["-x", "ir", input].map(String::from));
    } else {
        args.extend(["-ivfsoverlay", input, "-working-directory", &unit.dir].map(String::from));
    }
    // Under `-Werror`, a warning would stop the program that wants the kernel.
    args.push("-w".into());
    args
}

/// Leaves out what is in the IR already, so that the same IR has the same commands in any folder.
fn for_ir(unit: &Unit, mut whole: Vec<String>) -> Vec<String> {
    if let Some(source) = whole.iter().rposition(|word| *word == *unit.source) {
        whole.remove(source);
    }
    let needs_folder = unit.recipe.pipeline.has_debug_information();
    let with_value = [
        Property::FrontEndInput,
        Property::Preprocessor,
        Property::FolderValue,
    ];
    let mut args = Vec::new();
    let mut words = whole.into_iter();
    while let Some(word) = words.next() {
        let names_folder = word.contains("-compilation-dir=");
        if with_value.iter().any(|property| property.of(&word)) {
            words.next();
        } else if !Property::MapsPaths.of(&word) && (needs_folder || !names_folder) {
            args.push(word);
        }
    }
    args
}

//! The inputs of a line, and the language in which each is compiled.

use hipkiln_engine::clang::flags::{Argument, Meaning};

use super::program::Program;

/// What an input is compiled as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// HIP.
    Hip,
    /// Assembly, with or without the preprocessor.
    Assembly,
    /// Any other language, or a file for the linker.
    Other,
}

/// The suffixes of sources, with their language for clang and then for hipcc.
#[rustfmt::skip]
const SUFFIXES: &[(&[&str], Language, Language)] = &[
    (&["hip"], Language::Hip, Language::Hip),
    (&["cu", "cuh", "cpp", "cc", "cxx", "C"], Language::Other, Language::Hip),
    (&["c", "CPP", "CC", "CXX", "c++", "cp", "ll"], Language::Other, Language::Other),
    (&["s", "S", "asm"], Language::Assembly, Language::Assembly),
];

/// A word that is neither an option nor the value of a known one.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    /// As the line spells it. `-` is the standard input.
    pub path: String,
    /// What it is compiled as.
    pub language: Language,
    /// Its suffix, if that is one which sources have.
    pub suffix: Option<&'static str>,
    /// Its place among the line's arguments.
    pub index: usize,
}

pub(super) fn find_all(program: Program, arguments: &[Argument]) -> Vec<Input> {
    let mut inputs = Vec::new();
    let mut named_language = None;
    for (index, argument) in arguments.iter().enumerate() {
        match argument.meaning() {
            Meaning::Language => named_language = Some(argument.value()),
            Meaning::Input => inputs.push(input(argument.value(), index, program, named_language)),
            _ => {}
        }
    }
    inputs
}

/// `named_language` is the value of the last `-x` before it.
fn input(path: &str, index: usize, program: Program, named_language: Option<&str>) -> Input {
    let (suffix, for_clang, for_hipcc) = look_up_suffix(path);
    let language = match named_language {
        // hipcc leaves the choice to clang once it has seen a `-x`, even `-x none`.
        None if program == Program::Hipcc => for_hipcc,
        None | Some("none") => for_clang,
        Some("hip") => Language::Hip,
        Some("assembler" | "assembler-with-cpp") => Language::Assembly,
        Some(_) => Language::Other,
    };
    Input {
        path: path.into(),
        language,
        suffix,
        index,
    }
}

fn look_up_suffix(path: &str) -> (Option<&'static str>, Language, Language) {
    if let Some((_, given)) = path.rsplit_once('.') {
        for &(suffixes, for_clang, for_hipcc) in SUFFIXES {
            if let Some(&suffix) = suffixes.iter().find(|suffix| **suffix == given) {
                return (Some(suffix), for_clang, for_hipcc);
            }
        }
    }
    (None, Language::Other, Language::Other)
}

//! Changes a build's compiler line before the launcher reads it, or the compiler runs it.

mod kind;
mod retarget;

use std::ffi::OsString;

use hipkiln_object::AmdTarget;

use self::kind::Kind;
use self::retarget::{Outcome, retarget};
use crate::error::{Error, Result};
use crate::journal::Journal;
use crate::log::{Log, outline};
use crate::progress::{Event, Progress};
use crate::targets::{List, Support};
use crate::variables::Variables;
use crate::{flags, paths};

const ONLY_TARGETS: &str = "HIPKILN_ONLY_TARGETS";

/// A line as it is to be run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rewritten {
    /// The compiler and its arguments.
    pub command: Vec<OsString>,
    /// Whether it compiles HIP from files. One that reads a pipe is left out, because it must not
    /// wait for a turn that the pipe's writer has.
    pub compiles_hip: bool,
}

/// Holds `command`, a compiler and its arguments, to `HIPKILN_ONLY_TARGETS`.
pub fn rewrite(command: &[OsString], progress: &mut dyn Progress) -> Result<Rewritten> {
    let mut line = Rewritten { command: command.to_vec(), compiles_hip: false };
    let variables = Variables::of_process();
    let (Some((compiler, given)), Ok(dir)) = (command.split_first(), paths::current_dir()) else {
        return Ok(line);
    };
    if variables.switch("HIPKILN_DISABLE")? == Some(true) {
        return Ok(line);
    }
    let expansions: Vec<Vec<String>> = given.iter().map(|word| expand(word, &dir)).collect();
    let args = expansions.concat();
    let is_hipcc = paths::file_name(&compiler.to_string_lossy()).contains("hipcc")
        && variables.get("HIP_PLATFORM") != Some("nvidia");
    let kind = kind::of(&args, is_hipcc);
    line.compiles_hip =
        kind == Kind::Compile && !args.iter().any(|arg| arg == "-" || arg == "/dev/stdin");

    // CMake asks which targets the compiler accepts, and must get the compiler's own answer.
    if kind == Kind::Other || is_configure_probe(&dir) {
        return Ok(line);
    }
    let Some(list) = only_targets(&variables)? else { return Ok(line) };
    let why = match retarget(&args, kind, &list) {
        Outcome::Changed { args, dropped } => {
            if let Ok(log) = Log::open(&variables) {
                let decision = format!("held to {ONLY_TARGETS}, without [{}]", dropped.join(" "));
                log.write(format!("cc {}", outline(&command[0], &args, dir.as_ref())), decision);
            }
            line.command.truncate(1);
            line.command.extend(restore(&args, given, &expansions));
            if kind == Kind::Compile && !dropped.is_empty() {
                Journal::named(progress).event(Event::Dropped(&dropped));
            }
            return Ok(line);
        }
        Outcome::OnlyOthers(ids) if kind == Kind::Compile => {
            format!("it names only {}", ids.join(", "))
        }
        Outcome::OneOutput => "its output can hold only one target".into(),
        Outcome::OnlyOthers(_) | Outcome::Unchanged => return Ok(line),
    };
    progress.event(Event::Note(&format!(
        "warning: this line is compiled as it stands, because {why}; \
         to build it for {}, name that in the build's own settings",
        list.join(", ")
    )));
    Ok(line)
}

/// Whether a file or folder belongs to a trial compile of CMake, Meson or a `configure` script.
pub fn is_configure_probe(path: &str) -> bool {
    const FOLDERS: [&str; 3] = ["CMakeFiles/CMakeScratch", "CMakeFiles/CMakeTmp", "meson-private"];
    let name = paths::file_name(path);
    FOLDERS.iter().any(|folder| path.contains(folder))
        || name.starts_with("CMake") && name.contains("Compiler")
        || name.starts_with("conftest.")
}

/// The AMDGPU ids in the variable, if it is set.
fn only_targets(variables: &Variables) -> Result<Option<Vec<String>>> {
    let Some(text) = variables.get(ONLY_TARGETS) else { return Ok(None) };
    // No compiler is asked here, so a processor that is newer than hipkiln is taken on trust.
    let mut support = Support::assumed();
    for word in text.split([';', ',', ' ']) {
        if let Ok(target) = word.parse::<AmdTarget>() {
            support.processors.push(target.processor);
        }
    }
    let list = List { text: text.into(), origin: ONLY_TARGETS.into() };
    let targets = list.resolve(&support, variables, &mut Vec::new())?;
    let ids: Vec<String> = targets.iter().filter_map(|t| Some(t.amd()?.to_string())).collect();
    if ids.is_empty() {
        return Err(Error::Usage(format!(
            "{ONLY_TARGETS} is `{text}`, which names no AMD GPU; name one, such as gfx90a, or unset it"
        )));
    }
    Ok(Some(ids))
}

/// What a word stands for. An `@file` that cannot be read stays, for the compiler to complain of.
fn expand(word: &OsString, dir: &str) -> Vec<String> {
    let word = [word.to_string_lossy().into_owned()];
    flags::expand(&word, dir, &mut Vec::new()).unwrap_or_else(|_| word.to_vec())
}

/// Puts back each given word whose expansion is still whole in `args`. So an `@file` without
/// targets still keeps the line short, and a name that is not UTF-8 keeps its bytes.
fn restore(mut args: &[String], given: &[OsString], expansions: &[Vec<String>]) -> Vec<OsString> {
    let mut restored = Vec::new();
    for (word, expansion) in given.iter().zip(expansions) {
        let is_itself = matches!(&expansion[..], [only] if word.to_str() == Some(only));
        if is_itself || expansion.is_empty() {
            continue;
        }
        if let Some(start) = args.windows(expansion.len()).position(|part| part == expansion) {
            restored.extend(args[..start].iter().map(OsString::from));
            restored.push(word.clone());
            args = &args[start + expansion.len()..];
        }
    }
    restored.extend(args.iter().map(OsString::from));
    restored
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;
    use crate::flags::split;

    #[test]
    fn untouched_files_and_odd_names_are_given_back() {
        let odd = OsString::from_vec(b"\xff.hip".to_vec());
        let given = ["@targets".into(), "@objects".into(), odd.clone()];
        let expansions = [split("-O2 old"), split("a.o b.o"), expand(&odd, "/")];
        assert_eq!(
            restore(&split("-O2 new a.o b.o \u{fffd}.hip"), &given, &expansions),
            ["-O2".into(), "new".into(), "@objects".into(), odd]
        );
    }
}

//! Changes a build's compiler line before the launcher reads it, or the compiler runs it.

mod finish;
mod kind;
mod marker;
mod outputs;
mod retarget;
mod unmarked;

use std::ffi::OsString;

pub use self::finish::Finish;
use self::finish::Task;
use self::kind::Kind;
pub(crate) use self::kind::names_stream;
pub use self::marker::{MARKER_DESCRIPTOR, marker_name};
use self::retarget::{Outcome, retarget};
pub use self::unmarked::review_cut_outputs;
use crate::ancestors;
use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::flags::Property;
use hipkiln_engine::clang::targets::resolve_targets;
use hipkiln_engine::context::log::{Log, outline};
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::{Event, Progress};

const ONLY_TARGETS: &str = "HIPKILN_ONLY_TARGETS";

/// A line as it is to be run.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Rewritten {
    /// The compiler and its arguments.
    pub command: Vec<OsString>,
    /// Whether it has a HIP source.
    pub compiles_hip: bool,
    /// Whether such a line names a pipe. It must then not wait for a turn, or hold one, because the
    /// other end may be a compile too.
    pub names_pipe: bool,
    /// What the caller must run once the line has succeeded.
    pub finish: Option<Finish>,
}

/// Holds `command`, a compiler and its arguments, to `HIPKILN_ONLY_TARGETS`.
pub fn rewrite(command: &[OsString], progress: &mut dyn Progress) -> Result<Rewritten> {
    let mut line = Rewritten {
        command: command.to_vec(),
        ..Rewritten::default()
    };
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
    if kind == Kind::Compile {
        line.compiles_hip = true;
        line.names_pipe = args.iter().any(|arg| arg == "-" || names_stream(arg));
    }

    // CMake asks which targets the compiler accepts, and must get the compiler's own answer.
    if kind == Kind::Other || is_configure_probe_line(&args, &dir) {
        return Ok(line);
    }
    let Some(list) = only_targets(&variables)? else {
        return Ok(line);
    };
    if let Some(cache) = ancestors::storing_cache() {
        let warning = format!(
            "warning: some lines keep all their targets, because {cache} stands before hipkiln and \
             would give the result to other builds; put `hipkiln cc` before {cache}"
        );
        warn_once(&warning, progress);
        return Ok(line);
    }
    let is_relocatable = is_relocatable(&args, is_hipcc, &variables);
    let outputs = outputs::of(&args, &kind::hip_sources(&args, is_hipcc));
    match retarget(&args, kind, is_relocatable, &list) {
        Outcome::Unchanged => {}
        Outcome::Changed { args, dropped } => {
            if let Ok(log) = Log::open(&variables) {
                let decision = format!("held to {ONLY_TARGETS}, without [{}]", dropped.join(" "));
                log.write(
                    format!("cc {}", outline(&command[0], &args, dir.as_ref())),
                    decision,
                );
            }
            line.command.truncate(1);
            line.command.extend(restore(&args, given, &expansions));
            if kind == Kind::Compile {
                line.finish = Some(Finish {
                    list,
                    outputs,
                    task: Task::MarkCompile,
                });
                if !dropped.is_empty() {
                    Journal::named(progress).event(Event::Dropped(&dropped));
                }
            } else if is_relocatable {
                line.finish = Some(Finish {
                    list,
                    outputs,
                    task: Task::MarkLink,
                });
            }
        }
        Outcome::Stands(why) => {
            if kind == Kind::Compile {
                progress.event(Event::Note(&format!(
                    "warning: this line is compiled as it stands, because {why}; \
                     to build it for {}, name that in the build's own settings",
                    list.join(", ")
                )));
            }
            if is_relocatable && !args.iter().any(|arg| arg == "-c") {
                let task = Task::CheckLink(kind::operands(&args).cloned().collect());
                line.finish = Some(Finish {
                    list,
                    outputs,
                    task,
                });
            }
        }
    }
    Ok(line)
}

/// Leaves a warning that many lines may have to the run above, if there is one.
fn warn_once(warning: &str, progress: &mut dyn Progress) {
    if std::env::var_os("HIPKILN_EXE").is_some() {
        Journal::named(progress).event(Event::NoteForRun(warning));
    } else {
        progress.event(Event::Note(warning));
    }
}

fn is_relocatable(args: &[String], is_hipcc: bool, variables: &Variables) -> bool {
    let mut all = args.to_vec();
    if is_hipcc {
        for name in ["HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"] {
            all.extend(flags::split(variables.get(name).unwrap_or_default()));
        }
    }
    all.iter().any(|flag| Property::Relocatable.of(flag))
}

/// Whether a line with these arguments, in this folder, is a trial compile.
pub(crate) fn is_configure_probe_line(args: &[String], dir: &str) -> bool {
    is_configure_probe(dir) || kind::operands(args).any(|word| is_configure_probe(word))
}

/// Whether a file or folder belongs to a trial compile of CMake, Meson or a `configure` script.
pub fn is_configure_probe(path: &str) -> bool {
    const FOLDERS: [&str; 3] = [
        "CMakeFiles/CMakeScratch",
        "CMakeFiles/CMakeTmp",
        "meson-private",
    ];
    let name = paths::file_name(path);
    FOLDERS.iter().any(|folder| path.contains(folder))
        || name.starts_with("CMake") && name.contains("Compiler")
        || name.starts_with("conftest.")
}

/// The AMDGPU ids in the variable, if it is set.
fn only_targets(variables: &Variables) -> Result<Option<Vec<String>>> {
    let Some(text) = variables.get(ONLY_TARGETS) else {
        return Ok(None);
    };
    let targets = resolve_targets(text, ONLY_TARGETS, &mut Vec::new())?;
    let ids: Vec<String> = targets
        .iter()
        .filter_map(|t| Some(t.amd()?.to_string()))
        .collect();
    if ids.is_empty() {
        return Err(Error::Usage(format!(
            "{ONLY_TARGETS} is `{text}`, which names no AMD GPU; name one, such as gfx90a, or unset it"
        )));
    }
    Ok(Some(ids))
}

/// What a word stands for. An `@file` that cannot be read stays, for the compiler.
fn expand(word: &OsString, dir: &str) -> Vec<String> {
    let word = [word.to_string_lossy().into_owned()];
    flags::expand_for_compiler(&word, dir).unwrap_or_else(|_| word.to_vec())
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
        if let Some(start) = args
            .windows(expansion.len())
            .position(|part| part == expansion)
        {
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
    use hipkiln_engine::clang::flags::split;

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

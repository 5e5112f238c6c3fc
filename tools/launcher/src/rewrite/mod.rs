//! Changes a build's line before the launcher or the compiler runs it: holds it to
//! `HIPKILN_ONLY_TARGETS`, and maps its paths.

mod follow_up;
mod map_paths;
mod marker;
mod note;
mod retarget;
mod unmarked;

use std::path::Path;

use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::targets::resolve_targets;
use hipkiln_engine::context::log::{Log, outline};
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_object::Target;

pub(crate) use self::follow_up::FollowUp;
use self::follow_up::Task;
pub(crate) use self::map_paths::map_paths;
pub(crate) use self::marker::{MARKER_DESCRIPTOR, marker_name};
use self::note::warn_once;
use self::retarget::{Retargeted, retarget};
pub(crate) use self::unmarked::review_cut_outputs;
use crate::line::{Invocation, Line, Mode, Program};
use crate::other_cache;

pub(crate) const ONLY_TARGETS: &str = "HIPKILN_ONLY_TARGETS";

/// Changes the line if it must be, and returns what is left to do once it has succeeded.
pub(crate) fn rewrite(
    invocation: &mut Invocation,
    variables: &Variables,
    progress: &mut dyn Progress,
) -> Result<Option<FollowUp>> {
    let line = &invocation.line;
    let compiles = line.compiles_hip();
    if !compiles && !line.only_links_hip() {
        return Ok(None);
    }
    // CMake asks which targets the compiler accepts, and must get the compiler's own answer.
    if invocation.dir.is_none() || invocation.is_configure_probe() {
        return Ok(None);
    }
    let Some(list) = only_targets(variables)? else {
        return Ok(None);
    };
    if let Some(cache) = other_cache::storing_above() {
        let warning = format!(
            "warning: some lines keep all their targets, because {cache} stands before hipkiln and \
             would give the result to other builds; put `hipkiln cc` before {cache}"
        );
        warn_once(&warning, progress);
        return Ok(None);
    }

    let is_relocatable = line.is_relocatable() || hipcc_adds_relocatable(line, variables);
    let mut task = None;
    match retarget(line, is_relocatable, &list) {
        Retargeted::Unchanged => {}
        Retargeted::Changed { words, dropped } => {
            log_change(invocation, &words, &dropped, variables);
            invocation.replace_words(&words);
            if compiles {
                task = Some(Task::MarkCompile);
                if !dropped.is_empty() {
                    Journal::named(progress).event(Event::Dropped(&dropped));
                }
            } else if is_relocatable {
                task = Some(Task::MarkLink);
            }
        }
        Retargeted::Refused(why) => {
            if compiles {
                progress.event(Event::Note(&format!(
                    "warning: this line is compiled as it stands, because {why}; \
                     to build it for {}, name that in the build's own settings",
                    list.join(", ")
                )));
            }
            if is_relocatable && line.mode() == Mode::Link {
                let inputs = line.inputs().iter().map(|input| input.path.clone());
                task = Some(Task::CheckLink(inputs.collect()));
            }
        }
    }
    Ok(task.map(|task| FollowUp::new(task, list, invocation.line.outputs())))
}

/// The ids of those targets that are for AMD's GPUs.
pub fn amd_ids(targets: &[Target]) -> Vec<String> {
    let is_amd = |target: &&Target| matches!(target, Target::Amd(_) | Target::Spirv);
    targets
        .iter()
        .filter(is_amd)
        .map(Target::to_string)
        .collect()
}

/// The AMDGPU ids in the variable, if it is set.
fn only_targets(variables: &Variables) -> Result<Option<Vec<String>>> {
    let Some(text) = variables.get(ONLY_TARGETS) else {
        return Ok(None);
    };
    let ids = amd_ids(&resolve_targets(text, ONLY_TARGETS, &mut Vec::new())?);
    if ids.is_empty() {
        return Err(Error::Usage(format!(
            "{ONLY_TARGETS} is `{text}`, which names no AMD GPU; name one, such as gfx90a, or \
             unset it"
        )));
    }
    Ok(Some(ids))
}

/// Whether hipcc takes `-fgpu-rdc` from one of its variables.
fn hipcc_adds_relocatable(line: &Line, variables: &Variables) -> bool {
    if line.program() != Program::Hipcc {
        return false;
    }
    for name in ["HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"] {
        let added = flags::split(variables.get(name).unwrap_or_default());
        if Line::parse(Program::Clang, &added).is_relocatable() {
            return true;
        }
    }
    false
}

fn log_change(
    invocation: &Invocation,
    words: &[String],
    dropped: &[String],
    variables: &Variables,
) {
    if let Ok(log) = Log::open(variables) {
        let line = outline(&invocation.command[0], words, Path::new(""));
        let decision = format!("held to {ONLY_TARGETS}, without [{}]", dropped.join(" "));
        log.write(format!("cc {line}"), decision);
    }
}

//! Writes `compile_commands.json`, from which clangd and others learn how a source is compiled.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use hipkiln_engine::base::atomic;
use hipkiln_engine::base::digest::Key;
use hipkiln_engine::base::paths::join;
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Result};
use hipkiln_object::Target;
use serde::Serialize;

use super::compilers::Compilers;
use super::goals::Goal;
use crate::host::headers::Headers;
use crate::request::module::{Language, Module, Settings};

/// The folder, below the output folder, of what the commands read and write. The build's own copy
/// of our headers would not do, as it goes with the cache or the scratch folder.
const FOLDER: &str = ".commands";

#[derive(Serialize)]
struct Command<'a> {
    directory: &'a str,
    file: String,
    arguments: Vec<String>,
    output: String,
}

/// Writes to `path` the commands for the goals that `modules` have in a build into `out`.
pub(super) fn write(
    context: &Context,
    toolchain: &Toolchain,
    modules: &[Module],
    goals: &[Goal],
    out: &str,
    path: &Path,
) -> Result<()> {
    let folder = join(out, FOLDER);
    let compilers = Compilers {
        context,
        toolchain,
        unpack: &|_, headers| unpack(headers, &folder),
    };
    let commands = list(&compilers, modules, goals, &folder)?;
    fs::create_dir_all(&folder).doing("create", &folder)?;
    let text = serde_json::to_string_pretty(&commands)
        .map_err(io::Error::from)
        .doing("write", path)?;
    write_if_new(path, (text + "\n").as_bytes())
}

fn list<'a>(
    compilers: &Compilers,
    modules: &'a [Module],
    goals: &[Goal],
    folder: &str,
) -> Result<Vec<Command<'a>>> {
    let mut commands = Vec::new();
    // By the address of the settings, which the variants of a module share.
    let mut starts = HashMap::new();
    for goal in goals {
        // The probes for bindings follow the user's modules.
        let Some(module) = modules.get(goal.module) else {
            continue;
        };
        if !module.is_hip() {
            continue;
        }
        let settings = &module.settings;
        let start = match starts.entry((Arc::as_ptr(settings), goal.target)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(start_of_command(compilers, settings, goal.target)?),
        };
        for source in module.sources() {
            let output = format!("{folder}/{}.o", commands.len());
            let mut arguments = start.clone();
            if module.sources().len() > 1 && goal.target.amd().is_some() {
                arguments.push("-fgpu-rdc".into());
            }
            arguments.extend(module.variant.iter().map(|define| format!("-D{define}")));
            arguments.extend([source.to_string(), "-o".into(), output.clone()]);
            commands.push(Command {
                directory: &settings.dir,
                file: join(&settings.dir, source),
                arguments,
                output,
            });
        }
    }
    Ok(commands)
}

/// The words that all sources and variants with these settings share.
fn start_of_command(
    compilers: &Compilers,
    settings: &Settings,
    target: Target,
) -> Result<Vec<String>> {
    let mut words = compilers.command(settings, Language::Hip, target)?;
    words.extend(settings.flags_for(target));
    if target == Target::Host {
        words.push("-c".into());
    }
    Ok(words)
}

/// Writes headers of ours into a folder below `parent`, and returns that folder.
fn unpack(headers: &Headers, parent: &str) -> Result<String> {
    let texts = headers.iter().flat_map(|(name, text)| [name, text]);
    let key = Key::new("headers").with_all(texts).finish();
    let folder = format!("{parent}/include-{key:.16}");
    for (name, text) in headers {
        write_if_new(join(&folder, name).as_ref(), text.as_bytes())?;
    }
    Ok(folder)
}

/// A file that is right already keeps its time, so that neither Cargo nor an editor starts again.
fn write_if_new(path: &Path, bytes: &[u8]) -> Result<()> {
    if path.is_file() && fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    atomic::replace(path, bytes)
}

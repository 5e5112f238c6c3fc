//! Writes `compile_commands.json`, from which clangd and other tools learn how a source is compiled.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::Library;
use super::goals::Slot;
use crate::host::headers::Headers;
use crate::request::module::{Language, Module, Origin};
use hipkiln_engine::base::atomic;
use hipkiln_engine::base::digest::Key;
use hipkiln_engine::base::paths::join;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Result};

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

impl Library<'_> {
    /// Lists a plain compile for each HIP source, variant and target of a build into `out`.
    ///
    /// `modules` are the user's, without the files and probes that the build adds to them.
    pub fn write_commands(
        &self,
        context: &Context,
        modules: &[Module],
        out: &str,
        path: &Path,
    ) -> Result<()> {
        let folder = join(out, FOLDER);
        let unpack = |headers: &Headers| {
            let texts = headers.iter().flat_map(|(name, text)| [name, text]);
            let key = Key::new("headers").with_all(texts).finish();
            let include = format!("{folder}/include-{key:.16}");
            for (name, text) in headers {
                write_if_new(join(&include, name).as_ref(), text.as_bytes())?;
            }
            Ok(include)
        };
        let (mut commands, mut starts) = (Vec::new(), HashMap::new());
        for &Slot { module, target } in &self.slots {
            let Some(module) = modules.get(module) else {
                continue;
            };
            let sources = match &module.origin {
                Origin::Source(source) if !module.is_assembly() => std::slice::from_ref(source),
                Origin::Sources(sources) => sources,
                _ => continue,
            };
            let settings = &module.settings;
            let start = match starts.entry((Arc::as_ptr(settings), target)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let (_, mut words) = self.compilers.command(
                        context,
                        settings,
                        Language::Hip,
                        target,
                        &unpack,
                    )?;
                    words.extend(settings.flags_for(target));
                    if target == hipkiln_object::Target::Host {
                        words.push("-c".into());
                    }
                    place.insert(words)
                }
            };
            for source in sources {
                let output = format!("{folder}/{}.o", commands.len());
                let mut arguments = start.clone();
                if sources.len() > 1 && target.amd().is_some() {
                    arguments.push("-fgpu-rdc".into());
                }
                arguments.extend(module.variant.iter().map(|define| format!("-D{define}")));
                arguments.extend([source.to_string(), "-o".into(), output.clone()]);
                let file = join(&settings.dir, source);
                commands.push(Command {
                    directory: &settings.dir,
                    file,
                    arguments,
                    output,
                });
            }
        }
        fs::create_dir_all(&folder).doing("create", &folder)?;
        let text = serde_json::to_string_pretty(&commands).map_err(std::io::Error::from);
        write_if_new(path, (text.doing("write", path)? + "\n").as_bytes())
    }
}

/// A file that is right already keeps its time, so that neither Cargo nor an editor starts again.
fn write_if_new(path: &Path, bytes: &[u8]) -> Result<()> {
    if path.is_file() && fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    atomic::replace(path, bytes)
}

//! Instantiates kernel templates, by compiling a file that includes the source in its place.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use crate::request::module::{Language, Module, Origin};
use hipkiln_engine::base::paths::{self, canonical, join};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::inputs::scan;

/// One instance of a template.
#[derive(Clone, Debug)]
pub(crate) struct Instance {
    /// The source that defines the template, if one had been named.
    pub source: Option<PathBuf>,
    /// Such as `rmsnorm<float>`.
    pub name: String,
}

/// Replaces each source that has instances, in every module that has the source.
pub(crate) fn apply(
    instances: &[Instance],
    modules: &mut [Module],
    cwd: &str,
    context: &Context,
) -> Result<()> {
    let mut wanted = Vec::new();
    for Instance { source, name } in instances {
        let source = source.as_deref().map(paths::text).transpose()?;
        wanted.push((
            source.and_then(|source| canonical(&join(cwd, &source))),
            &**name,
            false,
        ));
    }
    for module in modules {
        let sources = match &mut module.origin {
            Origin::Source(source) => std::slice::from_mut(source),
            Origin::Sources(sources) => Arc::make_mut(sources),
            Origin::Generator(_) => continue,
        };
        let has_neighbours = sources.len() > 1;
        for source in sources
            .iter_mut()
            .filter(|source| Language::of(source) == Language::Hip)
        {
            let path = join(&module.settings.dir, source);
            let (real, mut names) = (canonical(&path), Vec::new());
            for (_, name, found) in wanted.iter_mut().filter(|(source, ..)| *source == real) {
                *found = true;
                names.extend((!names.contains(name)).then_some(*name));
            }
            if !names.is_empty() {
                let (file, text) = (
                    paths::file_name(source),
                    text(&path, &names, has_neighbours)?,
                );
                let file = format!("instances-of-{file}");
                let folder = context.state.unpack(&[(&file, &text)], &context.scratch)?;
                let path = join(&folder, &file);
                // Seen now, a file that was only just written is not taken for one being edited.
                context.inputs.files.digest(&path);
                *source = path.into();
            }
        }
    }
    let Some(at) = wanted.iter().position(|(.., found)| !found) else {
        return Ok(());
    };
    let Instance { source, name } = &instances[at];
    Err(Error::Usage(match source {
        Some(source) => format!(
            "cannot instantiate `{name}`, as {} is not a HIP source of this build",
            source.display()
        ),
        None => format!(
            "cannot instantiate `{name}`, as it follows no source; call `file` first, or use \
             `instantiate_in`"
        ),
    }))
}

fn text(path: &str, names: &[&str], has_neighbours: bool) -> Result<String> {
    if path.contains(['"', '\n', '\r']) {
        return Err(Error::Usage(format!(
            "no #include can name {path:?}; rename it"
        )));
    }
    let mut text = format!("#include \"{path}\"\n");
    for name in names {
        // `decltype` spares the build script the kernel's signature.
        let _ = writeln!(text, "template __global__ decltype({name}) {name};");
    }
    // On some targets the sources of a module are one unit, where none may see another's macros.
    if has_neighbours {
        for name in scan::changed_macros(&std::fs::read(path).doing("read", path)?) {
            text = format!("#pragma push_macro(\"{name}\")\n{text}#pragma pop_macro(\"{name}\")\n");
        }
    }
    Ok(text)
}

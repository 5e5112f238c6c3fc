//! Instantiates kernel templates, by compiling a file that includes the source in its place.

use std::sync::Arc;

use hipkiln_engine::base::paths::{self, canonical, join};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Error, Result};

use super::module::{Input, Module};
use super::wrapper;
use crate::builder::Instance;

/// An instance whose source is being sought among the modules.
struct Wanted<'a> {
    instance: &'a Instance,
    real_source: Option<String>,
    is_found: bool,
}

/// Replaces each source that has instances, in every module that has the source.
pub(crate) fn apply(
    instances: &[Instance],
    modules: &mut [Module],
    cwd: &str,
    context: &Context,
) -> Result<()> {
    let mut wanted = Vec::new();
    for instance in instances {
        let real_source = match &instance.source {
            Some(source) => canonical(&join(cwd, &paths::text(source)?)),
            None => None,
        };
        wanted.push(Wanted {
            instance,
            real_source,
            is_found: false,
        });
    }
    for module in modules {
        if module.is_hip() {
            replace_sources(module, &mut wanted, context)?;
        }
    }
    match wanted.iter().find(|wanted| !wanted.is_found) {
        Some(missing) => Err(has_no_source(missing.instance)),
        None => Ok(()),
    }
}

fn replace_sources(module: &mut Module, wanted: &mut [Wanted], context: &Context) -> Result<()> {
    let sources = match &mut module.input {
        Input::Source(source) => std::slice::from_mut(source),
        Input::Sources(sources) => Arc::make_mut(sources),
        Input::Generator(_) => &mut [],
    };
    let has_neighbours = sources.len() > 1;
    for source in sources {
        let path = join(&module.settings.dir, source);
        let names = find_instances(&path, wanted);
        if names.is_empty() {
            continue;
        }
        let mut text = wrapper::include(&path)?;
        for name in names {
            // `decltype` spares the build script the kernel's signature.
            text += &format!("template __global__ decltype({name}) {name};\n");
        }
        // On some targets a module's sources are one unit, where none may see another's macros.
        if has_neighbours {
            text = wrapper::restoring_macros(&text, &path)?;
        }
        let file = format!("instances-of-{}", paths::file_name(source));
        let folder = context.state.unpack(&[(&file, &text)], &context.scratch)?;
        *source = join(&folder, &file).into();
        // Seen now, a file that was only just written is not taken for one being edited.
        context.inputs.files.digest(source);
    }
    Ok(())
}

/// Marks the instances of one source as found, and returns their names without repeats.
fn find_instances<'a>(path: &str, wanted: &mut [Wanted<'a>]) -> Vec<&'a str> {
    let real_source = canonical(path);
    let mut names = Vec::new();
    for wanted in wanted {
        if wanted.real_source != real_source {
            continue;
        }
        wanted.is_found = true;
        let name = wanted.instance.name.as_str();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

fn has_no_source(instance: &Instance) -> Error {
    let name = &instance.name;
    Error::Usage(match &instance.source {
        Some(source) => format!(
            "cannot instantiate `{name}`, as {} is not a HIP source of this build",
            source.display()
        ),
        None => format!(
            "cannot instantiate `{name}`, as it follows no source; call `file` first, or use \
             `instantiate_in`"
        ),
    })
}

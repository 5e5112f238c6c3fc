//! Writes a Rust module with a typed function for each kernel.
//!
//! The types come from the compilers themselves, as the debug information of a `probe`. `read`
//! turns that into the `model`, and `write` turns the model into Rust. The runtime's `bindings`
//! module is the other side of the generated code.

mod model;
pub(crate) mod probe;
mod read;
mod view;
mod write;

use std::collections::HashMap;
use std::path::Path;

use hipkiln_engine::error::{Doing, Error, Result};

use self::read::Kernels;
use self::write::{Definitions, RustModule};
use crate::request::module::Module;

/// The text that `include_bindings!` includes, given the name and the code of each probe. The
/// kernels that are `left_out` get no functions. Nor do those that Rust cannot call, for each of
/// which there is a `note`.
pub(crate) fn text(
    modules: &[Module],
    probes: &[(&str, &Path)],
    left_out: &[String],
    note: &mut dyn FnMut(String),
) -> Result<String> {
    let mut by_module: HashMap<&str, Vec<(&str, &Path)>> = HashMap::new();
    for &(name, file) in probes {
        let files = by_module.entry(probe::module_of(name)).or_default();
        files.push((name, file));
    }
    let mut definitions = Definitions::default();
    let mut rust_names = HashMap::new();
    let mut bound = Vec::new();
    for module in modules {
        let name = &*module.name;
        let rust_name = write::module_name(name);
        let first = *rust_names.entry(rust_name.clone()).or_insert(name);
        if first != name {
            note(format!(
                "the module `{name}` has no bindings, as `{first}` is `{rust_name}` too; rename one"
            ));
            continue;
        }
        let probes = by_module.remove(name).unwrap_or_default();
        if probes.is_empty() && module.is_hip() {
            note(format!(
                "the module `{name}` has no typed functions, as no compiler here has read it; name \
                 one of its targets, or see that there is a C++ compiler that can"
            ));
        }
        let mut kernels = kernels_of(name, &probes, left_out)?;
        kernels.refuse_if(|kernel| definitions.add(bound.len(), kernel).err());
        let clashes = write::clashes(&kernels.bound, &definitions);
        kernels.refuse_if(|kernel| clashes.get(&kernel.symbols[0]).cloned());
        for refusal in &kernels.refused {
            note(format!("in the module `{name}`, {refusal}"));
        }
        bound.push((name, kernels.bound));
    }

    let mut rust_modules = Vec::new();
    for (name, kernels) in &bound {
        rust_modules.push(RustModule::new(name, kernels, &definitions));
    }
    let mut text = String::new();
    write::library(&mut text, &rust_modules, &definitions).expect("a string takes any text");
    Ok(text)
}

/// The kernels that any of a module's probes has.
fn kernels_of(module: &str, probes: &[(&str, &Path)], left_out: &[String]) -> Result<Kernels> {
    let mut kernels = Kernels::default();
    for &(name, file) in probes {
        let code = std::fs::read(file).doing("read", file)?;
        if let Err(why) = kernels.add(&code, probe::is_stand_in(name), left_out) {
            let what = format!("cannot write the bindings of the module `{module}`");
            return Err(Error::usage_at(what, why));
        }
    }
    Ok(kernels)
}

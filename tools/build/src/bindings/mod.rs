//! Writes a Rust module with a typed function for each kernel.
//!
//! The types come from the compilers themselves, as the debug information of a `probe`. `read`
//! turns that into the `model`, and `write` turns the model into Rust. The runtime's `bindings`
//! module is the other side of the generated code.

mod model;
pub(crate) mod probe;
mod read;
mod write;

use std::collections::HashMap;
use std::path::Path;

use hipkiln_engine::error::{AnyError, Doing, Error, Result};

use self::model::Kernel;
use self::write::{Definitions, RustModule};
use crate::request::module::Module;

/// The text that `include_bindings!` includes, given the code of each probe by its name. The
/// kernels that are `left_out` get no functions.
pub(crate) fn text(
    modules: &[Module],
    probes: &HashMap<&str, &Path>,
    left_out: &[String],
) -> Result<String> {
    let mut definitions = Definitions::default();
    let mut rust_names = HashMap::new();
    let mut kernels = Vec::new();
    for (number, module) in modules.iter().enumerate() {
        let rust_name = write::module_name(&module.name);
        if let Some(other) = rust_names.insert(rust_name.clone(), &module.name) {
            let why = format!("it and `{other}` would be `{rust_name}`; rename one");
            return Err(refusal(module, why));
        }
        kernels.push(kernels_of(module, probes, left_out)?);
        definitions
            .add(number, &kernels[number])
            .map_err(|why| refusal(module, why))?;
    }

    let mut rust_modules = Vec::new();
    for (module, kernels) in modules.iter().zip(&kernels) {
        let rust_module = RustModule::new(&module.name, kernels, &definitions);
        rust_modules.push(rust_module.map_err(|why| refusal(module, why))?);
    }
    let mut text = String::new();
    write::library(&mut text, &rust_modules, &definitions).expect("a string takes any text");
    Ok(text)
}

/// The kernels that any of a module's probes has.
fn kernels_of(
    module: &Module,
    probes: &HashMap<&str, &Path>,
    left_out: &[String],
) -> Result<Vec<Kernel>> {
    let mut kernels = Vec::new();
    for name in probe::names(&module.name) {
        let Some(file) = probes.get(name.as_str()) else {
            continue;
        };
        let code = std::fs::read(file).doing("read", file)?;
        read::add_kernels(&mut kernels, &code, left_out).map_err(|why| refusal(module, why))?;
    }
    Ok(kernels)
}

fn refusal(module: &Module, why: impl Into<AnyError>) -> Error {
    let what = format!("cannot write the bindings of the module `{}`", module.name);
    Error::usage_at(what, why)
}

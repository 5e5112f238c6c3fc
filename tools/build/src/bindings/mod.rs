//! Writes a Rust module with a typed function for each kernel.
//!
//! The types come from the compilers themselves, as the debug information of a `probe`. `dwarf`
//! reads that, `types` and `kernels` turn it into the `model`, and `definitions` and `functions`
//! write the Rust. The runtime's `bindings` module is the other side of the generated code.

mod definitions;
mod dwarf;
mod functions;
mod kernels;
mod model;
mod names;
pub(crate) mod probe;
mod types;

use std::collections::HashMap;
use std::fmt::Write;
use std::path::PathBuf;

use self::definitions::Definitions;
use self::functions::Function;
use self::model::Kernel;
use crate::request::module::Module;
use hipkiln_engine::error::{Doing, Error, Result};

/// The names are the source's, and few programs use every kernel.
const ALLOW: &str = "#[allow(dead_code, missing_docs, nonstandard_style, unreachable_pub, \
    unused_imports, unused_qualifications, clippy::all, clippy::nursery, clippy::pedantic, \
    clippy::restriction)]";

/// The text that `include_bindings!` includes, given the code of each probe by its name. The kernels
/// that are `left_out` get no functions.
pub(crate) fn text(
    modules: &[Module],
    probes: &HashMap<&str, PathBuf>,
    left_out: &[String],
) -> Result<String> {
    let refuse = |module: &Module, why: String| {
        Error::Usage(format!(
            "cannot write the bindings of the module `{}`: {why}",
            module.name
        ))
    };
    let (mut types, mut all, mut names) = (Definitions::default(), Vec::new(), Vec::new());
    let mut taken = HashMap::new();
    for (number, module) in modules.iter().enumerate() {
        let name = names::of_module(&module.name);
        if let Some(other) = taken.insert(name.clone(), &module.name) {
            return Err(refuse(
                module,
                format!("it and `{other}` would be `{name}`; rename one"),
            ));
        }
        let mut kernels = Vec::new();
        for file in probe::names(&module.name)
            .iter()
            .filter_map(|name| probes.get(&**name))
        {
            let code = std::fs::read(file).doing("read", file)?;
            kernels::add(&mut kernels, &code, left_out).map_err(|why| refuse(module, why))?;
        }
        types
            .add(number, &kernels)
            .map_err(|why| refuse(module, why))?;
        all.push(kernels);
        names.push(name);
    }

    let mut out = String::from("// Written by hipkiln-build from the kernels' sources.\n");
    for (name, module) in types
        .unambiguous()
        .filter(|(name, _)| !taken.contains_key(*name))
    {
        let _ = writeln!(out, "#[allow(unreachable_pub, unused_imports)]");
        let _ = writeln!(out, "pub use self::{}::{name};", names[module]);
    }
    for (number, (module, kernels)) in modules.iter().zip(&all).enumerate() {
        let functions = functions::plan(kernels, &types).map_err(|why| refuse(module, why))?;
        let _ = write_head(&mut out, module, &names[number], kernels);
        let _ = types.write(&mut out, number, &names);
        let _ = write_functions(&mut out, &functions, &types, number);
    }
    Ok(out)
}

fn write_head(
    out: &mut String,
    module: &Module,
    name: &str,
    kernels: &[Kernel],
) -> std::fmt::Result {
    let own = &module.name;
    writeln!(out, "\n/// The module `{own}`.")?;
    if kernels.is_empty() {
        writeln!(
            out,
            "///\n/// It has no typed functions. Only a C++ source that is compiled gives any."
        )?;
    }
    writeln!(
        out,
        "{ALLOW}\npub mod {name} {{\nuse super::__hipkiln as hipkiln;\n"
    )?;
    writeln!(out, "static SYMBOLS: &[&[&::core::primitive::str]] = &[")?;
    for kernel in kernels {
        writeln!(out, "    &{:?},", kernel.symbols)?;
    }
    writeln!(
        out,
        "];\nhipkiln::kernels!({own:?}, super::LIBRARY, SYMBOLS);\n"
    )
}

fn write_functions(
    out: &mut String,
    functions: &[Function],
    types: &Definitions,
    module: usize,
) -> std::fmt::Result {
    let mut scope = types.scope(module);
    for function in functions {
        function.write(out, types, &mut scope)?;
    }
    writeln!(out, "}}")
}

//! Writes the Rust for a library's kernels and types.

mod definitions;
mod functions;
mod method;
mod names;
mod template;

use std::collections::HashSet;
use std::fmt::{self, Write};

pub(super) use self::definitions::Definitions;
use self::functions::Function;
pub(super) use self::functions::clashes;
pub(super) use self::names::module_name;
use super::model::Kernel;

/// The names are the source's, and few programs use every kernel.
const ALLOW: &str = "#[allow(dead_code, missing_docs, nonstandard_style, unreachable_pub, \
    unused_imports, unused_qualifications, clippy::all, clippy::nursery, clippy::pedantic, \
    clippy::restriction)]";

/// What is written for one module of the library.
pub(super) struct RustModule<'a> {
    /// The name by which the library knows it.
    name: &'a str,
    kernels: &'a [Kernel],
    functions: Vec<Function<'a>>,
}

impl<'a> RustModule<'a> {
    /// None of the kernels may have a [clash](clashes).
    pub fn new(name: &'a str, kernels: &'a [Kernel], definitions: &Definitions) -> RustModule<'a> {
        RustModule {
            name,
            kernels,
            functions: functions::plan(kernels, definitions),
        }
    }
}

/// Writes the whole file. `definitions` knows the modules by their places in `modules`.
pub(super) fn library(
    out: &mut String,
    modules: &[RustModule],
    definitions: &Definitions,
) -> fmt::Result {
    let rust_names: Vec<String> = modules.iter().map(|it| module_name(it.name)).collect();
    writeln!(
        out,
        "// Written by hipkiln-build from the kernels' sources."
    )?;
    let taken: HashSet<&str> = rust_names.iter().map(String::as_str).collect();
    for (name, module) in definitions.unambiguous() {
        if !taken.contains(name) {
            writeln!(out, "#[allow(unreachable_pub, unused_imports)]")?;
            writeln!(out, "pub use self::{}::{name};", rust_names[module])?;
        }
    }
    for (number, module) in modules.iter().enumerate() {
        write_head(out, module, &rust_names[number])?;
        definitions.write(out, number, &rust_names)?;
        let mut scope = definitions.scope(number);
        for function in &module.functions {
            method::write(out, function, definitions, &mut scope)?;
        }
        writeln!(out, "}}")?;
    }
    Ok(())
}

fn write_head(out: &mut String, module: &RustModule, rust_name: &str) -> fmt::Result {
    let name = module.name;
    writeln!(out, "\n/// The module `{name}`.")?;
    if module.kernels.is_empty() {
        *out += "///\n";
        *out += "/// It has no typed functions. Only a C++ source that is compiled gives any.\n";
    }
    writeln!(out, "{ALLOW}")?;
    writeln!(out, "pub mod {rust_name} {{")?;
    writeln!(out, "use super::__hipkiln as hipkiln;\n")?;
    writeln!(out, "static SYMBOLS: &[&[&::core::primitive::str]] = &[")?;
    for kernel in module.kernels {
        writeln!(out, "    &{:?},", kernel.symbols)?;
    }
    writeln!(out, "];")?;
    writeln!(
        out,
        "hipkiln::kernels!({name:?}, super::LIBRARY, SYMBOLS);\n"
    )
}

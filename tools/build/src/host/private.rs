//! Lets a module hold a second compile of its source, by making that one's symbols its own.

use std::collections::HashSet;

/// How the symbols start by which the runtime finds a kernel.
const EXPORTED: [&str; 3] = ["hipkiln_run_", "hipkiln_kernel_", "hipkiln_cooperative_"];

/// The assembly, in which all that it defines is local but for the kernels' entry points.
pub(super) fn make(assembly: &str) -> String {
    let mut private: HashSet<&str> = assembly.lines().filter_map(defined).collect();
    private.retain(|symbol| !EXPORTED.iter().any(|start| symbol.starts_with(start)));

    let mut out = String::new();
    for line in assembly.lines() {
        let mut words = line.split_whitespace();
        match (words.next(), words.next()) {
            (Some(".globl" | ".weak"), Some(symbol)) if private.contains(symbol) => {}
            // The linker keeps only one group of each name.
            (Some(".section"), _) => out += &line.replace(",comdat", ".private,comdat"),
            (Some(".type"), _) => out += &line.replace("gnu_unique_object", "object"),
            _ => out += line,
        }
        out.push('\n');
    }
    out
}

/// The symbol of a label or of an alias.
fn defined(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    match (words.next()?, words.next()) {
        (".set", Some(alias)) => alias.split(',').next(),
        (alias, Some("=")) => Some(alias),
        (label, _) => label.strip_suffix(':'),
    }
}

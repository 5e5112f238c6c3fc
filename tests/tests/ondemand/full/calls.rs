//! The library's list of HIP's functions, against HIP's own headers.

use std::collections::BTreeSet;
use std::fs;

use hipkiln_tests::{Run, Toolchain, command, repo};

/// The role of a parameter that can name a kernel or a device variable.
fn role(parameter: &str) -> Option<&'static str> {
    let (kind, name) = parameter.rsplit_once('*')?;
    let is_code = ["f", "fPtr", "kernel", "hostFunction"].contains(&name.trim());
    let is_named = is_code
        || ["func", "symbol"]
            .iter()
            .any(|it| name.trim().starts_with(it));
    match kind.trim().trim_start_matches("const ") {
        "void" if is_named => Some("ADDRESS"),
        "hipKernelNodeParams" => Some("KERNEL_NODE"),
        "hipGraphNodeParams" => Some("ANY_NODE"),
        "hipLaunchParams" => Some("LAUNCHES"),
        _ => None,
    }
}

#[test]
fn every_function_that_takes_a_kernel_or_a_variable_is_listed() {
    let list = fs::read_to_string(repo().join("tools/ondemand/runtime/calls.c")).unwrap();
    let mut wanted = BTreeSet::new();
    for toolchain in Toolchain::all() {
        let include = toolchain.rocm().join("include");
        let mut clang = command(toolchain.clang());
        clang.args(["-E", "-P", "-xc", "-D__HIP_PLATFORM_AMD__", "-I"]);
        clang
            .arg(&include)
            .arg(include.join("hip/hip_runtime_api.h"));
        for declaration in clang.run().ok().out.split(';') {
            let Some((start, parameters)) = declaration.rsplit_once('(') else {
                continue;
            };
            let name = start.split_whitespace().last().unwrap_or_default();
            // This one writes its parameters, and does not read them.
            if !name.starts_with("hip") || name == "hipGraphKernelNodeGetParams" {
                continue;
            }
            for (number, parameter) in parameters.split([',', ')']).enumerate() {
                wanted.extend(
                    role(parameter).map(|role| format!("{{\"{name}\", {role}, {number}}}")),
                );
            }
        }
    }
    assert!(wanted.len() > 35, "{wanted:?}");
    wanted.retain(|row| !list.contains(row));
    assert!(wanted.is_empty(), "{wanted:?}");
}

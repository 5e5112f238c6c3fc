//! The calls of a build script that decide its library, in a form that no later release changes.

use std::path::Path;

use hipkiln_engine::clang::targets::Merge;

use super::script::Script;
use crate::builder::Build;

/// Each reads as the call does, such as `flag("-O2")`. A default gives none.
pub(super) fn of(script: &Script) -> Vec<String> {
    // Every field is named, so that a new one cannot be forgotten.
    let Build {
        files,
        modules,
        instances,
        bindings,
        without_binding,
        manifests,
        flags,
        cuda_spellings,
        targets,
        default_targets,
        host,
        check_host,
        merge,
        last_source: _,
        compile_commands: _,
        jobs: _,
        memory: _,
        slurm: _,
        cache: _,
        no_cache: _,
        no_pch: _,
        precompile: _,
        verify: _,
        keep_going: _,
        report: _,
        embed_limit: _,
        prebuilt: _,
    } = script.build;

    let mut calls = Vec::new();
    let mut add = |method: &str, arguments: &[&str]| {
        let mut quoted = Vec::new();
        for argument in arguments {
            quoted.push(serde_json::Value::from(script.portable(argument)).to_string());
        }
        calls.push(format!("{method}({})", quoted.join(", ")));
    };
    for (pattern, path) in files {
        match pattern {
            Some(pattern) => add("file_for", &[pattern, text(path)]),
            None => add("file", &[text(path)]),
        }
    }
    for (name, sources) in modules {
        let mut arguments = vec![name.as_str()];
        arguments.extend(sources.iter().map(|path| text(path)));
        add("module", &arguments);
    }
    for path in manifests {
        add("manifest", &[text(path)]);
    }
    for instance in instances {
        let source = instance.source.as_deref().map_or("", text);
        add("instantiate_in", &[source, &instance.name]);
    }
    for kernel in without_binding {
        add("without_binding", &[kernel]);
    }
    for (pattern, flag) in flags {
        match pattern {
            Some(pattern) => add("flag_for", &[pattern, flag]),
            None => add("flag", &[flag]),
        }
    }
    if let Some(list) = targets {
        add("targets", &[list]);
    }
    if let Some(list) = default_targets {
        add("default_targets", &[list]);
    }
    if *merge != Merge::Off {
        add("merge_targets", &[&format!("{merge:?}")]);
    }
    for (method, is_on) in [
        ("bindings", *bindings),
        ("cuda_spellings", *cuda_spellings),
        ("host", *host),
        ("check_host", *check_host == Some(true)),
    ] {
        if is_on {
            calls.push(format!("{method}(true)"));
        }
    }
    calls
}

/// No build takes a path that is not UTF-8, so no record has an empty one.
fn text(path: &Path) -> &str {
    path.to_str().unwrap_or_default()
}

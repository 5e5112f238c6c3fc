//! What a report's tables call a job's package, target, kind and source.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use hipkiln_engine::Job;
use hipkiln_launcher::is_configure_probe;

const PROBES: &str = "(configure probes)";
const HEADERS: &str = "(precompiled headers)";
/// The target of a compile of plain C or C++.
pub const NOT_HIP: &str = "(not HIP)";
/// The kind of a compile that offloads with OpenMP.
pub const OPENMP: &str = "openmp";
pub const NO_PACKAGE: &str = "(no package)";

/// Whether a build system ran it only to try the compiler.
pub fn is_probe(job: &Job) -> bool {
    let mut paths = job.source.iter().chain(&job.folder);
    paths.any(|path| is_configure_probe(path))
}

pub fn package(job: &Job) -> &str {
    job.package.as_deref().unwrap_or(NO_PACKAGE)
}

pub fn target(job: &Job) -> &str {
    if is_probe(job) {
        return PROBES;
    }
    if job.target.is_empty() {
        return "(no one target)";
    }
    &job.target
}

/// A target id without its features.
pub fn processor(target: &str) -> &str {
    target.split(':').next().unwrap_or(target)
}

pub fn kind(job: &Job) -> &str {
    if is_probe(job) { "probe" } else { &job.kind }
}

/// Names sources as shortly as keeps them apart.
pub struct Sources<'a> {
    /// Each package and relative path that stands for more than one file.
    ambiguous: HashSet<(&'a str, &'a str)>,
    has_several_packages: bool,
}

impl<'a> Sources<'a> {
    pub fn of(jobs: &'a [Job]) -> Sources<'a> {
        let mut folders = HashMap::new();
        let mut ambiguous = HashSet::new();
        for job in jobs {
            let (Some(source), Some(folder)) = (&job.source, &job.folder) else {
                continue;
            };
            let file = (package(job), source.as_str());
            let folder = in_stage(folder);
            let first_folder = folders.entry(file).or_insert(folder.clone());
            if *first_folder != folder {
                ambiguous.insert(file);
            }
        }
        let packages: HashSet<&String> = jobs.iter().flat_map(|job| &job.package).collect();
        Sources {
            ambiguous,
            has_several_packages: packages.len() > 1,
        }
    }

    pub fn name(&self, job: &Job) -> String {
        if is_probe(job) {
            return PROBES.into();
        }
        if job.kind == "pch" {
            return HEADERS.into();
        }
        let module = &job.module;
        let name = match self.path(job) {
            Some(path) if path.contains(module) => path,
            Some(path) => format!("{module} ({path})"),
            None if module.is_empty() => "(unknown)".into(),
            None => module.clone(),
        };
        match &job.package {
            Some(package) if self.has_several_packages => format!("{package}: {name}"),
            _ => name,
        }
    }

    /// The path of its source, with its folder only if that is needed.
    fn path(&self, job: &Job) -> Option<String> {
        let source = job.source.as_deref()?;
        if let Some(folder) = &job.folder {
            if self.ambiguous.contains(&(package(job), source)) {
                let whole = Path::new(folder).join(source);
                return Some(in_stage(&whole.to_string_lossy()).into());
            }
        }
        Some(in_stage(source).into())
    }
}

/// A path without the Spack stage that it lies in, whose name is long and differs for every spec.
fn in_stage(path: &str) -> Cow<'_, str> {
    if let Some((_, rest)) = path.split_once("/spack-src") {
        return rest.trim_start_matches('/').into();
    }
    if let Some((_, rest)) = path.split_once("/spack-build-") {
        let (_hash, below) = rest.split_once('/').unwrap_or_default();
        return format!("build/{below}").into();
    }
    path.into()
}

//! What a report's tables call a job's package, target, kind and source.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use hipkiln_engine::Job;
use hipkiln_launcher::is_configure_probe;

const PROBES: &str = "(configure probes)";
pub const NO_PACKAGE: &str = "(no package)";

/// Whether a build system ran it only to try the compiler.
pub fn is_probe(job: &Job) -> bool {
    job.source
        .iter()
        .chain(&job.folder)
        .any(|path| is_configure_probe(path))
}

pub fn package(job: &Job) -> &str {
    job.package.as_deref().unwrap_or(NO_PACKAGE)
}

pub fn target(job: &Job) -> &str {
    match &*job.target {
        _ if is_probe(job) => PROBES,
        "" => "(no one target)",
        target => target,
    }
}

pub fn kind(job: &Job) -> &str {
    if is_probe(job) { "probe" } else { &job.kind }
}

/// Names sources as shortly as keeps them apart.
pub struct Sources<'a> {
    /// The relative paths that stand for different files within one package.
    ambiguous: HashSet<(&'a str, &'a str)>,
    has_several_packages: bool,
}

impl<'a> Sources<'a> {
    pub fn of(jobs: &'a [Job]) -> Sources<'a> {
        let (mut folders, mut ambiguous) = (HashMap::new(), HashSet::new());
        for job in jobs {
            if let (Some(source), Some(folder)) = (&job.source, &job.folder) {
                let (file, folder) = ((package(job), source.as_str()), in_stage(folder));
                if *folders.entry(file).or_insert(folder.clone()) != folder {
                    ambiguous.insert(file);
                }
            }
        }
        let packages: HashSet<&String> = jobs.iter().flat_map(|job| &job.package).collect();
        Sources {
            ambiguous,
            has_several_packages: packages.len() > 1,
        }
    }

    pub fn name(&self, job: &Job) -> String {
        let mut path = job.source.clone();
        if let (Some(source), Some(folder)) = (&job.source, &job.folder) {
            if self.ambiguous.contains(&(package(job), source.as_str())) {
                path = Some(Path::new(folder).join(source).display().to_string());
            }
        }
        let name = match (path.as_deref().map(in_stage), &*job.module) {
            _ if is_probe(job) => return PROBES.into(),
            (Some(path), module) if path.contains(module) => path.into(),
            (Some(path), module) => format!("{module} ({path})"),
            (None, "") => "(unknown)".into(),
            (None, module) => module.into(),
        };
        match &job.package {
            Some(package) if self.has_several_packages => format!("{package}: {name}"),
            _ => name,
        }
    }
}

/// A path without the Spack stage that it lies in, whose name is long and differs for every spec.
fn in_stage(path: &str) -> Cow<'_, str> {
    if let Some((_, rest)) = path.split_once("/spack-src") {
        return rest.trim_start_matches('/').into();
    }
    match path.split_once("/spack-build-") {
        Some((_, rest)) => format!("build/{}", rest.split_once('/').unwrap_or_default().1).into(),
        None => path.into(),
    }
}

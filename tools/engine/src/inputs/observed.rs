//! Turns what a job's commands were seen to do into its dependencies.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use hipkiln_jobs::trace::{Found, Observation, Sighting};

use super::{Files, Node, Roots, Snapshot, State};
use crate::base::digest::{Digest, Key};
use crate::base::paths::{file_name, join, parent, without_dot};

/// What tells a program about the machine or the moment, and nothing about its task. A name that
/// ends in `/` stands for all below it.
const MACHINE: [&str; 14] = [
    "/proc/",
    "/sys/",
    "/dev/null",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/pts/",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/run/nscd/",
    "/var/run/nscd/",
    "/run/systemd/userdb/",
    "/var/lib/sss/",
];

/// Up to this many missing names of one folder are asked for singly, and not by listing it.
const FEW_NAMES: usize = 2;

fn is_machines(path: &str) -> bool {
    MACHINE
        .iter()
        .any(|name| path == *name || name.ends_with('/') && path.starts_with(name))
}

/// Whether a path leads through one of a process's own links, and so to a file that we cannot name.
fn leads_through_process(path: &str) -> bool {
    let in_proc = path.starts_with("/proc/")
        && ["/fd/", "/cwd/", "/root/"]
            .iter()
            .any(|it| path.contains(it));
    in_proc || path.starts_with("/dev/fd/") || path.starts_with("/dev/std")
}

/// The paths of an observation that count, in order.
pub struct Observed<'a> {
    observation: &'a Observation,
    paths: Vec<(&'a str, &'a Sighting)>,
}

impl<'a> Observed<'a> {
    /// Leaves out the paths that are `covered`, by the job's key or in some other way.
    pub fn new(
        observation: &'a Observation,
        covered: impl Fn(&str, &Sighting) -> bool,
    ) -> Observed<'a> {
        let mut paths = Vec::new();
        for (path, sighting) in &observation.paths {
            let path = without_dot(path);
            let is_ignored = is_machines(path) && !leads_through_process(path);
            if !is_ignored && !covered(path, sighting) {
                paths.push((if path.is_empty() { "." } else { path }, sighting));
            }
        }
        paths.sort_by_key(|(path, _)| *path);
        Observed { observation, paths }
    }

    /// Equal observations have equal hashes.
    pub(super) fn digest(&self) -> Digest {
        let mut key = Key::new("observed");
        for (path, sighting) in &self.paths {
            let uses = [
                sighting.is_followed,
                sighting.is_listed,
                sighting.is_written,
            ]
            .map(u8::from);
            let link = sighting.link.as_deref().unwrap_or("".as_ref());
            key = key.with(path).with([sighting.found as u8]).with(uses);
            key = key.with(link.as_os_str().as_encoded_bytes());
        }
        key.with_value(&(&self.observation.raw_paths, &self.observation.gap))
            .finish()
    }

    /// Whether the commands have asked to change anything. What came of that is not in the digest.
    pub(super) fn has_writes(&self) -> bool {
        self.paths.iter().any(|(_, sighting)| sighting.is_written)
    }

    /// The dependencies of commands that ran in `dir`.
    pub(super) fn snapshot(&self, files: &Files, dir: &str, roots: &Roots) -> Snapshot {
        let mut snapshot = Snapshot::default();
        if let Some(gap) = &self.observation.gap {
            snapshot.refuse(format!("its commands could not be observed: {gap}"));
        }
        for (path, is_file) in &self.observation.raw_paths {
            snapshot.refuse(format!(
                "the name of {} is not UTF-8",
                String::from_utf8_lossy(path)
            ));
            if *is_file {
                snapshot.raw_names.push(path.clone());
            }
        }
        let mut absent: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        let implied = self.folders_of_files();
        for &(path, sighting) in &self.paths {
            if let Some(target) = &sighting.link {
                snapshot
                    .dependencies
                    .add_node(path.into(), Node::Link(target.clone()));
            }
            if sighting.is_written {
                if leaves_a_change(&join(dir, path), sighting) {
                    snapshot.refuse(format!(
                        "it writes {path}, which a hit would not bring back"
                    ));
                }
                continue;
            }
            match sighting.found {
                _ if leads_through_process(path) => snapshot.refuse(format!("it reads {path}")),
                Found::Special => {
                    snapshot.refuse(format!("it reads {path}, which is no plain file"))
                }
                // A root moves, and the folder that it lies in does not.
                Found::Nothing if roots.has(path) || file_name(path).is_empty() => {
                    snapshot.dependencies.add(path, State::Absent)
                }
                Found::Nothing => absent.entry(parent(path)).or_default().push(path),
                Found::Folder if sighting.is_listed => {
                    snapshot.dependencies.add_listing(files, dir, path)
                }
                // Programs walk up to their own folder, and along a path to find its real one.
                Found::Folder if !sighting.is_followed || Path::new(dir).starts_with(path) => {}
                Found::Folder if implied.contains(path) || path == "." => {}
                Found::Folder => snapshot.dependencies.add(path, State::Folder),
                Found::File if !sighting.is_followed => {
                    snapshot.dependencies.add(path, State::File)
                }
                // Even a file that was not opened counts by its content, as its size or its time may
                // have decided something: Python takes bytecode in place of a source of the same time.
                Found::File => {
                    let state = files.content(&join(dir, path));
                    if matches!(state, State::Absent | State::Folder) {
                        snapshot.refuse(format!("{path} has changed while the job ran"));
                    }
                    snapshot.dependencies.add(path, state);
                }
            }
        }
        add_absent(&mut snapshot, absent);
        snapshot.dependencies.add_twins(files, dir);
        snapshot
    }

    fn folders_of_files(&self) -> HashSet<&str> {
        let files = self
            .paths
            .iter()
            .filter(|(_, it)| it.found == Found::File && !it.is_written);
        files.map(|(path, _)| parent(path)).collect()
    }
}

/// A temporary file that has gone again is no change, nor is making a folder that was there.
fn leaves_a_change(path: &str, sighting: &Sighting) -> bool {
    match sighting.found {
        Found::Nothing => std::fs::symlink_metadata(path).is_ok(),
        Found::Folder => Found::at(path.as_ref()) != Found::Folder,
        Found::File | Found::Special => true,
    }
}

/// `absent` has the missing paths of each folder. Most folders of a search path lack the same names.
fn add_absent(snapshot: &mut Snapshot, absent: BTreeMap<&str, Vec<&str>>) {
    let mut groups: BTreeMap<Vec<&str>, Vec<&str>> = BTreeMap::new();
    for (folder, paths) in absent {
        if paths.len() > FEW_NAMES {
            groups
                .entry(paths.into_iter().map(file_name).collect())
                .or_default()
                .push(folder);
            continue;
        }
        for path in paths {
            snapshot.dependencies.add(path, State::Absent);
        }
    }
    for (names, folders) in groups {
        snapshot.dependencies.add_absent(&folders, &names);
    }
}

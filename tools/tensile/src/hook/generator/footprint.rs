//! What a run has read and written.
//!
//! Each path is looked at just before the run first touches it, while the calling thread is stopped.
//! What was there is an input, unless that first touch replaces it. What is there at the end is an
//! output, if the run asked to write there. So no call's result is needed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::base::paths;
use hipkiln_engine::inputs::{Dependencies, FileKind, Listing, Node, Stamp, State};
use hipkiln_jobs::trace::{Access, Observer, Use};

use super::descriptors::Descriptors;

/// What tells a program about the machine or the moment, and nothing about its task.
const IGNORED: [&str; 12] = [
    "/sys/devices/system",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/dev/null",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/pts",
    "/run/nscd",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes",
];
/// As many links as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// What is known of one path.
struct Visit {
    /// What was there before the run, if the run depends on it.
    input: Option<Node>,
    before: Option<(FileKind, Stamp)>,
    is_written: bool,
    /// The folder's listing before the run, and its stamp when that was last confirmed.
    listing: Option<(Digest, Option<Stamp>)>,
}

pub struct Footprint {
    /// No folder in these paths is a link.
    visits: BTreeMap<PathBuf, Visit>,
    ignored: Vec<PathBuf>,
    pub descriptors: Descriptors,
    /// The thread whose call is being noted, for which `/proc/self` stands.
    thread: libc::pid_t,
}

impl Footprint {
    /// `own` are the files and folders through which hipkiln serves the run.
    pub fn new(own: Vec<PathBuf>, descriptors: Descriptors) -> Footprint {
        let real: Vec<_> = own.iter().flat_map(fs::canonicalize).collect();
        let ignored = IGNORED
            .iter()
            .map(PathBuf::from)
            .chain(own)
            .chain(real)
            .collect();
        Footprint {
            visits: BTreeMap::new(),
            ignored,
            descriptors,
            thread: 0,
        }
    }

    /// Notes a use of an absolute path, and of every folder and link on the way. It gives the real
    /// path, if that is one that counts.
    fn touch(&mut self, path: &Path, how: Use, follows: bool) -> io::Result<Option<PathBuf>> {
        let mut rest = reversed(path);
        let is_direct = !path.starts_with("/proc") && !rest.iter().any(|name| name == "..");
        if is_direct && self.is_ignored(path) {
            return Ok(None);
        }
        let mut real = PathBuf::from("/");
        let mut links = 0;
        while let Some(name) = rest.pop() {
            if name == ".." {
                real.pop();
                continue;
            }
            real.push(name);
            if real == Path::new("/proc") {
                return self.check_below_proc(&rest, follows).map(|()| None);
            }
            if self.is_ignored(&real) {
                return Ok(None);
            }
            let kind = match self.visits.get(&real) {
                Some(visit) if !visit.is_written => visit.before.map(|(kind, _)| kind),
                _ => look(&real).map(|found| found.file_type().into()),
            };
            if rest.is_empty() && !(follows && kind == Some(FileKind::Link)) {
                break;
            }
            self.enter(&real, Use::Read)?;
            if kind == Some(FileKind::Link) && links < MOST_LINKS {
                let target = fs::read_link(&real)?;
                rest.extend(reversed(&target));
                links += 1;
                real = if target.is_absolute() {
                    "/".into()
                } else {
                    real.with_file_name("")
                };
            } else if kind != Some(FileKind::Folder) {
                return Ok(None);
            }
        }
        self.enter(&real, how)?;
        Ok(Some(real))
    }

    fn rename(&mut self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        let from = self.touch(from, Use::Remove, false)?;
        let is_folder = from
            .as_deref()
            .and_then(look)
            .is_some_and(|found| found.is_dir());
        let how = if replaces && !is_folder {
            Use::Replace
        } else {
            Use::Remove
        };
        match (from, self.touch(to, how, false)?) {
            (Some(from), Some(to)) if is_folder => self.move_contents(&from, &to),
            _ => Ok(()),
        }
    }

    fn move_contents(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        for (name, kind) in list(from).0 {
            let from = from.join(&name);
            let to = to.join(&name);
            self.enter(&from, Use::Remove)?;
            self.enter(&to, Use::Change)?;
            if kind == FileKind::Folder {
                self.move_contents(&from, &to)?;
            }
        }
        Ok(())
    }

    fn is_ignored(&self, path: &Path) -> bool {
        self.ignored.iter().any(|ignored| path.starts_with(ignored))
    }

    /// What `/proc` says is ignored, but some of its links lead out again. The names are last first.
    fn check_below_proc(&self, names: &[OsString], follows: bool) -> io::Result<()> {
        let leads_out = |name: &OsString| ["cwd", "root", "fd", ".."].iter().any(|it| name == it);
        match names.iter().rposition(leads_out) {
            None | Some(0) => Ok(()),
            Some(1) if names[1] == "fd" && !follows => Ok(()),
            Some(1) if names[1] == "fd" => {
                let link = Path::new("/proc").join(PathBuf::from_iter(names.iter().rev()));
                self.descriptors.check_link(self.thread, &link)
            }
            Some(_) => Err(io::Error::other("it reached a file through /proc")),
        }
    }

    fn enter(&mut self, path: &Path, how: Use) -> io::Result<()> {
        if !self.visits.contains_key(path) {
            let before = look(path).map(|it| (it.file_type().into(), Stamp::of(&it)));
            let input = if how == Use::Replace {
                None
            } else {
                Some(Node::at(path)?)
            };
            let visit = Visit {
                input,
                before,
                is_written: false,
                listing: None,
            };
            self.visits.insert(path.into(), visit);
        }
        if matches!(how, Use::List | Use::Remove) {
            self.note_listing(path)?;
        }
        if let Some(visit) = self.visits.get_mut(path) {
            visit.is_written |= how.writes();
        }
        Ok(())
    }

    /// A program reads a listing until a call gives nothing more. So the folder is looked at both
    /// before and after the program's own look, and another process's change in between shows.
    fn note_listing(&mut self, folder: &Path) -> io::Result<()> {
        let Some(found) = look(folder).filter(|found| found.is_dir()) else {
            return Ok(());
        };
        let stamp = Some(Stamp::of(&found));
        let known = self.visits[folder].listing;
        if known.is_some_and(|(_, confirmed)| confirmed == stamp) {
            return Ok(());
        }
        // The run's own changes are undone.
        let mut listing = list(folder);
        for (path, visit) in self.visits.range(folder.to_owned()..) {
            if !path.starts_with(folder) {
                break;
            }
            if visit.is_written && path.parent() == Some(folder) {
                let name = path.file_name().unwrap_or_default();
                match visit.before {
                    Some((kind, _)) => listing.0.insert(name.into(), kind),
                    None => listing.0.remove(name),
                };
            }
        }
        let hash = listing.digest();
        if known.is_some_and(|(earlier, _)| earlier != hash) {
            return Err(changed(folder));
        }
        if let Some(visit) = self.visits.get_mut(folder) {
            visit.listing = Some((hash, stamp));
        }
        Ok(())
    }

    /// What a run that has ended depended on, and what it left. It is an error if another process
    /// has changed an input.
    pub fn finish(self) -> io::Result<(Dependencies, Vec<(PathBuf, Node)>)> {
        let mut dependencies = Dependencies::default();
        let mut outputs = Vec::new();
        for (path, visit) in &self.visits {
            let name = paths::text(path).map_err(io::Error::other)?;
            let now = Node::at(path)?;
            let is_untouched = visit.is_untouched(path);
            let is_as_read = is_untouched && visit.input.as_ref() == Some(&now);
            if !visit.is_written && !is_as_read {
                return Err(changed(path));
            }
            if let (Some((listing, _)), Some((FileKind::Folder, _))) = (visit.listing, visit.before)
            {
                dependencies.add(&name, State::Listing(listing));
            }
            let mut input = visit.input.clone();
            if is_untouched {
                // If a file was to be replaced and was not, the run may have gone on to read it.
                input.get_or_insert(now);
            } else {
                outputs.push((path.clone(), now));
            }
            if let Some(input) = input {
                if visit.before.is_some() || !self.is_in_new_folder(path) {
                    dependencies.add_node(name, input);
                }
            }
        }
        Ok((dependencies, outputs))
    }

    /// Nothing needs saying of what lay in a folder that the run made itself.
    fn is_in_new_folder(&self, path: &Path) -> bool {
        let parent = path.parent().and_then(|parent| self.visits.get(parent));
        parent.is_some_and(|parent| parent.input == Some(Node::Absent))
    }
}

impl Observer for Footprint {
    fn note(&mut self, thread: i32, access: Access) -> io::Result<()> {
        self.thread = thread;
        match access {
            Access::Path {
                location,
                how,
                follows,
            } => _ = self.touch(&location.path(), how, follows)?,
            Access::Rename { from, to, replaces } => {
                self.rename(&from.path(), &to.path(), replaces)?
            }
            Access::Descriptor(number) => self.descriptors.check_use(thread, number)?,
        }
        Ok(())
    }

    fn watched_descriptors(&self) -> Vec<RangeInclusive<u32>> {
        self.descriptors.watched_ranges()
    }
}

impl Visit {
    fn is_untouched(&self, path: &Path) -> bool {
        match (self.before, look(path)) {
            (None, None) => true,
            (Some((FileKind::Folder, _)), Some(found)) => found.is_dir(),
            (Some((_, stamp)), Some(found)) => stamp == Stamp::of(&found),
            _ => false,
        }
    }
}

/// A path that cannot be reached is as good as absent.
fn look(path: &Path) -> Option<fs::Metadata> {
    fs::symlink_metadata(path).ok()
}

fn list(folder: &Path) -> Listing {
    Listing::read(folder).unwrap_or_default()
}

/// The names in a path, last first.
fn reversed(path: &Path) -> Vec<OsString> {
    let names = path.components().rev();
    let names = names.filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    names.map(|part| part.as_os_str().to_owned()).collect()
}

fn changed(path: &Path) -> io::Error {
    io::Error::other(format!(
        "another process changed {} meanwhile",
        path.display()
    ))
}

//! What a run has read and written.
//!
//! Each path is looked at just before the run first touches it, while the calling thread is stopped.
//! What was there is an input, unless that first touch replaces it. What is there at the end is an
//! output, if the run asked to write there. So no call's result is needed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::descriptors::Descriptors;
use super::record::Record;
use super::state::{self, Hash, Kind, Stamp, State};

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

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    List,
    /// It writes, and what was there matters.
    Change,
    /// As `Change`, but it also matters whether a folder is empty.
    Remove,
    /// It writes, whatever was there.
    Replace,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub how: Use,
    /// Whether a link at the end of the path is followed.
    pub follows: bool,
}

struct Entry {
    /// What was there before the run, if the run depends on it.
    input: Option<State>,
    before: Option<(Kind, Stamp)>,
    is_written: bool,
    /// The folder's listing before the run, and its stamp when that was last confirmed.
    listing: Option<(Hash, Option<Stamp>)>,
}

pub struct Footprint {
    /// No folder in these paths is a link.
    entries: BTreeMap<PathBuf, Entry>,
    ignored: Vec<PathBuf>,
    pub descriptors: Descriptors,
    /// The thread whose call is being noted, for which `/proc/self` stands.
    pub thread: libc::pid_t,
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
            entries: BTreeMap::new(),
            ignored,
            descriptors,
            thread: 0,
        }
    }

    /// Notes a use of an absolute path, and of every folder and link on the way. It gives the real
    /// path, if that is one that counts.
    pub fn touch(&mut self, path: &Path, access: Access) -> io::Result<Option<PathBuf>> {
        let mut rest = reversed(path);
        let is_direct = !path.starts_with("/proc") && !rest.iter().any(|name| name == "..");
        if is_direct && self.is_ignored(path) {
            return Ok(None);
        }
        let (mut real, mut links) = (PathBuf::from("/"), 0);
        while let Some(name) = rest.pop() {
            if name == ".." {
                real.pop();
                continue;
            }
            real.push(name);
            if real == Path::new("/proc") {
                return self.check_below_proc(&rest, access).map(|()| None);
            }
            if self.is_ignored(&real) {
                return Ok(None);
            }
            let kind = match self.entries.get(&real) {
                Some(entry) if !entry.is_written => entry.before.map(|(kind, _)| kind),
                _ => state::look(&real).map(|found| found.file_type().into()),
            };
            if rest.is_empty() && !(access.follows && kind == Some(Kind::Link)) {
                break;
            }
            self.enter(&real, Use::Read)?;
            if kind == Some(Kind::Link) && links < MOST_LINKS {
                let target = fs::read_link(&real)?;
                rest.extend(reversed(&target));
                links += 1;
                real = if target.is_absolute() {
                    "/".into()
                } else {
                    real.with_file_name("")
                };
            } else if kind != Some(Kind::Folder) {
                return Ok(None);
            }
        }
        self.enter(&real, access.how)?;
        Ok(Some(real))
    }

    /// The kernel opens a script's interpreter itself.
    pub fn execute(&mut self, program: &Path) -> io::Result<()> {
        let access = Access {
            how: Use::Read,
            follows: true,
        };
        let mut start = Vec::new();
        if let Some(Ok(file)) = self.touch(program, access)?.map(File::open) {
            let _ = file.take(256).read_to_end(&mut start);
        }
        let line = start
            .strip_prefix(b"#!")
            .unwrap_or_default()
            .trim_ascii_start();
        let word = line
            .split(u8::is_ascii_whitespace)
            .next()
            .unwrap_or_default();
        if word.starts_with(b"/") {
            self.touch(Path::new(std::ffi::OsStr::from_bytes(word)), access)?;
        }
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        let from = self.touch(
            from,
            Access {
                how: Use::Remove,
                follows: false,
            },
        )?;
        let is_folder = from
            .as_deref()
            .and_then(state::look)
            .is_some_and(|found| found.is_dir());
        let how = if replaces && !is_folder {
            Use::Replace
        } else {
            Use::Remove
        };
        match (
            from,
            self.touch(
                to,
                Access {
                    how,
                    follows: false,
                },
            )?,
        ) {
            (Some(from), Some(to)) if is_folder => self.move_contents(&from, &to),
            _ => Ok(()),
        }
    }

    fn move_contents(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        for (name, kind) in state::list(from) {
            let (from, to) = (from.join(&name), to.join(&name));
            self.enter(&from, Use::Remove)?;
            self.enter(&to, Use::Change)?;
            if kind == Kind::Folder {
                self.move_contents(&from, &to)?;
            }
        }
        Ok(())
    }

    fn is_ignored(&self, path: &Path) -> bool {
        self.ignored.iter().any(|ignored| path.starts_with(ignored))
    }

    /// What `/proc` says is ignored, but some of its links lead out again. The names are last first.
    fn check_below_proc(&self, names: &[OsString], access: Access) -> io::Result<()> {
        let leads_out = |name: &OsString| ["cwd", "root", "fd", ".."].iter().any(|it| name == it);
        match names.iter().rposition(leads_out) {
            None | Some(0) => Ok(()),
            Some(1) if names[1] == "fd" && !access.follows => Ok(()),
            Some(1) if names[1] == "fd" => {
                let link = Path::new("/proc").join(PathBuf::from_iter(names.iter().rev()));
                self.descriptors.check_link(self.thread, &link)
            }
            Some(_) => Err(io::Error::other("it reached a file through /proc")),
        }
    }

    fn enter(&mut self, path: &Path, how: Use) -> io::Result<()> {
        if !self.entries.contains_key(path) {
            let before = state::look(path).map(|it| (it.file_type().into(), state::stamp(&it)));
            let input = if how == Use::Replace {
                None
            } else {
                Some(State::of(path)?)
            };
            let entry = Entry {
                input,
                before,
                is_written: false,
                listing: None,
            };
            self.entries.insert(path.into(), entry);
        }
        if matches!(how, Use::List | Use::Remove) {
            self.note_listing(path)?;
        }
        if let Some(entry) = self.entries.get_mut(path) {
            entry.is_written |= !matches!(how, Use::Read | Use::List);
        }
        Ok(())
    }

    /// A program reads a listing until a call gives nothing more. So the folder is looked at both
    /// before and after the program's own look, and another process's change in between shows.
    fn note_listing(&mut self, folder: &Path) -> io::Result<()> {
        let Some(found) = state::look(folder).filter(|found| found.is_dir()) else {
            return Ok(());
        };
        let (stamp, known) = (Some(state::stamp(&found)), self.entries[folder].listing);
        if known.is_some_and(|(_, confirmed)| confirmed == stamp) {
            return Ok(());
        }
        // The run's own changes are undone.
        let mut listing = state::list(folder);
        let below = self.entries.range(folder.to_owned()..);
        for (path, entry) in below.take_while(|(path, _)| path.starts_with(folder)) {
            let is_child = entry.is_written && path.parent() == Some(folder);
            match (path.file_name().filter(|_| is_child), entry.before) {
                (Some(name), Some((kind, _))) => listing.insert(name.into(), kind),
                (Some(name), None) => listing.remove(name),
                (None, _) => None,
            };
        }
        let hash = state::hash_listing(&listing);
        if known.is_some_and(|(earlier, _)| earlier != hash) {
            return Err(changed(folder));
        }
        if let Some(entry) = self.entries.get_mut(folder) {
            entry.listing = Some((hash, stamp));
        }
        Ok(())
    }

    /// The record of a run that has ended. It is an error if another process changed an input.
    pub fn finish(self) -> io::Result<Record> {
        let mut record = Record::default();
        for (path, entry) in &self.entries {
            let now = State::of(path)?;
            let is_untouched = match (entry.before, state::look(path)) {
                (None, None) => true,
                (Some((Kind::Folder, _)), Some(found)) => found.is_dir(),
                (Some((_, stamp)), Some(found)) => stamp == state::stamp(&found),
                _ => false,
            };
            let is_as_read = is_untouched && entry.input.as_ref() == Some(&now);
            if !entry.is_written && !is_as_read {
                return Err(changed(path));
            }
            // Nothing needs saying of what lay in a folder that the run made itself.
            let parent = path.parent().and_then(|parent| self.entries.get(parent));
            let is_implied = entry.before.is_none()
                && parent.is_some_and(|parent| parent.input == Some(State::Absent));
            // If a file was to be replaced and was not, the run may have gone on to read it.
            let input = entry.input.clone().or(is_untouched.then(|| now.clone()));
            if let Some(input) = input.filter(|_| !is_implied) {
                record.inputs.push((path.clone(), input));
            }
            if let Some((hash, _)) = entry.listing {
                record.listings.push((path.clone(), hash));
            }
            if !is_untouched {
                record.outputs.push((path.clone(), now));
            }
        }
        Ok(record)
    }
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

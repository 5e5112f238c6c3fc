//! What this build has seen of the file system. Each file is looked at once, unless asked again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::listing::Entries;
use super::stamp::{Moment, SECOND, Stamp};
use crate::base::digest::{Digest, Key};
use crate::lock;
use crate::store::cache::{LocalState, Table};

/// From this size, a file's hash is worth a record of its own in the cache.
const LARGE: u64 = 1 << 20;
/// The hashes of such files, by their paths and stamps.
const HASHES: Table<Digest> = Table::new("hash");

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Absent,
    Folder,
    /// A file whose content does not matter, or cannot be read.
    File,
    Content(Digest),
    /// A folder that holds these names.
    Listing(Digest),
}

#[derive(Clone, Copy)]
struct Seen {
    /// `Absent`, `Folder`, `File` or, once it has been read, `Content`.
    state: State,
    stamp: Option<Stamp>,
    at: Moment,
    /// Whether this replaced a different sight of the same path.
    moved: bool,
}

impl Seen {
    fn look(path: &str) -> Seen {
        let at = Moment::now();
        let (state, stamp) = match std::fs::symlink_metadata(path) {
            Ok(link) if link.is_symlink() => match std::fs::metadata(path) {
                Ok(file) if !file.is_dir() => {
                    let stamp = Stamp::of_input(path, &file);
                    let changed = stamp.changed.max(Stamp::of(&link).changed);
                    (State::File, Some(Stamp { changed, ..stamp }))
                }
                Ok(_) => (State::Folder, None),
                Err(_) => (State::Absent, None),
            },
            Ok(folder) if folder.is_dir() => (State::Folder, None),
            Ok(file) => (State::File, Some(Stamp::of_input(path, &file))),
            Err(_) => (State::Absent, None),
        };
        Seen {
            state,
            stamp,
            at,
            moved: false,
        }
    }

    fn kind(self) -> State {
        if self.stamp.is_some() {
            State::File
        } else {
            self.state
        }
    }

    /// Whether the file was so new that a second edit could have left its stamp as it was.
    fn is_racy(self) -> bool {
        self.stamp.is_some_and(|stamp| !stamp.is_before(self.at))
    }

    /// The hash, if any later edit is sure to change the stamp.
    fn lasting(self) -> Option<(Stamp, Digest)> {
        match self.state {
            State::Content(digest) if !self.is_racy() => Some((self.stamp?, digest)),
            _ => None,
        }
    }
}

/// What an earlier build has read, which is good for as long as the stamps are.
#[derive(Default, Serialize, Deserialize)]
pub struct Remembered {
    pub hashes: HashMap<String, (Stamp, Digest)>,
    pub listings: HashMap<String, Arc<Entries>>,
}

#[derive(Default)]
pub struct Files {
    seen: Mutex<HashMap<String, Seen>>,
    /// `None` where there is no folder.
    folders: Mutex<HashMap<String, Option<Arc<Entries>>>>,
    remembered: Remembered,
    /// Keeps the hashes of large files.
    state: LocalState,
}

impl Files {
    pub fn new(state: LocalState, remembered: Remembered) -> Files {
        let seen = Mutex::new(HashMap::with_capacity(remembered.hashes.len() * 3 / 2));
        Files {
            seen,
            folders: Mutex::default(),
            remembered,
            state,
        }
    }

    fn seen(&self, path: &str) -> Seen {
        if let Some(seen) = lock(&self.seen).get(path) {
            return *seen;
        }
        let seen = Seen::look(path);
        *lock(&self.seen).entry(path.to_owned()).or_insert(seen)
    }

    /// `Absent`, `Folder` or `File`.
    pub fn kind(&self, path: &str) -> State {
        self.seen(path).kind()
    }

    pub fn size(&self, path: &str) -> u64 {
        self.seen(path).stamp.map_or(0, |stamp| stamp.size)
    }

    /// What compilers go by to tell whether two paths name one file: its inode, and its time.
    pub fn identity(&self, path: &str) -> Option<(u64, i64)> {
        self.seen(path)
            .stamp
            .map(|stamp| (stamp.inode, stamp.modified / SECOND))
    }

    /// `Content` for a file that can be read.
    pub fn content(&self, path: &str) -> State {
        let seen = self.seen(path);
        if seen.state != State::File {
            return seen.state;
        }
        let state = self.hash(path, seen);
        if let Some(now) = lock(&self.seen)
            .get_mut(path)
            .filter(|now| now.at.instant == seen.at.instant)
        {
            now.state = state;
        }
        state
    }

    pub fn digest(&self, path: &str) -> Option<Digest> {
        match self.content(path) {
            State::Content(digest) => Some(digest),
            _ => None,
        }
    }

    pub fn listing(&self, path: &str) -> State {
        match self.kind(path) {
            State::Folder => self
                .entries(path, true)
                .map_or(State::Absent, |it| State::Listing(it.digest)),
            other => other,
        }
    }

    /// The entries of a folder, if there is one. With `afresh`, they are those that it has now.
    pub fn entries(&self, path: &str, afresh: bool) -> Option<Arc<Entries>> {
        let known = lock(&self.folders).get(path).cloned();
        if let (Some(known), false) = (&known, afresh) {
            return known.clone();
        }
        let at = Moment::now();
        let folder = std::fs::metadata(path)
            .ok()
            .filter(|folder| folder.is_dir());
        let known = known
            .flatten()
            .or_else(|| self.remembered.listings.get(path).cloned());
        let stamp = folder.map(|folder| Stamp::of_input(path, &folder));
        let entries = stamp.map(|stamp| match known {
            Some(known) if known.match_stamp(stamp) => known,
            _ => Arc::new(Entries::read(path, stamp, at)),
        });
        lock(&self.folders).insert(path.to_owned(), entries.clone());
        entries
    }

    fn hash(&self, path: &str, seen: Seen) -> State {
        let stamp = if seen.is_racy() { None } else { seen.stamp };
        if let Some(&(_, digest)) = self
            .remembered
            .hashes
            .get(path)
            .filter(|old| Some(old.0) == stamp)
        {
            return State::Content(digest);
        }
        let large = stamp.filter(|stamp| stamp.size >= LARGE);
        let key = large.map(|stamp| Key::new("hash").with(path).with_value(&stamp).finish());
        if let Some(digest) = key.and_then(|key| self.state.get(&HASHES, key)) {
            return State::Content(digest);
        }
        // Reading a pipe or another device would take its data away from the compiler.
        if path != "/dev/null" && !std::fs::metadata(path).is_ok_and(|file| file.is_file()) {
            return State::File;
        }
        let Ok(digest) = Digest::of_file(path) else {
            return State::File;
        };
        if let Some(key) = key {
            self.state.put(&HASHES, key, &digest);
        }
        State::Content(digest)
    }

    /// Looks again, and says whether the path has surely been as it is ever `since`.
    pub fn refresh(&self, path: &str, since: Moment) -> bool {
        let mut new = Seen::look(path);
        let is_old_enough = new.stamp.is_none_or(|stamp| stamp.is_before(since));
        let Some(old) = lock(&self.seen).get(path).copied() else {
            lock(&self.seen).entry(path.to_owned()).or_insert(new);
            return is_old_enough;
        };
        let was_read = matches!(old.state, State::Content(_));
        let mut is_same = (old.kind(), old.stamp) == (new.kind(), new.stamp);
        if is_same && old.is_racy() && was_read {
            // A second edit within one tick of the clock leaves the stamp as it was.
            new.state = self.hash(path, new);
            is_same = new.state == old.state;
        }
        if !is_same {
            new.moved = true;
            lock(&self.seen).insert(path.to_owned(), new);
            return false;
        }
        if old.at.instant > since.instant {
            // It was first seen too late. Another job may have seen it change, and a file that has
            // gone has no stamp to tell when.
            return is_old_enough && !old.moved;
        }
        if old.is_racy() && !was_read {
            // Nothing would show such a second edit, unless the tick had passed by `since`.
            return is_old_enough;
        }
        true
    }

    /// Forgets a path that this build has just written.
    pub fn forget(&self, path: &str) {
        lock(&self.seen).remove(path);
        let mut folders = lock(&self.folders);
        for (slash, _) in path.match_indices('/') {
            folders.remove(&path[..slash]);
            folders.remove(&format!("{}/.", &path[..slash]));
        }
    }

    /// The files whose content has been asked for.
    pub fn read(&self) -> Vec<String> {
        let seen = lock(&self.seen);
        let read = seen
            .iter()
            .filter(|(_, seen)| matches!(seen.state, State::Content(_)));
        read.map(|(path, _)| path.clone()).collect()
    }

    /// What it was given.
    pub fn remembered(&self) -> &Remembered {
        &self.remembered
    }

    /// Whether [`Files::to_remember`] would give anything that was not remembered already.
    pub fn has_news(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let Remembered { hashes, listings } = &self.remembered;
        for (path, seen) in lock(&self.seen).iter() {
            if seen
                .lasting()
                .is_some_and(|hash| hashes.get(path) != Some(&hash))
                && is_wanted(path)
            {
                return true;
            }
        }
        for (path, entries) in lock(&self.folders).iter() {
            let Some(entries) = entries.as_ref().filter(|it| it.are_lasting()) else {
                continue;
            };
            if listings
                .get(path)
                .is_none_or(|old| !Arc::ptr_eq(old, entries))
                && is_wanted(path)
            {
                return true;
            }
        }
        false
    }

    /// What is worth keeping of these paths for the next build.
    pub fn to_remember(&self, is_wanted: impl Fn(&str) -> bool) -> Remembered {
        let mut kept = Remembered::default();
        for (path, seen) in lock(&self.seen).iter().filter(|(path, _)| is_wanted(path)) {
            kept.hashes
                .extend(seen.lasting().map(|hash| (path.clone(), hash)));
        }
        for (path, entries) in lock(&self.folders)
            .iter()
            .filter(|(path, _)| is_wanted(path))
        {
            let entries = entries.clone().filter(|entries| entries.are_lasting());
            kept.listings
                .extend(entries.map(|entries| (path.clone(), entries)));
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_left_alone_counts_as_steady() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files::new(LocalState::default(), Remembered::default());
        let [kept, edited, born, removed] = ["kept", "edited", "born", "removed"]
            .map(|name| format!("{}/{name}", folder.path().display()));
        for path in [&kept, &edited, &removed] {
            std::fs::write(path, "1").unwrap();
            assert_eq!(files.digest(path), Some(Digest::of(b"1")));
        }
        let start = Moment::now();
        std::fs::write(&edited, "2").unwrap();
        std::fs::write(&born, "2").unwrap();
        std::fs::remove_file(&removed).unwrap();

        // A second job that began at the same time must hear of the changes too.
        for _ in 0..2 {
            let steady = [&kept, &edited, &born, &removed].map(|path| files.refresh(path, start));
            assert_eq!(steady, [true, false, false, false]);
        }
        assert_eq!(files.digest(&edited), Some(Digest::of(b"2")));
        assert!(files.refresh(&edited, Moment::now()));
    }
}

//! Prints the journals of a running build as they grow, and sleeps in between.

mod find;
mod follow;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hipkiln_engine::Error;
use rustix::event::{PollFd, PollFlags, poll};

use self::find::Finder;
pub use self::find::cargo_folder;
use self::follow::Follower;

/// Follows one journal, or all those below a cargo target folder.
pub struct Watcher {
    finder: Finder,
    followers: BTreeMap<PathBuf, Follower>,
}

impl Watcher {
    /// Prints what the builds that are still running have done so far. `root` need not exist yet.
    pub fn start(root: &Path) -> anyhow::Result<Watcher> {
        let metadata = root.metadata();
        if metadata.is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            let cause = format!(
                "cannot watch {}, as it is neither a folder nor a plain file; name a cargo target \
                 folder or a journal",
                root.display()
            );
            return Err(Error::Usage(cause).into());
        }
        let mut finder = Finder::new(root)?;
        let mut followers = BTreeMap::new();
        for path in finder.all()? {
            if let Some(mut follower) = open(&path)? {
                follower.catch_up()?;
                follower.end_dead_builds()?;
                followers.insert(path, follower);
            }
        }
        Ok(Watcher { finder, followers })
    }

    /// Whether anything has been printed of a build.
    pub fn has_shown_a_build(&self) -> bool {
        self.followers.values().any(Follower::has_shown_a_build)
    }

    /// Whether every build that has begun has also ended.
    pub fn is_idle(&self) -> bool {
        self.followers.values().all(Follower::is_idle)
    }

    /// Sleeps until a journal changes or a build dies, and prints what has happened.
    pub fn show_next(&mut self) -> anyhow::Result<()> {
        self.sleep()?;
        for path in self.finder.changed()? {
            self.advance(&path)?;
        }
        for follower in self.followers.values_mut() {
            follower.end_dead_builds()?;
        }
        Ok(())
    }

    fn sleep(&self) -> io::Result<()> {
        let mut awaited = vec![PollFd::new(self.finder.inotify(), PollFlags::IN)];
        for pidfd in self.followers.values().flat_map(Follower::pidfds) {
            awaited.push(PollFd::new(pidfd, PollFlags::IN));
        }
        rustix::io::retry_on_intr(|| poll(&mut awaited, None))?;
        Ok(())
    }

    fn advance(&mut self, path: &Path) -> anyhow::Result<()> {
        if self.followers.get(path).is_none_or(Follower::is_replaced) {
            let Some(fresh) = open(path)? else {
                return Ok(());
            };
            if let Some(mut replaced) = self.followers.insert(path.into(), fresh) {
                replaced.advance()?;
            }
        }
        if let Some(follower) = self.followers.get_mut(path) {
            follower.advance()?;
        }
        Ok(())
    }
}

/// Gives nothing if the journal has gone again.
fn open(path: &Path) -> anyhow::Result<Option<Follower>> {
    match Follower::open(path) {
        Ok(follower) => Ok(Some(follower)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

//! `hipkiln watch`: follows the kernels of a running cargo build.

mod find;
mod follow;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::Context;
use hipkiln_engine::Error;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::find::Finder;
use self::follow::Follower;
use hipkiln_io::output::tell;

#[derive(clap::Args)]
pub struct Args {
    /// A cargo target folder, or a file named by HIPKILN_JOURNAL [default: this package's target folder]
    #[arg(value_name = "PATH")]
    path: Option<PathBuf>,
    /// End once a build has been shown and none is running
    #[arg(long)]
    once: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let root = args.path.map_or_else(find::cargo_folder, Ok)?;
    if root
        .metadata()
        .is_ok_and(|found| !found.is_file() && !found.is_dir())
    {
        let cause = format!(
            "cannot watch {}, as it is neither a folder nor a plain file; name a cargo target \
             folder or a journal",
            root.display()
        );
        return Err(Error::Usage(cause).into());
    }
    let mut finder = Finder::new(&root)?;
    let mut followers = BTreeMap::new();
    for path in finder.all()? {
        if let Some(mut follower) = open(&path)? {
            follower.catch_up()?;
            followers.insert(path, follower);
        }
    }
    let missing = if root.exists() {
        ""
    } else {
        ", which does not exist yet"
    };
    tell(format_args!(
        "hipkiln: watching {}{missing}",
        root.display()
    ));
    loop {
        for follower in followers.values_mut() {
            follower
                .gone()
                .into_iter()
                .try_for_each(|pid| follower.bury(pid))?;
        }
        let idle = followers
            .values()
            .all(|follower| follower.running.is_empty());
        if args.once && idle && followers.values().any(|follower| follower.shown) {
            return Ok(());
        }
        let deaths = followers
            .values()
            .flat_map(|follower| follower.running.values().flatten());
        let awaited = deaths
            .chain([&finder.inotify])
            .map(|fd| PollFd::new(fd, PollFlags::IN));
        let mut awaited: Vec<PollFd> = awaited.collect();
        rustix::io::retry_on_intr(|| poll(&mut awaited, None))?;

        for path in finder.changed()? {
            if followers.get(&path).is_none_or(Follower::is_replaced) {
                let Some(fresh) = open(&path)? else { continue };
                if let Some(mut old) = followers.insert(path.clone(), fresh) {
                    old.advance()?;
                }
            }
            followers
                .get_mut(&path)
                .map(Follower::advance)
                .transpose()?;
        }
    }
}

/// Nothing if the journal has gone again.
fn open(path: &std::path::Path) -> anyhow::Result<Option<Follower>> {
    match Follower::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened
            .map(Some)
            .with_context(|| format!("cannot read {}", path.display())),
    }
}

fn is_readable(fd: &OwnedFd) -> bool {
    poll(
        &mut [PollFd::new(fd, PollFlags::IN)],
        Some(&Timespec::default()),
    ) == Ok(1)
}

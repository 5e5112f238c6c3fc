//! What is remembered of the names in a folder.

use serde::{Deserialize, Serialize};

use super::stamp::{Moment, Stamp};
use super::text::words::word_hash;
use crate::base::digest::Digest;
use crate::base::listing::Listing;

/// A listing in the short form in which it is remembered.
#[derive(Serialize, Deserialize)]
pub struct Entries {
    /// The sorted hashes of the names, or `None` if the folder cannot be listed. A collision only
    /// makes an absent name look possible, and the file system is then asked about it.
    hashes: Option<Vec<u32>>,
    /// Stands for all the names, exactly.
    pub(super) digest: Digest,
    /// `None` if the folder was so new that a further entry could have left its stamp as it was.
    stamp: Option<Stamp>,
}

impl Entries {
    /// Lists a folder that had this stamp `at` some moment before.
    pub(super) fn read(path: &str, stamp: Stamp, at: Moment) -> Entries {
        let listing = Listing::read(path.as_ref()).ok();
        let hashes = listing.as_ref().map(|listing| {
            let names = listing.0.keys().filter_map(|name| name.to_str());
            let mut hashes: Vec<u32> = names.filter_map(Entries::hash).collect();
            hashes.sort_unstable();
            hashes
        });
        Entries {
            hashes,
            digest: listing.unwrap_or_default().digest(),
            stamp: stamp.is_before(at).then_some(stamp),
        }
    }

    /// Whether these are surely the entries of a folder that has this stamp now.
    pub(super) fn match_stamp(&self, stamp: Stamp) -> bool {
        self.stamp == Some(stamp)
    }

    /// Whether another process could rely on them. One that cannot list a folder may lack a right.
    pub(super) fn are_lasting(&self) -> bool {
        self.stamp.is_some() && self.hashes.is_some()
    }

    pub fn hashes(&self) -> Option<&[u32]> {
        self.hashes.as_deref()
    }

    /// `None` if no listing can tell whether this name is there. Some file systems ignore case.
    pub fn hash(name: &str) -> Option<u32> {
        let can_list = name.is_ascii() && !["", ".", ".."].contains(&name);
        can_list.then(|| word_hash(name.bytes().map(|byte| byte.to_ascii_lowercase())))
    }

    pub fn may_hold(&self, name: &str) -> bool {
        match (&self.hashes, Entries::hash(name)) {
            (Some(hashes), Some(hash)) => hashes.binary_search(&hash).is_ok(),
            _ => true,
        }
    }
}

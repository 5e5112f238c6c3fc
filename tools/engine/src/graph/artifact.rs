//! A job's result, as the rest of the build sees it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;
use crate::base::scratch;
use crate::inputs::Snapshot;
use crate::store::Entry;

pub struct Artifact {
    /// The hash of the output.
    pub digest: Digest,
    pub content: Content,
    /// What the job printed.
    pub text: String,
    pub snapshot: Arc<Snapshot>,
    /// Present if the result is in the store.
    pub receipt: Option<Receipt>,
    /// For a hit in the store, the CPU time that it once took to make.
    pub saved_seconds: f32,
    /// An estimate of the part of a plain compile that its front end takes.
    pub front_end_seconds: f32,
    /// Why it was not stored.
    pub uncacheable: Option<String>,
}

/// Where an output is.
pub enum Content {
    Bytes(Vec<u8>),
    /// In a file, for other jobs to read. One in the scratch folder goes with its owner.
    File {
        path: String,
        _owner: Option<scratch::Files>,
    },
    /// In the store, from which it is fetched only if a job that reads it has to run.
    InStore,
    /// In the user's output folder, where an earlier build left it.
    Delivered,
    /// There is none, as this is a helper that failed a guard. The text says why.
    Refused,
}

/// Says for which key and dependencies an output is right.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub key: Digest,
    pub dependencies: Digest,
    pub output: Digest,
    /// A short hash of the folders to which it is tied, if it is.
    pub place: Option<u64>,
}

impl Receipt {
    pub(crate) fn of(key: Digest, entry: &Entry) -> Receipt {
        Receipt {
            key,
            dependencies: entry.dependencies,
            output: entry.output.unwrap_or_default(),
            place: entry.place.map(Digest::short),
        }
    }
}

impl Artifact {
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn path(&self) -> Option<&str> {
        match &self.content {
            Content::File { path, .. } => Some(path),
            _ => None,
        }
    }
}

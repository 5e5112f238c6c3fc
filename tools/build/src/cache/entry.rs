//! What is remembered of a job.

use hipkiln_jobs::Cost;
use serde::{Deserialize, Serialize};

use super::Cache;
use crate::Result;
use crate::digest::Digest;

/// How many states of its headers a job is remembered in.
const OUTCOMES: usize = 8;

/// What a job gave while `facts` held.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// A blob of [`crate::inputs::Facts`].
    pub facts: Digest,
    pub output: Digest,
    /// What the job printed.
    pub text: String,
    pub spent: Spent,
}

/// The stored form of a cost.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Spent {
    pub wall_seconds: f32,
    pub cpu_seconds: f32,
    pub peak_rss_bytes: u64,
}

impl From<Cost> for Spent {
    fn from(cost: Cost) -> Spent {
        Spent {
            wall_seconds: cost.wall_seconds as f32,
            cpu_seconds: cost.cpu_seconds as f32,
            peak_rss_bytes: cost.peak_rss_bytes,
        }
    }
}

impl Cache {
    /// The newest first.
    pub(crate) fn outcomes(&self, key: Digest) -> Vec<Outcome> {
        self.record(key).unwrap_or_default()
    }

    /// Two builds that do this at once may lose one outcome, which is then a miss.
    pub(crate) fn put_outcome(&self, key: Digest, outcome: &Outcome) -> Result<()> {
        let older = self.outcomes(key);
        let older = older.iter().filter(|old| old.facts != outcome.facts);
        self.put_record(key, &[outcome].into_iter().chain(older).take(OUTCOMES).collect::<Vec<_>>())
    }
}

//! The Slurm allocation of a build, and the folders that its nodes must share.

use std::path::Path;

use hipkiln_jobs::Allocation;
use tempfile::TempPath;

use super::Engine;
use crate::error::Doing;
use crate::paths::{self, parent};
use crate::{Error, Result};

pub(crate) struct Cluster {
    pub allocation: Allocation,
    /// A new name in the cache, by which a node shows that it has the same one.
    _mark: TempPath,
}

impl Cluster {
    /// `program` is the `hipkiln` binary.
    pub fn new(engine: &Engine, program: &Path) -> Result<Cluster> {
        let mut allocation =
            Allocation::current(program.into(), "serve-node").ok_or_else(|| {
                Error::Usage(
                    "--slurm needs an allocation, but SLURM_JOB_ID and SLURM_JOB_NODELIST are not \
                 both set; run it under salloc or sbatch"
                        .into(),
                )
            })?;
        let folder = engine.cache.temporaries();
        let mark = tempfile::NamedTempFile::new_in(&folder).doing("write to", &folder)?;
        let (out, cache) = (parent(&engine.scratch), engine.cache.folder().display());
        allocation.require(engine.scratch.clone(), format!("the output folder {out}"));
        allocation.require(paths::text(mark.path())?, format!("the cache {cache}"));
        Ok(Cluster { allocation, _mark: mark.into_temp_path() })
    }
}

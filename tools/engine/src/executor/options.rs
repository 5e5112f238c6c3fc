//! The switches of a build, and the variables that set them at every entry point.

use crate::base::variables::Variables;
use crate::error::{Error, Result};

pub struct Options {
    /// The folder or file whose history of costs applies.
    pub project: String,
    pub use_pch: bool,
    /// The share of hits and shortened compiles that are also compiled plainly.
    pub verify: f64,
    /// The memory to expect of a job with no history, where its siblings ran in other processes.
    pub assumed_memory: Option<u64>,
    /// Only probes run, and the jobs that are released one by one.
    pub dry_run: bool,
    /// The `hipkiln` binary, if jobs are to run on Slurm's nodes.
    pub slurm: Option<std::path::PathBuf>,
}

impl Options {
    /// `verify` overrides its variable.
    pub fn new(variables: &Variables, project: &str, verify: Option<f64>) -> Result<Options> {
        let (name, text) = match verify {
            Some(share) => ("the share to verify", share.to_string()),
            None => (
                "HIPKILN_VERIFY",
                variables.get("HIPKILN_VERIFY").unwrap_or("0").into(),
            ),
        };
        let Some(verify) = text
            .trim()
            .parse()
            .ok()
            .filter(|share| (0.0..=1.0).contains(share))
        else {
            return Err(Error::Usage(format!(
                "{name} is `{text}`; give a share from 0 to 1, such as 0.05"
            )));
        };
        Ok(Options {
            project: project.into(),
            use_pch: variables.switch("HIPKILN_PCH")?.unwrap_or(true),
            verify,
            assumed_memory: None,
            dry_run: false,
            slurm: None,
        })
    }
}

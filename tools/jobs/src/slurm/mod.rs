//! The nodes of a Slurm allocation, as another place for a queue's commands to run.
//!
//! Starting a step costs as much as a small compile, so each node gets a single one: a server that
//! runs command after command. The tasks themselves stay in this process. A node that is cut off
//! can therefore do no more than finish the commands that it has.

mod nodes;
mod server;
mod step;
mod wire;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, io};

pub(crate) use self::nodes::{NodeEvent, Nodes, Placement};
pub use self::server::serve;
pub(crate) use self::step::Channel;
use crate::Error;

/// What a step would inherit: a jobserver that is out of its reach, the shape of other steps, and
/// redirections of the standard streams, which carry the step's requests and replies.
const NOT_FORWARDED: [&str; 22] = [
    "MAKEFLAGS",
    "MFLAGS",
    "MAKELEVEL",
    "CARGO_MAKEFLAGS",
    crate::jobserver::FIFO_VARIABLE,
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_",
    "SRUN_CPUS_PER_",
    "SLURM_TRES_PER_",
    "SLURM_CPU_BIND",
    "SLURM_GPU",
    "SLURM_DIST",
    "SLURM_HOSTFILE",
    "SLURM_EXCLUSIVE",
    "SLURM_EXACT",
    "SLURM_LABELIO",
    "SLURM_STD",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
    "SLURM_UNBUFFEREDIO",
];

/// The Slurm allocation that this process is in. See [`Pool::run_on`](crate::Pool::run_on).
#[derive(Debug)]
pub struct Allocation {
    server: (PathBuf, String),
    shared: Vec<(String, String)>,
}

impl Allocation {
    /// The allocation, if there is one. On its nodes, `program argument` must call [`serve`].
    pub fn current(program: PathBuf, argument: &str) -> Option<Allocation> {
        let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
        let inside = ["SLURM_JOB_ID", "SLURM_JOB_NODELIST"].iter().all(is_set);
        inside.then(|| Allocation {
            server: (program, argument.into()),
            shared: Vec::new(),
        })
    }

    /// Leaves out any node that does not see `path`, which messages call `what`.
    ///
    /// Only a name that nothing else has had proves that a folder is shared.
    pub fn require(&mut self, path: String, what: String) {
        self.shared.push((path, what));
    }

    fn names(&self) -> Result<Vec<String>, Error> {
        let mut scontrol = Command::new("scontrol");
        let listed = scontrol
            .args(["show", "hostnames"])
            .stdin(Stdio::null())
            .output();
        let listed = listed.map_err(|error| Error::Slurm(cannot_run("scontrol", &error)))?;
        let names: Vec<String> = String::from_utf8_lossy(&listed.stdout)
            .split_whitespace()
            .map(Into::into)
            .collect();
        if names.is_empty() || !listed.status.success() {
            let said = String::from_utf8_lossy(&listed.stderr);
            return Err(Error::Slurm(format!(
                "scontrol cannot list the nodes in SLURM_JOB_NODELIST: {}",
                said.trim_end()
            )));
        }
        Ok(names)
    }

    /// Starts the server on `node`, with all the CPUs and memory that the allocation has there.
    fn srun(&self, node: &str) -> Command {
        let mut srun = Command::new("srun");
        srun.args([
            "--nodes=1",
            "--ntasks=1",
            &format!("--nodelist={node}"),
            "--job-name=hipkiln",
        ]);
        // The caller may itself be a step, as in `srun --pty bash`, and hold every CPU.
        srun.args([
            "--overlap",
            "--whole",
            "--cpu-bind=none",
            "--gres=none",
            "--mpi=none",
        ]);
        srun.args(["--export=ALL", "--quiet", "--immediate=120"]);
        srun.arg(&self.server.0).arg(&self.server.1);
        for (name, _) in env::vars_os() {
            if NOT_FORWARDED
                .iter()
                .any(|start| name.to_string_lossy().starts_with(start))
            {
                srun.env_remove(name);
            }
        }
        srun
    }
}

fn cannot_run(program: &str, error: &io::Error) -> String {
    format!("cannot run {program}: {error}; put Slurm's commands on PATH")
}

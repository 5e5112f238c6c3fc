//! Job and memory limits: through the command, and through `hipkiln-jobs` as a library.

mod budget;
mod jobserver;
mod memory;
mod nested;
mod peers;
mod processes;
mod waits;

mod full {
    mod slurm;
}

use std::process::Command;

use hipkiln_jobs::{Options, Pool};

fn pool(jobs: usize, memory: u64) -> Pool {
    let mut options = Options::default();
    options.jobs = Some(jobs);
    options.memory = Some(memory);
    Pool::new(options).unwrap()
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

//! The workloads' commands, with Python writing their inputs and reading their outputs.

mod hamming;

mod full {
    mod ecal;
    mod registers;
    mod scale_fit;
}

use std::process::Command;

use hipkiln_tests::{Project, Run, deps, repo};

/// A project in which to run one workload. `data` in it leads to the reference data.
struct Workload {
    name: &'static str,
    project: Project,
    /// Python that every script starts with.
    prelude: &'static str,
}

impl Workload {
    fn new(name: &'static str, prelude: &'static str) -> Workload {
        let project = Project::default();
        let data = repo().join("tests/data").join(name);
        std::os::unix::fs::symlink(data, project.path("data")).unwrap();
        Workload {
            name,
            project,
            prelude,
        }
    }

    #[track_caller]
    fn python(&self, script: &str) {
        let mut python = self.project.command(deps().join("python/bin/python"));
        let script = format!("import gzip, json, numpy as np\n{}\n{script}", self.prelude);
        python.arg("-c").arg(script).run().ok();
    }

    /// Completes a command that starts `hipkiln`.
    fn command(&self, mut hipkiln: Command, arguments: &str) -> Command {
        hipkiln.current_dir(self.project.path(""));
        hipkiln.arg(self.name).args(arguments.split_whitespace());
        hipkiln
    }

    fn on_host(&self, arguments: &str) -> Command {
        self.project
            .hipkiln(&format!("{} {arguments} --backend host", self.name))
    }
}

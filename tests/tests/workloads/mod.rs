//! The workloads' commands, with Python writing their inputs and reading their outputs.

mod hamming;

mod full {
    mod ecal;
    mod scale_fit;
}

use std::process::Command;

use hipkiln_object::{CodeObject, bundle};
use hipkiln_tests::{Project, Run, deps, hipkiln, repo};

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

#[test]
fn no_kernel_spills_or_uses_scratch_on_the_nine_targets() {
    let project = Project::default();
    let modules = ["ecal", "hamming", "scale_fit"];
    let mut build = hipkiln();
    build
        .args(["build", "-t", "all,sm_90", "-o"])
        .arg(project.path(""));
    build
        .args(modules.map(|module| repo().join(format!("hip/{module}.hip"))))
        .run()
        .ok();
    for module in modules {
        let file = project.read(format!("{module}.hipfb"));
        let entries = bundle::read(&file).unwrap().into_iter().flatten();
        let codes: Vec<_> = entries
            .map(|entry| CodeObject::parse(&entry.code).unwrap())
            .collect();
        assert_eq!(codes.len(), 9);
        for CodeObject {
            target, kernels, ..
        } in codes
        {
            assert!(!kernels.is_empty());
            for kernel in kernels {
                let spills = kernel
                    .registers
                    .map(|it| (it.scalar_spills, it.vector_spills));
                let found = (kernel.scratch_bytes, spills);
                assert_eq!(
                    found,
                    (Some(0), Some((0, 0))),
                    "{} on {target}",
                    kernel.name
                );
            }
        }
    }
}

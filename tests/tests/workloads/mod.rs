//! The workloads' commands, with Python writing their inputs and reading their outputs.

mod ecal;
mod hamming;
mod scale_fit;

use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_object::{CodeObject, bundle};
use hipkiln_tests::{command, deps, hipkiln, repo};

use crate::passes;

/// An empty folder in which to run one workload. `data` in it leads to the reference data.
struct Bench {
    workload: &'static str,
    folder: tempfile::TempDir,
    /// Python that every script starts with.
    prelude: &'static str,
}

impl Bench {
    fn new(workload: &'static str, prelude: &'static str) -> Bench {
        let bench = Bench {
            workload,
            folder: tempfile::tempdir().unwrap(),
            prelude,
        };
        let data = repo().join("tests/data").join(workload);
        std::os::unix::fs::symlink(data, bench.path("data")).unwrap();
        bench
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    fn python(&self, script: &str) {
        let mut python = command(deps().join("python/bin/python"));
        let script = format!("import gzip, json, numpy as np\n{}\n{script}", self.prelude);
        passes(python.current_dir(&self.folder).arg("-c").arg(script), &[]);
    }

    /// Completes a command that starts `hipkiln`.
    fn run(&self, mut hipkiln: Command, arguments: &str) -> Command {
        hipkiln
            .current_dir(&self.folder)
            .arg(self.workload)
            .args(arguments.split_whitespace());
        hipkiln
    }

    fn on_host(&self, arguments: &str) -> Command {
        self.run(hipkiln(), &format!("{arguments} --backend host"))
    }
}

#[test]
fn no_kernel_spills_or_uses_scratch_on_the_nine_targets() {
    let (out, modules) = (
        tempfile::tempdir().unwrap(),
        ["ecal", "hamming", "scale_fit"],
    );
    let mut build = hipkiln();
    build
        .args(["build", "-t", "all,sm_90", "-o"])
        .arg(out.path());
    passes(
        build.args(modules.map(|module| repo().join(format!("hip/{module}.hip")))),
        &[],
    );
    for module in modules {
        let file = std::fs::read(out.path().join(format!("{module}.hipfb"))).unwrap();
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

//! The workloads' kernels fit their registers on every GPU.

use hipkiln_object::{CodeObject, bundle};
use hipkiln_tests::{Project, Run, hipkiln, repo};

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

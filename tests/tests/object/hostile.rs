//! The readers of built files, given damaged copies of real ones.

use hipkiln_hostile::check;
use hipkiln_object::library::{
    Archive, ArchiveEntry, Contents, Limit, limit_of, write_archive, write_limits,
};
use hipkiln_object::{CodeObject, Target, TargetPattern, bundle};
use hipkiln_tests::{CLANG, Project};

const SOURCE: &str = "#include <hip/hip_runtime.h>\n__device__ int total;\n\
    __global__ void k(float *x, int n) { __shared__ int s; s = n; __syncthreads(); total = *x * s; }\n";

#[test]
fn hostile_metadata() {
    let project = Project::with(&[("k.hip", SOURCE)]);
    project.build("k.hip -t gfx90a:xnack-,sm_90,host -o .");
    project.sh("strip k/host.co").ok();
    let samples = ["gfx90a-xnack-", "sm_90", "host"].map(|t| project.read(format!("k/{t}.co")));
    // The header's flags say gfx1100, and still a mode of xnack.
    let mut contradictory = samples[0].clone();
    contradictory[48] = 0x41;
    assert_eq!(
        CodeObject::parse(&contradictory)
            .unwrap()
            .target
            .to_string(),
        "gfx1100"
    );
    check(&samples, |bytes| {
        let Ok(code) = CodeObject::parse(bytes) else {
            return false;
        };
        // The runtime searches these lists, and shows the target as a cure.
        assert!(code.kernels.is_sorted_by_key(|kernel| &kernel.name));
        assert!(code.globals.is_sorted_by_key(|global| &global.name));
        assert_eq!(code.target.to_string().parse(), Ok(code.target));
        code.kernels.len() == 1
    });
}

#[test]
fn hostile_bundles() {
    let project = Project::with(&[("k.hip", "__attribute__((device, used)) int variable = 1;\n")]);
    let line = format!("{CLANG} -nogpuinc --offload-arch=gfx90a --offload-arch=gfx1100 -c k.hip");
    let samples = [
        "--cuda-device-only",
        "--cuda-device-only --offload-compress",
        "",
    ]
    .map(|flags| {
        project.sh(&format!("{line} {flags} -o out")).ok();
        project.read("out")
    });
    check(&samples, |bytes| {
        let Ok(bundles) = bundle::read(bytes) else {
            return false;
        };
        for entries in &bundles {
            let objects: Vec<_> = entries
                .iter()
                .map(|entry| (entry.target, &*entry.code))
                .collect();
            assert_eq!(
                &bundle::read(&bundle::write(&objects)).unwrap().concat(),
                entries
            );
        }
        bundles.concat().len() == 2
    });
}

#[test]
fn hostile_libraries() {
    let mut archive = Vec::new();
    write_archive(
        &mut archive,
        ["a", "b"].map(|name| Ok((name, name.repeat(99).into()))),
    )
    .unwrap();
    let label = ArchiveEntry {
        target: Target::Host,
        len: archive.len() as u64,
        file: "f".into(),
    };
    let contents = Contents {
        folder: String::new(),
        archives: vec![label],
    };
    check(&[[contents.to_bytes(), archive].concat()], |bytes| {
        let Ok((contents, rest)) = Contents::parse(bytes) else {
            return false;
        };
        assert_eq!(Contents::parse(&contents.to_bytes()).unwrap().0, contents);
        let Ok(archive) = Archive::parse(rest) else {
            return false;
        };
        let names = archive.names().take(4).flatten();
        names
            .filter(|name| matches!(archive.module(name), Ok(Some(_))))
            .count()
            == 2
    });
}

#[test]
fn hostile_limits() {
    let limit = Limit {
        patterns: &[TargetPattern::parse("gfx9*").unwrap()],
        modules: vec!["a", "b"],
    };
    check(&[write_limits(&[limit])], |bytes| {
        limit_of(bytes, "b").is_ok_and(|patterns| patterns.is_some())
    });
}

//! `hipkiln run` reaches compilers that a build starts by their full paths.

use hipkiln_tests::deps;
use hipkiln_tests::project::Toolchain;

use crate::without_hip;

const SOURCE: &str = "__global__ void k(int *x) { *x = 1; }\n";
const MAKEFILE: &str = "all: k.o plain.o
k.o: ; $(CLANG) $(QUICK) -O3 --offload-arch=gfx908,gfx90a -cuid=1 -c k.hip
plain.o: ; $(CLANG) -c plain.cpp
";

#[test]
fn clang_is_reached_under_spack_or_on_request_and_nothing_else_is_touched() {
    for toolchain in Toolchain::ALL {
        let files =
            [("k.hip", SOURCE), ("plain.cpp", "int f() { return 1; }"), ("Makefile", MAKEFILE)];
        let project = without_hip(&files).on(toolchain);
        project.program("spack", "#!/bin/sh\nunset LD_PRELOAD PYTHONPATH\nexec make -B\n");
        project.sh("make && mv k.o expected.o").ok();

        let ran = project.sh("hipkiln run -- ./spack").says(0, &["1 HIP compile: 0 hits"]);
        assert!(project.read("k.o") == project.read("expected.o") && !ran.err.contains("ld.so"));
        project.sh("hipkiln run --intercept -- make -B").says(0, &["1 HIP compile: 1 hit"]);
        let only = "hipkiln run -t gfx90a --only-targets -- ./spack";
        let ran = project.sh(only).says(0, &["dropped: gfx908", "dropping saved"]);
        assert_eq!(ran.report["bypassed"], 0);
        for line in ["hipkiln run --intercept=false -- ./spack", "hipkiln run -- make -B"] {
            assert_eq!(project.sh(line).ok().report["compiles"]["hits"], 0);
        }
        project.write("k.hip", "no code");
        project.sh("hipkiln run -- ./spack").says(2, &["k.hip:1:1: error", "1 failed"]);
    }
}

#[test]
fn hipcc_is_reached_through_the_clang_that_it_starts() {
    let mut project = without_hip(&[("k.cpp", SOURCE)]);
    let hipcc = deps().join("hipcc").display().to_string();
    project.env.extend([
        ("HIP_CLANG_PATH", format!("{hipcc}/clang")),
        ("PERL5LIB", format!("{hipcc}/usr/bin")),
        ("HIP_PLATFORM", "amd".into()),
    ]);
    let line = format!("{hipcc}/usr/bin/hipcc $QUICK --offload-arch=gfx90a -cuid=1 -c k.cpp");
    project.sh(&format!("{line} -o plain.o")).ok();
    // Behind the launcher, it must not be taken a second time.
    for (start, hits) in [("", "0 hits"), ("", "1 hit"), ("hipkiln cc", "0 hits")] {
        let run = format!("hipkiln run --intercept -- {start} {line} && cmp k.o plain.o");
        project.sh(&run).says(0, &[&format!("1 HIP compile: {hits}")]);
    }
    let passed =
        project.sh(&format!("hipkiln run --intercept -- hipkiln cc {line} -save-temps")).ok();
    assert_eq!(passed.report["passed"], serde_json::json!([{"reason": "-save-temps", "count": 1}]));
}

//! The Spack recipe on a release, with what Spack would set up around it, but without Spack.

use std::thread;
use std::time::Duration;

use hipkiln_tests::{Fifo, Project, wait_until};

use super::site::{self, assert_works, offline, user};

/// One prefix for each part, and the variables of Spack's `hip` and `rust` packages.
const ENVIRONMENT: &str = r#"opt=$(realpath ../opt)
export ROCM_PATH=$opt/hip HIP_CLANG_PATH=$opt/llvm/bin HIP_PLATFORM=amd HIP_COMPILER=clang
export {HIP_,}DEVICE_LIB_PATH=$opt/llvm/amdgcn/bitcode LLVM_PATH=$opt/llvm HCC_AMDGPU_TARGET=gfx906,gfx908
export HIPCC_COMPILE_FLAGS_APPEND="--rocm-path=$opt/hip -isystem $opt/core/include"
export CARGO_HOME=$PWD/../stage-cargo MAKEFLAGS=" -j3 --jobserver-auth=fifo:$(realpath ../fifo)"
spack() {
    "$DEPS/python/bin/python" -I "$REPO/tests/tests/install/full/spack.py" \
        "$SITE/dist/spack_repo/hipkiln/packages/hipkiln/package.py" "$opt/hipkiln" "$@"
}
"#;

/// A project with those prefixes, and Spack's end of the jobserver, which is empty.
fn prefixes() -> (Project, Fifo) {
    let mut project = user();
    let gate = r#"case "$*" in *-fcuda-is-device*gated.cpp*)
        echo + >>"$STAND_IN_LOG"; for _ in {1..600}; do [ -e "$STAND_IN_LOG.go" ] || sleep 0.1; done
    esac"#;
    project.around_clang(gate, "");
    let layout = r#"set -e; mkdir -p ../opt/{hip,llvm/bin,core/include}; cd ../opt
        ln -s "$DEPS"/rocm/{include,share} hip; ln -s "$DEPS/rocm/amdgcn" llvm
        cp "$HIPKILN_CLANG" llvm/bin/clang++"#;
    project.sh(layout).ok();
    let fifo = Fifo::new(&project);
    (project, fifo)
}

#[test]
fn the_recipe_installs_a_hipkiln_that_serves_another_package() {
    let _site = site::enter();
    let (project, fifo) = prefixes();
    fifo.give("++");
    let install = format!("{ENVIRONMENT}cd \"$SITE/$NAME\"; spack gfx90a:xnack-,gfx1100 install");
    let ran = offline(&project, &install).says(0, &["external jobserver"]);
    assert_eq!(fifo.take().len(), 2);
    let mut targets: Vec<_> = ran
        .jobs()
        .iter()
        .map(|job| job["target"].as_str().unwrap())
        .collect();
    targets.sort();
    targets.dedup();
    assert_eq!(targets, ["gfx1100", "gfx90a:xnack-", "host"]);
    for part in ["opt/llvm/bin/clang++", "opt/hip", "opt/llvm/amdgcn/bitcode"] {
        assert!(
            ran.out.contains(part),
            "doctor did not find {part}:\n{}",
            ran.out
        );
    }
    for file in ["man/man1/hipkiln.1", "zsh/site-functions/_hipkiln"] {
        assert!(
            project
                .text(format!("../opt/hipkiln/share/{file}"))
                .contains("doctor"),
            "{file}"
        );
    }
    assert_works(&project, "../opt/hipkiln/bin/hipkiln");

    // `~rocm` needs no ROCm, whatever targets the user's shell names.
    let bare = "GPU_TARGETS=gfx90a ROCM_PATH=/none HIP_CLANG_PATH=/none spack '' own";
    let script = format!(
        "{ENVIRONMENT}{bare} $opt/hipkiln/bin/hipkiln doctor >&2
                          {bare} $opt/hipkiln/bin/hipkiln targets"
    );
    assert_eq!(offline(&project, &script).ok().out, "host\n");
    another_package_follows_the_jobserver(&project, fifo);
}

/// One compile has five device passes, and Spack's pool grows and shrinks under it.
fn another_package_follows_the_jobserver(project: &Project, fifo: Fifo) {
    project.write(
        "gated.cpp",
        "#include <hip/hip_runtime.h>\n__global__ void k() {}\n",
    );
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(other CXX)\nadd_library(other gated.cpp)\n\
         target_compile_options(other PRIVATE -xhip --offload-arch=gfx900,gfx906,gfx908,gfx90a,gfx942\n\
         --rocm-path=$ENV{ROCM_PATH} -isystem$ENV{ROCM_PATH}/include)\n",
    );
    let script = format!(
        "{ENVIRONMENT}export PATH=$DEPS/python/bin:$DEPS/peers/bin:$PATH HIPKILN_CACHE=$opt/cache
         CXX=$HIP_CLANG_PATH/clang++ spack '' dependent cmake -B build -GNinja
         spack '' dependent hipkiln run --report ../report.json -- cmake --build build"
    );
    let (ran, seen) = thread::scope(|scope| {
        let build = scope.spawn(|| offline(project, &script));
        let started = |count| {
            wait_until(|| build.is_finished() || project.started() >= count);
            // Time for one too many to start.
            thread::sleep(Duration::from_millis(500));
            project.started()
        };
        let alone = started(1);
        fifo.give("++");
        let seen = [alone, started(3)];
        project.write("../log.go", "");
        // Spack shrinks its pool by keeping what comes back, and the build must finish without.
        let mut kept = 0;
        wait_until(|| {
            kept += fifo.take().len();
            kept >= 2
        });
        (build.join().unwrap(), seen)
    });
    assert_eq!(
        (ran.ok().ran("compile").len(), seen, fifo.take().len()),
        (6, [1, 3], 0)
    );
}

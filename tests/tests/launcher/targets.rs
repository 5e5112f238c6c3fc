//! `hipkiln run -t`, with builds that ignore it, and `--only-targets`.

use hipkiln_tests::{CLANG, DEVICE_VARIABLE, Project, deps, repo};
use serde_json::json;

/// The AMDGPU targets in a file's bundle, sorted.
pub fn targets_in(project: &Project, file: &str) -> Vec<String> {
    let text = project.text(file);
    let is_id = |c: char| c.is_ascii_alphanumeric() || ":+-".contains(c);
    let mut ids: Vec<String> = Vec::new();
    for rest in text.split("-amdgcn-amd-amdhsa--").skip(1) {
        let id = rest.split(|c| !is_id(c)).next().unwrap();
        // The bytes that follow an id are not text, but may look like it.
        let end = id.rfind(['+', '-']).map_or("gfx90a".len(), |sign| sign + 1);
        ids.push(id[..end].into());
    }
    ids.sort();
    ids.dedup();
    ids
}

#[test]
fn the_variable_works_without_a_run() {
    let project = Project::with(&[("k.hip", DEVICE_VARIABLE)]);
    let line =
        format!("hipkiln cc {CLANG} -nogpuinc -nogpulib --offload-arch=gfx908,gfx90a -c k.hip");
    project
        .sh(&format!("HIPKILN_ONLY_TARGETS=gfx90a:xnack- {line}"))
        .ok();
    assert_eq!(targets_in(&project, "k.o"), ["gfx90a:xnack-"]);
    project
        .sh(&format!(
            "HIPKILN_ONLY_TARGETS=gfx90a HIPKILN_DISABLE=1 {line}"
        ))
        .ok();
    assert_eq!(targets_in(&project, "k.o"), ["gfx908", "gfx90a"]);
}

#[test]
fn a_bad_list_is_refused() {
    let project = Project::with(&[("k.hip", DEVICE_VARIABLE)]);
    let line = "hipkiln cc $CLANG -nogpuinc -nogpulib --offload-arch=gfx908,gfx90a -c k.hip";
    project
        .sh(&format!("HIPKILN_ONLY_TARGETS=gxf90a {line}"))
        .says(2, &["HIPKILN_ONLY_TARGETS: "]);
    project
        .sh(&format!("HIPKILN_ONLY_TARGETS=host {line}"))
        .says(2, &["names no AMD GPU"]);
    project
        .sh("hipkiln run --only-targets -- true")
        .says(2, &["--targets"]);
    project
        .sh("hipkiln run -t host --only-targets -- true")
        .says(2, &["needs an AMD GPU"]);
}

mod full {
    use super::*;

    #[test]
    fn a_makefile_with_a_fixed_list_builds_only_the_sites_targets() {
        let makefile = "all: fixed.o listed.o none.o other.o passed.o
.PHONY: all
FIXED = --offload-arch=gfx908 --offload-arch=gfx90a:xnack+,gfx90a:xnack-
fixed.o: FLAGS = $(FIXED) -Xarch_gfx908 -DUNUSED
listed.o: FLAGS = @targets
other.o: FLAGS = --offload-arch=gfx906
passed.o: FLAGS = $(FIXED) -save-temps
%.o: ; $(HIPCC) -Werror -nogpuinc -nogpulib $(FLAGS) -c k.hip -o $@\n";
        let targets = "--offload-arch=gfx908 --offload-arch=gfx942";
        let project = Project::with(&[
            ("Makefile", makefile),
            ("k.hip", DEVICE_VARIABLE),
            ("targets", targets),
        ]);
        let dropped = "dropped: gfx908 (3 compiles).";
        let ran = project
            .sh(&format!(
                "hipkiln run -t gfx90a,gfx942 --only-targets -- make HIPCC='hipkiln cc {CLANG}'"
            ))
            .says(0, &[dropped, "as it stands, because it names only gfx906"]);
        for (file, targets) in [
            ("fixed.o", &["gfx90a"][..]),
            ("listed.o", &["gfx942"]),
            ("none.o", &["gfx90a", "gfx942"]),
            ("other.o", &["gfx906"]),
            ("passed.o", &["gfx90a"]),
        ] {
            assert_eq!(targets_in(&project, file), targets, "{file}");
        }
        let count = |target: &str, count: u64| json!({"target": target, "count": count});
        assert_eq!(
            ran.report["dropped"],
            json!([
                count("gfx908", 3),
                count("gfx90a:xnack+", 2),
                count("gfx90a:xnack-", 2)
            ])
        );
        assert_eq!(ran.report["other_targets"], json!([count("gfx906", 1)]));
        project.write("saved.json", ran.report.to_string());
        for form in ["", "--html"] {
            assert!(
                project
                    .sh(&format!("hipkiln report saved.json {form}"))
                    .ok()
                    .out
                    .contains(dropped)
            );
        }
    }

    #[test]
    fn cmakes_other_targets_are_pointed_out_or_dropped() {
        let lists = format!(
            "cmake_minimum_required(VERSION 3.28)
set(CMAKE_HIP_COMPILER_ROCM_ROOT {}/tests/cmake/rocm)
project(p HIP)
add_library(k SHARED k.hip)
target_compile_options(k PRIVATE ${{MODE}})
target_link_options(k PRIVATE --hip-link ${{MODE}})\n",
            repo().display()
        );
        let mut project = Project::with(&[("CMakeLists.txt", &lists), ("k.hip", DEVICE_VARIABLE)]);
        let tools = deps().display().to_string();
        project
            .env
            .insert("LIBRARY_PATH", format!("{tools}/hipcc/lib"));
        let run = "hipkiln run -t gfx90a:xnack-";
        let cmake = format!("{tools}/python/bin/cmake");
        let configure =
            format!("{run} --only-targets -- {cmake} -B build -DCMAKE_HIP_COMPILER={CLANG}");
        let configured = project
            .sh(&format!("{configure} -DCMAKE_HIP_ARCHITECTURES=gfx906"))
            .ok();
        assert!(!configured.err.contains("warning"), "{}", configured.err);
        project.sh(&format!("{configure} -DMODE=-nogpuinc")).ok();
        project.sh(&format!("{run} -- {cmake} --build build")).says(
            0,
            &[
                "outside -t: gfx906 (1 compile)",
                "-DCMAKE_HIP_ARCHITECTURES=gfx90a:xnack-",
            ],
        );

        let fixed = "'-DCMAKE_HIP_ARCHITECTURES=gfx906;gfx90a' '-DMODE=-nogpuinc;-fgpu-rdc'";
        project.sh(&format!("{configure} {fixed}")).ok();
        let built = project
            .sh(&format!("{run} --only-targets -- {cmake} --build build"))
            .ok();
        assert_eq!(built.report["other_targets"], json!([]));
        assert_eq!(targets_in(&project, "build/libk.so"), ["gfx90a"]);
    }

    #[test]
    fn a_ninja_file_like_pytorchs_reaches_the_launcher() {
        let rules = "rule cuda_compile
  command = $nvcc -nogpuinc --offload-arch=gfx908 --offload-arch=gfx90a -fno-gpu-rdc -c $in -o $out
build k.o: cuda_compile k.hip\n";
        let project = Project::with(&[("rules", rules), ("k.hip", DEVICE_VARIABLE)])
            .with_hipcc()
            .with_build_tools();
        project.write(
            "setup",
            "echo nvcc = ${PYTORCH_NVCC:-$HIPCC} | cat - rules >build.ninja; ninja",
        );
        let ran = project
            .sh("hipkiln run -t gfx90a --only-targets -- sh setup")
            .ok();
        assert_eq!(targets_in(&project, "k.o"), ["gfx90a"]);
        assert!(
            ran.jobs()
                .iter()
                .any(|job| job["target"] == "gfx90a" && job["sampled"] == false)
        );
    }
}

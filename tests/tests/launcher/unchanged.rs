//! A build that works alone builds the same thing under `hipkiln run`.

use hipkiln_tests::{DEVICE_VARIABLE, Project, Toolchain, deps};

const COMPILE: &str = "$CLANG -nogpuinc -nogpulib --offload-arch=gfx90a";

#[test]
fn without_interception_cmakes_cxx_gets_the_launcher() {
    let line = "hipkiln run --intercept=false -- printenv CMAKE_CXX_COMPILER_LAUNCHER";
    assert!(Project::default().sh(line).ok().out.ends_with(";cc\n"));
}

#[test]
fn a_check_for_an_option_gets_the_compilers_answer() {
    let trial = "CMakeFiles/CMakeScratch/TryCompile-a";
    let project = Project::with(&[
        ("k.hip", DEVICE_VARIABLE),
        (&format!("{trial}/k.hip"), DEVICE_VARIABLE),
    ]);
    for start in [&format!("cd {trial}; hipkiln cc"), "hipkiln run --"] {
        let check = format!("{start} {COMPILE} -Werror -c k.hip");
        project
            .sh(&format!("{check} -parallel-jobs=1"))
            .says(1, &["unknown argument"]);
        project
            .sh(&format!("{check} -MF k.d"))
            .says(1, &["argument unused"]);
    }
}

#[test]
fn pytorch_chooses_its_own_hipcc() {
    let project = Project::default();
    project.program("bin/hipcc", "#!/bin/sh\n");
    let run = "ROCM_PATH= PATH=$PWD/bin:$PATH hipkiln run -t gfx90a --";
    assert_eq!(
        project
            .sh(&format!("{run} sh -c 'echo $PYTORCH_NVCC'"))
            .ok()
            .out,
        "\n"
    );
}

#[test]
fn a_pipe_is_left_for_the_compiler_to_read() {
    let source = "extern \"C\" int hipLaunchKernel(...);\nint fast = FAST;\n";
    let project = Project::with(&[("k.hip", source), ("k.cpp", source)]);
    let start = format!("timeout 60 hipkiln cc {COMPILE}");
    for line in [
        format!("{start} @<(echo -DFAST=1) -c k.hip"),
        format!("{start} @<(echo -DFAST=1) -c k.cpp"),
        format!("mkfifo flags; echo -DFAST=1 >flags & {start} @flags -c k.hip"),
        format!("{start} --offload-host-only -include <(echo '#define FAST 1') -c k.hip"),
    ] {
        project
            .sh(&format!("rm -f k.o; {line} && nm k.o | grep 'D fast'"))
            .ok();
    }
}

#[test]
fn two_compiles_may_feed_one_reader_with_one_slot() {
    let project = Project::default();
    project.sh("seq -f 'int v%g;' 30000 >k.hip").ok();
    for output in ["", "-o /dev/stdout"] {
        let compile = format!("{COMPILE} --offload-host-only -E k.hip {output}");
        project.write(
            "build",
            format!("cmp <({compile}) <({compile}) && {compile} | grep v30000"),
        );
        project.sh("timeout 60 hipkiln run -j1 -- bash build").ok();
    }
}

mod full {
    use super::*;

    /// Kokkos does both: it refuses a launcher, and redirects the lines of CMake's C++ compiler.
    #[test]
    fn a_project_may_redirect_its_cxx_compiler() {
        let lists = r#"cmake_minimum_required(VERSION 3.21)
project(redirected CXX)
if(CMAKE_CXX_COMPILER_LAUNCHER)
  message(FATAL_ERROR "no launcher")
endif()
set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "${CMAKE_SOURCE_DIR}/redirect ${CMAKE_CXX_COMPILER}")
add_library(k OBJECT k.cpp)"#;
        let project = Project::with(&[("CMakeLists.txt", lists), ("k.cpp", DEVICE_VARIABLE)]);
        let redirect = "#!/bin/sh\n[ $1 = $2 ] || { shift; exec \"$@\"; }\nshift 2\n";
        project.program(
            "redirect",
            &format!("{redirect}exec {COMPILE} -x hip \"$@\"\n"),
        );
        let cmake = format!("hipkiln run -- {}/python/bin/cmake", deps().display());
        project
            .sh(&format!("{cmake} -B build && {cmake} --build build"))
            .says(0, &["1 HIP compile"]);
        assert!(
            project
                .text("build/CMakeFiles/k.dir/k.cpp.o")
                .contains("--gfx90a")
        );
    }

    #[test]
    fn a_build_may_bring_a_compiler_that_knows_more_targets() {
        let mut project = Project::with(&[("k.hip", DEVICE_VARIABLE)]).on(Toolchain::Clang23);
        project.env.remove("HIPKILN_CLANG");
        project.env.remove("ROCM_PATH");
        let compile = "$CLANG -nogpuinc -nogpulib --offload-arch=gfx950 -c k.hip";
        project
            .sh(&format!(
                "hipkiln run -t gfx950 -- {compile} && test -s k.o"
            ))
            .ok();
    }

    #[test]
    fn a_tmpdir_that_is_enough_for_clang_is_enough() {
        let project = Project::with(&[(
            "k.hip",
            &format!("{DEVICE_VARIABLE}char table[4 << 20] = {{1}};"),
        )]);
        let build =
            format!("mount -t tmpfs -o size=1m none small && hipkiln cc {COMPILE} -c k.hip");
        project
            .sh(&format!(
                "mkdir small; TMPDIR=$PWD/small unshare -rm sh -c '{build}' && test -s k.o"
            ))
            .says(0, &["TMPDIR is full"]);
    }
}

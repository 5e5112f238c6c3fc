//! `--only-targets` leaves no listed GPU without code, and reaches no other build.

use hipkiln_tests::{DEVICE_VARIABLE, Project, Toolchain};

use super::targets::targets_in;

const COMPILE: &str = "$CLANG -nogpuinc -nogpulib";
const HOLD: &str = "hipkiln run --only-targets -t";
const BOTH: [&str; 2] = ["gfx90a", "gfx942"];

fn project() -> Project {
    Project::with(&[("k.hip", DEVICE_VARIABLE)])
}

#[test]
fn a_generic_target_stays_for_its_listed_member() {
    let project = project();
    let targets = "-mcode-object-version=6 --offload-arch=gfx908,gfx90a,gfx11-generic";
    let ran = project
        .sh(&format!(
            "{HOLD} gfx90a,gfx1100 -- {COMPILE} {targets} -c k.hip"
        ))
        .ok();
    let object = project.text("k.o");
    assert!(object.contains("--gfx11-generic") && !object.contains("--gfx908"));
    assert!(!ran.err.contains("outside -t"), "{}", ran.err);
}

/// Builds with `compile` behind each cache under `--only-targets`, and then alone. Gives the
/// targets of the first builds.
fn before_a_plain_build(project: &Project, compile: &str) -> [Vec<String>; 2] {
    ["ccache", "sccache"].map(|cache| {
        let flags = "-nogpuinc -nogpulib --offload-arch=gfx90a --offload-arch=gfx942";
        let line = format!("{cache} {compile} {flags}");
        let stop = if cache == "sccache" {
            "sccache --stop-server"
        } else {
            "true"
        };
        let held = format!("{HOLD} gfx90a -- {line} -o k.o && mv k.o held.o");
        let ran = project.sh(&format!(
            "{held} && {line} -o k.o 2>said; status=$?; {stop}; exit $status"
        ));
        ran.ok();
        assert_eq!(targets_in(project, "k.o"), BOTH, "{cache}");
        assert_eq!(project.text("said"), "", "{cache}");
        targets_in(project, "held.o")
    })
}

/// Insists that `build` makes `object` again whenever the list has changed, and only then.
fn follows_the_list(project: &Project, build: &str, object: &str) {
    let modified = || project.path(object).metadata().unwrap().modified().unwrap();
    let ran = project.sh(&format!("{HOLD} gfx90a -- {build}")).ok();
    assert!(!ran.err.contains("warning"), "{}", ran.err);
    assert_eq!(targets_in(project, object), ["gfx90a"]);
    let first = modified();
    project.sh(&format!("{HOLD} gfx90a -- {build}")).ok();
    assert_eq!(modified(), first);

    project.sh(&format!("{HOLD} gfx942 -- {build}")).ok();
    assert_eq!(targets_in(project, object), ["gfx942"]);
    project.sh(build).ok();
    assert_eq!(targets_in(project, object), BOTH);
    let last = modified();
    project.sh(build).ok();
    assert_eq!(modified(), last);
}

fn makefile(flags: &str) -> String {
    let compile = "$(CLANG) -nogpuinc -nogpulib --offload-arch=gfx90a,gfx942";
    format!("k.o: k.hip ; {compile} {flags} -c k.hip\n-include k.d\n")
}

mod full {
    use super::*;

    #[test]
    fn a_link_that_hipkiln_does_not_see_finds_its_code() {
        for toolchain in Toolchain::all() {
            let project = project().on(toolchain);
            for targets in ["--offload-arch=gfx908,gfx90a", ""] {
                let line = format!("{COMPILE} -fgpu-rdc -fPIC {targets}");
                project
                    .sh(&format!("{HOLD} gfx90a:xnack- -- {line} -c k.hip"))
                    .ok();
                project
                    .sh(&format!("{line} --hip-link -no-hip-rt -shared k.o -o k.so"))
                    .ok();
                let contents = project.sh("hipkiln inspect k.so").ok().out;
                assert!(
                    contents.contains("global variable"),
                    "{toolchain:?} {targets}: {contents}"
                );
            }
        }
    }

    #[test]
    fn a_link_for_only_the_dropped_targets_fails() {
        let project = project();
        let line = format!("{COMPILE} -fgpu-rdc -fPIC --offload-arch=gfx908");
        project
            .sh(&format!("{HOLD} gfx90a -- {line},gfx90a -c k.hip"))
            .ok();
        let link = format!("{line} --hip-link -no-hip-rt -shared k.o -o k.so");
        project
            .sh(&format!("{HOLD} gfx90a -- {link}"))
            .says(2, &["k.so would have no kernel"]);
        assert!(!project.path("k.so").exists());
    }

    #[test]
    fn inspect_says_that_an_entry_is_empty() {
        let project = project();
        let line = format!("{COMPILE} -fgpu-rdc -fPIC --offload-arch=gfx90a");
        let link = format!("{line},gfx908 --hip-link -no-hip-rt -shared k.o -o k.so");
        let contents = project
            .sh(&format!(
                "{line} -c k.hip && {link} && hipkiln inspect k.so"
            ))
            .ok();
        let is_empty = |line: &str| line.starts_with("gfx908: ") && line.contains("it is empty");
        assert!(contents.out.lines().any(is_empty), "{}", contents.out);
    }

    #[test]
    fn a_projects_cache_goes_behind_the_launcher() {
        assert_eq!(
            before_a_plain_build(&project().with_build_tools(), "$CLANG -x hip -c k.hip"),
            [["gfx90a"], ["gfx90a"]]
        );
    }

    #[test]
    fn a_cache_that_stays_before_the_launcher_gets_every_target() {
        let project = project().with_build_tools();
        // The line only becomes HIP behind the cache. sccache names the language itself.
        let wrapper = "#!/bin/bash\n[[ $* = *k.cpp* ]] && set -- -x hip \"${@/#c++/hip}\"\nexec $CLANG \"$@\"\n";
        project.program("wrapper", wrapper);
        project.write("k.cpp", DEVICE_VARIABLE);
        assert_eq!(
            before_a_plain_build(&project, "./wrapper -c k.cpp"),
            [BOTH, BOTH]
        );
    }

    #[test]
    fn make_follows_the_list() {
        // The second line is passed through.
        for flags in ["-MD", "-Wp,-MMD,k.d"] {
            let project = project();
            project.write("Makefile", makefile(flags));
            follows_the_list(&project, "make", "k.o");
        }
    }

    #[test]
    fn cmake_follows_the_list() {
        let lists = "cmake_minimum_required(VERSION 3.21)
project(p CXX)
add_library(k OBJECT k.cpp)
target_compile_options(k PRIVATE -xhip -nogpuinc -nogpulib --offload-arch=gfx90a,gfx942)";
        for generator in ["Ninja", "Unix Makefiles"] {
            let project = project().with_build_tools();
            project.write("CMakeLists.txt", lists);
            project
                .sh(&format!(
                    "mv k.hip k.cpp && CXX=$CLANG cmake -B build -G '{generator}'"
                ))
                .ok();
            follows_the_list(
                &project,
                "cmake --build build",
                "build/CMakeFiles/k.dir/k.cpp.o",
            );
        }
    }

    #[test]
    fn a_build_below_python_is_up_to_date_for_the_rest_of_its_run() {
        let project = project();
        project.write("Makefile", makefile("-MD"));
        project.write(
            "twice.py",
            "from subprocess import run\nrun('make'); run('make')",
        );
        project
            .sh(&format!("{HOLD} gfx90a -- /usr/bin/python3 twice.py"))
            .says(0, &["1 HIP compile:"]);
        project.sh("make").ok();
        assert_eq!(targets_in(&project, "k.o"), BOTH);
    }

    #[test]
    fn without_a_depfile_a_later_run_warns() {
        let project = project();
        project.write("Makefile", makefile(""));
        project
            .sh(&format!("{HOLD} gfx90a -- make"))
            .says(0, &["has no depfile"]);
        assert!(
            !project
                .sh(&format!("{HOLD} gfx90a -- make"))
                .ok()
                .err
                .contains("warning")
        );
        project
            .sh(&format!("{HOLD} gfx942 -- make"))
            .says(0, &["k.o to gfx90a", "from clean"]);
        project
            .sh("hipkiln run -- make")
            .says(0, &["k.o to gfx90a"]);
        assert!(
            !project
                .sh("hipkiln run -- make -B")
                .ok()
                .err
                .contains("warning")
        );
    }
}

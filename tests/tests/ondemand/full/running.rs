//! Programs with deferred kernels, on each real HIP runtime over the mock driver.

use std::process::Stdio;

use hipkiln_tests::mock::{self, Runtime, link, on_mock};
use hipkiln_tests::{Project, Ran, Toolchain, deps, repo};

const EVERY_WAY: &str =
    "fork first address dlsym captured node questions threads devices variables";
const NOTICE: &str = "generating kernels at their first use";
/// Every release knows these two.
const TARGETS: &str = "--offload-arch=gfx90a,gfx1030";

/// A project in which the two HIP sources have been compiled under `hipkiln run` with these options,
/// and the caller without. The sources and the cache are gone.
fn objects(toolchain: Toolchain, options: &str) -> Project {
    let mut project = Project::default().on(toolchain);
    project.set_path("TESTS", repo().join("tests/on-demand"));
    project.set_path("HIPKILN_LOG", "../decisions");
    let version = if toolchain == Toolchain::Clang19 {
        "-mcode-object-version=4"
    } else {
        ""
    };
    let hip = format!("$CLANG --rocm-path=$ROCM_PATH -O2 -fPIC {TARGETS} {version} -c");
    let script = format!(
        "mkdir source && cp $TESTS/*.hip source && cd source &&
         hipkiln run {options} -- {hip} kernels.hip variables.hip && mv *.o .. && cd .. &&
         rm -r source $HIPKILN_CACHE &&
         $CLANG -D__HIP_PLATFORM_AMD__ -I$ROCM_PATH/include -fPIC -c $TESTS/caller.cpp &&
         cc -shared -fPIC $TESTS/twins.c -o twins.so"
    );
    project.sh(&script).ok();
    project
}

fn program(toolchain: Toolchain, options: &str, runtime: Runtime) -> Project {
    let project = objects(toolchain, options);
    link(
        &project,
        runtime,
        "-rdynamic caller.o kernels.o variables.o -o app",
    );
    project
}

fn run(project: &Project, runtime: Runtime, settings: &str, ways: &str) -> Ran {
    project.sh(&format!(
        "export {settings}; {} ./app {ways}",
        on_mock(runtime)
    ))
}

/// How many times a compiler has been started since this was last asked.
fn generated(project: &Project) -> usize {
    let log = project.take("../decisions");
    let starts = log.lines().filter(|line| line.contains(" generate "));
    let compiles = starts.filter(|line| line.contains("-cc1") && !line.contains(" -E "));
    compiles.count()
}

#[test]
fn every_way_of_using_a_kernel_works_with_every_hip() {
    let old = objects(Toolchain::Clang19, "--on-demand");
    let new = objects(Toolchain::Clang23, "--on-demand");
    for runtime in Runtime::ALL {
        let project = if runtime == Runtime::Hip72 {
            &new
        } else {
            &old
        };
        project.sh("ar rcs kernels.a kernels.o variables.o").ok();
        let archive = "-Wl,-u,kernel,-u,through_variable kernels.a";
        link(
            project,
            runtime,
            &format!("-rdynamic -Wl,--gc-sections caller.o {archive} -o app"),
        );
        let ran = run(project, runtime, "A=1", EVERY_WAY).ok();
        // Eight kernels and one whole source, for two targets. The cache then has them.
        let is_first = [Runtime::Hip52, Runtime::Hip72].contains(&runtime);
        assert_eq!(
            generated(project),
            if is_first { 18 } else { 0 },
            "{runtime:?}"
        );
        // The forked child is another process.
        assert_eq!(
            ran.err.matches(NOTICE).count(),
            if is_first { 2 } else { 0 }
        );

        // Only these two names are exported, and the caller has bound HIP's functions before.
        project.write("exports", "{ global: kernel; launch_first; local: *; };");
        link(
            project,
            runtime,
            "-shared kernels.o -Wl,--version-script=exports -o plugin.so",
        );
        link(project, runtime, "-Wl,-z,now caller.o -o app");
        let ways = "address first reload address dlsym first reload threads";
        run(project, runtime, "PLUGIN=$PWD/plugin.so", ways).ok();
    }
}

#[test]
fn a_variable_that_the_host_writes_has_one_copy_in_either_form() {
    for (toolchain, form, runtimes) in [
        (Toolchain::Clang19, "files", &Runtime::ALL[..3]),
        (Toolchain::Clang23, "kernels", &Runtime::ALL[3..]),
    ] {
        let options = format!("--on-demand={form} -- sh -c '\"$@\" -DHOST_WRITES'");
        let project = objects(toolchain, &options);
        for &runtime in runtimes {
            link(
                &project,
                runtime,
                "-rdynamic caller.o kernels.o variables.o -o app",
            );
            run(&project, runtime, "A=1", "variables").ok();
            assert!(project.take("launches").contains("take"));
        }
        assert_eq!(generated(&project), 2);
    }
}

#[test]
fn a_recorded_and_filled_program_needs_neither_hipkiln_nor_a_cache() {
    let runtime = Runtime::Hip63;
    let plain = program(Toolchain::Clang19, "", runtime);
    plain.write("list", "# Kept.");
    let start = on_mock(runtime).replace("PATH=/usr/bin", "");
    for ways in ["first variables", "first captured"] {
        plain
            .sh(&format!(
                "{start} hipkiln record -o list -- sh -c './app {ways}'"
            ))
            .ok();
    }
    let list = "# Kept.\n_Z4keepPi\n_Z6recallPi\n_Z8numberedILi0EEvPi\n_Z8numberedILi2EEvPi\n";
    assert_eq!(plain.text("list"), list);

    let project = program(Toolchain::Clang19, "--on-demand", runtime);
    project.write("list", list);
    project
        .sh("hipkiln fill app --kernels list && mkdir moved && mv app* moved && ln -s moved/app")
        .ok();
    let alone = "HIPKILN_EXE=/bin/false HIPKILN_GENERATE=0";
    assert_eq!(
        run(&project, runtime, alone, "first captured variables")
            .ok()
            .err,
        ""
    );

    project.take("launches");
    let cure = format!("`hipkiln fill {}`", project.path("moved/app").display());
    let stopped = run(&project, runtime, "HIPKILN_GENERATE=0", "address").not_ok();
    stopped.shows(&[
        "HIPKILN_GENERATE is off",
        "no code for _Z8numberedILi1EEvPi",
        &cure,
    ]);
    assert!(!project.text("launches").contains("numbered"));

    // What is damaged is passed over.
    project.sh("for part in moved/app.kernels/*/*; do printf x | dd of=$part bs=1 seek=999 conv=notrunc; done").ok();
    run(&project, runtime, alone, "first").not_ok();
    run(&project, runtime, "A=1", "first").ok();
}

#[test]
fn a_listed_kernel_is_in_the_program() {
    let runtime = Runtime::Hip52;
    let list = Project::with(&[("list", "numbered<0>\nkeep\n")]);
    let options = format!("--kernels {}", list.path("list").display());
    let project = program(Toolchain::Clang19, &options, runtime);
    run(
        &project,
        runtime,
        "HIPKILN_EXE=/bin/false",
        "first variables",
    )
    .ok();
    run(&project, runtime, "GPUS=gfx908", "first")
        .not_ok()
        .shows(&["was not built for this GPU, gfx908"]);
}

#[test]
fn many_ranks_generate_a_kernel_once() {
    let runtime = Runtime::Hip63;
    let mut project = program(Toolchain::Clang19, "--on-demand", runtime);
    project.env.insert("GPUS", "gfx90a".into());
    project.set_path("HIPKILN_REMOTE", "../remote");
    project.env.insert("HIPKILN_REMOTE_WRITE", "1".into());
    project.sh("mkdir $HIPKILN_REMOTE").ok();
    let start = || {
        let mut rank = project.command("/bin/bash");
        rank.args(["-c", &format!("{} ./app first", on_mock(runtime))]);
        rank.stderr(Stdio::piped()).spawn().unwrap()
    };
    let ranks: Vec<_> = (0..12).map(|_| start()).collect();
    let ended = ranks
        .into_iter()
        .map(|rank| Ran::from(rank.wait_with_output().unwrap()).ok());
    assert_eq!(ended.filter(|ran| ran.err.contains(NOTICE)).count(), 1);
    assert_eq!(generated(&project), 1);

    let elsewhere = "HIPKILN_CACHE=$PWD/other HIPKILN_GENERATE=0";
    run(&project, runtime, elsewhere, "first").ok();
    run(
        &project,
        runtime,
        "HIPKILN_CACHE=/proc/none HIPKILN_REMOTE=",
        "address",
    )
    .ok();
}

#[test]
fn a_cmake_project_runs_without_its_folders() {
    let mut project = Project::default().with_build_tools();
    project.set_path("TESTS", repo().join("tests"));
    project.set_path("LIBRARY_PATH", deps().join("hipcc/lib"));
    project.set_path("MOCK", mock::driver());
    project.set_path("MOCK_GPU_TWINS", mock::host_twins());
    let script = "cp -r $TESTS/cmake source &&
        hipkiln build source/add.hip source/scale.hip -t host &&
        cmake -GNinja -S source -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_HIP_COMPILER=$CLANG \
            -DCMAKE_HIP_FLAGS=-mcode-object-version=4 -DCMAKE_HIP_ARCHITECTURES=gfx90a &&
        hipkiln run --on-demand -- cmake --build build &&
        mv build/example . && rm -r source build $HIPKILN_CACHE";
    project.sh(script).says(0, &["2 device passes deferred"]);
    let modules = "MOCK_GPU_HOST_MODULES=kernels/add/host.co:kernels/scale/host.co";
    let ran = project.sh(&format!(
        "timeout 60 env LD_PRELOAD=$MOCK {modules} ./example"
    ));
    assert_eq!(ran.says(0, &[NOTICE]).out, "22 24 26\n");
}

#[test]
fn a_signal_that_the_program_handles_does_not_end_the_compiler() {
    let mut project = Project::default();
    project.around_both_stages("[ -z \"$MOCK_GPU\" ] || kill -USR1 0", "");
    let source = "#include <hip/hip_runtime.h>\n#include <csignal>
        __global__ void keep(int *) {}
        int main() {
            signal(SIGUSR1, [](int) {});
            hipFuncAttributes found;
            return hipFuncGetAttributes(&found, (const void *)keep);
        }";
    project.write("k.hip", source);
    let line = format!("$HIPKILN_CLANG -O2 -fPIC {TARGETS} -c k.hip");
    project
        .sh(&format!("HIPKILN_ON_DEMAND=kernels hipkiln cc {line}"))
        .ok();
    link(&project, Runtime::Hip63, "k.o -o app");
    project.set_path("MOCK", mock::driver());
    project
        .sh("setsid -w env LD_PRELOAD=$MOCK MOCK_GPU=gfx90a ./app")
        .says(0, &[NOTICE]);
}

#[test]
fn a_cache_before_hipkiln_gets_no_deferred_object() {
    let project = Project::without_hip(&[("k.cpp", "__global__ void k() {}")]).with_build_tools();
    project.program(
        "mycxx",
        "#!/bin/sh\nexec $CLANG $QUICK -O2 --offload-arch=gfx90a -x hip \"$@\"\n",
    );
    let ran = project.sh("hipkiln run --on-demand -- ccache ./mycxx -c k.cpp -o k.o");
    ran.says(0, &["built in full: k.cpp, as another cache"]);
}

/// Each source has its own static variables, and the host's code is that of the first too.
#[test]
fn of_two_instances_of_a_template_the_first_runs() {
    let runtime = Runtime::Hip63;
    let project = objects(Toolchain::Clang19, "--on-demand");
    let renamed = "-Dkernel=other -Dlaunch_first=launch_other";
    let plain = format!("$CLANG -O2 -fPIC {TARGETS} {renamed} -c $TESTS/kernels.hip -o plain.o");
    project.sh(&plain).ok();
    for (order, count) in [("plain.o kernels.o", 0), ("kernels.o plain.o", 1)] {
        link(
            &project,
            runtime,
            &format!("-rdynamic caller.o {order} -o app"),
        );
        run(&project, runtime, "GPUS=gfx90a", "first").ok();
        assert_eq!(generated(&project), count, "{order}");
    }
}

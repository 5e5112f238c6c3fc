//! `hipkiln cc`, in front of the real clang and hipcc, and under CMake.

use hipkiln_tests::{
    CLANG, DEVICE_VARIABLE, Fifo, Project, Ran, deps, kernel, mock, repo, wait_until,
};

/// Needs none of HIP's headers, which makes it quick.
const BARE: &str = "extern \"C\" int hipLaunchKernel(...);\n\
                    #if __HIP_DEVICE_COMPILE__\n#include \"device.h\"\n#endif\n\
                    __attribute__((device, used)) int variable = 1;\n";

#[track_caller]
fn cc(project: &Project, arguments: &str) -> Ran {
    project
        .journalled(&format!("hipkiln cc {CLANG} {arguments}"))
        .ok()
}

const TWO_TARGETS: &str =
    "@flags --offload-arch=gfx90a --offload-arch=gfx942 -MMD -MP -MF deps -MT target -o k.o";

fn after_two_targets() -> Project {
    let project = Project::with(&[
        ("k.hip", BARE),
        ("my dir/device.h", ""),
        ("flags", "-nogpuinc '-Imy dir'\n-c k.hip"),
    ]);
    cc(&project, TWO_TARGETS);
    project
}

#[test]
fn a_new_target_needs_no_other_device_pass() {
    let project = after_two_targets();
    assert_eq!(
        cc(&project, &format!("--offload-arch=gfx1100 {TWO_TARGETS}")).ran("compile"),
        ["k gfx1100"]
    );
}

#[test]
fn two_units_of_one_source_link() {
    let project = after_two_targets();

    cc(
        &project,
        "@flags --offload-arch=gfx90a -Dvariable=other -o other.o",
    );
    project.sh("ld -r k.o other.o -o both.o").ok();
}

#[test]
fn an_error_of_the_device_passes_shows_once() {
    let project = after_two_targets();
    project.write("my dir/device.h", "#error only the device\n");
    let failed = project
        .sh(&format!("hipkiln cc {CLANG} {TWO_TARGETS}"))
        .says(1, &[]);
    assert!(
        failed.err.matches("error: only the device").count() == 1 && !project.path("k.o").exists(),
        "{}",
        failed.err
    );
}

#[test]
fn a_users_header_below_a_system_folder_is_in_the_depfile() {
    let project = Project::with(&[("k.hip", BARE), ("third/mine/device.h", "")]);
    cc(
        &project,
        "-nogpuinc --offload-arch=gfx90a -isystem third -Ithird/mine -MMD -c k.hip",
    );
    assert_eq!(
        project.text("k.d"),
        "k.o: k.hip \\\n  third/mine/device.h\n"
    );
}

#[test]
fn a_line_without_a_host_pass_is_cached() {
    let project = Project::with(&[
        ("k.cpp", BARE),
        ("device.h", "#warning mind this"),
        ("a.s", ".include \"b.s\"\n"),
        ("b.s", "s_nop 1\n"),
    ]);
    let hip = "-x hip -nogpuinc -fuse-cuid=none --cuda-device-only --offload-arch=gfx90a -c k.cpp";
    let assembly = "-x assembler -target amdgcn-amd-amdhsa -mcpu=gfx90a -c a.s";
    for line in [
        &format!("{hip} --offload-arch=gfx942"),
        &format!("{hip} --no-gpu-bundle-output"),
        assembly,
    ] {
        project.sh(&format!("{CLANG} {line} -o plain")).ok();
        assert!(!cc(&project, &format!("{line} -o ours")).jobs().is_empty());
        let again = cc(&project, &format!("{line} -o again"));
        assert!(
            again.all_cached()
                && again.err.matches("warning: mind").count() == usize::from(line != assembly)
        );
        project.sh("cmp plain ours && cmp plain again").ok();
    }
    project.edit_slyly("b.s", "1", "2");
    assert_eq!(
        cc(&project, &format!("{assembly} -o ours")).ran("assemble"),
        ["a gfx90a"]
    );
}

#[test]
fn what_is_not_understood_goes_to_the_compiler_untouched() {
    let project = Project::with(&[
        ("k.hip", BARE),
        ("device.h", ""),
        ("c.cpp", "int main() {}"),
    ]);
    let hip = "-nogpuinc --offload-arch=gfx90a k.hip";
    for line in [
        "--version",
        "-c c.cpp -o out",
        "c.cpp -o out",
        &format!("{hip} -fgpu-rdc -no-hip-rt -shared -fPIC -cuid=1 -MD -o out"),
        &format!("{hip} -c -g -gsplit-dwarf -o out"),
        &format!("{hip} -E"),
        &format!("{hip} -c -fnonsense"),
        "-c missing.hip",
    ] {
        let [plain, ours] = ["", "hipkiln cc"].map(|launcher| {
            project.journalled(&format!(
                "rm -f out; {launcher} {CLANG} {line}; echo $?; [ ! -e out ] || wc -c <out"
            ))
        });
        assert_eq!((&ours.out, &ours.err), (&plain.out, &plain.err), "{line}");
        assert!(ours.jobs().is_empty(), "{line}");
    }
    let unused = format!("{CLANG} {hip} -c -lm");
    let warned = project.sh(&unused).says(0, &["'linker' input unused"]).err;
    assert_eq!(cc(&project, &format!("{hip} -c -lm")).err, warned);
    project
        .sh("hipkiln cc no-such-compiler -c k.hip")
        .says(127, &["cannot run no-such-compiler"]);
    project
        .sh(&format!(
            "HIPKILN_CACHE=/proc/none hipkiln cc {CLANG} {hip} -c && test -s k.o"
        ))
        .says(0, &["without the cache"]);
}

#[test]
fn the_long_spellings_of_the_output_are_cached() {
    let project = Project::with(&[("k.hip", BARE), ("device.h", "")]);
    let line = "-nogpuinc --offload-arch=gfx90a -cuid=1 -c k.hip";
    project.sh(&format!("{CLANG} {line} --output=plain")).ok();
    let first = cc(&project, &format!("{line} --output=joined"));
    assert_eq!(first.ran("compile"), ["k gfx90a", "k host"]);
    assert!(cc(&project, &format!("{line} --output separate")).all_cached());
    project.sh("cmp plain joined && cmp plain separate").ok();
}

#[test]
fn a_wrapper_may_choose_flags_by_the_source_or_a_macro() {
    let source = "extern \"C\" int hipLaunchKernel(...);\nint fast = FAST;\n";
    let project = Project::with(&[("k.hip", source), ("hot.hip", source)]);
    let choose = "case $* in *hot.hip* | *-DHOT*) fast=1;; *) fast=0;; esac";
    project.program(
        "wrapper",
        &format!("#!/bin/sh\n{choose}\nexec $CLANG -DFAST=$fast \"$@\"\n"),
    );
    for (words, symbol) in [("k.hip", "B"), ("hot.hip", "D"), ("-DHOT k.hip", "D")] {
        let line = format!("./wrapper -nogpuinc -nogpulib --offload-arch=gfx90a -c {words} -o k.o");
        let ran = project
            .journalled(&format!("hipkiln cc {line} && nm k.o"))
            .ok();
        assert!(
            ran.out.contains(&format!("{symbol} fast")),
            "{words}: {}",
            ran.out
        );
        assert_eq!(ran.ran("compile").len(), 1, "{words}");
    }
}

/// A project whose front end logs its runs, and the start of a line that compiles for four targets.
fn four_targets(pause: &str) -> (Project, String) {
    let mut project = Project::with(&[("k.hip", DEVICE_VARIABLE)]);
    project.around_clang(&format!("echo + >>../log; {pause}"), "echo - >>../log");
    let targets = ["gfx908", "gfx90a", "gfx942", "gfx1100"]
        .map(|target| format!("--offload-arch={target}"))
        .join(" ");
    (
        project,
        format!("hipkiln cc ../shim -nogpuinc {targets} -c k.hip"),
    )
}

#[test]
fn extra_jobs_need_tokens_or_parallel_jobs() {
    let (mut project, line) = four_targets("sleep 0.4");
    let busiest = |project: &Project, flags: &str| {
        project.sh(&format!("rm -f ../log; {line} {flags}")).ok();
        project.most_jobs()
    };
    assert_eq!(busiest(&project, "-DA"), 1);
    assert_eq!(busiest(&project, "-DB -parallel-jobs=2"), 2);
    let fifo = Fifo::serve(&mut project, "-j", "ab");
    assert_eq!(busiest(&project, "-DC -parallel-jobs=8"), 3);
    assert_eq!(fifo.take(), "ab");
}

#[test]
fn launchers_share_one_memory_budget_that_a_crash_cannot_hold() {
    let (mut project, line) = four_targets(
        "sleep 0.2; for i in {1..600}; do [[ $* = *STUCK* && ! -e free ]] && sleep 0.1; done",
    );
    // Room for one compiler, and not for two.
    project.env.insert("HIPKILN_MEMORY", "120M".into());
    let both = format!("{line} -DA -o a.o -parallel-jobs=4 & {line} -DB -o b.o && wait $!");
    project.sh(&both).ok();
    assert_eq!((project.most_jobs(), project.started()), (1, 10));

    let mut stuck = project
        .command("sh")
        .args(["-c", &format!("exec {line} -DSTUCK")])
        .spawn()
        .unwrap();
    wait_until(|| project.started() == 11);
    stuck.kill().unwrap();
    stuck.wait().unwrap();
    project.sh(&format!("{line} -DC; touch free")).ok();
    assert_eq!(project.started(), 16);
}

mod full {
    use super::*;

    #[test]
    fn a_hit_writes_the_depfile_without_starting_a_process() {
        let project = after_two_targets();
        let rule = "target: k.hip \\\n  my\\ dir/device.h\nmy\\ dir/device.h:\n";
        assert_eq!(project.text("deps"), rule);

        let hit = project.journalled(&format!(
            "rm k.o deps; strace -fo trace -e execve hipkiln cc {CLANG} {TWO_TARGETS}"
        ));
        assert!(hit.ok().all_cached());
        assert_eq!(
            (
                project.text("trace").matches("execve(").count(),
                project.text("deps")
            ),
            (1, rule.into())
        );
    }

    #[test]
    fn hipcc_is_split_too() {
        let mut project = Project::with(&[("k.cpp", &kernel("", "NAME"))]).with_hipcc();
        let line = "$HIPCC --offload-arch=gfx90a -cuid=1 -c k.cpp";
        for (flag, ran) in [("-DNAME=a", 2), ("-DNAME=a", 0), ("-DNAME=b", 2)] {
            project
                .env
                .insert("HIPCC_COMPILE_FLAGS_APPEND", flag.into());
            assert_eq!(
                project
                    .journalled(&format!("hipkiln cc {line}"))
                    .ok()
                    .ran("compile")
                    .len(),
                ran
            );
        }
        project
            .sh(&format!("{line} -o plain.o && cmp k.o plain.o"))
            .ok();
        // hipcc chooses the flags of a device link by whether the line has a source.
        let link = "$HIPCC --offload-arch=gfx90a -cuid=1 -fgpu-rdc k.cpp --emit-static-lib";
        project.sh(&format!("{link} -o plain.a")).ok();
        let same = "cmp <(ar p ours.a) <(ar p plain.a)";
        let ran = project
            .journalled(&format!("hipkiln cc {link} -o ours.a && {same}"))
            .ok();
        assert!(
            ran.ran("link").contains(&"ours.a gfx90a".into()),
            "{:?}",
            ran.jobs()
        );
        let genco =
            "hipkiln cc $HIPCC --genco --offload-arch=gfx90a --no-gpu-bundle-output k.cpp -o k.co";
        assert_eq!(
            project
                .journalled(genco)
                .ok()
                .jobs()
                .iter()
                .filter(|job| job["kind"] == "compile")
                .count(),
            1
        );
        assert_eq!(project.kernels_in("k.co"), ["b"]);
    }

    #[test]
    fn a_cmake_project_runs_through_the_real_runtime() {
        let mut project = Project::default().with_build_tools();
        let tests = repo().join("tests").display().to_string();
        project.set_path("LIBRARY_PATH", deps().join("hipcc/lib"));
        let configure = |targets: &str| {
            format!(
                "hipkiln run -j2 -- cmake -GNinja -S . -B build \
             -DCMAKE_BUILD_TYPE=Release -DCMAKE_HIP_FLAGS=-mcode-object-version=4 \
             -DCMAKE_HIP_COMPILER={CLANG} -DCMAKE_HIP_ARCHITECTURES='{targets}'"
            )
        };
        let build = "ninja -C build";
        project
            .sh(&format!(
                "cp -r {tests}/cmake/* . && {}",
                configure("gfx90a")
            ))
            .ok();
        assert_eq!(project.journalled(build).ok().ran("compile").len(), 5);
        assert!(project.sh(build).ok().out.contains("no work to do"));
        project.sh(&configure("gfx90a;gfx1030")).ok();
        // `main.hip` has no kernels.
        let again = ["add gfx1030", "scale gfx1030"];
        assert_eq!(project.journalled(build).ok().ran("compile"), again);

        project.build("add.hip scale.hip -t host");
        project.set_path("MOCK", mock::driver());
        project.set_path("MOCK_GPU_TWINS", mock::host_twins());
        for gpu in ["gfx90a", "gfx1030"] {
            let mock = "MOCK_GPU_HOST_MODULES=kernels/add/host.co:kernels/scale/host.co";
            let ran = project.sh(&format!(
                "timeout 60 env LD_PRELOAD=$MOCK MOCK_GPU={gpu} {mock} build/example"
            ));
            assert_eq!(
                ran.says(0, &["launch add_kernel device=0", "launch scale_kernel"])
                    .out,
                "22 24 26\n"
            );
        }
    }
}

//! `hipkiln doctor`, and the cures that it shares with a build.

use hipkiln_tests::{CLANG, Project, deps, kernel, mock, rocm};
use serde_json::Value;

/// Each finding as `HEALTH PART: TEXT`, after checking the exit code and that these are among them.
#[track_caller]
fn doctor(project: &Project, before: &str, code: i32, pieces: &[&str]) -> String {
    let ran = project
        .sh(&format!("{before} hipkiln doctor --json"))
        .says(code, &[]);
    let answer = ran.json();
    assert_eq!(answer["ok"], code == 0);
    let line = |finding: &Value| {
        let [health, part, text] = ["health", "part", "text"].map(|k| finding[k].as_str().unwrap());
        format!("{health} {part}: {text}\n")
    };
    let text: String = answer["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect();
    pieces
        .iter()
        .for_each(|piece| assert!(text.contains(piece), "no `{piece}` in:\n{text}"));
    text
}

#[test]
fn a_sound_machine_without_a_gpu_passes() {
    let project = Project::default();
    let pieces = [
        "clang version 19.",
        "(named by HIPKILN_CLANG)",
        "LLD 19.",
        "include: HIP 5.7.31921 (named by ROCM_PATH)",
        "bitcode: of LLVM 19 (named by ROCM_PATH)",
        "ok targets: gfx1100, from GPU_TARGETS; GPU_TARGETS (GFX1100) wins over AMDGPU_TARGETS",
        "ok memory: 3.0 GiB, set by HIPKILN_MEMORY",
        "/cache, ",
        "ok trial: compiled and linked for gfx1100",
    ];
    let settings = "GPU_TARGETS=GFX1100 AMDGPU_TARGETS=gfx908 HIPKILN_MEMORY=3G";
    doctor(
        &project,
        &format!("HIPKILN_CLANG={CLANG} {settings}"),
        0,
        &pieces,
    );
    assert_eq!(project.sh("ls -A").out, "");
}

#[test]
fn a_wrong_setting_fails_with_its_cure() {
    let project = Project::default();
    for (setting, piece) in [
        (
            "HIPKILN_CLANG=/none",
            "failed compiler: HIPKILN_CLANG names /none",
        ),
        (
            "HIP_PATH=/",
            "failed HIP headers: HIP_PATH names /, which holds no",
        ),
        (
            "HIP_DEVICE_LIB_PATH=/",
            "failed device libraries: HIP_DEVICE_LIB_PATH names /",
        ),
        (
            "GPU_TARGETS=host CXX=none",
            "failed host compiler: the target `host` needs",
        ),
        ("GPU_TARGETS=mi250", "did you mean gfx90a?"),
        (
            "HIPKILN_MEMORY=lots",
            "failed limits: HIPKILN_MEMORY: `lots` is not a size",
        ),
        ("HIPKILN_CACHE=/proc/none", "failed cache: cannot create"),
        ("HIPKILN_CACHE_SIZE=big", "failed cache: HIPKILN_CACHE_SIZE"),
    ] {
        doctor(&project, setting, 1, &[piece]);
    }
    let no_home = "HIPKILN_CACHE= XDG_CACHE_HOME=/proc/none";
    doctor(
        &project,
        no_home,
        0,
        &["note cache", "note targets: no target is named", "ok trial"],
    );
}

#[test]
fn a_compiler_that_cannot_start_fails_with_the_cause() {
    let project = Project::default();
    project.program("no-loader", "#!/none\n");
    project.program(
        "no-library",
        "#!/bin/sh\necho 'libLLVM.so: cannot open' >&2; exit 127\n",
    );
    for (setting, part, cause) in [
        (
            "HIPKILN_CLANG=./no-loader",
            "failed compiler",
            "does not start: its interpreter",
        ),
        (
            "HIPKILN_CLANG=./no-library",
            "failed compiler",
            "does not start: libLLVM.so: cannot",
        ),
        (
            "CXX=./no-library GPU_TARGETS=host",
            "failed host compiler",
            "does not start: libLLVM",
        ),
    ] {
        doctor(&project, setting, 1, &[part, cause]);
    }
}

#[test]
fn a_named_rocm_is_not_completed_from_another_in_silence() {
    let mut project = Project::with(&[("k.hip", ""), ("bare/lib/libamdhip64.txt", "")]);
    project.program("venv/bin/rocm-sdk", "#!/bin/sh\nexit 1\n");
    let site = "venv/lib/python3.12/site-packages";
    project
        .sh(&format!(
            "mkdir -p {site}; ln -s {} {site}/_rocm_sdk_devel",
            rocm().display()
        ))
        .ok();
    project.env.insert("GPU_TARGETS", "gfx90a".into());
    // The folders above the compiler are searched first, and from /usr/bin those would include the
    // root, below which a distribution has its own device libraries.
    project.set_path("HIPKILN_CLANG", "/usr/lib/llvm-19/bin/clang++");
    let pip = "PATH=$PWD/venv/bin:$PATH";
    let found = [
        "ok HIP headers",
        "_rocm_sdk_devel/include",
        "ok device libraries",
    ];
    doctor(&project, &format!("{pip} ROCM_PATH="), 0, &found);

    let bare = format!("{pip} ROCM_PATH=bare");
    let said = [
        "bare has no HIP headers, so those in",
        "bare has no device libraries, so those in",
    ];
    doctor(
        &project,
        &bare,
        0,
        &[
            "note HIP headers",
            said[0],
            "note device libraries",
            said[1],
        ],
    );
    project
        .sh(&format!("{bare} hipkiln build k.hip -- -nogpuinc"))
        .says(0, &said);
}

#[test]
fn the_memory_budget_is_shown_with_what_set_it() {
    let project = Project::default();
    let slurm = "GPU_TARGETS=host SLURM_MEM_PER_NODE=100";
    doctor(
        &project,
        slurm,
        0,
        &["memory: 100 MiB, set by Slurm's allocation"],
    );
}

#[test]
fn parts_that_do_not_fit_get_the_cure_that_a_build_gives() {
    let mut project = Project::with(&[("k.hip", &kernel("", "k"))]);
    project.env.insert("GPU_TARGETS", "gfx90a".into());
    let both = |project: &Project, setting: &str, cure: &str| {
        doctor(project, setting, 1, &["failed trial: ", "error", cure]);
        project
            .sh(&format!("{setting} hipkiln build k.hip"))
            .says(1, &[cure]);
    };
    // This is how a GCC looks that came without its C++ part.
    let gcc = format!("gcc/lib/gcc/{}-linux-gnu/99", std::env::consts::ARCH);
    project.write(format!("{gcc}/crtbegin.o"), "");
    let setting = "HIPCC_COMPILE_FLAGS_APPEND=--gcc-toolchain=$PWD/gcc";
    both(
        &project,
        setting,
        &format!("/{gcc}: install them (Debian: libstdc++-99-dev)"),
    );
    // As the real compilers word them.
    project.around_clang("echo \"$SAID\"; exit 1", "");
    project.sh("ln -s shim ../clang++-21").ok();
    project.set_path("HIPKILN_CLANG", "../clang++-21");
    for (said, cure) in [
        (
            "Unknown attribute kind (Producer: 'LLVM19.0.0git' Reader: 'LLVM 15.0.6')",
            "are newer",
        ),
        (
            "undefined hidden symbol: __atomic_work_item_fence",
            "the HIP headers are older",
        ),
        (
            "use of undeclared identifier '__AMDGCN_WAVEFRONT_SIZE'",
            "this clang is too new",
        ),
        (
            "Executable \\\"lld\\\" doesn't exist!",
            "of the same version (Debian: lld-21)",
        ),
    ] {
        both(&project, &format!("SAID=\"error: {said}\""), cure);
    }
}

#[test]
fn the_target_host_needs_no_rocm() {
    let project = Project::with(&[("Makefile", "all:\n\t@+hipkiln doctor -t host\n")]);

    let out = project.sh("ROCM_PATH=/none make -j3").ok().out;
    for piece in [
        "note   compiler",
        "3 at once, set by the jobserver",
        "linked for host",
    ] {
        assert!(out.contains(piece), "{out}");
    }
    assert_eq!(project.sh("ls -A").out, "Makefile\n");
}

#[test]
fn a_gpus_troubles_are_notes_with_a_cure() {
    let mut project = Project::default();
    project.set_path("MOCK", mock::driver());
    project.set_path("WITHOUT_OPT_ROCM", mock::without_opt_rocm());
    project.env.insert("GPU_TARGETS", "gfx90a".into());
    let mock =
        |settings: &str| format!("$WITHOUT_OPT_ROCM timeout 120 env LD_PRELOAD=$MOCK {settings}");
    let two = [
        "ok runtime: HIP 5.2",
        "it loads the trial",
        "note AMD GPU",
        "gfx1030",
    ];
    doctor(&project, &mock("MOCK_GPU=gfx90a,gfx1030"), 0, &two);
    for (setting, piece) in [
        ("MOCK_GPU_DENY=/dev/kfd", "join its group"),
        ("MOCK_GPU_HIDE=/dev/kfd", "load the amdgpu driver"),
        (
            "HIP_VISIBLE_DEVICES=7",
            "HIP_VISIBLE_DEVICES='7' hides GPUs",
        ),
    ] {
        doctor(&project, &mock(setting), 0, &["note AMD GPU", piece]);
    }
    let newer = format!(
        "HIP_PATH={} ROCM_PATH={}/hip-6.3 HIPKILN_CLANG={CLANG}",
        rocm().display(),
        deps().display()
    );
    let generic = mock(&format!(
        "{newer} MOCK_GPU=gfx1100 GPU_TARGETS=gfx11-generic"
    ));
    doctor(
        &project,
        &generic,
        0,
        &["ok runtime: HIP 6.3", "note AMD GPU", "6.4"],
    );
}

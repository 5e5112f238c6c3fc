//! The `hip` back end on the mock driver: the suite, the choice of device, and each way to have none.

use std::fs;
use std::os::unix::fs::symlink;

use hipkiln_tests::mock::{self, Runtime};
use hipkiln_tests::{Project, Run, binaries, binary, command, deps, repo};
use serde_json::{Value, json};

fn conforms(runtime: Runtime, version: &str) {
    let mut suite = runtime.command("conformance", "gfx90a:xnack-,gfx1030");
    let first = format!("gfx90a:sramecc+:xnack-), waves of 64, {version}");
    let second = format!("gfx1030), waves of 32, {version}");
    let words = [
        &*first,
        &second,
        "hip::several_devices",
        "hip1::ecal_matches",
        "0 failed; 0 ignored",
    ];
    if runtime == Runtime::Hip72 {
        suite.env("MOCK_GPU_INTERFACE", "15");
    }
    // These two take most of the time, and the first GPU runs them.
    suite.args([
        "--skip",
        "hip1::scale_fit_matches_gemmi",
        "--skip",
        "hip1::hamming_matches_scirpy",
    ]);
    suite.env("HIPKILN_BACKEND", "hip").run().ok().shows(&words);
}

#[test]
fn the_suite_passes_on_hip_5_2() {
    conforms(Runtime::Hip52, "5.2");
}

#[test]
fn the_suite_passes_on_hip_5_7() {
    conforms(Runtime::Hip57, "5.7");
}

#[test]
fn the_suite_passes_on_hip_6_3() {
    conforms(Runtime::Hip63, "6.3");
}

#[test]
fn the_suite_passes_on_hip_7_2() {
    conforms(Runtime::Hip72, "7.2");
}

#[test]
fn a_driver_too_old_for_managed_memory_is_named() {
    let mut suite = Runtime::Hip72.command("conformance", "gfx90a:xnack-");
    suite.env("MOCK_GPU_INTERFACE", "14");
    let ran = suite.arg("hip0::managed_memory_is_used_in_place").run();
    ran.exits(101).shows(&["amdgpu driver may be too old"]);
}

#[test]
fn the_decoder_example_matches_its_reference() {
    for runtime in [Runtime::Hip52, Runtime::Hip72] {
        runtime
            .command("decoder", "gfx90a:xnack-")
            .run()
            .ok()
            .shows(&["step 2 on hip device 0"]);
    }
}

#[test]
fn another_library_in_the_process_is_left_as_it_was() {
    for (runtime, library) in [
        (Runtime::Hip72, "libamdhip64.so.7"),
        (Runtime::Hip52, "libamdhip64.so.5"),
    ] {
        runtime
            .command("examples/neighbour", "gfx90a")
            .arg(library)
            .run()
            .ok()
            .shows(&["undisturbed"]);
    }
}

#[test]
fn the_suite_skips_missing_hardware_unless_it_is_named() {
    Runtime::Hip52
        .command("conformance", "")
        .env("HIPKILN_BACKEND", "hip")
        .run()
        .exits(1)
        .shows(&["finds no GPU"]);
    Runtime::Hip52
        .command("conformance", "")
        .arg("hip::")
        .run()
        .ok()
        .shows(&["skipping hip", "ok. 0 passed"]);
}

#[test]
fn the_best_device_is_the_first_that_has_code() {
    for runtime in Runtime::BOTH {
        let words = ["on hip device 1 (Mock GPU, gfx1030) ends in [1999997.0, 1999999.0]"];
        runtime
            .command("saxpy", "gfx90c,gfx1030")
            .run()
            .ok()
            .shows(&words);
    }
}

#[test]
fn a_gpu_without_code_is_an_error_rather_than_the_cpu() {
    for runtime in Runtime::BOTH {
        for (gpu, processor) in [("gfx908", "gfx908"), ("gfx90a:xnack+", "gfx90a")] {
            let name = format!("GPU, {processor}");
            let cure = format!("HIPKILN_TARGETS={processor} cargo");
            let words = [&*name, "gfx90a:xnack-, gfx1030, gfx11-generic, host", &cure];
            runtime.command("saxpy", gpu).run().exits(1).shows(&words);
        }
        runtime
            .command("saxpy", "gfx908")
            .env("HIPKILN_BACKEND", "host")
            .run()
            .ok()
            .shows(&["on host"]);
    }
    let words = [
        "gfx11-generic needs HIP 6.4",
        "runs on HIP 6.3",
        "HIPKILN_TARGETS=gfx1100",
    ];
    Runtime::Hip63
        .command("saxpy", "gfx1100")
        .run()
        .exits(1)
        .shows(&words);
}

#[test]
fn with_no_gpu_the_cpu_steps_in_with_the_reason() {
    Runtime::Hip63.command("saxpy", "").run().ok().shows(&[
        "on host",
        "using the CPU, as",
        "finds no GPU",
    ]);
    // This program has `host` code only.
    let mut unsupported = Runtime::Hip52.command(binary(), "gfx1100");
    let digis = repo().join("tests/data/ecal/edges.digis.npy");
    let out = tempfile::tempdir().unwrap();
    unsupported.arg("ecal").arg(digis).arg("-o").arg(out.path());
    unsupported
        .run()
        .ok()
        .shows(&["using the CPU, as", "does not support gfx1100"]);
}

#[test]
fn each_reason_for_no_device_has_its_own_message() {
    let group = format!(
        "/dev/kfd: join its group, `{}`",
        command("id").arg("-gn").run().ok().text().trim()
    );
    let cases = [
        ("MOCK_GPU", "", "is loaded, but finds no GPU"),
        ("MOCK_GPU_DENY", "/dev/kfd", &*group),
        (
            "MOCK_GPU_DENY",
            "/dev/dri/renderD128",
            "may not open /dev/dri/renderD128",
        ),
        (
            "HIP_VISIBLE_DEVICES",
            "-1",
            "has gfx90a; HIP_VISIBLE_DEVICES='-1' hides",
        ),
        (
            "ROCR_VISIBLE_DEVICES",
            "7",
            "has gfx90a; ROCR_VISIBLE_DEVICES='7' hides",
        ),
        (
            "HSA_OVERRIDE_GFX_VERSION",
            "9.0.8",
            "HSA_OVERRIDE_GFX_VERSION='9.0.8' renames gfx90a",
        ),
        (
            "HSA_OVERRIDE_GFX_VERSION",
            "",
            "HSA_OVERRIDE_GFX_VERSION='' renames gfx90a",
        ),
    ];
    for runtime in Runtime::BOTH {
        for (name, value, message) in cases {
            let mut saxpy = runtime.command("saxpy", "gfx90a");
            saxpy
                .env("HIPKILN_BACKEND", "hip")
                .env(name, value)
                .run()
                .exits(1)
                .shows(&[message]);
        }
    }
    let mut in_container = Runtime::Hip63.command("saxpy", "gfx90a,gfx90a");
    in_container
        .env("MOCK_GPU_HIDE", "/dev/dri/renderD129")
        .env("HIP_VISIBLE_DEVICES", "1");
    in_container
        .env("HIPKILN_BACKEND", "hip")
        .run()
        .exits(1)
        .shows(&["HIP_VISIBLE_DEVICES='1' hides"]);
    let mut too_new = Runtime::Hip52.command("saxpy", "gfx1100");
    too_new
        .env("HIPKILN_BACKEND", "hip")
        .run()
        .exits(1)
        .shows(&[
            "/libamdhip64.so.5.2",
            "does not support gfx1100: update ROCm",
        ]);
    let mut both = Runtime::Hip63.command("saxpy", "gfx90a,gfx90a");
    both.env("ROCR_VISIBLE_DEVICES", "1")
        .env("HIP_VISIBLE_DEVICES", "1");
    let words =
        ["HIP_VISIBLE_DEVICES='1' hides GPUs, and counts only those that the first has left"];
    both.env("HIPKILN_BACKEND", "hip")
        .run()
        .exits(1)
        .shows(&words);
}

#[test]
fn a_gpu_that_the_cgroup_withholds_is_not_called_missing() {
    let run = |gpus| {
        let mut saxpy = Runtime::Hip63.command("saxpy", gpus);
        saxpy
            .env("MOCK_GPU_WITHHOLD_FIRST", "1")
            .env("HIP_VISIBLE_DEVICES", "-1");
        saxpy
    };
    run("gfx90a")
        .run()
        .exits(1)
        .shows(&["cgroup may not use any GPU", "--gpus=1"]);
    run("gfx90a,gfx1030")
        .env("HIPKILN_BACKEND", "hip")
        .run()
        .exits(1)
        .shows(&["the driver has gfx1030;"]);
}

#[test]
fn a_missing_driver_has_its_own_message() {
    for runtime in Runtime::BOTH {
        let mut saxpy = runtime.command("saxpy", "gfx90a");
        saxpy
            .env("HIPKILN_BACKEND", "hip")
            .env("MOCK_GPU_HIDE", "/dev/kfd")
            .run()
            .exits(1)
            .shows(&["no /dev/kfd"]);
    }
}

#[test]
fn a_missing_library_has_its_own_message() {
    // The loader stops at these empty files, and so never reaches one that is installed.
    let project = Project::default();

    for end in [".7", ".6", ".5", ""] {
        project.write(format!("lib/libamdhip64.so{end}"), "");
    }
    let mut saxpy = command(mock::without_opt_rocm());
    saxpy.arg(mock::program("saxpy"));
    saxpy.env("HIPKILN_BACKEND", "hip");
    saxpy
        .env("LD_LIBRARY_PATH", project.path("lib"))
        .run()
        .exits(1)
        .shows(&["cannot find libamdhip64", "set ROCM_PATH"]);
    saxpy
        .env("ROCM_PATH", project.path(""))
        .run()
        .exits(1)
        .shows(&["cannot load", "libamdhip64.so.7"]);
}

/// The release of HIP that a program loads with these variables, in which `@` is the project.
fn runtime_with(project: &Project, variables: &[(&str, &str)]) -> String {
    let mut devices = Runtime::Hip52.command("hipkiln", "gfx90a");
    devices.env_remove("HIPKILN_CLANG");
    for (name, value) in variables {
        devices.env(name, value.replace('@', project.path("").to_str().unwrap()));
    }
    let listed = devices.args(["devices", "--json"]).run().ok().out;
    let listed: Value = serde_json::from_str(&listed).unwrap();
    listed["devices"][0]["runtime"]
        .as_str()
        .unwrap_or("none")
        .into()
}

#[test]
fn pips_runtime_is_found_however_a_build_finds_its_rocm() {
    let project = Project::default();
    let site = "venv/lib/python3.12/site-packages";
    project.program("venv/bin/rocm-sdk", "#!/bin/sh\nexit 1\n");
    project.write(
        format!("{site}/_rocm_sdk_devel/include/hip/hip_runtime.h"),
        "",
    );
    let core = project.path(format!("{site}/_rocm_sdk_core"));
    symlink(deps().join("hip-6.3"), core).unwrap();
    for variable in [
        ("PATH", "@/venv/bin:/usr/bin"),
        ("ROCM_PATH", "@/venv"),
        ("ROCM_PATH", &format!("@/{site}/_rocm_sdk_devel")),
        ("HIP_PATH", &format!("@/{site}/_rocm_sdk_core")),
        ("HIPKILN_CLANG", "@/venv/bin/amdclang++"),
        (
            "HIP_CLANG_PATH",
            &format!("@/{site}/_rocm_sdk_core/lib/llvm/bin"),
        ),
    ] {
        assert_eq!(runtime_with(&project, &[variable]), "6.3", "{variable:?}");
    }

    fs::create_dir_all(project.path("old/lib")).unwrap();
    let old = project.path("old/lib/libamdhip64.so.5");
    symlink(Runtime::Hip52.library(), old).unwrap();
    let both = [("PATH", "@/venv/bin:/usr/bin"), ("ROCM_PATH", "@/old")];
    assert_eq!(runtime_with(&project, &both), "5.2");
}

#[test]
fn a_rocm_that_the_loader_does_not_know_is_the_last_resort() {
    let project = Project::default();
    symlink(deps().join("hip-6.3"), project.path("rocm")).unwrap();
    // The loader stops at these empty files, and so never reaches one that is installed.
    for end in [".7", ".6", ".5", ""] {
        project.write(format!("empty/libamdhip64.so{end}"), "");
    }
    let hidden = ("LD_LIBRARY_PATH", "@/empty");
    for variable in [
        ("PATH", "/usr/bin:@/rocm/bin"),
        ("HIPKILN_CLANG", "@/rocm/llvm/bin/clang++"),
    ] {
        assert_eq!(runtime_with(&project, &[variable]), "5.2", "{variable:?}");
        assert_eq!(
            runtime_with(&project, &[variable, hidden]),
            "6.3",
            "{variable:?}"
        );
    }
}

#[test]
fn a_runtime_that_the_process_holds_is_used_before_rocm_path() {
    let preload = format!("{} libamdhip64.so.5", mock::driver().display());
    let mut devices = command(mock::program("hipkiln"));
    devices
        .env("LD_PRELOAD", preload)
        .env("ROCM_PATH", deps().join("hip-6.3"));
    devices
        .args(["devices", "--json"])
        .run()
        .ok()
        .shows(&[r#""runtime":"5.2""#]);
}

#[test]
fn devices_says_which_have_code() {
    let mut devices = Runtime::Hip63.command("hipkiln", "gfx908,gfx90a");
    devices
        .arg("devices")
        .run()
        .ok()
        .shows(&["no code for hip device 0", "has code for it: gfx90a:xnack-"]);
    let listed: Value = serde_json::from_str(&devices.arg("--json").run().ok().text()).unwrap();
    let all = listed["devices"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["backend"] != "cuda");
    let found: Value = all
        .map(|it| json!([it["backend"], it["wave_size"], it["code"]]))
        .collect();
    assert_eq!(
        found,
        json!([
            ["hip", 64, null],
            ["hip", 64, "gfx90a:xnack-"],
            ["host", 64, "host"]
        ])
    );
}

#[test]
fn the_hip_sys_feature_agrees_with_our_declarations() {
    // hip-sys wants the headers and the library below one prefix. Another would have it built anew.
    let mut project = Project::default().with_cargo();
    project.set_path("HIP_PATH", binaries().join("hip-sys"));
    project.set_path("HIPKILN_DEPS", deps());
    project.set_path("REPO", repo());
    let script = r#"set -e; mkdir -p "$HIP_PATH/lib"
        ln -sf "$(cc -print-file-name=libamdhip64.so.5)" "$HIP_PATH/lib/libamdhip64.so"
        ln -sf "$ROCM_PATH/include" "$HIP_PATH"
        cd "$REPO"; cargo test -p hipkiln --lib --features hip-sys declarations"#;
    project
        .sh(script)
        .ok()
        .shows(&["match_hip_sys ... ok", "the_one_used ... ok"]);
}

#[test]
fn the_mock_passes_its_own_check() {
    command(repo().join("tests/mock-gpu/check.sh"))
        .run()
        .ok()
        .shows(&["all passed"]);
}

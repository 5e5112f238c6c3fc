//! Target lists, as people type them.

use hipkiln_object::CodeObject;
use hipkiln_tests::{CLANG, Project, Toolchain, kernel, mock, newest_clang};

#[test]
fn every_form_becomes_the_canonical_list() {
    let project = Project::default();
    let nine = "gfx908:xnack+ gfx908:xnack- gfx90a:xnack+ gfx90a:xnack- gfx942 gfx1100 gfx1101 gfx1200 gfx1201";
    for (typed, list, note) in [
        ("'gfx942;gfx908'", "gfx908 gfx942", ""),
        ("gfx906,gfx908 'gfx900 gfx906'", "gfx900 gfx906 gfx908", ""),
        (
            "$'gfx942\\r\\ngfx1100\\n' gfx942,,gfx942",
            "gfx942 gfx1100",
            "",
        ),
        (
            "GFX908 '\"gfx1100\"' amdgcn-amd-amdhsa--gfx1101",
            "gfx908 gfx1100 gfx1101",
            "",
        ),
        (
            "gfx908-xnack+ gfx90a:xnack-:sramecc+",
            "gfx908:xnack+ gfx90a:sramecc+:xnack-",
            "",
        ),
        (
            "'gfx000;gfx1010'",
            "gfx1010",
            "gfx000 in the target list stands for the CPU",
        ),
        ("all", nine, "`all` means gfx908:xnack+"),
        (
            "gfx110X",
            "gfx1100 gfx1101 gfx1102 gfx1103",
            "`gfx110X` means gfx1100, gfx1101",
        ),
        (
            "gfx110X-dgpu gfx94X-dcgpu gfx120X-all",
            "gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201",
            "",
        ),
        (
            "gfx115X",
            "gfx1150 gfx1151 gfx1152",
            "does not know gfx1153",
        ),
        ("host sm_90 gfx11-generic", "gfx11-generic sm_90 host", ""),
        (
            "all --merge-targets",
            "gfx908 gfx90a gfx942 gfx1100 gfx1101 gfx1200 gfx1201",
            "into gfx90a",
        ),
        (
            "all --merge-targets=generic",
            "gfx908 gfx90a gfx942 gfx11-generic gfx12-generic",
            "ROCm 6.4",
        ),
    ] {
        let printed = project
            .sh(&format!("hipkiln targets {typed}"))
            .says(0, &[note])
            .out;
        assert_eq!(printed, list.replace(' ', "\n") + "\n");
    }
    assert_eq!(
        project.sh("hipkiln targets --json gfx90a").ok().out,
        "[\"gfx90a\"]\n"
    );
}

/// A project whose toolchain is clang 23 with HIP 7.2, which only `ROCM_PATH` leads to.
fn on_newest(files: &[(&str, &str)]) -> Project {
    let mut project = Project::with(files).on(Toolchain::Clang23);
    project.env.insert("HIPKILN_CLANG", String::new());
    project
}

#[test]
fn a_compiler_that_lacks_a_target_is_named_with_its_version() {
    let project = Project::with(&[("k.hip", "")]);
    project
        .sh("hipkiln targets gfx1250")
        .says(2, &["(clang 19.", ") does not know gfx1250"]);
    let said = [
        "sm_103",
        "clang 19 does not know that NVIDIA architecture: name a newer clang",
    ];
    for command in ["build", "plan"] {
        project
            .sh(&format!("hipkiln {command} k.hip -t sm_103"))
            .says(1, &said);
    }
}

#[test]
fn a_generic_target_is_refused_with_an_older_code_object_version() {
    let project = Project::with(&[("k.hip", "")]);
    let build =
        "hipkiln build k.hip -t gfx90a,gfx1100,gfx1101 --merge-targets=generic -- -nogpuinc";
    let said = [
        "gfx11-generic needs code object version 6",
        "-mcode-object-version=5; drop",
    ];
    project
        .sh(&format!("{build} -mcode-object-version=5"))
        .says(2, &said);
    assert!(!project.path("kernels/k").exists());
    project
        .sh(&format!(
            "{build} -mcode-object-version=5 -mcode-object-version=6"
        ))
        .ok();
}

#[test]
fn a_build_script_with_no_target_gets_a_cure_that_cargo_takes() {
    let project = Project::stand_in("N = [1]");
    let ran = project.sh(&format!(
        "OUT_DIR=$PWD {}",
        env!("CARGO_BIN_EXE_build-script")
    ));
    assert!(
        !ran.says(1, &["no target is named", "cargo build"])
            .err
            .contains("--targets")
    );
}

#[test]
fn the_first_variable_that_is_set_wins_aloud() {
    let project = Project::default();
    let unset = "HIPKILN_TARGETS= GPU_TARGETS=GPU_TARGETS-NOTFOUND AMDGPU_TARGETS=none";
    let ran = project.sh(&format!(
        "{unset} HCC_AMDGPU_TARGET=gfx908,gfx90a PYTORCH_ROCM_ARCH=gfx942 hipkiln targets"
    ));
    assert_eq!(
        ran.says(
            0,
            &["HCC_AMDGPU_TARGET (gfx908,gfx90a) wins over PYTORCH_ROCM_ARCH"]
        )
        .out,
        "gfx908\ngfx90a\n"
    );
    assert_eq!(
        project
            .sh("GPU_TARGETS='gfx908;gfx90a' AMDGPU_TARGETS=GFX90A,gfx908 hipkiln targets")
            .ok()
            .err,
        ""
    );
    assert_eq!(
        project
            .sh("GPU_TARGETS=gfx908 hipkiln targets gfx942")
            .ok()
            .out,
        "gfx942\n"
    );
    project
        .sh(&format!("{unset} hipkiln targets"))
        .says(2, &["no target is named", "HIPKILN_TARGETS="]);
}

#[test]
fn a_mistake_is_refused_before_anything_compiles() {
    let project = Project::with(&[("k.hip", "")]);
    for (typed, message) in [
        ("gfxgfx906", "did you mean gfx906?"),
        ("gfx0130", "did you mean gfx1030?"),
        ("gfx11", "did you mean gfx1100, or gfx11-generic"),
        ("gfx9010", "did you mean gfx90a?"),
        ("mi250", "did you mean gfx90a?"),
        ("MI300X", "did you mean gfx942?"),
        ("90a", "did you mean gfx90a?"),
        ("gfx1110", "does not know gfx1110; did you mean gfx"),
        (
            "gfx1100:xnack+",
            "gfx1100 has no xnack feature; did you mean gfx1100?",
        ),
        (
            "gfx90a:xnack+",
            "no bundle can hold both gfx90a and gfx90a:xnack+",
        ),
        ("gfx950", "does not know gfx950; drop it"),
        ("gfx94X-dcpgu", "did you mean gfx94X-dcgpu?"),
        ("gfx11X", "did you mean gfx110X?"),
        ("gfx120X_all", "did you mean gfx120X-all?"),
        ("gfx1250-strict", "does not know gfx1250-strict; drop it"),
        ("banana", "targets look like gfx90a"),
    ] {
        project
            .sh(&format!("GPU_TARGETS='gfx90a;{typed}' hipkiln build k.hip"))
            .says(2, &["GPU_TARGETS: ", message]);
        assert!(!project.path("kernels/k").exists());
    }
}

mod full {
    use super::*;

    #[test]
    fn the_newest_processors_are_built() {
        let assembly = ".text\ns_endpgm\n";
        let project = on_newest(&[("k.hip", &kernel("", "k")), ("a.s", assembly)]);
        project
            .build("k.hip -t gfx125X-dcgpu")
            .says(0, &["means gfx1250, gfx1251"]);
        assert_eq!(project.kernels_in("kernels/k/gfx1251.co"), ["k"]);

        // The device libraries are older than these processors, which matters to HIP sources only.
        project
            .sh("hipkiln build k.hip -t gfx1154")
            .says(2, &["device libraries", "lack gfx1154"]);
        project.build("a.s -t gfx1154,gfx11-7-generic,gfx12-5-generic,gfx13-generic");
        let listed = project.sh("hipkiln inspect kernels/a.hipfb").ok().out;
        for piece in [
            "gfx1154: version 4",
            "gfx11-7-generic: version 6",
            "gfx13-generic: version 6",
        ] {
            assert!(listed.contains(piece), "{listed}");
        }
    }

    #[test]
    fn the_newest_processors_are_merged() {
        let project = on_newest(&[]);
        let merge = "hipkiln targets gfx1100 gfx1154 gfx117X-igpu gfx125X --merge-targets=generic";
        let merged = project
            .sh(&format!("HIP_DEVICE_LIB_PATH=/none {merge}"))
            .ok()
            .out;
        assert_eq!(merged, "gfx11-generic\ngfx11-7-generic\ngfx12-5-generic\n");
    }

    #[test]
    fn each_nvidia_architecture_gets_a_ptx_version_that_has_it() {
        let project = on_newest(&[("k.hip", &kernel("", "k"))]);
        let versions = [
            (88, "9.0"),
            (90, "8.0"),
            (103, "8.8"),
            (110, "9.0"),
            (120, "8.7"),
            (121, "8.8"),
        ];
        project.build(&format!(
            "k.hip -t {}",
            versions.map(|(sm, _)| format!("sm_{sm}")).join(",")
        ));
        for (sm, version) in versions {
            let file = format!("kernels/k/sm_{sm}.co");
            assert!(
                project
                    .text(&file)
                    .contains(&format!(".version {version}\n.target sm_{sm}"))
            );
            assert_eq!(project.kernels_in(&file), ["k"]);
        }
    }

    #[test]
    fn a_target_in_the_compilers_configuration_is_not_built() {
        let files = [("k.hip", ""), ("a.s", "s_endpgm\n")];
        for (mut project, clang) in [
            (Project::with(&files), CLANG.into()),
            (on_newest(&files), newest_clang()),
        ] {
            let clang = clang.display();
            let config = project.path("site.cfg");
            let script = format!(
                "#!/bin/sh\nexec {clang} --config={} \"$@\"\n",
                config.display()
            );
            project
                .env
                .insert("HIPKILN_CLANG", project.program("../clang++", &script));
            for (configured, source, target) in [
                ("gfx942", "k.hip", "gfx90a"),
                ("gfx942", "a.s", "gfx90a"),
                ("sm_80", "k.hip", "sm_90"),
            ] {
                project.write("site.cfg", format!("--offload-arch={configured}\n"));
                project.build(&format!("{source} -t {target} -- -nogpuinc"));
                let code = project.read(format!("kernels/{}/{target}.co", &source[..1]));
                assert_eq!(CodeObject::parse(&code).unwrap().target.to_string(), target);
            }
        }
    }

    #[test]
    fn native_is_what_hip_takes_a_renamed_gpu_for() {
        let mut project = Project::default();
        project.set_path("MOCK", mock::driver());
        project.env.insert("MOCK_GPU", "gfx1031".into());
        let mock = format!(
            "{} timeout 120 env LD_PRELOAD=$MOCK",
            mock::without_opt_rocm().display()
        );
        assert_eq!(
            project
                .sh(&format!("{mock} hipkiln targets native"))
                .ok()
                .out,
            "gfx1031\n"
        );
        project
            .env
            .insert("HSA_OVERRIDE_GFX_VERSION", "10.3.0".into());
        let out = project
            .sh(&format!("{mock} hipkiln doctor -t native"))
            .ok()
            .out;
        for piece in [
            "makes HIP take gfx1031 for gfx1030",
            "linked for gfx1030",
            "it loads the trial",
        ] {
            assert!(out.contains(piece), "{out}");
        }
    }
}

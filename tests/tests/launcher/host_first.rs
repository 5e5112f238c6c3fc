//! The host pass comes first: device passes run only if their code is embedded, and it is spliced in.

use hipkiln_tests::{DEVICE_VARIABLE, Project, Toolchain};

use super::{LINE, as_plain};

const HOST_ONLY: &str = "__attribute__((device)) inline int unused() { return 1; }\n\
                         int twice(int x) { return 2 * x; }\n";

#[test]
fn a_source_without_kernels_runs_no_device_pass() {
    for toolchain in Toolchain::all() {
        let project = Project::with(&[("k.hip", HOST_ONLY)]).on(toolchain);
        for flags in ["", "-g", "--offload-compress", "-fPIC -ffunction-sections"] {
            let ran = as_plain(
                &project,
                &format!("--offload-arch=gfx90a,gfx942 {flags} k.hip"),
            );
            assert!(
                ran.ran("compile").iter().all(|job| job == "k host"),
                "{flags}"
            );
            let skipped = ran.jobs().iter().filter(|job| job["kind"] == "skipped");
            assert_eq!(skipped.count(), 2, "{flags}");
        }
    }
}

#[test]
fn a_new_target_runs_only_its_own_pass() {
    for toolchain in Toolchain::all() {
        let project = Project::with(&[("k.hip", DEVICE_VARIABLE)]).on(toolchain);
        for flags in ["", "-g", "--offload-compress -DOTHER"] {
            as_plain(&project, &format!("--offload-arch=gfx90a {flags} k.hip"));
            let ran = as_plain(
                &project,
                &format!("--offload-arch=gfx90a,gfx942 {flags} k.hip"),
            );
            assert_eq!(ran.ran("compile"), ["k gfx942"], "{flags}");
        }
    }
}

#[test]
fn an_edit_that_only_a_device_sees_generates_no_host_code() {
    let source = |value| {
        format!(
            "#ifdef __HIP_DEVICE_COMPILE__\n#define V {value}\n#else\n#define V 0\n#endif\n\
                                  __attribute__((device, used)) int v = V;\n"
        )
    };
    let project = Project::with(&[("k.hip", &source(1))]);
    as_plain(&project, "--offload-arch=gfx90a k.hip");
    project.write("k.hip", source(2));
    let ran = as_plain(&project, "--offload-arch=gfx90a k.hip");
    for job in ran.jobs().iter().filter(|job| job["kind"] == "compile") {
        assert_eq!(job["cut_off"] == true, job["target"] == "host", "{job}");
    }
}

#[test]
fn an_object_that_holds_bitcode_gets_the_real_bundle() {
    for toolchain in Toolchain::all() {
        for flags in [
            "-flto",
            "-flto=thin",
            "-flto -ffat-lto-objects",
            "-Xclang -fembed-bitcode=bitcode",
            "-fgpu-rdc",
            "-Xarch_host -mcmodel=large",
        ] {
            let project = Project::with(&[("k.hip", DEVICE_VARIABLE)]).on(toolchain);
            let arguments = format!("--offload-arch=gfx90a {flags} k.hip");
            let ran = as_plain(&project, &arguments);
            assert!(
                ran.jobs().iter().all(|job| job["kind"] != "skipped"),
                "{flags}"
            );
        }
    }
}

#[test]
fn an_error_of_a_needless_device_pass_shows_with_all_passes() {
    let source = format!("#ifdef __HIP_DEVICE_COMPILE__\n#error not here\n#endif\n{HOST_ONLY}");
    let project = Project::with(&[("k.hip", &source)]);
    let line = format!("hipkiln cc {LINE} --offload-arch=gfx90a k.hip");
    project.sh(&line).ok();
    project
        .sh(&format!("hipkiln run --all-passes -- {line}"))
        .says(1, &["not here"]);
}

#[test]
fn an_error_of_a_needed_device_pass_leaves_no_object() {
    let source =
        format!("#ifdef __HIP_DEVICE_COMPILE__\n#error not here\n#endif\n{DEVICE_VARIABLE}");
    let project = Project::with(&[("k.hip", &source)]);
    project
        .sh(&format!("hipkiln cc {LINE} --offload-arch=gfx90a k.hip"))
        .says(1, &["not here"]);
    assert!(!project.path("k.o").exists());
}

#[test]
fn a_source_that_holds_the_placeholder_gives_the_plain_object() {
    let text = r#"extern const char t[] = "__HIPKILN_PLACEHOLDER_FOR_THE_BUNDLE__\x8f\x1d\xe2\x57\xb0\x6c\x39\xa4";"#;
    for rest in [DEVICE_VARIABLE, HOST_ONLY] {
        let project = Project::with(&[("k.hip", &format!("{text}\n{rest}"))]);
        as_plain(&project, "--offload-arch=gfx90a k.hip");
    }
}

#[test]
fn verifying_compares_with_the_drivers_order_of_passes() {
    for source in [DEVICE_VARIABLE, HOST_ONLY] {
        let mut project = Project::with(&[("k.hip", source)]);
        project.set_path("HIPKILN_LOG", "../decisions");
        project.env.insert("HIPKILN_VERIFY", "1".into());
        as_plain(&project, "--offload-arch=gfx90a k.hip");
        let log = project.text("../decisions");
        assert!(
            log.contains("verified: the object of a host pass that came first"),
            "{log}"
        );
    }
}

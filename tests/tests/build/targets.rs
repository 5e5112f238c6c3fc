//! Target lists, as people type them.

use hipkiln_tests::project::Project;

#[test]
fn every_form_becomes_the_canonical_list() {
    let project = Project::default();
    let nine = "gfx908:xnack+ gfx908:xnack- gfx90a:xnack+ gfx90a:xnack- gfx942 gfx1100 gfx1101 gfx1200 gfx1201";
    for (typed, list, note) in [
        ("'gfx942;gfx908'", "gfx908 gfx942", ""),
        ("gfx906,gfx908 'gfx900 gfx906'", "gfx900 gfx906 gfx908", ""),
        ("$'gfx942\\r\\ngfx1100\\n' gfx942,,gfx942", "gfx942 gfx1100", ""),
        ("GFX908 '\"gfx1100\"' amdgcn-amd-amdhsa--gfx1101", "gfx908 gfx1100 gfx1101", ""),
        ("gfx908-xnack+ gfx90a:xnack-:sramecc+", "gfx908:xnack+ gfx90a:sramecc+:xnack-", ""),
        ("'gfx000;gfx1010'", "gfx1010", "gfx000 in the target list stands for the CPU"),
        ("all", nine, "`all` means gfx908:xnack+"),
        ("gfx110X", "gfx1100 gfx1101 gfx1102 gfx1103", "`gfx110X` means gfx1100, gfx1101"),
        (
            "gfx110X-dgpu gfx94X-dcgpu gfx120X-all",
            "gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201",
            "",
        ),
        ("gfx115X", "gfx1150 gfx1151 gfx1152", "does not know gfx1153"),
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
        let printed = project.sh(&format!("hipkiln targets {typed}")).says(0, &[note]).out;
        assert_eq!(printed, list.replace(' ', "\n") + "\n");
    }
    assert_eq!(project.sh("hipkiln targets --json gfx90a").ok().out, "[\"gfx90a\"]\n");
}

#[test]
fn the_first_variable_that_is_set_wins_aloud() {
    let project = Project::default();
    let unset = "HIPKILN_TARGETS= GPU_TARGETS=GPU_TARGETS-NOTFOUND AMDGPU_TARGETS=none";
    let ran = project.sh(&format!(
        "{unset} HCC_AMDGPU_TARGET=gfx908,gfx90a PYTORCH_ROCM_ARCH=gfx942 hipkiln targets"
    ));
    assert_eq!(
        ran.says(0, &["HCC_AMDGPU_TARGET (gfx908,gfx90a) wins over PYTORCH_ROCM_ARCH"]).out,
        "gfx908\ngfx90a\n"
    );
    assert_eq!(
        project
            .sh("GPU_TARGETS='gfx908;gfx90a' AMDGPU_TARGETS=GFX90A,gfx908 hipkiln targets")
            .ok()
            .err,
        ""
    );
    assert_eq!(project.sh("GPU_TARGETS=gfx908 hipkiln targets gfx942").ok().out, "gfx942\n");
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
        ("gfx1100:xnack+", "gfx1100 has no xnack feature; did you mean gfx1100?"),
        ("gfx90a:xnack+", "no bundle can hold both gfx90a and gfx90a:xnack+"),
        ("gfx950", "does not know gfx950; drop it"),
        ("banana", "targets look like gfx90a"),
    ] {
        project
            .sh(&format!("GPU_TARGETS='gfx90a;{typed}' hipkiln build k.hip"))
            .says(2, &["GPU_TARGETS: ", message]);
        assert!(!project.path("kernels/k").exists());
    }
}

//! The census, and the choices that keep or drop whole files.

use hipkiln_tests::Project;
use serde_json::Value;

use super::{F16, json, list, names, project, simple};

/// `NAME KERNELS` for each group.
fn kernels(groups: &Value, when: &str) -> String {
    let row = |group: &Value| {
        format!(
            "{} {}",
            group["name"].as_str().unwrap(),
            group[when]["kernels"]
        )
    };
    groups
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn the_census_counts_a_shared_kernel_once() {
    let project = project();
    let census = json(&project, "in");
    let all = &census["before"];
    assert_eq!(
        [&all["files"], &all["solutions"], &all["kernels"]],
        [9, 19, 18]
    );
    let seconds = 6.0 * 1.55 + 12.0 * 2.68 + 19.0 * 0.037;
    assert!((all["cpu_hours"].as_f64().unwrap() * 3600.0 - seconds).abs() < 1e-6);
    assert_eq!(census["after"], *all);
    for (by, expected) in [
        ("by_processor", "gfx90a 6, gfx942 12"),
        (
            "by_compute_units",
            "gfx90a 104 2, gfx90a any 5, gfx942 228 3, gfx942 80 1, gfx942 any 8",
        ),
        ("by_type", "bf16 11, f16 6, f8*f16 1"),
        (
            "by_kind",
            "Equality 3, ExperimentalStreamK 1, FreeSize 4, GridBased 11",
        ),
    ] {
        assert_eq!(kernels(&census[by], "before"), expected);
    }

    let ran = project.sh("hipkiln logic in | tr -s ' '").ok();
    assert!(
        ran.out
            .starts_with("processor files solutions kernels CPU-hours\ngfx90a 3 7 6 0.00\n")
    );
    assert!(ran.out.contains("\nall 9 19 18 0.01\n"), "{}", ran.out);
    assert_eq!(
        (ran.err.as_str(), project.sh("ls -A").out.as_str()),
        ("", "in\n")
    );
}

#[test]
fn each_choice_drops_whole_files_with_a_word_on_the_loss() {
    let project = project();
    for (choices, kept, loss) in [
        (
            "-t gfx90a:xnack-",
            "a/104 a/half a/plain",
            "no logic for gfx942.",
        ),
        (
            "--gpu MI210",
            "a/104 a/half a/plain",
            "no logic for gfx942.",
        ),
        (
            "--gpu mi250x",
            "a/half a/plain",
            "with 104 compute units gets only the plain logic",
        ),
        (
            "--gpu mi300a --ranked-only",
            "b/228 b/mixed b/plain",
            "fail: grouped f16 to f16 (NN).",
        ),
        (
            "--compute-units 80 --types bf16",
            "a/plain b/80 b/plain b/stream",
            "104, 228 compute",
        ),
        (
            "--gpu mi300x -t 'gfx90a;gfx942' --types bf16",
            "a/104 a/plain b/plain b/stream",
            "228, 80",
        ),
        (
            "--types fp16",
            "a/half b/free",
            "inputs of bf16, f8*f16 finds no solution",
        ),
        (
            "--types f16,f8",
            "a/half b/free b/mixed",
            "saved tuning files",
        ),
    ] {
        let ran = project
            .sh(&format!("hipkiln logic in {choices} -o out"))
            .ok();
        assert_eq!(
            names(&project, "out").replace(".yaml", ""),
            kept,
            "{choices}"
        );
        let (_, losses) = ran
            .out
            .split_once("built from the pruned logic does less:")
            .unwrap();
        assert!(losses.contains(loss), "{choices}: {losses}");
        for name in kept.split(' ') {
            let [old, new] =
                ["in", "out"].map(|folder| project.read(format!("{folder}/{name}.yaml")));
            assert_eq!(old, new);
        }
    }
}

#[test]
fn the_forecast_is_the_census_of_the_pruned_tree() {
    let project = project();
    let forecast = json(&project, "in --gpu mi300a --types bf16");
    assert_eq!(
        kernels(&forecast["by_processor"], "after"),
        "gfx90a 0, gfx942 6"
    );
    assert_eq!(project.sh("ls -A").out, "in\n");
    project
        .sh("hipkiln logic in --gpu mi300a --types bf16 -o out")
        .ok();
    assert_eq!(json(&project, "out")["before"], forecast["after"]);
}

#[test]
fn the_environment_never_prunes() {
    let mut project = project();
    project.env.extend([
        ("HIPKILN_TARGETS", "gfx90a".into()),
        ("GPU_TARGETS", "gfx90a".into()),
    ]);
    assert_eq!(json(&project, "in")["after"]["files"], 9);
}

#[test]
fn classic_logic_is_pruned_by_its_own_rules() {
    let solutions = [(1, "StaggerU: 0"), (1, "StaggerU: 4")];
    let project = Project::with(&[
        ("in/hip.yaml", &simple("fallback", F16, &[1], "")),
        (
            "in/asm.yaml",
            &list("gfx90a", F16, &solutions, &[([1, 1, 1, 1], 0)], ""),
        ),
        ("in/other.yaml", &simple("gfx908", F16, &[1], "")),
    ]);
    let summary = json(&project, "in -t gfx90a -o out");
    assert_eq!(names(&project, "out"), "asm.yaml hip.yaml");
    assert_eq!(
        kernels(&summary["by_processor"], "after"),
        "fallback 1, gfx908 0, gfx90a 2"
    );
    assert_eq!(kernels(&summary["by_kind"], "after"), "Euclidean 3");
}

#[test]
fn wrong_choices_are_refused_with_the_cure() {
    let project = project();
    for (arguments, code, said) in [
        ("in --gpu mi999", 2, "mi300x"),
        (
            "in --gpu mi210 --compute-units 104",
            2,
            "cannot be used with",
        ),
        (
            "in --gpu mi210 -t gfx942",
            2,
            "that GPU is a gfx90a; add it to -t",
        ),
        ("in --types bf17", 2, "they are bf16, f16, f32"),
        ("in -t sm_90", 2, "only for AMD GPUs"),
        ("in -t ''", 2, "-t names no target"),
        ("in -t gfx1100", 1, "the choices leave no logic"),
        (
            "in/a/104.yaml",
            1,
            "name the folder that holds the logic files",
        ),
        ("missing", 1, "cannot read missing"),
    ] {
        project
            .sh(&format!("hipkiln logic {arguments} -o out"))
            .says(code, &[said]);
    }
    assert_eq!(project.sh("ls -A").out, "in\n");
    let ran = project.sh("hipkiln logic in -t gfx90a,gfx950 --types bf16,f64");
    ran.says(
        0,
        &["no logic for gfx950 is left", "no logic for f64 is left"],
    );
}

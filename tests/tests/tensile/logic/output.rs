//! The output folder and its record.

use hipkiln_tests::wait_until;
use serde_json::{Value, json};

use super::{json, names, project};

#[test]
fn the_record_has_the_choices() {
    let project = project();
    let printed = json(
        &project,
        "in --gpu mi210 --types bf16 --ranked-only -o new/site/",
    );
    let record: Value = serde_json::from_str(&project.text("new/site.hipkiln.json")).unwrap();
    assert_eq!(record, printed);
    let choices = json!({
        "processors": ["gfx90a"], "gpu": "MI210", "compute_units": 104, "types": ["bf16"],
        "ranked_only": true, "logs": [], "shapes": 0,
    });
    assert_eq!(record["choices"], choices);
    assert_eq!(record["files"], json!(["a/104.yaml", "a/plain.yaml"]));
}

#[test]
fn the_input_is_untouched() {
    let project = project();
    let state = || project.sh("find in -printf '%p %s %T@ %n\\n' | sort").out;
    let before = state();
    project
        .sh("hipkiln logic in --gpu mi210 --types bf16 --ranked-only -o new/site/")
        .ok();
    assert_eq!(state(), before);
}

#[test]
fn neither_the_input_nor_anyone_elses_files_are_replaced() {
    let project = project();
    project
        .sh("ln -s in link && mkdir empty && touch file && hipkiln logic in -o empty")
        .ok();
    for out in ["in", "in/new", "link/new/deeper", ".", "empty/../in"] {
        project
            .sh(&format!("hipkiln logic in -o {out}"))
            .says(2, &["overlaps the input"]);
    }
    project
        .sh("hipkiln logic in -o file")
        .says(1, &["it is a file"]);
    project.write("empty/a/mine.yaml", "mine");
    let ran = project.sh("hipkiln logic in -t gfx942 -o empty");
    ran.says(
        1,
        &["it holds a/mine.yaml, which `hipkiln logic` did not write"],
    );
    assert_eq!(
        names(&project, "empty/a"),
        "104.yaml half.yaml mine.yaml plain.yaml"
    );
    assert_eq!(names(&project, "in").split(' ').count(), 9);
}

#[test]
fn an_interrupted_run_leaves_nothing() {
    let project = project();
    let rows = "  - - [1, 1, 1, 1]\n    - [0, 1.5]\n".repeat(2000);
    project.write(
        "../big",
        project
            .text("in/a/half.yaml")
            .replacen("- null\n", &(rows + "- null\n"), 1),
    );
    for number in 0..1000 {
        std::fs::hard_link(
            project.path("../big"),
            project.path(format!("in/{number}.yaml")),
        )
        .unwrap();
    }
    let mut child = project
        .command("hipkiln")
        .args(["logic", "in", "-j1", "-o", "out"])
        .spawn()
        .unwrap();
    wait_until(|| {
        !project
            .sh("find .hipkiln-logic-* -name '*.yaml'")
            .out
            .is_empty()
    });
    project.sh(&format!("kill -TERM {}", child.id())).ok();
    assert_eq!(child.wait().unwrap().code(), None);
    assert_eq!(project.sh("ls -A").out, "in\n");
}

#[test]
fn an_edited_file_is_not_replaced() {
    let project = project();
    let prune = "hipkiln logic in --types bf16 -o site";
    project
        .sh(&format!(
            "{prune} && {prune} && echo '# tuned' >>site/a/plain.yaml"
        ))
        .ok();
    project.sh(prune).says(1, &["a/plain.yaml has been edited"]);
    assert!(project.text("site/a/plain.yaml").ends_with("# tuned\n"));
}

#[test]
fn another_file_in_the_records_place_is_not_replaced() {
    let project = project();
    project.write("site.hipkiln.json", "{\"mine\": 1}");
    project
        .sh("hipkiln logic in -o site")
        .says(1, &["site.hipkiln.json is no record"]);
    assert_eq!(project.text("site.hipkiln.json"), "{\"mine\": 1}");
}

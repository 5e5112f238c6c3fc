//! The tree and the record that the release's `hipkiln logic` wrote.

use super::{assert_holds, copy_of};

const PRUNE: &str = "hipkiln logic in -t gfx90a -o site";

#[test]
fn an_unedited_tree_is_replaced() {
    let project = copy_of("logic");
    project.sh(PRUNE).ok();
    assert_eq!(project.sh("ls site").out, "a.yaml\n");
}

#[test]
fn the_same_choices_give_the_same_tree_with_every_value_of_the_record() {
    let project = copy_of("logic");
    let mut released = project.json("site.hipkiln.json");
    project.sh("hipkiln logic in --types bf16 -o site").ok();
    project.sh("diff -r site \"$RELEASED\"/logic/site").ok();

    let record = project.json("site.hipkiln.json");
    // These depend on where it ran, and on which version did.
    for key in ["input", "output", "hipkiln"] {
        assert!(record[key].is_string(), "{key}");
        released[key] = record[key].clone();
    }
    assert_holds(&record, &released, "site.hipkiln.json");
}

#[test]
fn an_edit_to_the_tree_is_kept() {
    for file in ["a.yaml", "b.yaml"] {
        let project = copy_of("logic");
        let record = project.text("site.hipkiln.json");
        project
            .sh(&format!("echo '# tuned' >>site/{file}; {PRUNE}"))
            .says(1, &[file, "edited"]);
        assert!(project.text(format!("site/{file}")).ends_with("# tuned\n"));
        assert_eq!(project.text("site.hipkiln.json"), record);
    }
}

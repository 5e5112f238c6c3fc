//! The tree and the record that the release's `hipkiln logic` wrote.

use super::copy_of;

const PRUNE: &str = "hipkiln logic in -t gfx90a -o site";

#[test]
fn an_unedited_tree_is_replaced() {
    let project = copy_of("logic");
    project.sh(PRUNE).ok();
    assert_eq!(project.sh("ls site").out, "a.yaml\n");
}

#[test]
fn an_edit_to_the_tree_is_kept() {
    for file in ["a.yaml", "b.yaml"] {
        let project = copy_of("logic");
        let record = project.text("site.hipkiln.json");
        project
            .sh(&format!("echo '# tuned' >>site/{file}; {PRUNE}"))
            .says(1, &[file, "edited"]);
        assert!(project.text(&format!("site/{file}")).ends_with("# tuned\n"));
        assert_eq!(project.text("site.hipkiln.json"), record);
    }
}

//! Files that are unknown, damaged or unusual.

use hipkiln_tests::Project;

use super::{BF16, MAP, json, names, project, simple};

const LOG: &str = "hipblaslt-bench -m 1 -n 1 -k 1 --transA T --transB N -r bf16_r\n";

#[test]
fn what_is_not_understood_is_copied_whole_with_a_note() {
    let grid = simple("gfx942", BF16, &[1, 2], "GridBased");
    let unknown = [
        (
            "README",
            "any [ text",
            "the generators do not read a file of that name",
        ),
        (
            "config.yaml",
            "GlobalParameters: {}\n",
            "not a logic file in a known format",
        ),
        (
            "kind.yaml",
            &MAP.replace("GridBased", "Prediction"),
            "how this Prediction logic is searched",
        ),
        (
            "order.yaml",
            &grid.replace("[2, 3, 0, 1]", "[3, 2, 0, 1]"),
            "how this GridBased logic",
        ),
        (
            "tag.yaml",
            &grid.replace("[Device", "!!python/tuple [Device"),
            "it uses YAML's tags",
        ),
        (
            "type.yaml",
            &simple("gfx942", "DataType: 99", &[1], "Equality"),
            "no name for type 99",
        ),
    ];
    let project = Project::with(&[("log", LOG), ("in/known.yaml", &grid)]);
    for (name, text, _) in unknown {
        project.write(format!("in/{name}"), text);
    }
    project.write(
        "in/elsewhere.yaml",
        simple("gfx950", BF16, &[1], "Prediction"),
    );
    let ran = project
        .sh("hipkiln logic in -t gfx942 --types bf16 --ranked-only --shapes log -o out")
        .ok();
    for (name, text, note) in unknown {
        assert_eq!(project.text(format!("out/{name}")), text);
        assert!(
            ran.err
                .lines()
                .any(|line| line.contains(name) && line.contains(note)),
            "{}",
            ran.err
        );
    }
    assert_eq!(
        project.text("out/known.yaml"),
        simple("gfx942", BF16, &[1], "GridBased")
    );
    assert!(!project.path("out/elsewhere.yaml").exists());
}

#[test]
fn a_damaged_file_is_refused_by_its_line_before_the_tree_is_replaced() {
    let project = project();
    project
        .sh("hipkiln logic in --gpu mi250x -o out && cp out.hipkiln.json ../record")
        .ok();
    let good = simple("gfx90a", BF16, &[1, 2], "GridBased");
    for (text, said) in [
        (
            good.replace("0, 1]", "0, 1}"),
            "bad.yaml:14: it is not valid YAML",
        ),
        (
            good.replace("[1, 1.5]", "[2, 1.5]"),
            "bad.yaml:17: the row names solution 2",
        ),
        (
            good.replace("[2, 2, 1, 2]", "[2, x, 1, 2]"),
            "bad.yaml:17: expected a row",
        ),
        (
            good.replace("- gfx90a", "- {CUCount: 1}"),
            "bad.yaml:4: expected a processor",
        ),
        (
            good.replace("- null\n- null", "\0"),
            "bad.yaml:19: it has a zero byte",
        ),
        (
            good[..good.find("- [2, 3").unwrap()].into(),
            "bad.yaml:13: the file ends with only 6",
        ),
        (
            MAP[..MAP.find("Solutions:").unwrap()].into(),
            "bad.yaml:18: the file ends with no `Solutions`",
        ),
    ] {
        project.write("in/b/bad.yaml", &text);
        project
            .sh("hipkiln logic in -o out")
            .says(1, &[said, "restore the file"]);
    }
    assert_eq!(names(&project, "out"), "a/half.yaml a/plain.yaml");
    assert_eq!(project.read("out.hipkiln.json"), project.read("../record"));
    assert_eq!(project.sh("ls -A").out, "in\nout\nout.hipkiln.json\n");
}

#[test]
fn other_spellings_of_yaml_read_as_the_plain_file() {
    let plain = simple("gfx90a", BF16, &[2, 1], "GridBased");
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let aliased = plain
        .replace("[2, 2, 1, 2]", "[2, 2, &one 1, 2]")
        .replace("[1, 1, 1,", "[*one, 1, 1,");
    let project = Project::with(&[
        ("log", LOG),
        ("in/w.yaml", &windows),
        ("in/a.yaml", &aliased),
    ]);
    project.sh("hipkiln logic in --shapes log -o out").ok();
    for name in ["out/w.yaml", "out/a.yaml"] {
        assert_eq!(
            project.text(name),
            simple("gfx90a", BF16, &[1], "GridBased")
        );
    }
}

#[test]
fn links_are_followed_but_a_loop_a_pipe_or_no_logic_is_an_error() {
    let project = project();
    project.sh("mkdir linked && ln -s ../in/a linked/a").ok();
    assert_eq!(json(&project, "linked -o out")["before"]["kernels"], 6);
    assert_eq!(
        names(&project, "out"),
        "a/104.yaml a/half.yaml a/plain.yaml"
    );
    project
        .sh("ln -s . linked/loop && hipkiln logic linked")
        .says(1, &["links to a folder above"]);
    project
        .sh("mkfifo in/pipe.yaml && hipkiln logic in")
        .says(1, &["pipe.yaml is not a plain file"]);
    project
        .sh("mkdir empty && hipkiln logic empty")
        .says(1, &["empty has no logic", "asm_full"]);
}

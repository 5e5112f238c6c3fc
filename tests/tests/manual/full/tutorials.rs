//! Follows each tutorial as a reader would, by the words that open its fenced blocks.
//!
//! A block with `file=NAME` is saved under that name. One of `sh` is run, each in a new shell, and
//! must succeed. One of `text` shows lines that the last commands must have printed, in any order.
//! One of `sh not-run` is skipped.

use hipkiln_tests::{CLANG, Project, deps, repo};

use crate::manual::read;

fn follow(page: &str, project: &Project) {
    let text = read(&repo().join("docs/guides").join(page));
    let mut printed = String::new();
    let mut compared = 0;
    for block in text.split("\n```").skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').unwrap();
        if let Some((_, name)) = kind.split_once(" file=") {
            // Cargo would build hipkiln anew at any other path, even that of a link.
            let body = body.replace("\"../hipkiln", &format!("\"{}", repo().display()));
            project.write(name, format!("{body}\n"));
        } else if kind == "sh" {
            printed = project
                .sh(&format!("set -eo pipefail; exec 2>&1\n{body}"))
                .ok()
                .out;
        } else if kind == "text" {
            for shown in body.lines().filter(|line| !line.is_empty()) {
                let found = printed.lines().any(|line| is_shown_as(line, shown));
                assert!(
                    found,
                    "{page} shows\n{shown}\nbut its commands printed\n{printed}"
                );
                compared += 1;
            }
        } else {
            assert_eq!(
                kind, "sh not-run",
                "{page} has a block that no test would try"
            );
        }
    }
    assert!(compared > 0, "{page} shows no output");
}

/// A line's words, with `#` for each measured figure: one that has a point or a unit. In a row with
/// a sampled time, the counts are sampled too.
fn without_measurements(line: &str) -> String {
    let is_number = |word: &str| {
        let digits = word
            .trim_start_matches(['~', '+', '-'])
            .trim_end_matches('%');
        digits.parse::<f64>().is_ok()
    };
    let mut words = line.split_whitespace().peekable();
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let is_unit = |next: &&str| ["s", "KiB", "MiB", "GiB"].contains(next);
        let has_unit = is_number(word) && words.next_if(is_unit).is_some();
        let is_measured = has_unit || is_number(word) && (word.contains('.') || line.contains('~'));
        kept.push(if is_measured { "#" } else { word });
    }
    kept.join(" ")
}

/// One `…` in what is shown stands for any text.
fn is_shown_as(line: &str, shown: &str) -> bool {
    let line = without_measurements(line);
    let shown = without_measurements(shown);
    match shown.split_once('…') {
        Some((start, end)) => line.starts_with(start) && line.ends_with(end),
        None => line == shown,
    }
}

/// An empty folder, in which `cmake` and `hipcc` work as they do where ROCm is installed.
fn with_rocm() -> Project {
    let mut project = Project::default();
    let tools = deps().display().to_string();
    let toolchain = format!(
        "set(CMAKE_HIP_COMPILER {CLANG})\nset(CMAKE_HIP_COMPILER_ROCM_ROOT {}/tests/cmake/rocm)\n",
        repo().display()
    );
    project.write("../toolchain.cmake", &toolchain);
    let profile = format!("PATH={tools}/hipcc/usr/bin:{tools}/python/bin:$PATH\n");
    project.write("../profile", &profile);
    project.env.extend([
        ("BASH_ENV", project.path("../profile").display().to_string()),
        (
            "CMAKE_TOOLCHAIN_FILE",
            project.path("../toolchain.cmake").display().to_string(),
        ),
        ("LIBRARY_PATH", format!("{tools}/hipcc/lib")),
        ("HIP_CLANG_PATH", format!("{tools}/hipcc/clang")),
    ]);
    project
}

#[test]
fn a_site_builds_with_cmake() {
    follow("tutorial-site.md", &with_rocm());
}

#[test]
fn a_rust_programmer_runs_a_kernel() {
    follow("tutorial-rust.md", &Project::default().with_cargo());
}

#[test]
fn someone_measures_a_build() {
    let project = with_rocm();
    follow("tutorial-measuring.md", &project);
    assert!(project.text("cold.html").contains("Timeline"));
}

//! The links between the pages, and from them into the repository.

use hipkiln_tests::repo;

use super::{files, read};

/// The lines of a page outside its fenced blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("\n```").step_by(2).flat_map(str::lines)
}

/// The anchor that GitHub gives this line, if it is a heading.
fn anchor(line: &str) -> Option<String> {
    let heading = line
        .strip_prefix('#')?
        .trim_start_matches('#')
        .trim()
        .to_lowercase();
    let kept = heading
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    Some(kept.collect::<String>().replace(' ', "-"))
}

#[test]
fn every_link_leads_somewhere() {
    let mut pages = files(&repo().join("docs"), &["md"]);
    for name in ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"] {
        pages.push(repo().join(name));
    }
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in &pages {
        for rest in prose(&read(page)).flat_map(|line| line.split("](").skip(1)) {
            let link = rest.split(')').next().unwrap();
            if link.contains("://") {
                continue;
            }
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_heading = || {
                prose(&read(&path))
                    .filter_map(anchor)
                    .any(|it| it == heading)
            };
            if !path.exists() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{}: {link}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > pages.len());
    assert!(
        broken.is_empty(),
        "these lead nowhere:\n{}",
        broken.join("\n")
    );
}

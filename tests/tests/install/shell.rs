//! What an installation adds to a shell: completions and manual pages.

use hipkiln_tests::Project;

#[test]
fn bash_completes_a_command_or_an_option() {
    let project = Project::default();
    let complete = |words: &str| {
        let script = format!(
            "source <(hipkiln completions bash); COMP_WORDS=(hipkiln {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _hipkiln hipkiln ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        project.sh(&script).ok().out
    };
    assert_eq!(
        [complete("bu"), complete("build --sl")],
        ["build\n", "--slurm\n"]
    );
    project
        .sh("hipkiln completions cmd")
        .says(2, &["bash", "fish", "zsh"]);
}

mod full {
    use super::*;

    #[test]
    fn man_reads_a_page_for_every_command() {
        let project = Project::default();
        project
            .sh("hipkiln man -o man/man1 && hipkiln man | cmp - man/man1/hipkiln.1")
            .ok();
        let read = |page: &str| {
            project
                .sh(&format!("MANWIDTH=200 man -M man {page}"))
                .ok()
                .out
        };
        let top = read("hipkiln");
        let pages: Vec<&str> = top
            .split_whitespace()
            .filter_map(|w| w.strip_suffix("(1)"))
            .collect();
        assert!(
            pages.contains(&"hipkiln-build")
                && top.contains(concat!("hipkiln ", env!("CARGO_PKG_VERSION"))),
            "{top}"
        );
        pages
            .iter()
            .for_each(|page| assert!(read(page).contains("SYNOPSIS"), "{page}"));
        assert!(read("hipkiln-build").contains("--slurm"));
        project
            .sh("hipkiln man -o man/man1/hipkiln.1")
            .says(1, &["cannot write"]);
    }
}

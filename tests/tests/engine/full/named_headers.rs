//! Precompiling a header that the user has named.

use hipkiln_tests::{Project, Toolchain};

fn common(first: &str) -> String {
    format!(
        "#pragma once\n{first}\ninline const char *where() {{ return __FILE__; }}\n\
         template <class T> __device__ T twice(T x) {{ return x + x; }}\n"
    )
}

fn project(common: &str) -> Project {
    let body = "__global__ void k(int *x) { *x = twice(*x); }\nauto name() { return where(); }\n";
    let mut project = Project::without_hip(&[
        ("src/common.h", common),
        (
            "src/a.h",
            "#pragma once\n#include \"common.h\"\nint in_a();\n",
        ),
        ("src/b.h", "#include \"common.h\"\nint in_b();\n"),
    ]);
    for (name, header) in [("a", "a.h"), ("b", "b.h"), ("c", "common.h")] {
        project.write(
            format!("src/{name}.hip"),
            format!("#include \"{header}\"\n{body}"),
        );
        project.write(
            format!("src/in/{name}.hip"),
            format!("#include \"../{header}\"\n{body}"),
        );
    }
    project.env.insert("HIPKILN_PRECOMPILE", "common.h".into());
    project
}

/// Checks the object against clang's own, and gives the header of each pass and the number made.
#[track_caller]
fn compile(project: &Project, source: &str) -> (Vec<String>, usize) {
    let line = format!("$CLANG $QUICK -O3 --offload-arch=gfx90a -cuid=1 -c {source} -o");
    project.sh(&format!("{line} plain.o")).ok();
    let ran = project
        .sh(&format!(
            "hipkiln run -- hipkiln cc {line} k.o && cmp k.o plain.o"
        ))
        .ok();
    let headers = ran.jobs().iter().filter_map(|job| job["header"].as_str());
    (
        headers
            .filter(|name| name.starts_with('"'))
            .map(String::from)
            .collect(),
        ran.ran("pch").len(),
    )
}

#[test]
fn the_header_that_sources_share_is_made_once_for_each_spelling_of_its_path() {
    for toolchain in Toolchain::all() {
        let project = project(&common("")).on(toolchain);
        let both = vec!["\"common.h\"".to_owned(); 2];
        assert_eq!(compile(&project, "$PWD/src/a.hip"), (Vec::new(), 0));
        // The first pair is made together with the wrapper's.
        assert_eq!(compile(&project, "$PWD/src/b.hip"), (both.clone(), 4));
        assert_eq!(compile(&project, "$PWD/src/c.hip"), (both.clone(), 0));
        assert_eq!(compile(&project, "$PWD/src/in/a.hip"), (Vec::new(), 0));
        assert_eq!(compile(&project, "$PWD/src/in/b.hip"), (both.clone(), 2));
        project.edit_slyly("src/common.h", "x + x", "x * x");
        assert_eq!(compile(&project, "$PWD/src/a.hip"), (both, 2));
        // A precompiled header would spell a relative path in full.
        assert!(compile(&project, "src/a.hip").0.is_empty());
    }
}

#[test]
fn a_header_is_left_alone_if_its_meaning_depends_on_who_includes_it() {
    let sets_constant = "static __constant__ int factor;\ninline void *at() { return &factor; }\n\
        void *used = at();";
    for first in [
        "#include \"a.h\"",
        "#define NEXT \"a.h\"\n#include NEXT",
        sets_constant,
    ] {
        let project = project(&common(first));
        compile(&project, "$PWD/src/a.hip");
        project.sh("echo >>src/a.hip").ok();
        assert!(compile(&project, "$PWD/src/a.hip").0.len() < 2, "{first}");
    }
    let project = project(&common(
        "#ifdef WIDE\n#define twice(x) 7\n#define T U\n#endif\n#undef twice",
    ));
    compile(&project, "$PWD/src/a.hip");
    assert_eq!(compile(&project, "$PWD/src/c.hip").0.len(), 2);
    project.write(
        "src/b.h",
        "#define WIDE (1)\n#include \"common.h\"\nint in_b();\n",
    );
    assert!(compile(&project, "$PWD/src/b.hip").0.is_empty());
}

#[test]
fn a_build_takes_the_name_as_an_option() {
    let mut project = project(&common(""));
    project.env.remove("HIPKILN_PRECOMPILE");
    let arguments = "$PWD/src/?.hip -t gfx90a --verify";
    let ran = project.build(&format!("{arguments} --precompile src/common.h -- $QUICK"));
    assert!(ran.ran("pch").contains(&"\"common.h\" gfx90a".into()) && ran.precompiled() == 3);
    // A build that has not named it takes no result that was made with it.
    let unnamed = project.build(&format!("{arguments} -- $QUICK"));
    assert_eq!(unnamed.ran("compile").len(), 3);
}

#[test]
fn a_run_hands_the_name_to_its_launchers() {
    let mut project = project(&common(""));
    project.env.remove("HIPKILN_PRECOMPILE");
    project.write(
        "build",
        "for s in a b; do $CLANG $QUICK --offload-arch=gfx90a -c $PWD/src/$s.hip; done",
    );
    let ran = project
        .sh("hipkiln run --precompile common.h -- sh build")
        .ok();
    assert!(ran.ran("pch").contains(&"\"common.h\" host".into()));
}

#[test]
fn a_named_header_that_cannot_be_precompiled_is_pointed_out() {
    let ran = project(&common("")).build("src/a.hip -t gfx90a -- $QUICK");
    ran.says(
        0,
        &["common.h is not precompiled, as the compiler does not reach it by an absolute"],
    );
}

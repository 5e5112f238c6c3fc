//! Precompiling the headers that a project includes in quotes.

use hipkiln_tests::project::{Project, Toolchain};

use crate::without_hip;

/// It is far larger than the substitute for clang's HIP header, so that it is worth precompiling.
fn common(first: &str) -> String {
    let filler: String = (0..4000).map(|n| format!("int declared_function_{n}(int);\n")).collect();
    format!(
        "#pragma once\n{first}\ninline const char *where() {{ return __FILE__; }}\n\
         template <class T> __device__ T twice(T x) {{ return x + x; }}\n{filler}"
    )
}

fn project(common: &str) -> Project {
    let body = "__global__ void k(int *x) { *x = twice(*x); }\nauto name() { return where(); }\n";
    let project = without_hip(&[
        ("src/common.h", common),
        ("src/a.h", "#pragma once\n#include \"common.h\"\nint in_a();\n"),
        ("src/b.h", "#include \"common.h\"\nint in_b();\n"),
    ]);
    for (name, header) in [("a", "a.h"), ("b", "b.h"), ("c", "common.h")] {
        project.write(&format!("src/{name}.hip"), &format!("#include \"{header}\"\n{body}"));
        project.write(&format!("src/in/{name}.hip"), &format!("#include \"../{header}\"\n{body}"));
    }
    project
}

/// Checks the object against clang's own, and gives the header of each pass and the number made.
#[track_caller]
fn compile(project: &Project, source: &str) -> (Vec<String>, usize) {
    let line = format!("$CLANG $QUICK -O3 --offload-arch=gfx90a -cuid=1 -c {source} -o");
    project.sh(&format!("{line} plain.o")).ok();
    let ran = project.sh(&format!("HIPKILN_VERIFY=1 hipkiln run -- hipkiln cc {line} k.o")).ok();
    let names = |object| project.sh(&format!("strings {object} | grep common.h")).out;
    assert_eq!(names("k.o"), names("plain.o"));
    let headers = ran.jobs().iter().filter_map(|job| job["header"].as_str());
    (headers.filter(|name| name.starts_with('"')).map(String::from).collect(), ran.ran("pch").len())
}

#[test]
fn the_header_that_sources_share_is_made_once_for_each_spelling_of_its_path() {
    for toolchain in Toolchain::ALL {
        let project = project(&common("")).on(toolchain);
        let both = vec!["\"common.h\"".to_owned(); 2];
        for (source, made) in [("a", 2), ("b", 0), ("c", 0), ("in/a", 2), ("in/b", 0)] {
            let used = compile(&project, &format!("$PWD/src/{source}.hip"));
            assert_eq!(used, (both.clone(), made), "{source}");
        }
        // `a.h` is now wanted often, but the header that all share is the one to make again.
        for edit in ["// one", "// two"] {
            project.write("src/a.hip", &(project.text("src/a.hip") + edit));
            compile(&project, "$PWD/src/a.hip");
            project.write("src/c.hip", &(project.text("src/c.hip") + edit));
            compile(&project, "$PWD/src/c.hip");
        }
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
    for first in ["#include \"a.h\"", "#define NEXT \"a.h\"\n#include NEXT", sets_constant] {
        let project = project(&common(first));
        assert!(compile(&project, "$PWD/src/a.hip").0.len() < 2, "{first}");
    }
    let project =
        project(&common("#ifdef WIDE\n#define twice(x) 7\n#define T U\n#endif\n#undef twice"));
    compile(&project, "$PWD/src/a.hip");
    project.write("src/b.h", "#define WIDE (1)\n#include \"common.h\"\nint in_b();\n");
    assert!(compile(&project, "$PWD/src/b.hip").0.is_empty());
}

#[test]
fn a_build_shares_the_projects_header_too() {
    let project = project(&common(""));
    let sources = "$PWD/src/a.hip $PWD/src/b.hip $PWD/src/c.hip";
    let ran = project.build(&format!("{sources} -t gfx90a --verify -- $QUICK"));
    assert_eq!((ran.ran("pch"), ran.precompiled()), (vec!["\"common.h\" gfx90a".into()], 3));
}

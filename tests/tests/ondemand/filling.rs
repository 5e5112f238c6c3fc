//! `hipkiln fill`.

use std::fs;
use std::path::PathBuf;

use hipkiln_object::{CodeObject, bundle};
use hipkiln_tests::{Project, Toolchain, wait_until};

use super::{B, TWO_KERNELS, project, symbols};

/// Builds `lib/k.so`, and removes the source.
fn library(source: &str, toolchain: Toolchain, options: &str, flags: &str) -> Project {
    let project = project(source, toolchain);
    let build =
        format!("hipkiln run --report build.json {options} -- hipkiln cc $CC {flags} k.hip");
    let plain =
        format!("hipkiln run --measure-only --report plain.json -- $CC {flags} k.hip -o plain.o");
    let link = "mkdir lib && cc -shared k.o -o lib/k.so && rm -r k.hip runtime";
    project.sh(&format!("{build} && {plain} && {link}")).ok();
    project
}

fn parts(project: &Project) -> Vec<PathBuf> {
    let found = project.sh("find $PWD/lib -path '*.kernels/*' -type f").ok();
    found.out.lines().map(PathBuf::from).collect()
}

/// The code object of each part.
fn code(project: &Project) -> Vec<Vec<u8>> {
    let code = |path| {
        let part = fs::read(path).unwrap();
        let start = part.windows(4).position(|it| it == b"\x7fELF").unwrap();
        part[start..].to_vec()
    };
    parts(project).into_iter().map(code).collect()
}

#[test]
fn a_source_in_one_part_is_the_plain_code_object() {
    let source = format!(
        "{TWO_KERNELS}#define N 2\n__global__ void c(float *x, int n) {{\n#pragma unroll N\n\
         for (int i = 0; i < n; i++) x[i] = x[i] * __builtin_COLUMN() + __LINE__; }}"
    );
    for toolchain in Toolchain::all() {
        for (form, flags) in [("kernels", ""), ("files", ""), ("kernels", "-ffast-math")] {
            let project = library(&source, toolchain, &format!("--on-demand={form}"), flags);
            project.sh("HIPKILN_VERIFY=1 hipkiln fill -j1 lib").ok();
            let plain = bundle::read(&project.read("plain.o")).unwrap().remove(0);
            assert!(
                code(&project) == [&*plain[0].code],
                "{toolchain:?} {form} {flags}"
            );
        }
    }
}

/// Each of these defeats some output of a preprocessor.
const STATEFUL: &str = r#"#include "once.h"
#include "linked/../once.h"
#include <linked/alias.h>
#if __COUNTER__ + 1 != __COUNTER__ || !__has_include("unread.h") || __has_include("later.h")
#error
#endif
#define N 1
_Pragma("push_macro(\"N\")")
#undef N
_Pragma("pop_macro(\"N\")")
#pragma pack(N)
struct Packed { char a; Once b; };
#line 500
#if N
extern "C" __global__ void k(long *x, const char **text) {
    *x = sizeof(Packed) + 10 * __COUNTER__ + 100 * __LINE__;
    auto lambda = [] {};
    text[0] = name<decltype(lambda)>();
    text[1] = __FILE__;
}
#endif
"#;

#[test]
fn a_source_that_is_kept_reads_as_it_did_in_its_build() {
    let once = "_Pragma(\"once\")\nstruct Once { int a; };\n\
                template <class> __device__ const char *name() { return __PRETTY_FUNCTION__; }";
    for toolchain in Toolchain::all() {
        for flags in ["-I. k.hip", "-g -I\"$PWD\" \"$PWD/k.hip\""] {
            let project = project(STATEFUL, toolchain);
            project.write("once.h", once);
            project.write("unread.h", "");
            let script = format!(
                "mkdir linked && ln -s ../once.h linked/alias.h && $CC {flags} -o plain.o &&
                 HIPKILN_ON_DEMAND=files hipkiln cc $CC {flags} && mkdir lib &&
                 cc -shared k.o -o lib/k.so && rm -r linked *.h k.hip && touch later.h &&
                 hipkiln fill lib"
            );
            project.sh(&script).ok();
            let plain = bundle::read(&project.read("plain.o")).unwrap().remove(0);
            assert!(code(&project) == [&*plain[0].code], "{toolchain:?} {flags}");
        }
    }
}

#[test]
fn a_source_that_is_kept_may_be_built_from_an_empty_folder() {
    for toolchain in Toolchain::all() {
        let project = project(TWO_KERNELS, toolchain);
        project.write("first.h", "");
        let script = "top=$PWD && mkdir build && cd build &&
            HIPKILN_ON_DEMAND=files hipkiln cc $CC -I$top -include first.h $top/k.hip &&
            cc -shared k.o -o ../k.so && cd .. && rm -r build && hipkiln fill k.so";
        project.sh(script).ok();
        assert!(symbols(&project, "k.so", false).is_empty());
    }
}

#[test]
fn an_update_of_the_systems_libraries_changes_nothing() {
    let mut project = project(TWO_KERNELS, Toolchain::Clang19);
    project.set_path("LD_LIBRARY_PATH", "system");
    let script = "mkdir system && cp /lib/x86_64-linux-gnu/libz.so.1 system &&
        HIPKILN_ON_DEMAND=kernels hipkiln cc $CC k.hip && cc -shared k.o -o k.so &&
        echo >>system/libz.so.1 && hipkiln fill k.so";
    project.sh(script).ok();
    assert!(symbols(&project, "k.so", false).is_empty());
}

#[test]
fn one_source_is_shared_out_among_the_tokens() {
    for toolchain in Toolchain::all() {
        let project = library(TWO_KERNELS, toolchain, "--on-demand", "");
        project.sh("hipkiln fill -j8 lib/k.so").ok();
        let mut kernels = Vec::new();
        for code in code(&project) {
            let found = CodeObject::parse(&code).unwrap().kernels;
            kernels.push(found.into_iter().map(|it| it.name).collect::<Vec<_>>());
        }
        kernels.sort();
        assert_eq!(kernels, [[B], ["a"]]);
    }
}

#[test]
fn only_what_is_wanted_and_missing_is_generated() {
    let project = library(
        TWO_KERNELS,
        Toolchain::Clang19,
        "--on-demand",
        "--offload-arch=gfx1100",
    );
    project.write("list", "a");
    let fill = |options: &str| project.sh(&format!("hipkiln fill -j1 lib {options}")).ok();
    assert_eq!(
        fill("--kernels list -t gfx90a").ran("generate"),
        ["k gfx90a"]
    );
    assert_eq!(symbols(&project, "lib/k.so", true), ["a"]);
    assert!(fill("--kernels list -t gfx90a").jobs().is_empty());
    assert_eq!(fill("").ran("generate").len(), 2);
    assert!(symbols(&project, "lib/k.so", false).is_empty());
    assert!(fill("").jobs().is_empty());
}

#[test]
fn a_damaged_part_is_made_again() {
    let project = library(TWO_KERNELS, Toolchain::Clang19, "--on-demand", "");
    project.sh("hipkiln fill -j1 lib").ok();
    let path = &parts(&project)[0];
    let sound = fs::read(path).unwrap();
    let mut damaged = sound.clone();
    damaged[sound.len() / 2] ^= 1;
    fs::write(path, damaged).unwrap();
    assert!(symbols(&project, "lib/k.so", true).is_empty());
    project.sh("hipkiln fill -j1 lib").ok();
    assert!(fs::read(path).unwrap() == sound);
}

#[test]
fn a_back_ends_error_is_shown_and_the_other_parts_are_kept() {
    let source = format!("{TWO_KERNELS}__global__ void c() {{ asm(\"s_nip 1\"); }}");
    let project = project(&source, Toolchain::Clang19);
    let build = "HIPKILN_ON_DEMAND=kernels hipkiln cc $CC k.hip && cc -shared k.o -o k.so";
    project.sh(build).ok();
    project
        .sh("hipkiln fill -j8 k.so")
        .says(1, &["invalid instruction", "others have been kept"]);
    assert_eq!(symbols(&project, "k.so", false), ["_Z1cv"]);
}

#[test]
fn another_compiler_generates_nothing() {
    let mut project = project(TWO_KERNELS, Toolchain::Clang19);
    project.around_both_stages("", "");
    let line = "$HIPKILN_CLANG ${CC#* } k.hip && cc -shared k.o -o k.so";
    project
        .sh(&format!("HIPKILN_ON_DEMAND=kernels hipkiln cc {line}"))
        .ok();
    project.edit_slyly("../shim", "exit $status", "exit\t$status");
    project
        .sh("hipkiln fill k.so")
        .says(1, &["shim, with which k.hip was built, has changed"]);
    assert!(symbols(&project, "k.so", true).is_empty());
}

#[test]
fn a_killed_fill_keeps_the_parts_that_it_had_made() {
    let mut project = project(TWO_KERNELS, Toolchain::Clang19);
    project.set_path("MARKS", "../marks");
    let second_waits = "[ -z \"$HOLD\" ] || mkdir $MARKS 2>/dev/null || sleep 100";
    project.around_both_stages(second_waits, "");
    let line = "$HIPKILN_CLANG ${CC#* } --offload-arch=gfx1100 k.hip && cc -shared k.o -o k.so";
    project
        .sh(&format!("HIPKILN_ON_DEMAND=kernels hipkiln cc {line}"))
        .ok();
    let mut fill = project
        .hipkiln("fill -j1 k.so")
        .env("HOLD", "1")
        .spawn()
        .unwrap();
    wait_until(|| !symbols(&project, "k.so", true).is_empty());
    fill.kill().unwrap();
    fill.wait().unwrap();
    let resumed = project
        .sh("rm -r $HIPKILN_CACHE && hipkiln fill -j1 k.so")
        .ok();
    assert_eq!(resumed.ran("generate").len(), 1);
    assert!(symbols(&project, "k.so", false).is_empty());
}

#[test]
fn a_comparison_counts_what_was_generated_later() {
    let project = library(TWO_KERNELS, Toolchain::Clang19, "--on-demand", "");
    let compare = || {
        project
            .sh("hipkiln report build.json --against plain.json")
            .ok()
            .out
    };
    assert!(!compare().contains("(generated later)"));
    project.sh("hipkiln fill lib").ok();
    assert!(compare().contains("(generated later)"), "{}", compare());
}

#[test]
fn a_path_with_nothing_to_fill_is_named() {
    let project = library(TWO_KERNELS, Toolchain::Clang19, "--on-demand", "");
    for (arguments, cause) in [
        ("k.o", "k.o has no program or shared library"),
        ("lib /bin/sh", "/bin/sh has no program or shared library"),
        ("gone", "gone"),
        ("lib -t gfx942", "nothing was deferred for these targets"),
    ] {
        project
            .sh(&format!("hipkiln fill {arguments}"))
            .says(2, &[cause]);
    }
    assert!(parts(&project).is_empty());
}

#[test]
fn a_later_releases_container_is_refused() {
    let project = library(TWO_KERNELS, Toolchain::Clang19, "--on-demand", "");
    project
        .sh("sed -i s/hipkiln-1-/hipkiln-2-/g lib/k.so && hipkiln fill lib")
        .says(1, &["a later release of hipkiln"]);
}

//! `HIPKILN_BASE_DIR`: results from another checkout, build folder or toolchain prefix.

use hipkiln_tests::{Project, Ran, Toolchain, kernel};

const KERNEL: &str = "#include <own.h>\n__global__ void k(int *x) { *x = VALUE; }\n";

/// Two checkouts whose paths differ in length, each with its own copy of the substitute for HIP.
fn checkouts(header: &str, toolchain: Toolchain) -> Project {
    let project =
        Project::without_hip(&[("a/src/k.hip", KERNEL), ("a/inc/own.h", header)]).on(toolchain);
    project
        .sh("cp -r runtime a; mkdir a/build; cp -r a longer; mv longer/build{,-2}")
        .ok();
    project
}

/// Compiles as CMake would, and checks the object against clang's own.
#[track_caller]
fn compile(project: &Project, checkout: &str, flags: &str) -> Ran {
    let line = format!(
        "$CLANG ${{QUICK/\\/runtime//{checkout}/runtime}} -O3 --offload-arch=gfx90a -cuid=1 \
         -I$top/inc {flags} -c $top/src/k.hip -o"
    );
    let ran = project.sh(&format!(
        "top=$PWD/{checkout}; cd $top/build*; {line} plain.o 2>/dev/null && \
         HIPKILN_BASE_DIR=$top hipkiln run -- hipkiln cc {line} k.o && cmp k.o plain.o"
    ));
    ran.ok()
}

/// What became of the device's compile.
fn fate(ran: &Ran) -> &'static str {
    let job = ran
        .jobs()
        .iter()
        .find(|job| job["kind"] == "compile" && job["target"] == "gfx90a");
    match [&job.unwrap()["cached"], &job.unwrap()["cut_off"]].map(|value| *value == true) {
        [true, false] => "hit",
        [true, true] => "cut off",
        _ => "compiled",
    }
}

#[test]
fn the_files_of_the_new_checkout_are_what_counts() {
    let project = checkouts("#define VALUE 1", Toolchain::Clang19);
    compile(&project, "a", "-I$top/later");
    project.write("longer/inc/own.h", "#define VALUE 2");
    assert_eq!(
        fate(&compile(&project, "longer", "-I$top/later")),
        "compiled"
    );

    // A header that is named by its absolute path stays where it is.
    let pinned = format!("#include \"{}\"", project.path("a/inc/pinned.h").display());
    for checkout in ["a", "longer"] {
        project.write(format!("{checkout}/inc/own.h"), &pinned);
        project.write(format!("{checkout}/inc/pinned.h"), "#define VALUE 3");
    }
    compile(&project, "a", "");
    project.write("a/inc/pinned.h", "#define VALUE 4");
    assert_eq!(fate(&compile(&project, "longer", "")), "compiled");

    for checkout in ["a", "longer"] {
        project.write(
            format!("{checkout}/inc/own.h"),
            "#define VALUE 5\n#warning here",
        );
    }
    compile(&project, "a", "");
    let ran = compile(&project, "longer", "").says(0, &["longer/inc/own.h:2"]);
    assert!(
        fate(&ran) == "cut off" && !ran.err.contains("a/inc"),
        "{}",
        ran.err
    );
}

#[test]
fn a_header_that_gcc_spells_in_its_own_way_is_not_taken_for_the_first_checkouts() {
    let project = Project::with(&[("a/k.hip", &kernel("#include <name.h>", "NAME"))]);
    project.write("a/inc/name.h", "#define NAME first\n");
    project
        .sh("mkdir a/build; cp -r a b; echo '#define NAME other' >b/inc/name.h")
        .ok();
    for top in ["a", "b"] {
        let build = "hipkiln build k.hip -t host -- -isystem $PWD/build/../inc";
        project
            .sh(&format!("cd {top}; HIPKILN_BASE_DIR=$PWD {build}"))
            .ok();
    }
    assert_eq!(project.kernels_in("b/kernels/k/host.co"), ["other"]);
}

#[test]
fn a_front_end_elsewhere_is_cut_off_whichever_had_a_precompiled_header() {
    for toolchain in Toolchain::all() {
        let project = checkouts("#define VALUE N\nconst char *where = __FILE__;", toolchain);
        for (checkout, macros, expected) in [
            ("a", ["-DN=1", "-DN=2", "-DN=3"], "compiled"),
            ("longer", ["-DN=3", "-DN=2", "-DN=1"], "cut off"),
        ] {
            for (number, flag) in macros.into_iter().enumerate() {
                let ran = compile(&project, checkout, flag);
                assert_eq!(
                    (fate(&ran), ran.precompiled() > 0),
                    (expected, number == 2),
                    "{toolchain:?}"
                );
            }
        }
    }
}

#[test]
fn a_units_id_follows_its_package_rather_than_its_stage() {
    let project = Project::without_hip(&[]);
    let object = |folder: &str, setting: &str, value: u32| {
        project.write(
            format!("{folder}/src/k.hip"),
            format!("static int v = {value};"),
        );
        let hash = if setting.starts_with("SPACK") {
            folder
        } else {
            ""
        };
        let ran = project.sh(&format!(
            "top=$PWD/{folder}; mkdir $top/build-{hash}; cd $top/build-*; {setting} hipkiln run -- \
             hipkiln cc $CLANG $QUICK --offload-arch=gfx90a -I$PWD -c $top/src/k.hip -o $PWD/k.o && \
             nm k.o | grep -o '__hip_cuid_.*'"
        ));
        (ran.all_cached(), ran.ok().out)
    };
    let (_, first) = object("aaaaaaa", "SPACK_DEBUG_LOG_ID=lib-aaaaaaa", 1);
    assert_eq!(
        object("bbbbbbb", "SPACK_DEBUG_LOG_ID=lib-bbbbbbb", 1),
        (true, first.clone())
    );
    assert_ne!(
        object("ccccccc", "SPACK_DEBUG_LOG_ID=app-ccccccc", 1).1,
        first
    );

    let (_, first) = object("one", "HIPKILN_BASE_DIR=$top", 1);
    assert_eq!(
        object("two", "HIPKILN_BASE_DIR=$top", 1),
        (true, first.clone())
    );
    assert_ne!(object("three", "HIPKILN_BASE_DIR=$top", 2).1, first);
    let recursive = "export HIPKILN_BASE_DIR=$PWD HIPKILN_PACKAGE=all; for d in one two; do \
        (cd $d/src; hipkiln cc $CLANG $QUICK --offload-arch=gfx90a -c k.hip); done; ld -r {one,two}/src/k.o";
    project.sh(recursive).ok();
    project
        .sh("HIPKILN_BASE_DIR=. hipkiln build one/src/k.hip -t gfx90a")
        .says(2, &["absolute"]);
}

#[test]
fn another_checkout_hits_unless_the_output_depends_on_its_path() {
    let in_host_code = "#define VALUE 1\nconst char *where() { return __FILE__; }";
    let lambda = "template <class T> __device__ constexpr int size(T) {
        return sizeof(__PRETTY_FUNCTION__); }\n#define VALUE size([] {})";
    for (header, flags, expected) in [
        ("#define VALUE 1", "", "hit"),
        ("#define VALUE 1", "-O0", "hit"),
        (
            "#define VALUE 1 // assert\n#define assert(x)",
            "-DNDEBUG",
            "hit",
        ),
        (in_host_code, "", "cut off"),
        (in_host_code, "-O0", "cut off"),
        ("#define VALUE 1", "-DDATA=$top/data", "cut off"),
        ("#define VALUE 1\n#define UNUSED __FILE__", "", "hit"),
        (
            "#define VALUE sizeof(__FILE__)",
            "-ffile-prefix-map=$top=.",
            "cut off",
        ),
        (
            "#define VALUE 1",
            "-g -ffile-prefix-map=$top=. -fdebug-compilation-dir=.",
            "cut off",
        ),
        // None of these leaves the text of a path in the output.
        ("#define VALUE sizeof(__FILE__)", "", "compiled"),
        ("", "'-DVALUE=sizeof(__FILE__)'", "compiled"),
        (
            "#define GLUE(a, b) a##b\n#define VALUE sizeof(GLUE(__FI, LE__))",
            "",
            "compiled",
        ),
        (
            &lambda.replace("__PRETTY_FUNCTION__", "GLUE(__PRETTY, _FUNCTION__)"),
            "'-DGLUE(a,b)=a##b'",
            "compiled",
        ),
        (lambda, "", "compiled"),
        ("#define VALUE 1", "-g", "compiled"),
    ] {
        let mut project = checkouts(header, Toolchain::Clang19);
        project.env.insert("HIPKILN_PCH", "0".into());
        assert_eq!(fate(&compile(&project, "a", flags)), "compiled");
        assert_eq!(
            fate(&compile(&project, "longer", flags)),
            expected,
            "{header} {flags}"
        );
    }
}

#[test]
fn the_same_toolchain_under_another_prefix_hits() {
    let project = Project::with(&[("k.hip", &kernel("", "k"))]);
    let copy = "for p in one other; do mkdir -p $p/llvm/{bin,lib}; cp -r $ROCM_PATH $p/rocm
        cp -L $CLANG $p/llvm/bin/clang++; cp -L /usr/lib/llvm-19/bin/lld $p/llvm/bin
        cp -rL /usr/lib/llvm-19/lib/clang/19/include $p/llvm/lib/include
        mkdir -p $p/llvm/lib/clang/19; mv $p/llvm/lib/{,clang/19/}include; done";
    project.sh(copy).ok();
    let build = |prefix: &str| {
        project.sh(&format!(
            "HIPKILN_BASE_DIR=$PWD ROCM_PATH=$PWD/{prefix}/rocm \
             HIPKILN_CLANG=$PWD/{prefix}/llvm/bin/clang++ hipkiln build k.hip -t gfx90a -o out-{prefix}"
        ))
    };
    assert_eq!(build("one").ok().ran("compile"), ["k gfx90a"]);
    assert!(build("other").ok().all_cached());
    project
        .sh("echo '#define sinf cosf' >>other/rocm/include/hip/hip_runtime.h")
        .ok();
    build("other").ok();
    assert_ne!(
        project.read("out-one/k/gfx90a.co"),
        project.read("out-other/k/gfx90a.co")
    );
}

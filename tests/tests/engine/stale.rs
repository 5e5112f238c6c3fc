//! Every way that we know for a kernel to go stale. Each test names its kernel by a macro, changes
//! something, and reads the name back from the code object.

use hipkiln_tests::{CLANG, Project, Toolchain, bare, kernel, rocm};

/// Builds, checks the name, and checks that the result is then cached.
#[track_caller]
fn expect(project: &Project, flags: &str, name: &str) {
    let arguments = format!("src/k.hip -t gfx90a -- -nogpuinc {flags}");
    project.build(&arguments);
    assert_eq!(project.kernels_in("kernels/k/gfx90a.co"), [name]);
    assert!(
        project
            .text("kernels/k.hipfb")
            .contains(&format!("{name}.kd"))
    );
    assert!(project.build(&arguments).all_cached());
}

#[test]
fn an_edit_that_changes_neither_size_nor_time() {
    for toolchain in Toolchain::all() {
        let project = Project::with(&[
            ("src/k.hip", &bare("#include \"a.h\"")),
            ("src/a.h", "#define NAME aa"),
            ("src/b.h", "#define NAME cc"),
        ])
        .on(toolchain);
        expect(&project, "", "aa");
        project.edit_slyly("src/a.h", "aa", "bb");
        expect(&project, "", "bb");
        project.edit_slyly("src/a.h", "bb", "aa");
        assert!(
            project
                .build("src/k.hip -t gfx90a -- -nogpuinc")
                .all_cached(),
            "the older state is remembered"
        );
        expect(&project, "", "aa");
        project.edit_slyly("src/k.hip", "a.h", "b.h");
        expect(&project, "", "cc");
        project.edit_slyly("kernels/k/gfx90a.co", "cc.kd", "xx.kd");
        expect(&project, "", "cc");
    }
}

#[test]
fn a_header_that_only_one_device_reads() {
    for toolchain in Toolchain::all() {
        let source = bare("#if __HIP_DEVICE_COMPILE__ && __gfx90a__\n#include \"cdna.h\"\n#endif");
        let project =
            Project::with(&[("k.hip", &source), ("cdna.h", "#define NAME aa")]).on(toolchain);
        project.build("k.hip -t gfx90a,gfx1100 -- -nogpuinc");
        project.edit_slyly("cdna.h", "aa", "bb");
        assert_eq!(
            project
                .build("k.hip -t gfx90a,gfx1100 -- -nogpuinc")
                .ran("compile"),
            ["k gfx90a"]
        );
        assert_eq!(project.kernels_in("kernels/k/gfx90a.co"), ["bb"]);
    }
}

#[test]
fn a_new_header_that_shadows_another() {
    for toolchain in Toolchain::all() {
        for include in [
            "#include \"sub/n.h\"",
            "#define WHICH \"sub/n.h\"\n#include WHICH",
        ] {
            let project = Project::with(&[
                ("src/k.hip", &bare(include)),
                ("last/sub/n.h", "#define NAME last"),
            ])
            .on(toolchain);
            let flags = "-I./missing -I middle/ -isystem last";
            project.write("middle/other.h", "");
            expect(&project, flags, "last");
            for folder in ["middle", "missing", "src"] {
                project.write(
                    format!("{folder}/sub/n.h"),
                    format!("#define NAME {folder}"),
                );
                expect(&project, flags, folder);
            }
            project
                .sh("rm -r src/sub; ln -sfn ../../last/sub/n.h missing/sub/n.h")
                .ok();
            expect(&project, flags, "last");
        }
    }
}

#[test]
fn a_new_header_that_satisfies_has_include() {
    for toolchain in Toolchain::all() {
        let ask = |name| {
            format!("#if __has_include({name})\n#define NAME yes\n#else\n#define NAME no\n#endif")
        };
        for (name, file) in [("<opt/x.h>", "inc/opt/x.h"), ("\"x.h\"", "inc/deep/x.h")] {
            let project = Project::with(&[
                ("src/k.hip", &bare("#include <deep/ask.h>")),
                ("inc/deep/ask.h", &ask(name)),
            ])
            .on(toolchain);
            expect(&project, "-Iinc", "no");
            project.write(file, "");
            expect(&project, "-Iinc", "yes");
            std::fs::remove_file(project.path(file)).unwrap();
            expect(&project, "-Iinc", "no");
        }
        let project = Project::with(&[("k.hip", &bare(&format!("#define X <x.h>\n{}", ask("X"))))])
            .on(toolchain);
        project.build("k.hip -t gfx90a -- -nogpuinc -I.");
        project.write("x.h", "");
        project.build("k.hip -t gfx90a -- -nogpuinc -I.");
        assert_eq!(project.kernels_in("kernels/k/gfx90a.co"), ["yes"]);
    }
}

#[test]
fn a_new_header_in_a_folder_whose_listing_the_launcher_remembers() {
    for toolchain in Toolchain::all() {
        let source = "#include <sub/n.h>\nextern \"C\" int hipLaunchKernel(...);\n";
        let files = [
            ("../first/sub/other.h", ""),
            ("../last/sub/n.h", "#define NAME last"),
        ];
        let project = Project::with(&files).on(toolchain);
        project.write("k.hip", bare(source));
        let root = project.path("..").display().to_string();
        let name = || {
            project.sh(&format!(
                "sleep 0.05; hipkiln cc $CLANG -nogpuinc --offload-arch=gfx90a --cuda-device-only \
                 --no-gpu-bundle-output -I{root}first -I{root}last -c k.hip -o k.co"
            )).ok();
            project.kernels_in("k.co").concat()
        };
        assert_eq!([name(), name()], ["last", "last"]);
        project.write("../first/sub/n.h", "#define NAME first");
        assert_eq!(name(), "first", "{toolchain:?}");
    }
}

#[test]
fn the_host_back_end_notices_the_same_things() {
    let source = kernel(
        "#if __has_include(\"x.h\")\n#define NAME yes\n#else\n#include <n.h>\n#endif",
        "NAME",
    );
    let project = Project::with(&[("k.hip", &source), ("two/n.h", "#define NAME two")]);
    for (file, name) in [("unrelated.h", "two"), ("one/n.h", "one"), ("x.h", "yes")] {
        project.write(file, format!("#define NAME {name}"));
        project.build("k.hip -t host -- -Ione -Itwo");
        assert_eq!(project.kernels_in("kernels/k/host.co"), [name]);
    }
    assert!(project.build("k.hip -t host -- -Ione -Itwo").all_cached());
}

#[test]
fn a_changed_flag_or_variable() {
    let source = bare(
        "#ifdef __FAST_MATH__\n#define NAME fast\n#elif !defined(NAME)\n#include <n.h>\n#endif",
    );
    let mut project = Project::with(&[
        ("src/k.hip", &source),
        ("a/n.h", "#define NAME a"),
        ("b/n.h", "#define NAME b"),
        ("flags", "-DNAME=aa"),
    ]);
    expect(&project, "-DNAME=one", "one");
    expect(&project, "-DNAME=two", "two");
    expect(&project, "-DNAME=two -UNAME -Ia", "a");
    expect(&project, "-ffast-math", "fast");
    expect(&project, "-include b/n.h", "b");
    expect(&project, "@flags", "aa");
    project.edit_slyly("flags", "aa", "bb");
    expect(&project, "@flags", "bb");
    for (variable, value, name) in [
        ("CPLUS_INCLUDE_PATH", "a", "a"),
        ("CPATH", "b", "b"),
        ("CPATH", "a", "a"),
        ("HIPCC_COMPILE_FLAGS_APPEND", "-DNAME=appended", "appended"),
        ("CCC_OVERRIDE_OPTIONS", "#+-ffast-math +-w", "fast"),
    ] {
        project.env.insert(variable, value.into());
        expect(&project, "", name);
    }
}

#[test]
fn a_changed_compiler() {
    let mut project = Project::with(&[("src/k.hip", &bare("")), ("settings", "-DNAME=aa")]);
    let wrapper = project.program(
        "../wrapper",
        &format!("#!/bin/sh\nexec {CLANG} $(cat settings) \"$@\"\n"),
    );
    project.env.insert("HIPKILN_CLANG", wrapper);
    expect(&project, "", "aa");
    project.edit_slyly("settings", "aa", "bb");
    expect(&project, "", "bb");

    // A copy of clang, with a configuration file and one of its libraries beside it.
    let llvm = "/usr/lib/llvm-19";
    project.sh(&format!("mkdir -p ../llvm/bin ../lib; cd ../llvm; cp {llvm}/bin/clang bin; ln -s {llvm}/lib .; ln -s {llvm}/bin/lld bin; \
                         cp $(ldd bin/clang | grep -o '/[^ ]*libz.so[^ ]*') ../lib")).ok();
    project
        .env
        .insert("HIPKILN_CLANG", "../llvm/bin/clang".into());
    project.set_path("LD_LIBRARY_PATH", "../lib");
    expect(&project, "", "NAME");
    project.write("../llvm/bin/clang.cfg", "-DNAME=cc");
    expect(&project, "", "cc");
    project.edit_slyly("../llvm/bin/clang.cfg", "cc", "dd");
    expect(&project, "", "dd");
    for file in ["../llvm/bin/clang", "../lib/libz.so.1"] {
        project.sh(&format!("echo >> {file}")).ok();
        assert_eq!(
            project
                .build("src/k.hip -t gfx90a -- -nogpuinc")
                .ran("compile"),
            ["k gfx90a"],
            "{file}"
        );
    }
}

#[test]
fn changed_bitcode() {
    let source = "extern \"C\" __attribute__((device)) const char *answer();\n\
                  __attribute__((global)) void k(const char **x) { *x = answer(); }";
    let mut project = Project::with(&[("k.hip", source)]);
    project
        .sh(&format!("cp -r {}/amdgcn/bitcode .", rocm().display()))
        .ok();
    project.env.insert("HIP_DEVICE_LIB_PATH", "bitcode".into());
    for answer in ["the first", "the other"] {
        project.write(
            "own.c",
            format!("const char *answer(void) {{ return \"{answer}\"; }}"),
        );
        let compile =
            "-x c --target=amdgcn-amd-amdhsa -nogpulib -mcode-object-version=4 -O2 -emit-llvm -c";
        project
            .sh(&format!("{CLANG} {compile} own.c -o bitcode/hip.bc"))
            .ok();
        project.build("k.hip -t gfx90a -- -nogpuinc");
        assert!(project.text("kernels/k/gfx90a.co").contains(answer));
    }
}

#[test]
fn a_file_edited_during_the_compile() {
    for (edit, undo) in [
        (
            "echo '#define NAME fresh' >$UNSEEN_DIR/inc/n.h",
            "echo '#define NAME old' >inc/n.h",
        ),
        (
            "echo '#define NAME fresh' >$UNSEEN_DIR/src/n.h",
            "rm src/n.h",
        ),
        (
            "sed -i 's/void NAME/void fresh/' $UNSEEN_DIR/src/k.hip",
            "sed -i 's/void fresh/void NAME/' src/k.hip",
        ),
    ] {
        let mut project = Project::with(&[
            ("src/k.hip", &bare("#include \"n.h\"")),
            ("inc/n.h", "#define NAME old"),
        ]);
        project.around_clang("", &format!("mkdir $UNSEEN_DIR/once 2>/dev/null && {edit}"));
        expect(&project, "-Iinc", "fresh");
        project.sh(undo).ok();
        expect(&project, "-Iinc", "old");
    }
    // Changed and changed back, so that only the compiler saw the other text.
    let mut project = Project::with(&[
        ("src/k.hip", &bare("#include \"n.h\"")),
        ("src/n.h", "#define NAME old"),
    ]);
    project.around_clang(
        "d=$UNSEEN_DIR; [ -e $d/once ] || { cp -p $d/src/n.h $d/kept; echo '#define NAME odd' >$d/src/n.h; }",
        "mkdir $d/once 2>/dev/null && cp -p $d/kept $d/src/n.h",
    );
    expect(&project, "", "old");
}

#[test]
fn a_source_that_expands_the_time_is_never_cached() {
    let project = Project::default();
    let pasted = "#define GLUE(a, b) a##b\n#define TEXT(a) #a\n#define VALUE(a) TEXT(a)\n\
                  const char *when = VALUE(GLUE(__TI, ME__));";
    for text in ["const char *when = __TIME__;", pasted] {
        project.write("k.hip", bare(text));
        project.build("k.hip -t gfx90a -- -nogpuinc");
        assert!(
            !project
                .build("k.hip -t gfx90a -- -nogpuinc")
                .says(0, &["not cached, because k.hip"])
                .all_cached()
        );
    }
}

#[test]
fn files_that_assembly_includes() {
    let project = Project::with(&[
        ("k.s", ".include \"a.inc\"\n"),
        ("inc/a.inc", ".rodata\n.incbin \"data\"\n"),
        ("inc/data", "first"),
    ]);
    let built = || {
        project.build("k.s -t gfx90a -- -Iinc");
        assert!(project.build("k.s -t gfx90a -- -Iinc").all_cached());
        project.text("kernels/k/gfx90a.co")
    };
    assert!(built().contains("first"));
    project.edit_slyly("inc/data", "first", "again");
    assert!(built().contains("again"));
    project.write("data", "shadow");
    assert!(built().contains("shadow"));
}

#[test]
fn flags_that_the_driver_reads_from_files() {
    let mut project = Project::with(&[
        ("src/k.hip", &bare("")),
        ("x.cfg", "@sub/more"),
        ("sub/more", "-DNAME=aa"),
        ("other/x.cfg", "-DNAME=other"),
    ]);
    expect(&project, "--config=./x.cfg", "aa");
    project.edit_slyly("sub/more", "aa", "bb");
    expect(&project, "--config=./x.cfg", "bb");
    let elsewhere = "hipkiln build src/k.hip -t gfx90a -- -nogpuinc --config=./x.cfg";
    project
        .sh(&format!("cp -r src other; cd other; {elsewhere}"))
        .ok();
    assert_eq!(project.kernels_in("other/kernels/k/gfx90a.co"), ["other"]);

    project
        .env
        .insert("HIPCC_COMPILE_FLAGS_APPEND", "@sub/more".into());
    expect(&project, "", "bb");
    project.edit_slyly("sub/more", "bb", "cc");
    expect(&project, "", "cc");
}

#[test]
fn a_folder_that_is_swapped_during_the_compile() {
    for (first, swap) in [
        ("ln -s v1 inc", "ln -sfn v2 inc"),
        ("mv v1 inc", "mv inc v0; mv v2 inc"),
    ] {
        let mut project = Project::with(&[
            ("src/k.hip", &bare("#include \"n.h\"")),
            ("v1/n.h", "#define NAME aa"),
            ("v2/n.h", "#define NAME bb"),
        ]);
        project.sh(&format!("{first}; sleep 0.05")).ok();
        project.around_clang("", &format!("if mkdir once 2>/dev/null; then {swap}; fi"));
        expect(&project, "-Iinc", "bb");
    }
}

#[test]
fn the_time_in_a_macro_counts_only_if_it_is_expanded() {
    for target in ["gfx90a -- -nogpuinc", "host --"] {
        let project = Project::with(&[("k.hip", "")]);
        let arguments = format!("k.hip -t {target} -w -DSTAMP=__TIME__");
        project.build(&arguments);
        assert!(project.build(&arguments).all_cached());
        project.write("k.hip", "const char *when = STAMP;");
        for _ in 0..2 {
            assert!(
                !project
                    .build(&arguments)
                    .says(0, &["k.hip uses the date or time"])
                    .all_cached()
            );
        }
    }
}

#[test]
fn a_date_that_is_pinned_is_cached_as_clang_would_write_it() {
    let project = Project::with(&[(
        "k.hip",
        "__attribute__((device, used)) char day[] = __DATE__;",
    )]);
    let redefined = "-nogpuinc -Werror -Wno-builtin-macro-redefined -D__DATE__='\"none\"'";
    for (variable, flags) in [("SOURCE_DATE_EPOCH=86400", "-nogpuinc"), ("", redefined)] {
        let line = format!("{variable} hipkiln build k.hip -t gfx90a -- {flags}");
        assert!(project.sh(&format!("{line} && {line}")).ok().all_cached());
        let expected = if variable.is_empty() {
            "none"
        } else {
            "Jan  2 1970"
        };
        assert!(project.text("kernels/k/gfx90a.co").contains(expected));
    }
}

#[test]
fn assembly_that_is_preprocessed_on_request() {
    let source = "#include \"v.h\"\n.text\n.ascii V, W\n";
    let project = Project::with(&[("k.s", source), ("v.h", "#define V \"old\"")]);
    for word in ["old", "new"] {
        project.edit_slyly("v.h", "old", word);
        project.build("k.s -t gfx90a -- -x assembler-with-cpp '-DW=\"er\"'");
        assert!(
            project
                .text("kernels/k/gfx90a.co")
                .contains(&format!("{word}er"))
        );
    }
}

#[test]
fn a_file_that_a_generator_with_variants_has_as_an_argument() {
    let manifest = "[[module]]\nname = 'g{N}'\nvariants = { N = [1, 2] }\ninputs = ['loop']\n\
                    generate = ['cp', 'M=64.S', '{out}/a.S']\n";
    let project = Project::with(&[
        ("kiln.toml", manifest),
        ("M=64.S", ".text\n.byte 'a', 'b', 48 + N\n"),
    ]);
    project
        .sh("mkdir loop; touch loop/file; ln -s . loop/a; ln -s . loop/b")
        .ok();
    for letter in ["b", "c"] {
        project.edit_slyly("M=64.S", "'b'", &format!("'{letter}'"));
        project.sh("timeout 60 hipkiln build -t gfx90a").ok();
        for n in [1, 2] {
            assert!(
                project
                    .text(format!("kernels/g{n}/gfx90a.co"))
                    .contains(&format!("a{letter}{n}"))
            );
        }
    }
}

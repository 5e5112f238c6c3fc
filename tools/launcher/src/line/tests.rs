//! The expected values are what `-###` shows for clang 19, clang 23 and hipcc 5.7.

use hipkiln_engine::clang::flags::{self, split};

use super::*;

fn clang(text: &str) -> Line {
    Line::parse(Program::Clang, &split(text))
}

fn hipcc(text: &str) -> Line {
    Line::parse(Program::Hipcc, &split(text))
}

#[test]
fn clang_takes_only_one_suffix_for_hip() {
    assert!(clang("-c k.hip").compiles_hip());
    for suffix in ["cu", "cuh", "cpp", "c"] {
        assert!(!clang(&format!("-c k.{suffix}")).compiles_hip(), "{suffix}");
    }
}

#[test]
fn hipcc_takes_cuda_or_the_common_cxx_suffixes_for_hip() {
    for suffix in ["hip", "cu", "cuh", "cpp", "cc", "cxx", "C"] {
        assert!(hipcc(&format!("-c k.{suffix}")).compiles_hip(), "{suffix}");
    }
    for suffix in ["c", "CPP", "c++", "cp", "s", "o"] {
        assert!(!hipcc(&format!("-c k.{suffix}")).compiles_hip(), "{suffix}");
    }
}

#[test]
fn a_named_language_holds_for_the_inputs_after_it() {
    for option in ["-x hip", "-xhip", "--language hip", "--language=hip"] {
        let line = clang(&format!("a.cpp {option} b.cpp - -x none c.cpp d.hip"));
        let sources: Vec<&str> = line.hip_sources().map(|input| &*input.path).collect();
        assert_eq!(sources, ["b.cpp", "-", "d.hip"], "{option}");
    }
    assert!(!hipcc("-x c++ -c k.hip").compiles_hip());
}

#[test]
fn hipcc_no_longer_chooses_after_x_none() {
    assert!(!hipcc("-x none -c k.cpp").compiles_hip());
    assert!(hipcc("-x none -c k.hip").compiles_hip());
}

#[test]
fn the_value_of_an_option_is_no_input() {
    let line = clang("-c k.c -o k.hip -include a.hip --output b.hip -Xarch_host c.hip");
    assert_eq!(line.inputs().len(), 1);
}

#[test]
fn a_step_of_the_driver_is_no_hip_line() {
    assert!(!clang("-cc1 -x hip k.hip").compiles_hip());
}

#[test]
fn a_link_is_hips_under_hipcc_or_with_the_option() {
    assert!(hipcc("a.o b.o -o app").only_links_hip());
    assert!(clang("--hip-link a.o").only_links_hip());
    for line in [
        clang("a.o b.o -o app"),
        clang("--hip-link k.hip"),
        hipcc("-c k.c"),
        hipcc("--version"),
    ] {
        assert!(!line.only_links_hip(), "{line:?}");
    }
}

#[test]
fn the_earliest_stop_wins() {
    for (text, mode) in [
        ("", Mode::Link),
        ("--compile", Mode::Object),
        ("-S -c", Mode::Assembly),
        ("-c -S", Mode::Assembly),
        ("-S -fsyntax-only", Mode::Check),
        ("-E -c", Mode::Preprocess),
        ("-Xclang -S -c", Mode::Object),
    ] {
        assert_eq!(clang(text).mode(), mode, "{text}");
    }
}

#[test]
fn the_last_of_two_opposite_options_wins() {
    assert!(clang("-fno-gpu-rdc -fcuda-rdc").is_relocatable());
    assert!(!clang("-fgpu-rdc -fno-gpu-rdc").is_relocatable());
    assert!(clang("--cuda-host-only --offload-device-only").is_device_only());
    assert!(!clang("--cuda-device-only --offload-host-device").is_device_only());
}

#[test]
fn targets_follow_the_order_of_their_options() {
    let line = clang(
        "--offload-arch=gfx906 --no-offload-arch=all --cuda-gpu-arch=gfx942,gfx908 \
         --offload-arch=gfx90a,gfx942 --no-cuda-gpu-arch=gfx908 -Xclang --offload-arch=gfx1100",
    );
    assert_eq!(line.targets(), ["gfx942", "gfx90a"]);
}

#[test]
fn outputs_have_the_compilers_names() {
    for (text, expected) in [
        ("-c", &["k.o"][..]),
        ("-c b.hip", &["k.o", "b.o"]),
        ("-S -c", &["k.s"]),
        ("-c -emit-llvm", &["k.bc"]),
        ("-S -emit-llvm", &["k.ll"]),
        ("b.hip", &["a.out"]),
        ("-c -o 1.o --output 2.o", &["2.o"]),
        ("-c -object-file-name=x", &["k.o"]),
        ("-E -c", &[]),
        ("-MM -o k.d", &[]),
        ("-### -c", &[]),
        ("--cuda-device-only", &[]),
    ] {
        let outputs = clang(&format!("a/k.hip {text}")).outputs();
        let paths: Vec<&str> = outputs.iter().map(|output| &*output.path).collect();
        assert_eq!(paths, expected, "{text}");
    }
}

#[test]
fn depfiles_have_the_compilers_names() {
    for (text, expected) in [
        ("-MF deps", None),
        ("-MMD -ob/x.o", Some("b/x.d")),
        ("--write-dependencies --output=x.o", Some("x.d")),
        ("-MD -MF first -MF deps -o x.o", Some("deps")),
        ("-Wp,-MD,deps", Some("deps")),
        ("-Wp,-MD,deps,more", Some("k.d")),
    ] {
        let outputs = clang(&format!("-c a/k.hip {text}")).outputs();
        assert_eq!(outputs[0].depfile.as_deref(), expected, "{text}");
    }
}

#[test]
fn a_link_writes_no_depfile() {
    let expected = Output {
        path: "a.out".into(),
        depfile: None,
    };
    assert_eq!(clang("--hip-link -MD a.o").outputs(), [expected]);
}

#[test]
fn mmd_wins_over_md() {
    assert!(clang("-MD").depfile().unwrap().system_headers);
    for text in ["-MD -MMD", "-MMD -MD"] {
        assert!(!clang(text).depfile().unwrap().system_headers, "{text}");
    }
}

#[test]
fn hostile_words() {
    let samples = [
        "-DA=1 -D 'B=\"x y\"' -I inc --offload-arch=gfx90a -MD -MQ k.o --output k.o \
         -x hip -c k.cpp",
        "--unheard-of value -Xarch_device -O2 -Wp,-MMD,d -S -ok.s -- k\\ 2.hip",
    ];
    hipkiln_hostile::check(&samples, |bytes| {
        let words = split(&String::from_utf8_lossy(bytes));
        assert_eq!(split(&flags::quote(&words)), words);
        let _ = (flags::check(&words), flags::rebase(&words, "/none"));
        let line = Line::parse(Program::Hipcc, &words);
        assert!(line.words().eq(&words));
        for input in line.inputs() {
            assert_eq!(line.arguments()[input.index].first_word(), input.path);
        }
        !line.outputs().is_empty()
    });
}

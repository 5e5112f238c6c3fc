use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Toolchain;
use super::search::Search;
use crate::base::paths::{join, parent};
use crate::base::variables::Variables;

const HEADER: &str = "include/hip/hip_runtime.h";

/// Searches a made-up machine, and also returns its root, for which `@` stands in a variable.
fn search(files: &[&str], variables: &[(&str, &str)]) -> (Toolchain, String) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_str().unwrap();
    for file in files {
        let path = join(root, &file.replace("HEADER", HEADER));
        fs::create_dir_all(parent(&path)).unwrap();
        fs::write(&path, "").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut values = vec![("PATH", join(root, "usr/bin"))];
    for (name, value) in variables {
        values.push((name, value.replace('@', root)));
    }
    let search = Search {
        variables: &Variables::new(values),
        dir: root,
        root,
    };
    (search.run(), root.to_owned())
}

/// The three parts or their errors, with `@` for the machine's root.
fn found(files: &[&str], variables: &[(&str, &str)]) -> [String; 3] {
    let (toolchain, root) = search(files, variables);
    let parts = [toolchain.clang, toolchain.hip, toolchain.bitcode];
    parts.map(|part| part.unwrap_or_else(|e| e.to_string()).replace(&root, "@"))
}

#[test]
fn the_newest_of_amds_packages_beats_the_system() {
    let mut files = vec!["usr/bin/clang++".to_owned(), "usr/HEADER".into()];
    for version in ["6.2.0", "6.10.1"] {
        let parts = [
            "lib/llvm/bin/amdclang++",
            "HEADER",
            "amdgcn/bitcode/ocml.bc",
        ];
        files.extend(parts.map(|part| format!("opt/rocm-{version}/{part}")));
    }
    let parts = ["/lib/llvm/bin/amdclang++", "", "/amdgcn/bitcode"];
    let files: Vec<&str> = files.iter().map(String::as_str).collect();
    assert_eq!(
        found(&files, &[]),
        parts.map(|part| format!("@/opt/rocm-6.10.1{part}"))
    );
    let older = found(&files, &[("ROCM_PATH", "@/opt/rocm-6.2.0")]);
    assert_eq!(older, parts.map(|part| format!("@/opt/rocm-6.2.0{part}")));
}

#[test]
fn distributions_keep_the_libraries_in_their_own_places() {
    for bitcode in [
        "usr/lib/x86_64-linux-gnu/amdgcn/bitcode",
        "usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode",
        "usr/lib/clang/18/amdgcn/bitcode",
        "usr/lib64/amdgcn/bitcode",
        "usr/lib64/rocm/llvm/lib/clang/19/lib/amdgcn/bitcode",
    ] {
        let files = [
            "usr/bin/clang++-19",
            "usr/HEADER",
            &format!("{bitcode}/ocml.bc"),
        ];
        assert_eq!(
            found(&files, &[]),
            ["@/usr/bin/clang++-19", "@/usr", &format!("@/{bitcode}")]
        );
    }
}

const SYSTEM: [&str; 3] = [
    "usr/bin/clang++",
    "usr/HEADER",
    "usr/amdgcn/bitcode/ocml.bc",
];

#[test]
fn a_named_rocm_keeps_its_libraries_when_the_compiler_is_elsewhere() {
    for bitcode in ["rocm/lib/llvm/amdgcn/bitcode", "rocm/llvm/amdgcn/bitcode"] {
        let library = format!("{bitcode}/ocml.bc");
        let files = [&SYSTEM[..], &["rocm/HEADER", &library]].concat();
        assert_eq!(
            found(&files, &[("ROCM_PATH", "@/rocm")]),
            ["@/usr/bin/clang++", "@/rocm", &format!("@/{bitcode}")]
        );
    }
}

#[test]
fn pips_rocm_is_found_whole_however_it_is_named() {
    let site = "venv/lib/python3.12/site-packages";
    let core = format!("{site}/_rocm_sdk_core");
    let devel = format!("{site}/_rocm_sdk_devel");
    let own = [
        format!("{core}/lib/llvm/bin/amdclang++"),
        format!("{devel}/HEADER"),
        format!("{core}/lib/llvm/amdgcn/bitcode/ocml.bc"),
    ];
    let mut files = vec![
        "venv/bin/rocm-sdk",
        "venv/bin/amdclang++",
        "opt/rocm/HEADER",
    ];
    files.extend(SYSTEM);
    files.extend(own.iter().map(String::as_str));
    let core = format!("@/{core}");
    let devel = format!("@/{devel}");
    let clang = format!("{core}/lib/llvm/bin/amdclang++");
    let bitcode = format!("{core}/lib/llvm/amdgcn/bitcode");
    for variable in [
        ("PATH", "@/venv/bin:@/usr/bin"),
        ("ROCM_PATH", &devel),
        ("ROCM_PATH", &core),
        ("HIPKILN_CLANG", &clang),
    ] {
        assert_eq!(
            found(&files, &[variable]),
            [&*clang, &devel, &bitcode],
            "{variable:?}"
        );
    }
    // pip puts a script of the compiler's name into the environment's `bin`.
    for variable in [
        ("HIPKILN_CLANG", "@/venv/bin/amdclang++"),
        ("ROCM_PATH", "@/venv"),
    ] {
        assert_eq!(
            found(&files, &[variable]),
            ["@/venv/bin/amdclang++", &devel, &bitcode]
        );
    }
}

#[test]
fn a_part_from_outside_the_chosen_rocm_has_a_warning() {
    let pip = "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib/llvm/bin/clang++";
    let files = [&SYSTEM[..], &["rocm/HEADER", "venv/bin/rocm-sdk", pip]].concat();
    let rocm = ("ROCM_PATH", "@/rocm");
    for (variables, warnings) in [
        (&[][..], [false, false]),
        (&[("ROCM_PATH", "@/usr")], [false, false]),
        (&[rocm], [false, true]),
        (
            &[rocm, ("HIP_DEVICE_LIB_PATH", "@/usr/amdgcn/bitcode")],
            [false, false],
        ),
        (&[("PATH", "@/venv/bin:@/usr/bin")], [true, true]),
    ] {
        let (toolchain, _) = search(&files, variables);
        let warned = [toolchain.hip_warning, toolchain.bitcode_warning].map(|it| it.is_some());
        assert_eq!(warned, warnings, "{variables:?}");
    }
}

#[test]
fn spack_names_a_prefix_for_each_part() {
    let files = [
        "llvm/bin/clang++",
        "hip/HEADER",
        "libs/bc/ocml.bc",
        "opt/rocm/bin/amdclang++",
    ];
    let variables = [
        ("ROCM_PATH", "@/opt/rocm"),
        ("HIP_PATH", "@/hip"),
        ("HIP_CLANG_PATH", "@/llvm/bin"),
        ("HIP_DEVICE_LIB_PATH", "@/libs/bc"),
    ];
    assert_eq!(
        found(&files, &variables),
        ["@/llvm/bin/clang++", "@/hip", "@/libs/bc"]
    );
}

#[test]
fn a_wrong_name_is_an_error_rather_than_a_search() {
    let files = [&SYSTEM[..], &["empty/x"]].concat();
    for (part, variable) in [
        (0, "HIPKILN_CLANG"),
        (0, "HIP_CLANG_PATH"),
        (1, "HIP_PATH"),
        (2, "HIP_DEVICE_LIB_PATH"),
    ] {
        let message = &found(&files, &[(variable, "@/empty")])[part];
        assert!(
            message.starts_with(&format!("{variable} names @/empty, which")),
            "{message}"
        );
    }
    assert!(found(&files, &[("ROCM_PATH", "@/gone")])[1].starts_with("ROCM_PATH names"));
}

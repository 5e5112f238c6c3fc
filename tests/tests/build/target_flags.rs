//! Flags and files for some targets only, CUDA's spellings, and `compile_commands.json`.

use hipkiln_tests::{Project, bare};
use serde_json::Value;

const PORTABLE: &str = "extern \"C\" __global__ void NAME() {}\n";

#[test]
fn a_manifests_flags_reach_just_their_targets_in_order() {
    let manifest = "flags_for = { 'gfx*' = ['-nogpuinc', '-DNAME=amd'], 'gfx1*' = ['-DNAME=rdna'] }\n\
        flags = ['-w', '-DNAME=all']\n\
        [[module]]\nsource = 'k.hip'\nflags_for = { gfx1101 = ['-DNAME=own'] }\n";
    let project = Project::with(&[("kiln.toml", manifest), ("k.hip", &bare(""))]);
    let line = "-t gfx90a:xnack-,gfx1100,gfx1101,sm_90";
    project.build(line);
    for (file, name) in [
        ("gfx90a-xnack-", "amd"),
        ("gfx1100", "rdna"),
        ("gfx1101", "own"),
        ("sm_90", "all"),
    ] {
        assert_eq!(project.kernels_in(format!("kernels/k/{file}.co")), [name]);
    }
    project.write("kiln.toml", manifest.replace("=own", "=other"));
    assert_eq!(project.build(line).ran("compile"), ["k gfx1101"]);
    assert_eq!(project.kernels_in("kernels/k/gfx1101.co"), ["other"]);

    let merged =
        project.build("-t gfx1100,gfx1101,gfx90a:xnack+,gfx90a:xnack- --merge-targets=generic");
    merged.says(0, &["gfx11-generic is not built for k.hip"]);
    assert_eq!(
        project.sh("ls kernels/k").out,
        "gfx1100.co\ngfx1101.co\ngfx90a.co\n"
    );

    for (old, new, cause) in [
        ("gfx1101", "gfz", "matches no target"),
        ("-DNAME=own", "-S", "drop the flag"),
    ] {
        project.write("kiln.toml", manifest.replace(old, new));
        project
            .sh("hipkiln build -t host")
            .says(2, &["kiln.toml:5", cause]);
    }
}

#[test]
fn cudas_spellings_come_only_on_request() {
    let source = format!("#ifdef HIPKILN_CUDA_SPELLINGS\n#define NAME cuda\n#endif\n{PORTABLE}");
    let manifest = "cuda_spellings = true\n[[module]]\nsource = 'k.hip'\n\
        [[module]]\nsource = 'k.hip'\nname = 'plain'\ncuda_spellings = false\n";
    let project = Project::with(&[("kiln.toml", manifest), ("k.hip", &source)]);
    project.build("-t sm_90");
    assert_eq!(project.kernels_in("kernels/k/sm_90.co"), ["cuda"]);
    assert_eq!(project.kernels_in("kernels/plain/sm_90.co"), ["NAME"]);
    for (option, name) in [("", "NAME"), ("--cuda-spellings", "cuda")] {
        project.build(&format!("k.hip -t sm_90 {option}"));
        assert_eq!(project.kernels_in("kernels/k/sm_90.co"), [name]);
    }
}

#[test]
fn the_listed_commands_run_after_a_failed_build_without_a_cache() {
    let manifest = "flags_for = { 'gfx*' = ['-nogpuinc'] }\n\
        [[module]]\nsource = 'k.hip'\nvariants = { NAME = ['a'] }\nonly = ['gfx*', 'sm_*']\n\
        [[module]]\nsource = 'cpu.hip'\nonly = ['host']\ncuda_spellings = true\n\
        [[module]]\nname = 'two'\nsources = ['k.hip', 'empty.hip']\nonly = ['gfx*']\n";
    let project = Project::with(&[
        ("a b/kiln.toml", manifest),
        ("a b/k.hip", &bare("")),
        ("a b/empty.hip", ""),
        ("a b/cpu.hip", "#error unfinished"),
    ]);
    let line = "-f 'a b/kiln.toml' -t gfx90a,sm_90,host -k --no-cache --compile-commands";
    project
        .sh(&format!("hipkiln build {line}"))
        .says(1, &["unfinished"]);
    project.write(
        "a b/cpu.hip",
        format!("#include <cuda_runtime.h>\n{PORTABLE}"),
    );

    let commands: Vec<Value> =
        serde_json::from_str(&project.text("compile_commands.json")).unwrap();
    assert_eq!(commands.len(), 5);
    let mut outputs = Vec::new();
    for entry in &commands {
        let text = |key: &str| entry[key].as_str().unwrap();
        let words: Vec<String> = serde_json::from_value(entry["arguments"].clone()).unwrap();
        let mut command = project.command(&words[0]);
        project
            .ended(
                command
                    .args(&words[1..])
                    .current_dir(text("directory"))
                    .output()
                    .unwrap(),
            )
            .ok();
        assert!(std::path::Path::new(text("file")).is_file());
        outputs.push(std::fs::read(text("output")).unwrap());
    }
    for target in ["gfx90a", "sm_90"] {
        assert!(
            outputs.contains(&project.read(format!("kernels/k_a/{target}.co"))),
            "{target}"
        );
    }
}

//! `hipkiln inspect`, and the readers behind it, on what real tools write.

use std::fs;
use std::path::Path;

use hipkiln_object::{CodeObject, Processor, bundle};
use hipkiln_tests::{
    CLANG, Project, Run, bundle_with_unknown_ids, command, compile_as_hipcc, hipkiln, newest_clang,
    repo, saxpy,
};
use serde_json::{Value, json};

fn inspect(file: &Path) -> Vec<Value> {
    let answer = hipkiln()
        .args(["inspect", "--json"])
        .arg(file)
        .run()
        .ok()
        .json();
    answer["objects"].as_array().unwrap().clone()
}

fn globals() -> std::path::PathBuf {
    repo().join("tests/conformance/hip/globals.hip")
}

#[test]
fn every_kind_of_target_describes_a_kernel_alike() {
    let project = Project::default();
    let mut build = hipkiln();
    build
        .args(["build", "-t", "gfx90a:xnack-,gfx1100,sm_90,host", "-o"])
        .arg(project.path(""));
    build.arg(repo().join("hip/ecal.hip")).run().ok();
    let files = ["ecal.hipfb", "ecal/sm_90.co", "ecal/host.co"].map(|file| project.path(file));
    let objects: Vec<_> = files.iter().flat_map(|file| inspect(file)).collect();
    let found: Value = objects
        .iter()
        .map(|it| json!([it["target"], it["kernels"][0]["wave_size"]]))
        .collect();
    assert_eq!(
        found,
        json!([
            ["gfx90a:xnack-", 64],
            ["gfx1100", 32],
            ["sm_90", 32],
            ["host", null]
        ])
    );
    for kernel in objects.iter().map(|object| &object["kernels"][0]) {
        assert_eq!(
            (&kernel["name"], &kernel["max_block"]),
            (&json!("ecal"), &json!(256))
        );
        assert_eq!(
            kernel["arguments"][3],
            json!({ "offset": 24, "size": 8, "kind": "pointer" })
        );
        assert_eq!(
            kernel["arguments"][4],
            json!({ "offset": 32, "size": 136, "kind": "value" })
        );
    }
    let amd = &objects[0]["kernels"][0];
    assert!(
        amd["vgprs"].as_u64() > Some(8) && amd["code_bytes"].as_u64() > Some(200),
        "{amd}"
    );
    assert_eq!([&amd["scratch_bytes"], &amd["vgpr_spills"]], [0, 0]);
    hipkiln().arg("inspect").arg(&files[0]).run().ok().shows(&[
        "gfx1100: version 4",
        "value[136]",
        "vgprs",
    ]);

    // No cut or changed byte may make a reader panic.
    for file in files.iter().chain([&project.path("ecal/gfx1100.co")]) {
        let mut bytes = fs::read(file).unwrap();
        for at in (0..bytes.len()).step_by(7) {
            _ = (bundle::read(&bytes[..at]), CodeObject::parse(&bytes[..at]));
            bytes[at] ^= 0xc1;
            _ = (bundle::read(&bytes), CodeObject::parse(&bytes));
            bytes[at] ^= 0xc1;
        }
    }
}

#[test]
fn a_library_linked_from_hipccs_objects_has_a_bundle_for_each() {
    let project = Project::default();
    let flags = "--offload-arch=gfx942 --offload-compress";
    let packed = compile_as_hipcc(&project, flags, &globals(), "packed.o");
    let plain = compile_as_hipcc(&project, "--offload-arch=gfx90a", &saxpy(), "plain.o");
    let linked = project.path("linked.so");
    command("cc")
        .args(["-shared", "-o"])
        .args([&linked, &packed, &plain])
        .run()
        .ok();
    let objects = inspect(&linked);
    let found: Value = objects
        .iter()
        .map(|it| json!([it["target"], it["kernels"][0]["name"]]))
        .collect();
    assert_eq!(found, json!([["gfx942", "climb"], ["gfx90a", "saxpy"]]));
}

#[test]
fn the_notes_of_several_assembled_files_are_merged() {
    let project = Project::default();
    for (source, name) in [(saxpy(), "a.s"), (globals(), "b.s")] {
        let flags = "--offload-arch=gfx90a --cuda-device-only -S -fuse-cuid=hash";
        compile_as_hipcc(&project, flags, &source, name);
    }
    let link = "--target=amdgcn-amd-amdhsa -mcpu=gfx90a -mcode-object-version=4 a.s b.s -o both.co";
    command("clang-19")
        .args(link.split(' '))
        .current_dir(project.path(""))
        .run()
        .ok();
    let object = &inspect(&project.path("both.co"))[0];
    assert_eq!(
        [&object["kernels"][0]["name"], &object["kernels"][1]["name"]],
        ["climb", "saxpy"]
    );
}

#[test]
fn entries_with_unknown_ids_do_not_hide_the_others() {
    let project = Project::default();
    let bundle = bundle_with_unknown_ids(&project);
    let said = [
        "gfx90a: version 4",
        "saxpy",
        "gfx1400: 4 bytes, not read",
        "gfx1400-future: 4 bytes, not read, as its id names no AMDGPU target",
        "amdgcnspirv: 4 bytes, not read, as it is SPIR-V",
    ];
    hipkiln()
        .arg("inspect")
        .arg(&bundle)
        .run()
        .ok()
        .shows(&said);
    let answer = hipkiln()
        .args(["inspect", "--json"])
        .arg(&bundle)
        .run()
        .ok()
        .json();
    assert_eq!(
        ["objects", "unread"].map(|key| answer[key].as_array().unwrap().len()),
        [1, 3]
    );
}

#[test]
fn other_files_are_refused_by_name() {
    hipkiln()
        .arg("inspect")
        .arg(saxpy())
        .run()
        .exits(1)
        .shows(&["saxpy.hip", "not a code object or a bundle"]);
    hipkiln()
        .args(["inspect", "/bin/sh"])
        .run()
        .exits(1)
        .shows(&["/bin/sh", "holds no kernels"]);
}

mod full {
    use super::*;

    #[test]
    fn the_table_of_processors_agrees_with_clang() {
        let project = Project::default();
        let mut unchecked = Processor::known();
        for compiler in [CLANG.into(), newest_clang()] {
            let clang = || {
                let mut clang = command(&compiler);
                clang
                    .args(["--target=amdgcn-amd-amdhsa", "-nogpulib"])
                    .current_dir(project.path(""));
                clang
            };
            let assemble = |target: &str| {
                let flags = "-mcode-object-version=6 -c -x assembler /dev/null -o empty.o";
                let output = clang()
                    .arg(format!("-mcpu={target}"))
                    .args(flags.split(' '))
                    .output();
                let code = fs::read(project.path("empty.o"));
                output
                    .unwrap()
                    .status
                    .success()
                    .then(|| CodeObject::parse(&code.unwrap()).unwrap())
            };
            let supported = clang()
                .arg("-print-supported-cpus")
                .run()
                .ok()
                .shows(&["gfx90a"])
                .text();
            for name in supported
                .split_whitespace()
                .filter(|word| word.starts_with("gfx"))
            {
                let processor = Processor::from_name(name).unwrap();
                assert!(processor.is_known(), "{name}");
                // What the newest compiler has dropped is checked against the older one.
                if compiler == Path::new(CLANG) && !["gfx940", "gfx941"].contains(&name) {
                    continue;
                }
                unchecked.retain(|other| *other != processor);
                for feature in ["", ":xnack+", ":sramecc-"] {
                    let id = format!("{name}{feature}");
                    assert_eq!(
                        assemble(&id).map(|code| code.target),
                        id.parse().ok(),
                        "{id}"
                    );
                }
            }
        }
        // Only compilers after LLVM 23 have this one.
        assert_eq!(unchecked, [Processor::from_name("gfx1250-strict").unwrap()]);
    }

    #[test]
    fn each_generation_has_the_wave_size_that_clang_gives_it() {
        let project = Project::default();
        project.write("k.cl", "kernel void k() {}\n");
        for processor in Processor::known()
            .into_iter()
            .filter(|processor| processor.is_generic())
        {
            let mut clang = command(newest_clang());
            clang.args("--target=amdgcn-amd-amdhsa -nogpulib -cl-no-stdinc -c k.cl".split(' '));
            clang
                .arg(format!("-mcpu={processor}"))
                .current_dir(project.path(""))
                .run()
                .ok();
            let code = CodeObject::parse(&fs::read(project.path("k.o")).unwrap()).unwrap();
            assert_eq!(
                code.kernels[0].wave_size,
                Some(processor.wave_size()),
                "{processor}"
            );
        }
    }

    #[test]
    fn code_that_is_not_yet_machine_code_is_explained() {
        let project = Project::default();
        fs::write(
            project.path("k.hip"),
            "__attribute__((device, used)) int v = 1;\n",
        )
        .unwrap();
        let inspect = |compiler: &Path, flags: &str| {
            let mut clang = command(compiler);
            clang
                .args("-nogpuinc -nogpulib -c k.hip -o out".split(' '))
                .args(flags.split(' '));
            clang.current_dir(project.path("")).run().ok();
            let mut inspect = hipkiln();
            inspect.arg("inspect").arg(project.path("out"));
            inspect
        };
        for compiler in [CLANG.into(), newest_clang()] {
            for kind in [
                "-c",
                "--cuda-device-only",
                "--cuda-device-only --gpu-bundle-output",
            ] {
                let flags = format!("--offload-arch=gfx90a -fgpu-rdc {kind}");
                inspect(&compiler, &flags)
                    .run()
                    .exits(1)
                    .shows(&["-fgpu-rdc", "take the linked file"]);
            }
        }
        let spirv = "--offload-arch=amdgcnspirv -use-spirv-backend --cuda-device-only";
        inspect(&newest_clang(), spirv)
            .run()
            .ok()
            .shows(&["it is SPIR-V", "--offload-arch=gfx90a"]);
    }
}

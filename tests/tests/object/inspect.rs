//! `hipkiln inspect`, and the readers behind it, on what real tools write.

use std::fs;
use std::path::Path;

use hipkiln_object::{CodeObject, Processor, bundle};
use hipkiln_tests::project::CLANG;
use hipkiln_tests::{command, hipkiln, newest_clang, repo};
use serde_json::{Value, json};

use crate::{bundle_with_unknown_ids, clang, fails, passes, saxpy};

fn inspect(file: &Path) -> Vec<Value> {
    let text = passes(hipkiln().args(["inspect", "--json"]).arg(file), &[]);
    serde_json::from_str::<Value>(&text).unwrap()["objects"]
        .as_array()
        .unwrap()
        .clone()
}

fn globals() -> std::path::PathBuf {
    repo().join("tests/conformance/hip/globals.hip")
}

#[test]
fn every_kind_of_target_describes_a_kernel_alike() {
    let dir = tempfile::tempdir().unwrap();
    let mut build = hipkiln();
    build
        .args(["build", "-t", "gfx90a:xnack-,gfx1100,sm_90,host", "-o"])
        .arg(dir.path());
    passes(build.arg(repo().join("hip/ecal.hip")), &[]);
    let files = ["ecal.hipfb", "ecal/sm_90.co", "ecal/host.co"].map(|file| dir.path().join(file));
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
    passes(
        hipkiln().arg("inspect").arg(&files[0]),
        &["gfx1100: version 4", "value[136]", "vgprs"],
    );

    // No cut or changed byte may make a reader panic.
    for file in files.iter().chain([&dir.path().join("ecal/gfx1100.co")]) {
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
    let dir = tempfile::tempdir().unwrap();
    let [plain, packed, linked] =
        ["plain.o", "packed.o", "linked.so"].map(|it| dir.path().join(it));
    clang(
        "--offload-arch=gfx942 --offload-compress",
        &globals(),
        &packed,
    );
    clang("--offload-arch=gfx90a", &saxpy(), &plain);
    passes(
        command("cc")
            .args(["-shared", "-o"])
            .args([&linked, &packed, &plain]),
        &[],
    );
    let objects = inspect(&linked);
    let found: Value = objects
        .iter()
        .map(|it| json!([it["target"], it["kernels"][0]["name"]]))
        .collect();
    assert_eq!(found, json!([["gfx942", "climb"], ["gfx90a", "saxpy"]]));
}

#[test]
fn the_notes_of_several_assembled_files_are_merged() {
    let dir = tempfile::tempdir().unwrap();
    for (source, name) in [(saxpy(), "a.s"), (globals(), "b.s")] {
        clang(
            "--offload-arch=gfx90a --cuda-device-only -S -fuse-cuid=hash",
            &source,
            &dir.path().join(name),
        );
    }
    let link = "--target=amdgcn-amd-amdhsa -mcpu=gfx90a -mcode-object-version=4 a.s b.s -o both.co";
    passes(
        command("clang-19").args(link.split(' ')).current_dir(&dir),
        &[],
    );
    let object = &inspect(&dir.path().join("both.co"))[0];
    assert_eq!(
        [&object["kernels"][0]["name"], &object["kernels"][1]["name"]],
        ["climb", "saxpy"]
    );
}

#[test]
fn the_table_of_processors_agrees_with_clang() {
    let dir = tempfile::tempdir().unwrap();
    let mut unchecked = Processor::known();
    for compiler in [CLANG.into(), newest_clang()] {
        let clang = || {
            let mut clang = command(&compiler);
            clang
                .args(["--target=amdgcn-amd-amdhsa", "-nogpulib"])
                .current_dir(&dir);
            clang
        };
        let assemble = |target: &str| {
            let flags = "-mcode-object-version=6 -c -x assembler /dev/null -o empty.o";
            let output = clang()
                .arg(format!("-mcpu={target}"))
                .args(flags.split(' '))
                .output();
            let code = fs::read(dir.path().join("empty.o"));
            output
                .unwrap()
                .status
                .success()
                .then(|| CodeObject::parse(&code.unwrap()).unwrap())
        };
        let supported = passes(clang().arg("-print-supported-cpus"), &["gfx90a"]);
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
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("k.cl"), "kernel void k() {}\n").unwrap();
    for processor in Processor::known()
        .into_iter()
        .filter(|processor| processor.is_generic())
    {
        let mut clang = command(newest_clang());
        clang.args("--target=amdgcn-amd-amdhsa -nogpulib -cl-no-stdinc -c k.cl".split(' '));
        passes(
            clang.arg(format!("-mcpu={processor}")).current_dir(&dir),
            &[],
        );
        let code = CodeObject::parse(&fs::read(dir.path().join("k.o")).unwrap()).unwrap();
        assert_eq!(
            code.kernels[0].wave_size,
            Some(processor.wave_size()),
            "{processor}"
        );
    }
}

#[test]
fn entries_with_unknown_ids_do_not_hide_the_others() {
    let dir = tempfile::tempdir().unwrap();
    let bundle = bundle_with_unknown_ids(dir.path());
    let said = [
        "gfx90a: version 4",
        "saxpy",
        "gfx1400: 4 bytes, not read",
        "gfx1400-future: 4 bytes, not read, as its id names no AMDGPU target",
        "amdgcnspirv: 4 bytes, not read, as it is SPIR-V",
    ];
    passes(hipkiln().arg("inspect").arg(&bundle), &said);
    let text = passes(hipkiln().args(["inspect", "--json"]).arg(&bundle), &[]);
    let answer: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        ["objects", "unread"].map(|key| answer[key].as_array().unwrap().len()),
        [1, 3]
    );
}

#[test]
fn code_that_is_not_yet_machine_code_is_explained() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(
        dir.path().join("k.hip"),
        "__attribute__((device, used)) int v = 1;\n",
    )
    .unwrap();
    let inspect = |compiler: &Path, flags: &str| {
        let mut clang = command(compiler);
        clang
            .args("-nogpuinc -nogpulib -c k.hip -o out".split(' '))
            .args(flags.split(' '));
        passes(clang.current_dir(&dir), &[]);
        let mut inspect = hipkiln();
        inspect.arg("inspect").arg(dir.path().join("out"));
        inspect
    };
    for compiler in [CLANG.into(), newest_clang()] {
        for kind in [
            "-c",
            "--cuda-device-only",
            "--cuda-device-only --gpu-bundle-output",
        ] {
            let flags = format!("--offload-arch=gfx90a -fgpu-rdc {kind}");
            fails(
                &mut inspect(&compiler, &flags),
                &["-fgpu-rdc", "take the linked file"],
            );
        }
    }
    let spirv = "--offload-arch=amdgcnspirv -use-spirv-backend --cuda-device-only";
    passes(
        &mut inspect(&newest_clang(), spirv),
        &["it is SPIR-V", "--offload-arch=gfx90a"],
    );
}

#[test]
fn other_files_are_refused_by_name() {
    fails(
        hipkiln().arg("inspect").arg(saxpy()),
        &["saxpy.hip", "not a code object or a bundle"],
    );
    fails(
        hipkiln().args(["inspect", "/bin/sh"]),
        &["/bin/sh", "holds no kernels"],
    );
}

//! `hipkiln inspect`, and the readers behind it, on what real tools write.

use std::fs;
use std::path::Path;

use hipkiln_object::{CodeObject, Processor, bundle};
use hipkiln_tests::{command, hipkiln, repo};
use serde_json::{Value, json};

use crate::{clang, fails, passes, saxpy};

fn inspect(file: &Path) -> Vec<Value> {
    let text = passes(hipkiln().args(["inspect", "--json"]).arg(file), &[]);
    serde_json::from_str::<Value>(&text).unwrap()["objects"].as_array().unwrap().clone()
}

fn globals() -> std::path::PathBuf {
    repo().join("tests/conformance/hip/globals.hip")
}

#[test]
fn every_kind_of_target_describes_a_kernel_alike() {
    let dir = tempfile::tempdir().unwrap();
    let mut build = hipkiln();
    build.args(["build", "-t", "gfx90a:xnack-,gfx1100,sm_90,host", "-o"]).arg(dir.path());
    passes(build.arg(repo().join("hip/ecal.hip")), &[]);
    let files = ["ecal.hipfb", "ecal/sm_90.co", "ecal/host.co"].map(|file| dir.path().join(file));
    let objects: Vec<_> = files.iter().flat_map(|file| inspect(file)).collect();
    let found: Value =
        objects.iter().map(|it| json!([it["target"], it["kernels"][0]["wave_size"]])).collect();
    assert_eq!(
        found,
        json!([["gfx90a:xnack-", 64], ["gfx1100", 32], ["sm_90", 32], ["host", null]])
    );
    for kernel in objects.iter().map(|object| &object["kernels"][0]) {
        assert_eq!((&kernel["name"], &kernel["max_block"]), (&json!("ecal"), &json!(256)));
        assert_eq!(kernel["arguments"][3], json!({ "offset": 24, "size": 8, "kind": "pointer" }));
        assert_eq!(kernel["arguments"][4], json!({ "offset": 32, "size": 136, "kind": "value" }));
    }
    let amd = &objects[0]["kernels"][0];
    assert!(amd["vgprs"].as_u64() > Some(8) && amd["code_bytes"].as_u64() > Some(200), "{amd}");
    assert_eq!([&amd["scratch_bytes"], &amd["vgpr_spills"]], [0, 0]);
    passes(hipkiln().arg("inspect").arg(&files[0]), &["gfx1100: version 4", "value[136]", "vgprs"]);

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
    clang("--offload-arch=gfx942 --offload-compress", &globals(), &packed);
    clang("--offload-arch=gfx90a", &saxpy(), &plain);
    passes(command("cc").args(["-shared", "-o"]).args([&linked, &packed, &plain]), &[]);
    let objects = inspect(&linked);
    let found: Value =
        objects.iter().map(|it| json!([it["target"], it["kernels"][0]["name"]])).collect();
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
    passes(command("clang-19").args(link.split(' ')).current_dir(&dir), &[]);
    let object = &inspect(&dir.path().join("both.co"))[0];
    assert_eq!([&object["kernels"][0]["name"], &object["kernels"][1]["name"]], ["climb", "saxpy"]);
}

#[test]
fn the_elf_header_names_every_processor_that_clang_knows() {
    let dir = tempfile::tempdir().unwrap();
    let clang = || {
        let mut clang = command("clang-19");
        clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib"]).current_dir(&dir);
        clang
    };
    let supported = passes(clang().arg("-print-supported-cpus"), &["gfx90a"]);
    let known = Processor::known().into_iter().map(|processor| processor.to_string());
    let known = known.filter(|name| supported.split_whitespace().any(|word| word == name));
    for target in known.chain(["gfx90a:sramecc-:xnack+".into(), "gfx908:sramecc+".into()]) {
        let assemble = "-mcode-object-version=6 -c -x assembler /dev/null -o empty.o";
        passes(clang().arg(format!("-mcpu={target}")).args(assemble.split(' ')), &[]);
        let code = CodeObject::parse(&fs::read(dir.path().join("empty.o")).unwrap()).unwrap();
        assert_eq!(code.target.to_string(), target);
    }
}

#[test]
fn other_files_are_refused_by_name() {
    fails(hipkiln().arg("inspect").arg(saxpy()), &["saxpy.hip", "not a code object or a bundle"]);
    fails(hipkiln().args(["inspect", "/bin/sh"]), &["/bin/sh", "holds no kernels"]);
}

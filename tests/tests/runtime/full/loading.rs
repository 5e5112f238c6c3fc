//! Code from files, as hipcc makes them. What would abort a runtime is refused before it.

use std::path::{Path, PathBuf};

use hipkiln_object::bundle;
use hipkiln_tests::hipkiln;

use crate::mock::Runtime;
use crate::{bundle_with_unknown_ids, clang, fails, passes, saxpy};

const DEVICE: &str = "--cuda-device-only --no-gpu-bundle-output --offload-arch";

fn compile(dir: &Path, flags: &str) -> PathBuf {
    clang(flags, &saxpy(), &dir.join("code"));
    dir.join("code")
}

#[test]
fn each_gpu_gets_its_own_entry_of_hipccs_files() {
    let dir = tempfile::tempdir().unwrap();
    for kind in ["-c", "--cuda-device-only --offload-compress"] {
        let file = compile(dir.path(), &format!("{kind} --offload-arch=gfx1030,gfx90a"));
        for runtime in Runtime::BOTH {
            let mut load = runtime.run("examples/load", "gfx90a,gfx1030");
            assert_eq!(
                passes(load.arg(&file), &[]),
                "gfx90a [7.0]\ngfx1030 [7.0]\n"
            );
            fails(
                runtime.run("examples/load", "gfx908").arg(&file),
                &["gfx908", "only for gfx"],
            );
        }
    }
}

#[test]
fn a_bundle_loads_in_spite_of_entries_with_unknown_ids() {
    let dir = tempfile::tempdir().unwrap();
    let file = bundle_with_unknown_ids(dir.path());
    passes(
        Runtime::Hip63.run("examples/load", "gfx90a").arg(&file),
        &["gfx90a [7.0]"],
    );
    let said = ["no code for", "gfx1400-future` was passed over"];
    fails(
        Runtime::Hip63.run("examples/load", "gfx908").arg(&file),
        &said,
    );
}

#[test]
fn an_exact_target_beats_a_neutral_one_which_beats_a_generic_one() {
    let dir = tempfile::tempdir().unwrap();
    let targets = ["gfx906:xnack+", "gfx9-generic", "gfx906", "gfx906:xnack-"];
    let codes = targets.map(|target| {
        passes(
            hipkiln()
                .args(["build", "-t", target, "-o"])
                .arg(dir.path())
                .arg(saxpy()),
            &[],
        );
        std::fs::read(
            dir.path()
                .join(format!("saxpy/{}.co", target.replace(':', "-"))),
        )
        .unwrap()
    });
    let entries: Vec<_> = targets
        .iter()
        .zip(&codes)
        .map(|(t, c)| (t.parse().unwrap(), &**c))
        .collect();
    for runtime in Runtime::BOTH {
        let load = |count: usize| {
            std::fs::write(dir.path().join("bundle"), bundle::write(&entries[..count])).unwrap();
            let mut load = runtime.run("examples/load", "gfx906:xnack-");
            load.arg(dir.path().join("bundle"));
            load
        };
        passes(&mut load(4), &["gfx906:xnack- [7.0]"]);
        passes(&mut load(3), &["gfx906 [7.0]"]);
        fails(&mut load(2), &["gfx9-generic needs HIP 6.4"]);
        fails(&mut load(1), &["only for gfx906:xnack+"]);
    }
}

#[test]
fn code_too_new_for_the_runtime_is_refused_with_both_versions() {
    let dir = tempfile::tempdir().unwrap();
    for (flags, cause) in [
        ("-mcode-object-version=5", "version 5 needs HIP 5.7"),
        ("-mcode-object-version=6", "version 6 needs HIP 6.3"),
        ("-O0", "not optimised"),
    ] {
        let file = compile(dir.path(), &format!("{DEVICE}=gfx90a {flags}"));
        fails(
            Runtime::Hip52.run("examples/load", "gfx90a").arg(&file),
            &[cause, "on HIP 5.2 (/"],
        );
        if !cause.contains("6.3") {
            passes(
                Runtime::Hip57.run("examples/load", "gfx90a").arg(&file),
                &["gfx90a [7.0]"],
            );
        }
        passes(
            Runtime::Hip63.run("examples/load", "gfx90a").arg(&file),
            &["gfx90a [7.0]"],
        );
    }
}

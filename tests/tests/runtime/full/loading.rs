//! Code from files, as hipcc makes them. What would abort a runtime is refused before it.

use std::path::PathBuf;

use hipkiln_object::bundle;
use hipkiln_tests::mock::Runtime;
use hipkiln_tests::{Project, Run, bundle_with_unknown_ids, compile_as_hipcc, hipkiln, saxpy};

const DEVICE: &str = "--cuda-device-only --no-gpu-bundle-output --offload-arch";

fn compile(project: &Project, flags: &str) -> PathBuf {
    compile_as_hipcc(project, flags, &saxpy(), "code")
}

#[test]
fn each_gpu_gets_its_own_entry_of_hipccs_files() {
    let project = Project::default();
    for kind in ["-c", "--cuda-device-only --offload-compress"] {
        let file = compile(&project, &format!("{kind} --offload-arch=gfx1030,gfx90a"));
        for runtime in Runtime::BOTH {
            let mut load = runtime.command("examples/load", "gfx90a,gfx1030");
            assert_eq!(
                load.arg(&file).run().ok().text(),
                "gfx90a [7.0]\ngfx1030 [7.0]\n"
            );
            runtime
                .command("examples/load", "gfx908")
                .arg(&file)
                .run()
                .exits(1)
                .shows(&["gfx908", "only for gfx"]);
        }
    }
}

#[test]
fn a_bundle_loads_in_spite_of_entries_with_unknown_ids() {
    let project = Project::default();
    let file = bundle_with_unknown_ids(&project);
    Runtime::Hip63
        .command("examples/load", "gfx90a")
        .arg(&file)
        .run()
        .ok()
        .shows(&["gfx90a [7.0]"]);
    let said = ["no code for", "gfx1400-future` was passed over"];
    Runtime::Hip63
        .command("examples/load", "gfx908")
        .arg(&file)
        .run()
        .exits(1)
        .shows(&said);
}

#[test]
fn an_exact_target_beats_a_neutral_one_which_beats_a_generic_one() {
    let project = Project::default();
    let targets = ["gfx906:xnack+", "gfx9-generic", "gfx906", "gfx906:xnack-"];
    let codes = targets.map(|target| {
        hipkiln()
            .args(["build", "-t", target, "-o"])
            .arg(project.path(""))
            .arg(saxpy())
            .run()
            .ok();
        std::fs::read(project.path(format!("saxpy/{}.co", target.replace(':', "-")))).unwrap()
    });
    let entries: Vec<_> = targets
        .iter()
        .zip(&codes)
        .map(|(t, c)| (t.parse().unwrap(), &**c))
        .collect();
    for runtime in Runtime::BOTH {
        let load = |count: usize| {
            project.write("bundle", bundle::write(&entries[..count]));
            let mut load = runtime.command("examples/load", "gfx906:xnack-");
            load.arg(project.path("bundle"));
            load
        };
        load(4).run().ok().shows(&["gfx906:xnack- [7.0]"]);
        load(3).run().ok().shows(&["gfx906 [7.0]"]);
        load(2)
            .run()
            .exits(1)
            .shows(&["gfx9-generic needs HIP 6.4"]);
        load(1).run().exits(1).shows(&["only for gfx906:xnack+"]);
    }
}

#[test]
fn code_too_new_for_the_runtime_is_refused_with_both_versions() {
    let project = Project::default();
    for (flags, cause) in [
        ("-mcode-object-version=5", "version 5 needs HIP 5.7"),
        ("-mcode-object-version=6", "version 6 needs HIP 6.3"),
        ("-O0", "not optimised"),
    ] {
        let file = compile(&project, &format!("{DEVICE}=gfx90a {flags}"));
        Runtime::Hip52
            .command("examples/load", "gfx90a")
            .arg(&file)
            .run()
            .exits(1)
            .shows(&[cause, "on HIP 5.2 (/"]);
        if !cause.contains("6.3") {
            Runtime::Hip57
                .command("examples/load", "gfx90a")
                .arg(&file)
                .run()
                .ok()
                .shows(&["gfx90a [7.0]"]);
        }
        Runtime::Hip63
            .command("examples/load", "gfx90a")
            .arg(&file)
            .run()
            .ok()
            .shows(&["gfx90a [7.0]"]);
    }
}

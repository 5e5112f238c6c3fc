//! A second checkout, or Spack's next stage, takes the first one's results.

use hipkiln_tests::{DEVICE_VARIABLE, Project, Ran, Toolchain};

use super::LINE;

const NAMES_ITSELF: &str = "extern const char file[] = __FILE__;\n\
                            __attribute__((device, used)) char here[] = __FILE__;\n";

/// Builds a checkout as CMake would: by absolute paths, from a folder in it.
fn build(project: &Project, checkout: &str, options: &str, flags: &str) -> Ran {
    project.write(format!("{checkout}/src/k.hip"), "#include \"k.h\"\n");
    project.write(format!("{checkout}/inc/k.h"), project.read("k.h"));
    let compile = format!("{LINE} --offload-arch=gfx90a {flags} -I$PWD/inc $PWD/src/k.hip");
    project.write(format!("{checkout}/build/line"), "");
    project
        .sh(&format!(
            "cd {checkout} && {compile} -o build/plain.o && \
             hipkiln run {options} -- env -C build hipkiln cc {compile} -MD -o k.o"
        ))
        .ok()
}

fn object(project: &Project, checkout: &str) -> Vec<u8> {
    project.read(format!("{checkout}/build/k.o"))
}

#[test]
fn mapped_paths_hit_in_another_folder() {
    for toolchain in Toolchain::all() {
        let project = Project::with(&[("k.h", NAMES_ITSELF)]).on(toolchain);
        for flags in ["", "-g", "-fgpu-rdc"] {
            assert!(!build(&project, "one", "--map-paths", flags).all_cached());
            assert!(
                build(&project, "another", "--map-paths", flags).all_cached(),
                "{flags}"
            );
            assert!(object(&project, "one") == object(&project, "another"));
        }
    }
}

#[test]
fn mapped_paths_do_not_hide_a_checkouts_own_header() {
    let project = Project::with(&[("k.h", NAMES_ITSELF)]);
    build(&project, "one", "--map-paths", "");
    project.write("k.h", DEVICE_VARIABLE);
    assert!(!build(&project, "another", "--map-paths", "").all_cached());
    assert!(object(&project, "one") != object(&project, "another"));
}

#[test]
fn the_closing_lines_say_when_mapping_would_have_helped() {
    let project = Project::with(&[("k.h", NAMES_ITSELF)]);
    assert!(!build(&project, "one", "", "").err.contains("--map-paths"));
    build(&project, "another", "", "").says(0, &["1 source had been compiled in another folder"]);
}

/// Builds two checkouts with a base folder, and says whether the second's device pass was spared.
fn relocatable_code_moves(toolchain: Toolchain, header: &str) -> bool {
    let mut project = Project::with(&[("k.h", header)]).on(toolchain);
    let mut is_spared = false;
    for checkout in ["one", "two"] {
        project.set_path("HIPKILN_BASE_DIR", checkout);
        let ran = build(&project, checkout, "", "-fgpu-rdc");
        assert!(object(&project, checkout) == project.read(format!("{checkout}/build/plain.o")));
        let is_pass =
            |job: &&serde_json::Value| job["kind"] == "compile" && job["target"] == "gfx90a";
        is_spared = ran.jobs().iter().find(is_pass).unwrap()["cached"] == true;
    }
    is_spared
}

#[test]
fn relocatable_code_gets_its_own_path_in_another_folder() {
    for toolchain in Toolchain::all() {
        assert!(relocatable_code_moves(toolchain, DEVICE_VARIABLE));
    }
}

#[test]
fn relocatable_code_that_uses_a_path_stays_in_its_folder() {
    assert!(!relocatable_code_moves(Toolchain::Clang19, NAMES_ITSELF));
}

//! When a build script takes its crate's prebuilt kernels, and when it must not.

use hipkiln_tests::{Project, Ran, bare};

const MANIFEST: &str = "[[module]]\nsource = 'hip/k.hip'\nflags = ['-nogpuinc', '-nogpulib']\n";

/// No compiler can be found with these.
const NO_TOOLS: &str = "HIPKILN_CLANG= ROCM_PATH= PATH=/none";

/// Runs the build script in a folder, as Cargo would. The output goes to `out` beside that.
fn script(project: &Project, folder: &str, settings: &str, calls: &str) -> Ran {
    let program = env!("CARGO_BIN_EXE_build-script");
    project.sh(&format!(
        "cd {folder} && mkdir -p ../out && export OUT_DIR=${{PWD%/*}}/out &&
         {settings} {program} prebuilt -I$PWD/inc {calls}"
    ))
}

/// A crate in `crate` whose kernels have been prebuilt for these targets.
fn prebuilt(targets: &str) -> Project {
    let project = Project::with(&[
        ("crate/kiln.toml", MANIFEST),
        ("crate/hip/k.hip", &bare("#include \"name.h\"")),
        ("crate/inc/name.h", "#define NAME first\n"),
    ]);
    prebuild(&project, targets, "").ok();
    project
}

fn prebuild(project: &Project, targets: &str, calls: &str) -> Ran {
    let settings = format!("HIPKILN_PREBUILD=1 HIPKILN_TARGETS='{targets}'");
    script(project, "crate", &settings, calls)
}

#[track_caller]
fn assert_taken(project: &Project, folder: &str, settings: &str, calls: &str) -> Ran {
    project.sh("rm -rf out").ok();
    let ran = script(project, folder, settings, calls).ok();
    assert!(ran.report.is_null(), "{}", ran.text());
    let library = project.read(format!("{folder}/prebuilt/kernels.hipkiln"));
    assert!(project.read("out/kernels.hipkiln") == library);
    ran
}

/// Insists that the script compiles, and says why.
#[track_caller]
fn assert_compiled(project: &Project, settings: &str, calls: &str, why: &str) -> Ran {
    let ran = script(project, "crate", settings, calls).ok().shows(&[why]);
    assert!(!ran.jobs().is_empty());
    ran
}

#[test]
fn a_copy_of_the_crate_needs_no_compiler_and_no_target() {
    let project = prebuilt("gfx90a");
    project
        .sh("mv crate copy; touch copy/hip/* copy/README")
        .ok();
    let ran = assert_taken(&project, "copy", NO_TOOLS, "");
    let copy = project.path("copy").display().to_string();
    ran.shows(&[
        &format!("rerun-if-changed={copy}/inc/name.h\n"),
        &format!("rerun-if-changed={copy}/hip\n"),
        &format!("rerun-if-changed={copy}/prebuilt\n"),
        "rerun-if-env-changed=HIPKILN_TARGETS\n",
        "rerun-if-env-changed=HIPKILN_PREBUILD\n",
    ]);
    assert!(!project.text("copy/prebuilt/kernels.json").contains("\"/"));
}

#[test]
fn an_edited_source_header_or_manifest_is_compiled() {
    for (file, old, new) in [
        ("hip/k.hip", "NAME(", "edit("),
        ("inc/name.h", "first", "other"),
        ("kiln.toml", "'-nogpulib'", "\"-nogpulib\""),
    ] {
        let project = prebuilt("gfx90a");
        project.edit_slyly(&format!("crate/{file}"), old, new);
        assert_compiled(&project, "", "", &format!("as {file} has changed"));
    }
}

#[test]
fn a_header_that_takes_anothers_place_is_compiled() {
    let project = prebuilt("gfx90a");
    // A hit in the cache must leave as full a record as a compile does.
    assert!(prebuild(&project, "gfx90a", "").ok().all_cached());
    project.write("crate/hip/name.h", "#define NAME nearer\n");
    assert_compiled(&project, "", "", "hip/name.h has appeared");
    assert_eq!(project.kernels_in("out/kernels/k/gfx90a.co"), ["nearer"]);
}

#[test]
fn other_flags_are_compiled() {
    let project = prebuilt("gfx90a");
    assert_compiled(&project, "", "-DA", "made without `flag(\"-DA\")`");
    prebuild(&project, "gfx90a", "-DA -UA").ok();
    assert_compiled(&project, "", "-DA", "made with `flag(\"-UA\")`");
    assert_compiled(&project, "", "-UA -DA", "in another order");
    let appended = "HIPCC_COMPILE_FLAGS_APPEND=-O1";
    assert_compiled(&project, appended, "-DA -UA", "APPEND asks for other code");
}

#[test]
fn a_header_that_the_build_script_writes_counts() {
    let project = prebuilt("gfx90a");
    // The second lies in the library's own output folder.
    for name in ["made.h", "kernels/made.h"] {
        project.write(format!("out/{name}"), "#define A 1\n");
        let calls = &format!("-include $OUT_DIR/{name}");
        prebuild(&project, "gfx90a", calls).ok();
        project
            .sh("rm -rf moved; mkdir moved; cp -r crate out moved")
            .ok();
        script(&project, "moved/crate", NO_TOOLS, calls).ok();
        project.write(format!("out/{name}"), "#define A 2\n");
        assert_compiled(&project, "", calls, &format!("$OUT_DIR/{name} has changed"));
    }
}

#[test]
fn a_folder_outside_the_crate_counts_however_its_option_is_spelt() {
    let project = prebuilt("gfx90a");
    project.write("crate/inc/name.h", "#define NAME first\n#include <far.h>\n");
    for option in ["--include-directory=", "-Wp,-I"] {
        project.write("common/far.h", "#define A 1\n");
        let calls = &format!("{option}{}", project.path("common").display());
        prebuild(&project, "gfx90a", calls).ok();
        project.write("common/far.h", "#define A 2\n");
        assert_compiled(&project, "", calls, "far.h has changed");
    }
}

#[test]
fn a_header_outside_the_crate_counts_where_it_exists() {
    let project = prebuilt("gfx90a");
    project.write("common/more.h", "#define A 1\n");
    let calls = "-include ../common/more.h";
    prebuild(&project, "gfx90a", calls).ok();
    project.write("common/more.h", "#define A 2\n");
    assert_compiled(&project, "", calls, "../common/more.h has changed");
    project.sh("rm -r common").ok();
    assert_taken(&project, "crate", NO_TOOLS, calls);
    project.sh("rm crate/inc/name.h").ok();
    script(&project, "crate", NO_TOOLS, calls)
        .exits(1)
        .shows(&["inc/name.h is missing"]);
}

#[test]
fn a_generators_files_and_variables_count() {
    let project = prebuilt("gfx90a");
    let generator = "generate = ['sh', 'gen/make.sh', '{out}']\nenv = ['N']\nname = 'k'";
    let manifest = MANIFEST.replace("source = 'hip/k.hip'", generator);
    project.write("crate/kiln.toml", manifest);
    project.write("crate/gen/make.sh", "cat gen/parts/* >$1/k.hip");
    project.write("crate/gen/parts/a", bare(""));
    prebuild(&project, "gfx90a", "").ok();
    assert_taken(&project, "crate", NO_TOOLS, "");
    assert_compiled(&project, "N=1", "", "another value of N");
    project.write("crate/gen/parts/b", "");
    assert_compiled(&project, "", "", "gen/parts/ has changed");
}

#[test]
fn a_damaged_library_is_not_taken() {
    for (damage, why) in [
        ("echo >>kernels.hipkiln", "kernels.hipkiln is missing, or"),
        ("rm kernels.hipkiln.rs", "kernels.hipkiln.rs is missing"),
        ("truncate -s 99 kernels.json", "kernels.json is damaged"),
        ("rm -r ../prebuilt", "there is no kernels.json"),
    ] {
        let project = prebuilt("gfx90a");
        project.sh(&format!("cd crate/prebuilt; {damage}")).ok();
        assert_compiled(&project, "HIPKILN_TARGETS=gfx90a", "", why);
    }
}

#[test]
fn a_target_that_is_lacking_is_compiled_or_the_error_says_what_to_install() {
    let project = prebuilt("gfx90a;gfx1030");
    let named = format!("{NO_TOOLS} HIPKILN_TARGETS=gfx1030");
    assert_taken(&project, "crate", &named, "");
    let why = "GPU_TARGETS names gfx908, and they are only for gfx90a, gfx1030";
    let ran = assert_compiled(&project, "GPU_TARGETS=gfx908", "", why);
    assert_eq!(ran.ran("compile"), ["k gfx908"]);
    script(
        &project,
        "crate",
        "HIPKILN_CLANG=/none GPU_TARGETS=gfx908",
        "",
    )
    .says(1, &["It is needed as GPU_TARGETS names gfx908"])
    .shows(&[why]);
}

#[test]
fn generic_code_serves_a_named_gpu_only_where_that_cannot_be_compiled() {
    let project = prebuilt("gfx11-generic");
    let named = "PYTORCH_ROCM_ARCH=gfx1100";
    let why = "for which they only have gfx11-generic";
    let without_clang = format!("{named} HIPKILN_CLANG=/none");
    assert_taken(&project, "crate", &without_clang, "").shows(&[why]);
    let ran = assert_compiled(&project, named, "", why);
    assert_eq!(ran.ran("compile"), ["k gfx1100"]);
}

#[test]
fn what_no_record_could_vouch_for_is_not_prebuilt() {
    let project = prebuilt("gfx90a");
    let record = project.text("crate/prebuilt/kernels.json");
    let appended = "HIPKILN_PREBUILD=1 HIPCC_COMPILE_FLAGS_APPEND=-O1";
    script(&project, "crate", appended, "").says(1, &["changes their flags; unset it"]);
    for (variable, cause) in [
        ("CCC_OVERRIDE_OPTIONS=+-O1", "changes their flags"),
        ("CPATH=inc", "CPATH adds folders"),
    ] {
        script(
            &project,
            "crate",
            &format!("HIPKILN_PREBUILD=1 {variable}"),
            "",
        )
        .says(1, &[cause]);
    }
    project.write("crate/hip/k.hip", "const char *day = __DATE__;");
    prebuild(&project, "gfx90a", "").says(1, &["cannot be prebuilt"]);
    assert_eq!(project.text("crate/prebuilt/kernels.json"), record);
}

#[test]
fn code_for_the_host_is_prebuilt_through_a_linked_output_folder() {
    let project = prebuilt("gfx90a");
    project.write("crate/kiln.toml", "[[module]]\nsource = 'hip/k.hip'\n");
    project.write("crate/hip/k.hip", "__global__ void k() {}");
    let link = "mkdir crate/t; ln -s crate/t a-much-longer-name";
    project.sh(link).ok();
    let settings = "OUT_DIR=$PWD/../a-much-longer-name HIPKILN_CACHE= HIPKILN_PREBUILD=1";
    script(
        &project,
        "crate",
        &format!("{settings} HIPKILN_TARGETS=host"),
        "",
    )
    .ok();
    project.sh("rm -r crate/t").ok();
    assert_taken(&project, "crate", NO_TOOLS, "");

    let own_flags = "HIPKILN_PREBUILD=1 CXXFLAGS=-ffast-math";
    script(&project, "crate", own_flags, "").says(1, &["adds `-ffast-math` for `host`"]);
    assert_compiled(&project, "CXXFLAGS=-DA", "", "made without CXXFLAGS=-DA");
    assert_taken(&project, "crate", &format!("{NO_TOOLS} CXXFLAGS=-DA"), "");
    assert_compiled(&project, "HIPKILN_CHECK=1", "", "CHECK asks for other code");
    let elsewhere = format!("{NO_TOOLS} TARGET=aarch64-unknown-linux-gnu");
    assert_taken(&project, "crate", &elsewhere, "").shows(&["their code for `host` is for"]);
}

#[test]
fn a_dependency_is_never_prebuilt_again() {
    for mark in ["Cargo.toml.orig", "../.cargo-ok", ".cargo-checksum.json"] {
        let project = prebuilt("gfx90a");
        project.sh(&format!("touch crate/{mark}")).ok();
        assert_taken(&project, "crate", "HIPKILN_PREBUILD=1", "");
    }
}

#[test]
fn a_variable_that_asks_for_a_gpu_is_named_if_there_is_no_clang() {
    let project = Project::with(&[("crate/kiln.toml", MANIFEST), ("crate/hip/k.hip", "")]);
    for variable in ["PYTORCH_ROCM_ARCH", "GPU_TARGETS"] {
        let settings = format!("HIPKILN_CLANG=/none {variable}=gfx942");
        let why = format!("It is needed as {variable} names gfx942");
        script(&project, "crate", &settings, "host").says(1, &[&why, "HIPKILN_TARGETS=host"]);
    }
}

//! `--tensile --on-demand`: a stand-in generator's library, under a host program on the mock.

use hipkiln_tests::mock::{Runtime, link, on_mock};
use hipkiln_tests::{Project, Ran, repo};

use super::python::{fixture, python};

/// `small` is in two files. `split` needs workspace, and `even` an even M.
const LOGIC: &str = r#"[
    {"codeObjectFile": "grid", "name": "small", "value": 1, "size": [64, 64, 1, 64]},
    {"codeObjectFile": "grid", "name": "split", "value": 2, "size": [512, 512, 1, 512], "split": 4,
     "helpers": ["add_parts", "convert"]},
    {"codeObjectFile": "grid", "name": "large", "value": 3, "size": [512, 512, 1, 4096]},
    {"codeObjectFile": "grid", "name": "written", "by hand": "s_nop 7", "size": [9999, 9, 1, 9]},
    {"codeObjectFile": "cu104", "name": "small", "value": 1, "size": [8, 8, 1, 8], "units": 104,
     "kind": "Equality", "helpers": ["scale"]},
    {"codeObjectFile": "cu104", "name": "even", "value": 4, "size": [500, 500, 1, 500], "multiple": 2}
]"#;
const ALL: &str = "small split large even written add_parts convert scale";
const NOTICE: &str = "generating kernels at their first use";

const COMPILE_HOST: &str = "$CLANG --rocm-path=$ROCM_PATH -O2 --offload-arch=gfx90a -c $LOADER";
const GENERATE: &str = "$PYTHON generator/create_library.py";

fn project(logic: &str) -> Project {
    let twins = "_Bool mock_gpu_run_twin(const void *launch) { return 1; }";
    let mut project = Project::with(&[("logic.json", logic), ("twins.c", twins)]);
    project.env.insert("PYTHON", python().display().to_string());
    project.set_path("PYTHONPATH", fixture("without_numpy"));
    project.set_path("LOADER", repo().join("tests/on-demand/loader.hip"));
    project.set_path("TENSILE_LOG", "generated");
    let generator = fixture("generator");
    let script = format!(
        "cp -r {} . && cc -shared twins.c -o twins.so",
        generator.display()
    );
    project.sh(&script).ok();
    project
}

/// Builds the library and its host, installs them, and deletes the generator, the build and the cache.
fn install(project: &Project, options: &str) -> Ran {
    let build = format!("sh -ec '{GENERATE} build; {COMPILE_HOST}'");
    let ran = project.sh(&format!("hipkiln run --tensile {options} -- {build}"));
    let script = "mkdir prefix && mv build/library prefix && rm -r build generator $HIPKILN_CACHE";
    let ran = ran.ok();
    project.sh(script).ok();
    project.take("generated");
    link(project, Runtime::Hip63, "loader.o -o loader");
    ran
}

fn installed() -> Project {
    let project = project(LOGIC);
    install(&project, "--on-demand");
    project
}

fn launch(project: &Project, runtime: Runtime, settings: &str, kernels: &str) -> Ran {
    let files = "prefix/library/{grid.co,cu104.co,Kernels.hsaco}";
    let start = on_mock(runtime);
    project.sh(&format!(
        "export GPUS=gfx90a {settings}; {start} ./loader {files} -- {kernels}; exit $?"
    ))
}

/// The names in a log of the generator's or the mock's, from the word with this number in each line.
fn take_names(project: &Project, log: &str, word: usize) -> String {
    let text = project.take(log);
    let names = text.lines().map(|line| line.split(' ').nth(word).unwrap());
    names.collect::<Vec<_>>().join(" ")
}

/// The kernels that the program would find without hipkiln, in order of their names.
fn filled(project: &Project) -> String {
    let each = "for file in prefix/library/*co; do hipkiln inspect $file; done";
    let script = format!("{each} | sed -n 's/^  generated  //p' | sort -u | xargs");
    project.sh(&script).ok().out.trim().into()
}

fn fill(project: &Project, choices: &str) -> String {
    let script = format!("rm -rf prefix/library/hipkiln.kernels; hipkiln fill prefix {choices}");
    project.sh(&script).ok();
    filled(project)
}

fn log_call(project: &Project, size: u32) {
    let types = "--a_type bf16_r --b_type bf16_r --d_type bf16_r --transA T --transB N";
    let line = format!("hipblaslt-bench -m {size} -n {size} -k {size} {types}\n");
    project.write("gemm.log", line);
}

#[test]
fn a_build_generates_one_kernel_to_try_and_says_what_the_rest_need() {
    let project = project(LOGIC);
    let said = [
        "4 kernels and 3 helper kernels deferred",
        "/python3",
        "keep those",
    ];
    let ran = project.sh(&format!(
        "hipkiln run --tensile --on-demand -- {GENERATE} out"
    ));
    ran.says(0, &said)
        .says(0, &["has compiled no host library"]);
    assert_eq!(take_names(&project, "generated", 0), "small small");
}

#[test]
fn the_tables_and_the_code_are_the_plain_builds() {
    let project = project(LOGIC);
    project.sh(&format!("{GENERATE} plain")).ok();
    let ran = install(&project, "--on-demand");
    assert!(!ran.err.contains("warning"), "{ran:?}");
    for table in ["TensileLibrary_lazy_gfx90a", "grid", "cu104"] {
        let read = |folder: &str| project.read(format!("{folder}/library/{table}.dat"));
        assert!(read("plain") == read("prefix"), "{table}");
    }

    assert_eq!(
        fill(&project, ""),
        "add_parts convert even large scale small split"
    );
    // A label has a random name, and a part's code object starts at its magic.
    let listing = |files: &str| {
        project.sh(&format!(
            "for file in {files}; do
               at=$(grep -boa -m1 $'\\x7fELF' $file | head -1 | cut -d: -f1)
               tail -c +$((at + 1)) $file | llvm-objdump-19 -d --no-leading-addr - |
               awk '/^<[^.]*>:/ && !/label_/ {{ name = $1 }} /^\\ts_/ && !/nop 0|code_end/ {{ print name, $1, $2, $3 }}'
             done | sed 's|//.*||' | sort"
        ))
    };
    let plain = listing("plain/{small,split,large,even}.co plain/library/Kernels.hsaco").ok();
    let ours = listing("$(find prefix/library/hipkiln.kernels -type f)").ok();
    assert_eq!(ours.out, plain.out);
    plain.shows(&["<large>: s_mov_b32 s0, 3", "<convert>: s_nop 7"]);
}

#[test]
fn each_kernel_is_generated_once_at_its_first_launch_with_every_hip() {
    let project = installed();
    for runtime in Runtime::ALL {
        link(&project, runtime, "loader.o -o loader");
        // The helper kernels are of a version that is newer than this HIP.
        let is_first = runtime == Runtime::Hip57;
        if runtime == Runtime::Hip52 {
            let line = format!(
                "GPUS=gfx90a; {} ./loader prefix/*/grid.co -- written",
                on_mock(runtime)
            );
            project.sh(&line).ok();
            project.take("launches");
            continue;
        }
        let ran = launch(&project, runtime, "PYTHONHOME=/none", ALL).ok();
        let twice = ALL.split(' ').flat_map(|name| [name, name]);
        assert_eq!(
            take_names(&project, "launches", 1),
            Vec::from_iter(twice).join(" ")
        );
        let generated = if is_first {
            "small split large even"
        } else {
            ""
        };
        assert_eq!(take_names(&project, "generated", 0), generated);
        assert_eq!(ran.err.matches(NOTICE).count(), usize::from(is_first));
    }
    launch(&project, Runtime::Hip72, "", "unknown").says(3, &["hipErrorNotFound"]);
}

#[test]
fn a_host_library_may_read_the_files_itself_as_rocblas_does() {
    let project = installed();
    let compile = format!("hipkiln run --on-demand -- {COMPILE_HOST} -DREADS");
    project.sh(&compile).ok();
    link(&project, Runtime::Hip63, "loader.o -o loader");
    launch(&project, Runtime::Hip63, "", "even convert written").ok();
    let launched = "even even convert convert written written";
    assert_eq!(take_names(&project, "launches", 1), launched);
    launch(&project, Runtime::Hip63, "CLOSES=1", "even").says(134, &["keep the file open"]);
}

#[test]
fn one_generator_stays_warm_for_a_programs_further_kernels() {
    let project = project(LOGIC);
    let count = "\nwith open(os.environ['TENSILE_LOG'] + '-imports', 'a') as log: log.write('x')\n";
    let writer = "generator/Tensile/KernelWriter.py";
    project.write(writer, project.text(writer) + count);
    install(&project, "--on-demand");
    project.take("generated-imports");
    launch(&project, Runtime::Hip63, "", "small split large even").ok();
    assert_eq!(project.take("generated-imports"), "x");
}

#[test]
fn a_log_fills_the_choices_of_the_search_with_their_helpers() {
    let project = installed();
    log_call(&project, 500);
    let chosen = "add_parts convert even large scale split";
    assert_eq!(fill(&project, "--shapes gemm.log"), chosen);
    assert_eq!(
        fill(&project, "--shapes gemm.log --gpu mi250x"),
        "add_parts convert large split"
    );

    project.sh("rm -r $HIPKILN_CACHE").ok();
    let alone = "HIPKILN_GENERATE=0 HIPKILN_EXE=/bin/false";
    launch(
        &project,
        Runtime::Hip63,
        alone,
        "split large convert written",
    )
    .ok();
    let missing = launch(&project, Runtime::Hip63, "HIPKILN_GENERATE=0", "small");
    missing.says(134, &["there is no code for small", "prefix/library`"]);
    assert_eq!(fill(&project, "--types f16"), "");
}

#[test]
fn a_size_that_no_search_serves_fills_every_kernel_that_takes_it() {
    let logic = LOGIC.replace(
        r#""value": 1, "size": [64"#,
        r#""kind": "Equality", "value": 1, "size": [64"#,
    );
    let project = project(&logic);
    install(&project, "--on-demand");
    log_call(&project, 33);
    let all_but_even = "add_parts convert large scale small split";
    assert_eq!(fill(&project, "--shapes gemm.log"), all_but_even);
}

#[test]
fn a_recorded_list_is_generated_by_fill_or_by_the_build() {
    let project = project(LOGIC);
    project.write("list", "even\nconv*\n");
    install(&project, "--kernels list");
    assert_eq!(filled(&project), "convert even");
    let program = format!(
        "{} ./loader prefix/*/grid.co -- large",
        on_mock(Runtime::Hip63)
    );
    let program = program.replace("LD_PRELOAD=", "LD_PRELOAD=$LD_PRELOAD:");
    project.write("start", program);
    project
        .sh("GPUS=gfx90a hipkiln record -o used -- bash start")
        .ok();
    assert_eq!(fill(&project, "--kernels used"), "large");
}

#[test]
fn what_is_lost_or_damaged_stops_the_program_with_its_name() {
    let project = installed();
    fill(&project, "");
    project
        .sh("rm -r $HIPKILN_CACHE; find prefix/*/*.kernels -type f | xargs truncate -s -1")
        .ok();
    launch(&project, Runtime::Hip63, "", "small scale").says(0, &[NOTICE]);
    project.sh("hipkiln fill prefix").ok();
    assert_eq!(filled(&project).split(' ').count(), 7);

    let lengthen = "rm -r $HIPKILN_CACHE prefix/library/*.kernels; echo >>prefix/library/*.zip";
    project.sh(lengthen).ok();
    launch(&project, Runtime::Hip63, "", "large").says(134, &[".zip is damaged"]);
    project.sh("rm prefix/library/*.zip").ok();
    launch(&project, Runtime::Hip63, "", "large").says(134, &[".zip, which generates", "large"]);
    project.sh("truncate -s 5000 prefix/library/grid.co").ok();
    launch(&project, Runtime::Hip63, "", "large").says(134, &["grid.co is damaged"]);
    project.sh("hipkiln fill prefix").says(1, &["grid.co"]);
}

#[test]
fn a_file_for_another_gpu_is_refused_as_a_plain_one_is() {
    let ran = launch(&installed(), Runtime::Hip63, "GPUS=gfx1030", "small");
    ran.says(3, &["grid.co: hipError"]);
}

#[test]
fn a_generator_that_needs_more_than_the_install_has_fails_the_build() {
    for (reads, cause) in [
        ("__import__('msgpack').packb(1)", "uses msgpack.packb"),
        ("os.getenv('PYTHON', '')", "would generate other code"),
        (
            "str(open('generator/Tensile/Library.py', 'a').write('#') if os.getenv('PYTHON') else 1)",
            "files changed during the build",
        ),
    ] {
        let changed = format!(r#""value": 1, "reads": "{reads}""#);
        let project = project(&LOGIC.replace(r#""value": 1"#, &changed));
        let ran = project.sh(&format!(
            "hipkiln run --tensile --on-demand -- {GENERATE} out"
        ));
        ran.says(1, &[cause, "build without --on-demand"]);
        assert!(!project.path("out/library/grid.co").exists());
    }
}

#[test]
fn helper_kernels_that_could_share_a_variable_or_a_macro_are_not_deferred() {
    for header in [
        "static __attribute__((device)) int unused;",
        "#define STEP 1",
    ] {
        let project = project(LOGIC);
        let run = format!("hipkiln run --tensile --on-demand -- {GENERATE} out");
        let ran = project.sh(&format!("MORE_HEADER='{header}' {run}"));
        ran.says(
            0,
            &["helper kernels were not deferred", "4 kernels and 0 helper"],
        );
        assert_eq!(project.kernels_in("out/library/Kernels.hsaco").len(), 3);
    }
}

#[test]
fn a_kernel_that_reads_what_no_key_covers_is_not_generated() {
    for (field, cause) in [
        (
            r#""reads": "alias.get('WorkingPath', '')""#,
            "global parameter WorkingPath",
        ),
        (r#""line": ".include \"/dev/null\"""#, "includes a file"),
    ] {
        let project = project(&LOGIC.replace(r#""value": 3"#, &format!(r#""value": 3, {field}"#)));
        install(&project, "--on-demand");
        launch(&project, Runtime::Hip63, "", "large").says(134, &[cause]);
    }
}

#[test]
fn the_drivers_own_settings_reach_a_kernel_and_its_key() {
    let project = project(
        r#"[{"codeObjectFile": "grid", "name": "large", "value": 3, "size": [8, 8, 1, 8],
             "line": ".ifdef MORE\ns_nop 5\n.endif"}]"#,
    );
    project.write("more.cfg", "");
    let has_more = |settings: &str| {
        let script = format!(
            "rm -rf out; {settings} hipkiln run --tensile --on-demand -- {GENERATE} out && : >more.cfg &&
             hipkiln fill out && part=$(echo out/library/*.kernels/*) &&
             tail -c +$(($(grep -boa -m1 $'\\x7fELF' $part | cut -d: -f1) + 1)) $part | llvm-objdump-19 -d -"
        );
        project.sh(&script).ok().out.contains("s_nop 5")
    };
    let config = "CCC_OVERRIDE_OPTIONS=s/-mcode-object-version=4/--config=$PWD/more.cfg/";
    assert!(!has_more(config));
    project.write("more.cfg", "-Wa,-defsym,MORE=1\n");
    assert!(has_more(config));
}

#[test]
fn a_prefix_may_have_a_blank_in_its_path_and_links_among_its_folders() {
    let project = installed();
    let script = "mv prefix/library 'real library' && ln -s '../real library' prefix/library &&
                  ln -s . prefix/loop && ln -s gone prefix/dangling && hipkiln fill prefix";
    project.sh(script).ok();
    launch(&project, Runtime::Hip63, "HIPKILN_EXE=/bin/false", ALL).ok();
}

#[test]
fn a_kernel_in_a_file_that_is_not_deferred_gets_its_helpers() {
    let written = r#"}, {"codeObjectFile": "alone", "name": "alone", "by hand": "s_nop 7",
        "size": [7, 7, 1, 7], "kind": "Equality", "helpers": ["lonely"]}
]"#;
    let project = project(&LOGIC.replace("}\n]", written));
    install(&project, "--on-demand");
    log_call(&project, 7);
    assert!(fill(&project, "--shapes gemm.log").contains("lonely"));
}

//! `--tensile`, on a stand-in generator and the real assembler.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use hipkiln_tests::{Project, Run};

use super::python::{fixture, python, python_project, run_python};

const WRITER: &str = "generator/Tensile/KernelWriter.py";
/// The first file takes longer to load, so that workers finish out of order.
const FIRST: &str = r#"{"name": "a", "value": 1, "delay": 0.3}"#;

/// A copy of the generator, two kernels, and an assembler that logs its calls.
fn with_generator() -> Project {
    let project = python_project();
    project
        .command("cp")
        .arg("-r")
        .arg(fixture("generator"))
        .arg(".")
        .run()
        .ok();
    project.write("logic/a.json", FIRST);
    project.write(
        "logic/b.json",
        r#"{"name": "bb", "value": 2, "ISA": [9, 0, 10]}"#,
    );
    assembler(&project, "");
    project
}

fn assembler(project: &Project, first_step: &str) {
    let log = format!("echo \"$*\" >>'{}'", project.path("calls").display());
    let script = format!("#!/bin/sh\n{first_step}\n{log}\nexec clang++-19 \"$@\"\n");
    project.program("as", &script);
}

/// Builds into `output`, checking no hits.
fn generate(project: &Project, output: &str) -> Command {
    let mut command = run_python(project, "-j2 --tensile");
    command
        .args(["generator/generate.py", output])
        .env("HIPKILN_TENSILE_SAMPLE", "0");
    command.arg(format!("AssemblerPath={}", project.path("as").display()));
    command
}

/// The kernels generated, and the number of probes, assemblies and links, since the last call.
fn work(project: &Project) -> (String, usize) {
    let log = project.take("generated");
    let mut names: Vec<&str> = log.lines().collect();
    names.sort();
    (
        names.join(" "),
        project
            .take("calls")
            .lines()
            .filter(|call| !call.starts_with("-###"))
            .count(),
    )
}

fn outputs(project: &Project, folder: &str) -> Vec<Vec<u8>> {
    let names = ["list", "a.s", "a.o", "a.co", "bb.s", "bb.o", "bb.co"];
    names
        .map(|name| fs::read(project.path(folder).join(name)).unwrap())
        .to_vec()
}

fn entries(project: &Project) -> Vec<PathBuf> {
    let inside = |folder| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .map(|e| e.unwrap().path())
    };
    let areas = |format: PathBuf| ["records", "blobs"].map(|area| format.join(area));
    let folders = inside(project.path("../cache")).flat_map(areas);
    folders.flat_map(inside).flat_map(inside).collect()
}

#[test]
fn a_rebuild_elsewhere_gets_from_the_cache_what_a_fresh_build_makes() {
    let project = with_generator();
    let text = generate(&project, "cold").run().ok().text();
    assert!(
        text.contains("kernels: 2 made, 0 cached") && !text.contains("warning"),
        "{text}"
    );
    assert_eq!(work(&project).0, "a bb");
    assert_eq!(project.text("cold/list"), "known, a 1, bb 2");

    let text = generate(&project, "warm")
        .env("HIPKILN_REPORT", "report.json")
        .run()
        .ok()
        .text();
    assert!(text.contains("2 jobs, 2 cached"), "{text}");
    assert!(
        project
            .text("report.json")
            .contains(r#""module":"bb","target":"gfx90a""#)
    );
    assert!(text.contains("kernels: 0 made, 2 cached"), "{text}");
    assert_eq!(work(&project), (String::new(), 0));
    assert!(outputs(&project, "warm") == outputs(&project, "cold"));

    project.hipkiln("cache clear").run().ok();
    generate(&project, "fresh").run().ok();
    assert_eq!(work(&project).0, "a bb");
    assert!(outputs(&project, "fresh") == outputs(&project, "cold"));
}

#[test]
fn another_machine_gets_the_kernels_from_the_remote_cache() {
    let project = with_generator();
    fs::create_dir(project.path("remote")).unwrap();
    for (machine, counts) in [("one", "2 made, 0 cached"), ("two", "0 made, 2 cached")] {
        let mut command = generate(&project, machine);
        command.env("HIPKILN_CACHE", project.path(format!("cache-{machine}")));
        command
            .env("HIPKILN_REMOTE", project.path("remote"))
            .env("HIPKILN_REMOTE_WRITE", "1");
        command.run().ok().shows(&[&format!("kernels: {counts}")]);
    }
    assert!(outputs(&project, "two") == outputs(&project, "one"));
}

#[test]
fn a_changed_input_remakes_what_depends_on_it() {
    let project = with_generator();
    generate(&project, "out").run().ok();
    let (_, all_calls) = work(&project);

    project.write("logic/a.json", r#"{"name": "a", "value": 7}"#);
    generate(&project, "out").run().ok();
    assert_eq!(work(&project), ("a".into(), 2));
    assert!(project.text("out/a.s").contains("s0, 7\n"));

    generate(&project, "out").arg("Offset=10").run().ok();
    assert_eq!(work(&project), ("a bb".into(), 4));
    assert!(project.text("out/a.s").contains("s0, 17\n"));

    // The text comes out as before, so it need not be assembled again.
    project.write(WRITER, &(project.text(WRITER) + "# edited\n"));
    generate(&project, "out").run().ok();
    assert_eq!(work(&project), ("a bb".into(), 0));

    assembler(&project, "# another version");
    generate(&project, "out").run().ok();
    assert_eq!(work(&project).1, all_calls);
}

/// A kernel whose value is the length of what a Python expression gives.
fn reading(expression: &str) -> String {
    format!(r#"{{"name": "a", "value": 0, "reads": "{expression}"}}"#)
}

#[test]
fn no_way_of_reading_a_global_parameter_goes_unseen() {
    let project = with_generator();
    let copies = [
        "alias",
        "alias.copy()",
        "dict(alias)",
        "{**alias}",
        "dict(alias.items())",
    ];
    let others = [
        "alias.setdefault('WorkingPath')",
        "list(alias.values())",
        "str(alias)",
    ];
    let copies = copies.map(|copy| format!("{copy}['WorkingPath']"));
    for expression in copies.iter().map(String::as_str).chain(others) {
        project.write("logic/a.json", reading(expression));
        let text = generate(&project, "out").run().ok().text();
        assert!(
            text.contains("a is not cached, as its generation reads"),
            "{expression}: {text}"
        );
    }
}

#[test]
fn a_hit_that_the_generator_would_now_reject_is_stale() {
    let project = with_generator();
    generate(&project, "out").run().ok();
    let mut again = generate(&project, "out");
    again
        .env("HIPKILN_TENSILE_SAMPLE", "1")
        .env("UNSEEN", "-9")
        .run()
        .not_ok()
        .shows(&["StaleCacheError"]);
}

#[test]
fn work_that_reads_more_than_its_key_covers_is_not_stored() {
    let project = with_generator();
    project.write("logic/a.json", reading("globalParameters['WorkingPath']"));
    project.write(
        "logic/b.json",
        r#"{"name": "bb", "value": 2, "line": ".include \"../more.s\""}"#,
    );
    project.write("more.s", "s_nop 1\n");
    let text = generate(&project, "one").run().ok().text();
    assert!(
        text.contains("reads the global parameter WorkingPath"),
        "{text}"
    );
    project.write("more.s", "s_nop 2\n");
    generate(&project, "three").run().ok();
    assert!(project.text("three/a.s").contains("s0, 5\n"));
    let [one, three] = ["one/bb.o", "three/bb.o"].map(|name| project.read(name));
    assert!(one != three);
}

#[test]
fn a_stale_hit_ends_caching_for_that_generator_with_a_failure() {
    let project = with_generator();
    generate(&project, "out").run().ok();
    let text = generate(&project, "out")
        .env("HIPKILN_TENSILE_SAMPLE", "1")
        .run()
        .ok()
        .text();
    assert!(
        text.contains("kernels: 0 made, 2 cached (2 of them checked)"),
        "{text}"
    );

    // This build ignores its generator's failure.
    let mut careless = project.hipkiln("run -j2 --tensile -- sh -c");
    careless
        .args([r#""$@" || true"#, "sh"])
        .args(generate(&project, "out").get_args().skip(4));
    let text = careless.env("UNSEEN", "40").run().not_ok().text();
    assert!(
        text.contains("StaleCacheError: hipkiln: the cached text of "),
        "{text}"
    );

    let text = generate(&project, "out")
        .env("UNSEEN", "40")
        .run()
        .ok()
        .text();
    assert!(
        text.contains("--tensile caches nothing: the cached text of"),
        "{text}"
    );
    assert!(project.text("out/a.s").contains("s0, 41\n"));
    assert!(project.text("out/bb.s").contains("s0, 42\n"));
}

#[test]
fn an_unknown_generator_in_another_program_goes_uncached_with_one_warning() {
    let project = with_generator();
    let text = project.text(WRITER);
    let later = "_getKernelSource(self, kernel: Kernel, debug: bool = False)";
    project.write(
        WRITER,
        text.replace("_getKernelSource(self, kernel: Kernel)", later),
    );
    let text = generate(&project, "out").run().ok().text();
    assert_eq!(
        text.matches("--tensile caches nothing").count(),
        1,
        "{text}"
    );
    assert!(
        text.contains("_getKernelSource") && entries(&project).is_empty(),
        "{text}"
    );
    assert_eq!(work(&project).0, "a bb");
}

fn edit(project: &Project, file: &str, changes: &[(&str, &str)]) {
    let file = format!("generator/Tensile/{file}");
    let mut text = project.text(&file);
    for (old, new) in changes {
        assert!(text.contains(old), "{file} lacks {old}");
        text = text.replace(old, new);
    }
    project.write(&file, &text);
}

/// Builds twice, and checks that the second build makes nothing but has the same results.
fn is_cached_whole(project: &Project) {
    for output in ["cold", "warm"] {
        work(project);
        let text = generate(project, output).run().ok().text();
        assert!(!text.contains("warning"), "{text}");
        assert_eq!(project.text(format!("{output}/list")), "known, a 1, bb 2");
    }
    assert_eq!(work(project), (String::new(), 0));
    assert!(project.read("cold/bb.o") == project.read("warm/bb.o"));
}

#[test]
fn a_generator_laid_out_as_in_february_2025_is_cached() {
    let project = with_generator();
    edit(
        &project,
        "Common.py",
        &[("\"list\",\n", "\"list\",\n    procs: None = None,\n")],
    );
    let writer = [
        ("\"-target\", \"amdgcn", "\"--target=amdgcn"),
        ("subprocess.check_call([*clang, \"-o\"", "# "),
        ("check_call", "check_output"),
    ];
    edit(&project, "KernelWriter.py", &writer);
    let library = [
        ("from .", "from .."),
        (
            "kernel: Kernel, kernelWriterAssembly",
            "kernelWriterAssembly",
        ),
        ("ti: Instructions\n", "ti: Instructions, kernel: Kernel\n"),
        (
            "(kernel, KernelWriter(), ti)",
            "(KernelWriter(), ti, kernel)",
        ),
    ];
    edit(&project, "TensileCreateLibrary.py", &library);
    let run = project.take("generator/Tensile/TensileCreateLibrary.py");
    project.write("generator/Tensile/TensileCreateLibrary/Run.py", &run);
    project.write(
        "generator/Tensile/TensileCreateLibrary/__init__.py",
        "from .Run import main\n",
    );
    is_cached_whole(&project);
}

#[test]
fn a_generator_laid_out_as_classic_tensile_is_cached() {
    let project = with_generator();
    let writer = [
        ("_getKernelSource", "getKernelSource"),
        (
            "self.states = SimpleNamespace()",
            "self.kernelMinNaming = self.kernelSerialNaming = {}",
        ),
        ("self.states = SimpleNamespace(", "vars(self).update("),
        ("self.states.", "self."),
        ("check_call", "check_output"),
    ];
    edit(&project, "KernelWriter.py", &writer);
    let library = [
        (
            "kernelWriterAssembly: KernelWriter, ti: Instructions",
            "kernelWriterSource: None, kernelWriterAssembly: KernelWriter",
        ),
        ("    kernelWriterAssembly.ti = ti\n", ""),
        ("KernelWriter(), ti)", "None, KernelWriter())"),
        ("\"generator_unordered\"", "\"list\""),
        ("reverse=True", "reverse=False"),
    ];
    edit(&project, "TensileCreateLibrary.py", &library);
    is_cached_whole(&project);
}

#[test]
fn a_known_generator_can_be_cached_as_a_whole_run_instead() {
    let project = with_generator();
    project.write(
        "generator/TensileCreateLibrary",
        project.text("generator/generate.py"),
    );
    for counts in ["runs: 1 made, 0 cached", "runs: 0 made, 1 cached"] {
        let mut command = run_python(&project, "-j2 --tensile");
        command.args([
            "generator/TensileCreateLibrary",
            "out",
            "AssemblerPath=clang++-19",
        ]);
        let text = command.env("HIPKILN_TENSILE_WHOLE", "1").run().ok().text();
        assert!(
            text.contains(counts) && !text.contains("kernels:"),
            "{text}"
        );
        // The generator is not patched, so its order is its own.
        let list = project.text("out/list");
        assert!(
            ["known, a 1, bb 2", "known, bb 2, a 1"].contains(&&*list),
            "{list}"
        );
        project.sh("rm -r out generated a.out").ok();
    }
}

#[test]
fn a_speed_up_needs_a_known_source_whose_first_result_is_the_same() {
    let project = with_generator();
    let item =
        "class Item:\n    def countType(self, kind):\n        return isinstance(self, kind)\n";
    let base = "generator/Tensile/TensileInstructions/Base.py";
    project.write(base, &(project.text(base) + item));
    let import = "from .TensileInstructions.Code import Item, Module\nKernel =";
    edit(&project, "KernelWriter.py", &[("Kernel =", import)]);
    project.write(
        "logic/a.json",
        reading("'x' * Module(Item(), Module(Item())).countType(Item)"),
    );
    let write_module = |extra: u32, is_known: bool| {
        let code = format!(
            "from .Base import Item\nclass Module(Item):\n\
             \x20def __init__(self, *items): self.itemList = items\n\
             \x20def countType(self, kind): return sum(i.countType(kind) for i in self.itemList) + {extra}\n"
        );
        let declare = "from hipkiln_hook.tensile.recognition import KNOWN, fingerprint\n\
            names = 'Base:Item.countType', 'Code:Module.countType'\n\
            KNOWN['count'].add(fingerprint(*('TensileInstructions.' + name for name in names)))\n";
        let text = code + if is_known { declare } else { "" };
        project.write("generator/Tensile/TensileInstructions/Code.py", &text);
    };

    write_module(0, true);
    generate(&project, "out").run().ok();
    assert!(project.text("out/a.s").contains("s0, 2\n") && work(&project).0.split(' ').count() > 2);
    write_module(10, false);
    generate(&project, "out").run().ok();
    assert!(project.text("out/a.s").contains("s0, 22\n") && work(&project).0 == "a bb");
    write_module(10, true);
    project.take("logic/b.json");
    generate(&project, "out")
        .run()
        .not_ok()
        .shows(&["the text of a differed with hipkiln's speed-ups"]);
}

#[test]
fn a_probe_that_assembles_but_does_not_link_still_fails() {
    let project = with_generator();
    generate(&project, "out")
        .arg("Probe=s_add_u32 s0, s0, nowhere@rel32@lo")
        .run()
        .ok();
    assert_eq!(project.text("out/list"), "known, a 1, bb 2");
    generate(&project, "out")
        .arg("Probe=s_add_u32 s0, s0, 4")
        .run()
        .ok();
    assert_eq!(project.text("out/list"), "known, doubtful, a 1, bb 2");
}

#[test]
fn probes_that_are_asked_together_have_the_answers_that_they_have_alone() {
    let project = with_generator();
    let ask = "import Tensile.TensileCreateLibrary, subprocess as real
from Tensile.TensileInstructions.Base import subprocess
texts = 's_nop 0', 'v_invented v0', 'v_add_nc_u32 v0,v0,1', 'v_add_co_u32 v0,vcc,v0,1', 's_endpgm'
for processor in 'gfx900', 'gfx90a', 'gfx1100', 'gfx1':
    for text in texts:
        line = ['./as', '-x', 'assembler', '-target', 'amdgcn-amdhsa', '-mcpu=' + processor, '-']
        ran = subprocess.run(line, input=text.encode(), stdout=real.PIPE, stderr=real.STDOUT)
        print(int(ran.returncode == 0 and not ran.stdout), end='')";
    let ask = ask.replace("./as", &project.path("as").display().to_string());
    for (sample, most) in [("0", 20), ("1", 30)] {
        let mut command = run_python(&project, "--tensile");
        command
            .args(["-c", &ask])
            .current_dir(project.path("generator"));
        let text = command
            .env("HIPKILN_TENSILE_SAMPLE", sample)
            .run()
            .ok()
            .text();
        assert!(text.starts_with("10011100111010100000"), "{text}");
        assert!(work(&project).1 <= most);
    }
}

#[test]
fn a_resumed_build_keeps_its_kernels_but_not_a_probe_that_failed_by_accident() {
    let project = with_generator();
    let full = project.path("full");
    let fault = format!(
        "test -e '{}' && echo 'No space left' && exit 1",
        full.display()
    );
    assembler(&project, &format!("case $* in *' - '*) {fault};; esac"));
    project.write("full", "");
    generate(&project, "out").run().ok();
    assert_eq!(project.text("out/list"), "a 1, bb 2");
    fs::remove_file(full).unwrap();

    project.write("helper.hip", "this stops the build");
    generate(&project, "out").run().not_ok();
    assert_eq!(project.take("out/list"), "known, a 1, bb 2");
    fs::remove_file(project.path("helper.hip")).unwrap();
    work(&project);
    generate(&project, "out").run().ok();
    assert_eq!(work(&project), (String::new(), 0));
}

#[test]
fn entries_have_the_same_upkeep_as_the_rest_of_the_cache() {
    let project = with_generator();
    generate(&project, "cold").run().ok();
    let count = entries(&project).len();
    let text = project.hipkiln("cache verify").run().ok().text();
    assert!(
        count >= 8 && text.contains(&format!("{count} files checked, 0 damaged")),
        "{text}"
    );

    // Each entry takes the next one's name: sound in itself, but the answer to another question.
    let swap = || {
        let paths = entries(&project);
        let contents: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
        for (at, path) in paths.iter().enumerate() {
            fs::write(path, &contents[(at + 1) % count]).unwrap();
        }
    };
    swap();
    work(&project);
    generate(&project, "again").run().ok();
    assert_eq!(work(&project).0, "a bb");
    assert!(outputs(&project, "again") == outputs(&project, "cold"));
    swap();
    let text = project.hipkiln("cache verify").run().not_ok().text();
    assert!(text.contains(&format!("{count} damaged")), "{text}");

    project.hipkiln("cache trim").run().ok();
    generate(&project, "small")
        .env("HIPKILN_CACHE_SIZE", "16K")
        .run()
        .ok();
    assert!((1..=4).contains(&entries(&project).len()));
}

#[test]
fn a_hit_that_has_failed_its_check_is_not_given_to_another_generator() {
    let project = with_generator();
    project.take("logic/b.json");
    // This assembler changes what it makes for a reason that no key covers.
    let unseen = r#"case $* in *a.s) test -z "$EXTRA" || set -- "$@" -g;; esac"#;
    assembler(&project, unseen);
    generate(&project, "before").run().ok();
    generate(&project, "checked")
        .env("EXTRA", "1")
        .env("HIPKILN_TENSILE_SAMPLE", "1")
        .run()
        .not_ok()
        .shows(&["the cached assembly of a.s differed"]);

    project.write(WRITER, project.text(WRITER) + "# edited\n");
    generate(&project, "after")
        .env("EXTRA", "1")
        .run()
        .ok()
        .shows(&["objects: 1 made, 0 cached"]);
}

#[test]
fn a_share_that_is_no_share_is_refused() {
    let project = python_project();
    for variable in ["HIPKILN_TENSILE_SAMPLE", "HIPKILN_VERIFY"] {
        let mut command = project.hipkiln("run --tensile -- true");
        command
            .env(variable, "5%")
            .run()
            .not_ok()
            .shows(&[&format!("{variable} is `5%`")]);
    }
}

#[test]
fn the_larger_of_the_two_shares_is_checked() {
    let project = with_generator();
    generate(&project, "out").run().ok();
    for [verify, sample] in [["1", "0"], ["0", "1"]] {
        let mut again = generate(&project, "out");
        again
            .env("HIPKILN_VERIFY", verify)
            .env("HIPKILN_TENSILE_SAMPLE", sample)
            .run()
            .ok()
            .shows(&["kernels: 0 made, 2 cached (2 of them checked)"]);
    }
}

#[test]
fn a_cache_that_cannot_be_written_to_costs_one_note() {
    let project = with_generator();
    generate(&project, "stored").run().ok();
    // Unlike a folder without write permission, this one refuses root too.
    let text = generate(&project, "unstored")
        .env("HIPKILN_CACHE", "/proc/none")
        .run()
        .ok()
        .text();
    assert_eq!(text.matches("/proc/none").count(), 1, "{text}");
    assert!(
        text.contains("was not stored") && text.contains("kernels: 2 made"),
        "{text}"
    );
    assert!(outputs(&project, "unstored") == outputs(&project, "stored"));
}

#[test]
fn a_generator_that_cannot_start_hipkiln_runs_without_the_cache() {
    let project = with_generator();
    let mut command = project.hipkiln("run --tensile -- env -u HIPKILN_EXE");
    let text = command
        .args(generate(&project, "out").get_args().skip(4))
        .run()
        .ok()
        .text();
    assert_eq!(
        text.matches("caches nothing: HIPKILN_EXE is not set")
            .count(),
        1,
        "{text}"
    );
    assert!(work(&project).0 == "a bb" && entries(&project).is_empty());
}

#[test]
fn helper_kernels_are_compiled_once() {
    let project = with_generator();
    project.write(
        "helper.hip",
        "__attribute__((global)) void helper(int *x) { *x = 1; }\n",
    );
    generate(&project, "out").run().ok();
    let cold = project.read("helper.o");
    fs::remove_file(project.path("helper.o")).unwrap();
    generate(&project, "out")
        .env("HIPKILN_REPORT", "report.json")
        .run()
        .ok();
    let report = project.text("report.json");
    assert!(report.contains(r#""module":"helper"#) && !report.contains(r#""cached":false"#));
    assert!(project.read("helper.o") == cold);
}

#[test]
fn what_outdated_bytecode_generated_is_not_taken_for_the_sources_work() {
    let project = with_generator();
    generate(&project, "out").run().ok();
    let date = fs::metadata(project.path(WRITER))
        .unwrap()
        .modified()
        .unwrap();
    project.write(WRITER, project.text(WRITER).replace("s_nop 0", "s_nop 5"));
    fs::File::open(project.path(WRITER))
        .unwrap()
        .set_modified(date)
        .unwrap();
    generate(&project, "out").run().ok();
    assert!(project.text("out/a.s").contains("s_nop 0"));
    fs::remove_dir_all(project.path("generator/Tensile/__pycache__")).unwrap();
    generate(&project, "out").run().ok();
    assert!(project.text("out/a.s").contains("s_nop 5"));
}

#[test]
fn a_kernel_is_cached_whichever_file_of_logic_names_it() {
    let project = with_generator();
    let logic = |units: u32| {
        let labels = format!(r#""CUCount": {units}, "codeObjectFile": "CU{units}""#);
        project.write(
            "logic/a.json",
            format!(r#"{{"name": "a", "value": 1, {labels}}}"#),
        );
    };
    logic(104);
    generate(&project, "out").run().ok();
    work(&project);
    logic(110);
    generate(&project, "out").run().ok();
    assert_eq!(work(&project), (String::new(), 0));
}

#[test]
fn a_kernel_that_depends_on_its_label_is_caught() {
    let project = with_generator();
    let kernel = r#"{"name": "a", "value": 1, "CUCount": 104, "reads": "repr(kernel['CUCount'])"}"#;
    project.write("logic/a.json", kernel);
    let ran = generate(&project, "out")
        .env("HIPKILN_TENSILE_SAMPLE", "1")
        .run();
    assert!(ran.not_ok().text().contains("the text of a differed"));
}

#[test]
fn the_scripts_for_other_operations_share_the_runs_slots_and_probes() {
    let project = with_generator();
    let script = "import os, sys, time
from Tensile.TensileInstructions.Base import Instructions
os.mkdir('running')
Instructions(sys.argv[1], 'v_invented v0')
time.sleep(0.2)
os.rmdir('running')
";
    project.write("generator/Tensile/Ops/SumGenerator.py", script);
    let start = format!(
        "{} generator/Tensile/Ops/SumGenerator.py $PWD/as",
        python().display()
    );
    let all = format!("for _ in 1 2 3 4; do ({start} || touch failed) & done; wait");
    let settings = "HIPKILN_TENSILE_SAMPLE=0 PYTHONPATH=generator";
    let ran = project.sh(&format!(
        "{settings} hipkiln run -j1 --tensile -- sh -c '{all}'"
    ));
    ran.says(0, &["probes: 2 made, 6 cached"]);
    assert!(!project.path("failed").exists());
}

//! `--tensile`, on a stand-in generator and the real assembler.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use super::{Place, ends, fixture, succeeds};

const WRITER: &str = "generator/Tensile/KernelWriter.py";
/// The first file takes longer to load, so that workers finish out of order.
const FIRST: &str = r#"{"name": "a", "value": 1, "delay": 0.3}"#;

/// A copy of the generator, two kernels, and an assembler that logs its calls.
fn project() -> Place {
    let place = Place::new();
    succeeds(
        Command::new("cp")
            .arg("-r")
            .arg(fixture("generator"))
            .arg(place.path("")),
    );
    place.write("logic/a.json", FIRST);
    place.write(
        "logic/b.json",
        r#"{"name": "bb", "value": 2, "ISA": [9, 0, 10]}"#,
    );
    assembler(&place, "");
    place
}

fn assembler(place: &Place, first_step: &str) {
    let log = format!("echo \"$*\" >>'{}'", place.path("calls").display());
    let script = format!("#!/bin/sh\n{first_step}\n{log}\nexec clang++-19 \"$@\"\n");
    // Were this process to open it, another test's fork could keep it busy.
    let mut write = Command::new("sh");
    succeeds(
        write
            .args(["-c", r#"printf %s "$0" >"$1""#, &script])
            .arg(place.path("as")),
    );
    fs::set_permissions(place.path("as"), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Builds into `output`, checking no hits.
fn generate(place: &Place, output: &str) -> Command {
    let mut command = place.python(&["-j2", "--tensile"]);
    command
        .args(["generator/generate.py", output])
        .env("HIPKILN_TENSILE_SAMPLE", "0");
    command.arg(format!("AssemblerPath={}", place.path("as").display()));
    command
}

/// The kernels generated, and the number of probes, assemblies and links, since the last call.
fn work(place: &Place) -> (String, usize) {
    let log = place.take("generated");
    let mut names: Vec<&str> = log.lines().collect();
    names.sort();
    (
        names.join(" "),
        place
            .take("calls")
            .lines()
            .filter(|call| !call.starts_with("-###"))
            .count(),
    )
}

fn outputs(place: &Place, folder: &str) -> Vec<Vec<u8>> {
    let names = ["list", "a.s", "a.o", "a.co", "bb.s", "bb.o", "bb.co"];
    names
        .map(|name| fs::read(place.path(folder).join(name)).unwrap())
        .to_vec()
}

fn entries(place: &Place) -> Vec<PathBuf> {
    let inside = |folder| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .map(|e| e.unwrap().path())
    };
    let folders = inside(place.path("cache")).map(|format| format.join("hook"));
    folders.flat_map(inside).flat_map(inside).collect()
}

#[test]
fn a_rebuild_elsewhere_makes_nothing_and_a_fresh_build_makes_the_same() {
    let place = project();
    let text = succeeds(&mut generate(&place, "cold"));
    assert!(
        text.contains("kernels: 2 made, 0 cached") && !text.contains("warning"),
        "{text}"
    );
    assert_eq!(work(&place).0, "a bb");
    assert_eq!(place.read("cold/list"), "known, a 1, bb 2");

    let text = succeeds(generate(&place, "warm").env("HIPKILN_REPORT", "report.json"));
    assert!(text.contains("2 jobs, 2 cached"), "{text}");
    assert!(
        place
            .read("report.json")
            .contains(r#""module":"bb","target":"gfx90a""#)
    );
    assert!(text.contains("kernels: 0 made, 2 cached"), "{text}");
    assert_eq!(work(&place), (String::new(), 0));
    assert!(outputs(&place, "warm") == outputs(&place, "cold"));

    succeeds(&mut place.hipkiln(&["cache", "clear"]));
    succeeds(&mut generate(&place, "fresh"));
    assert_eq!(work(&place).0, "a bb");
    assert!(outputs(&place, "fresh") == outputs(&place, "cold"));
}

#[test]
fn another_machine_gets_the_kernels_from_the_remote_cache() {
    let place = project();
    fs::create_dir(place.path("remote")).unwrap();
    for (machine, counts) in [("one", "2 made, 0 cached"), ("two", "0 made, 2 cached")] {
        let mut command = generate(&place, machine);
        command.env("HIPKILN_CACHE", place.path(&format!("cache-{machine}")));
        command
            .env("HIPKILN_REMOTE", place.path("remote"))
            .env("HIPKILN_REMOTE_WRITE", "1");
        let text = succeeds(&mut command);
        assert!(text.contains(&format!("kernels: {counts}")), "{text}");
    }
    assert!(outputs(&place, "two") == outputs(&place, "one"));
}

#[test]
fn a_changed_input_remakes_what_depends_on_it() {
    let place = project();
    succeeds(&mut generate(&place, "out"));
    let (_, all_calls) = work(&place);

    place.write("logic/a.json", r#"{"name": "a", "value": 7}"#);
    succeeds(&mut generate(&place, "out"));
    assert_eq!(work(&place), ("a".into(), 2));
    assert!(place.read("out/a.s").contains("s0, 7\n"));

    succeeds(generate(&place, "out").arg("Offset=10"));
    assert_eq!(work(&place), ("a bb".into(), 4));
    assert!(place.read("out/a.s").contains("s0, 17\n"));

    // The text comes out as before, so it need not be assembled again.
    place.write(WRITER, &(place.read(WRITER) + "# edited\n"));
    succeeds(&mut generate(&place, "out"));
    assert_eq!(work(&place), ("a bb".into(), 0));

    assembler(&place, "# another version");
    succeeds(&mut generate(&place, "out"));
    assert_eq!(work(&place).1, all_calls);
}

/// A kernel whose value is the length of what a Python expression gives.
fn reading(expression: &str) -> String {
    format!(r#"{{"name": "a", "value": 0, "reads": "{expression}"}}"#)
}

#[test]
fn no_way_of_reading_a_global_parameter_goes_unseen() {
    let place = project();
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
        place.write("logic/a.json", &reading(expression));
        let text = succeeds(&mut generate(&place, "out"));
        assert!(
            text.contains("a is not cached, as its generation reads"),
            "{expression}: {text}"
        );
    }
}

#[test]
fn a_hit_that_the_generator_would_now_reject_is_stale() {
    let place = project();
    succeeds(&mut generate(&place, "out"));
    let mut again = generate(&place, "out");
    let text = ends(
        again.env("HIPKILN_TENSILE_SAMPLE", "1").env("UNSEEN", "-9"),
        false,
    );
    assert!(text.contains("StaleCacheError"), "{text}");
}

#[test]
fn work_that_reads_more_than_its_key_covers_is_not_stored() {
    let place = project();
    place.write("logic/a.json", &reading("globalParameters['WorkingPath']"));
    place.write(
        "logic/b.json",
        r#"{"name": "bb", "value": 2, "line": ".include \"../more.s\""}"#,
    );
    place.write("more.s", "s_nop 1\n");
    let text = succeeds(&mut generate(&place, "one"));
    assert!(
        text.contains("reads the global parameter WorkingPath"),
        "{text}"
    );
    place.write("more.s", "s_nop 2\n");
    succeeds(&mut generate(&place, "three"));
    assert!(place.read("three/a.s").contains("s0, 5\n"));
    let [one, three] = ["one/bb.o", "three/bb.o"].map(|name| fs::read(place.path(name)).unwrap());
    assert!(one != three);
}

#[test]
fn a_stale_hit_fails_the_build_and_ends_caching_for_that_generator() {
    let place = project();
    succeeds(&mut generate(&place, "out"));
    let text = succeeds(generate(&place, "out").env("HIPKILN_TENSILE_SAMPLE", "1"));
    assert!(
        text.contains("kernels: 0 made, 2 cached (2 of them checked)"),
        "{text}"
    );

    // This build ignores its generator's failure.
    let mut careless = place.hipkiln(&["run", "-j2", "--tensile", "--", "sh", "-c"]);
    careless
        .args([r#""$@" || true"#, "sh"])
        .args(generate(&place, "out").get_args().skip(4));
    let text = ends(careless.env("UNSEEN", "40"), false);
    assert!(
        text.contains("StaleCacheError: hipkiln: the cached text of "),
        "{text}"
    );

    let text = succeeds(generate(&place, "out").env("UNSEEN", "40"));
    assert!(
        text.contains("--tensile caches nothing: the cached text of"),
        "{text}"
    );
    assert!(place.read("out/a.s").contains("s0, 41\n"));
    assert!(place.read("out/bb.s").contains("s0, 42\n"));
}

#[test]
fn an_unknown_generator_in_another_program_gets_one_warning_and_no_cache() {
    let place = project();
    let text = place.read(WRITER);
    let later = "_getKernelSource(self, kernel: Kernel, debug: bool = False)";
    place.write(
        WRITER,
        &text.replace("_getKernelSource(self, kernel: Kernel)", later),
    );
    let text = succeeds(&mut generate(&place, "out"));
    assert_eq!(
        text.matches("--tensile caches nothing").count(),
        1,
        "{text}"
    );
    assert!(
        text.contains("_getKernelSource") && entries(&place).is_empty(),
        "{text}"
    );
    assert_eq!(work(&place).0, "a bb");
}

fn edit(place: &Place, file: &str, changes: &[(&str, &str)]) {
    let file = format!("generator/Tensile/{file}");
    let mut text = place.read(&file);
    for (old, new) in changes {
        assert!(text.contains(old), "{file} lacks {old}");
        text = text.replace(old, new);
    }
    place.write(&file, &text);
}

/// Builds twice, and checks that the second build makes nothing but has the same results.
fn is_cached_whole(place: &Place) {
    for output in ["cold", "warm"] {
        work(place);
        let text = succeeds(&mut generate(place, output));
        assert!(!text.contains("warning"), "{text}");
        assert_eq!(place.read(&format!("{output}/list")), "known, a 1, bb 2");
    }
    assert_eq!(work(place), (String::new(), 0));
    assert!(
        fs::read(place.path("cold/bb.o")).unwrap() == fs::read(place.path("warm/bb.o")).unwrap()
    );
}

#[test]
fn a_generator_laid_out_as_in_february_2025_is_cached() {
    let place = project();
    edit(
        &place,
        "Common.py",
        &[("\"list\",\n", "\"list\",\n    procs: None = None,\n")],
    );
    let writer = [
        ("\"-target\", \"amdgcn", "\"--target=amdgcn"),
        ("subprocess.check_call([*clang, \"-o\"", "# "),
        ("check_call", "check_output"),
    ];
    edit(&place, "KernelWriter.py", &writer);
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
    edit(&place, "TensileCreateLibrary.py", &library);
    let run = place.take("generator/Tensile/TensileCreateLibrary.py");
    place.write("generator/Tensile/TensileCreateLibrary/Run.py", &run);
    place.write(
        "generator/Tensile/TensileCreateLibrary/__init__.py",
        "from .Run import main\n",
    );
    is_cached_whole(&place);
}

#[test]
fn a_generator_laid_out_as_classic_tensile_is_cached() {
    let place = project();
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
    edit(&place, "KernelWriter.py", &writer);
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
    edit(&place, "TensileCreateLibrary.py", &library);
    is_cached_whole(&place);
}

#[test]
fn a_known_generator_can_be_cached_as_a_whole_run_instead() {
    let place = project();
    place.write(
        "generator/TensileCreateLibrary",
        &place.read("generator/generate.py"),
    );
    for counts in ["runs: 1 made, 0 cached", "runs: 0 made, 1 cached"] {
        let mut command = place.python(&["-j2", "--tensile"]);
        command.args([
            "generator/TensileCreateLibrary",
            "out",
            "AssemblerPath=clang++-19",
        ]);
        let text = succeeds(command.env("HIPKILN_TENSILE_WHOLE", "1"));
        assert!(
            text.contains(counts) && !text.contains("kernels:"),
            "{text}"
        );
        // The generator is not patched, so its order is its own.
        let list = place.read("out/list");
        assert!(
            ["known, a 1, bb 2", "known, bb 2, a 1"].contains(&&*list),
            "{list}"
        );
        succeeds(
            Command::new("rm")
                .args(["-r", "out", "generated", "a.out"])
                .current_dir(place.path("")),
        );
    }
}

#[test]
fn a_speed_up_needs_a_known_source_and_its_first_result_is_checked() {
    let place = project();
    let item =
        "class Item:\n    def countType(self, kind):\n        return isinstance(self, kind)\n";
    let base = "generator/Tensile/TensileInstructions/Base.py";
    place.write(base, &(place.read(base) + item));
    let import = "from .TensileInstructions.Code import Item, Module\nKernel =";
    edit(&place, "KernelWriter.py", &[("Kernel =", import)]);
    place.write(
        "logic/a.json",
        &reading("'x' * Module(Item(), Module(Item())).countType(Item)"),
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
        place.write("generator/Tensile/TensileInstructions/Code.py", &text);
    };

    write_module(0, true);
    succeeds(&mut generate(&place, "out"));
    assert!(place.read("out/a.s").contains("s0, 2\n") && work(&place).0.split(' ').count() > 2);
    write_module(10, false);
    succeeds(&mut generate(&place, "out"));
    assert!(place.read("out/a.s").contains("s0, 22\n") && work(&place).0 == "a bb");
    write_module(10, true);
    place.take("logic/b.json");
    let text = ends(&mut generate(&place, "out"), false);
    assert!(
        text.contains("the text of a differed with hipkiln's speed-ups"),
        "{text}"
    );
}

#[test]
fn a_probe_that_assembles_but_does_not_link_still_fails() {
    let place = project();
    succeeds(generate(&place, "out").arg("Probe=s_add_u32 s0, s0, nowhere@rel32@lo"));
    assert_eq!(place.read("out/list"), "known, a 1, bb 2");
    succeeds(generate(&place, "out").arg("Probe=s_add_u32 s0, s0, 4"));
    assert_eq!(place.read("out/list"), "known, doubtful, a 1, bb 2");
}

#[test]
fn probes_that_are_asked_together_have_the_answers_that_they_have_alone() {
    let place = project();
    let ask = "import Tensile.TensileCreateLibrary, subprocess as real
from Tensile.TensileInstructions.Base import subprocess
texts = 's_nop 0', 'v_invented v0', 'v_add_nc_u32 v0,v0,1', 'v_add_co_u32 v0,vcc,v0,1', 's_endpgm'
for processor in 'gfx900', 'gfx90a', 'gfx1100', 'gfx1':
    for text in texts:
        line = ['./as', '-x', 'assembler', '-target', 'amdgcn-amdhsa', '-mcpu=' + processor, '-']
        ran = subprocess.run(line, input=text.encode(), stdout=real.PIPE, stderr=real.STDOUT)
        print(int(ran.returncode == 0 and not ran.stdout), end='')";
    let ask = ask.replace("./as", &place.path("as").display().to_string());
    for (sample, most) in [("0", 20), ("1", 30)] {
        let mut command = place.python(&["--tensile"]);
        command
            .args(["-c", &ask])
            .current_dir(place.path("generator"));
        let text = succeeds(command.env("HIPKILN_TENSILE_SAMPLE", sample));
        assert!(text.starts_with("10011100111010100000"), "{text}");
        assert!(work(&place).1 <= most);
    }
}

#[test]
fn a_resumed_build_keeps_its_kernels_but_not_a_probe_that_failed_by_accident() {
    let place = project();
    let full = place.path("full");
    let fault = format!(
        "test -e '{}' && echo 'No space left' && exit 1",
        full.display()
    );
    assembler(&place, &format!("case $* in *' - '*) {fault};; esac"));
    place.write("full", "");
    succeeds(&mut generate(&place, "out"));
    assert_eq!(place.read("out/list"), "a 1, bb 2");
    fs::remove_file(full).unwrap();

    place.write("helper.hip", "this stops the build");
    ends(&mut generate(&place, "out"), false);
    assert_eq!(place.take("out/list"), "known, a 1, bb 2");
    fs::remove_file(place.path("helper.hip")).unwrap();
    work(&place);
    succeeds(&mut generate(&place, "out"));
    assert_eq!(work(&place), (String::new(), 0));
}

#[test]
fn entries_are_checked_counted_and_evicted_with_the_rest_of_the_cache() {
    let place = project();
    succeeds(&mut generate(&place, "cold"));
    let count = entries(&place).len();
    let text = succeeds(&mut place.hipkiln(&["cache", "verify"]));
    assert!(
        count >= 8 && text.contains(&format!("{count} files checked, 0 damaged")),
        "{text}"
    );

    // Each entry takes the next one's name: sound in itself, but the answer to another question.
    let swap = || {
        let paths = entries(&place);
        let contents: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
        for (at, path) in paths.iter().enumerate() {
            fs::write(path, &contents[(at + 1) % count]).unwrap();
        }
    };
    swap();
    work(&place);
    succeeds(&mut generate(&place, "again"));
    assert_eq!(work(&place).0, "a bb");
    assert!(outputs(&place, "again") == outputs(&place, "cold"));
    swap();
    let text = ends(&mut place.hipkiln(&["cache", "verify"]), false);
    assert!(text.contains(&format!("{count} damaged")), "{text}");

    succeeds(&mut place.hipkiln(&["cache", "trim"]));
    succeeds(generate(&place, "small").env("HIPKILN_CACHE_SIZE", "16K"));
    assert!((1..=4).contains(&entries(&place).len()));
}

#[test]
fn a_share_that_is_no_share_is_refused() {
    let place = Place::new();
    for variable in ["HIPKILN_TENSILE_SAMPLE", "HIPKILN_VERIFY"] {
        let mut command = place.hipkiln(&["run", "--tensile", "--", "true"]);
        let text = ends(command.env(variable, "5%"), false);
        assert!(text.contains(&format!("{variable} is \"5%\"")), "{text}");
    }
}

#[test]
fn the_larger_of_the_two_shares_is_checked() {
    let place = project();
    succeeds(&mut generate(&place, "out"));
    for [verify, sample] in [["1", "0"], ["0", "1"]] {
        let mut again = generate(&place, "out");
        let text = succeeds(
            again
                .env("HIPKILN_VERIFY", verify)
                .env("HIPKILN_TENSILE_SAMPLE", sample),
        );
        assert!(
            text.contains("kernels: 0 made, 2 cached (2 of them checked)"),
            "{text}"
        );
    }
}

#[test]
fn a_cache_that_cannot_be_written_to_costs_one_note() {
    let place = project();
    succeeds(&mut generate(&place, "stored"));
    // Unlike a folder without write permission, this one refuses root too.
    let text = succeeds(generate(&place, "unstored").env("HIPKILN_CACHE", "/proc/none"));
    assert_eq!(text.matches("/proc/none").count(), 1, "{text}");
    assert!(
        text.contains("was not stored") && text.contains("kernels: 2 made"),
        "{text}"
    );
    assert!(outputs(&place, "unstored") == outputs(&place, "stored"));
}

#[test]
fn a_generator_that_cannot_start_hipkiln_runs_without_the_cache() {
    let place = project();
    let mut command = place.hipkiln(&["run", "--tensile", "--", "env", "-u", "HIPKILN_EXE"]);
    let text = succeeds(command.args(generate(&place, "out").get_args().skip(4)));
    assert_eq!(
        text.matches("caches nothing: HIPKILN_EXE is not set")
            .count(),
        1,
        "{text}"
    );
    assert!(work(&place).0 == "a bb" && entries(&place).is_empty());
}

#[test]
fn helper_kernels_are_compiled_once() {
    let place = project();
    place.write(
        "helper.hip",
        "__attribute__((global)) void helper(int *x) { *x = 1; }\n",
    );
    succeeds(&mut generate(&place, "out"));
    let cold = fs::read(place.path("helper.o")).unwrap();
    fs::remove_file(place.path("helper.o")).unwrap();
    succeeds(generate(&place, "out").env("HIPKILN_REPORT", "report.json"));
    let report = place.read("report.json");
    assert!(report.contains(r#""module":"helper"#) && !report.contains(r#""cached":false"#));
    assert!(fs::read(place.path("helper.o")).unwrap() == cold);
}

#[test]
fn what_outdated_bytecode_generated_is_not_taken_for_the_sources_work() {
    let place = project();
    succeeds(&mut generate(&place, "out"));
    let date = fs::metadata(place.path(WRITER))
        .unwrap()
        .modified()
        .unwrap();
    place.write(WRITER, &place.read(WRITER).replace("s_nop 0", "s_nop 5"));
    fs::File::open(place.path(WRITER))
        .unwrap()
        .set_modified(date)
        .unwrap();
    succeeds(&mut generate(&place, "out"));
    assert!(place.read("out/a.s").contains("s_nop 0"));
    fs::remove_dir_all(place.path("generator/Tensile/__pycache__")).unwrap();
    succeeds(&mut generate(&place, "out"));
    assert!(place.read("out/a.s").contains("s_nop 5"));
}

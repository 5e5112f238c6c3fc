//! The reading of transcripts that real drivers printed. In those, the project is `/project`, the
//! source `/stand-in/source`, and ROCm `/rocm`.

use super::*;
use crate::clang::recipe::Substitutions;

fn transcript(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/transcripts");
    std::fs::read_to_string(format!("{folder}/{name}.txt")).unwrap()
}

fn read(text: &str) -> Result<Plan, String> {
    plan(
        &commands(text),
        StandIns {
            source: Some("/stand-in/source"),
            dir: "/project",
        },
    )
}

fn saved(name: &str) -> Plan {
    let mut lines = commands(&transcript(name));
    if let Some(places) = wrapper::find(&lines) {
        wrapper::replace(
            &mut lines,
            places,
            &transcript(&format!("{name}-wrapper")),
            "/scratch",
        )
        .unwrap();
    }
    plan(
        &lines,
        StandIns {
            source: Some("/stand-in/source"),
            dir: "/project",
        },
    )
    .unwrap()
}

fn filled(step: &Step, inputs: &[&str]) -> String {
    let inputs: Vec<String> = inputs.iter().map(|&input| input.into()).collect();
    let defines = ["A=1".into()];
    let outputs = ["first".into(), "second".into()];
    let with = Substitutions {
        dir: "/here",
        source: "src/k.hip",
        defines: &defines,
        inputs: &inputs,
        outputs: &outputs,
    };
    step.arguments(&with).join(" ")
}

#[test]
fn steps_are_joined_by_their_files_and_keep_no_stand_in() {
    let passes = saved("clang-19-two-targets").passes;
    let shapes: Vec<_> = passes
        .iter()
        .map(|pass| (pass.pipeline.steps.len(), &pass.inputs[..]))
        .collect();
    assert_eq!(shapes, [(2, &[][..]), (2, &[]), (1, &[0, 1]), (1, &[2])]);
    let [device, _, bundle, host] = &passes[..] else {
        panic!()
    };
    for (step, pieces) in [
        (
            &device.pipeline.steps[0],
            &[
                "-main-file-name k.hip",
                "-D A=1",
                "-dir=/here",
                "-o first -x hip src/k.hip",
            ][..],
        ),
        (
            &device.pipeline.steps[1],
            &["-o second first", "--threads=1"],
        ),
        (
            &bundle.pipeline.steps[0],
            &["-input=a -input=b -output=first"],
        ),
        (&host.pipeline.steps[0], &["-fcuda-include-gpubinary a "]),
    ] {
        let line = filled(step, &["a", "b"]);
        assert!(
            pieces.iter().all(|piece| line.contains(piece)) && !line.contains("hipkiln"),
            "{line}"
        );
    }
    assert!(!filled(&host.pipeline.steps[0], &[]).contains("gpubinary"));
    assert_eq!(
        (&device.pipeline.no_pch, &host.pipeline.no_pch),
        (&None, &None)
    );
}

#[test]
fn the_new_drivers_wrapper_is_replaced_by_its_links_and_keeps_its_order() {
    let passes = saved("clang-23-two-targets").passes;
    let link = filled(&passes[1].pipeline.steps[1], &[]);
    assert!(
        link.contains("mcpu=gfx90a") && link.contains(" first ") && link.contains("-o second"),
        "{link}"
    );
    let bundler = filled(&passes[2].pipeline.steps[0], &["gfx90a.co", "gfx1100.co"]);
    assert_eq!(passes[2].inputs, [1, 0]);
    assert!(
        bundler.ends_with(
            "--gfx1100 -input=/dev/null -input=gfx90a.co -input=gfx1100.co -output=first"
        ),
        "{bundler}"
    );
}

#[test]
fn a_link_takes_any_number_of_objects() {
    let (compile, link) = saved("clang-19-assembly").passes[0]
        .pipeline
        .split_link()
        .unwrap();
    assert!(filled(&compile.steps[0], &[]).ends_with("-o first src/k.hip --defsym A=1"));
    assert!(filled(&link.steps[0], &["a", "b", "c"]).contains(" a b c "));
}

#[test]
fn options_are_judged_as_the_driver_passes_them_on() {
    let with = |option: &str| {
        let text =
            transcript("clang-19-two-targets").replace("\"-O2\"", &format!("\"-O2\" \"{option}\""));
        read(&text).map(|mut plan| plan.passes.swap_remove(0).pipeline)
    };
    assert!(
        with("-fnever-heard-of")
            .unwrap()
            .no_pch
            .unwrap()
            .starts_with("-fnever-heard-of is not")
    );
    assert!(
        with("-debug-info-kind=constructor")
            .unwrap()
            .no_pch
            .unwrap()
            .contains("debug")
    );
    assert_eq!(
        with("-debug-info-kind=line-tables-only").unwrap().no_pch,
        None
    );
    assert!(!with("-ivfsoverlay").unwrap().has_known_options);
    assert!(with("-debug-info-kind=full").unwrap().records_folder);
    assert_eq!(
        with("hipkiln-output.dwo").unwrap_err(),
        "clang is given a side file"
    );
}

#[test]
fn hostile_transcripts() {
    let samples = ["clang-19-two-targets", "clang-19-assembly"].map(transcript);
    hipkiln_hostile::check(&samples, |bytes| {
        let Ok(Plan { passes, .. }) = read(&String::from_utf8_lossy(bytes)) else {
            return false;
        };
        assert!(
            passes
                .iter()
                .enumerate()
                .all(|(number, pass)| pass.inputs.iter().all(|&input| input < number))
        );
        true
    });
}

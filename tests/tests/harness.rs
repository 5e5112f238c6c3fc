//! The stand-in compiler writes what the tests that use it take for granted.

use hipkiln_object::CodeObject;
use hipkiln_tests::Project;

/// Where an ELF64 header has its class, ABI, type and machine, and where its flags.
const KIND: std::ops::Range<usize> = 0..24;
const FLAGS: std::ops::Range<usize> = 48..52;

fn output(project: &Project, target: &str, define: &str) -> Vec<u8> {
    project
        .sh(&format!(
            "\"$HIPKILN_CLANG\" -cc1 k.hip -target-cpu {target} -D {define} -o k.o &&
             \"$HIPKILN_CLANG\" -flavor k.o -o k.co"
        ))
        .ok();
    project.read("k.co")
}

#[test]
fn its_header_is_clangs_for_every_target() {
    let project = Project::stand_in("");
    project.write("empty.hip", "");
    let processors = project
        .sh("\"$HIPKILN_CLANG\" --print-supported-cpus")
        .ok()
        .out;
    let with_features = [
        "gfx900:xnack+",
        "gfx90a:sramecc-:xnack+",
        "gfx942:sramecc+:xnack-",
    ];
    for target in processors.split_whitespace().chain(with_features) {
        let ours = output(&project, target, "N=1");
        let real = project.plain(target, "empty.hip -nogpuinc -nogpulib");
        assert_eq!(
            (&ours[KIND], &ours[FLAGS]),
            (&real[KIND], &real[FLAGS]),
            "{target}"
        );
        assert_eq!(CodeObject::parse(&ours).unwrap().target.to_string(), target);
        assert_eq!(ours[64..], *format!("text\n{target} N=1\n").as_bytes());
    }
}

#[test]
fn it_can_write_code_for_another_target_or_no_code() {
    let project = Project::stand_in("");
    let wrong = output(&project, "gfx90a", "WRONG_TARGET=gfx906:xnack-");
    assert_eq!(
        CodeObject::parse(&wrong).unwrap().target.to_string(),
        "gfx906:xnack-"
    );
    assert_eq!(
        output(&project, "gfx90a", "NO_ELF=1"),
        b"text\ngfx90a NO_ELF=1\n"
    );
}

//! No argument of a command reaches a file that is meant to be shown to others.

use hipkiln_tests::{DEVICE_VARIABLE, Project, Server};

/// The files of the project and of its cache that hold the secret.
fn leaks(project: &Project) -> String {
    project.sh("grep -rl s3cret ..").out
}

#[test]
fn a_report_keeps_only_the_commands_program() {
    let project = Project::default();
    for command in [
        "env HIPKILN_REMOTE_TOKEN=s3cret true",
        "sh -c 'cd .;AWS_SECRET_ACCESS_KEY=s3cret true'",
        "true --index-url https://me:s3cret@127.0.0.1/simple -ps3cret --token s3cret",
        // A program that shows its arguments in the place of its name.
        "bash -c 'exec -a \"npm login --token s3cret\" sleep 0.3'",
    ] {
        let ran = project
            .sh(&format!("hipkiln run --report r -- {command}"))
            .ok();
        assert_eq!(
            project.json("r")["command"][0],
            command.split(' ').next().unwrap()
        );
        let show = "hipkiln report r >text; hipkiln report r --html page; \
            hipkiln report r --trace trace";
        project.sh(show).ok();
        assert!(!ran.err.contains("s3cret"));
        assert_eq!(leaks(&project), "", "{command}");
    }
}

#[test]
fn the_log_keeps_only_programs_files_or_modes() {
    let manifest = "[[module]]\nname = 'm'\ngenerate = ['true', '--token', 's3cret', '{out}']\n";
    let project = Project::with(&[
        ("k.hip", DEVICE_VARIABLE),
        ("c.cpp", ""),
        ("kiln.toml", manifest),
    ]);
    let script = "set -e; export HIPKILN_LOG=$PWD/log HIPKILN_JOURNAL=$PWD/journal
        cc=\"hipkiln cc $CLANG -DKEY=s3cret\"
        hip='-nogpuinc -nogpulib --offload-arch=gfx90a'
        $cc -c c.cpp; $cc $hip -c k.hip; $cc $hip -E k.hip -o /dev/null
        HIPKILN_ONLY_TARGETS=gfx908 $cc $hip -c k.hip
        hipkiln build -t gfx90a";
    project.sh(script).ok();
    let log = project.text("log");
    assert!(
        log.contains("… -c c.cpp: passed through") && log.contains("true …"),
        "{log}"
    );
    assert_eq!(
        project.sh("grep -l s3cret log journal ../report.json").out,
        ""
    );
}

mod full {
    use super::*;

    #[test]
    fn a_note_quotes_no_part_of_the_remote_caches_address() {
        let server = Server::nginx(false, "return 500;");
        let mut project = Project::with(&[("k.hip", DEVICE_VARIABLE)]);
        project.env.extend(server.env.iter().cloned());
        let line = "HIPKILN_REMOTE=$HIPKILN_REMOTE/s3cret/x hipkiln run -- \
        hipkiln cc $CLANG -nogpuinc -nogpulib --offload-arch=gfx90a -c k.hip";
        let ran = project
            .sh(line)
            .says(0, &["remote cache of HIPKILN_REMOTE", "500"]);
        assert!(!ran.err.contains("s3cret"));
        assert_eq!(leaks(&project), "");
    }
}

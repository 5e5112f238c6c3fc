//! Generators among the other jobs of a build.

use hipkiln_tests::{Project, bare, wait_until};

const WRITE: &str =
    "printf 'extern \"C\" __attribute__((global)) void %s() {}\\n' $name >$1/$name.hip";

#[test]
fn an_unrelated_source_does_not_wait_for_a_generator() {
    let manifest = "flags = ['-nogpuinc']\n[[module]]\nname = 'g'\ngenerate = ['sh', 'gen.sh', '{out}']\n[[module]]\nsource = 'k.hip'\n";
    let script = format!(
        "for _ in $(seq 600); do [ -e kernels/k.hipfb ] && name=after && break; sleep 0.1; done\n{WRITE}"
    );
    let project = Project::with(&[
        ("kiln.toml", manifest),
        ("gen.sh", &script),
        ("k.hip", &bare("")),
    ]);
    project.build("-t gfx90a -j4");
    assert_eq!(project.kernels_in("kernels/g/gfx90a.co"), ["after"]);
}

#[test]
fn a_generator_that_escapes_a_killed_build_cannot_write_into_the_next() {
    let manifest =
        "[[module]]\nname = 'g'\ngenerate = ['sh', 'gen.sh', '{out}']\nflags = ['-nogpuinc']\n";
    let until = |file| format!("for _ in $(seq 600); do [ -e {file} ] && break; sleep 0.1; done");
    let project = Project::with(&[
        ("kiln.toml", manifest),
        (
            "orphan.sh",
            &format!(
                "touch escaped; {}; mkdir -p $1; name=old; {WRITE}; touch written",
                until("next")
            ),
        ),
        ("gen.sh", "setsid sh orphan.sh $1 & wait"),
    ]);
    let mut build = project
        .command("hipkiln")
        .args(["build", "-t", "gfx90a"])
        .spawn()
        .unwrap();
    wait_until(|| project.path("escaped").exists());
    build.kill().unwrap();
    build.wait().unwrap();
    project.write(
        "gen.sh",
        format!("touch next; {}; name=young; {WRITE}", until("written")),
    );
    project.build("-t gfx90a");
    assert!(project.path("written").exists());
    assert_eq!(project.kernels_in("kernels/g/gfx90a.co"), ["young"]);
}

#[test]
fn generated_files_may_name_their_own_folder() {
    let manifest = "[[module]]\nname = 'g'\ngenerate = ['sh', 'gen.sh', '{out}']\n";
    let script = "printf '.rodata\\n.incbin \"%s/link\"\\n' $1 >$1/a.s; echo content >$1/data; ln -s $1/data $1/link";
    let project = Project::with(&[("kiln.toml", manifest), ("gen.sh", script)]);
    for (out, runs) in [("one", 1), ("one", 0), ("two", 1)] {
        project.sh("rm -rf one two").ok();
        assert_eq!(
            project
                .build(&format!("-t gfx90a -o {out}"))
                .ran("generate")
                .len(),
            runs
        );
        assert!(
            project
                .text(format!("{out}/g/gfx90a.co"))
                .contains("content")
        );
    }
}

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
fn a_generator_cannot_outlive_a_killed_build() {
    let project =
        generating("setsid sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 600' & wait");
    let mut build = project.start_build();
    wait_until(|| project.path("pid").exists());
    build.kill().unwrap();
    build.wait().unwrap();
    let status = format!("/proc/{}/status", project.text("pid").trim());
    wait_until(|| !project.text(&status).contains("sleeping"));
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

/// A project whose generator runs these lines, which must set `name`.
fn generating(lines: &str) -> Project {
    let manifest =
        "[[module]]\nname = 'g'\ngenerate = ['sh', 'gen.sh', '{out}']\nflags = ['-nogpuinc']\n";
    Project::with(&[
        ("kiln.toml", manifest),
        ("gen.sh", &format!("{lines}\n{WRITE}")),
    ])
}

/// Builds, and gives the kernel's name and whether the generator ran.
fn generated(project: &Project) -> (String, bool) {
    let has_run = !project.build("-t gfx90a").ran("generate").is_empty();
    (project.kernels_in("kernels/g/gfx90a.co").concat(), has_run)
}

#[test]
fn a_file_that_a_generator_reads_need_not_be_declared() {
    let project = generating("name=$(cat undeclared)");
    for (name, runs) in [("first", true), ("first", false), ("other", true)] {
        project.write("undeclared", name);
        assert_eq!(generated(&project), (name.into(), runs));
    }
}

#[test]
fn a_file_that_a_generator_missed_may_appear() {
    let project = generating("name=without; [ -e late ] && name=with");
    assert_eq!(generated(&project).0, "without");
    project.write("late", "");
    assert_eq!(generated(&project).0, "with");
}

#[test]
fn a_generators_log_does_not_cost_it_the_cache() {
    let project = generating("echo ran >>log; name=k");
    project.write("log", "");
    assert!(generated(&project).1);
    assert!(!generated(&project).1);
}

#[test]
fn a_generator_that_keeps_a_state_runs_every_time() {
    let project = generating("name=k$(cat count); echo 2 >count");
    project.write("count", "1");
    assert_eq!(generated(&project).0, "k1");
    assert_eq!(generated(&project).0, "k2");
}

#[test]
fn a_generator_in_another_checkout_is_judged_by_that_ones_files() {
    let project = generating("name=$(cat $PWD/undeclared)");
    for name in ["one", "two"] {
        project.write(format!("{name}/undeclared"), name);
        project
            .sh(&format!(
                "cp kiln.toml gen.sh {name} && cd {name} && hipkiln build -t gfx90a"
            ))
            .ok();
        assert_eq!(
            project.kernels_in(format!("{name}/kernels/g/gfx90a.co")),
            [name]
        );
    }
}

//! Memory, order, crashes and failures, with a stand-in compiler.

use hipkiln_tests::{Project, wait_until};

#[test]
fn a_job_killed_for_memory_is_retried_alone_once() {
    let project = Project::stand_in("N = [1, 2, 3, 4], SLEEP = [200]");
    let manifest = project.text("kiln.toml");
    let greedy = |times| {
        format!(
            "[[module]]\nsource = 'k.hip'\nname = 'big'\nflags = ['-DKILL={times}', '-DHOLD=40']\n{manifest}"
        )
    };
    project.write("kiln.toml", greedy(1));
    project
        .build("-t gfx90a -j3")
        .says(0, &["big (k.hip) for gfx90a ran out of memory at 4"]);
    let log = project.text("../log");
    let lines: Vec<&str> = log.lines().collect();
    let retry = lines
        .iter()
        .rposition(|line| line.starts_with('+') && line.contains("KILL"))
        .unwrap();
    assert_eq!(
        lines[..retry]
            .iter()
            .filter(|line| line.starts_with('+'))
            .count()
            * 2,
        retry,
        "{log}"
    );
    assert!(
        lines[retry + 1].starts_with('-') && lines[retry + 1].contains("KILL"),
        "{log}"
    );

    project.write("kiln.toml", greedy(9));
    project.sh("rm ../log; hipkiln build -t gfx90a -j3").says(
        1,
        &["big (k.hip) for gfx90a ran out of memory even when run alone, with a peak of 4"],
    );
    assert_eq!(project.started(), 2);
}

#[test]
fn the_longest_jobs_go_first() {
    let project = Project::stand_in("");
    project.write(
        "kiln.toml",
        "[[module]]\nsource = 'k.hip'\nvariants = { SLEEP = [1, 800, 400] }\n",
    );
    let order = || {
        let log = project.text("../log");
        log.lines()
            .filter(|line| line.starts_with('+'))
            .map(|line| line.rsplit('=').next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    project.build("-t gfx90a,gfx942 -j1");
    assert_eq!(order(), "1 800 400 800 400 1");
    project
        .sh("rm ../log; echo >>k.hip; hipkiln build -t gfx90a -j1")
        .ok();
    assert_eq!(order(), "800 400 1");
}

#[test]
fn a_failure_stops_the_build_unless_it_keeps_going() {
    let project = Project::stand_in("N = [1, 2, 3]");
    let failing = "[[module]]\nsource = 'k.hip'\nname = 'bad'\nflags = ['-DFAIL=9']\n";
    project.write(
        "kiln.toml",
        format!("{failing}{}", project.text("kiln.toml")),
    );
    assert_eq!(
        project
            .sh("hipkiln build -t gfx90a -j1")
            .says(1, &["could not build bad (gfx90a)"])
            .jobs()
            .len(),
        1
    );
    project
        .sh("hipkiln build -t gfx90a -j1 -k")
        .says(1, &["told to fail"]);
    assert_eq!(
        project.sh("cd kernels; echo *.hipfb").out,
        "k1.hipfb k2.hipfb k3.hipfb\n"
    );
}

#[test]
fn after_kill_9_the_next_build_resumes() {
    let mut project = Project::stand_in("");
    project.write(
        "kiln.toml",
        "[[module]]\nsource = 'k.hip'\nvariants = { GATE = ['a', 'b', 'c', 'd'] }\n",
    );
    project.env.insert("SLURM_CPUS_PER_TASK", "1".into());
    project.sh("touch a b").ok();
    let mut build = project.start_build();
    wait_until(|| project.started() == 3);
    build.kill().unwrap();
    build.wait().unwrap();
    project.sh("touch c d").ok();
    assert_eq!(
        project.build("-t gfx90a").ran("compile"),
        ["k_c gfx90a", "k_d gfx90a"]
    );
    assert_eq!(project.sh("find kernels -name '.*' -type d").out, "");
}

#[test]
fn a_source_that_mentions_bad_alloc_is_not_out_of_memory() {
    let source = "int a b; // throws std::bad_alloc\n#error unable to execute command: Killed\n";
    let project = Project::with(&[("k.hip", source)]);
    let ran = project
        .sh("hipkiln build k.hip -t gfx90a -- -nogpuinc")
        .says(1, &["expected ';'"]);
    assert!(!ran.err.contains("out of memory"), "{}", ran.err);
}

mod full {
    use super::*;

    #[test]
    fn jobs_stay_inside_a_budget_that_plain_make_breaks() {
        let project = Project::stand_in("N = [1, 2, 3, 4, 5, 6, 7], HOLD = [100], SLEEP = [400]");
        let compile =
            "$(HIPKILN_CLANG) -cc1 k.hip -target-cpu gfx90a -D HOLD=100 -D SLEEP=1000 -o $@";
        project.write(
            "Makefile",
            format!("all: 1 2 3 4 5 6 7\n1 2 3 4 5 6 7:\n\t{compile}\n"),
        );
        project.sh("make -j7").ok();
        assert_eq!((project.most_jobs(), project.most_mebibytes()), (7, 700));

        // With no estimate, one job is measured first.
        let second_event = || project.text("../log").lines().nth(1).unwrap().to_owned();
        project
            .sh("rm ../log; hipkiln build -t gfx90a -j7 --memory 350M")
            .ok();
        assert_eq!((project.most_jobs(), project.most_mebibytes()), (3, 300));
        assert!(second_event().starts_with('-'));

        // With a history, none need be. Slurm's limit counts as the budget.
        project
            .sh("rm ../log; echo >>k.hip; SLURM_MEM_PER_NODE=250 hipkiln build -t gfx90a -j7")
            .ok();
        assert_eq!((project.most_jobs(), project.most_mebibytes()), (2, 200));
        assert!(second_event().starts_with('+'));

        project
            .sh("rm ../log; echo >>k.hip; HIPKILN_MEMORY=50M hipkiln build -t gfx90a -j7")
            .ok();
        assert_eq!((project.most_jobs(), project.started()), (1, 7));
    }

    #[test]
    fn after_a_full_disk_the_next_build_resumes() {
        let project = Project::stand_in("N = [1, 2, 3, 4, 5, 6, 7, 8], PAD = [100000]");
        let script = "set -e; mkdir disk; mount -t tmpfs -o size=900k none disk
                  build() { hipkiln build -t gfx90a -j1 -o disk/out --cache disk/cache; }
                  if build; then exit 9; fi
                  mount -o remount,size=9m disk
                  build; hipkiln cache verify --cache disk/cache
                  hipkiln build -t gfx90a -o whole --no-cache --report /dev/null; diff -r whole disk/out";
        project.write("script", script);
        let ran = project
            .sh("unshare --map-root-user --mount bash script")
            .says(0, &["No space left on device"]);
        assert!((1..=5).contains(&ran.ran("compile").len()), "{}", ran.err);
    }
}

//! The jobserver protocol, against the real make 4.3, make 4.4 and Ninja 1.13.

use std::os::unix::process::ExitStatusExt;

use hipkiln_tests::{Fifo, Project, deps, wait_until};

const SIX: &str = "N = [1, 2, 3, 4, 5, 6], SLEEP = [300]";

/// Make 4.3, which serves a pipe, and make 4.4, which serves a fifo.
fn makes() -> [String; 2] {
    let makes = [
        "/usr/bin/make".into(),
        format!("{}/peers/bin/make", deps().display()),
    ];
    for (make, version) in makes.iter().zip(["4.3", "4.4"]) {
        assert!(
            Project::default()
                .sh(&format!("{make} --version"))
                .out
                .contains(version),
            "{make} is not {version}"
        );
    }
    makes
}

/// The most compilers at once under make, which itself complains if a token does not come back.
#[track_caller]
fn busiest_under(make: &str, recipe: &str, said: &str) -> i64 {
    let project = Project::stand_in(SIX);
    project.write("Makefile", format!("all:\n\t{recipe}\n"));
    let ran = project.sh(make).says(0, &[said]);
    assert!(
        !ran.err.contains("jobserver tokens") && ran.err.matches("out of reach").count() <= 1,
        "{}",
        ran.err
    );
    project.most_jobs()
}

#[test]
fn with_no_make_the_machine_sets_the_limit() {
    assert_eq!(
        busiest_under("SLURM_CPUS_PER_TASK=1 hipkiln build -t gfx90a", "", ""),
        1
    );
    let one_cpu = "taskset -c $(grep -Po 'Cpus_allowed_list:\\s*\\K\\d+' /proc/self/status)";
    assert_eq!(
        busiest_under(&format!("{one_cpu} hipkiln build -t gfx90a"), "", ""),
        1
    );
    assert_eq!(busiest_under("hipkiln build -t gfx90a -j4", "", ""), 4);
}

#[test]
fn a_build_sleeps_without_tokens_until_a_job_can_use_one() {
    let mut project = Project::stand_in("N = [1, 2, 3]");
    project.write(
        "kiln.toml",
        "[[module]]\nsource = 'k.hip'\nvariants = { GATE = ['a', 'b', 'c'] }\n",
    );
    let fifo = Fifo::serve(&mut project, "-j", "");
    let build = project.start_build();
    wait_until(|| project.started() == 1);
    let switches = || {
        project
            .sh(&format!(
                "cat /proc/{}/task/*/status | grep ctxt_switches",
                build.id()
            ))
            .ok()
            .out
    };
    wait_until(|| {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_millis(1100));
        switches() == before
    });

    // As Spack does, the pool grows while the build runs.
    fifo.give("wxyz");
    wait_until(|| project.started() == 3);
    assert_eq!(fifo.take(), "yz");
    project.sh("touch a b").ok();
    let mut back = String::new();
    wait_until(|| {
        back += &fifo.take();
        back.len() == 2
    });
    assert!(back == "wx" || back == "xw");
    project.sh("touch c").ok();
    project.ended(build.wait_with_output().unwrap()).ok();
    assert_eq!(fifo.take(), "");
}

#[test]
fn a_signal_ends_a_build_cleanly() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        let mut project = Project::stand_in("N = [1, 2, 3, 4, 5], GATE = ['never']");
        let fifo = Fifo::serve(&mut project, "-j", "ab");
        let mut build = project.start_build();
        wait_until(|| project.started() == 3);
        project.sh(&format!("kill -{signal} {}", build.id())).ok();
        assert_eq!(build.wait().unwrap().signal(), Some(signal));
        assert_eq!(fifo.take(), "ab");
        for line in project.text("../log").lines() {
            assert!(
                !std::fs::exists(format!("/proc/{}", line.split(' ').nth(1).unwrap())).unwrap()
            );
        }
        assert_eq!(
            project
                .sh("find kernels ../cache/*/tmp -mindepth 1")
                .ok()
                .out,
            ""
        );
    }
}

mod full {
    use super::*;

    #[test]
    fn real_compilers_run_exactly_j_at_once() {
        for make in makes() {
            let mut project = Project::with(&[
                (
                    "Makefile",
                    "all: x y\nx y:\n\t+hipkiln build k.hip -t all -o $@ -- -nogpuinc -D$@\n",
                ),
                ("k.hip", ""),
            ]);
            project.around_clang("echo + >>../log; sleep 0.3", "echo - >>../log");
            let ran = project.sh(&format!("{make} -j4")).ok();
            assert_eq!((project.most_jobs(), project.started()), (4, 18), "{make}");
            assert!(!ran.err.contains("jobserver"), "{}", ran.err);
        }
    }

    #[test]
    fn a_make_without_a_jobserver_sets_the_limit() {
        for make in makes() {
            assert_eq!(busiest_under(&make, "+hipkiln build -t gfx90a", ""), 1);
            assert_eq!(
                busiest_under(&format!("{make} -j1"), "+hipkiln build -t gfx90a", ""),
                1
            );
            assert_eq!(
                busiest_under(&format!("{make} -j"), "+hipkiln build -t gfx90a -j5", ""),
                5
            );
            let cpus = std::thread::available_parallelism().unwrap().get().min(6) as i64;
            assert_eq!(
                busiest_under(&format!("{make} -j"), "+hipkiln build -t gfx90a", ""),
                cpus
            );
        }
    }

    #[test]
    fn j_can_only_lower_a_jobservers_limit() {
        assert_eq!(
            busiest_under("make -j3", "+hipkiln build -t gfx90a -j6", ""),
            3
        );
        assert_eq!(
            busiest_under("make -j5", "+hipkiln build -t gfx90a -j2", ""),
            2
        );
    }

    #[test]
    fn a_jobserver_out_of_reach_means_one_job_with_a_warning() {
        let said = "start the make recipe with `+`";
        assert_eq!(
            busiest_under("/usr/bin/make -j4", "hipkiln build -t gfx90a", said),
            1
        );
        // The advertised numbers are now other files, which must be left alone.
        let reused = "echo ++++ >three; hipkiln build -t gfx90a 3<three 4>four && [ ! -s four ]";
        assert_eq!(busiest_under("/usr/bin/make -j4", reused, said), 1);
        // What srun forwards to a node.
        let dead = "MAKEFLAGS='-j8 --jobserver-auth=fifo:/gone' hipkiln build -t gfx90a";
        assert_eq!(busiest_under(dead, "", said), 1);
    }

    #[test]
    fn make_n_builds_nothing() {
        for make in makes() {
            assert_eq!(
                busiest_under(
                    &format!("{make} -n -j3"),
                    "+hipkiln build -t gfx90a && [ ! -e kernels ]",
                    "nothing is built"
                ),
                0
            );
        }
    }

    #[test]
    fn under_ninja_the_outer_jobserver_still_rules() {
        let project = Project::stand_in(SIX);
        project.write("build.ninja", "rule kiln\n command = hipkiln build -t $out -o $out\nbuild gfx90a: kiln\nbuild gfx942: kiln\n");
        project.write(
            "Makefile",
            format!("all:\n\t+{}/peers/bin/ninja\n", deps().display()),
        );
        let ran = project.sh(&format!("{} -j3", makes()[1])).ok();
        assert_eq!((project.most_jobs(), project.started()), (3, 12));
        assert!(!ran.err.contains("jobserver"), "{}", ran.err);
    }

    #[test]
    fn a_generator_that_is_any_make_or_ninja_shares_the_tokens() {
        let [old, new] = makes();
        let ninja = format!("{}/peers/bin/ninja", deps().display());
        let nap = "echo + >>../log; sleep 0.3; echo - >>../log";
        let children = [
            (&old, ""),
            (&new, ""),
            (&ninja, ""),
            (&old, "jobserver = 'pipe'"),
            (&ninja, "jobserver = 'fifo'"),
        ];
        for (number, (child, form)) in children.into_iter().enumerate() {
            let project = Project::with(&[
                (
                    "Makefile",
                    &format!(
                        "outer:\n\t+hipkiln build -t gfx90a\nall: 1 2 3 4 5 6\n1 2 3 4 5 6:\n\t{nap}\n"
                    ),
                ),
                (
                    "build.ninja",
                    &(1..=6).fold(
                        format!("rule nap\n command = {nap}\nbuild all: phony 1 2 3 4 5 6\n"),
                        |all, n| all + &format!("build {n}: nap\n"),
                    ),
                ),
                (
                    "kiln.toml",
                    &format!(
                        "[[module]]\nname = 'm'\ngenerate = ['sh', '-c', '{child} all', '{{out}}']\n{form}\n"
                    ),
                ),
            ]);
            // Each child meets a server whose own form it could not use, or hipkiln's own.
            let outer = [
                format!("{new} -j3"),
                "hipkiln build -t gfx90a -j3".into(),
                format!("{old} -j3"),
            ];
            let ran = project.sh(&outer[number % 3]).ok();
            assert_eq!(project.most_jobs(), 3, "{child} {form}");
            assert!(!ran.err.contains("jobserver tokens"), "{}", ran.err);
        }
    }
}

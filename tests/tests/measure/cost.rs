//! What `hipkiln run` counts, and the waste that it names.

use hipkiln_tests::{Project, Run, SYSTEM_PYTHON, binary};
use serde_json::Value;

use super::{KERNEL, cpu, having};

/// Uses this many seconds of CPU, however loaded the machine is, and holds this many MiB.
const BURN: &str = "import sys, time
held = b'x' * (int(sys.argv[2]) << 20)
while time.process_time() < float(sys.argv[1]): sum(range(20000))";

fn number(report: &Value, key: &str) -> f64 {
    report[key].as_f64().unwrap()
}

#[test]
fn each_compile_is_booked_once_where_it_belongs() {
    let build = "set -e
        clang++-19 --rocm-path=$ROCM_PATH --offload-arch=gfx90a:xnack+ -c plain.hip
        hipkiln run -- hipkiln build ours.hip -t gfx1100 --cache cache --report inner.json
        hipkiln build ours.hip -t gfx1100 --cache cache";
    let project = Project::with(&[("plain.hip", KERNEL), ("ours.hip", KERNEL)]);
    project
        .hipkiln("run --intercept=false --report r.json -- sh -c")
        .arg(build)
        .run()
        .ok();
    let report = project.json("r.json");
    let inner = project.json("inner.json");
    let jobs = &report["jobs"];
    for target in ["gfx90a:xnack+", "host"] {
        let found = having(jobs, "target", target);
        assert!(
            found
                .iter()
                .all(|job| job["source"] == "plain.hip" && job["sampled"] == true)
        );
        assert!(cpu(found) > 0.1, "{target}: {jobs}");
    }
    let ours = having(jobs, "target", "gfx1100");
    let flags: Vec<String> = ours
        .iter()
        .map(|j| format!("{} {}", j["cached"], j["sampled"]))
        .collect();
    assert_eq!(flags, ["false false", "true false"]);
    assert!((cpu(ours) - cpu(inner["jobs"].as_array().unwrap())).abs() < 1e-6);
    assert!(cpu(jobs.as_array().unwrap()) < number(&report, "cpu_seconds"));
    assert_eq!(report["programs"][0]["name"], "clang");

    let table = project.hipkiln("report inner.json").run().ok().out;
    assert!(
        table.contains("gfx1100") && table.contains("ours.hip"),
        "{table}"
    );
}

#[test]
fn only_what_a_launcher_declines_is_sampled() {
    let compile = "hipkiln cc clang++-19 --rocm-path=$ROCM_PATH --cuda-device-only -c k.hip";
    let build = format!(
        "{compile} --offload-arch=gfx942 -o a.o && {compile} --offload-arch=gfx908 -gsplit-dwarf -g -o b.o"
    );
    let project = Project::with(&[("k.hip", KERNEL)]);
    project
        .hipkiln("run --report r.json -- sh -c")
        .arg(build)
        .run()
        .ok();
    let jobs = &project.json("r.json")["jobs"];
    for (target, sampled) in [("gfx942", false), ("gfx908", true)] {
        let found = having(jobs, "target", target);
        assert!(
            found
                .iter()
                .all(|job| job["sampled"] == sampled && job["module"] == "k"),
            "{jobs}"
        );
        assert!(cpu(found) > 0.1, "{jobs}");
    }
}

#[test]
fn a_damaged_journal_loses_only_its_damaged_lines() {
    let line = r#"{"version":1,"event":"finished","pid":1,"time":0,"job":{"module":"kept"}}"#;
    let in_milliseconds = line.replace("\"time\":0", "\"time\":1.79e12");
    let project = Project::with(&[("lines", &format!("{{\"vers\n{in_milliseconds}\n{line}\n"))]);
    project
        .hipkiln("run --report r.json -- sh -c")
        .arg("cat lines >>$HIPKILN_JOURNAL")
        .run()
        .says(0, &["2 lines of the journal are damaged"]);
    project.hipkiln("report r.json").run().ok();
    assert_eq!(project.json("r.json")["jobs"][0]["module"], "kept");
}

fn waste(options: &str, build: &str) -> Vec<String> {
    let spin = "import os, time\nwhile time.process_time() < 3.5: os.stat('.'); os.sched_yield()";
    let project = Project::with(&[("burn.py", BURN), ("spin.py", spin)]);
    let told = project
        .hipkiln(&format!("run {options} --report r.json -- sh -c"))
        .arg(build)
        .run()
        .ok()
        .err;
    let report = project.json("r.json");
    let found = report["waste"].as_array().unwrap().iter();
    let shown = found.inspect(|found| assert!(told.contains(found["text"].as_str().unwrap())));
    shown
        .map(|found| found["kind"].as_str().unwrap().into())
        .collect()
}

#[test]
fn waiting_is_no_waste() {
    assert!(waste("-j 2", "for _ in 1 2 3; do sleep 4 & done; wait").is_empty());
}

mod full {
    use super::*;

    #[test]
    fn totals_agree_with_the_kernel_even_for_orphans_or_short_lives() {
        // The pipe keeps the shell alive until the orphan has ended.
        let build = "(/usr/bin/python3 burn.py 0.7 0 &) | cat; /usr/bin/python3 burn.py 0.7 100
        for _ in $(seq 200); do /bin/true; done";
        let kernel = "import json, os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(json.dumps([status, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024]))";
        let project = Project::with(&[("burn.py", BURN)]);
        let mut outer = project.command(SYSTEM_PYTHON);
        outer.args(["-c", kernel]).arg(binary());
        let ran = outer
            .args(["run", "--report", "r.json", "--", "sh", "-c", build])
            .run()
            .ok();
        let [status, seconds, peak]: [f64; 3] = serde_json::from_str(&ran.out).unwrap();
        let report = project.json("r.json");
        let total = number(&report, "cpu_seconds");
        assert!(status == 0.0 && total > 1.4, "{report}");
        assert!(
            (total / seconds - 1.0).abs() < 0.02,
            "{total} against the kernel's {seconds}"
        );
        assert_eq!(number(&report, "peak_rss_bytes"), peak);
        assert!((cpu(report["programs"].as_array().unwrap()) - total).abs() < 1e-6);
        assert!(
            (1.1..1.6).contains(&cpu(having(&report["programs"], "name", "python"))),
            "{report}"
        );
        assert!(
            ran.err.contains("by program: python") && ran.err.contains("CPU-hours"),
            "{}",
            ran.err
        );
    }

    #[test]
    fn a_daemon_left_behind_is_counted_without_a_wait() {
        let daemon = format!("{BURN}\nprint(flush=True); open('stop').read()");
        let project = Project::with(&[("daemon.py", &daemon)]);
        let build = "mkfifo stop; (/usr/bin/python3 daemon.py 0.4 0 2>&- &) | head -1";
        let told = project
            .hipkiln("run --report r.json -- sh -c")
            .arg(build)
            .run()
            .ok()
            .err;
        std::fs::write(project.path("stop"), "").unwrap();
        assert!(told.contains("still running"), "{told}");
        assert!(number(&project.json("r.json"), "cpu_seconds") > 0.37);
    }

    #[test]
    fn workers_that_ignore_the_limits_are_named() {
        let build = "for _ in 1 2; do /usr/bin/python3 burn.py 1.6 30 & done; wait";
        assert_eq!(
            waste("-j 1 --memory 50M", build),
            ["oversubscribed", "memory"]
        );
    }

    #[test]
    fn one_process_that_polls_is_named() {
        assert_eq!(
            waste("-j 2", "exec /usr/bin/python3 spin.py"),
            ["serial", "spinning"]
        );
    }
}

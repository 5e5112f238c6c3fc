//! Costs by package, and several reports together.

use hipkiln_tests::{DEVICE_VARIABLE, Project, Run};
use serde_json::{Value, json};

use super::{cpu, having};

/// Like Spack, it forks for each package, and sets the package's variables only in that fork.
const INSTALLER: &str = r#"
import os, subprocess, time
def install(name, seconds):
    while time.process_time() < seconds: pass
    os.environ["SPACK_DEBUG_LOG_ID"] = f"{name}-abcdefg"
    os.makedirs(name); os.chdir(name); os.link("../main.hip", "main.hip")
    subprocess.run("sleep 0.5; for i in $(seq 300); do /bin/true; done; hipkiln cc $CLANG -nogpuinc "
        f"-nogpulib -D{name[0]} --offload-arch=gfx90a -c main.hip; sleep 0.5", shell=True, check=True)
    used = os.times()
    open("seconds", "w").write(str(sum(used[:4])))
    time.sleep(0.5)
for name, seconds in [("small-lib", 0.3), ("large", 1.5)]:
    if not os.fork():
        install(name, seconds); os._exit(0)
os.wait(); os.wait()
"#;

fn tables(project: &Project, arguments: &str) -> Value {
    project
        .hipkiln(&format!("report {arguments} --json"))
        .run()
        .ok()
        .json()
}

fn names(rows: &Value) -> Vec<&str> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row["name"].as_str().unwrap())
        .collect()
}

fn save(project: &Project, name: &str, cpu_seconds: f64, jobs: Value) {
    let report = json!({"version": 1, "wall_seconds": 9, "cpu_seconds": cpu_seconds, "jobs": jobs});
    project.write(name, report.to_string());
}

fn compile(folder: &str, source: &str, target: &str, cpu_seconds: f64) -> Value {
    json!({"kind": "compile", "module": "main", "folder": folder, "source": source,
        "target": target, "cpu_seconds": cpu_seconds})
}

#[test]
fn each_kernels_file_has_a_row_apart_from_the_probes() {
    let project = Project::default();
    let jobs = json!([
        compile(
            "/b/CMakeFiles/4.1/CompilerIdHIP",
            "CMakeHIPCompilerId.hip",
            "gfx906",
            4.0
        ),
        compile("/one", "main.hip", "gfx90a", 3.0),
        compile("/two", "main.hip", "gfx90a", 2.0),
        compile("/two", "src/main.hip", "gfx90a", 0.5),
    ]);
    save(&project, "r.json", 10.0, jobs);
    let tables = tables(&project, "r.json");
    let kernels = [
        "/one/main.hip",
        "/two/main.hip",
        "src/main.hip",
        "(configure probes)",
    ];
    assert_eq!(names(&tables["kernel"]), kernels);
    assert_eq!(names(&tables["target"]), ["gfx90a", "(configure probes)"]);
    assert_eq!(names(&tables["kind"]), ["compile", "probe"]);
    assert!(tables["package"].is_null());
}

#[test]
fn several_reports_count_as_their_sum() {
    let project = Project::default();
    let of = |package: &str, target: &str, seconds: f64| {
        let mut job = compile("/", "main.hip", target, seconds);
        (job["package"], job["saved_cpu_seconds"]) = (package.into(), 1.into());
        job
    };
    save(&project, "a.json", 4.0, json!([of("<b>", "gfx90a", 3.0)]));
    save(&project, "b.json", 6.0, json!([of("two", "gfx90a", 5.0)]));
    save(
        &project,
        "base.json",
        40.0,
        json!([of("two", "gfx90a", 16.0), of("two", "gfx908", 20.0)]),
    );

    let sum = tables(&project, "a.json b.json b.json");
    assert_eq!(names(&sum["package"]), ["two", "<b>"]);
    assert_eq!(
        [&sum["package"][0], &sum["target"][0]].map(|row| cpu([row])),
        [12.0, 13.0]
    );
    assert_eq!(sum["package_by_target"][0]["saved_cpu_seconds"], 2.0);

    let changes = tables(&project, "a.json b.json --against base.json");
    assert_eq!(
        changes["total"],
        json!([{"name": "all", "cpu_seconds": 10.0, "baseline_cpu_seconds": 40.0}])
    );
    assert_eq!(names(&changes["target"]), ["gfx908", "gfx90a"]);
    let text = project
        .hipkiln("report a.json b.json --against base.json")
        .run()
        .ok()
        .out;
    assert!(text.contains("-30.0 s") && text.contains("0.25"), "{text}");
    let page = project
        .hipkiln("report a.json b.json --against base.json --html")
        .run()
        .ok()
        .out;
    assert!(page.contains("Against the baseline") && page.contains("Packages and targets"));
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>:"));
    project
        .hipkiln("report a.json --against base.json --html base.json")
        .run()
        .exits(2);
}

mod full {
    use super::*;

    #[test]
    fn packages_that_build_at_once_each_get_their_own_time() {
        let project = Project::with(&[("install.py", INSTALLER), ("main.hip", DEVICE_VARIABLE)]);
        project
            .hipkiln("run --report r.json -- /usr/bin/python3 install.py")
            .run()
            .ok();
        let report = project.json("r.json");
        let tables = tables(&project, "r.json");
        for name in ["small-lib", "large"] {
            let own: f64 = project.text(format!("{name}/seconds")).parse().unwrap();
            let booked = cpu(having(&tables["package"], "name", name));
            assert!(
                (booked - own).abs() < 0.1 + own * 0.05,
                "{name}: {booked} and {own}"
            );
            assert!(having(&report["jobs"], "package", name).len() >= 2);
            assert!(
                having(&tables["package_by_target"], "name", name)[0]["targets"]["gfx90a"].is_f64()
            );
            assert!(names(&tables["kernel"]).contains(&&*format!("{name}: main.hip")));
        }
        let sum = cpu(tables["package"].as_array().unwrap());
        let total = cpu([&report]);
        assert!(
            (sum - total).abs() < 0.05 + total * 0.02,
            "{sum} and {total}"
        );
    }
}

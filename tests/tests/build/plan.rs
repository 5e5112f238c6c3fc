//! `hipkiln plan`.

use hipkiln_tests::Project;
use serde_json::Value;

fn plan(project: &Project, arguments: &str) -> Value {
    project
        .sh(&format!("hipkiln plan --json {arguments}"))
        .ok()
        .json()
}

#[test]
fn it_says_why_each_job_would_run() {
    let project = Project::with(&[
        ("k.hip", "#include <n.h>\n"),
        ("late/n.h", ""),
        ("early/other.h", ""),
    ]);
    let arguments = "k.hip -t gfx90a --no-sample -- -nogpuinc -Iearly -Ilate";
    let reason =
        |flags: &str| plan(&project, &format!("{arguments} {flags}"))["jobs"][0]["reason"].clone();
    assert_eq!(reason(""), "it has not been built here");
    assert_eq!(plan(&project, arguments)["unknown"], 1);
    assert!(!project.path("kernels").exists());
    project.build(&arguments.replace("--no-sample", ""));
    assert!(
        project
            .sh(&format!("hipkiln plan {arguments}"))
            .out
            .starts_with("nothing would run")
    );
    assert_eq!(
        reason("-O1"),
        "the toolchain, flags or variables have changed"
    );
    assert_eq!(reason("-DX"), "its macros have changed");
    for (file, why) in [
        ("early/n.h", "early/n.h has appeared"),
        ("k.hip", "k.hip has changed"),
    ] {
        project.write(file, "// new");
        assert_eq!(reason(""), why);
    }
}

#[test]
fn a_forecast_needs_only_a_small_sample_of_the_builds_own_jobs() {
    let project = Project::stand_in(&format!(
        "N = {:?}, HOLD = [60]",
        (0..32).collect::<Vec<_>>()
    ));
    let forecast = plan(&project, "-t gfx90a,gfx942");
    let sampled = project.started();
    assert!(
        (2..=10).contains(&sampled)
            && forecast["sampled"] == sampled
            && forecast["to_run"] == 64 - sampled
    );
    let rows = forecast["targets"].as_array().unwrap();
    assert_eq!(
        rows.iter()
            .map(|row| row["target"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ["gfx90a", "gfx942"]
    );
    let shares: f64 = rows
        .iter()
        .map(|row| row["cpu_seconds"].as_f64().unwrap())
        .sum();
    assert!(shares > 0.0 && (shares - forecast["cpu_seconds"].as_f64().unwrap()).abs() < 1e-6);
    assert!((60 << 20..70 << 20).contains(&forecast["peak_rss_bytes"].as_u64().unwrap()));

    let built = project.build("-t gfx90a,gfx942");
    assert_eq!(
        (built.ran("compile").len(), project.started()),
        (64 - sampled, 64)
    );

    // Now the recorded costs are the forecast, and nothing needs to run.
    project.write("k.hip", "edited");
    let again = plan(&project, "-t gfx90a,gfx942");
    assert!(again["sampled"] == 0 && again["to_run"] == 64 && again["unknown"] == 0);
}

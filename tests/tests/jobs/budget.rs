//! One `hipkiln run` has one memory budget.

use hipkiln_tests::{CLANG, Project};

const JOBS: &str = "N = [1, 2, 3], HOLD = [100], SLEEP = [300]";

#[test]
fn the_builds_of_a_run_share_its_budget() {
    let project = Project::stand_in(JOBS);
    // Neither a build nor a nested run can raise the budget.
    let builds = "set -e; hipkiln build -t gfx90a -o a & a=$!
                  hipkiln build -t gfx942 -o b --memory 8G & b=$!
                  hipkiln run --memory 8G -- hipkiln build -t gfx908 -o c; wait $a; wait $b";
    project.write("builds", builds);
    project
        .sh("hipkiln run -j9 --memory 250M -- sh builds")
        .ok();
    assert_eq!(
        (project.most_mebibytes() <= 200, project.started()),
        (true, 9)
    );

    // One build still uses all of it, unless it asks for less.
    for (option, most) in [("", 200), ("--memory 150M", 100)] {
        let build = format!("hipkiln build -t gfx90a --no-cache {option}");
        project
            .sh(&format!(
                "rm ../log; hipkiln run -j9 --memory 250M -- {build}"
            ))
            .ok();
        assert_eq!(project.most_mebibytes(), most, "{option}");
    }
}

#[test]
fn a_generator_that_holds_the_whole_budget_may_call_hipkiln() {
    let project = Project::stand_in(JOBS);
    let clang = CLANG;
    let generator = format!(
        "set -e; [ $HIPKILN_BUDGET_HELD = 1 ]
         hipkiln build -t gfx90a -o inner
         hipkiln cc {clang} -x hip --offload-arch=gfx90a -nogpuinc -nogpulib -c empty.hip -o empty.o"
    );
    project.write("empty.hip", "");
    project.write("generate", &generator);
    project.write(
        "outer.toml",
        "[[module]]\nname = 'm'\ngenerate = ['sh', 'generate', '{out}']\n",
    );
    let build = "timeout 100 hipkiln build -f outer.toml -t gfx90a";
    project
        .sh(&format!("hipkiln run -j4 --memory 250M -- {build}"))
        .ok();
    assert_eq!((project.most_jobs(), project.started()), (1, 3));
    assert!(project.path("empty.o").exists());
}

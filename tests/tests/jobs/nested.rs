//! A build that is started from another's progress callback.

use hipkiln_build::{Build, Event};
use hipkiln_tests::{Project, is_isolated, run_isolated};

#[test]
fn a_progress_callback_may_plan_another_build() {
    if is_isolated() {
        let mut planned = 0;
        let mut progress = |event: Event| {
            if let Event::Started(..) | Event::Finished(..) = event {
                planned += 1;
                let mut inner = Build::new();
                inner
                    .file("k.hip")
                    .define("SLEEP", 100 + planned)
                    .targets("gfx942");
                inner.cache(format!("cache{planned}"));
                inner.plan("inner", true, &mut |_: Event| ()).unwrap();
            }
        };
        Build::new()
            .manifest("kiln.toml")
            .targets("gfx90a")
            .run("outer", &mut progress)
            .unwrap();
        return;
    }
    // Under the second, each job takes the whole budget until one has been measured.
    for (limits, most) in [("-j1", 1), ("-j2 --memory 150M", 2)] {
        let project = Project::stand_in("N = [1, 2, 3], SLEEP = [400], HOLD = [100]");
        let wrapper = format!("hipkiln run {limits} --");
        let wrapper: Vec<&str> = wrapper.split(' ').collect();
        run_isolated(&project, &wrapper);
        let log = project.text("../log");
        assert!(
            log.contains("gfx942") && project.most_jobs() <= most,
            "{limits}:\n{log}"
        );
    }
}

//! A test that calls a library which reads the environment or catches signals needs a process of
//! its own. It gets one by running the test program again.

use crate::project::Project;
use crate::ran::Run;
use crate::tier::test_name;

const MARK: &str = "HIPKILN_TEST_ISOLATED";

/// Whether this is the process that [`run_isolated`] has started.
pub fn is_isolated() -> bool {
    std::env::var_os(MARK).is_some()
}

/// Runs the calling test again, in the project and below the command `wrapper`. It must pass.
#[track_caller]
pub fn run_isolated(project: &Project, wrapper: &[&str]) {
    let mut command = project.command("env");
    command.args(wrapper).args(["timeout", "-s", "KILL", "200"]);
    command.arg(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", &test_name().unwrap()]);
    command.env(MARK, "1").run().ok().shows(&["1 passed"]);
}

/// Runs `body` as the calling test, in an empty project.
#[track_caller]
pub fn isolated(body: impl FnOnce()) {
    if is_isolated() {
        body();
    } else {
        run_isolated(&Project::default(), &[]);
    }
}

//! The Python hook of `hipkiln run`, with real joblib, make and clang.

#[path = "python/helpers.rs"]
mod helpers;
#[path = "python/server.rs"]
mod server;
#[path = "python/tensile.rs"]
mod tensile;
#[path = "python/whole_run.rs"]
mod whole_run;
#[path = "python/workers.rs"]
mod workers;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use hipkiln_tests::{deps, hipkiln, repo};

/// A folder to run in, with its own cache.
struct Place(tempfile::TempDir);

impl Place {
    fn new() -> Place {
        Place(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Reads a log and removes it.
    fn take(&self, name: &str) -> String {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        let _ = fs::remove_file(self.path(name));
        text
    }

    fn hipkiln(&self, args: &[&str]) -> Command {
        let mut command = hipkiln();
        command
            .args(args)
            .current_dir(self.path(""))
            .env("HIPKILN_CACHE", self.path("cache"));
        // joblib imports NumPy if it can, which takes most of a worker's start-up.
        command.env("PYTHONPATH", fixture("without_numpy"));
        // How many tasks run together must not depend on this machine's memory.
        command.env("HIPKILN_MEMORY", "16G");
        command
    }

    /// `hipkiln run OPTIONS -- python`.
    fn python(&self, options: &[&str]) -> Command {
        let mut command = self.hipkiln(&["run"]);
        command.args(options).arg("--").arg(python());
        command
    }
}

fn python() -> PathBuf {
    deps().join("python/bin/python")
}

fn fixture(name: &str) -> PathBuf {
    repo().join("tests/python").join(name)
}

/// Gives all that the command printed, after checking whether it succeeded.
fn ends(command: &mut Command, well: bool) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(
        output.status.success(),
        well,
        "{command:?}: {}\n{text}",
        output.status
    );
    text
}

fn succeeds(command: &mut Command) -> String {
    ends(command, true)
}

#[test]
fn other_programs_see_their_own_sitecustomize_and_no_other_change() {
    let place = Place::new();
    place.write("theirs/sitecustomize.py", "owner = 'theirs'\n");
    let script = "import gc, os, signal, sitecustomize, sys, threading\n\
        print(sitecustomize.owner, sorted(set(sys.modules) - {'hipkiln_hook'}))\n\
        print(gc.get_threshold(), signal.getsignal(15), threading.active_count(), end='.')";
    let run = |command: &mut Command| {
        command
            .args(["-c", script])
            .env("PYTHONPATH", place.path("theirs"));
        succeeds(command)
    };
    let plain = run(&mut hipkiln_tests::command(python()));
    let hooked = run(&mut place.python(&["--tensile"]));
    assert!(
        plain.starts_with("theirs") && hooked.starts_with(&plain),
        "{plain}\n{hooked}"
    );
    assert!(hooked.contains("--tensile met no generator"), "{hooked}");
}

#[test]
fn a_run_within_a_run_still_reaches_the_hidden_sitecustomize() {
    let place = Place::new();
    place.write(
        "theirs/sitecustomize.py",
        "print('theirs ran')\nimport missing_module\n",
    );
    let mut command = place.hipkiln(&["run", "--"]);
    command
        .arg(hipkiln_tests::binary())
        .args(["run", "--"])
        .arg(python())
        .args(["-c", "pass"]);
    let text = succeeds(command.env("PYTHONPATH", place.path("theirs")));
    assert_eq!(text.matches("theirs ran").count(), 1, "{text}");
    assert!(text.contains("missing_module"), "{text}");
}

#[test]
fn the_hook_keeps_its_place_between_runs_and_needs_no_cache() {
    let place = Place::new();
    let find = |cache: PathBuf| {
        let mut command = place.python(&[]);
        command.args(["-c", "import hipkiln_hook; print(hipkiln_hook.__file__)"]);
        succeeds(command.env("HIPKILN_CACHE", cache))
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(find(place.path("cache")), find(place.path("cache")));
    assert!(find("/proc/none".into()).ends_with("hipkiln_hook/__init__.py"));
}

#[test]
fn a_program_that_has_lost_the_hooks_files_can_still_use_joblib() {
    let place = Place::new();
    let script = "import os, shutil; shutil.rmtree(os.environ['PYTHONPATH'].split(':')[0])\n\
        import joblib; print('gave', joblib.Parallel(2, 'threading')([joblib.delayed(abs)(-3)]))";
    assert!(succeeds(place.python(&[]).args(["-c", script])).contains("gave [3]"));
}

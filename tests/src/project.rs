//! A user's project in a temporary folder, with a cache of its own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{binaries, binary, command, deps, newest_clang, repo};

/// The compiler that `tools/setup` installs.
pub const CLANG: &str = "/usr/bin/clang++-19";

/// A compiler that `tools/setup` installs, with HIP's headers and libraries for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Toolchain {
    /// [`CLANG`], which has the old offload driver.
    Clang19,
    /// It has the new offload driver.
    Clang23,
}

impl Toolchain {
    /// Each of them.
    pub const ALL: [Toolchain; 2] = [Toolchain::Clang19, Toolchain::Clang23];
}

/// A temporary folder to build in.
pub struct Project {
    root: tempfile::TempDir,
    /// Variables for every command.
    pub env: BTreeMap<&'static str, String>,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code.
    pub code: Option<i32>,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
    /// The report that it saved, or null.
    pub report: Value,
}

impl Default for Project {
    fn default() -> Project {
        let root = tempfile::tempdir().unwrap();
        let env = [
            ("HIPKILN_CACHE", "cache"),
            ("HIPKILN_REPORT", "report.json"),
            ("STAND_IN_LOG", "log"),
        ];
        let mut env: BTreeMap<_, _> = env
            .map(|(name, file)| (name, root.path().join(file).display().to_string()))
            .into();
        // For the tests' own lines of shell.
        env.insert("CLANG", CLANG.into());
        fs::create_dir(root.path().join("work")).unwrap();
        Project { root, env }
    }
}

impl Project {
    /// A project that holds these files.
    pub fn with(files: &[(&str, &str)]) -> Project {
        let project = Project::default();
        files
            .iter()
            .for_each(|(name, text)| project.write(name, text));
        project
    }

    /// The same project, in which hipkiln finds this toolchain, and `$CLANG` names its compiler.
    pub fn on(mut self, toolchain: Toolchain) -> Project {
        if toolchain == Toolchain::Clang23 {
            let clang = newest_clang().display().to_string();
            let rocm = deps().join("newest").display().to_string();
            self.env.extend([
                ("CLANG", clang.clone()),
                ("HIPKILN_CLANG", clang),
                ("ROCM_PATH", rocm),
            ]);
        }
        self
    }

    /// A project of one module with these variants, compiled by `tests/stand-in/clang.c`.
    pub fn stand_in(variants: &str) -> Project {
        static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
        let program = PROGRAM.get_or_init(|| {
            let (path, new) = (
                binaries().join("stand-in"),
                binaries().join(format!("stand-in-{}", std::process::id())),
            );
            let source = repo().join("tests/stand-in/clang.c");
            assert!(
                command("cc")
                    .args(["-O1", "-o"])
                    .arg(&new)
                    .arg(source)
                    .status()
                    .unwrap()
                    .success()
            );
            fs::rename(new, &path).unwrap();
            path
        });
        let manifest =
            format!("[[module]]\nsource = 'k.hip'\nname = 'k{{N}}'\nvariants = {{ {variants} }}\n");
        let mut project = Project::with(&[("k.hip", "text\n"), ("kiln.toml", &manifest)]);
        project
            .env
            .insert("HIPKILN_CLANG", program.display().to_string());
        project
    }

    /// Puts the real clang behind a script that runs these lines around each front-end run.
    pub fn around_clang(&mut self, before: &str, after: &str) {
        let script = format!(
            "#!/bin/bash\nset -o pipefail\n\
             case \" $* \" in *' -### '*) {CLANG} \"$@\" 2>&1 | sed \"s|^ [^ ]* .-cc1. | \\\"$0\\\" -cc1 |\"; exit;; esac\n\
             [ \"$1\" = -cc1 ] || exec {CLANG} \"$@\"\n\
             {before}\n{CLANG} \"$@\"\nstatus=$?\n{after}\nexit $status\n"
        );
        self.env
            .insert("HIPKILN_CLANG", self.program("../shim", &script));
    }

    /// A path, as seen from the folder that commands run in.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        match name.as_ref().strip_prefix("..") {
            Ok(outside) => self.root.path().join(outside),
            Err(_) => self.root.path().join("work").join(name),
        }
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes a script, and returns its path.
    pub fn program(&self, name: &str, text: &str) -> String {
        // Written by a child, so that no other test's fork can hold it open when it is run.
        self.write("../script", text);
        self.sh(&format!(
            "mkdir -p \"$(dirname '{name}')\" && cp ../script '{name}'"
        ))
        .ok();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name).display().to_string()
    }

    /// Replaces text by text of the same length, and puts the file's time back.
    pub fn edit_slyly(&self, name: &str, old: &str, new: &str) {
        let (path, text) = (self.path(name), self.text(name));
        assert!(old.len() == new.len() && text.contains(old));
        let time = path.metadata().unwrap().modified().unwrap();
        fs::write(&path, text.replace(old, new)).unwrap();
        fs::File::open(&path).unwrap().set_modified(time).unwrap();
    }

    /// A file's bytes.
    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// A file's text, or nothing if it is not there yet.
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    /// A command that runs in the project, with `hipkiln` on its `PATH`.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let path = format!(
            "{}:{}",
            binary().parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = command(program);
        command
            .current_dir(self.path(""))
            .env("PATH", path)
            .envs(&self.env);
        command
    }

    /// Runs a line of shell.
    pub fn sh(&self, line: &str) -> Ran {
        let _ = fs::remove_file(self.path("../report.json"));
        self.ended(
            self.command("/bin/bash")
                .args(["-c", line])
                .output()
                .unwrap(),
        )
    }

    /// Reads what a command of this project left.
    pub fn ended(&self, output: Output) -> Ran {
        let [out, err] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text).into());
        let report = serde_json::from_str(&self.text("../report.json")).unwrap_or_default();
        Ran {
            code: output.status.code(),
            out,
            err,
            report,
        }
    }

    /// Runs `hipkiln build`, which must succeed.
    #[track_caller]
    pub fn build(&self, arguments: &str) -> Ran {
        self.sh(&format!("hipkiln build {arguments}")).ok()
    }

    /// What clang alone makes of a source.
    #[track_caller]
    pub fn plain(&self, target: &str, arguments: &str) -> Vec<u8> {
        self.sh(&format!(
            "$CLANG -x hip --rocm-path=$ROCM_PATH -isystem $ROCM_PATH/include --offload-arch={target} -O3 \
             --cuda-device-only --no-gpu-bundle-output -fuse-cuid=none -mcode-object-version=4 \
             -c {arguments} -o ../plain.co"
        ))
        .ok();
        self.read("../plain.co")
    }

    /// The most that ran at once by the log of starts and ends: their number, and their MiB.
    pub fn busiest(&self) -> (i64, i64) {
        let (mut now, mut most) = ((0, 0), (0, 0));
        for line in self.text("../log").lines() {
            let sign = if line.starts_with('+') { 1 } else { -1 };
            now = (
                now.0 + sign,
                now.1 + sign * line.split(' ').nth(2).map_or(0, |mib| mib.parse().unwrap()),
            );
            most = (now.0.max(most.0), now.1.max(most.1));
        }
        most
    }

    /// How many compiles the log shows as started.
    pub fn started(&self) -> usize {
        self.text("../log")
            .lines()
            .filter(|line| line.starts_with('+'))
            .count()
    }
}

impl Ran {
    /// Insists on success.
    #[track_caller]
    pub fn ok(self) -> Ran {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self
    }

    /// Insists on this exit code, and on each of these pieces in the standard error.
    #[track_caller]
    pub fn says(self, code: i32, pieces: &[&str]) -> Ran {
        assert_eq!(self.code, Some(code), "{}{}", self.out, self.err);
        for piece in pieces {
            assert!(self.err.contains(piece), "no `{piece}` in:\n{}", self.err);
        }
        self
    }

    /// The report's jobs.
    pub fn jobs(&self) -> &[Value] {
        self.report["jobs"]
            .as_array()
            .unwrap_or_else(|| panic!("no report:\n{}", self.err))
    }

    /// `MODULE TARGET` for each job of this kind that ran, if only as a front end, sorted.
    pub fn ran(&self, kind: &str) -> Vec<String> {
        let jobs = self
            .jobs()
            .iter()
            .filter(|job| job["kind"] == kind && has_run(job));
        let name = |job: &Value| {
            ["module", "target"]
                .map(|key| job[key].as_str().unwrap())
                .join(" ")
        };
        let mut names: Vec<String> = jobs.map(name).collect();
        names.sort();
        names
    }

    /// Whether the report has jobs, and none had to run.
    pub fn all_cached(&self) -> bool {
        !self.jobs().is_empty() && !self.jobs().iter().any(has_run)
    }

    /// How many jobs used a precompiled header.
    pub fn precompiled(&self) -> usize {
        self.jobs()
            .iter()
            .filter(|job| job["precompiled"] == true)
            .count()
    }
}

fn has_run(job: &Value) -> bool {
    job["cached"] == false || job["cut_off"] == true
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

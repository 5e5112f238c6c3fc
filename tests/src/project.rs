//! A user's project in a temporary folder, with a cache of its own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::OnceLock;

use hipkiln_object::CodeObject;
use serde_json::{Value, json};

use crate::cargo::{binary, user_crates};
use crate::command::command;
use crate::ran::{Ran, Run};
use crate::tools::{CLANG, Toolchain, binaries, deps, repo};

/// Where a project without HIP has hipkiln log its decisions.
const LOG: &str = "../all-decisions";

/// A temporary folder to build in.
pub struct Project {
    root: tempfile::TempDir,
    /// Variables for every command.
    pub env: BTreeMap<&'static str, String>,
}

impl Default for Project {
    fn default() -> Project {
        let mut project = Project {
            root: tempfile::tempdir().unwrap(),
            env: BTreeMap::new(),
        };
        fs::create_dir(project.path("")).unwrap();
        project.set_path("HIPKILN_CACHE", "../cache");
        project.set_path("HIPKILN_REPORT", "../report.json");
        project.set_path("STAND_IN_LOG", "../log");
        // For the tests' own lines of shell.
        project.set_path("CLANG", CLANG);
        project
    }
}

/// A test that fails shows why hipkiln has done what it did.
impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            print!("{}", fs::read_to_string(self.path(LOG)).unwrap_or_default());
        }
    }
}

/// The kinds of project.
impl Project {
    /// A project that holds these files.
    pub fn with(files: &[(&str, &str)]) -> Project {
        let project = Project::default();
        for (name, text) in files {
            project.write(name, text);
        }
        project
    }

    /// A project with a short substitute for HIP's headers, which keeps its compiles quick.
    /// `$QUICK` has the flags that choose it.
    pub fn without_hip(files: &[(&str, &str)]) -> Project {
        let mut project = Project::with(files);
        let wrapper = "__clang_hip_runtime_wrapper.h";
        let text = include_str!("../stand-in/runtime.h");
        project.write(format!("runtime/include/{wrapper}"), text);
        project.write("runtime/include/hip/hip_runtime.h", "#pragma once\n");
        let folder = project.path("runtime").display().to_string();
        let flags = format!("-nogpuinc -nogpulib -resource-dir {folder} -include {wrapper}");
        project.env.insert("QUICK", flags);
        project.set_path("HIPKILN_LOG", LOG);
        project
    }

    /// A project of one module with these variants, compiled by `tests/stand-in/clang.c`.
    pub fn stand_in(variants: &str) -> Project {
        let manifest =
            format!("[[module]]\nsource = 'k.hip'\nname = 'k{{N}}'\nvariants = {{ {variants} }}\n");
        let mut project = Project::with(&[("k.hip", "text\n"), ("kiln.toml", &manifest)]);
        project.set_path("HIPKILN_CLANG", stand_in_compiler());
        project
    }

    /// A user's crate that depends on this checkout, and of which nothing has been built.
    pub fn user_crate(name: &str, files: &[(&str, &str)]) -> Project {
        let root = repo().display();
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '2021'\n[workspace]\n\
             [dependencies]\nhipkiln.path = '{root}'\n\
             [build-dependencies]\nhipkiln-build.path = '{root}/tools/build'\n"
        );
        let project = Project::with(files).with_cargo();
        project.write("Cargo.toml", manifest);
        project.sh(&format!("cargo clean -p {name}")).ok();
        project
    }

    /// The same project, in which cargo builds offline into [`user_crates`].
    pub fn with_cargo(mut self) -> Project {
        fs::copy(repo().join("Cargo.lock"), self.path("Cargo.lock")).unwrap();
        self.set_path("CARGO_TARGET_DIR", user_crates());
        self.env.insert("CARGO_PROFILE_DEV_DEBUG", "false".into());
        self.env.insert("CARGO_NET_OFFLINE", "true".into());
        self
    }

    /// The same project, in which `$HIPCC` names a hipcc that drives [`CLANG`].
    pub fn with_hipcc(mut self) -> Project {
        let hipcc = deps().join("hipcc");
        self.set_path("HIPCC", hipcc.join("usr/bin/hipcc"));
        self.set_path("HIP_CLANG_PATH", hipcc.join("clang"));
        self.set_path("PERL5LIB", hipcc.join("usr/bin"));
        self.set_path("HIP_PATH", Toolchain::Clang19.rocm());
        self.env.insert("HIP_PLATFORM", "amd".into());
        self
    }

    /// The same project, whose lines of shell find CMake, Ninja, ccache and sccache. The caches
    /// keep their files in the project.
    pub fn with_build_tools(mut self) -> Project {
        let tools = deps().display().to_string();
        let profile = format!("PATH=$PATH:{tools}/python/bin:{tools}/peers/bin");
        self.write("../profile", profile);
        self.set_path("BASH_ENV", "../profile");
        for name in [
            "CCACHE_DIR",
            "SCCACHE_DIR",
            "SCCACHE_SERVER_UDS",
            "SCCACHE_CONF",
        ] {
            self.set_path(name, format!("../{name}"));
        }
        self.env.insert("SCCACHE_IDLE_TIMEOUT", "60".into());
        self
    }

    /// The same project, in which hipkiln finds this toolchain, and `$CLANG` names its compiler.
    pub fn on(mut self, toolchain: Toolchain) -> Project {
        if toolchain != Toolchain::Clang19 {
            self.set_path("CLANG", toolchain.clang());
            self.set_path("HIPKILN_CLANG", toolchain.clang());
            self.set_path("ROCM_PATH", toolchain.rocm());
        }
        self
    }

    /// Puts the real clang behind a script that runs these lines around each front-end run.
    ///
    /// hipkiln takes what they do to files for the compiler's doing, unless the path starts with
    /// `$UNSEEN_DIR`, which is the working folder.
    pub fn around_clang(&mut self, before: &str, after: &str) {
        let skip = format!("[[ $* != *'-x ir'* ]] || exec {CLANG} \"$@\"");
        self.around_both_stages(&format!("{skip}\n{before}"), after);
    }

    /// The same, also around each run of a back end.
    pub fn around_both_stages(&mut self, before: &str, after: &str) {
        let script = format!(
            "#!/bin/bash\nset -o pipefail\nUNSEEN_DIR=/proc/..$PWD\n\
             case \" $* \" in *' -### '*) {CLANG} \"$@\" 2>&1 | sed \"s|^ [^ ]* .-cc1. | \\\"$0\\\" -cc1 |\"; exit;; esac\n\
             [ \"$1\" = -cc1 ] || exec {CLANG} \"$@\"\n\
             {before}\n{CLANG} \"$@\"\nstatus=$?\n{after}\nexit $status\n"
        );
        self.env
            .insert("HIPKILN_CLANG", self.program("../shim", &script));
    }

    /// Sets a variable to the absolute form of this [`Project::path`].
    pub fn set_path(&mut self, variable: &'static str, name: impl AsRef<Path>) {
        let path = self.path(name).display().to_string();
        self.env.insert(variable, path);
    }
}

/// Its files.
impl Project {
    /// A path, as seen from the folder that commands run in.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        match name.as_ref().strip_prefix("..") {
            Ok(outside) => self.root.path().join(outside),
            Err(_) => self.root.path().join("work").join(name),
        }
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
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
        let path = self.path(name);
        let text = self.text(name);
        assert!(old.len() == new.len() && text.contains(old));
        let time = path.metadata().unwrap().modified().unwrap();
        fs::write(&path, text.replace(old, new)).unwrap();
        fs::File::open(&path).unwrap().set_modified(time).unwrap();
    }

    /// A file's bytes.
    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        match fs::read(self.path(&name)) {
            Ok(bytes) => bytes,
            Err(error) => panic!("{}: {error}", name.as_ref().display()),
        }
    }

    /// A file's text, or nothing if it is not there yet.
    pub fn text(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    /// As [`Project::text`], and removes the file.
    pub fn take(&self, name: &str) -> String {
        let text = self.text(name);
        let _ = fs::remove_file(self.path(name));
        text
    }

    /// A file's JSON.
    #[track_caller]
    pub fn json(&self, name: impl AsRef<Path>) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// The names of the kernels in a built file, sorted.
    #[track_caller]
    pub fn kernels_in(&self, name: impl AsRef<Path>) -> Vec<String> {
        let kernels = CodeObject::parse(&self.read(name)).unwrap().kernels;
        let mut names: Vec<String> = kernels.into_iter().map(|kernel| kernel.name).collect();
        names.sort();
        names
    }

    /// The most that ran at once, by the log of starts and ends in `../log`.
    pub fn most_jobs(&self) -> i64 {
        self.highest_sum(|_| 1)
    }

    /// The most MiB that the stand-in compilers held at once, by the same log.
    pub fn most_mebibytes(&self) -> i64 {
        self.highest_sum(|line| line.split(' ').nth(2).unwrap().parse().unwrap())
    }

    fn highest_sum(&self, weight: impl Fn(&str) -> i64) -> i64 {
        let mut now = 0;
        let mut most = 0;
        for line in self.text("../log").lines() {
            if line.starts_with('+') {
                now += weight(line);
            } else {
                now -= weight(line);
            }
            most = most.max(now);
        }
        most
    }

    /// How many compiles the log shows as started.
    pub fn started(&self) -> usize {
        let log = self.text("../log");
        log.lines().filter(|line| line.starts_with('+')).count()
    }
}

/// Running things in it.
impl Project {
    /// A command that runs in the project, with `hipkiln` on its `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let folder = binary().parent().unwrap().display();
        let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
        let mut command = command(program);
        command.current_dir(self.path(""));
        command.env("PATH", path).envs(&self.env);
        command
    }

    /// `hipkiln` as a [`Project::command`], with these arguments, which blanks divide.
    pub fn hipkiln(&self, arguments: &str) -> Command {
        let mut command = self.command(binary());
        command.args(arguments.split_whitespace());
        command
    }

    /// Runs a line of shell.
    pub fn sh(&self, line: &str) -> Ran {
        let _ = fs::remove_file(self.path("../report.json"));
        let ran = self.command("/bin/bash").args(["-c", line]).run();
        self.with_report(ran)
    }

    /// Runs a line of shell, and gives the jobs in the launchers' journal as its report.
    pub fn journalled(&self, line: &str) -> Ran {
        let mut ran = self.sh(&format!(
            "export HIPKILN_JOURNAL=$PWD/../journal; : >$HIPKILN_JOURNAL; {line}"
        ));
        let mut jobs = Vec::new();
        for line in self.text("../journal").lines() {
            let mut event: Value = serde_json::from_str(line).unwrap();
            if event["event"] == "finished" {
                jobs.push(event["job"].take());
            }
        }
        ran.report = json!({ "jobs": jobs });
        ran
    }

    /// Runs `hipkiln build`, which must succeed.
    #[track_caller]
    pub fn build(&self, arguments: &str) -> Ran {
        self.sh(&format!("hipkiln build {arguments}")).ok()
    }

    /// Starts `hipkiln build` for gfx90a, and keeps its standard error.
    pub fn start_build(&self) -> Child {
        let mut build = self.hipkiln("build -t gfx90a");
        build.stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Reads what a command of this project left.
    pub fn ended(&self, output: Output) -> Ran {
        self.with_report(Ran::from(output))
    }

    fn with_report(&self, mut ran: Ran) -> Ran {
        ran.report = serde_json::from_str(&self.text("../report.json")).unwrap_or_default();
        ran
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
}

fn stand_in_compiler() -> &'static Path {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    PROGRAM.get_or_init(|| {
        // Another process may be running the last one.
        let new = binaries().join(format!("stand-in-{}", std::process::id()));
        let source = repo().join("tests/stand-in/clang.c");
        command("cc")
            .args(["-O1", "-o"])
            .arg(&new)
            .arg(source)
            .run()
            .ok();
        let path = binaries().join("stand-in");
        fs::rename(new, &path).unwrap();
        path
    })
}

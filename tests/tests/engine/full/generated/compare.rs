//! Compiles a case with hipkiln and with clang alone, and compares the results.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_tests::{Toolchain, binary, command};
use serde_json::Value;

use super::case::{Case, Entry, MODULES};

/// What came of one seed.
pub struct Outcome {
    /// Whether a compile used a precompiled header.
    pub used_header: bool,
    /// Whether that was the library's.
    pub used_library: bool,
    pub toolchain: Toolchain,
    /// Whether clang and hipkiln both refused a source.
    pub failed_on_both_sides: bool,
    /// What differs, and where the case is kept.
    pub difference: Option<String>,
}

/// A case on disk.
struct Folder<'a> {
    case: &'a Case,
    work: PathBuf,
    cache: &'a Path,
    clang: PathBuf,
    rocm: PathBuf,
}

/// Cases share `cache`, which spares each the hashing of the compiler.
pub fn run(seed: u64, cache: &Path) -> Outcome {
    let root = tempfile::Builder::new()
        .prefix(&format!("hipkiln-seed-{seed}-"))
        .tempdir()
        .unwrap();
    let case = Case::new(seed, root.path());
    let folder = Folder {
        case: &case,
        work: root.path().join("work"),
        cache,
        clang: case.toolchain.clang(),
        rocm: case.toolchain.rocm(),
    };
    folder.write();

    let ours = match case.entry {
        Entry::Build => folder.build(),
        Entry::Launcher => MODULES.iter().map(|module| folder.launch(module)).collect(),
    };
    let mut differences = Vec::new();
    let mut failed_on_both_sides = false;
    // The first source only adds to the header's users, and starting clang is most of a case's cost.
    for (module, ours) in MODULES.iter().zip(ours).skip(1) {
        match (folder.plain(module), ours) {
            (None, None) => failed_on_both_sides = true,
            (Some(plain), Some(ours)) if plain == ours => {}
            (Some(_), Some(_)) => differences.push(format!("{module} has other bytes")),
            (Some(_), None) => differences.push(format!("{module} fails only with hipkiln")),
            (None, Some(_)) => differences.push(format!("{module} fails only with clang")),
        }
    }
    let headers = folder.used_headers();
    let mut outcome = Outcome {
        used_header: !headers.is_empty(),
        used_library: headers.iter().any(|header| header.contains("lib.h")),
        toolchain: case.toolchain,
        failed_on_both_sides,
        difference: None,
    };
    if !differences.is_empty() {
        outcome.difference = Some(format!(
            "seed {seed} ({:?}, {:?}): {}\n  with {:?}\n  kept in {}, with the commands in work/log",
            case.entry,
            case.toolchain,
            differences.join(", "),
            case.traits,
            root.keep().display()
        ));
    }
    outcome
}

impl Folder<'_> {
    fn write(&self) {
        for folder in ["plain", "ours"] {
            fs::create_dir_all(self.work.join(folder)).unwrap();
        }
        for (name, text) in &self.case.files {
            let path = self.work.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    /// Whether the command succeeded. Anything but that or a refusal fails the test.
    fn succeeds(&self, command: &mut Command) -> bool {
        let path = self.work.join("log");
        let mut log = fs::File::options()
            .append(true)
            .create(true)
            .open(&path)
            .unwrap();
        writeln!(log, "{command:?}").unwrap();
        // Strict floating point crashes clang for AMDGPU, and it then leaves files in TMPDIR.
        command.env("TMPDIR", &self.work);
        command
            .current_dir(&self.work)
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        let status = command
            .status()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(
            matches!(status.code(), Some(0 | 1)),
            "{status}:\n{}",
            String::from_utf8_lossy(&fs::read(path).unwrap())
        );
        status.success()
    }

    fn hipkiln(&self) -> Command {
        let mut hipkiln = command(binary());
        hipkiln
            .env("HIPKILN_CLANG", &self.clang)
            .env("HIPKILN_JOURNAL", self.work.join("journal"));
        hipkiln
            .env("HIPKILN_CACHE", self.cache)
            .env("HIPKILN_CACHE_SIZE", "1G");
        hipkiln
            .env("ROCM_PATH", &self.rocm)
            .envs(self.case.variables.clone());
        hipkiln
    }

    /// clang's arguments for one source. For `build`, they are the ones that it is documented to use.
    fn arguments(&self, module: &str, output: &str) -> Vec<String> {
        let rocm = self.rocm.display().to_string();
        let mut arguments = ["-x", "hip", "-c", "-O3", "-mcode-object-version=4"]
            .map(String::from)
            .to_vec();
        arguments.push(format!("--offload-arch={}", self.case.target));
        arguments.push(format!("--rocm-path={rocm}"));
        match self.case.entry {
            Entry::Build => arguments.extend(
                [
                    "--cuda-device-only",
                    "--no-gpu-bundle-output",
                    "-fuse-cuid=none",
                    "-Wno-unused-command-line-argument",
                ]
                .map(String::from),
            ),
            Entry::Launcher => arguments.push(format!("-cuid={module}")),
        }
        arguments.extend(["-isystem".into(), format!("{rocm}/include")]);
        arguments.extend(self.case.flags.iter().cloned());
        arguments.extend([format!("{module}.hip"), "-o".into(), output.into()]);
        arguments
    }

    /// The object, or nothing if the compile failed.
    fn compile(&self, mut compiler: Command, module: &str, side: &str) -> Option<Vec<u8>> {
        let output = format!("{side}/{module}.o");
        let succeeded = self.succeeds(compiler.args(self.arguments(module, &output)));
        succeeded.then(|| fs::read(self.work.join(output)).unwrap())
    }

    fn plain(&self, module: &str) -> Option<Vec<u8>> {
        self.compile(command(&self.clang), module, "plain")
    }

    fn launch(&self, module: &str) -> Option<Vec<u8>> {
        let mut launcher = self.hipkiln();
        launcher.arg("cc").arg(&self.clang);
        self.compile(launcher, module, "ours")
    }

    fn build(&self) -> Vec<Option<Vec<u8>>> {
        let Case { target, flags, .. } = self.case;
        let mut build = self.hipkiln();
        build.args(["build", "-j1", "-k", "-o", "ours", "-t", target]);
        build
            .args(MODULES.iter().map(|module| format!("{module}.hip")))
            .arg("--")
            .args(flags);
        let succeeded = self.succeeds(&mut build);

        let mut objects = Vec::new();
        for module in MODULES {
            let file = format!("ours/{module}/{}.co", target.replace(':', "-"));
            objects.push(fs::read(self.work.join(file)).ok());
        }
        let is_whole = objects.iter().all(Option::is_some);
        assert_eq!(
            succeeded,
            is_whole,
            "the status belies the files in {}",
            self.work.display()
        );
        objects
    }

    fn used_headers(&self) -> Vec<String> {
        let journal = fs::read_to_string(self.work.join("journal")).unwrap_or_default();
        let mut headers = Vec::new();
        for line in journal.lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            headers.extend(line["job"]["header"].as_str().map(String::from));
        }
        headers
    }
}

//! Looks at all that a build needs, and tries one.

use std::path::Path;
use std::process::Command;

use hipkiln_jobs::{MemoryGrant, Pool, format_size};
use hipkiln_object::Target;
use serde::Serialize;

use crate::host::compiler::host_compiler;
use crate::request::builder::Build;
use crate::run::setup::{Mode, Setup};
use hipkiln_engine::base::paths::{current_dir, join, which};
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::targets;
use hipkiln_engine::clang::toolchain::Fault;
use hipkiln_engine::clang::toolchain::{Toolchain, llvm_version};
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::progress::Event;
use hipkiln_engine::store::cache::LocalState;

/// Parts that do not fit each other only fail on a barrier or a maths call.
const TRIAL: &str = "#include <hip/hip_runtime.h>\n\
                     extern \"C\" __global__ void trial(float *x) { __syncthreads(); *x = sinf(*x); }\n";

/// What [`Build::examine`] found out about one thing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The thing, such as `compiler`.
    pub part: &'static str,
    /// How it stands.
    pub health: Health,
    /// What was found, or else the cause and the cure.
    pub text: String,
}

/// How a part stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Health {
    /// It works.
    Ok,
    /// It is missing or odd, but this build would do without it.
    Note,
    /// It would make the build fail.
    Failed,
}

impl Finding {
    /// What was found, or else the error with the health `otherwise`.
    pub fn new(
        part: &'static str,
        found: std::result::Result<String, impl ToString>,
        otherwise: Health,
    ) -> Finding {
        match found {
            Ok(text) => Finding {
                part,
                health: Health::Ok,
                text,
            },
            Err(error) => Finding {
                part,
                health: otherwise,
                text: error.to_string(),
            },
        }
    }

    /// Turns the finding into a note that ends with the warning, if there is one.
    fn with_warning(self, warning: Option<String>) -> Finding {
        let Some(warning) = warning else { return self };
        Finding {
            health: Health::Note,
            text: format!("{}; {warning}", self.text),
            ..self
        }
    }
}

impl Build {
    /// Describes the toolchain, targets, limits and cache that this build would use.
    ///
    /// It also compiles and links a module `trial` into `out`, without the cache.
    pub fn examine(&self, out: impl AsRef<Path>, try_line: TryLine) -> Result<Vec<Finding>> {
        let (variables, dir) = (Variables::of_process(), current_dir()?);
        let named = self.named_targets();
        let trial = match &named {
            Ok(Some((targets, _))) => targets.clone(),
            _ => stand_in_targets(),
        };
        let mut findings = toolchain(&variables, &dir, &trial);
        findings.push(match named.transpose() {
            Some(named) => {
                let text = |(all, origin)| format!("{}, from {origin}", targets::join(all));
                Finding::new("targets", named.map(text), Health::Failed)
            }
            None => Finding::new("targets", Err(targets::none_named()), Health::Note),
        });
        findings.extend(self.grants(&variables));
        findings.push(self.cache_finding());
        if findings
            .iter()
            .all(|finding| finding.health != Health::Failed)
        {
            findings.push(Finding::new(
                "trial",
                self.trial(out.as_ref(), &trial),
                Health::Failed,
            ));
            findings.extend(launcher(&variables, &dir, out.as_ref(), &trial, try_line));
        }
        Ok(findings)
    }

    /// The canonical targets, and where they were named.
    fn named_targets(&self) -> Result<Option<(Vec<Target>, String)>> {
        let mut notes = Vec::new();
        let mut listen = |event: Event| {
            if let Event::Note(note) = event {
                notes.push(note.to_owned());
            }
        };
        let setup = Setup::new(self, Mode::Plan);
        let Some(list) = setup.request(&mut listen)?.list else {
            return Ok(None);
        };
        let toolchain = Toolchain::find(&setup.variables, &current_dir()?);
        let targets = setup.target_list(&list, toolchain, &mut listen)?;
        notes.insert(0, list.origin().into());
        Ok(Some((targets, notes.join("; "))))
    }

    fn grants(&self, variables: &Variables) -> Vec<Finding> {
        let pool = match variables
            .limits(self.limits)
            .and_then(|limits| Ok(Pool::new(limits)?))
        {
            Ok(pool) => pool,
            Err(error) => return vec![Finding::new("limits", Err(error), Health::Failed)],
        };
        let jobs = format!("{} at once, set by {}", pool.jobs(), pool.grant());
        let origin = match pool.memory_grant() {
            MemoryGrant::Asked if self.limits.memory.is_none() => "HIPKILN_MEMORY".into(),
            grant => grant.to_string(),
        };
        let memory = format!("{}, set by {origin}", format_size(pool.memory()));
        vec![
            Finding::new("jobs", pool.warning().map_or(Ok(jobs), Err), Health::Note),
            Finding {
                part: "memory",
                health: Health::Ok,
                text: memory,
            },
        ]
    }

    fn cache_finding(&self) -> Finding {
        let cache = match Setup::new(self, Mode::Plan).cache() {
            Ok(Ok(cache)) => cache,
            Ok(Err(why)) => {
                return Finding::new(
                    "cache",
                    Err(why.unwrap_or("it is switched off".into())),
                    Health::Note,
                );
            }
            Err(error) => return Finding::new("cache", Err(error), Health::Failed),
        };
        let stats = cache.stats();
        let (size, limit) = (format_size(stats.bytes), format_size(stats.limit_bytes));
        let text = format!("{}, {size} of {limit}", stats.folder);
        let found = if cache.is_writable() {
            Ok(text)
        } else {
            Err(text + "; it is read-only, so it gives hits but keeps nothing")
        };
        Finding::new("cache", found, Health::Note)
    }

    fn trial(&self, out: &Path, targets: &[Target]) -> Result<String> {
        let (source, targets) = (out.join("trial.hip"), targets::join(targets));
        std::fs::create_dir_all(out)
            .and_then(|()| std::fs::write(&source, TRIAL))
            .doing("write", &source)?;
        let mut build = Build {
            flags: self.flags.clone(),
            ..Build::new()
        };
        build
            .file(source)
            .targets(&targets)
            .use_cache(false)
            .report(out.join("report.json"));
        let mut errors = String::new();
        let built = build.run(out, &mut |event: Event| match event {
            Event::Message(message) if message.failed && errors.is_empty() => {
                let lines = message.text.lines().filter(|line| line.contains("error"));
                errors = lines.take(3).flat_map(|line| [line, "\n"]).collect();
            }
            _ => {}
        });
        built.map_err(|error| Error::Failed(format!("{errors}{error}")))?;
        Ok(format!("compiled and linked for {targets}"))
    }
}

/// What to try when no target is named: this machine's GPUs, or else a common one.
fn stand_in_targets() -> Vec<Target> {
    let native = Build::new()
        .targets("native")
        .target_list(&mut |_: Event| {});
    native.unwrap_or_else(|_| "gfx90a".parse().into_iter().collect())
}

fn toolchain(variables: &Variables, dir: &str, targets: &[Target]) -> Vec<Finding> {
    let Toolchain {
        clang,
        hip,
        bitcode,
        hip_warning,
        bitcode_warning,
    } = Toolchain::find(variables, dir);
    let needed = |by: fn(&Target) -> bool| match targets.iter().any(by) {
        true => Health::Failed,
        false => Health::Note,
    };
    // The first variable names the part itself, and the others a folder that may hold it.
    let describe = |path: &str, version: Option<String>, names: &[&str]| {
        let holds = |name: &&&str| {
            let folder = variables.get(name);
            folder.is_some_and(|f| **name == names[0] || Path::new(path).starts_with(join(dir, f)))
        };
        let origin = names
            .iter()
            .find(holds)
            .map_or("found".into(), |n| format!("named by {n}"));
        format!(
            "{path}: {} ({origin})",
            version.unwrap_or("version unknown".into())
        )
    };
    let prefixes = ["HIPKILN_CLANG", "HIP_CLANG_PATH", "ROCM_PATH", "HIP_PATH"];
    let program = |path: &str, names: &[&str]| {
        let version = first_line(path, &["--version"]).map_err(|cause| {
            Error::Toolchain(format!(
                "{cause}; repair it, or name another with {}",
                names[0]
            ))
        })?;
        Ok(describe(path, version, names))
    };
    let compiler = clang.clone().and_then(|clang| program(&clang, &prefixes));
    let linker = clang
        .ok()
        .filter(|_| compiler.is_ok())
        .map(|clang| linker(&clang, variables, dir));
    let headers = hip.map(|hip| {
        describe(
            &join(&hip, "include"),
            hip_version(&hip),
            &["HIP_PATH", "ROCM_PATH"],
        )
    });
    let libraries = bitcode.map(|folder| {
        let version = llvm_version(&join(&folder, "ocml.bc")).map(|v| format!("of LLVM {v}"));
        describe(
            &folder,
            version,
            &["HIP_DEVICE_LIB_PATH", "ROCM_PATH", "HIP_PATH"],
        )
    });
    let host = host_compiler(variables, &LocalState::default(), dir)
        .and_then(|words| program(&words[0], &["CXX"]));

    let for_amd = needed(|target| target.amd().is_some());
    let mut findings = vec![Finding::new(
        "compiler",
        compiler,
        needed(|t| *t != Target::Host),
    )];
    // A wrapper may know of a linker that it does not name, so the trial has the last word.
    findings.extend(linker.map(|linker| Finding::new("linker", linker, Health::Note)));
    findings.extend([
        Finding::new("HIP headers", headers, for_amd).with_warning(hip_warning),
        Finding::new("device libraries", libraries, for_amd).with_warning(bitcode_warning),
        Finding::new(
            "host compiler",
            host,
            needed(|target| *target == Target::Host),
        ),
    ]);
    findings
}

/// The lld that `clang` would run, and its version.
fn linker(clang: &str, variables: &Variables, dir: &str) -> std::result::Result<String, String> {
    let name = first_line(clang, &["-print-prog-name=lld"])
        .ok()
        .flatten()
        .unwrap_or("lld".into());
    let Some(lld) = which(&name, variables.path(), dir) else {
        return Err(Fault::NoLinker.cure(clang, &[], dir));
    };
    let version = first_line(&lld, &["-flavor", "gnu", "--version"])
        .map_err(|cause| format!("{cause}; install it again"))?;
    Ok(format!(
        "{lld}: {}",
        version.unwrap_or("version unknown".into())
    ))
}

/// The first line that a program prints, or else why it does not run.
fn first_line(program: &str, args: &[&str]) -> std::result::Result<Option<String>, String> {
    let first = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes)
            .lines()
            .next()
            .map(String::from)
    };
    let cause = match Command::new(program).args(args).output() {
        Ok(output) if output.status.success() => return Ok(first(&output.stdout)),
        Ok(output) => first(&output.stderr).unwrap_or(output.status.to_string()),
        // The file itself has been found, so what is missing is the program that must load it.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            "its interpreter or dynamic loader is missing".into()
        }
        Err(error) => error.to_string(),
    };
    Err(format!("{program} does not start: {cause}"))
}

/// Runs a compiler's line through the launcher. The error says why that would not take it.
type TryLine = fn(&[std::ffi::OsString]) -> std::result::Result<(), String>;

/// Whether `hipkiln cc` knows the steps of this compiler. If not, builds only lose its savings.
fn launcher(
    variables: &Variables,
    dir: &str,
    out: &Path,
    targets: &[Target],
    try_line: TryLine,
) -> Option<Finding> {
    let clang = Toolchain::find(variables, dir).clang.ok()?;
    let target = targets.iter().find(|target| target.amd().is_some())?;
    let source = out.join("launcher.hip");
    std::fs::write(&source, "__attribute__((device, used)) int trial;\n").ok()?;
    let words = [
        &clang,
        "-nogpuinc",
        "-nogpulib",
        &format!("--offload-arch={target}"),
        "-c",
        "-o",
    ];
    let files = [source.with_extension("o").into(), source.into()];
    let found = match try_line(&[&words.map(Into::into)[..], &files].concat()) {
        Ok(()) => Ok("`hipkiln cc` takes this compiler's lines".into()),
        Err(why) => Err(format!(
            "`hipkiln cc` would pass this compiler's lines through, and save nothing: {why}"
        )),
    };
    Some(Finding::new("launcher", found, Health::Note))
}

fn hip_version(prefix: &str) -> Option<String> {
    let text = std::fs::read_to_string(join(prefix, "include/hip/hip_version.h")).ok()?;
    let number = |part| {
        let start = format!("#define HIP_VERSION_{part} ");
        text.lines()
            .find_map(|line| line.strip_prefix(&start))
            .map(str::trim)
    };
    Some(format!(
        "HIP {}.{}.{}",
        number("MAJOR")?,
        number("MINOR")?,
        number("PATCH")?
    ))
}

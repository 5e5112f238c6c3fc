//! Leads the build systems below a run to `hipkiln cc`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::environment::{get, on_path};
use super::jobs::is_gpu_compile;
use crate::cc::other_cache::is_cache;
use crate::output::tell;
use crate::report::Saved;

/// A link matters if it has `-fgpu-rdc`: it then generates the device code, for the targets it names.
const CMAKE_LAUNCHERS: [&str; 4] = [
    "CMAKE_HIP_COMPILER_LAUNCHER",
    "CMAKE_CXX_COMPILER_LAUNCHER",
    "CMAKE_HIP_LINKER_LAUNCHER",
    "CMAKE_CXX_LINKER_LAUNCHER",
];

/// A ccache or sccache that the user has named stays, behind the launcher.
pub fn offer_to_cmake(command: &mut Command, exe: &Path) {
    for variable in CMAKE_LAUNCHERS {
        let mut launcher = exe.as_os_str().to_owned();
        launcher.push(";cc");
        if let Some(own) = env::var_os(variable) {
            let text = own.to_string_lossy();
            let words: Vec<&str> = text.split(';').collect();
            if !is_cache(words[0].as_ref()) {
                // Set and empty is how a user asks for no launcher.
                if !own.is_empty() && !words.contains(&"cc") {
                    tell(format_args!(
                        "hipkiln: {variable} is `{text}`, so its lines do not go through \
                         `hipkiln cc`; unset it if they should"
                    ));
                }
                continue;
            }
            launcher.push(";");
            launcher.push(own);
        }
        command.env(variable, launcher);
    }
}

/// `torch.utils.cpp_extension` runs `PYTORCH_NVCC` in place of its own hipcc. It would also run it
/// in place of nvcc, so this is only for a build that is known to be for AMD GPUs.
pub fn offer_to_pytorch(command: &mut Command, exe: &Path) {
    let compiler = match env::var_os("PYTORCH_NVCC") {
        None => hipcc().as_deref().and_then(ninja_word),
        Some(own) => {
            let own = own.into_string().ok();
            own.filter(|line| line.split(' ').next().is_some_and(|first| is_cache(first.as_ref())))
        }
    };
    if let (Some(exe), Some(compiler)) = (ninja_word(exe), compiler) {
        command.env("PYTORCH_NVCC", format!("{exe} cc {compiler}"));
    }
}

/// What to say if the project's cache had the place of the launcher, which then saw no compile.
pub fn displaced(saved: &Saved) -> Option<String> {
    let cache =
        &saved.outside.programs.iter().find(|program| is_cache(program.name.as_ref()))?.name;
    let mut compiles = saved.report.jobs.iter().filter(|job| is_gpu_compile(job));
    let none_was_taken = compiles.next()?.sampled && compiles.all(|job| job.sampled);
    none_was_taken.then(|| {
        format!(
            "{cache} ran, and hipkiln took no HIP compile. To use both, put `hipkiln cc` before it, \
             as in '-DCMAKE_HIP_COMPILER_LAUNCHER=hipkiln;cc;{cache}', and likewise for CXX"
        )
    })
}

/// The hipcc of the ROCm that PyTorch would choose.
fn hipcc() -> Option<PathBuf> {
    let hipcc = match get("ROCM_HOME").or(get("ROCM_PATH")) {
        Some(root) => Path::new(&root).join("bin/hipcc"),
        None => on_path("hipcc").unwrap_or("/opt/rocm/bin/hipcc".into()),
    };
    std::path::absolute(hipcc).ok().filter(|hipcc| hipcc.is_file())
}

/// A path as one word of a command that first Ninja reads, and then a shell.
fn ninja_word(path: &Path) -> Option<String> {
    let text = path.to_str()?;
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c)) {
        return Some(text.into());
    }
    Some(format!("'{}'", text.replace('\'', r"'\''").replace('$', "$$")))
}

#[cfg(test)]
mod tests {
    use hipkiln_build::{Job, Report};

    use crate::report::{Outside, Program, Saved};

    #[test]
    fn a_cache_is_blamed_only_when_the_launcher_took_nothing() {
        let is_blamed = |program: &str, sampled: &[bool]| {
            let mut saved = Saved { report: Report::default(), outside: Outside::default() };
            saved.outside.programs.push(Program { name: program.into(), ..Program::default() });
            for &sampled in sampled {
                let mut job = Job::default();
                (job.kind, job.target, job.sampled) = ("compile".into(), "gfx90a".into(), sampled);
                saved.report.jobs.push(job);
            }
            super::displaced(&saved).is_some()
        };
        assert!(is_blamed("ccache", &[true, true]));
        assert!(!is_blamed("ccache", &[true, false]));
        assert!(!is_blamed("ccache", &[]) && !is_blamed("make", &[true]));
    }
}

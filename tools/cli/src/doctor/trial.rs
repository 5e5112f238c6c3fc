//! Compiles a small kernel, as a build would and as `hipkiln cc` would.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use hipkiln_build::{Build, Event, Target};
use hipkiln_engine::clang::targets::join;
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::error::Doing;

use super::finding::{Finding, Health};

/// What [`build`] leaves in its folder for AMD targets.
pub const BUNDLE: &str = "trial.hipfb";

/// Parts that do not fit each other only fail on a barrier or a maths call.
const SOURCE: &str = "#include <hip/hip_runtime.h>\n\
    extern \"C\" __global__ void trial(float *x) { __syncthreads(); *x = sinf(*x); }\n";

/// What to try when no target is named: this machine's GPUs, or else a common one.
pub fn default_targets() -> Vec<Target> {
    match Build::new()
        .targets("native")
        .target_list(&mut |_: Event| {})
    {
        Ok(gpus) => gpus,
        Err(_) => vec!["gfx90a".parse().expect("it is a target")],
    }
}

/// Compiles and links the trial into `out`, with the flags that `build` has and without the cache.
pub fn build(mut build: Build, targets: &[Target], out: &Path) -> Finding {
    let source = out.join("trial.hip");
    if let Err(error) = fs::write(&source, SOURCE).doing("write", &source) {
        return Finding::new("trial", Health::Failed, error);
    }
    let targets = join(targets);
    build.file(source).targets(&targets).use_cache(false);
    // The report that the user's variable names is not to be replaced.
    build.report(out.join("report.json"));

    let mut errors = String::new();
    let result = build.run(out, &mut |event: Event| match event {
        Event::Message(message) if message.failed && errors.is_empty() => {
            let lines = message.text.lines().filter(|line| line.contains("error"));
            for line in lines.take(3) {
                errors += &format!("{line}\n");
            }
        }
        _ => {}
    });
    match result {
        Ok(_) => Finding::new(
            "trial",
            Health::Ok,
            format!("compiled and linked for {targets}"),
        ),
        Err(error) => Finding::new("trial", Health::Failed, format!("{errors}{error}")),
    }
}

/// Whether `hipkiln cc` knows the steps of this compiler. If not, builds only lose its savings.
pub fn launcher(toolchain: &Toolchain, targets: &[Target], out: &Path) -> Option<Finding> {
    let clang = toolchain.clang.as_ref().ok()?;
    let target = targets.iter().find_map(|target| target.amd())?;
    let source = out.join("launcher.hip");
    fs::write(&source, "__attribute__((device, used)) int trial;\n").ok()?;

    let arch = format!("--offload-arch={target}");
    let words = [clang, "-nogpuinc", "-nogpulib", &arch, "-c", "-o"];
    let mut line = Vec::from(words.map(OsString::from));
    line.push(source.with_extension("o").into());
    line.push(source.into());
    let found = match hipkiln_launcher::try_line(&line) {
        Ok(()) => Ok("`hipkiln cc` takes this compiler's lines".into()),
        Err(why) => Err(format!(
            "`hipkiln cc` would pass this compiler's lines through, and save nothing: {why}"
        )),
    };
    Some(Finding::of("launcher", found, Health::Note))
}

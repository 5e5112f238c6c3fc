//! Leads the build systems below a run to `hipkiln cc`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::environment::get;

pub const CMAKE_COMPILES: [&str; 2] =
    ["CMAKE_HIP_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER"];
pub const CMAKE_LINKS: [&str; 2] = ["CMAKE_HIP_LINKER_LAUNCHER", "CMAKE_CXX_LINKER_LAUNCHER"];

pub fn offer_to_cmake(command: &mut Command, exe: &Path, variables: [&str; 2]) {
    let mut launcher = exe.as_os_str().to_owned();
    launcher.push(";cc");
    for variable in variables {
        // Set and empty is how a user asks for no launcher.
        if env::var_os(variable).is_none() {
            command.env(variable, &launcher);
        }
    }
}

/// `torch.utils.cpp_extension` runs `PYTORCH_NVCC` in place of its own hipcc. It would also run it
/// in place of nvcc, so this is only for a build that is known to be for AMD GPUs.
pub fn offer_to_pytorch(command: &mut Command, exe: &Path) {
    if env::var_os("PYTORCH_NVCC").is_some() {
        return;
    }
    if let (Some(exe), Some(hipcc)) = (ninja_word(exe), hipcc().as_deref().and_then(ninja_word)) {
        command.env("PYTORCH_NVCC", format!("{exe} cc {hipcc}"));
    }
}

/// The hipcc of the ROCm that PyTorch would choose.
fn hipcc() -> Option<PathBuf> {
    let hipcc = match get("ROCM_HOME").or(get("ROCM_PATH")) {
        Some(root) => Path::new(&root).join("bin/hipcc"),
        None => on_path("hipcc").unwrap_or("/opt/rocm/bin/hipcc".into()),
    };
    std::path::absolute(hipcc).ok().filter(|hipcc| hipcc.is_file())
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&get("PATH")?).map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// A path as one word of a command that first Ninja reads, and then a shell.
fn ninja_word(path: &Path) -> Option<String> {
    let text = path.to_str()?;
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c)) {
        return Some(text.into());
    }
    Some(format!("'{}'", text.replace('\'', r"'\''").replace('$', "$$")))
}

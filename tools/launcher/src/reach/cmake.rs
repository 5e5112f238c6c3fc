//! Leads CMake to `hipkiln cc`.

use std::env;
use std::path::Path;
use std::process::Command;

use crate::other_cache::is_cache;
use hipkiln_io::output::tell;

/// A link matters if it has `-fgpu-rdc`: it then generates the device code, for the targets it names.
const FOR_HIP: [&str; 2] = ["CMAKE_HIP_COMPILER_LAUNCHER", "CMAKE_HIP_LINKER_LAUNCHER"];

/// Projects act on these, also if they have no HIP at all. Kokkos refuses a launcher, and its script
/// redirects only a line that starts with the C++ compiler.
const FOR_CXX: [&str; 2] = ["CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CXX_LINKER_LAUNCHER"];

/// A ccache or sccache that the user has named stays, behind the launcher. Otherwise C++ gets a
/// launcher only if the user has switched interception off.
pub fn offer_to_cmake(command: &mut Command, exe: &Path, intercepts: bool) {
    for variable in FOR_HIP.into_iter().chain(FOR_CXX) {
        let mut launcher = exe.as_os_str().to_owned();
        launcher.push(";cc");
        if let Some(own) = env::var_os(variable) {
            let text = own.to_string_lossy();
            let words: Vec<&str> = text.split(';').collect();
            if !is_cache(words[0].as_ref()) {
                // Set and empty is how a user asks for no launcher.
                if !intercepts && !own.is_empty() && !words.contains(&"cc") {
                    tell(format_args!(
                        "hipkiln: {variable} is `{text}`, so its lines do not go through \
                         `hipkiln cc`; unset it if they should"
                    ));
                }
                continue;
            }
            launcher.push(";");
            launcher.push(own);
        } else if intercepts && FOR_CXX.contains(&variable) {
            continue;
        }
        command.env(variable, launcher);
    }
}

//! Leads CMake to `hipkiln cc`.

use std::env;
use std::path::Path;
use std::process::Command;

use hipkiln_io::output::tell;

use crate::other_cache::is_cache;

/// A link matters if it has `-fgpu-rdc`: it then generates the device code for its targets.
const FOR_HIP: [&str; 2] = ["CMAKE_HIP_COMPILER_LAUNCHER", "CMAKE_HIP_LINKER_LAUNCHER"];

/// Projects act on these, also if they have no HIP at all. Kokkos refuses a launcher, and its
/// script redirects only a line that starts with the C++ compiler.
const FOR_CXX: [&str; 2] = ["CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CXX_LINKER_LAUNCHER"];

/// A ccache or sccache that the user has named stays, behind the launcher. Otherwise C++ gets a
/// launcher only if the user has switched interception off.
pub(super) fn offer(command: &mut Command, exe: &Path, intercepts: bool) {
    for variable in FOR_HIP.into_iter().chain(FOR_CXX) {
        let mut launcher = exe.as_os_str().to_owned();
        launcher.push(";cc");
        let Some(users) = env::var_os(variable) else {
            if !intercepts || FOR_HIP.contains(&variable) {
                command.env(variable, launcher);
            }
            continue;
        };
        let text = users.to_string_lossy();
        let words: Vec<&str> = text.split(';').collect();
        // Set and empty is how a user asks for no launcher.
        let is_another_launcher = !users.is_empty() && !words.contains(&"cc");
        if is_cache(words[0].as_ref()) {
            launcher.push(";");
            launcher.push(&users);
            command.env(variable, launcher);
        } else if is_another_launcher && !intercepts {
            tell(format_args!(
                "hipkiln: {variable} is `{text}`, so its lines do not go through `hipkiln cc`; \
                 unset it if they should"
            ));
        }
    }
}

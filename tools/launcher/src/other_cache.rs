//! A project's own ccache or sccache, which keeps every line that hipkiln does not take.
//!
//! It stands either behind the launcher, as in `hipkiln cc ccache c++`, or before it, as CMake's
//! `RULE_LAUNCH_COMPILE` puts it. There it takes hipkiln for the compiler, cannot cache a line with
//! so many inputs, and runs it unchanged. The launcher then calls it again with the real compiler.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Set for a cache that a launcher has called again, so that the two cannot call each other for ever.
const CALLED_AGAIN: &str = "HIPKILN_CALLED_CACHE";

pub fn is_cache(program: &OsStr) -> bool {
    Path::new(program)
        .file_name()
        .is_some_and(|name| name == "ccache" || name == "sccache")
}

/// The caches at the start of a line, with ccache's `KEY=VALUE` settings, and the rest of it.
pub fn split(command: &[OsString]) -> (&[OsString], &[OsString]) {
    let is_setting = |word: &OsStr| {
        let key = word
            .as_bytes()
            .split(|&byte| byte == b'=')
            .next()
            .unwrap_or_default();
        key.len() < word.len() && !key.contains(&b'/') && !key.starts_with(b"-")
    };
    let compiler = command
        .iter()
        .position(|word| !is_cache(word) && !is_setting(word));
    match compiler {
        Some(at) if is_cache(&command[0]) && !command[at].as_bytes().starts_with(b"-") => {
            command.split_at(at)
        }
        _ => (&[], command),
    }
}

/// The command that runs a compiler's `line` through the project's cache, if it has one.
pub fn command(given: &[OsString], line: &[OsString]) -> Command {
    let before = if env::var_os(CALLED_AGAIN).is_none() {
        cache_before(line)
    } else {
        None
    };
    let mut words: Vec<&OsStr> = given.iter().chain(line).map(OsString::as_os_str).collect();
    if let (Some(cache), []) = (&before, given) {
        words.insert(0, cache.as_os_str());
    }
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    if let Some(cache) = &before {
        command.env(CALLED_AGAIN, "1");
        if cache.ends_with("ccache") {
            command.env_remove("CCACHE_DISABLE");
        }
    }
    command
}

/// The cache that stood before this launcher on the build's line.
fn cache_before(line: &[OsString]) -> Option<PathBuf> {
    let parent = parent_program()?;
    if parent.ends_with("sccache") {
        // Its server, whose line is another, runs only what it has already failed to find.
        return (of_parent("cmdline")?.get(2)? == b"cc").then_some(parent);
    }
    // ccache replaces itself with the launcher. Its only trace is this variable, which it sets for
    // whatever it runs, and which a user who meant it would have given to the parent as well.
    env::var_os("CCACHE_DISABLE")?;
    let is_users = of_parent("environ")?
        .iter()
        .any(|entry| entry.starts_with(b"CCACHE_DISABLE="));
    let is_cmakes = line
        .iter()
        .any(|word| word.to_string_lossy().contains("CMakeFiles/"));
    if is_users || !is_cmakes || parent.ends_with("ccache") {
        return None;
    }
    let found = hipkiln_io::environment::on_path("ccache");
    if found.is_none() {
        hipkiln_io::output::tell(
            "hipkiln: this line is not cached, as its ccache is not on PATH; add it",
        );
    }
    found
}

/// sccache refuses a compiler that cannot preprocess its trial source, so the system's does that.
/// This returns only if that was not asked for, or if there is no such compiler.
pub fn answer_sccache() {
    let args: Vec<OsString> = env::args_os().skip(1).take(3).collect();
    let is_trial = matches!(&args[..], [option, _] if option == "-E");
    if is_trial && parent_program().is_some_and(|parent| parent.ends_with("sccache")) {
        for compiler in ["cc", "gcc", "clang"] {
            let _ = Command::new(compiler).args(&args).exec();
        }
    }
}

fn parent_program() -> Option<PathBuf> {
    fs::read_link(format!("/proc/{}/exe", parent_id())).ok()
}

fn of_parent(list: &str) -> Option<Vec<Vec<u8>>> {
    let bytes = fs::read(format!("/proc/{}/{list}", parent_id())).ok()?;
    Some(bytes.split(|&byte| byte == 0).map(Vec::from).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_compiler_is_found_behind_caches_and_their_settings() {
        for (line, compiler_at) in [
            ("clang++ -c ccache", 0),
            ("/usr/bin/ccache clang++ -DA=1", 1),
            ("ccache base_dir=/a sccache /opt/a=b/clang++ -c", 3),
            ("ccache --show-stats x", 0),
            ("sccache", 0),
        ] {
            let words: Vec<_> = line.split(' ').map(Into::into).collect();
            assert_eq!(super::split(&words).0.len(), compiler_at, "{line}");
        }
    }
}

//! A project's own ccache or sccache, which keeps every line that hipkiln does not take.
//!
//! It stands either behind the launcher, as in `hipkiln cc ccache c++`, or before it, as CMake's
//! `RULE_LAUNCH_COMPILE` puts it. There it takes hipkiln for the compiler, cannot cache a line with
//! so many inputs, and runs it unchanged. The launcher then calls it again with the real compiler.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipkiln_io::environment::on_path;
use hipkiln_io::output::tell;

use crate::ancestors::Ancestor;

/// Set for a cache that a launcher has called again, lest the two call each other for ever.
const CALLED_AGAIN: &str = "HIPKILN_CALLED_CACHE";

/// Compiler caches, which store what their compiler makes under the line that they were given.
const STORING: [&str; 3] = ["ccache", "sccache", "buildcache"];

/// Whether a program is ccache or sccache.
pub fn is_cache(program: &OsStr) -> bool {
    let name = Path::new(program).file_name().unwrap_or_default();
    name == "ccache" || name == "sccache"
}

/// The caches at the start of a line, with ccache's `KEY=VALUE` settings, and the rest of it.
pub(crate) fn split(command: &[OsString]) -> (&[OsString], &[OsString]) {
    if !command.first().is_some_and(|first| is_cache(first)) {
        return (&[], command);
    }
    let mut words = command.iter();
    match words.position(|word| !is_cache(word) && !is_setting(word)) {
        Some(at) if !command[at].as_bytes().starts_with(b"-") => command.split_at(at),
        // The line is for the cache itself, as `ccache --show-stats` is.
        _ => (&[], command),
    }
}

fn is_setting(word: &OsStr) -> bool {
    let text = word.to_string_lossy();
    let Some((key, _)) = text.split_once('=') else {
        return false;
    };
    !key.contains('/') && !key.starts_with('-')
}

/// Whether [`command`] would go through a cache.
pub(crate) fn is_at_hand(behind: &[OsString], line: &[OsString]) -> bool {
    !behind.is_empty() || cache_before(line).is_some_and(|cache| cache.is_ok())
}

/// The command that runs a compiler's `line` through the project's cache, if it has one. `behind`
/// are the caches that were named behind the launcher.
pub(crate) fn command(behind: &[OsString], line: &[OsString]) -> Command {
    let before = match cache_before(line) {
        Some(Ok(cache)) => Some(cache),
        Some(Err(NotOnPath)) => {
            tell("hipkiln: this line is not cached, as its ccache is not on PATH; add it");
            None
        }
        None => None,
    };
    let mut words = behind.to_vec();
    if behind.is_empty() {
        words.extend(before.clone().map(OsString::from));
    }
    words.extend_from_slice(line);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    if let Some(cache) = before {
        command.env(CALLED_AGAIN, "1");
        if cache.ends_with("ccache") {
            command.env_remove("CCACHE_DISABLE");
        }
    }
    command
}

/// ccache has left no trace of its path, and cannot be found.
struct NotOnPath;

/// The cache that stood before this launcher on the build's line, unless it was called again.
fn cache_before(line: &[OsString]) -> Option<Result<PathBuf, NotOnPath>> {
    if env::var_os(CALLED_AGAIN).is_some() {
        return None;
    }
    let parent = Ancestor::parent();
    let program = parent.program()?;
    if program.ends_with("sccache") {
        // Its server, whose line is another, runs only what it has already failed to find.
        return was_given_launcher(parent).then_some(Ok(program));
    }
    if program.ends_with("ccache") || !has_replaced_ccache(parent, line) {
        return None;
    }
    Some(on_path("ccache").ok_or(NotOnPath))
}

/// ccache replaces itself with the launcher. Its only trace is a variable, which it sets for
/// whatever it runs, and which a user who meant it would have given to the parent as well.
fn has_replaced_ccache(parent: Ancestor, line: &[OsString]) -> bool {
    if env::var_os("CCACHE_DISABLE").is_none() {
        return false;
    }
    let Some(parents_variables) = parent.variables() else {
        return false;
    };
    let mut settings = parents_variables.iter();
    if settings.any(|setting| setting.starts_with(b"CCACHE_DISABLE=")) {
        return false;
    }
    // It is CMake that puts a cache before a launcher.
    let mut words = line.iter();
    words.any(|word| word.to_string_lossy().contains("CMakeFiles/"))
}

/// Whether a cache's line is `CACHE hipkiln cc ...`.
fn was_given_launcher(cache: Ancestor) -> bool {
    let arguments = cache.arguments().unwrap_or_default();
    arguments.get(2).is_some_and(|word| word == b"cc")
}

/// The name of a compiler cache that is waiting to store this process's output.
pub(crate) fn storing_above() -> Option<&'static str> {
    for ancestor in Ancestor::all() {
        let Some(program) = ancestor.program() else {
            continue;
        };
        let Some(cache) = STORING.into_iter().find(|cache| program.ends_with(cache)) else {
            continue;
        };
        // sccache's client runs `hipkiln cc` itself, having found that it cannot cache that line.
        if cache != "sccache" || !was_given_launcher(ancestor) {
            return Some(cache);
        }
    }
    None
}

/// sccache refuses a compiler that cannot preprocess its trial source, so the system's does that.
/// This returns only if that was not asked for, or if there is no such compiler.
pub fn answer_sccache() {
    let args: Vec<OsString> = env::args_os().skip(1).take(3).collect();
    if args.len() != 2 || args[0] != "-E" {
        return;
    }
    let parent = Ancestor::parent().program().unwrap_or_default();
    if parent.ends_with("sccache") {
        for compiler in ["cc", "gcc", "clang"] {
            let _ = Command::new(compiler).args(&args).exec();
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_compiler_is_found_behind_caches_with_their_settings() {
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

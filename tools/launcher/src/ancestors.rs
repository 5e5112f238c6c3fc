//! The processes above this one.

use std::fs;
use std::os::unix::process::parent_id;

/// Compiler caches, which store what their compiler makes under the line that they were given.
const CACHES: [&str; 3] = ["ccache", "sccache", "buildcache"];

/// Their ids, the nearest first.
pub(crate) fn ids() -> impl Iterator<Item = u32> {
    std::iter::successors(Some(parent_id()), |id| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim()
            .parse()
            .ok()
    })
}

/// The name of a compiler cache that is waiting to store this process's output.
pub(crate) fn storing_cache() -> Option<&'static str> {
    for id in ids() {
        let Ok(program) = fs::read_link(format!("/proc/{id}/exe")) else {
            continue;
        };
        let Some(cache) = CACHES.into_iter().find(|cache| program.ends_with(cache)) else {
            continue;
        };
        // sccache's client runs `hipkiln cc` itself, having found that it cannot cache that line.
        let line = fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
        if cache != "sccache" || line.split(|&byte| byte == 0).nth(2) != Some(b"cc") {
            return Some(cache);
        }
    }
    None
}

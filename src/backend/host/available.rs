//! How much of the system's memory is left.
//!
//! It reads its few numbers itself, since a crate for `/proc` would become part of every program
//! that launches a kernel.

use std::fs;
use std::path::Path;

/// What this process can still take before it is killed or refused, as far as Linux says.
pub(crate) fn available_memory() -> u64 {
    let mut limits = left_in_cgroups();
    limits.extend(kilobytes("/proc/meminfo", "MemAvailable:"));
    limits.extend(left_of_address_space());
    limits.into_iter().min().unwrap_or(u64::MAX)
}

fn left_of_address_space() -> Option<u64> {
    let most = number("/proc/self/limits", "Max address space")?;
    let used = kilobytes("/proc/self/status", "VmSize:").unwrap_or(0);
    Some(most.saturating_sub(used))
}

/// For this process's cgroup and each one above it, if it has a limit.
fn left_in_cgroups() -> Vec<u64> {
    let root = Path::new("/sys/fs/cgroup");
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let name = memberships.lines().find_map(|it| it.strip_prefix("0::/"));
    let ours = root.join(name.unwrap_or(""));
    let mut left = Vec::new();
    for group in ours.ancestors().take_while(|it| it.starts_with(root)) {
        left.extend(left_in_cgroup(group));
    }
    left
}

fn left_in_cgroup(group: &Path) -> Option<u64> {
    let most = number(group.join("memory.max"), "")?;
    let used = number(group.join("memory.stat"), "anon ")?;
    Some(most.saturating_sub(used))
}

/// A number of kilobytes in a file, as bytes.
fn kilobytes(path: &str, key: &str) -> Option<u64> {
    Some(number(path, key)? << 10)
}

/// The number that follows `key` at the start of a line.
fn number(path: impl AsRef<Path>, key: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

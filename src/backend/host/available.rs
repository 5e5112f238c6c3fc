//! How much of the system's memory is left.

use std::fs;
use std::path::Path;

/// What this process can still take before it is killed or refused, as far as Linux says.
pub(crate) fn available_memory() -> u64 {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let number = |path: &Path, key: &str| -> Option<u64> {
        read(path).lines().find_map(|it| {
            it.strip_prefix(key)?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        })
    };
    let kilobytes = |path: &str, key| Some(number(path.as_ref(), key)? << 10);
    let machine = kilobytes("/proc/meminfo", "MemAvailable:");
    let address_space = number("/proc/self/limits".as_ref(), "Max address space")
        .map(|most| most.saturating_sub(kilobytes("/proc/self/status", "VmSize:").unwrap_or(0)));

    let (groups, root) = (
        read("/proc/self/cgroup".as_ref()),
        Path::new("/sys/fs/cgroup"),
    );
    let group = root.join(
        groups
            .lines()
            .find_map(|it| it.strip_prefix("0::/"))
            .unwrap_or(""),
    );
    let groups = group
        .ancestors()
        .take_while(|group| group.starts_with(root))
        .map(|group| {
            let most = number(&group.join("memory.max"), "")?;
            Some(most.saturating_sub(number(&group.join("memory.stat"), "anon ")?))
        });
    groups
        .chain([machine, address_space])
        .flatten()
        .min()
        .unwrap_or(u64::MAX)
}

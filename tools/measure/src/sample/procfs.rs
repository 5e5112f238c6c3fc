//! What `/proc` says of a process.
//!
//! procfs-core parses the files. They are listed and opened here, as the crate procfs keeps a
//! descriptor for each process that it lists, which makes a listing cost six times as much.

use std::fs::{self, File};
use std::io::Read;

use procfs_core::process::Io;
use procfs_core::{FromRead, LoadAverage};

/// What the sampler needs of a process's `stat`, in seconds and bytes.
#[derive(Default)]
pub struct Stat {
    /// The kernel's short name.
    pub name: String,
    /// Whether it is on a core, or waiting for one.
    pub runnable: bool,
    pub parent: i32,
    /// Page faults of any kind.
    pub faults: u64,
    pub major_faults: u64,
    pub reaped_major_faults: u64,
    pub cpu_seconds: f64,
    pub system_seconds: f64,
    /// The CPU time of the descendants that it has waited for.
    pub reaped_seconds: f64,
    pub rss_bytes: u64,
    /// Tells it from an earlier process with the same id.
    pub started: u64,
    /// Where its arguments lie: an `exec` moves them, and a zombie has none.
    pub arguments_at: u64,
}

impl From<procfs_core::process::Stat> for Stat {
    fn from(stat: procfs_core::process::Stat) -> Stat {
        let ticks_a_second = rustix::param::clock_ticks_per_second() as f64;
        Stat {
            name: stat.comm,
            runnable: stat.state == 'R',
            parent: stat.ppid,
            faults: stat.minflt + stat.majflt,
            major_faults: stat.majflt,
            reaped_major_faults: stat.cmajflt,
            cpu_seconds: (stat.utime + stat.stime) as f64 / ticks_a_second,
            system_seconds: stat.stime as f64 / ticks_a_second,
            reaped_seconds: (stat.cutime + stat.cstime) as f64 / ticks_a_second,
            rss_bytes: stat.rss * rustix::param::page_size() as u64,
            started: stat.starttime,
            arguments_at: stat.arg_start.unwrap_or(0),
        }
    }
}

/// The id of every process.
pub fn ids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The id that the kernel gave out last. While it stands, no process has been made.
pub fn newest_id() -> Option<i32> {
    let load: LoadAverage = read("/proc/loadavg")?;
    Some(load.latest_pid as i32)
}

pub fn stat(pid: i32) -> Option<Stat> {
    let stat: procfs_core::process::Stat = read(&format!("/proc/{pid}/stat"))?;
    Some(stat.into())
}

/// The bytes that it has read and written.
pub fn bytes_moved(pid: i32) -> Option<u64> {
    let io: Io = read(&format!("/proc/{pid}/io"))?;
    Some(io.rchar + io.wchar)
}

/// These files are short and come whole, so one read is enough. Reading on to the end, as
/// `from_file` does, would add a fifth to the cost of a sample.
fn read<T: FromRead>(path: &str) -> Option<T> {
    let mut buffer = [0; 1200];
    let length = File::open(path).ok()?.read(&mut buffer).ok()?;
    T::from_read(&buffer[..length]).ok()
}

pub fn arguments(pid: i32) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    text.split_terminator('\0').map(String::from).collect()
}

/// The package that its variables name.
pub fn package(pid: i32) -> Option<String> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let package = hipkiln_engine::package_of(|name: &str| variable(&environment, name))?;
    Some(package.into())
}

/// An empty variable counts as unset.
fn variable<'a>(environment: &'a [u8], name: &str) -> Option<&'a str> {
    let mut entries = environment.split(|&byte| byte == 0);
    let value = entries.find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    if value.is_empty() {
        return None;
    }
    std::str::from_utf8(value).ok()
}

/// Its working folder.
pub fn folder(pid: i32) -> Option<String> {
    let folder = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
    Some(folder.to_string_lossy().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let fields: String = (4..53).map(|field| format!(" {field}")).collect();
        let text = format!("1 (a) S (b) R{fields}\n");
        let stat = Stat::from(procfs_core::process::Stat::from_read(text.as_bytes()).unwrap());
        assert_eq!(
            (&*stat.name, stat.runnable, stat.parent),
            ("a) S (b", true, 4)
        );
        assert_eq!(
            (stat.major_faults, stat.started, stat.arguments_at),
            (12, 22, 48)
        );
    }
}

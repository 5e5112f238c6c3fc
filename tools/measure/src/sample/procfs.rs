//! What `/proc` says of a process.

use std::fs::{self, File};
use std::io::Read;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stat {
    /// The kernel's short name.
    pub name: String,
    /// On a core, or waiting for one.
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

/// The id of every process.
pub fn ids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The id that the kernel gave out last. While it stands, no process has been made.
pub fn newest_id() -> Option<i32> {
    read("/proc/loadavg", |text| {
        text.split_ascii_whitespace().last()?.parse().ok()
    })
}

pub fn stat(pid: i32) -> Option<Stat> {
    read(&format!("/proc/{pid}/stat"), parse_stat)
}

pub fn arguments(pid: i32) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .split_terminator('\0')
        .map(Into::into)
        .collect()
}

/// The package that its variables name.
pub fn package(pid: i32) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let get = |name: &str| {
        let mut entries = bytes.split(|&byte| byte == 0);
        let value = entries.find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        std::str::from_utf8(value)
            .ok()
            .filter(|value| !value.is_empty())
    };
    hipkiln_engine::package_of(get).map(Into::into)
}

pub fn folder(pid: i32) -> Option<String> {
    Some(
        fs::read_link(format!("/proc/{pid}/cwd"))
            .ok()?
            .to_string_lossy()
            .into(),
    )
}

/// The bytes that it has read and written.
pub fn bytes_moved(pid: i32) -> Option<u64> {
    read(&format!("/proc/{pid}/io"), |text| {
        text.lines()
            .take(2)
            .map(|line| line.split_once(' ')?.1.parse::<u64>().ok())
            .sum()
    })
}

/// These files are short and come whole, so one read is enough.
fn read<T>(path: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut buffer = [0; 1200];
    let length = File::open(path).ok()?.read(&mut buffer).ok()?;
    parse(&String::from_utf8_lossy(&buffer[..length]))
}

fn parse_stat(text: &str) -> Option<Stat> {
    // The name may hold blanks and brackets.
    let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_ascii_whitespace().collect();
    // Numbered as in proc(5).
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    let tick = rustix::param::clock_ticks_per_second() as f64;
    Some(Stat {
        name: name.into(),
        runnable: *fields.first()? == "R",
        parent: number(4)? as i32,
        faults: number(10)? + number(12)?,
        major_faults: number(12)?,
        reaped_major_faults: number(13)?,
        cpu_seconds: (number(14)? + number(15)?) as f64 / tick,
        system_seconds: number(15)? as f64 / tick,
        reaped_seconds: (number(16)? + number(17)?) as f64 / tick,
        rss_bytes: number(24)? * rustix::param::page_size() as u64,
        started: number(22)?,
        arguments_at: number(48).unwrap_or(0),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_shift_the_fields() {
        let fields: String = (4..53).map(|field| format!(" {field}")).collect();
        let stat = super::parse_stat(&format!("1 (a) S (b) R{fields}\n")).unwrap();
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

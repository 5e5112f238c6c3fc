//! The CPUs and memory that this process may really use.
//!
//! The few lines of `/proc` are read here, as procfs-core would be a large crate for every build
//! script to compile, and reads no cgroup's limits.

use std::fmt;
use std::path::{Path, PathBuf};

/// Where a pool's memory budget comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryGrant {
    /// [`Options::memory`](crate::Options::memory).
    Asked,
    /// The budget of the `hipkiln run` that this process is under.
    Run,
    /// The room below the limit of this process's cgroup, or of one above it.
    Cgroup,
    /// The Slurm allocation.
    Slurm,
    /// The memory that the machine has available.
    Available,
}

impl fmt::Display for MemoryGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            MemoryGrant::Asked => "the caller",
            MemoryGrant::Run => "the budget of `hipkiln run`",
            MemoryGrant::Cgroup => "the room below a cgroup's limit",
            MemoryGrant::Slurm => "Slurm's allocation",
            MemoryGrant::Available => "what is free",
        })
    }
}

/// Where limits are read from. Tests give it a made-up machine.
pub(crate) struct Machine<'a> {
    pub root: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Machine<'static> {
    pub fn real() -> Machine<'static> {
        Machine {
            root: Path::new("/"),
            variable: &|name| std::env::var(name).ok(),
        }
    }
}

impl Machine<'_> {
    /// The least of the affinity mask, every cgroup quota above us, and Slurm's allocation.
    pub fn cpus(&self) -> usize {
        let quota = |folder: PathBuf| {
            let v1 = || {
                Some([
                    read(&folder, "cpu.cfs_quota_us")?,
                    read(&folder, "cpu.cfs_period_us")?,
                ])
            };
            let text = read(&folder, "cpu.max").or_else(|| Some(v1()?.join(" ")))?;
            let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
            let quota = numbers.next()??;
            let period = numbers.next()??;
            Some(quota.div_ceil(period.max(1)))
        };
        // `num_cpus` knows the affinity mask and our own cgroup, but not its parents or Slurm.
        let mask = num_cpus::get() as u64;
        let limits = self.cgroups("cpu").into_iter().filter_map(quota);
        limits
            .chain(self.number("SLURM_CPUS_PER_TASK"))
            .fold(mask, u64::min)
            .max(1) as usize
    }

    /// The CPUs that Slurm has given this step.
    pub fn step_cpus(&self) -> usize {
        self.number("SLURM_CPUS_ON_NODE")
            .map_or_else(|| self.cpus(), |cpus| cpus as usize)
    }

    /// The size of [`Machine::memory_limit`].
    pub fn memory(&self) -> u64 {
        self.memory_limit().0
    }

    /// The least of the available memory, the room in every cgroup above us, and Slurm's limit.
    pub fn memory_limit(&self) -> (u64, MemoryGrant) {
        let room = |folder: PathBuf| {
            let names = ["memory.max", "memory.high", "memory.limit_in_bytes"];
            let limits = names
                .iter()
                .filter_map(|name| read(&folder, name)?.trim().parse().ok());
            // Page cache gives way under pressure, so only anonymous memory counts as taken.
            let stat = read(&folder, "memory.stat").unwrap_or_default();
            let taken = field(&stat, "anon")
                .or(field(&stat, "total_rss"))
                .unwrap_or(0);
            limits.min().map(|limit: u64| limit.saturating_sub(taken))
        };
        let meminfo = read(self.root, "proc/meminfo").unwrap_or_default();
        let available = field(&meminfo, "MemAvailable:").map(|kib| kib.saturating_mul(1024));
        let cpus = self
            .number("SLURM_CPUS_ON_NODE")
            .or(self.number("SLURM_CPUS_PER_TASK"));
        let per_cpu = self
            .number("SLURM_MEM_PER_CPU")
            .map(|m| m.saturating_mul(cpus.unwrap_or(1)));
        let slurm = self.number("SLURM_MEM_PER_NODE").or(per_cpu);
        let cgroup = self.cgroups("memory").into_iter().filter_map(room).min();
        let mut least = (available.unwrap_or(u64::MAX), MemoryGrant::Available);
        for (limit, grant) in [
            (
                slurm.map(|mib| mib.saturating_mul(1 << 20)),
                MemoryGrant::Slurm,
            ),
            (cgroup, MemoryGrant::Cgroup),
        ] {
            if let Some(limit) = limit.filter(|&limit| limit < least.0) {
                least = (limit, grant);
            }
        }
        least
    }

    /// Slurm writes 0 for "no limit".
    fn number(&self, variable: &str) -> Option<u64> {
        (self.variable)(variable)?
            .trim()
            .parse()
            .ok()
            .filter(|&number| number > 0)
    }

    /// The folders of our cgroup and its parents, in version 2 and for a version 1 controller.
    fn cgroups(&self, controller: &str) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for line in read(self.root, "proc/self/cgroup")
            .unwrap_or_default()
            .lines()
        {
            let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
                continue;
            };
            if controllers.is_empty() || controllers.split(',').any(|name| name == controller) {
                let mount = self.root.join("sys/fs/cgroup").join(controllers);
                let path = Path::new(path.trim_start_matches('/'));
                folders.extend(path.ancestors().map(|path| mount.join(path)));
            }
        }
        folders
    }
}

fn read(folder: &Path, name: &str) -> Option<String> {
    std::fs::read_to_string(folder.join(name)).ok()
}

/// The number that follows `name` at the start of a line.
pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == name).then(|| words.next()?.parse().ok())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(files: &[(&str, &str)], variables: &[(&str, &str)]) -> (usize, u64, MemoryGrant) {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [("proc/meminfo", "MemAvailable: 8388608 kB\n")]
            .iter()
            .chain(files)
        {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let variable = |name: &str| Some(variables.iter().find(|v| v.0 == name)?.1.to_owned());
        let machine = Machine {
            root: root.path(),
            variable: &variable,
        };
        let (memory, grant) = machine.memory_limit();
        (machine.cpus(), memory, grant)
    }

    #[test]
    fn with_no_limit_the_machine_is_the_limit() {
        let cpus = num_cpus::get();
        assert_eq!(
            limits(&[], &[("SLURM_MEM_PER_NODE", "0")]),
            (cpus, 8 << 30, MemoryGrant::Available)
        );
    }

    #[test]
    fn a_parent_cgroup_limits_its_children() {
        let v2 = [
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/cpu.max", "50000 100000\n"),
            ("sys/fs/cgroup/job/memory.max", "3000\n"),
            ("sys/fs/cgroup/job/memory.stat", "file 2000\nanon 500\n"),
        ];
        assert_eq!(limits(&v2, &[]), (1, 2500, MemoryGrant::Cgroup));
        let v1 = [
            (
                "proc/self/cgroup",
                "4:memory:/job/step\n3:cpu,cpuacct:/job/step\n",
            ),
            (
                "sys/fs/cgroup/cpu,cpuacct/job/step/cpu.cfs_quota_us",
                "-1\n",
            ),
            (
                "sys/fs/cgroup/cpu,cpuacct/job/step/cpu.cfs_period_us",
                "100000\n",
            ),
            ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n"),
            (
                "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us",
                "100000\n",
            ),
            ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "4096\n"),
        ];
        assert_eq!(limits(&v1, &[]), (1, 4096, MemoryGrant::Cgroup));
    }

    #[test]
    fn slurm_limits_count() {
        let task = [("SLURM_CPUS_PER_TASK", "1"), ("SLURM_MEM_PER_NODE", "100")];
        assert_eq!(limits(&[], &task), (1, 100 << 20, MemoryGrant::Slurm));
        let per_cpu = [("SLURM_CPUS_ON_NODE", "3"), ("SLURM_MEM_PER_CPU", "100")];
        assert_eq!(limits(&[], &per_cpu).1, 300 << 20);
    }
}

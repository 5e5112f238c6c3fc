//! Follows our descendants from sample to sample, and books their CPU time to programs, jobs and
//! packages.

use std::collections::{BTreeMap, HashMap, HashSet};

use hipkiln_engine::Job;
use hipkiln_jobs::Cost;

use super::identify;
use super::jobs::Seen;
use super::procfs::{self, Stat};
use super::waste::Spin;
use crate::report::Program;

/// A process that is alive, as far as we know.
struct Process {
    pid: i32,
    /// Its own id first, then its ancestors' as they were when it was found.
    lineage: Vec<i32>,
    stat: Stat,
    program: String,
    job: Option<Job>,
    package: Owner,
    /// What it has used, and those of its descendants that no sample saw.
    seconds: f64,
    /// The most cores that it is taken to use until the next sample.
    cores: f64,
    spin: Spin,
}

/// The package that a process works for.
#[derive(Clone, Default, PartialEq)]
enum Owner {
    #[default]
    Unknown,
    /// Its own variables name it, or its parent's did.
    Named(String),
    /// Spack runs a recipe in a fork of itself, whose variables only show in what that starts.
    OfChildren(String),
    Several,
}

impl Owner {
    fn name(&self) -> Option<&str> {
        match self {
            Owner::Named(name) | Owner::OfChildren(name) => Some(name),
            Owner::Unknown | Owner::Several => None,
        }
    }

    fn add_child(&mut self, package: &str) {
        match self {
            Owner::Unknown => *self = Owner::OfChildren(package.into()),
            Owner::OfChildren(name) if name != package => *self = Owner::Several,
            _ => {}
        }
    }
}

/// The whole tree at one moment.
#[derive(Clone, Default)]
pub struct Moment {
    pub seconds: f64,
    /// Used so far, by processes dead and alive.
    pub cpu_seconds: f64,
    pub major_faults: u64,
    /// The part of that time which the kernel has not yet handed to us.
    pub living_cpu_seconds: f64,
    pub rss_bytes: u64,
    /// The processes that want a core.
    pub busy: usize,
    /// The program that most of them run.
    pub busiest: String,
}

#[derive(Default)]
pub struct Tree {
    /// Parents come before their children. Read in this order, a process that is reaped in the
    /// middle of a sample is never counted both in itself and in its parent.
    processes: Vec<Process>,
    /// Every id in the last listing, ours or not.
    listed: HashSet<i32>,
    newest: Option<i32>,
    last: Moment,
    /// What we had reaped ourselves at the last sample.
    reaped_seconds: f64,
    pub programs: BTreeMap<String, Program>,
    pub seen: Vec<Seen>,
    /// The CPU time of each package's processes. The empty name has that of all others.
    pub packages: BTreeMap<String, f64>,
    /// The package of each Python, whose lines in the journal do not name it.
    pub pythons: HashMap<i32, String>,
    /// The whole name for each that the kernel has cut short.
    whole_names: HashMap<String, String>,
    /// The CPU time of each program that looks like spinning.
    pub spinning: BTreeMap<String, f64>,
}

impl Tree {
    /// Leaves out the processes that are running now, among which is a child of ours.
    pub fn ignore_running(&mut self) {
        self.listed = procfs::ids().collect();
    }

    /// `reaped` is the cost of the children that we have waited for.
    pub fn sample(&mut self, seconds: f64, reaped: Cost) -> Moment {
        let interval = seconds - self.last.seconds;
        let booked_before = self.booked();
        // What the children that each process has reaped since the last sample cost.
        let mut gains = HashMap::from([(own_id(), reaped.cpu_seconds - self.reaped_seconds)]);
        self.reaped_seconds = reaped.cpu_seconds;
        let mut ended = Vec::new();
        for mut process in std::mem::take(&mut self.processes) {
            match procfs::stat(process.pid).filter(|stat| stat.started == process.stat.started) {
                Some(stat) => {
                    gains.insert(
                        process.pid,
                        stat.reaped_seconds - process.stat.reaped_seconds,
                    );
                    self.update(&mut process, stat, seconds, interval);
                    self.processes.push(process);
                }
                None => ended.push(process),
            }
        }
        self.settle(ended, gains, interval);
        self.discover(seconds, interval);

        let stats = || self.processes.iter().map(|process| &process.stat);
        let living_cpu_seconds = stats().map(|s| s.cpu_seconds + s.reaped_seconds).sum();
        let faults: u64 = stats()
            .map(|s| s.major_faults + s.reaped_major_faults)
            .sum();
        let mut busy = BTreeMap::new();
        for process in self.processes.iter().filter(|process| process.cores > 0.0) {
            *busy.entry(&process.program).or_insert(0) += 1;
        }
        // The kernel forgets a child whose parent ignores SIGCHLD; what we saw of it still counts.
        let at_least = self.last.cpu_seconds + self.booked() - booked_before;
        self.last = Moment {
            seconds,
            cpu_seconds: at_least.max(reaped.cpu_seconds + living_cpu_seconds),
            major_faults: self.last.major_faults.max(reaped.major_faults + faults),
            living_cpu_seconds,
            rss_bytes: stats().map(|stat| stat.rss_bytes).sum(),
            busy: busy.values().sum(),
            busiest: busy
                .iter()
                .max_by_key(|entry| entry.1)
                .map_or("", |entry| entry.0)
                .into(),
        };
        self.last.clone()
    }

    /// Closes the books, and names the programs that are still running.
    pub fn finish(&mut self) -> Vec<String> {
        let left = std::mem::take(&mut self.processes);
        let names = left.iter().map(|process| process.program.clone()).collect();
        left.into_iter().for_each(|process| self.retire(process));
        for (short, whole) in std::mem::take(&mut self.whole_names) {
            let Some(part) = self.programs.remove(&short) else {
                continue;
            };
            self.programs.entry(whole).or_default().add(&part);
        }
        names
    }

    /// The CPU time that has been given to some program.
    pub fn booked(&self) -> f64 {
        self.programs
            .values()
            .map(|program| program.cpu_seconds)
            .sum()
    }

    fn discover(&mut self, seconds: f64, interval: f64) {
        let newest = procfs::newest_id();
        if newest.is_some() && newest == self.newest {
            return;
        }
        let listed: HashSet<i32> = procfs::ids().collect();
        let mut fresh: Vec<(i32, Stat)> = (listed.difference(&self.listed))
            .filter_map(|&pid| Some((pid, procfs::stat(pid)?)))
            .collect();
        // An id is given out a moment before its process is listed, so that case is tried again.
        self.newest = newest.filter(|id| listed.contains(id) || fresh.is_empty());
        self.listed = listed;
        // A parent may have a higher id than its child, so adopt until nothing changes.
        while let Some((index, parent)) = fresh.iter().enumerate().find_map(|(index, (_, stat))| {
            let parent = self
                .processes
                .iter()
                .position(|process| process.pid == stat.parent);
            (parent.is_some() || stat.parent == own_id()).then_some((index, parent))
        }) {
            let (pid, stat) = fresh.swap_remove(index);
            let above = parent.map_or(&[][..], |parent| &self.processes[parent].lineage);
            let package = parent.map(|parent| self.processes[parent].package.clone());
            let mut process = Process {
                pid,
                lineage: [&[pid], above].concat(),
                stat: Stat::default(),
                program: String::new(),
                job: None,
                package: package
                    .filter(|it| matches!(it, Owner::Named(_)))
                    .unwrap_or_default(),
                seconds: 0.0,
                cores: 0.0,
                spin: Spin::default(),
            };
            process.seconds = stat.reaped_seconds;
            self.update(&mut process, stat, seconds, interval);
            self.processes.push(process);
        }
    }

    fn update(&mut self, process: &mut Process, stat: Stat, seconds: f64, interval: f64) {
        let used = stat.cpu_seconds - process.stat.cpu_seconds;
        let moved = stat.arguments_at != 0 && stat.arguments_at != process.stat.arguments_at;
        if moved || stat.name != process.stat.name || process.program.is_empty() {
            self.identify(process, &stat, seconds - used.min(interval));
        }
        // The state is only the first thread's. Two ticks are too few to tell a rate from.
        let working = stat.runnable || used > (interval / 2.0).max(0.025);
        process.cores = if working {
            (used / interval).max(1.0)
        } else {
            0.0
        };
        let spun = process
            .spin
            .update(&process.stat, &stat, || procfs::bytes_moved(process.pid));
        if spun > 0.0 {
            *self.spinning.entry(process.program.clone()).or_default() += spun;
        }
        process.stat = stat;
        self.book(process, used, seconds);
    }

    fn identify(&mut self, process: &mut Process, stat: &Stat, since: f64) {
        let arguments = procfs::arguments(process.pid);
        if arguments.is_empty() && !process.program.is_empty() {
            return;
        }
        process.program = identify::program(arguments.first().unwrap_or(&stat.name)).into();
        // A process that has ended has no arguments, and the kernel keeps 15 bytes of its name.
        if let Some(short) = process
            .program
            .get(..15)
            .filter(|it| it.len() < process.program.len())
        {
            self.whole_names
                .insert(short.into(), process.program.clone());
        }
        if let Some(package) = procfs::package(process.pid) {
            let parent = self
                .processes
                .iter_mut()
                .find(|other| other.pid == stat.parent);
            if let Some(parent) = parent.filter(|parent| parent.program == "python") {
                parent.package.add_child(&package);
            }
            if process.program == "python" {
                self.pythons.insert(process.pid, package.clone());
            }
            process.package = Owner::Named(package);
        }
        process.job = identify::job(&process.program, &arguments);
        let Some(job) = &mut process.job else { return };
        job.start_seconds = since;
        job.package = process.package.name().map(Into::into);
        job.folder = procfs::folder(process.pid);
        // A linker's command line holds only temporary names.
        let driver = self.processes.iter().find(|other| other.pid == stat.parent);
        let source = driver.and_then(|driver| driver.job.as_ref()?.source.as_deref());
        if let (None, Some(source)) = (&job.source, source) {
            identify::set_source(job, source);
        }
    }

    fn book(&mut self, process: &mut Process, used: f64, until: f64) {
        let program = self.programs.entry(process.program.clone()).or_default();
        program.cpu_seconds += used;
        process.seconds += used;
        program.peak_rss_bytes = program.peak_rss_bytes.max(process.stat.rss_bytes);
        if let Some(job) = &mut process.job {
            job.cpu_seconds += used;
            job.wall_seconds = until - job.start_seconds;
            job.peak_rss_bytes = job.peak_rss_bytes.max(process.stat.rss_bytes);
            job.major_faults = process.stat.major_faults;
        }
    }

    /// What a process used after its last sample shows up in the ancestor that reaped it.
    fn settle(&mut self, ended: Vec<Process>, mut gains: HashMap<i32, f64>, interval: f64) {
        let heir = |process: &Process| {
            let above = [process.stat.parent]
                .into_iter()
                .chain(process.lineage.iter().copied());
            above
                .into_iter()
                .find(|pid| gains.contains_key(pid))
                .unwrap_or(own_id())
        };
        let heirs: Vec<i32> = ended.iter().map(heir).collect();
        let mut room = HashMap::new();
        for (process, &heir) in ended.iter().zip(&heirs) {
            *gains.entry(heir).or_default() -=
                process.stat.cpu_seconds + process.stat.reaped_seconds;
            *room.entry(heir).or_insert(0.0) += process.cores * interval;
        }
        let mut unexplained = gains.clone();
        for (mut process, heir) in ended.into_iter().zip(heirs) {
            if process.cores > 0.0 {
                let lived = (gains[&heir] / room[&heir]).clamp(0.0, 1.0) * interval;
                let used = lived * process.cores;
                self.book(&mut process, used, self.last.seconds + lived);
                *unexplained.entry(heir).or_default() -= used;
            }
            self.retire(process);
        }
        // The rest belongs to descendants that no sample saw, and so to their ancestor's package.
        for process in &mut self.processes {
            process.seconds += unexplained.remove(&process.pid).unwrap_or(0.0);
        }
        *self.packages.entry(String::new()).or_default() += unexplained.values().sum::<f64>();
    }

    fn retire(&mut self, process: Process) {
        self.programs.entry(process.program).or_default().processes += 1;
        let package = process.package.name().unwrap_or_default().into();
        *self.packages.entry(package).or_default() += process.seconds;
        // A driver that only waited for its passes is no job of its own.
        let worked = |job: &Job| job.cpu_seconds > if job.target.is_empty() { 0.1 } else { 0.0 };
        self.seen.extend(process.job.filter(worked).map(|job| Seen {
            job,
            lineage: process.lineage,
        }));
    }
}

fn own_id() -> i32 {
    std::process::id() as i32
}

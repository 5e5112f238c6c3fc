//! Follows our descendants from sample to sample, and works out what each has used in between.
//!
//! All times are in seconds from the start of the run.

use std::collections::{BTreeMap, HashMap, HashSet};

use hipkiln_jobs::Cost;

use super::accounts::Accounts;
use super::identify;
use super::process::{Owner, Process};
use super::procfs::{self, Stat};
use super::readings::Reading;

/// Two of the kernel's ticks are too few to tell a rate from.
const LEAST_BUSY_SECONDS: f64 = 0.025;

/// For us and for each living process, the CPU time of what it has reaped since the last sample.
type NewlyReaped = HashMap<i32, f64>;

#[derive(Default)]
pub struct Tree {
    /// Parents come before their children. Read in this order, a process that is reaped in the
    /// middle of a sample is never counted both in itself and in its parent.
    processes: Vec<Process>,
    /// Every id in the last listing, ours or not.
    listed: HashSet<i32>,
    /// While the kernel's newest id is still this one, there is no need for another listing.
    newest: Option<i32>,
    last: Reading,
    /// What we had reaped ourselves at the last sample.
    reaped_seconds: f64,
    accounts: Accounts,
}

impl Tree {
    /// Leaves out the processes that are running now, among which is a child of ours.
    pub fn ignore_running(&mut self) {
        self.listed = procfs::ids().collect();
    }

    /// `reaped` is the cost of the children that we have waited for.
    pub fn sample(&mut self, now: f64, reaped: Cost) -> Reading {
        let charged_before = self.accounts.total();
        let mut newly_reaped = NewlyReaped::new();
        newly_reaped.insert(own_id(), reaped.cpu_seconds - self.reaped_seconds);
        self.reaped_seconds = reaped.cpu_seconds;

        let ended = self.update_known(now, &mut newly_reaped);
        self.close_ended(ended, newly_reaped, now);
        self.discover(now);

        let mut reading = self.reading(now, reaped);
        // The kernel forgets a child whose parent ignores SIGCHLD; what we saw of it still counts.
        let at_least = self.last.cpu_seconds + self.accounts.total() - charged_before;
        reading.cpu_seconds = reading.cpu_seconds.max(at_least);
        reading.major_faults = reading.major_faults.max(self.last.major_faults);
        self.last = reading.clone();
        reading
    }

    /// The programs that were running at the last sample, in order and each once.
    pub fn running_programs(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.processes.iter().map(|it| &*it.program).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Counts the processes that are still running as if they had ended.
    pub fn into_accounts(mut self) -> Accounts {
        for process in self.processes {
            self.accounts.close(process);
        }
        self.accounts
    }

    /// Samples the processes that are known, and takes out those that have ended.
    fn update_known(&mut self, now: f64, newly_reaped: &mut NewlyReaped) -> Vec<Process> {
        let mut ended = Vec::new();
        for process in std::mem::take(&mut self.processes) {
            match procfs::stat(process.pid) {
                Some(stat) if stat.started == process.stat.started => {
                    let seconds = stat.reaped_seconds - process.stat.reaped_seconds;
                    newly_reaped.insert(process.pid, seconds);
                    self.update(process, stat, now);
                }
                _ => ended.push(process),
            }
        }
        ended
    }

    /// What a process used after its last sample shows up in the ancestor that reaped it.
    fn close_ended(&mut self, ended: Vec<Process>, newly_reaped: NewlyReaped, now: f64) {
        let interval = now - self.last.seconds;
        // For each reaper: the time that no sample has seen, and the most that its ended processes
        // could have used, had they all lived until now.
        let mut unseen = newly_reaped;
        let mut possible: HashMap<i32, f64> = HashMap::new();
        let mut reapers = Vec::new();
        for process in &ended {
            let reaper = reaper_of(process, &unseen);
            let seen = process.stat.cpu_seconds + process.stat.reaped_seconds;
            *unseen.entry(reaper).or_default() -= seen;
            *possible.entry(reaper).or_default() += process.cores * interval;
            reapers.push(reaper);
        }

        // Those that were busy are all taken to have lived for the same part of the interval.
        let mut rest = unseen.clone();
        for (mut process, reaper) in ended.into_iter().zip(reapers) {
            if process.cores > 0.0 {
                let lived = (unseen[&reaper] / possible[&reaper]).clamp(0.0, 1.0) * interval;
                let used = lived * process.cores;
                let end = self.last.seconds + lived;
                self.accounts.charge(&mut process, used, end);
                *rest.entry(reaper).or_default() -= used;
            }
            self.accounts.close(process);
        }

        // The rest belongs to descendants that no sample saw, and so to their ancestor's package.
        for process in &mut self.processes {
            process.cpu_seconds += rest.remove(&process.pid).unwrap_or(0.0);
        }
        self.accounts.charge_package(None, rest.values().sum());
    }

    /// Adds the descendants that have started since the last sample.
    fn discover(&mut self, now: f64) {
        let mut fresh = self.list_fresh();
        // A parent may have a higher id than its child, so this goes on until nothing changes.
        while let Some(index) = fresh.iter().position(|it| self.is_ours(it.1.parent)) {
            let (pid, stat) = fresh.swap_remove(index);
            let mut process = Process::new(pid, self.find(stat.parent));
            process.cpu_seconds = stat.reaped_seconds;
            self.update(process, stat, now);
        }
    }

    /// The processes that the last listing lacked, ours or not.
    fn list_fresh(&mut self) -> Vec<(i32, Stat)> {
        let mut fresh = Vec::new();
        let newest = procfs::newest_id();
        if newest.is_some() && newest == self.newest {
            return fresh;
        }
        let listed: HashSet<i32> = procfs::ids().collect();
        for &pid in listed.difference(&self.listed) {
            if let Some(stat) = procfs::stat(pid) {
                fresh.push((pid, stat));
            }
        }
        // An id is given out a moment before its process is listed, so that case is tried again.
        self.newest = newest.filter(|id| listed.contains(id) || fresh.is_empty());
        self.listed = listed;
        fresh
    }

    fn is_ours(&self, pid: i32) -> bool {
        pid == own_id() || self.find(pid).is_some()
    }

    fn find(&self, pid: i32) -> Option<&Process> {
        self.processes.iter().find(|process| process.pid == pid)
    }

    /// Charges what a process has used since its last sample, and lists it as living.
    fn update(&mut self, mut process: Process, stat: Stat, now: f64) {
        let interval = now - self.last.seconds;
        let used = stat.cpu_seconds - process.stat.cpu_seconds;
        if process.may_run_another_program(&stat) {
            self.identify(&mut process, &stat, now - used.min(interval));
        }
        // The state is only the first thread's, so the time counts as well.
        let is_busy = stat.runnable || used > (interval / 2.0).max(LEAST_BUSY_SECONDS);
        process.cores = if is_busy {
            (used / interval).max(1.0)
        } else {
            0.0
        };
        let bytes_moved = || procfs::bytes_moved(process.pid);
        let spun = process.spin.update(&process.stat, &stat, bytes_moved);
        if spun > 0.0 {
            let spinning = &mut self.accounts.spinning;
            *spinning.entry(process.program.clone()).or_default() += spun;
        }
        process.stat = stat;
        self.accounts.charge(&mut process, used, now);
        self.processes.push(process);
    }

    /// Finds out its program, its package, and the job that it has been doing `since`.
    fn identify(&mut self, process: &mut Process, stat: &Stat, since: f64) {
        let arguments = procfs::arguments(process.pid);
        if arguments.is_empty() && !process.program.is_empty() {
            return;
        }
        process.program = identify::program(arguments.first().unwrap_or(&stat.name)).into();
        self.accounts.learn_name(&process.program);
        if let Some(package) = procfs::package(process.pid) {
            self.set_package(process, stat.parent, package);
        }

        process.job = identify::job(&process.program, &arguments);
        let Some(job) = &mut process.job else { return };
        job.start_seconds = since;
        job.package = process.package.name().map(String::from);
        job.folder = procfs::folder(process.pid);
        // A linker's command line holds only temporary names, so it takes its driver's source.
        if job.source.is_none() {
            if let Some(source) = self.source_of(stat.parent) {
                identify::set_source(job, source);
            }
        }
    }

    fn set_package(&mut self, process: &mut Process, parent: i32, package: String) {
        if let Some(parent) = self.processes.iter_mut().find(|it| it.pid == parent) {
            if parent.program == "python" {
                parent.package.add_child(&package);
            }
        }
        if process.program == "python" {
            let packages = &mut self.accounts.python_packages;
            packages.insert(process.pid, package.clone());
        }
        process.package = Owner::Named(package);
    }

    fn source_of(&self, pid: i32) -> Option<&str> {
        self.find(pid)?.job.as_ref()?.source.as_deref()
    }

    /// What the kernel's counts say of the living processes and the reaped ones together.
    fn reading(&self, now: f64, reaped: Cost) -> Reading {
        let mut reading = Reading {
            seconds: now,
            major_faults: reaped.major_faults,
            ..Reading::default()
        };
        let mut busy: BTreeMap<&str, usize> = BTreeMap::new();
        for process in &self.processes {
            let stat = &process.stat;
            reading.living_cpu_seconds += stat.cpu_seconds + stat.reaped_seconds;
            reading.major_faults += stat.major_faults + stat.reaped_major_faults;
            reading.rss_bytes += stat.rss_bytes;
            if process.cores > 0.0 {
                reading.busy += 1;
                *busy.entry(&process.program).or_default() += 1;
            }
        }
        reading.cpu_seconds = reaped.cpu_seconds + reading.living_cpu_seconds;
        if let Some((program, _)) = busy.into_iter().max_by_key(|entry| entry.1) {
            reading.busiest = program.into();
        }
        reading
    }
}

/// The nearest of an ended process's ancestors that is still alive.
fn reaper_of(process: &Process, living: &NewlyReaped) -> i32 {
    if living.contains_key(&process.stat.parent) {
        return process.stat.parent;
    }
    let ancestor = process.lineage.iter().find(|pid| living.contains_key(pid));
    ancestor.copied().unwrap_or_else(own_id)
}

fn own_id() -> i32 {
    std::process::id() as i32
}

//! Finds waste in the samples, and says it in plain words.

use std::collections::BTreeMap;

use hipkiln_engine::{Report, format_seconds};
use hipkiln_jobs::format_size;

use super::procfs::Stat;
use super::tree::Moment;
use crate::report::Finding;

/// Stretches of time in which something was true, as long as each lasted long enough.
#[derive(Default)]
struct Stretches {
    open: BTreeMap<String, f64>,
    /// How long it has been untrue.
    gap: f64,
    /// The seconds in closed stretches, by the program that was busiest.
    counted: BTreeMap<String, f64>,
}

impl Stretches {
    /// A process that starts or ends makes a break no longer than this.
    const GAP: f64 = 0.25;

    fn add(&mut self, holds: bool, seconds: f64, program: &str, shortest: f64) {
        self.gap = if holds { 0.0 } else { self.gap + seconds };
        if holds {
            *self.open.entry(program.into()).or_default() += seconds;
        } else if self.gap > Self::GAP {
            self.close(shortest);
        }
    }

    fn close(&mut self, shortest: f64) {
        let open = std::mem::take(&mut self.open);
        if open.values().sum::<f64>() >= shortest {
            open.into_iter()
                .for_each(|(name, time)| *self.counted.entry(name).or_default() += time);
        }
    }

    /// Their length and their chief program, if they are at least `share` of `wall`.
    fn total(mut self, shortest: f64, share: f64, wall: f64) -> Option<(String, String)> {
        self.close(shortest);
        let seconds: f64 = self.counted.values().sum();
        let (program, _) = self
            .counted
            .into_iter()
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        (seconds >= share * wall).then(|| (format_seconds(seconds), program))
    }
}

const CROWDED_SECONDS: f64 = 1.0;
const SERIAL_SECONDS: f64 = 3.0;
const PAGING_SECONDS: f64 = 1.0;
const PAGING_FAULTS_A_SECOND: f64 = 500.0;

#[derive(Default)]
pub struct Waste {
    crowded: Stretches,
    serial: Stretches,
    paging: Stretches,
    most_busy: usize,
    pub peak_total_rss_bytes: u64,
}

impl Waste {
    pub fn add(&mut self, before: &Moment, now: &Moment, tokens: usize) {
        let seconds = now.seconds - before.seconds;
        let cores = (now.cpu_seconds - before.cpu_seconds) / seconds;
        let faults = (now.major_faults - before.major_faults) as f64 / seconds;
        // One sample over the limit may be a hand-over between two jobs.
        let crowded = now.busy.min(before.busy) > tokens;
        if crowded {
            self.most_busy = self.most_busy.max(now.busy.min(before.busy));
        }
        self.crowded
            .add(crowded, seconds, &now.busiest, CROWDED_SECONDS);
        let serial = tokens > 1 && now.busy == 1 && cores < 1.5;
        self.serial
            .add(serial, seconds, &now.busiest, SERIAL_SECONDS);
        self.paging.add(
            faults >= PAGING_FAULTS_A_SECOND,
            seconds,
            "",
            PAGING_SECONDS,
        );
        self.peak_total_rss_bytes = self.peak_total_rss_bytes.max(now.rss_bytes);
    }

    pub fn findings(
        self,
        report: &Report,
        budget: u64,
        spinning: BTreeMap<String, f64>,
    ) -> Vec<Finding> {
        let (wall, tokens) = (report.wall_seconds, report.tokens);
        let mut found = Vec::new();
        let mut say = |kind: &str, text| {
            found.push(Finding {
                kind: kind.into(),
                text,
            })
        };
        if let Some((time, program)) = self.crowded.total(CROWDED_SECONDS, 0.02, wall) {
            say(
                "oversubscribed",
                format!(
                    "more busy processes than tokens for {time}: up to {} on {tokens}, mostly {program}. \
                 Something ignores the jobserver; look for a -j or a worker count of its own",
                    self.most_busy
                ),
            );
        }
        if let Some((time, program)) = self.serial.total(SERIAL_SECONDS, 0.1, wall) {
            say(
                "serial",
                format!(
                    "on one core for {time} of {}, with {tokens} tokens, mostly in {program}. \
                 Split that step, or start it earlier",
                    format_seconds(wall)
                ),
            );
        }
        if let Some((time, _)) = self.paging.total(PAGING_SECONDS, 0.02, wall) {
            say(
                "paging",
                format!(
                    "paging for {time}: {} major page faults in all, each a wait for the disk. \
                 If memory is short, lower -j or --memory",
                    report.major_faults
                ),
            );
        }
        if self.peak_total_rss_bytes > budget {
            say(
                "memory",
                format!(
                    "the processes held {} together, over the budget of {}. Lower -j",
                    format_size(self.peak_total_rss_bytes),
                    format_size(budget)
                ),
            );
        }
        for (program, seconds) in spinning {
            say(
                "spinning",
                format!(
                    "{program} looks as if it spins: {} of CPU without reading, writing or touching \
                 new memory. If it is waiting, it should sleep",
                    format_seconds(seconds)
                ),
            );
        }
        found
    }
}

/// Watches one process for CPU time that shows no sign of progress.
#[derive(Default)]
pub struct Spin {
    seconds: f64,
    system_seconds: f64,
    bytes_moved: Option<u64>,
    reported: f64,
}

impl Spin {
    /// The newly suspect CPU time. `bytes_moved` costs a read, so it is asked for rarely.
    pub fn update(
        &mut self,
        before: &Stat,
        now: &Stat,
        bytes_moved: impl FnOnce() -> Option<u64>,
    ) -> f64 {
        if now.faults != before.faults {
            *self = Spin::default();
            return 0.0;
        }
        let used = now.cpu_seconds - before.cpu_seconds;
        self.seconds += used;
        self.system_seconds += now.system_seconds - before.system_seconds;
        if used == 0.0 || self.seconds < 0.5 {
            return 0.0;
        }
        let moved = bytes_moved();
        if moved.is_none()
            || self
                .bytes_moved
                .is_some_and(|earlier| Some(earlier) != moved)
        {
            *self = Spin::default();
        }
        self.bytes_moved = moved;
        // Polling is made of system calls. A loop without them may be arithmetic, so it gets longer.
        let patience = if self.system_seconds >= self.seconds / 5.0 {
            2.0
        } else {
            30.0
        };
        match self.seconds >= patience {
            true => self.seconds - std::mem::replace(&mut self.reported, self.seconds),
            false => 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kinds found in tenths of a second, each given as busy processes and major faults.
    fn kinds(tokens: usize, tenths: impl IntoIterator<Item = (usize, u64)>) -> Vec<String> {
        let (mut waste, mut now) = (Waste::default(), Moment::default());
        for (busy, faults) in tenths {
            let before = now.clone();
            now.seconds += 0.1;
            now.cpu_seconds += 0.1 * busy as f64;
            now.major_faults += faults;
            now.busy = busy;
            waste.add(&before, &now, tokens);
        }
        let mut report = Report::default();
        (report.wall_seconds, report.tokens) = (now.seconds, tokens);
        waste
            .findings(&report, 0, BTreeMap::new())
            .into_iter()
            .map(|found| found.kind)
            .collect()
    }

    #[test]
    fn only_lasting_states_are_waste() {
        assert_eq!(kinds(2, [(4, 0); 20]), ["oversubscribed"]);
        assert_eq!(kinds(2, [(1, 0); 40]), ["serial"]);
        assert_eq!(kinds(2, [(2, 100); 20]), ["paging"]);
        assert!(kinds(2, [(2, 0), (3, 0)].repeat(100)).is_empty());
        assert!(kinds(1, [(1, 10); 100]).is_empty());
        assert!(kinds(2, [(0, 0); 100]).is_empty());
        assert!(kinds(2, [[(1, 0); 40].to_vec(), [(2, 0); 1000].to_vec()].concat()).is_empty());
    }

    #[test]
    fn progress_is_not_spinning() {
        let spun = |seconds: u64, system_share: f64, faults: u64, bytes: u64| {
            let stat = |step: u64| Stat {
                cpu_seconds: step as f64,
                system_seconds: step as f64 * system_share,
                faults: step * faults,
                ..Stat::default()
            };
            let mut spin = Spin::default();
            let step = |step| spin.update(&stat(step), &stat(step + 1), || Some(step * bytes));
            (0..seconds).map(step).sum::<f64>()
        };
        assert_eq!([spun(5, 0.5, 0, 0), spun(40, 0.0, 0, 0)], [5.0, 40.0]);
        assert_eq!(
            [
                spun(20, 0.0, 0, 0),
                spun(40, 0.5, 1, 0),
                spun(40, 0.5, 0, 1)
            ],
            [0.0; 3]
        );
    }
}

//! Finds waste in the readings, and says it in plain words.

use std::collections::BTreeMap;

use hipkiln_engine::{Report, format_seconds};
use hipkiln_jobs::format_size;

use super::readings::Reading;
use crate::report::Finding;

/// A process that starts or ends interrupts a stretch for no longer than this.
const LONGEST_GAP: f64 = 0.25;
const PAGING_FAULTS_A_SECOND: f64 = 500.0;

/// The unbroken spans of time in which something was true.
struct Stretches {
    /// A shorter stretch is not counted.
    shortest: f64,
    /// They are waste only if together they are this share of the wall time.
    least_share: f64,
    /// The seconds of the present stretch, by the program that was busiest.
    open: BTreeMap<String, f64>,
    /// How long it has been untrue.
    gap: f64,
    /// The seconds of the stretches that were long enough, by the program that was busiest.
    counted: BTreeMap<String, f64>,
}

impl Stretches {
    fn new(shortest: f64, least_share: f64) -> Stretches {
        Stretches {
            shortest,
            least_share,
            open: BTreeMap::new(),
            gap: 0.0,
            counted: BTreeMap::new(),
        }
    }

    fn add(&mut self, holds: bool, seconds: f64, program: &str) {
        if holds {
            self.gap = 0.0;
            *self.open.entry(program.into()).or_default() += seconds;
            return;
        }
        self.gap += seconds;
        if self.gap > LONGEST_GAP {
            self.close();
        }
    }

    fn close(&mut self) {
        let open = std::mem::take(&mut self.open);
        if open.values().sum::<f64>() < self.shortest {
            return;
        }
        for (program, seconds) in open {
            *self.counted.entry(program).or_default() += seconds;
        }
    }

    /// If they are waste, their length as text, and the program that was busiest for longest.
    fn total(mut self, wall_seconds: f64) -> Option<(String, String)> {
        self.close();
        let seconds: f64 = self.counted.values().sum();
        if seconds < self.least_share * wall_seconds {
            return None;
        }
        let programs = self.counted.into_iter();
        let (program, _) = programs.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((format_seconds(seconds), program))
    }
}

pub struct Waste {
    oversubscribed: Stretches,
    serial: Stretches,
    paging: Stretches,
    most_busy: usize,
    pub peak_total_rss_bytes: u64,
}

impl Waste {
    pub fn new() -> Waste {
        Waste {
            oversubscribed: Stretches::new(1.0, 0.02),
            serial: Stretches::new(3.0, 0.1),
            paging: Stretches::new(1.0, 0.02),
            most_busy: 0,
            peak_total_rss_bytes: 0,
        }
    }

    pub fn add(&mut self, before: &Reading, now: &Reading, tokens: usize) {
        let seconds = now.seconds - before.seconds;

        // One reading over the limit may be a hand-over between two jobs.
        let busy = now.busy.min(before.busy);
        let is_over = busy > tokens;
        if is_over {
            self.most_busy = self.most_busy.max(busy);
        }
        self.oversubscribed.add(is_over, seconds, &now.busiest);

        let cores = (now.cpu_seconds - before.cpu_seconds) / seconds;
        let is_serial = tokens > 1 && now.busy == 1 && cores < 1.5;
        self.serial.add(is_serial, seconds, &now.busiest);

        let faults = (now.major_faults - before.major_faults) as f64;
        let is_paging = faults / seconds >= PAGING_FAULTS_A_SECOND;
        self.paging.add(is_paging, seconds, "");

        self.peak_total_rss_bytes = self.peak_total_rss_bytes.max(now.rss_bytes);
    }

    /// `spinning` has the CPU time of each program that looks like spinning.
    pub fn findings(
        self,
        report: &Report,
        budget: u64,
        spinning: &BTreeMap<String, f64>,
    ) -> Vec<Finding> {
        let tokens = report.tokens;
        let mut found = Vec::new();
        if let Some((time, program)) = self.oversubscribed.total(report.wall_seconds) {
            let text = format!(
                "more busy processes than tokens for {time}: up to {} on {tokens}, mostly \
                 {program}. Something ignores the jobserver; look for a -j or a worker count of \
                 its own",
                self.most_busy
            );
            found.push(finding("oversubscribed", text));
        }
        if let Some((time, program)) = self.serial.total(report.wall_seconds) {
            let text = format!(
                "on one core for {time} of {}, with {tokens} tokens, mostly in {program}. \
                 Split that step, or start it earlier",
                format_seconds(report.wall_seconds)
            );
            found.push(finding("serial", text));
        }
        if let Some((time, _)) = self.paging.total(report.wall_seconds) {
            let text = format!(
                "paging for {time}: {} major page faults in all, each a wait for the disk. \
                 If memory is short, lower -j or --memory",
                report.major_faults
            );
            found.push(finding("paging", text));
        }
        if self.peak_total_rss_bytes > budget {
            let text = format!(
                "the processes held {} together, over the budget of {}. Lower -j",
                format_size(self.peak_total_rss_bytes),
                format_size(budget)
            );
            found.push(finding("memory", text));
        }
        for (program, &seconds) in spinning {
            let text = format!(
                "{program} looks as if it spins: {} of CPU without reading, writing or touching \
                 new memory. If it is waiting, it should sleep",
                format_seconds(seconds)
            );
            found.push(finding("spinning", text));
        }
        found
    }
}

fn finding(kind: &str, text: String) -> Finding {
    Finding {
        kind: kind.into(),
        text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kinds found in tenths of a second, each given as busy processes and major faults.
    fn kinds(tokens: usize, tenths: impl IntoIterator<Item = (usize, u64)>) -> Vec<String> {
        let mut waste = Waste::new();
        let mut now = Reading::default();
        for (busy, faults) in tenths {
            let before = now.clone();
            now.seconds += 0.1;
            now.cpu_seconds += 0.1 * busy as f64;
            now.major_faults += faults;
            now.busy = busy;
            waste.add(&before, &now, tokens);
        }
        let mut report = Report::default();
        report.wall_seconds = now.seconds;
        report.tokens = tokens;
        let found = waste.findings(&report, 0, &BTreeMap::new());
        found.into_iter().map(|finding| finding.kind).collect()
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
}

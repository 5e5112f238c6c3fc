//! The state of all of a command's processes at one moment, and a bounded series of such states.

use crate::report::Sample;

/// A report keeps at most this many samples; neighbours are merged to make room.
const MOST_SAMPLES: usize = 2000;

/// The kernel counts in ticks of 10 ms, so a shorter span would show mostly rounding.
const SHORTEST_SPAN: f64 = 0.1;

/// The whole tree of processes at one moment.
#[derive(Clone, Default)]
pub struct Reading {
    pub seconds: f64,
    /// What has been used so far, by processes dead and alive.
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

/// The readings that a report keeps, each with the highest counts since the one before.
#[derive(Default)]
pub struct Series {
    kept: Vec<Reading>,
    /// How often neighbours have been merged.
    doublings: i32,
}

impl Series {
    pub fn add(&mut self, now: &Reading) {
        let is_full = self.last_span() >= SHORTEST_SPAN * 2f64.powi(self.doublings);
        match self.kept.last_mut() {
            Some(last) if !is_full => *last = merged(last, now),
            _ => self.kept.push(now.clone()),
        }
        if self.kept.len() > MOST_SAMPLES {
            self.merge_neighbours();
        }
    }

    fn last_span(&self) -> f64 {
        match &self.kept[..] {
            [] => 0.0,
            [only] => only.seconds,
            [.., before, last] => last.seconds - before.seconds,
        }
    }

    fn merge_neighbours(&mut self) {
        let mut fewer = Vec::new();
        for pair in self.kept.chunks(2) {
            fewer.push(merged(&pair[0], &pair[pair.len() - 1]));
        }
        self.kept = fewer;
        self.doublings += 1;
    }

    pub fn samples(&self) -> Vec<Sample> {
        let mut samples = Vec::new();
        let mut before = &Reading::default();
        for now in &self.kept {
            let span = (now.seconds - before.seconds).max(SHORTEST_SPAN);
            samples.push(Sample {
                seconds: now.seconds,
                cores: (now.cpu_seconds - before.cpu_seconds) / span,
                busy: now.busy,
                rss_bytes: now.rss_bytes,
            });
            before = now;
        }
        samples
    }
}

fn merged(earlier: &Reading, later: &Reading) -> Reading {
    Reading {
        busy: earlier.busy.max(later.busy),
        rss_bytes: earlier.rss_bytes.max(later.rss_bytes),
        ..later.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_hours_are_kept_faithfully_in_few_samples() {
        let mut series = Series::default();
        for step in 1..=216_000 {
            let seconds = step as f64 / 10.0;
            series.add(&Reading {
                seconds,
                cpu_seconds: 3.0 * seconds,
                rss_bytes: if step == 777 { 9 } else { 1 },
                ..Reading::default()
            });
        }
        let samples = series.samples();
        let count = samples.len();
        assert!(
            (MOST_SAMPLES / 4..=MOST_SAMPLES).contains(&count),
            "{count}"
        );
        for sample in &samples {
            assert!((sample.cores - 3.0).abs() < 1e-6);
        }
        assert_eq!(samples.iter().map(|sample| sample.rss_bytes).max(), Some(9));
        assert_eq!(samples.last().unwrap().seconds, 21_600.0);
    }
}

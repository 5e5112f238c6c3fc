//! A report along its time axis: the lanes of its jobs, and its use of cores and memory.

use hipkiln_engine::Job;

use super::saved::{Sample, Saved};

/// A report that has no samples is given this many.
const STEPS: usize = 500;

/// Sorts jobs by their start, and gives each the first lane that is free.
pub fn assign_lanes(jobs: &mut [Job]) {
    // This sorts small keys, and makes no copy of the jobs. No time is negative.
    jobs.sort_by_cached_key(|job| job.start_seconds.abs().to_bits());
    let mut free_at: Vec<f64> = Vec::new();
    for job in jobs.iter_mut().filter(|job| job.ran()) {
        match free_at.iter().position(|&at| at <= job.start_seconds) {
            Some(lane) => {
                job.lane = lane;
                free_at[lane] = job.end_seconds();
            }
            None => {
                job.lane = free_at.len();
                free_at.push(job.end_seconds());
            }
        }
    }
}

/// How many lanes its jobs take.
pub fn lanes(saved: &Saved) -> usize {
    saved.ran().map(|job| job.lane + 1).max().unwrap_or(0)
}

/// Where the time axis ends, which is never at zero.
pub fn end_seconds(saved: &Saved) -> f64 {
    let mut end = saved.report.wall_seconds.max(1e-3);
    for job in saved.ran() {
        end = end.max(job.end_seconds());
    }
    end
}

/// The samples of a run. A build has none, so its jobs are spread evenly over their time.
pub fn samples(saved: &Saved) -> Vec<Sample> {
    if !saved.outside.samples.is_empty() {
        return saved.outside.samples.clone();
    }
    let step = end_seconds(saved) / STEPS as f64;
    let mut samples = Vec::new();
    for number in 1..=STEPS {
        samples.push(Sample {
            seconds: number as f64 * step,
            ..Sample::default()
        });
    }
    for job in saved.ran() {
        if job.wall_seconds > 0.0 {
            spread(job, step, &mut samples);
        }
    }
    samples
}

/// Adds a job to the samples that it touches, each of which is `step` seconds long.
fn spread(job: &Job, step: f64, samples: &mut [Sample]) {
    let from = job.start_seconds / step;
    let to = job.end_seconds() / step;
    let begun = samples.iter_mut().take(to.ceil() as usize);
    for (index, sample) in begun.enumerate().skip(from as usize) {
        let left = index as f64;
        let overlap = to.min(left + 1.0) - from.max(left);
        sample.cores += overlap * job.cpu_seconds / job.wall_seconds;
        let middle = left + 0.5;
        if (from..to).contains(&middle) {
            sample.busy += 1;
            sample.rss_bytes = sample.rss_bytes.saturating_add(job.peak_rss_bytes);
        }
    }
}

//! What a queue learns of its tasks' memory.

use std::hint::black_box;

use hipkiln_jobs::{Cost, Event, Needs, Pool, Runner};
use hipkiln_tests::isolated;

use super::{pool, shell};

const MIB: u64 = 1 << 20;

/// Runs six tasks of which nothing is known, and gives the most at once and each one's peak.
fn six_tasks(pool: &Pool, work: impl Fn(&mut Runner) + Sync) -> (usize, Vec<u64>) {
    pool.run(
        |(), runner| work(runner),
        |queue| {
            (0..6).for_each(|_| queue.push((), Needs::default()));
            let mut now = 0;
            let mut most = 0;
            let mut peaks = Vec::new();
            while let Some(event) = queue.wait().unwrap() {
                match event {
                    Event::Started(()) => now += 1,
                    Event::Finished { cost, .. } => {
                        now -= 1;
                        peaks.push(cost.peak_rss_bytes / MIB);
                    }
                    _ => {}
                }
                most = most.max(now);
            }
            (most, peaks)
        },
    )
}

#[test]
fn a_cost_that_was_measured_elsewhere_is_learnt() {
    isolated(|| {
        let (most, peaks) = six_tasks(&pool(6, 350 * MIB), |runner| {
            let mut cost = Cost::default();
            cost.peak_rss_bytes = 100 * MIB;
            runner.add_cost(cost);
            std::thread::sleep(std::time::Duration::from_millis(500));
        });
        assert_eq!((most, peaks), (3, vec![100; 6]));
    });
}

mod full {
    use super::*;

    #[test]
    fn a_large_process_does_not_lend_its_size_to_its_children() {
        isolated(|| {
            let ballast = black_box(vec![1u8; 300 << 20]);
            let pool = pool(4, 280 * MIB);
            let run = |script: &str, runner: &mut Runner| {
                assert!(
                    runner
                        .run_tree(&mut shell(script))
                        .unwrap()
                        .status
                        .success()
                );
            };

            let (most, peaks) = six_tasks(&pool, |runner| run("sleep 0.5", runner));
            assert!(
                most == 4 && peaks.iter().all(|&peak| peak < 10),
                "{most} {peaks:?}"
            );

            // One holds its memory only for an instant. The other, a grandchild, asks for huge pages,
            // which take few faults.
            let brief = "exec dd if=/dev/zero of=/dev/null bs=100M count=1";
            let huge = "/usr/bin/python3 -c 'import mmap, time
pages = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)
pages.madvise(mmap.MADV_HUGEPAGE)
for at in range(0, 100 << 20, 4096): pages[at] = 1
time.sleep(1.5)'; exit";
            for script in [brief, huge] {
                let (most, peaks) = six_tasks(&pool, |runner| run(script, runner));
                let right = peaks.iter().all(|peak| (100..130).contains(peak));
                assert!(most <= 2 && right, "{script}: {most} {peaks:?}");
            }
            drop(ballast);
        });
    }
}

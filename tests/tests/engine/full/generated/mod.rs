//! Random headers and sources must come out of hipkiln as they do from clang alone.
//!
//! `HIPKILN_TEST_SEEDS=FROM..TO` chooses other cases. One in four has clang 23.
//! A seed always gives the same case, until the generator is changed.

mod case;
mod compare;
mod fragments;
mod pragmas;

use std::io::Write;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use hipkiln_tests::Toolchain;

use self::compare::Outcome;

const USUAL_SEEDS: Range<u64> = 0..36;
/// Fewer cases than this, as when one seed is repeated, say nothing about the share of headers.
const FEWEST_FOR_A_SHARE: usize = 30;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("HIPKILN_TEST_SEEDS") else {
        return USUAL_SEEDS;
    };
    match text
        .split_once("..")
        .map(|(from, to)| (from.parse(), to.parse()))
    {
        Some((Ok(from), Ok(to))) if from < to => from..to,
        _ => panic!("HIPKILN_TEST_SEEDS is `{text}`, which names no seed; write it as 0..2000"),
    }
}

/// Unlike `eprintln!`, this is not held back by the test harness until a long run has ended.
fn tell(text: &str) {
    std::io::stderr()
        .write_all(format!("{text}\n").as_bytes())
        .unwrap();
}

fn summary(outcomes: &[Outcome]) -> String {
    format!(
        "{} cases, {} with clang 23: {} used a precompiled header and {} the library's, \
         {} failed to compile on both sides, {} differ",
        outcomes.len(),
        outcomes
            .iter()
            .filter(|outcome| outcome.toolchain == Toolchain::Clang23)
            .count(),
        outcomes
            .iter()
            .filter(|outcome| outcome.used_header)
            .count(),
        outcomes
            .iter()
            .filter(|outcome| outcome.used_library)
            .count(),
        outcomes
            .iter()
            .filter(|outcome| outcome.failed_on_both_sides)
            .count(),
        outcomes
            .iter()
            .filter(|outcome| outcome.difference.is_some())
            .count(),
    )
}

#[test]
fn random_sources_give_what_clang_alone_gives() {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let cache = tempfile::tempdir().unwrap();
    let outcomes = Mutex::new(Vec::new());
    let work = || {
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end {
                return;
            }
            let outcome = compare::run(seed, cache.path());
            if let Some(difference) = &outcome.difference {
                tell(difference);
            }
            let mut outcomes = outcomes.lock().unwrap();
            outcomes.push(outcome);
            if outcomes.len() % 100 == 0 {
                tell(&summary(&outcomes));
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });

    let outcomes = outcomes.into_inner().unwrap();
    let summary = summary(&outcomes);
    tell(&summary);
    assert!(
        outcomes.iter().all(|outcome| outcome.difference.is_none()),
        "{summary}"
    );
    let used = outcomes
        .iter()
        .filter(|outcome| outcome.used_header)
        .count();
    assert!(
        outcomes.len() < FEWEST_FOR_A_SHARE || 3 * used >= outcomes.len(),
        "under a third of the cases used a precompiled header, so little was compared: {summary}"
    );
}

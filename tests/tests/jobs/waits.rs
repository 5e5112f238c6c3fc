//! No wait is silent, endless or deaf to a signal.

use std::path::Path;
use std::sync::mpsc;

use hipkiln_jobs::{Error, Event, Lock, Needs, Runner};
use hipkiln_tests::isolated;

use super::pool;

fn lock() -> Lock {
    Lock::wait(Path::new("locks"), 1).unwrap()
}

fn gets_lock(file: &&str, runner: &mut Runner) -> bool {
    runner
        .wait_for_lock(Path::new(file), 1, "the header")
        .is_some()
}

/// The texts of the waits, and the task's result. `held` is dropped when a wait is reported.
fn follow(file: &str, mut held: Option<Lock>) -> (Vec<String>, bool) {
    pool(1, 1 << 30).run(gets_lock, |queue| {
        queue.push(file, Needs::default());
        let mut texts = Vec::new();
        loop {
            match queue.wait().unwrap().unwrap() {
                Event::Waiting(text) => {
                    texts.push(text);
                    held.take();
                }
                Event::Finished { result, .. } => return (texts, result),
                _ => {}
            }
        }
    })
}

#[test]
fn a_signal_or_a_stop_ends_a_wait_for_a_lock() {
    isolated(|| {
        for by_signal in [true, false] {
            let (held, (ended, results)) = (lock(), mpsc::channel());
            // A wait that went on would get the lock, which is freed long before its time is up.
            let (finished, release) = mpsc::channel::<()>();
            let holder = std::thread::spawn(move || {
                let _ = release.recv_timeout(std::time::Duration::from_secs(20));
                drop(held);
            });
            let work = |file: &&str, runner: &mut Runner| ended.send(gets_lock(file, runner));
            let early = pool(1, 1 << 30).run(work, |queue| {
                queue.push("locks", Needs::default());
                assert!(matches!(queue.wait(), Ok(Some(Event::Started(_)))));
                if !by_signal {
                    return None;
                }
                // SAFETY: raising a signal touches no memory, and the pool catches it.
                unsafe { libc::raise(libc::SIGTERM) };
                let result = results.recv().unwrap();
                assert!(matches!(
                    queue.wait(),
                    Err(Error::Interrupted(libc::SIGTERM))
                ));
                Some(result)
            });
            assert!(
                !early.unwrap_or_else(|| results.recv().unwrap()),
                "{by_signal}"
            );
            drop(finished);
            holder.join().unwrap();
        }
    });
}

#[test]
fn a_wait_for_memory_that_others_hold_is_reported() {
    isolated(|| {
        let held = lock();
        let mut pool = pool(1, 10 << 20);
        pool.share_budget("locks".into());
        pool.run(
            |(), _| (),
            |queue| {
                queue.push((), Needs::default());
                let Ok(Some(Event::Waiting(text))) = queue.wait() else {
                    panic!("no report")
                };
                assert!(
                    text.contains("budget of 10.0 MiB") && text.contains("--memory"),
                    "{text}"
                );
                drop(held);
                assert!(matches!(queue.wait(), Ok(Some(Event::Started(())))));
            },
        );
    });
}

mod full {
    use super::*;

    #[test]
    fn a_wait_for_a_lock_is_given_up_after_one_report() {
        isolated(|| {
            assert_eq!(follow("locks", None), (vec![], true));
            assert_eq!(follow("no/such/folder", None), (vec![], false));
            let (texts, locked) = follow("locks", Some(lock()));
            assert!(
                locked && texts[0].starts_with("waiting for the header"),
                "{texts:?}"
            );

            let held = lock();
            assert_eq!(follow("locks", None), (texts, false));
            // The wait that was given up must not keep the lock when it gets it at last.
            drop(held);
            assert_eq!(follow("locks", None), (vec![], true));
        });
    }
}

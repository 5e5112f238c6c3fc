//! Runs uploads on threads of their own, so that no job waits for one.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::lock;

const MOST_THREADS: usize = 32;

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Backlog {
    waiting: VecDeque<Task>,
    threads: usize,
}

#[derive(Clone, Default)]
pub(super) struct UploadThreads {
    backlog: Arc<Mutex<Backlog>>,
    thread_ended: Arc<Condvar>,
}

impl UploadThreads {
    pub fn add(&self, upload: impl FnOnce() + Send + 'static) {
        let mut backlog = lock(&self.backlog);
        backlog.waiting.push_back(Box::new(upload));
        if backlog.threads < MOST_THREADS {
            let threads = self.clone();
            if thread::Builder::new().spawn(move || threads.work()).is_ok() {
                backlog.threads += 1;
            }
        }
    }

    fn work(&self) {
        loop {
            let mut backlog = lock(&self.backlog);
            let Some(upload) = backlog.waiting.pop_front() else {
                backlog.threads -= 1;
                self.thread_ended.notify_all();
                return;
            };
            drop(backlog);
            upload();
        }
    }

    /// Waits for the uploads, and returns how many had not ended within `limit`.
    pub fn finish(&self, limit: Duration) -> usize {
        let is_busy = |backlog: &mut Backlog| backlog.threads > 0;
        let waited = self
            .thread_ended
            .wait_timeout_while(lock(&self.backlog), limit, is_busy);
        let (mut backlog, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let left = backlog.threads + backlog.waiting.len();
        backlog.waiting.clear();
        left
    }
}

//! Runs uploads on threads of their own, so that no job waits for one.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::lock;

const MOST_THREADS: usize = 32;

type Upload = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Backlog {
    waiting: VecDeque<Upload>,
    threads: usize,
}

/// The condition is that the last thread has ended.
#[derive(Clone, Default)]
pub(super) struct Uploads(Arc<(Mutex<Backlog>, Condvar)>);

impl Uploads {
    pub fn add(&self, upload: impl FnOnce() + Send + 'static) {
        let mut backlog = lock(&self.0.0);
        backlog.waiting.push_back(Box::new(upload));
        if backlog.threads < MOST_THREADS {
            let uploads = self.clone();
            let started = thread::Builder::new().spawn(move || uploads.work());
            backlog.threads += usize::from(started.is_ok());
        }
    }

    fn work(&self) {
        let (backlog, all_ended) = &*self.0;
        loop {
            let mut backlog = lock(backlog);
            let Some(upload) = backlog.waiting.pop_front() else {
                backlog.threads -= 1;
                return all_ended.notify_all();
            };
            drop(backlog);
            upload();
        }
    }

    /// Waits for the uploads, and returns how many had not ended within `limit`.
    pub fn finish(&self, limit: Duration) -> usize {
        let (backlog, all_ended) = &*self.0;
        let waited = all_ended.wait_timeout_while(lock(backlog), limit, |it| it.threads > 0);
        let (mut backlog, _) = waited.unwrap_or_else(PoisonError::into_inner);
        backlog.threads + std::mem::take(&mut backlog.waiting).len()
    }
}

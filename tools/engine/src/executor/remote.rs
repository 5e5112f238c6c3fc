//! Looks jobs up in the remote cache, many at once and beside the jobs that run.
//!
//! A look-up mostly waits for the network, so it takes no token.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};

use hipkiln_jobs::BackgroundWork;

use super::lookup::{self, Found, Want};
use crate::base::digest::Digest;
use crate::context::Context;
use crate::error::Result;
use crate::graph::{Job, JobId};
use crate::lock;

/// A hit takes two or three requests in a row, so at 20 ms each these find over 1,000 a second.
pub(super) const MOST_AT_ONCE: usize = 64;

pub(super) struct Request {
    pub id: JobId,
    pub job: Arc<Job>,
    pub key: Digest,
    pub want: Want,
    /// Why the local cache will not do.
    pub local_reason: Option<String>,
}

impl Request {
    fn look_up(self, context: &Context) -> Result<Found> {
        match lookup::remote(context, &*self.job.action, self.key, self.want)? {
            Found::Miss(reason) => Ok(Found::Miss(self.local_reason.or(reason))),
            hit => Ok(hit),
        }
    }
}

/// The threads end with it, and leave the requests that they have not begun.
pub(super) struct Lookups<'a> {
    /// Starts one more thread, and says whether it could.
    add_thread: Box<dyn Fn() -> bool + 'a>,
    threads: usize,
    requests: Option<Sender<(Request, BackgroundWork)>>,
    waiting: Arc<Mutex<Receiver<(Request, BackgroundWork)>>>,
    answers: Receiver<(JobId, Result<Found>)>,
    pub pending: usize,
}

impl<'a> Lookups<'a> {
    pub fn new(scope: &'a Scope<'a, '_>, context: &'a Context) -> Lookups<'a> {
        let (requests, waiting) = mpsc::channel::<(Request, BackgroundWork)>();
        let (answer, answers) = mpsc::channel();
        let waiting = Arc::new(Mutex::new(waiting));
        let shared = waiting.clone();
        let add_thread = move || {
            let waiting = shared.clone();
            let answer = answer.clone();
            let work = move || {
                loop {
                    let next = lock(&waiting).recv();
                    // The work ends after the answer is sent, and so wakes the executor for it.
                    let Ok((request, _work)) = next else { break };
                    let _ = answer.send((request.id, request.look_up(context)));
                }
            };
            thread::Builder::new().spawn_scoped(scope, work).is_ok()
        };
        let add_thread = Box::new(add_thread);
        let requests = Some(requests);
        Lookups {
            add_thread,
            threads: 0,
            requests,
            waiting,
            answers,
            pending: 0,
        }
    }

    /// Whether there is a thread for one more request, now or once it is free.
    pub fn can_ask(&mut self) -> bool {
        if self.threads <= self.pending.min(MOST_AT_ONCE - 1) {
            self.threads += usize::from((self.add_thread)());
        }
        self.threads > 0
    }

    pub fn ask(&mut self, request: Request, work: BackgroundWork) {
        if let Some(requests) = &self.requests {
            self.pending += usize::from(requests.send((request, work)).is_ok());
        }
    }

    pub fn next_answer(&mut self) -> Option<(JobId, Result<Found>)> {
        let answer = self.answers.try_recv().ok()?;
        self.pending -= 1;
        Some(answer)
    }
}

impl Drop for Lookups<'_> {
    fn drop(&mut self) {
        // An idle thread holds the lock until the channel is closed.
        self.requests = None;
        lock(&self.waiting).try_iter().for_each(drop);
    }
}

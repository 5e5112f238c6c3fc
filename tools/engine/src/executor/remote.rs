//! Looks jobs up in the remote cache, many at once and beside the jobs that run.
//!
//! A look-up mostly waits for the network, so it takes no token.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};

use hipkiln_jobs::Errand;

use super::lookup::{self, Found, Miss, Wanted};
use crate::base::digest::Digest;
use crate::context::Context;
use crate::graph::{Job, JobId};
use crate::lock;

/// A hit takes two or three requests in a row, so at 20 ms each these find over 1,000 a second.
pub(super) const MOST_AT_ONCE: usize = 64;

pub(super) struct Question {
    pub id: JobId,
    pub job: Arc<Job>,
    pub key: Digest,
    pub wanted: Wanted,
    /// Why the local cache will not do.
    pub local_miss: Miss,
}

/// The threads end with it, and leave the questions that they have not begun.
pub(super) struct Lookups<'a> {
    /// Starts one more thread, and says whether it could.
    add_thread: Box<dyn Fn() -> bool + 'a>,
    threads: usize,
    questions: Option<Sender<(Question, Errand)>>,
    unasked: Arc<Mutex<Receiver<(Question, Errand)>>>,
    answers: Receiver<(JobId, Found)>,
    pub pending: usize,
}

impl<'a> Lookups<'a> {
    pub fn new(scope: &'a Scope<'a, '_>, context: &'a Context) -> Lookups<'a> {
        let (questions, unasked) = mpsc::channel::<(Question, Errand)>();
        let (answer, answers) = mpsc::channel();
        let unasked = Arc::new(Mutex::new(unasked));
        let shared = unasked.clone();
        let add_thread = move || {
            let (unasked, answer) = (shared.clone(), answer.clone());
            let work = move || {
                loop {
                    let next = lock(&unasked).recv();
                    // The errand ends after the answer is sent, and so wakes the executor for it.
                    let Ok((question, _errand)) = next else { break };
                    let Question {
                        id,
                        job,
                        key,
                        wanted,
                        local_miss,
                    } = question;
                    let found = lookup::remote(context, &job.action, key, wanted);
                    let found = found.map(|found| found.map_err(|miss| local_miss.or(miss)));
                    let _ = answer.send((id, found));
                }
            };
            thread::Builder::new().spawn_scoped(scope, work).is_ok()
        };
        let (add_thread, questions) = (Box::new(add_thread), Some(questions));
        Lookups {
            add_thread,
            threads: 0,
            questions,
            unasked,
            answers,
            pending: 0,
        }
    }

    /// Whether there is a thread for one more question, now or once it is free.
    pub fn can_ask(&mut self) -> bool {
        if self.threads <= self.pending.min(MOST_AT_ONCE - 1) {
            self.threads += usize::from((self.add_thread)());
        }
        self.threads > 0
    }

    pub fn ask(&mut self, question: Question, errand: Errand) {
        if let Some(questions) = &self.questions {
            self.pending += usize::from(questions.send((question, errand)).is_ok());
        }
    }

    pub fn next_answer(&mut self) -> Option<(JobId, Found)> {
        let answer = self.answers.try_recv().ok()?;
        self.pending -= 1;
        Some(answer)
    }
}

impl Drop for Lookups<'_> {
    fn drop(&mut self) {
        // An idle thread holds the lock until the channel is closed.
        self.questions = None;
        lock(&self.unasked).try_iter().for_each(drop);
    }
}

//! Looks up a job whose inputs are ready, and says why it has missed.

use super::lookup::{self, Found, Want};
use super::remote::Request;
use super::{Executor, Finished, Missed, Saving};
use crate::base::digest::Digest;
use crate::error::Result;
use crate::graph::{Artifact, Job, JobId, Outcome, Role};

const NEW: &str = "it has not been built here";

impl Executor<'_, '_, '_> {
    /// Deals with a job that waits for nothing, and returns it if it is a hit.
    pub(super) fn examine(&mut self, id: JobId) -> Result<Option<Finished>> {
        if self.missed.contains_key(&id) {
            // It has been waiting for helpers, or for an input that had to be made again.
            if self
                .shortcuts
                .wants_other_helpers(self.context, &self.graph, id)
            {
                self.postponed.push(id);
            } else {
                self.dispatch(id)?;
            }
            return Ok(None);
        }
        let job = self.graph.job(id).clone();
        let key = self.key(id)?;
        let want = self.want(id);
        match self.look_up(&job, key, want)? {
            Found::Miss(local_reason) if self.may_ask_remote(&job) => {
                let request = Request {
                    id,
                    job,
                    key,
                    want,
                    local_reason,
                };
                self.lookups.ask(request, self.queue.background_work());
                Ok(None)
            }
            found => self.settle(id, found, false),
        }
    }

    fn may_ask_remote(&mut self, job: &Job) -> bool {
        job.action.policy().is_shared && self.context.store.has_remote() && self.lookups.can_ask()
    }

    /// Goes on with a job that has been looked up, and returns it if it is a hit.
    pub(super) fn settle(
        &mut self,
        id: JobId,
        found: Found,
        is_remote: bool,
    ) -> Result<Option<Finished>> {
        let job = self.graph.job(id).clone();
        let log = &self.context.log;
        let mut may_use_helpers = false;
        let mut missed = Missed::default();
        match found {
            Found::Hit(artifact) if !self.is_to_be_verified(id) => {
                return Ok(Some(self.take_hit(id, artifact, is_remote)));
            }
            Found::Hit(_) => log.write(&job.label, "hit, to be verified"),
            Found::Miss(reason) => {
                missed.reason = self.explain(&job, reason);
                log.write(
                    &job.label,
                    format_args!("miss: {}", missed.reason.as_deref().unwrap_or(NEW)),
                );
                may_use_helpers = self.shortcuts.may_use_helpers(self.context, &job);
            }
        }
        self.missed.insert(id, missed);
        if may_use_helpers {
            self.postponed.push(id);
        } else {
            self.dispatch(id)?;
        }
        Ok(None)
    }

    fn take_hit(&mut self, id: JobId, artifact: Artifact, is_remote: bool) -> Finished {
        let decision = if is_remote {
            "hit in the remote cache"
        } else {
            "hit"
        };
        self.context.log.write(&self.graph.job(id).label, decision);
        let cpu_seconds = artifact.saved_seconds;
        if cpu_seconds > 0.0 || is_remote {
            self.savings.insert(
                id,
                Saving {
                    cpu_seconds,
                    is_remote,
                },
            );
        }
        self.finish(id, Outcome::Hit, Ok(artifact))
    }

    fn key(&self, id: JobId) -> Result<Digest> {
        let job = self.graph.job(id);
        let mut inputs = Vec::new();
        for &input in &job.inputs {
            inputs.extend(self.graph.artifact(input).map(|artifact| artifact.digest));
        }
        job.action.key(self.context, &inputs)
    }

    fn want(&self, id: JobId) -> Want {
        // What is read in place is only looked up for jobs that are about to read it.
        let is_read_in_place = self.graph.job(id).action.policy().is_read_in_place;
        if is_read_in_place || self.graph.dependents(id).is_empty() {
            Want::Content
        } else {
            Want::Hash
        }
    }

    /// Looks on this machine only.
    fn look_up(&self, job: &Job, key: Digest, want: Want) -> Result<Found> {
        if !self.accepts_cached(job) {
            return Ok(Found::miss("a verification asks the compiler afresh"));
        }
        match lookup::delivered(self.context, job, key) {
            Some(artifact) => Ok(Found::Hit(artifact)),
            None => lookup::stored(self.context, &*job.action, key, want),
        }
    }

    /// An outdated answer to a question would go into both sides of a verification.
    pub(super) fn accepts_cached(&self, job: &Job) -> bool {
        !self.options.verify.is_on() || job.action.policy().role != Role::Question
    }

    pub(super) fn is_to_be_verified(&self, id: JobId) -> bool {
        self.options.verify.draws(id) && self.graph.job(id).action.policy().is_verified
    }

    /// Why a job has to run: the store's reason if it has one, and else what history suggests.
    fn explain(&self, job: &Job, reason: Option<String>) -> Option<String> {
        if reason.is_some() {
            return reason;
        }
        let Some(last) = self.history.get(&job.label) else {
            return job.action.explain_first_run(self.context);
        };
        Some(
            job.action
                .explain_miss(self.context, &last, !job.inputs.is_empty()),
        )
    }

    /// Why a job that a dry run has left unfinished would run.
    pub fn reason(&self, id: JobId) -> Result<String> {
        let job = self.graph.job(id);
        if job.action.policy().role == Role::Helper {
            return Ok("several jobs share it".into());
        }
        if !self.missed.contains_key(&id) {
            return Ok("its parts are to be made".into());
        }
        let reason = match self.look_up(job, self.key(id)?, self.want(id))? {
            Found::Miss(reason) => reason,
            Found::Hit(_) => None,
        };
        Ok(self.explain(job, reason).unwrap_or(NEW.into()))
    }
}

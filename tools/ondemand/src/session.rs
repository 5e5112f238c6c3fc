//! Runs jobs that generate kernels outside any build.

use std::path::PathBuf;
use std::sync::Arc;

use hipkiln_engine::actions::CompileShortcuts;
use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::context::Context;
use hipkiln_engine::events::reporter::Start;
use hipkiln_engine::executor::{self, Finished, Options};
use hipkiln_engine::graph::Job;
use hipkiln_engine::inputs::Remembered;
use hipkiln_engine::store::cache::{LocalState, Table};
use hipkiln_engine::store::sampler::Sampler;
use hipkiln_engine::{Cache, Message, Progress, Report, Result};
use hipkiln_jobs::Pool;

/// The hashes of the compilers, which would otherwise take longer than a small kernel.
const FILES: Table<Remembered> = Table::new("generators' files");

/// A kernel must still be had where the cache cannot be.
pub(crate) fn users_cache() -> Option<Arc<Cache>> {
    let cache = Cache::locate(None).ok().filter(|it| it.create().is_ok());
    cache.map(Arc::new)
}

pub(crate) struct Session<'a> {
    pub context: Context<'a>,
    pub options: Options,
    pub pool: Pool,
}

impl<'a> Session<'a> {
    /// The scratch folder will be made in `scratch_parent`.
    pub fn new(
        variables: &'a Variables,
        cache: Option<Arc<Cache>>,
        scratch_parent: PathBuf,
        pool: Pool,
    ) -> Result<Session<'a>> {
        let remembered = LocalState(cache.clone()).get(&FILES, "");
        Ok(Session {
            context: Context::new(
                variables,
                cache,
                scratch_parent,
                remembered.unwrap_or_default(),
            )?,
            options: Options::new("on demand", Sampler::for_verifying(variables, None)?),
            pool,
        })
    }

    /// A session for one job, with its scratch folder in `TMPDIR`.
    pub fn alone(variables: &'a Variables, cache: Option<Arc<Cache>>) -> Result<Session<'a>> {
        let mut limits = hipkiln_jobs::Options::default();
        limits.jobs_alone = Some(1);
        let pool = Pool::new(variables.limits(limits)?)?;
        Session::new(variables, cache, std::env::temp_dir(), pool)
    }

    /// What the cache knows a job by.
    pub fn key(&self, job: &Job) -> Result<Digest> {
        job.action.key(&self.context, &[])
    }

    /// Gives each part to `take`, with the number of its job, and shows the message of each failure.
    pub fn run(
        &self,
        jobs: impl IntoIterator<Item = Job>,
        progress: &mut dyn Progress,
        mut take: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<Report> {
        let shortcuts = &mut CompileShortcuts::default();
        let Session {
            context,
            options,
            pool,
        } = self;
        let ((), report) = executor::run(
            context,
            pool,
            progress,
            Start::now(),
            options,
            shortcuts,
            |executor| {
                for (owner, job) in jobs.into_iter().enumerate() {
                    executor.graph.add(Job { owner, ..job });
                }
                while let Some(Finished { job, result }) = executor.next_finished()? {
                    match result {
                        Ok(made) => take(job.owner, made.bytes().unwrap_or_default())?,
                        Err(text) => executor.reporter.message(&Message {
                            module: &job.label.module,
                            targets: job.label.target.as_slice(),
                            text: &text,
                            failed: true,
                        }),
                    }
                }
                Ok(())
            },
        )?;
        let files = &context.inputs.files;
        if files.has_news(|_| true) {
            context.state.put(&FILES, "", &files.to_remember(|_| true));
        }
        Ok(report)
    }
}

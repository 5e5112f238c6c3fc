//! Notices a project's own cache in the place of the launcher.

use hipkiln_launcher::cc::other_cache::is_cache;

use super::jobs::is_gpu_compile;
use crate::report::Saved;

/// What to say if the project's cache had the place of the launcher, which then saw no compile.
pub fn displaced(saved: &Saved) -> Option<String> {
    let cache = &saved
        .outside
        .programs
        .iter()
        .find(|program| is_cache(program.name.as_ref()))?
        .name;
    let mut compiles = saved.report.jobs.iter().filter(|job| is_gpu_compile(job));
    let none_was_taken = compiles.next()?.sampled && compiles.all(|job| job.sampled);
    none_was_taken.then(|| {
        format!(
            "{cache} ran, and hipkiln took no HIP compile. To use both, put `hipkiln cc` before it, \
             as in '-DCMAKE_HIP_COMPILER_LAUNCHER=hipkiln;cc;{cache}', and likewise for CXX"
        )
    })
}

#[cfg(test)]
mod tests {
    use hipkiln_engine::{Job, Report};

    use crate::report::{Outside, Program, Saved};

    #[test]
    fn a_cache_is_blamed_only_when_the_launcher_took_nothing() {
        let is_blamed = |program: &str, sampled: &[bool]| {
            let mut saved = Saved {
                report: Report::default(),
                outside: Outside::default(),
            };
            saved.outside.programs.push(Program {
                name: program.into(),
                ..Program::default()
            });
            for &sampled in sampled {
                let mut job = Job::default();
                (job.kind, job.target, job.sampled) = ("compile".into(), "gfx90a".into(), sampled);
                saved.report.jobs.push(job);
            }
            super::displaced(&saved).is_some()
        };
        assert!(is_blamed("ccache", &[true, true]));
        assert!(!is_blamed("ccache", &[true, false]));
        assert!(!is_blamed("ccache", &[]) && !is_blamed("make", &[true]));
    }
}

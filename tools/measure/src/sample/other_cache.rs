//! Notices a project's own cache in the place of the launcher.

use hipkiln_launcher::other_cache::is_cache;

use super::jobs::is_gpu_compile;
use crate::report::Saved;

/// What to say if the project's cache had the place of the launcher, which then saw no compile.
pub fn displaced(saved: &Saved) -> Option<String> {
    let mut programs = saved.outside.programs.iter().map(|program| &program.name);
    let cache = programs.find(|name| is_cache(name.as_ref()))?;
    let compiles = saved.report.count(is_gpu_compile);
    let taken = saved.report.count(|it| is_gpu_compile(it) && !it.sampled);
    if compiles == 0 || taken > 0 {
        return None;
    }
    Some(format!(
        "{cache} ran, and hipkiln took no HIP compile. To use both, put `hipkiln cc` before it, \
         as in '-DCMAKE_HIP_COMPILER_LAUNCHER=hipkiln;cc;{cache}', and likewise for CXX"
    ))
}

#[cfg(test)]
mod tests {
    use hipkiln_engine::Job;

    use super::*;
    use crate::report::Program;

    /// `sampled` says of each compile whether it was only seen from outside.
    fn is_blamed(program: &str, sampled: &[bool]) -> bool {
        let mut saved = Saved::default();
        saved.outside.programs.push(Program {
            name: program.into(),
            ..Program::default()
        });
        for &sampled in sampled {
            let mut job = Job::default();
            job.kind = "compile".into();
            job.target = "gfx90a".into();
            job.sampled = sampled;
            saved.report.jobs.push(job);
        }
        displaced(&saved).is_some()
    }

    #[test]
    fn a_cache_is_blamed_only_when_the_launcher_took_nothing() {
        assert!(is_blamed("ccache", &[true, true]));
        assert!(!is_blamed("ccache", &[true, false]));
        assert!(!is_blamed("ccache", &[]));
        assert!(!is_blamed("make", &[true]));
    }
}

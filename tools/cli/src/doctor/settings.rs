//! The targets, limits and cache that a build would have.

use hipkiln_build::{Build, Caching, Event, Target};
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::targets::{join, none_named};
use hipkiln_jobs::{MemoryGrant, Options, Pool, format_size};

use super::finding::{Finding, Health};

/// The finding, and the targets if a sound list names any.
pub fn targets(build: &Build) -> (Finding, Option<Vec<Target>>) {
    let mut notes = String::new();
    let named = build.named_targets(&mut |event: Event| {
        if let Event::Note(note) = event {
            notes += &format!("; {note}");
        }
    });
    match named {
        Ok(Some(named)) => {
            let text = format!("{}, from {}{notes}", join(&named.targets), named.origin);
            (
                Finding::new("targets", Health::Ok, text),
                Some(named.targets),
            )
        }
        Ok(None) => (Finding::new("targets", Health::Note, none_named()), None),
        Err(error) => (Finding::new("targets", Health::Failed, error), None),
    }
}

pub fn limits(variables: &Variables) -> Vec<Finding> {
    let options = variables.limits(Options::default());
    let pool = match options.and_then(|options| Ok(Pool::new(options)?)) {
        Ok(pool) => pool,
        Err(error) => return vec![Finding::new("limits", Health::Failed, error)],
    };
    let jobs = match pool.warning() {
        Some(warning) => Err(warning),
        None => Ok(format!("{} at once, set by {}", pool.jobs(), pool.grant())),
    };
    let origin = match pool.memory_grant() {
        MemoryGrant::Asked => "HIPKILN_MEMORY".into(),
        grant => grant.to_string(),
    };
    let memory = format!("{}, set by {origin}", format_size(pool.memory()));
    vec![
        Finding::of("jobs", jobs, Health::Note),
        Finding::new("memory", Health::Ok, memory),
    ]
}

pub fn cache(build: &Build) -> Finding {
    let cache = match build.caching() {
        Ok(Caching::On(cache)) => cache,
        Ok(Caching::Off) => return Finding::new("cache", Health::Note, "it is switched off"),
        Ok(Caching::Unavailable(why)) => return Finding::new("cache", Health::Note, why),
        Err(error) => return Finding::new("cache", Health::Failed, error),
    };
    let stats = cache.stats();
    let size = format_size(stats.bytes);
    let text = format!(
        "{}, {size} of {}",
        stats.folder,
        format_size(stats.limit_bytes)
    );
    let finding = Finding::new("cache", Health::Ok, text);
    if cache.is_writable() {
        return finding;
    }
    finding.with_warning(Some("it is read-only, so it gives hits but keeps nothing"))
}

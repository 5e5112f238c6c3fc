//! What a generator's result depends on, going by what it was seen to do.

use std::path::Path;

use hipkiln_engine::base::paths::join;
use hipkiln_engine::graph::{Produced, Run};
use hipkiln_engine::inputs::{Observed, Roots};
use hipkiln_jobs::trace::{Found, Observation};

/// Ends the observation of a generator that has written below `out`.
pub(super) fn add_dependencies(run: &mut Run, out: &str, roots: &Roots, produced: &mut Produced) {
    let mut observation = run.stop_observing();
    if let Some(why) = run.obstacle_to_observing() {
        produced.note = Some(format!(
            "generators cannot be observed, as {why}. So one runs again only when its command or \
             its `inputs` change; list there all that it reads"
        ));
        return;
    }
    drop_side_effects(&mut observation, run);
    let is_own = |path: &str| {
        let path = join(run.dir, path);
        let below = Path::new(&path).strip_prefix(out);
        below.is_ok_and(|name| name.to_string_lossy().starts_with(super::UNFINISHED))
    };
    let observed = Observed::new(&observation, |path, _| {
        is_own(path) || run.is_scratch(path) || Path::new(out).starts_with(path)
    });
    produced.snapshot = run.context.inputs.snapshot(&observed, run.dir, roots);
    let mut read = produced.snapshot.dependencies.read_paths();
    if read.any(|path| may_belong_to_checkout(&roots.hide(path), run.dir)) {
        produced.names_place = true;
    }
}

/// A file that a generator only writes, such as a log, is no part of its result. One that it opens
/// for writing and leaves as it was, such as a database, is an input.
fn drop_side_effects(observation: &mut Observation, run: &Run) {
    observation.paths.retain(|path, sighting| {
        if !sighting.is_written {
            return true;
        }
        if sighting.found != Found::File {
            return false;
        }
        let change = run
            .context
            .inputs
            .changed([join(run.dir, path)].iter(), run.start);
        if change.is_none() {
            sighting.is_written = false;
            return true;
        }
        sighting.is_read
    });
}

/// Whether an absolute path outside `dir` lies so near it that another checkout may have its own.
fn may_belong_to_checkout(path: &str, dir: &str) -> bool {
    let top = |path: &str| path.split('/').nth(1).map(String::from);
    path.starts_with('/') && top(path) == top(dir)
}

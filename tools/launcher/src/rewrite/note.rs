//! Warnings that many lines of one build may have.

use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::events::progress::{Event, Progress};

/// Leaves the warning to the run above, which shows it once. Without a run it is shown now.
pub(super) fn warn_once(warning: &str, progress: &mut dyn Progress) {
    if std::env::var_os("HIPKILN_EXE").is_some() {
        Journal::named(progress).event(Event::NoteForRun(warning));
    } else {
        progress.event(Event::Note(warning));
    }
}

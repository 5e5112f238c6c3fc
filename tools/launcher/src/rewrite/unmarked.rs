//! Remembers the outputs that were cut down and have no depfile, so that a later run can warn.
//!
//! Launchers append them to a file beside the marker. The run then keeps them in the cache's local
//! state, for the next run in the same folder.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use hipkiln_engine::base::paths;
use hipkiln_engine::error::{Doing, Result};
use hipkiln_engine::store::cache::{Cache, LocalState, Table};
use serde::{Deserialize, Serialize};

/// By the folder of the run that has cut them down.
const CUT_OUTPUTS: Table<Vec<Unmarked>> = Table::new("cut outputs");

const FILE: &str = "unmarked";

#[derive(Serialize, Deserialize)]
struct Unmarked {
    path: String,
    modified: SystemTime,
    list: Vec<String>,
}

/// Tells the run whose marker is in `folder` of the output at this absolute path.
pub(super) fn add(folder: &Path, output: &str) -> Result<()> {
    let path = folder.join(FILE);
    let mut file = File::options()
        .append(true)
        .create(true)
        .open(&path)
        .doing("write", &path)?;
    file.write_all(format!("{output}\0").as_bytes())
        .doing("write", &path)
}

/// Ends a run that has enforced `list`, or none if that is empty, with its marker in `folder`.
/// Returns a warning if outputs are left that an earlier run here has cut down to another list.
pub(crate) fn review_cut_outputs(folder: &Path, list: &[String]) -> Option<String> {
    let cache = Cache::locate(None).ok()?;
    let state = LocalState(Some(Arc::new(cache)));
    let dir = paths::current_dir().ok()?;
    let mut outputs: Vec<Unmarked> = state.get(&CUT_OUTPUTS, &dir).unwrap_or_default();
    let added = fs::read_to_string(folder.join(FILE)).unwrap_or_default();
    if outputs.is_empty() && added.is_empty() {
        return None;
    }
    outputs.retain(|output| modified(&output.path) == Some(output.modified));
    for path in added.split_terminator('\0') {
        if let Some(modified) = modified(path) {
            outputs.push(Unmarked {
                path: path.into(),
                modified,
                list: list.to_vec(),
            });
        }
    }
    state.put(&CUT_OUTPUTS, &dir, &outputs);

    outputs.retain(|output| output.list != list);
    warning_about(&outputs)
}

fn warning_about(outputs: &[Unmarked]) -> Option<String> {
    let first = outputs.first()?;
    let others = match outputs.len() - 1 {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!(
        "warning: an earlier --only-targets held {}{others} to {}, and this build has left that as \
         it was; build again from clean",
        first.path,
        first.list.join(", ")
    ))
}

fn modified(path: &str) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

//! Keeps the two outputs of a verification that has failed.

use crate::error::{Doing, Result};
use crate::events::label::Label;

/// Saves both outputs, and returns the message for the user. `plain` is the plain run's output, or
/// else what it printed as it failed.
pub(super) fn keep_difference(
    label: &Label,
    what: &str,
    ours: &[u8],
    plain: std::result::Result<Vec<u8>, String>,
) -> Result<String> {
    let folder = tempfile::Builder::new().prefix("hipkiln-verify-").tempdir();
    let folder = folder.doing("write to", std::env::temp_dir())?.keep();
    let keep = |name: &str, bytes: &[u8]| {
        let path = folder.join(name);
        std::fs::write(&path, bytes)
            .doing("write", &path)
            .map(|()| path.display().to_string())
    };
    let ours = keep("hipkiln", ours)?;
    let finding = match plain {
        Ok(plain) => {
            format!(
                "the {what}, {ours}, differs from a plain run's, {}",
                keep("plain", &plain)?
            )
        }
        Err(text) => {
            format!(
                "a plain run rejects the input of the {what}, {ours}:\n{}",
                text.trim_end()
            )
        }
    };
    Ok(format!(
        "error: verification failed for {label}: {finding}\nIts entry has been dropped from the \
         cache. Please report this, and meanwhile build with HIPKILN_PCH=0 and HIPKILN_STAGES=0.\n"
    ))
}

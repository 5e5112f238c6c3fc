//! `NAME.json` beside a prebuilt library: what that was made from.
//!
//! Paths are [portable](super::script::Script::portable).

use std::collections::{BTreeMap, BTreeSet};

use hipkiln_engine::base::digest::Digest;
use serde::{Deserialize, Serialize};

pub(super) const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub version: u32,
    /// The hashes of the two files that it speaks of.
    pub library: Digest,
    pub bindings: Digest,
    /// The targets as they were typed.
    pub list: String,
    /// What they came to.
    pub targets: Vec<String>,
    /// The triple that the code for `host` is for.
    pub machine: String,
    /// The [settings](super::settings) of the build script.
    pub settings: Vec<String>,
    /// The variables that generators have declared.
    pub variables: BTreeMap<String, Option<String>>,
    /// The hash of each file that was read.
    pub files: BTreeMap<String, Digest>,
    /// The hash of the names in each folder that was listed.
    pub listings: BTreeMap<String, Digest>,
    /// What was looked for in vain. A file there could take another's place.
    pub absent: BTreeSet<String>,
}

/// What every version has.
#[derive(Deserialize)]
struct Head {
    version: u32,
}

impl Record {
    /// The error completes a sentence that starts with the file's name.
    pub fn parse(text: &str) -> Result<Record, String> {
        let text = text.trim_start_matches('\u{feff}');
        let damaged = |error| format!("is damaged ({error})");
        let Head { version } = serde_json::from_str(text).map_err(damaged)?;
        if version != VERSION {
            return Err(format!(
                "has version {version}, and this hipkiln-build reads {VERSION}: run `cargo update`"
            ));
        }
        serde_json::from_str(text).map_err(damaged)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string_pretty(self).expect("plain data can always be written") + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_record_is_refused_with_its_version() {
        let why = Record::parse(r#"{"version": 2, "files": 7}"#)
            .err()
            .unwrap();
        assert!(why.starts_with("has version 2"), "{why}");
    }

    #[test]
    fn hostile_records() {
        let record = Record {
            version: VERSION,
            files: [("hip/k.hip".into(), Digest::of(b"k"))].into(),
            absent: ["hip/cmath".into()].into(),
            ..Record::default()
        };
        hipkiln_hostile::check(&[record.to_text()], |bytes| {
            Record::parse(&String::from_utf8_lossy(bytes)).is_ok()
        });
    }
}

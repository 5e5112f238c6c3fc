//! The files that are compiled for one goal.
//!
//! Code for `host` and `sm_NN` is not linked from parts. There, several sources are compiled as one
//! unity file that includes them all.

use std::sync::Arc;

use hipkiln_engine::base::atomic;
use hipkiln_engine::base::paths::join;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::Result;
use hipkiln_object::Target;

use super::recipes::Purpose;
use crate::request::module::{self, Language};
use crate::request::wrapper;

const UNITY_FILE: &str = ".all.hip";

#[derive(Clone)]
pub(super) struct Sources {
    /// The folder in which they are compiled.
    pub dir: Arc<str>,
    pub files: Arc<[Arc<str>]>,
    pub purpose: Purpose,
}

impl Sources {
    pub fn one(dir: &Arc<str>, file: Arc<str>) -> Sources {
        Sources {
            dir: dir.clone(),
            files: [file].into(),
            purpose: Purpose::Source,
        }
    }

    /// Those of a module with several sources.
    pub fn several(
        context: &Context,
        dir: &Arc<str>,
        files: &Arc<[Arc<str>]>,
        target: Target,
    ) -> Result<Sources> {
        if target.amd().is_some() {
            return Ok(Sources {
                dir: dir.clone(),
                files: files.clone(),
                purpose: Purpose::Relocatable,
            });
        }
        let text = unity_text(dir, files, dir)?;
        let unity = [(UNITY_FILE, text.as_str())];
        let folder = context.state.unpack(&unity, &context.scratch)?;
        Ok(Sources::one(dir, join(&folder, UNITY_FILE).into()))
    }

    /// Those that a generator has written into `dir`.
    pub fn generated(dir: String, mut files: Vec<Arc<str>>, target: Target) -> Result<Sources> {
        let purpose = match target.amd() {
            Some(_) => Purpose::Part,
            None => Purpose::Generated,
        };
        if purpose == Purpose::Generated && files.len() > 1 {
            let text = unity_text(&dir, &files, "")?;
            atomic::replace(join(&dir, UNITY_FILE).as_ref(), text.as_bytes())?;
            files = vec![UNITY_FILE.into()];
        }
        Ok(Sources {
            dir: dir.into(),
            files: files.into(),
            purpose,
        })
    }
}

/// What to compile of the files that a generator wrote.
pub(super) fn among(names: &[String]) -> Vec<Arc<str>> {
    let mut sources = Vec::new();
    for name in names {
        if name.ends_with(".hip") || Language::of(name) != Language::Hip {
            sources.push(module::as_argument(name));
        }
    }
    sources.sort();
    sources
}

/// The text that includes these files in `dir`, which it reaches as `dir_from_text`.
///
/// As in a compile of its own, no source sees the macros that another has defined itself.
fn unity_text(dir: &str, files: &[Arc<str>], dir_from_text: &str) -> Result<String> {
    let mut text = String::new();
    for file in files {
        let include = wrapper::include(&join(dir_from_text, file))?;
        text += &wrapper::restoring_macros(&include, &join(dir, file))?;
    }
    Ok(text)
}

//! The keys of a manifest.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

/// A list of strings, and its place in the file.
pub(super) type Words = Spanned<Vec<String>>;

/// Flags by the pattern of the targets that get them.
pub(super) type FlagsFor = BTreeMap<String, Words>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Document {
    pub targets: Option<Spanned<Value>>,
    pub flags: Option<Words>,
    #[serde(default)]
    pub flags_for: FlagsFor,
    #[serde(default)]
    pub cuda_spellings: bool,
    #[serde(default)]
    pub module: Vec<Spanned<Table>>,
}

/// One `[[module]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    pub source: Option<Spanned<String>>,
    pub sources: Option<Words>,
    pub name: Option<Spanned<String>>,
    #[serde(default)]
    pub variants: BTreeMap<String, Spanned<Vec<Value>>>,
    pub flags: Option<Words>,
    #[serde(default)]
    pub flags_for: FlagsFor,
    pub cuda_spellings: Option<bool>,
    pub only: Option<Vec<Spanned<String>>>,
    pub generate: Option<Words>,
    pub inputs: Option<Spanned<Vec<Spanned<String>>>>,
    pub env: Option<Words>,
    pub jobserver: Option<Spanned<Jobserver>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Jobserver {
    Pipe,
    Fifo,
}

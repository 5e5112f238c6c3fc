//! The environment, remembering what was asked of it so that Cargo can be told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use crate::base::intercept::without_intercept;
use crate::error::{Error, Result};
use crate::lock;

pub struct Variables {
    values: BTreeMap<String, String>,
    asked: Mutex<BTreeSet<String>>,
}

impl Variables {
    pub fn of_process() -> Variables {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut variables =
            Variables::new(std::env::vars_os().map(|(name, value)| (text(name), text(value))));
        // A result has the same key below `hipkiln run` as without it.
        if let Some(list) = variables.values.remove("LD_PRELOAD") {
            let others = without_intercept(&list);
            if !others.is_empty() {
                variables.values.insert("LD_PRELOAD".into(), others);
            }
        }
        variables
    }

    pub fn new(pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        let values = pairs
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Variables {
            values,
            asked: Mutex::default(),
        }
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.exact(name).filter(|value| !value.is_empty())
    }

    /// As [`Variables::get`], for one whose change is no reason to build again.
    pub fn undeclared(&self, name: &str) -> Option<&str> {
        self.values
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// A variable that is on or off, if it is set.
    pub fn switch(&self, name: &str) -> Result<Option<bool>> {
        let Some(value) = self.get(name) else {
            return Ok(None);
        };
        match value.trim().to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(Some(true)),
            "0" | "false" | "no" | "off" => Ok(Some(false)),
            _ => Err(Error::Usage(format!(
                "{name} is `{value}`; set it to 0 or 1"
            ))),
        }
    }

    fn exact(&self, name: &str) -> Option<&str> {
        lock(&self.asked).insert(name.to_owned());
        self.values.get(name).map(String::as_str)
    }

    /// `NAME=value` for each of these that is set. A name that ends in `*` is a prefix.
    pub fn settings(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
        let mut settings = Vec::new();
        for name in names {
            let name = name.as_ref();
            let found: Vec<&str> = match name.strip_suffix('*') {
                Some(start) => self
                    .values
                    .keys()
                    .map(|n| &**n)
                    .filter(|n| n.starts_with(start))
                    .collect(),
                None => vec![name],
            };
            settings.extend(
                found
                    .iter()
                    .filter_map(|n| Some(format!("{n}={}", self.exact(n)?))),
            );
        }
        settings
    }

    /// Fills in the memory budget from its variable, unless it is set.
    pub fn limits(&self, mut limits: hipkiln_jobs::Options) -> Result<hipkiln_jobs::Options> {
        if let (None, Some(text)) = (limits.memory, self.undeclared("HIPKILN_MEMORY")) {
            let size = hipkiln_jobs::parse_size(text);
            limits.memory =
                Some(size.map_err(|cause| Error::Usage(format!("HIPKILN_MEMORY: {cause}")))?);
        }
        Ok(limits)
    }

    pub fn path(&self) -> &str {
        self.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin")
    }

    pub fn asked(&self) -> BTreeSet<String> {
        let mut asked = lock(&self.asked).clone();
        // Cargo would otherwise build again at every change between `hipkiln run` and none.
        if !self.values.contains_key("LD_PRELOAD") {
            asked.remove("LD_PRELOAD");
        }
        asked
    }
}

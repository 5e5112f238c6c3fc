//! The environment, remembering what was asked of it so that Cargo can be told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use crate::base::intercept::without_intercept;
use crate::error::{Error, Result};
use crate::lock;

/// The switch that keeps the base folder away from the compiler.
pub const MAP_PATHS: &str = "HIPKILN_MAP_PATHS";

/// Further flags for AMD targets. Spack puts here what hipcc needs to find its GCC.
pub const APPENDED_FLAGS: &str = "HIPCC_COMPILE_FLAGS_APPEND";

/// A copy of the environment.
pub struct Variables {
    values: BTreeMap<String, String>,
    asked: Mutex<BTreeSet<String>>,
}

impl Variables {
    /// Those of this process.
    pub fn of_process() -> Variables {
        let mut values = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            values.insert(name, value.to_string_lossy().into_owned());
        }
        // A result has the same key below `hipkiln run` as without it.
        if let Some(list) = values.remove("LD_PRELOAD") {
            let others = without_intercept(&list);
            if !others.is_empty() {
                values.insert("LD_PRELOAD".into(), others);
            }
        }
        Variables {
            values,
            asked: Mutex::default(),
        }
    }

    /// Just these names and values.
    pub fn new(pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        let mut values = BTreeMap::new();
        for (name, value) in pairs {
            values.insert(name.into(), value.into());
        }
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
        let value = self.values.get(name)?;
        if value.is_empty() { None } else { Some(value) }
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
            let Some(prefix) = name.strip_suffix('*') else {
                settings.extend(self.setting(name));
                continue;
            };
            for name in self.values.keys() {
                if name.starts_with(prefix) {
                    settings.extend(self.setting(name));
                }
            }
        }
        settings
    }

    fn setting(&self, name: &str) -> Option<String> {
        Some(format!("{name}={}", self.exact(name)?))
    }

    /// Fills in the memory budget from its variable, unless it is set.
    #[cfg(feature = "executor")]
    pub fn limits(&self, mut limits: hipkiln_jobs::Options) -> Result<hipkiln_jobs::Options> {
        if limits.memory.is_some() {
            return Ok(limits);
        }
        if let Some(text) = self.undeclared("HIPKILN_MEMORY") {
            let bytes = hipkiln_jobs::parse_size(text)
                .map_err(|cause| Error::usage_at("HIPKILN_MEMORY", cause))?;
            limits.memory = Some(bytes);
        }
        Ok(limits)
    }

    /// `PATH`, or else the usual folders.
    pub fn path(&self) -> &str {
        self.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin")
    }

    /// The names of the variables whose change is a reason to build again.
    pub fn asked(&self) -> BTreeSet<String> {
        let mut asked = lock(&self.asked).clone();
        // Cargo would otherwise build again at every change between `hipkiln run` and none.
        if !self.values.contains_key("LD_PRELOAD") {
            asked.remove("LD_PRELOAD");
        }
        asked
    }
}

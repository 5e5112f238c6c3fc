//! One call of [`Build::compile`], and what Cargo tells it.

use std::env;
use std::path::{Path, PathBuf};

use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::error::{Error, Result};

use crate::builder::Build;

/// Stands for the output folder wherever a path is recorded.
const OUT_DIR: &str = "$OUT_DIR";

pub(super) struct Script<'a> {
    pub build: &'a Build,
    /// The library's name.
    pub name: &'a str,
    pub out_dir: PathBuf,
    /// The crate's folder, in which the script runs.
    pub package: String,
    pub variables: Variables,
}

impl<'a> Script<'a> {
    pub fn new(build: &'a Build, name: &'a str) -> Result<Script<'a>> {
        let Some(out_dir) = env::var_os("OUT_DIR") else {
            return Err(Error::Usage(
                "OUT_DIR is not set: `compile` is for build scripts, and `run` for other programs"
                    .into(),
            ));
        };
        Ok(Script {
            build,
            name,
            out_dir: out_dir.into(),
            package: paths::current_dir()?,
            variables: Variables::of_process(),
        })
    }

    /// The library's output folder.
    pub fn out(&self) -> PathBuf {
        self.out_dir.join(self.name)
    }

    pub fn library_file(&self) -> String {
        format!("{}.hipkiln", self.name)
    }

    pub fn bindings_file(&self) -> String {
        format!("{}.hipkiln.rs", self.name)
    }

    pub fn record_file(&self) -> String {
        format!("{}.json", self.name)
    }

    /// The triple of the machine that the program is for.
    pub fn machine(&self) -> &str {
        self.variables.undeclared("TARGET").unwrap_or_default()
    }

    pub fn is_on_docs_rs(&self) -> bool {
        self.variables.get("DOCS_RS").is_some()
    }

    /// The variable reaches every crate of a build, but only a checkout is the user's to change.
    pub fn folder_to_prebuild(&self) -> Result<Option<&Path>> {
        let Some(folder) = &self.build.prebuilt else {
            return Ok(None);
        };
        if self.is_packaged() || self.is_fetched() {
            return Ok(None);
        }
        if self.variables.switch("HIPKILN_PREBUILD")? != Some(true) {
            return Ok(None);
        }
        Ok(Some(folder))
    }

    /// Whether `cargo package` or `cargo publish` is trying what it has just packed.
    pub fn is_verifying_package(&self) -> bool {
        let is_in_place = paths::parent(&self.package).ends_with("/package");
        is_in_place && self.is_packaged() && !self.is_fetched()
    }

    fn is_packaged(&self) -> bool {
        Path::new(&self.package).join("Cargo.toml.orig").exists()
    }

    /// Cargo marks what it has downloaded, cloned or vendored.
    fn is_fetched(&self) -> bool {
        let package = Path::new(&self.package);
        let is_marked = |folder: &Path| folder.join(".cargo-ok").exists();
        package.join(".cargo-checksum.json").exists() || package.ancestors().any(is_marked)
    }

    /// A path or a flag, as it would read wherever the crate and its output folder lay.
    pub fn portable(&self, text: &str) -> String {
        let text = replace_folder(text, &self.out_dir.to_string_lossy(), OUT_DIR);
        let text = replace_folder(&text, &self.package, ".");
        // Cargo may reach the crate through a link.
        match self.variables.undeclared("CARGO_MANIFEST_DIR") {
            Some(folder) if paths::canonical(folder).as_ref() == Some(&self.package) => {
                replace_folder(&text, folder, ".")
            }
            _ => text,
        }
    }

    /// Where a [portable](Script::portable) path leads here.
    pub fn locate(&self, path: &str) -> String {
        match path.strip_prefix(OUT_DIR) {
            Some(rest) => format!("{}{rest}", self.out_dir.display()),
            None => paths::join(&self.package, path),
        }
    }
}

/// Replaces a folder's path where it starts a path, as in `-I/folder/include`.
fn replace_folder(text: &str, folder: &str, instead: &str) -> String {
    let (option, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    let starts_path = option.is_empty() || option.starts_with(['-', '@']);
    match path.strip_prefix(folder) {
        Some(rest) if starts_path && (rest.is_empty() || rest.starts_with('/')) => {
            format!("{option}{instead}{rest}")
        }
        _ => text.into(),
    }
}

pub(super) fn warn(text: &str) {
    for line in text.lines() {
        println!("cargo:warning={line}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_folder_at_the_start_of_a_path_is_replaced() {
        for (text, portable) in [
            ("/app/hip/k.hip", "./hip/k.hip"),
            ("-I/app", "-I."),
            ("@/app/flags", "@./flags"),
            ("-I/app-common", "-I/app-common"),
            ("/src/app/k.hip", "/src/app/k.hip"),
            ("hip/app/k.hip", "hip/app/k.hip"),
        ] {
            assert_eq!(replace_folder(text, "/app", "."), portable);
        }
    }
}

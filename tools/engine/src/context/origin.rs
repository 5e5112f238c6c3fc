//! Whose compile this is: its package, and the folder that its paths are relative to.

use std::path::Path;

use crate::base::paths::{self, below};
use crate::base::variables::Variables;
use crate::error::{Error, Result};

/// Spack sets it to the package's name, a dash and the start of the spec's hash.
const SPACK_ID: &str = "SPACK_DEBUG_LOG_ID";

/// The package that a process is building, given a way to read its variables.
pub fn package_of<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
    if let Some(package) = get("HIPKILN_PACKAGE") {
        return Some(package);
    }
    if let Some((package, _)) = get(SPACK_ID).and_then(|id| id.rsplit_once('-')) {
        return Some(package);
    }
    get("CARGO_PKG_NAME")
}

/// Where a build comes from, as its variables tell.
#[derive(Default)]
pub struct Origin {
    /// The package under which its cost is reported.
    pub package: Option<String>,
    /// `HIPKILN_BASE_DIR`, as it is spelled and as it really is.
    bases: Vec<String>,
    /// The start of the hash of the spec that Spack is building.
    spec_hash: Option<String>,
}

impl Origin {
    /// Fails if the base folder is not absolute.
    pub fn of(variables: &Variables) -> Result<Origin> {
        let mut bases = Vec::new();
        if let Some(base) = variables.get("HIPKILN_BASE_DIR") {
            if !base.starts_with('/') {
                return Err(Error::Usage(format!(
                    "HIPKILN_BASE_DIR is `{base}`, but compiles run in many folders; give an \
                     absolute path"
                )));
            }
            bases.push(base.to_owned());
            bases.extend(paths::canonical(base));
        }
        Ok(Origin {
            package: package_of(|name| variables.undeclared(name)).map(String::from),
            bases,
            spec_hash: spec_hash(variables).map(String::from),
        })
    }

    /// Whether results are to serve compiles in other folders too. Under Spack they always are,
    /// since each spec has a stage of its own.
    pub fn relocates(&self) -> bool {
        !self.bases.is_empty() || self.spec_hash.is_some()
    }

    /// The name that the file at `path`, as seen from `dir`, has in every checkout or
    /// stage. It is `None` for a file that does not move with them.
    pub fn relative(&self, path: &str, dir: &str) -> Option<String> {
        let path = paths::join(dir, path);
        let relative = below(self.base_of(&path)?, &path)?;
        Some(match &self.spec_hash {
            Some(hash) => relative.replace(hash, ""),
            None => relative.into(),
        })
    }

    /// The start of an absolute path that is Spack's stage or the base folder, if it has one.
    pub fn base_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        let mut starts = Path::new(path).ancestors().filter_map(Path::to_str);
        if let Some(hash) = &self.spec_hash {
            // The stage and the build folder in it both have the hash in their names.
            let stage = starts
                .clone()
                .filter(|it| paths::file_name(it).contains(hash))
                .last();
            if stage.is_some() {
                return stage;
            }
        }
        starts.find(|start| {
            self.bases
                .iter()
                .any(|base| Path::new(base) == Path::new(start))
        })
    }
}

fn spec_hash(variables: &Variables) -> Option<&str> {
    let (_, hash) = variables.undeclared(SPACK_ID)?.rsplit_once('-')?;
    if hash.is_empty() { None } else { Some(hash) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_one_name_wherever_it_is_built() {
        let relative = |name: &str, value: &str, path: &str, dir: &str| {
            Origin::of(&Variables::new([(name, value)]))
                .unwrap()
                .relative(path, dir)
        };
        let base = |path| relative("HIPKILN_BASE_DIR", "/a", path, "/a/build-2");
        assert_eq!(base("/a/src/k.hip").unwrap(), "src/k.hip");
        assert_eq!(base("k.hip").unwrap(), "build-2/k.hip");
        assert_eq!(base("/ab/k.hip"), None);
        let dir = "/t/spack-stage-my-lib-1.0-abcdefgxyz/spack-build-abcdefg";
        assert_eq!(
            relative(SPACK_ID, "my-lib-abcdefg", "k.o", dir).unwrap(),
            "spack-build-/k.o"
        );
        assert_eq!(relative("OTHER", "1", "k.o", dir), None);
    }

    #[test]
    fn a_crate_that_spack_builds_belongs_to_spacks_package() {
        let variables = Variables::new([(SPACK_ID, "my-lib-abcdefg"), ("CARGO_PKG_NAME", "part")]);
        assert_eq!(Origin::of(&variables).unwrap().package.unwrap(), "my-lib");
    }
}

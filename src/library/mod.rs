//! The modules that a build script compiled.

mod external;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hipkiln_object::library::{Archive, ArchiveEntry, Contents, limit_of};
use hipkiln_object::{FormatError, Target, TargetPattern};

use self::external::ExternalFile;
use crate::error::{Error, ErrorKind, Result, fail, list};

/// Embeds the [`Library`] that the build script compiled under this name.
///
/// ```ignore
/// static KERNELS: hipkiln::Library = hipkiln::include_library!("kernels");
/// ```
#[macro_export]
macro_rules! include_library {
    ($name:literal) => {{
        const NAME: &str = $name;
        static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".hipkiln"));
        // SAFETY: this crate's own build script made the file.
        unsafe { $crate::Library::embedded(NAME, BYTES) }
    }};
}

/// Modules for one or more targets. A target's code is read only when a device asks for it.
pub struct Library {
    name: &'static str,
    bytes: &'static [u8],
    index: OnceLock<Result<Index>>,
}

/// Where each target's modules are.
struct Index {
    /// Where the build left the files of a library that is not embedded.
    folder: PathBuf,
    parts: Vec<Part>,
    /// Which modules are for some targets only.
    limits: &'static [u8],
}

/// The modules for one target.
struct Part {
    label: ArchiveEntry,
    storage: Storage,
}

enum Storage {
    Embedded(&'static [u8]),
    External(OnceLock<Result<ExternalFile>>),
}

impl Library {
    /// For [`include_library!`] only.
    ///
    /// # Safety
    ///
    /// The bytes hold code that will be loaded, so `hipkiln-build` must have made them.
    #[doc(hidden)]
    pub const unsafe fn embedded(name: &'static str, bytes: &'static [u8]) -> Library {
        Library {
            name,
            bytes,
            index: OnceLock::new(),
        }
    }

    /// The targets that it was built for.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let parts = &self.index()?.parts;
        Ok(parts.iter().map(|part| part.label.target).collect())
    }

    /// The names of its modules for one target, in order.
    pub fn modules(&self, target: Target) -> Result<Vec<&str>> {
        self.first_modules(target, usize::MAX)
    }

    /// As [`Library::modules`], but it reads no more than `most` names.
    pub(crate) fn first_modules(&self, target: Target, most: usize) -> Result<Vec<&str>> {
        let names = self.read(target, |modules| modules.names().take(most).collect())?;
        Ok(names.unwrap_or_default())
    }

    /// A module's code, if it was built for the target.
    pub(crate) fn code(&self, target: Target, module: &str) -> Result<Option<Vec<u8>>> {
        let code = self.read(target, |modules| modules.module(module))?;
        Ok(code.flatten())
    }

    /// Refuses a module that no list of targets would build for this device.
    pub(crate) fn check_suits(&self, module: &str, device: Target) -> Result<()> {
        let limit = limit_of(self.index()?.limits, module).map_err(|e| self.damaged(e))?;
        let Some(patterns) = limit else {
            return Ok(());
        };
        if patterns.iter().any(|pattern| pattern.serves(device)) {
            return Ok(());
        }
        fail!(
            NoCode,
            "there is no code for {device}, as the module is written only for {}: use such a \
             device, or have the build script give the module to this target too",
            list(patterns.iter().map(TargetPattern::as_str))
        )
    }

    /// Static bytes never move, so no other library has this number.
    pub(crate) fn identity(&self) -> usize {
        self.bytes.as_ptr().addr()
    }

    fn index(&self) -> Result<&Index> {
        let index = self.index.get_or_init(|| self.read_index());
        index.as_ref().map_err(Error::clone)
    }

    fn read_index(&self) -> Result<Index> {
        let (contents, rest) = Contents::parse(self.bytes).map_err(|e| self.damaged(e))?;
        let (embedded, limits) = contents.split(rest).map_err(|e| self.damaged(e))?;
        let mut embedded = embedded.into_iter();
        let mut parts = Vec::new();
        for label in contents.archives {
            let storage = match embedded.next() {
                Some(bytes) => Storage::Embedded(bytes),
                None => Storage::External(OnceLock::new()),
            };
            parts.push(Part { label, storage });
        }
        Ok(Index {
            folder: contents.folder.into(),
            parts,
            limits,
        })
    }

    /// Reads from the modules for `target`, if the library was built for it.
    fn read<'a, R>(
        &'a self,
        target: Target,
        read: impl FnOnce(Archive<'a>) -> std::result::Result<R, FormatError>,
    ) -> Result<Option<R>> {
        let index = self.index()?;
        let Some(part) = index.parts.iter().find(|it| it.label.target == target) else {
            return Ok(None);
        };
        let read_bytes = |bytes| read(Archive::parse(bytes)?);
        let found = match &part.storage {
            Storage::Embedded(bytes) => read_bytes(bytes),
            Storage::External(file) => {
                let file = file.get_or_init(|| self.open_external(&part.label, &index.folder));
                let file = file.as_ref().map_err(Error::clone)?;
                file.read(read_bytes).map_err(|cause| self.damaged(cause))?
            }
        };
        found.map(Some).map_err(|cause| self.damaged(cause))
    }

    /// Looks for a target's file beside the executable, and then where the build left it.
    fn open_external(&self, label: &ArchiveEntry, built: &Path) -> Result<ExternalFile> {
        let installed = format!("{}.kernels", self.name);
        let mut folders = Vec::new();
        if let Ok(program) = std::env::current_exe() {
            folders.push(program.with_file_name(&installed));
        }
        folders.push(built.into());
        for folder in &folders {
            let path = folder.join(&label.file);
            if path.exists() {
                return ExternalFile::open(path, label.len).map_err(|cause| self.damaged(cause));
            }
        }
        fail!(
            BadCode,
            "library `{}` needs {}, which is in none of {}: install this build's {installed} \
             beside the executable",
            self.name,
            label.file,
            list(folders.iter().map(|folder| folder.display()))
        )
    }

    fn damaged(&self, cause: impl Display) -> Error {
        ErrorKind::BadCode.error(format_args!("cannot read library `{}`: {cause}", self.name))
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

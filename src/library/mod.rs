//! The modules that a build script compiled.

mod external;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hipkiln_object::FormatError;
use hipkiln_object::library::{Contents, Label, Shelf};

use self::external::ShelfFile;
use crate::error::{fail, list};
use crate::{Error, ErrorKind, Result, Target};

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
    opened: OnceLock<Result<Opened>>,
}

struct Opened {
    folder: PathBuf,
    shelves: Vec<(Label, Store)>,
}

enum Store {
    Embedded(&'static [u8]),
    File(OnceLock<Result<ShelfFile>>),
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
            opened: OnceLock::new(),
        }
    }

    /// The targets that it was built for.
    pub fn targets(&self) -> Result<Vec<Target>> {
        Ok(self
            .open()?
            .shelves
            .iter()
            .map(|(label, _)| label.target)
            .collect())
    }

    /// The names of its modules for one target, in order.
    pub fn modules(&self, target: Target) -> Result<Vec<&str>> {
        Ok(self
            .read(target, |shelf| shelf.names().collect())?
            .unwrap_or_default())
    }

    /// A module's code, if it was built for the target.
    pub(crate) fn code(&self, target: Target, module: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.read(target, |shelf| shelf.module(module))?.flatten())
    }

    /// Static bytes never move, so no other library has this number.
    pub(crate) fn identity(&self) -> usize {
        self.bytes.as_ptr().addr()
    }

    fn open(&self) -> Result<&Opened> {
        let open = || {
            let (contents, mut rest) = Contents::parse(self.bytes).map_err(|e| self.damaged(e))?;
            let mut shelves = Vec::new();
            for label in contents.shelves {
                let store = if contents.folder.is_empty() {
                    let split = rest.split_at_checked(label.len as usize);
                    let (shelf, later) = split.ok_or_else(|| self.damaged("it is cut short"))?;
                    rest = later;
                    Store::Embedded(shelf)
                } else {
                    Store::File(OnceLock::new())
                };
                shelves.push((label, store));
            }
            Ok(Opened {
                folder: contents.folder.into(),
                shelves,
            })
        };
        self.opened.get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// Reads from the shelf for `target`, if there is one.
    fn read<'a, R>(
        &'a self,
        target: Target,
        read: impl FnOnce(Shelf<'a>) -> std::result::Result<R, FormatError>,
    ) -> Result<Option<R>> {
        let Opened { folder, shelves } = self.open()?;
        let read = |bytes| {
            Shelf::parse(bytes)
                .and_then(read)
                .map_err(|cause| cause.to_string())
        };
        let found = match shelves.iter().find(|(label, _)| label.target == target) {
            None => return Ok(None),
            Some((_, Store::Embedded(bytes))) => read(bytes),
            Some((label, Store::File(file))) => {
                let file = file.get_or_init(|| self.find(label, folder));
                file.as_ref().map_err(Error::clone)?.read(read)
            }
        };
        found.map(Some).map_err(|cause| self.damaged(cause))
    }

    /// Looks for a shelf beside the executable, and then where the build left it.
    fn find(&self, label: &Label, built: &Path) -> Result<ShelfFile> {
        let file = &label.file;
        let folder = format!("{}.kernels", self.name);
        let beside = std::env::current_exe().map(|program| program.with_file_name(&folder));
        let folders: Vec<_> = beside.into_iter().chain([built.into()]).collect();
        let Some(path) = folders
            .iter()
            .map(|folder| folder.join(file))
            .find(|path| path.exists())
        else {
            fail!(
                BadCode,
                "library `{}` needs {file}, which is in none of {}: install this build's \
                 {folder} beside the executable",
                self.name,
                list(folders.iter().map(|folder| folder.display()))
            )
        };
        ShelfFile::open(path, label).map_err(|cause| self.damaged(cause))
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

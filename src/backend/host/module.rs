//! Loads the shared objects that `hipkiln-build` makes for the host.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::NamedTempFile;

use crate::backend::Raw;
use crate::error::{Error, ErrorKind, Result};

pub(super) struct Module {
    library: libloading::Library,
    /// Debuggers and sanitizers read a module's debug information through this descriptor.
    _file: Option<File>,
}

fn cannot_load(cause: impl Display) -> Error {
    ErrorKind::BadCode.error(format_args!("cannot load it on this CPU: {cause}"))
}

impl Module {
    /// Loading runs the code's initialisers.
    pub(super) unsafe fn load(code: &[u8]) -> Result<Module> {
        let has_debug = has_debug_information(code);
        if has_debug {
            // SAFETY: the contract is the same.
            if let Some(module) = unsafe { Module::load_from_named_file(code) } {
                return Ok(module);
            }
        }
        let file = File::from(memfd_create("hipkiln", MemfdFlags::CLOEXEC).map_err(cannot_load)?);
        // SAFETY: the contract is the same.
        let library = unsafe { open(&file, code)? };
        Ok(Module {
            library,
            _file: has_debug.then_some(file),
        })
    }

    /// valgrind reads debug information by the file's own name, which need last only while it is
    /// being loaded. This gives `None` where the temporary folder cannot hold code.
    unsafe fn load_from_named_file(code: &[u8]) -> Option<Module> {
        let file = NamedTempFile::with_prefix("hipkiln-").ok()?;
        // SAFETY: the caller vouches for the code.
        let library = unsafe { open(file.as_file(), code) }.ok()?;
        Some(Module {
            library,
            _file: Some(file.into_file()),
        })
    }

    pub(super) fn symbol(&self, kind: &str, name: &str) -> Result<Raw> {
        let symbol = format!("hipkiln_{kind}_{name}");
        // SAFETY: only the symbol's address is taken.
        let address = unsafe { self.library.get(symbol.as_bytes()) }.map_err(cannot_load)?;
        Ok(Raw(*address))
    }
}

fn has_debug_information(code: &[u8]) -> bool {
    const SECTION: &[u8] = b".debug_info";
    // The names of the sections come last but for their headers.
    let end = &code[code.len().saturating_sub(16 << 10)..];
    end.windows(SECTION.len()).any(|name| name == SECTION)
}

/// Writes the code to an empty file, and loads it from there.
unsafe fn open(mut file: &File, code: &[u8]) -> Result<libloading::Library> {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    file.write_all(code).map_err(cannot_load)?;
    // For a path that it has seen, dlopen returns the earlier module, and descriptors are
    // used again. So each load spells the path in its own way.
    let serial = format!("{:b}", LOADS.fetch_add(1, Relaxed));
    let spelling = serial.replace('0', "/").replace('1', "./");
    // A debugger opens the same path, and to it `self` would be itself.
    let process = std::fs::read_link("/proc/self").map_err(cannot_load)?;
    let path = format!(
        "/proc/{}/fd/{spelling}{}",
        process.display(),
        file.as_raw_fd()
    );
    // SAFETY: the caller vouches for the code.
    let library = unsafe { libloading::os::unix::Library::open(Some(path), libc::RTLD_NOW) };
    Ok(library.map_err(cannot_load)?.into())
}

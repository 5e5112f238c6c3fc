//! Code that is loaded on a device: its kernels and its globals.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use hipkiln_object::bundle::{self, Bundle};
use hipkiln_object::{Target, demangle};

use super::device::Device;
use super::kernel::Kernel;
use crate::backend::Raw;
use crate::backend::checker::Caller;
use crate::error::{Error, ErrorKind, Result, fail, list};
use crate::library::Library;
use crate::resources::loaded::LoadedModule;
use crate::resources::uses::Access;
use crate::sync::lock;

/// The code of one source on one device. Clones share it.
#[derive(Clone)]
pub struct Module {
    device: Device,
    loaded: Arc<LoadedModule>,
}

/// Which way a global is copied.
enum Direction {
    ToHost,
    ToDevice,
}

impl Device {
    /// Loads a module of `library`, with the code that suits this device best.
    ///
    /// A device loads each module once, and keeps it.
    pub fn load(&self, library: &Library, module: &str) -> Result<Module> {
        let key = (library.identity(), module.to_string());
        if let Some(loaded) = lock(self.modules()).get(&key) {
            return Ok(Module::new(self, loaded.clone()));
        }
        let about = |error: Error| error.about(format_args!("module `{module}`"));
        let code = self.find_code(library, module).map_err(about)?;
        // SAFETY: a library holds what the program's own build compiled.
        let loaded = unsafe { LoadedModule::new(self.context(), code) }.map_err(about)?;
        // If another thread was faster, all use its copy, so that they share the globals.
        let loaded = lock(self.modules()).entry(key).or_insert(loaded).clone();
        Ok(Module::new(self, loaded))
    }

    fn find_code(&self, library: &Library, module: &str) -> Result<Vec<u8>> {
        let targets = library.targets()?;
        for target in self.context().suited(&targets) {
            if let Some(code) = library.code(target, module)? {
                return Ok(code);
            }
        }
        library.check_suits(module, self.target())?;
        // A module may be built for some of the library's targets only.
        let mut built = Vec::new();
        for target in targets {
            if library.modules(target)?.contains(&module) {
                built.push(target);
            }
        }
        if !built.is_empty() {
            self.context().choose(&built)?;
        }
        let others = list(library.modules(self.code_in(library)?)?);
        fail!(NotFound, "the library has no such module, only {others}")
    }

    /// Loads a code object, PTX or a host module, or the best entry of a bundle.
    ///
    /// The bundle may be compressed, or lie in an object file that hipcc made.
    ///
    /// # Safety
    ///
    /// The bytes must be a compiler's true output: the driver trusts them, and loading runs code.
    pub unsafe fn load_bytes(&self, bytes: &[u8]) -> Result<Module> {
        let mut bundles = bundle::read_all(bytes).map_err(bad_code)?;
        if bundles.len() > 1 {
            fail!(
                BadCode,
                "it holds {} modules: load one source's object file",
                bundles.len()
            );
        }
        let code = match bundles.pop() {
            Some(bundle) => self.best_entry(bundle)?,
            None => bytes.to_vec(),
        };
        // SAFETY: the caller vouches for the code.
        let loaded = unsafe { LoadedModule::new(self.context(), code)? };
        Ok(Module::new(self, loaded))
    }

    /// The code in a bundle that suits this device best.
    fn best_entry(&self, bundle: Bundle) -> Result<Vec<u8>> {
        let mut entries = bundle.entries;
        let targets: Vec<Target> = entries.iter().map(|entry| entry.target.into()).collect();
        let best = match (self.context().choose(&targets), bundle.unknown.first()) {
            (Ok(best), _) => best,
            (Err(error), None) => return Err(error),
            (Err(error), Some(entry)) => {
                return Err(error.followed_by(format_args!(
                    "; the entry `{}` was passed over, as {}",
                    entry.id.escape_debug(),
                    entry.cause()
                )));
            }
        };
        entries.retain(|entry| Target::from(entry.target) == best);
        Ok(entries.swap_remove(0).code)
    }

    /// Loads a file as [`Device::load_bytes`] does.
    ///
    /// # Safety
    ///
    /// As for [`Device::load_bytes`].
    pub unsafe fn load_file(&self, path: impl AsRef<Path>) -> Result<Module> {
        let path = path.as_ref();
        let about = |error: Error| error.about(path.display());
        let bytes = std::fs::read(path).map_err(bad_code).map_err(about)?;
        // SAFETY: the contract is the same.
        unsafe { self.load_bytes(&bytes) }.map_err(about)
    }
}

/// The place of the only kernel with this C++ name.
fn by_source_name(kernels: &[hipkiln_object::Kernel], name: &str) -> Result<usize> {
    let wanted = name.trim_start_matches("::").replace(' ', "");
    // Every symbol holds the name's last word as it is, which spares demangling the others.
    let path = wanted.split(['<', '(']).next().unwrap_or_default();
    let last_word = path.rsplit(':').next().unwrap_or_default();
    // A symbol that cannot be demangled still shows a name that is outside any namespace.
    let mangled_start = format!("_Z{}{name}", name.len());
    let mut found = Vec::new();
    for (index, kernel) in kernels.iter().enumerate() {
        if !kernel.name.contains(last_word) {
            continue;
        }
        if demangles_to(&kernel.name, &wanted) || kernel.name.starts_with(&mangled_start) {
            found.push(index);
        }
    }
    match found[..] {
        [only] => Ok(only),
        [] => {
            let all = list(kernels.iter().map(|kernel| demangle(&kernel.name)));
            fail!(NotFound, "no one kernel is `{name}`: the module has {all}")
        }
        _ => {
            let names = list(found.iter().map(|&index| demangle(&kernels[index].name)));
            fail!(NotFound, "no one kernel is `{name}`: name one of {names}")
        }
    }
}

/// `wanted` has no spaces, and may lack the template arguments or the parameters at its end.
fn demangles_to(symbol: &str, wanted: &str) -> bool {
    match demangle(symbol).replace(' ', "").strip_prefix(wanted) {
        Some(rest) => rest.is_empty() || rest.starts_with(['<', '(']),
        None => false,
    }
}

fn bad_code(cause: impl fmt::Display) -> Error {
    ErrorKind::BadCode.error(cause)
}

impl Module {
    fn new(device: &Device, loaded: Arc<LoadedModule>) -> Module {
        Module {
            device: device.clone(),
            loaded,
        }
    }

    /// The target that the loaded code was built for.
    pub fn target(&self) -> Target {
        self.loaded.description.target
    }

    /// The symbols of its kernels, in order.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        let kernels = &self.loaded.description.kernels;
        kernels.iter().map(|kernel| &*kernel.name)
    }

    /// A kernel, by its symbol or its C++ name, such as `ns::scale<float>`.
    ///
    /// A template's only instance needs no arguments. An overload needs its parameters, as the
    /// error lists them: `scale(float*, int)`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let kernels = &self.loaded.description.kernels;
        let index = match kernels.binary_search_by(|kernel| (*kernel.name).cmp(name)) {
            Ok(index) => index,
            Err(_) => by_source_name(kernels, name)?,
        };
        Kernel::new(&self.device, &self.loaded, index)
    }

    /// Has the driver look up every kernel, which would otherwise delay its first launch.
    pub(crate) fn prepare_kernels(&self) -> Result<()> {
        for index in 0..self.loaded.description.kernels.len() {
            self.loaded.function(index)?;
        }
        Ok(())
    }

    /// Waits for the module's kernels, and reads a `__device__` or `__constant__` variable.
    pub fn read_global<T: Pod>(&self, name: &str) -> Result<T> {
        let mut value = T::zeroed();
        let host = Raw::from_mut(&mut value);
        // SAFETY: the value is that long, and any bytes are valid for it.
        unsafe { self.copy_global(name, host, size_of::<T>(), Direction::ToHost)? };
        Ok(value)
    }

    /// Waits for the module's kernels, and sets a `__device__` or `__constant__` variable.
    pub fn write_global<T: Pod>(&self, name: &str, value: &T) -> Result<()> {
        let host = Raw::from_ref(value);
        // SAFETY: the value is that long, and is only read.
        unsafe { self.copy_global(name, host, size_of::<T>(), Direction::ToDevice) }
    }

    /// `host` must be `bytes` of memory that may be used in this direction.
    unsafe fn copy_global(
        &self,
        name: &str,
        host: Raw,
        bytes: usize,
        direction: Direction,
    ) -> Result<()> {
        self.check_global(name, bytes)?;
        let _alone = lock(&self.loaded.globals);
        self.loaded.uses.wait(Access::Write)?;
        Caller::without_stream().take_mistake(None)?;
        // SAFETY: the module has this global.
        let global = unsafe { self.loaded.global(name)? };
        let queue = self.device.main_submitter()?.queue();
        // SAFETY: the global has this size, and the caller holds the other end.
        unsafe {
            match direction {
                Direction::ToHost => queue.copy_now(global, host, bytes),
                Direction::ToDevice => queue.copy_now(host, global, bytes),
            }
        }
    }

    /// Refuses a name that is no global of this size.
    fn check_global(&self, name: &str, bytes: usize) -> Result<()> {
        let globals = &self.loaded.description.globals;
        let Some(global) = globals.iter().find(|global| global.name == name) else {
            let others = list(globals.iter().map(|global| &global.name));
            fail!(NotFound, "the module has no global `{name}`, only {others}");
        };
        if global.size != bytes as u64 {
            fail!(
                Invalid,
                "global `{name}` has {} bytes, but the Rust type {bytes}",
                global.size
            );
        }
        Ok(())
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module for {} on {}", self.target(), self.device)
    }
}

//! Code that is loaded on a device: its kernels and its globals.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use hipkiln_object::bundle::{self, Bundle};
use hipkiln_object::{CodeObject, demangle};

use crate::api::device::Context;
use crate::backend::checker::{self, Party};
use crate::backend::{Function, Raw};
use crate::error::{fail, list};
use crate::resources::uses::{Access, Uses};
use crate::{Device, Error, ErrorKind, Kernel, Library, Pod, Result, Target, lock};

/// The code of one source on one device. Clones share it.
#[derive(Clone)]
pub struct Module {
    pub(crate) device: Device,
    pub(crate) loaded: Arc<Loaded>,
}

pub(crate) struct Loaded {
    context: Arc<Context>,
    raw: Raw,
    /// HIP may read the code for as long as the module is loaded.
    code: Vec<u8>,
    pub description: CodeObject,
    functions: Vec<OnceLock<Function>>,
    pub uses: Uses,
    /// Held while the host copies a global.
    globals: Mutex<()>,
}

impl Device {
    /// Loads a module of `library`, with the code that suits this device best.
    ///
    /// A device loads each module once, and keeps it.
    pub fn load(&self, library: &Library, module: &str) -> Result<Module> {
        let key = (library.identity(), module.to_string());
        if let Some(loaded) = lock(self.modules()).get(&key) {
            return Ok(Module {
                device: self.clone(),
                loaded: loaded.clone(),
            });
        }
        // SAFETY: a library holds what the program's own build compiled.
        let loaded = self
            .find(library, module)
            .and_then(|code| unsafe { Loaded::new(self, code) });
        let loaded = loaded.map_err(|error| error.about(format_args!("module `{module}`")))?;
        // If another thread was faster, all use its copy, so that they share the globals.
        let loaded = lock(self.modules()).entry(key).or_insert(loaded).clone();
        Ok(Module {
            device: self.clone(),
            loaded,
        })
    }

    fn find(&self, library: &Library, module: &str) -> Result<Vec<u8>> {
        let targets = library.targets()?;
        for target in self.context().suited(&targets) {
            if let Some(code) = library.code(target, module)? {
                return Ok(code);
            }
        }
        // A module may be built for some of the library's targets only.
        let mut built = Vec::new();
        for target in targets {
            built.extend(library.modules(target)?.contains(&module).then_some(target));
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
        let code = match &mut bundles[..] {
            [] => bytes.to_vec(),
            [
                Bundle {
                    entries, unknown, ..
                },
            ] => {
                let targets: Vec<_> = entries.iter().map(|entry| entry.target.into()).collect();
                let best =
                    self.context()
                        .choose(&targets)
                        .map_err(|error| match unknown.first() {
                            Some(entry) => error.kind().error(format_args!(
                                "{error}; the entry `{}` was passed over, as {}",
                                entry.id.escape_debug(),
                                entry.cause()
                            )),
                            None => error,
                        })?;
                entries.retain(|entry| Target::from(entry.target) == best);
                entries.swap_remove(0).code
            }
            all => fail!(
                BadCode,
                "it holds {} modules: load one source's object file",
                all.len()
            ),
        };
        // SAFETY: the caller vouches for the code.
        Ok(Module {
            device: self.clone(),
            loaded: unsafe { Loaded::new(self, code)? },
        })
    }

    /// Loads a file as [`Device::load_bytes`] does.
    ///
    /// # Safety
    ///
    /// As for [`Device::load_bytes`].
    pub unsafe fn load_file(&self, path: impl AsRef<Path>) -> Result<Module> {
        let bytes = std::fs::read(&path).map_err(bad_code);
        // SAFETY: the contract is the same.
        let module = bytes.and_then(|bytes| unsafe { self.load_bytes(&bytes) });
        module.map_err(|error| error.about(path.as_ref().display()))
    }
}

/// The place of the only kernel with this C++ name.
fn by_source_name(kernels: &[hipkiln_object::Kernel], name: &str) -> Result<usize> {
    let wanted = name.trim_start_matches("::").replace(' ', "");
    // Every symbol holds its last word as it is, which spares demangling the others.
    let word = wanted
        .split(['<', '('])
        .next()
        .and_then(|path| path.rsplit(':').next());
    let mut found = Vec::new();
    for (index, kernel) in kernels.iter().enumerate() {
        if !kernel.name.contains(word.unwrap_or_default()) {
            continue;
        }
        let whole = demangle(&kernel.name).replace(' ', "");
        let is_named = |rest: &str| rest.is_empty() || rest.starts_with(['<', '(']);
        // A symbol that cannot be demangled still shows a name that is outside any namespace.
        if whole.strip_prefix(&wanted).is_some_and(is_named)
            || kernel.name.starts_with(&format!("_Z{}{name}", name.len()))
        {
            found.push(index);
        }
    }
    let names = |places: Vec<usize>| list(places.into_iter().map(|at| demangle(&kernels[at].name)));
    match found[..] {
        [only] => Ok(only),
        [] => {
            let all = names((0..kernels.len()).collect());
            fail!(NotFound, "no one kernel is `{name}`: the module has {all}")
        }
        _ => fail!(
            NotFound,
            "no one kernel is `{name}`: name one of {}",
            names(found)
        ),
    }
}

fn bad_code(cause: impl fmt::Display) -> Error {
    ErrorKind::BadCode.error(cause)
}

impl Module {
    /// The target that the loaded code was built for.
    pub fn target(&self) -> Target {
        self.loaded.description.target
    }

    /// The symbols of its kernels, in order.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.loaded
            .description
            .kernels
            .iter()
            .map(|kernel| &*kernel.name)
    }

    /// A kernel, by its symbol or its C++ name, such as `ns::scale<float>`.
    ///
    /// A template's only instance needs no arguments. An overload needs its parameters, as the
    /// error lists them: `scale(float*, int)`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Loaded {
            context,
            raw,
            description: CodeObject { kernels, .. },
            functions,
            ..
        } = &*self.loaded;
        let index = kernels.binary_search_by(|kernel| (*kernel.name).cmp(name));
        let index = index.or_else(|_| by_source_name(kernels, name))?;
        let function = match functions[index].get() {
            Some(&function) => function,
            None => {
                // SAFETY: the module is loaded, and has this kernel.
                let function = unsafe { context.driver.function(*raw, &kernels[index])? };
                *functions[index].get_or_init(|| function)
            }
        };
        Ok(Kernel {
            module: self.clone(),
            index,
            function,
        })
    }

    /// Waits for the module's kernels, and reads a `__device__` or `__constant__` variable.
    pub fn read_global<T: Pod>(&self, name: &str) -> Result<T> {
        let mut value = T::zeroed();
        let host = Raw(std::ptr::from_mut(&mut value).cast());
        self.copy_global(name, size_of::<T>(), |global| (global, host))
            .map(|()| value)
    }

    /// Waits for the module's kernels, and sets a `__device__` or `__constant__` variable.
    pub fn write_global<T: Pod>(&self, name: &str, value: &T) -> Result<()> {
        let host = Raw(std::ptr::from_ref(value).cast_mut().cast());
        self.copy_global(name, size_of::<T>(), |global| (host, global))
    }

    /// `ends` gives the source and the destination, of which one is `bytes` of host memory.
    fn copy_global(
        &self,
        name: &str,
        bytes: usize,
        ends: impl Fn(Raw) -> (Raw, Raw),
    ) -> Result<()> {
        let Loaded {
            context,
            raw,
            description: CodeObject { globals, .. },
            ..
        } = &*self.loaded;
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
        let _alone = lock(&self.loaded.globals);
        self.loaded.uses.wait(Access::Write)?;
        Party::new(None).ask(None)?;
        // SAFETY: the module has this global, of this size, and the caller holds the other end.
        unsafe {
            let (from, to) = ends(context.driver.global(*raw, name)?);
            self.device.main_queue()?.copy_now(from, to, bytes)
        }
    }
}

impl Loaded {
    /// The code must be a compiler's true output.
    unsafe fn new(device: &Device, mut code: Vec<u8>) -> Result<Arc<Loaded>> {
        let context = device.context().clone();
        let description = CodeObject::parse(&code).map_err(bad_code)?;
        context.accepts(&description)?;
        code.push(0);
        // SAFETY: the code suits the device, ends in a NUL, and stays with the module.
        let raw = unsafe { context.driver.load(&code)? };
        let functions = description
            .kernels
            .iter()
            .map(|_| OnceLock::new())
            .collect();
        let (uses, globals) = Default::default();
        let loaded = Loaded {
            context,
            raw,
            code,
            description,
            functions,
            uses,
            globals,
        };
        if loaded.is_checked() {
            checker::turn_on();
        }
        Ok(Arc::new(loaded))
    }

    /// Whether its kernels check every access.
    pub fn is_checked(&self) -> bool {
        self.description.target == Target::Host && self.description.version == 2
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if self.uses.wait(Access::Write).is_ok() {
            // SAFETY: none of its kernels is queued, and nothing else holds it.
            _ = unsafe { self.context.driver.unload(self.raw) };
        } else {
            std::mem::take(&mut self.code).leak();
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module for {} on {}", self.target(), self.device)
    }
}

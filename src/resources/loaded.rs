//! Code that a driver has loaded.

use std::sync::{Arc, Mutex, OnceLock};

use hipkiln_object::{CodeObject, Target};

use super::context::Context;
use super::uses::{Access, Uses};
use crate::backend::{Function, Raw, checker};
use crate::error::{ErrorKind, Result};

pub(crate) struct LoadedModule {
    context: Arc<Context>,
    raw: Raw,
    /// HIP may read the code for as long as the module is loaded.
    code: Vec<u8>,
    pub description: CodeObject,
    functions: Vec<OnceLock<Function>>,
    pub uses: Uses,
    /// Held while the host copies a global.
    pub globals: Mutex<()>,
}

impl LoadedModule {
    /// The code must be a compiler's true output.
    pub unsafe fn new(context: &Arc<Context>, mut code: Vec<u8>) -> Result<Arc<LoadedModule>> {
        let description =
            CodeObject::parse(&code).map_err(|cause| ErrorKind::BadCode.error(cause))?;
        context.check_code(&description)?;
        code.push(0);
        // SAFETY: the code suits the device, ends in a NUL, and stays with the module.
        let raw = unsafe { context.driver.load(&code)? };
        let module = LoadedModule {
            context: context.clone(),
            raw,
            code,
            functions: vec![OnceLock::new(); description.kernels.len()],
            description,
            uses: Uses::default(),
            globals: Mutex::default(),
        };
        if module.is_checked() {
            checker::turn_on();
        }
        Ok(Arc::new(module))
    }

    /// Whether its kernels check every access.
    pub fn is_checked(&self) -> bool {
        self.description.target == Target::Host && self.description.version % 2 == 0
    }

    /// The kernel at this place in the description. The driver is asked for it only once.
    pub fn function(&self, index: usize) -> Result<Function> {
        if let Some(&function) = self.functions[index].get() {
            return Ok(function);
        }
        let kernel = &self.description.kernels[index];
        // SAFETY: the module is loaded, and has this kernel.
        let function = unsafe { self.context.driver.function(self.raw, kernel)? };
        Ok(*self.functions[index].get_or_init(|| function))
    }

    /// The address of a global, which the description must list.
    pub unsafe fn global(&self, name: &str) -> Result<Raw> {
        // SAFETY: the module is loaded, and has this global.
        unsafe { self.context.driver.global(self.raw, name) }
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        if self.uses.wait(Access::Write).is_ok() {
            // SAFETY: none of its kernels is queued, and nothing else holds it.
            _ = unsafe { self.context.driver.unload(self.raw) };
        } else {
            // Its kernels may still be running, and a leak is the safe choice.
            std::mem::take(&mut self.code).leak();
        }
    }
}

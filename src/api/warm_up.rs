//! Doing ahead what a first launch would otherwise wait for.

use std::thread::{self, JoinHandle};

use super::device::Device;
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::library::Library;
use crate::sync::resume_panic;

/// A warm-up that runs in the background. Dropping it waits for it.
#[derive(Debug)]
#[must_use = "dropping it waits for the warm-up"]
pub struct WarmUp(Option<Result<JoinHandle<Result<()>>>>);

impl Library {
    /// Starts [`Device::warm_up`] in the background, on every device that this has code for.
    ///
    /// The devices may be used meanwhile. `HIPKILN_BACKEND` restricts them.
    pub fn warm_up(&'static self) -> WarmUp {
        let thread = thread::Builder::new()
            .name("hipkiln-warm-up".into())
            .spawn(|| warm_up_everywhere(self));
        WarmUp(Some(thread.map_err(Error::no_thread)))
    }
}

/// Each device starts on a thread of its own as soon as it is found.
fn warm_up_everywhere(library: &Library) -> Result<()> {
    let backends = match Backend::from_env()? {
        Some(only) => vec![only],
        None => Backend::ALL.to_vec(),
    };
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for backend in backends {
            for device in Device::all(backend).unwrap_or_default() {
                if device.code_in(library).is_ok() {
                    let work = move || device.warm_up(library);
                    threads.push(thread::Builder::new().spawn_scoped(scope, work));
                }
            }
        }
        for thread in threads {
            resume_panic(thread.map_err(Error::no_thread)?.join())?;
        }
        Ok(())
    })
}

impl Device {
    /// Starts this device, and loads every module and kernel that `library` has for it.
    ///
    /// It launches none of them, so it changes no result.
    pub fn warm_up(&self, library: &Library) -> Result<()> {
        self.code_in(library)?;
        for target in self.context().suited(&library.targets()?) {
            for name in library.modules(target)? {
                self.load(library, name)?.prepare_kernels()?;
            }
        }
        // The drivers set up their queues, and their own fill and copy kernels, at first use.
        let zeros = self.zeros::<u32>(1)?;
        self.upload(&zeros.to_vec()?)?;
        Ok(())
    }
}

impl WarmUp {
    /// Waits until it is done, and gives the first error.
    pub fn wait(mut self) -> Result<()> {
        self.join()
    }

    fn join(&mut self) -> Result<()> {
        match self.0.take() {
            Some(thread) => resume_panic(thread?.join()),
            None => Ok(()),
        }
    }
}

/// A process that exits while a thread is inside a GPU driver may crash.
impl Drop for WarmUp {
    fn drop(&mut self) {
        _ = self.join();
    }
}

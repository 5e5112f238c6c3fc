//! Doing ahead what a first launch would otherwise wait for.

use std::thread::{self, JoinHandle};

use crate::{Backend, Device, ErrorKind, Library, Result};

/// A warm-up that runs in the background. Dropping it waits for it.
#[derive(Debug)]
#[must_use = "dropping it waits for the warm-up"]
pub struct WarmUp(Option<std::io::Result<JoinHandle<Result<()>>>>);

impl Library {
    /// Starts [`Device::warm_up`] in the background, on every device that this has code for.
    ///
    /// The devices may be used meanwhile. `HIPKILN_BACKEND` restricts them.
    pub fn warm_up(&'static self) -> WarmUp {
        let everywhere = move || {
            let only = Backend::from_env()?;
            let backends = Backend::ALL
                .iter()
                .filter(|&&found| only.is_none_or(|only| only == found));
            let devices = backends.flat_map(|&backend| Device::all(backend)).flatten();
            thread::scope(|scope| {
                let suited = devices.filter(|device| device.code_in(self).is_ok());
                let start = |device: Device| {
                    thread::Builder::new().spawn_scoped(scope, move || device.warm_up(self))
                };
                let threads: Vec<_> = suited.map(start).collect();
                threads
                    .into_iter()
                    .try_for_each(|thread| outcome(thread.map(|it| it.join())))
            })
        };
        WarmUp(Some(
            thread::Builder::new()
                .name("hipkiln-warm-up".into())
                .spawn(everywhere),
        ))
    }
}

impl Device {
    /// Starts this device, and loads every module and kernel that `library` has for it.
    ///
    /// It launches none of them, so it changes no result.
    pub fn warm_up(&self, library: &Library) -> Result<()> {
        self.code_in(library)?;
        for target in self.context().suited(&library.targets()?) {
            for name in library.modules(target)? {
                let module = self.load(library, name)?;
                module
                    .kernels()
                    .try_for_each(|kernel| module.kernel(kernel).map(drop))?;
            }
        }
        // The drivers set up their queues, and their own fill and copy kernels, at first use.
        self.upload(&self.zeros::<u32>(1)?.to_vec()?).map(drop)
    }
}

impl WarmUp {
    /// Waits until it is done, and gives the first error.
    pub fn wait(mut self) -> Result<()> {
        self.join()
    }

    fn join(&mut self) -> Result<()> {
        self.0
            .take()
            .map_or(Ok(()), |thread| outcome(thread.map(JoinHandle::join)))
    }
}

/// A process that exits while a thread is inside a GPU driver may crash.
impl Drop for WarmUp {
    fn drop(&mut self) {
        _ = self.join();
    }
}

fn outcome(thread: std::io::Result<thread::Result<Result<()>>>) -> Result<()> {
    match thread {
        Ok(ended) => ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(cause) => Err(ErrorKind::Driver.error(format_args!("cannot start a thread: {cause}"))),
    }
}

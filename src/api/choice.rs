//! Choosing a device for a library, and a library's target for a device.

use hipkiln_object::{CodeObject, Target};

use super::device::Device;
use crate::backend::{Backend, cuda, hip};
use crate::error::{Error, ErrorKind, Result};
use crate::library::Library;
use crate::sync::lock;

/// A library may have 100,000 modules, which nearly always share their compiler and its flags.
const MOST_SAMPLED: usize = 64;

/// Why a back end has no device for a library.
struct Refusal {
    backend: Backend,
    /// Whether the library has code for any of that back end's devices.
    is_built: bool,
    error: Error,
}

impl Device {
    /// The best device that `library` has code for: a discrete GPU before an integrated one.
    ///
    /// `HIPKILN_BACKEND` restricts the choice. Without it, a GPU that has no code or may not be
    /// opened is an error. Only if no runtime offers a GPU does the CPU step in, given `host` code.
    /// A line on stderr then says why, unless there is neither a GPU nor code for one.
    pub fn best(library: &Library) -> Result<Device> {
        if let Some(backend) = Backend::from_env()? {
            return Device::best_of(backend, library);
        }
        let targets = library.targets()?;
        let mut refusals = Vec::new();
        for backend in [Backend::Hip, Backend::Cuda] {
            match Device::best_of(backend, library) {
                Ok(device) => return Ok(device),
                Err(error) => refusals.push(Refusal {
                    backend,
                    is_built: targets.iter().any(|&it| backend_of(it) == Some(backend)),
                    error,
                }),
            }
        }
        host_instead(refusals, targets.contains(&Target::Host))
    }

    /// The best device of one back end that `library` has code for.
    pub fn best_of(backend: Backend, library: &Library) -> Result<Device> {
        let mut all = Device::all(backend)?;
        all.sort_by_key(|device| device.properties().is_integrated);
        let mut errors = Vec::new();
        for device in all {
            match device.code_in(library) {
                Ok(_) => return Ok(device),
                Err(error) => errors.push(error),
            }
        }
        // A back end has at least one device, and the first is the one to build for.
        Err(errors.swap_remove(0))
    }

    /// The target in `library` that suits this device best, or an error that says what to build.
    ///
    /// It is also an error if the installed HIP can load none of that target's first modules.
    pub fn code_in(&self, library: &Library) -> Result<Target> {
        let target = self.context().choose(&library.targets()?)?;
        if self.backend() == Backend::Hip {
            if let Some(error) = self.hip_verdict(library, target)? {
                return Err(error);
            }
        }
        Ok(target)
    }

    /// Why HIP cannot load the library, if it cannot. Finding that out unpacks modules, so it is
    /// done once for each library. A failure to read them is no verdict, and is not kept.
    fn hip_verdict(&self, library: &Library, target: Target) -> Result<Option<Error>> {
        if let Some(verdict) = lock(self.verdicts()).get(&library.identity()) {
            return Ok(verdict.clone());
        }
        let verdict = self.sample_modules(library, target)?;
        lock(self.verdicts()).insert(library.identity(), verdict.clone());
        Ok(verdict)
    }

    /// Gives the last refusal, if all of the target's first modules are refused.
    fn sample_modules(&self, library: &Library, target: Target) -> Result<Option<Error>> {
        let mut refusal = None;
        for module in library.first_modules(target, MOST_SAMPLED)? {
            let code = library.code(target, module)?.unwrap_or_default();
            // Loading it will say what is wrong with a module that cannot be parsed.
            let Ok(description) = CodeObject::parse(&code) else {
                return Ok(None);
            };
            match self.context().check_code(&description) {
                Ok(()) => return Ok(None),
                Err(error) => refusal = Some(error),
            }
        }
        Ok(refusal)
    }
}

/// The CPU, if it may stand in for the GPUs that were refused.
fn host_instead(mut refusals: Vec<Refusal>, has_host_code: bool) -> Result<Device> {
    // The user is likelier to want a back end that the library was built for.
    refusals.sort_by_key(|refusal| !refusal.is_built);
    for Refusal { error, .. } in &refusals {
        let is_gpu_there = matches!(error.kind(), ErrorKind::NoCode | ErrorKind::NoPermission);
        if is_gpu_there && has_host_code {
            return Err(error
                .clone()
                .followed_by(" (HIPKILN_BACKEND=host uses the CPU)"));
        }
        if is_gpu_there {
            return Err(error.clone());
        }
    }
    if !has_host_code {
        return Err(refusals.swap_remove(0).error);
    }
    for refusal in &refusals {
        if refusal.is_built || has_hardware(refusal.backend) {
            eprintln!("hipkiln: using the CPU, as {}", refusal.error);
            break;
        }
    }
    Device::open(Backend::Host, 0)
}

fn has_hardware(backend: Backend) -> bool {
    match backend {
        Backend::Hip => hip::has_hardware(),
        Backend::Cuda => cuda::has_hardware(),
        Backend::Host => false,
    }
}

fn backend_of(target: Target) -> Option<Backend> {
    match target {
        Target::Amd(_) => Some(Backend::Hip),
        Target::Cuda(_) => Some(Backend::Cuda),
        Target::Host => Some(Backend::Host),
        _ => None,
    }
}

//! Choosing a device for a library, and code for a device.
//!
//! A HIP runtime may abort on code that does not suit it, so all is decided here first.

use std::cmp::Reverse;

use hipkiln_object::CodeObject;

use crate::api::device::Context;
use crate::backend::hip;
use crate::error::{fail, list};
use crate::{Backend, Device, ErrorKind, Library, Result, Target};

/// A library may have 100,000 modules, which nearly always share their compiler and its flags.
const MOST_SAMPLED: usize = 64;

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
        let mut errors = Vec::new();
        for backend in [Backend::Hip, Backend::Cuda] {
            match Device::best_of(backend, library) {
                Ok(device) => return Ok(device),
                Err(error) => errors.push((backend, error)),
            }
        }
        let is_built = |backend| {
            targets
                .iter()
                .any(|&target| backend_of(target) == Some(backend))
        };
        errors.sort_by_key(|&(backend, _)| !is_built(backend));
        let in_sight = |kind| matches!(kind, ErrorKind::NoCode | ErrorKind::NoPermission);
        if let Some((_, error)) = errors.iter().find(|(_, error)| in_sight(error.kind())) {
            let or_host = if is_built(Backend::Host) {
                " (HIPKILN_BACKEND=host uses the CPU)"
            } else {
                ""
            };
            return Err(error.kind().error(format_args!("{error}{or_host}")));
        }
        if !is_built(Backend::Host) {
            return Err(errors.swap_remove(0).1);
        }
        let matters = |backend: Backend| is_built(backend) || backend.has_hardware();
        if let Some((_, cause)) = errors.iter().find(|(backend, _)| matters(*backend)) {
            eprintln!("hipkiln: using the CPU, as {cause}");
        }
        Device::open(Backend::Host, 0)
    }

    /// The best device of one back end that `library` has code for.
    pub fn best_of(backend: Backend, library: &Library) -> Result<Device> {
        let mut all = Device::all(backend)?;
        all.sort_by_key(|device| device.info().integrated);
        match all.iter().find(|device| device.code_in(library).is_ok()) {
            Some(device) => Ok(device.clone()),
            None => all[0].code_in(library).map(|_| all[0].clone()),
        }
    }

    /// The target in `library` that suits this device best, or an error that says what to build.
    ///
    /// It is also an error if the installed HIP can load none of that target's first modules.
    pub fn code_in(&self, library: &Library) -> Result<Target> {
        let target = self.context().choose(&library.targets()?)?;
        if self.backend() != Backend::Hip {
            return Ok(target);
        }
        let mut verdict = Ok(());
        for module in library.modules(target)?.into_iter().take(MOST_SAMPLED) {
            let code = library.code(target, module)?.unwrap_or_default();
            // Loading it will say what is wrong with a module that cannot be read.
            verdict = CodeObject::parse(&code).map_or(Ok(()), |it| self.context().accepts(&it));
            if verdict.is_ok() {
                break;
            }
        }
        verdict.map(|()| target)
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

/// How well `code` suits `device`: higher is better, and `None` cannot run.
fn fit(code: Target, device: Target) -> Option<u32> {
    match (code, device) {
        (Target::Amd(code), Target::Amd(device)) => code.fit(device),
        // The driver compiles PTX for any later GPU.
        (Target::Cuda(code), Target::Cuda(device)) => (code <= device).then_some(code.into()),
        _ => (code == device).then_some(0),
    }
}

impl Context {
    /// Those of `built` that suit this device, best first.
    pub fn suited(&self, built: &[Target]) -> Vec<Target> {
        let fit = |&code: &Target| fit(code, self.info.target);
        let mut suited: Vec<_> = built
            .iter()
            .copied()
            .filter(|code| fit(code).is_some())
            .collect();
        suited.sort_by_key(|code| Reverse(fit(code)));
        suited
    }

    /// The best of `built` for this device.
    pub fn choose(&self, built: &[Target]) -> Result<Target> {
        let Some(&best) = self.suited(built).first() else {
            let (built, cure) = (list(built), self.rebuild());
            fail!(
                NoCode,
                "there is no code for {self}, only for {built}: {cure}{}",
                self.variables()
            )
        };
        if best
            .amd()
            .is_some_and(|target| target.processor.is_generic())
        {
            self.needs(
                (6, 4),
                format_args!("the generic target {best}"),
                &self.rebuild(),
            )?;
        }
        Ok(best)
    }

    /// Refuses a code object that this device or its runtime cannot take.
    pub fn accepts(&self, code: &CodeObject) -> Result<()> {
        self.choose(&[code.target])?;
        if self.info.backend != Backend::Hip {
            return Ok(());
        }
        let version = code.version;
        let release = match version {
            ..=4 => (0, 0),
            5 => (5, 7),
            _ => (6, 3),
        };
        let cure = "compile with -mcode-object-version=4";
        self.needs(release, format_args!("code object version {version}"), cure)?;
        // HIP 5.2 crashes when it launches such a kernel, and 5.7 is the first that is known not to.
        let mut hidden = code
            .kernels
            .iter()
            .flat_map(|kernel| &kernel.hidden_arguments);
        if hidden.any(|kind| kind == "hidden_completion_action") {
            let what = format_args!("a kernel that is not optimised, or that calls printf,");
            self.needs((5, 7), what, "compile with -O2 and without printf")?;
        }
        Ok(())
    }

    fn needs(&self, release: (u32, u32), what: std::fmt::Arguments, cure: &str) -> Result<()> {
        let Some((major, minor)) = self.info.runtime.filter(|&found| found < release) else {
            return Ok(());
        };
        let (needed_major, needed_minor) = release;
        fail!(
            NoCode,
            "{what} needs HIP {needed_major}.{needed_minor}, but {self} runs on HIP \
             {major}.{minor}{}: update ROCm, or {cure}",
            hip::library_in_use()
        )
    }

    fn rebuild(&self) -> String {
        let target = self.info.target;
        let name = target
            .amd()
            .map_or(target.to_string(), |target| target.processor.to_string());
        format!("rebuild with `HIPKILN_TARGETS={name} cargo build`")
    }
}

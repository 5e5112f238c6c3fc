//! Which code a device can run.
//!
//! A HIP runtime may abort on code that does not suit it, so all is decided here first.

use std::cmp::Reverse;
use std::fmt::Display;

use hipkiln_object::{CodeObject, Target};

use super::context::Context;
use crate::backend::{Backend, hip};
use crate::error::{Result, fail, list};

impl Context {
    /// Those of `built` that suit this device, best first.
    pub fn suited(&self, built: &[Target]) -> Vec<Target> {
        let mut suited = built.to_vec();
        suited.retain(|&code| code.fit(self.info.target).is_some());
        suited.sort_by_key(|&code| Reverse(code.fit(self.info.target)));
        suited
    }

    /// The best of `built` for this device.
    pub fn choose(&self, built: &[Target]) -> Result<Target> {
        let Some(&best) = self.suited(built).first() else {
            fail!(
                NoCode,
                "there is no code for {self}, only for {}: {}{}",
                list(built),
                self.how_to_rebuild(),
                self.variables()
            )
        };
        if best.amd().is_some_and(|it| it.processor.is_generic()) {
            let what = format!("the generic target {best}");
            self.require_hip((6, 4), what, &self.how_to_rebuild())?;
        }
        Ok(best)
    }

    /// Refuses a code object that this device or its runtime cannot take.
    pub fn check_code(&self, code: &CodeObject) -> Result<()> {
        self.choose(&[code.target])?;
        if self.info.backend != Backend::Hip {
            return Ok(());
        }
        let release = match code.version {
            ..=4 => (0, 0),
            5 => (5, 7),
            _ => (6, 3),
        };
        let what = format!("code object version {}", code.version);
        self.require_hip(release, what, "compile with -mcode-object-version=4")?;
        // HIP 5.2 crashes when it launches such a kernel, and 5.7 is the first known not to.
        if code.kernels.iter().any(has_completion_action) {
            let what = "a kernel that is not optimised, or that calls printf,";
            self.require_hip((5, 7), what, "compile with -O2 and without printf")?;
        }
        Ok(())
    }

    fn require_hip(&self, release: (u32, u32), what: impl Display, cure: &str) -> Result<()> {
        let Some((major, minor)) = self.info.runtime else {
            return Ok(());
        };
        if (major, minor) >= release {
            return Ok(());
        }
        let (needed_major, needed_minor) = release;
        fail!(
            NoCode,
            "{what} needs HIP {needed_major}.{needed_minor}, but {self} runs on HIP \
             {major}.{minor}{}: update ROCm, or {cure}",
            hip::library_in_use()
        )
    }

    fn how_to_rebuild(&self) -> String {
        let name = match self.info.target.amd() {
            Some(target) => target.processor.to_string(),
            None => self.info.target.to_string(),
        };
        format!("rebuild with `HIPKILN_TARGETS={name} cargo build`")
    }
}

fn has_completion_action(kernel: &hipkiln_object::Kernel) -> bool {
    let hidden = &kernel.hidden_arguments;
    hidden.iter().any(|kind| kind == "hidden_completion_action")
}

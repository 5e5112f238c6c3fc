//! Stands for `compile` in a build script that can only take prebuilt kernels.

use hipkiln_engine::clang::targets::TargetList;
use hipkiln_engine::error::{Error, Result};

use super::script::Script;

impl Script<'_> {
    pub(super) fn compile(&self, _last_resort: Option<TargetList>) -> Result<()> {
        Err(Error::Toolchain(
            "compiling kernels needs the default features of hipkiln-build: add that crate to your \
             [build-dependencies], or in the kernels' own crate pass `--features \
             hipkiln-build/bindings`. For an AMD GPU, also install ROCm"
                .into(),
        ))
    }
}

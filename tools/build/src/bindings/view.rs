//! Tells apart the targets on which a source may have other kernels, by the macros that it tests.

use std::collections::BTreeSet;

use hipkiln_engine::base::paths::join;
use hipkiln_engine::clang::flags::{define_name, take_defines};
use hipkiln_engine::error::{Doing, Result};
use hipkiln_engine::inputs::text::scan;
use hipkiln_object::Target;

use crate::request::module::{Module, Settings};

const HOST: &str = "HIPKILN_HOST";
const CUDA_ARCH: &str = "__CUDA_ARCH__";

/// What a module's sources test, if a kernel stands under a condition.
pub(super) struct Conditions<'a> {
    names: BTreeSet<String>,
    settings: &'a Settings,
}

impl Conditions<'_> {
    pub fn of(module: &Module) -> Result<Conditions<'_>> {
        let settings = &*module.settings;
        let mut names = BTreeSet::new();
        for source in module.sources() {
            let path = join(&settings.dir, source);
            let text = std::fs::read(&path).doing("read", &path)?;
            names.extend(scan::conditions_if_around(&text, "__global__"));
        }
        Ok(Conditions { names, settings })
    }

    /// Those of a target's macros that are tested. Targets with equal views have the same kernels.
    pub fn view(&self, target: Target) -> Vec<String> {
        if self.names.is_empty() {
            return Vec::new();
        }
        let (_, mut defines) = take_defines(&self.settings.flags_for(target));
        defines.extend(macros(target));
        defines.retain(|define| self.names.contains(define_name(define)));
        defines
    }
}

/// What a target's compiler and headers define, as `NAME` or `NAME=VALUE`.
fn macros(target: Target) -> Vec<String> {
    let amd = match target {
        Target::Amd(amd) => amd,
        Target::Cuda(sm) => return vec!["HIPKILN_CUDA".into(), format!("{CUDA_ARCH}={sm}0")],
        _ => return vec![HOST.into()],
    };
    let processor = amd.processor;
    let wave = processor.wave_size();
    vec![
        format!("__{}__", processor.to_string().replace('-', "_")),
        format!("__GFX{}__", processor.major()),
        format!("__AMDGCN_WAVEFRONT_SIZE={wave}"),
        format!("__AMDGCN_WAVEFRONT_SIZE__={wave}"),
        "__AMDGCN__".into(),
        "__AMDGPU__".into(),
        "__HIP_PLATFORM_AMD__".into(),
    ]
}

/// A header that makes a compile for `host` look to the source like one for `target`.
pub(super) fn prelude(target: Target, conditions: &Conditions) -> String {
    let mut text = String::new();
    if target == Target::Host {
        return text;
    }
    // Our own headers test these two, so they must have been read by the time that either changes.
    if conditions.names.contains(HOST) || matches!(target, Target::Cuda(_)) {
        for header in ["fp16", "bf16", "cooperative_groups"] {
            text += &format!("#include <hip/hip_{header}.h>\n");
        }
        text += &format!("#undef {HOST}\n");
    }
    for define in macros(target) {
        let (name, value) = define.split_once('=').unwrap_or((&define, "1"));
        text += &format!("#undef {name}\n#define {name} {value}\n");
    }
    text
}

//! Which compiler, with which arguments, builds a file for a target.

use hipkiln_engine::base::variables::APPENDED_FLAGS;
use hipkiln_engine::clang::toolchain::Toolchain;
use hipkiln_engine::clang::{cuda, flags};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Error, Result};
use hipkiln_object::Target;

use crate::host;
use crate::host::headers::{self, CUDA_SPELLINGS, Headers, PORTABLE};
use crate::request::module::{Language, Settings};

pub(super) struct Compilers<'a> {
    pub context: &'a Context<'a>,
    pub toolchain: &'a Toolchain,
    /// Returns a folder that holds the given headers of ours.
    pub unpack: &'a dyn Fn(&Context, &Headers) -> Result<String>,
}

impl<'a> Compilers<'a> {
    /// For the commands that the build runs itself.
    pub fn new(context: &'a Context, toolchain: &'a Toolchain) -> Compilers<'a> {
        Compilers {
            context,
            toolchain,
            unpack: &headers::unpack,
        }
    }

    /// The program, and the arguments that come before the user's.
    pub fn command(
        &self,
        settings: &Settings,
        language: Language,
        target: Target,
    ) -> Result<Vec<String>> {
        let mut words = match (target, language) {
            (Target::Host, _) => self.for_host(&settings.dir)?,
            (Target::Cuda(sm), _) => self.for_cuda(sm)?,
            (_, Language::Hip) => self.for_amd_hip(target)?,
            (_, Language::Assembly) => self.for_amd_assembly(target, "assembler")?,
            (_, Language::AssemblyWithCpp) => {
                self.for_amd_assembly(target, "assembler-with-cpp")?
            }
        };
        if settings.cuda_spellings && language == Language::Hip {
            // The folder comes before HIP's, as it replaces two of its headers.
            let first = words.iter().position(|word| word == "-isystem");
            let at = first.unwrap_or(words.len());
            words.splice(at..at, ["-isystem".into(), self.folder_of(CUDA_SPELLINGS)?]);
            // nvcc also includes this header before every source.
            words.extend(flags::split("-include cuda_runtime.h"));
        }
        Ok(words)
    }

    fn folder_of(&self, headers: &Headers) -> Result<String> {
        (self.unpack)(self.context, headers)
    }

    fn for_host(&self, dir: &str) -> Result<Vec<String>> {
        let mut words = host::compiler_words(self.context.variables, &self.context.state, dir)?;
        words.extend(host::flags(&self.folder_of(PORTABLE)?));
        Ok(words)
    }

    fn for_cuda(&self, sm: u16) -> Result<Vec<String>> {
        let mut words = vec![self.toolchain.clang.clone()?];
        words.extend(cuda::flags(sm, &self.folder_of(PORTABLE)?));
        words.push("-O3".into());
        Ok(words)
    }

    fn for_amd_hip(&self, target: Target) -> Result<Vec<String>> {
        let mut words = vec![self.toolchain.clang.clone()?];
        words.extend(flags::split(
            "-x hip --cuda-device-only --no-gpu-bundle-output -fuse-cuid=none -c -O3",
        ));
        // The compiler's configuration file may name targets of its own.
        words.push("--no-offload-arch=all".into());
        words.push(format!("--offload-arch={target}"));
        words.push(code_object_version(target));
        words.extend(self.toolchain.hip_flags()?);
        words.extend(self.appended_flags()?);
        Ok(words)
    }

    fn for_amd_assembly(&self, target: Target, language: &str) -> Result<Vec<String>> {
        Ok(vec![
            self.toolchain.clang.clone()?,
            "-x".into(),
            language.into(),
            "--target=amdgcn-amd-amdhsa".into(),
            "-nogpulib".into(),
            format!("-mcpu={target}"),
            code_object_version(target),
        ])
    }

    /// Those of [`APPENDED_FLAGS`], less the targets and the jobs, which are ours to choose.
    fn appended_flags(&self) -> Result<Vec<String>> {
        let text = self.context.variables.get(APPENDED_FLAGS);
        let mut words = flags::split(text.unwrap_or_default());
        let ours = ["--offload-arch=", "--amdgpu-target=", "-parallel-jobs="];
        words.retain(|flag| !ours.iter().any(|option| flag.starts_with(option)));
        flags::check(&words).map_err(|why| Error::usage_at(APPENDED_FLAGS, why))?;
        Ok(words)
    }
}

/// Version 4 loads on older ROCms too, but cannot name a generic target.
fn code_object_version(target: Target) -> String {
    let is_generic = target.amd().is_some_and(|amd| amd.processor.is_generic());
    let version = if is_generic { 6 } else { 4 };
    format!("-mcode-object-version={version}")
}

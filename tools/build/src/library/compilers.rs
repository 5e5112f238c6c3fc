//! Which compiler, with which arguments, builds a file for a target.

use std::collections::HashMap;
use std::sync::Arc;

use hipkiln_object::Target;

use crate::engine::Session;
use crate::module::Settings;
use crate::paths::{is_program, which};
use crate::recipe::Recipe;
use crate::recipe::probe::{Probe, Question};
use crate::toolchain::Toolchain;
use crate::variables::Variables;
use crate::{Error, Result, cuda, flags, host};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Language {
    Hip,
    Assembly,
    /// Assembly that goes through the preprocessor first.
    Macros,
}

impl Language {
    pub fn of(path: &str) -> Language {
        match path.rsplit_once('.') {
            Some((_, "s")) => Language::Assembly,
            Some((_, "S")) => Language::Macros,
            _ => Language::Hip,
        }
    }
}

/// A recipe that has been asked for, and the `-D`s that were left out of it.
#[derive(Clone)]
pub(super) struct Choice {
    probe: usize,
    pub defines: Arc<[String]>,
}

pub(super) struct Compilers<'a> {
    toolchain: &'a Toolchain,
    probes: Vec<Probe>,
    numbers: HashMap<Probe, usize>,
    /// By the address of the settings, which the variants of a module share.
    choices: HashMap<(*const Settings, bool, Language, Target), Choice>,
    recipes: Vec<Arc<Recipe>>,
}

impl<'a> Compilers<'a> {
    pub fn new(toolchain: &'a Toolchain) -> Compilers<'a> {
        let (probes, numbers, choices, recipes) = Default::default();
        Compilers { toolchain, probes, numbers, choices, recipes }
    }

    /// `generated` files are compiled in their own folder rather than the module's.
    pub fn choose(
        &mut self,
        session: &Session,
        settings: &Settings,
        generated: bool,
        language: Language,
        target: Target,
    ) -> Result<Choice> {
        let key = (std::ptr::from_ref(settings), generated, language, target);
        if let Some(choice) = self.choices.get(&key) {
            return Ok(choice.clone());
        }
        let (question, mut words) = self.command(session, &settings.dir, language, target)?;
        words.extend(if generated {
            flags::rebase(&settings.flags, &settings.dir)
        } else {
            settings.flags.clone()
        });
        let (args, mut defines) = flags::take_defines(&words[1..]);
        // As in a plain compile, `-D` means nothing to a `.s` file.
        let preprocesses = args.iter().any(|arg| arg.ends_with("assembler-with-cpp"));
        defines.retain(|_| language != Language::Assembly || preprocesses);
        let probe =
            Probe { question, program: words.swap_remove(0), args, dir: settings.dir.to_string() };
        let probe = *self.numbers.entry(probe.clone()).or_insert_with(|| {
            self.probes.push(probe);
            self.probes.len() - 1
        });
        Ok(self.choices.entry(key).or_insert(Choice { probe, defines: defines.into() }).clone())
    }

    /// Gets the recipes of all that has been chosen.
    pub fn ask(&mut self, session: &mut Session) -> Result<()> {
        let unasked = &self.probes[self.recipes.len()..];
        session.ask(unasked)?;
        self.recipes.extend(unasked.iter().map(|probe| session.recipes[probe].clone()));
        Ok(())
    }

    pub fn recipe(&self, choice: &Choice) -> &Arc<Recipe> {
        &self.recipes[choice.probe]
    }

    /// The program, and the arguments that come before the user's.
    fn command(
        &self,
        session: &Session,
        dir: &str,
        language: Language,
        target: Target,
    ) -> Result<(Question, Vec<String>)> {
        let (cache, variables) = (&session.engine.cache, session.engine.variables);
        let text = |flags: Vec<std::ffi::OsString>| {
            flags.into_iter().map(|flag| flag.to_string_lossy().into_owned())
        };
        let headers = |headers: &[(&str, &str)]| -> Result<String> {
            let folder = cache.headers(headers)?;
            // Seen now, a header that was only just written is not taken for one being edited.
            headers.iter().for_each(|(name, _)| {
                _ = session.engine.inputs.files.digest(&format!("{folder}/{name}"))
            });
            Ok(folder)
        };
        if target == Target::Host {
            let mut words = host_compiler(variables, dir)?;
            words.extend(text(host::flags(headers(host::HEADERS)?.as_ref())));
            return Ok((Question::Host, words));
        }
        let mut words = vec![self.toolchain.clang.clone()?];
        let version =
            if target.amd().is_some_and(|amd| amd.processor.is_generic()) { 6 } else { 4 };
        let version = format!("-mcode-object-version={version}");
        match (target, language) {
            (Target::Cuda(sm), _) => {
                words.extend(text(cuda::flags(sm, headers(cuda::HEADERS)?.as_ref())));
                words.push("-O3".into());
            }
            (_, Language::Hip) => {
                words.extend(flags::split(
                    "-x hip --cuda-device-only --no-gpu-bundle-output -fuse-cuid=none -c -O3",
                ));
                words.extend([format!("--offload-arch={target}"), version]);
                words.extend(self.toolchain.hip_flags()?);
                // Spack puts here what hipcc needs to find its GCC. The targets are ours to choose.
                let name = "HIPCC_COMPILE_FLAGS_APPEND";
                let mut appended = flags::split(variables.get(name).unwrap_or_default());
                let ours = ["--offload-arch=", "--amdgpu-target=", "-parallel-jobs="];
                appended.retain(|flag| !ours.iter().any(|option| flag.starts_with(option)));
                flags::check(&appended).map_err(|text| Error::Usage(format!("{name}: {text}")))?;
                words.extend(appended);
            }
            _ => {
                let language =
                    if language == Language::Macros { "assembler-with-cpp" } else { "assembler" };
                words.extend(
                    ["-x", language, "--target=amdgcn-amd-amdhsa", "-nogpulib"].map(Into::into),
                );
                words.extend([format!("-mcpu={target}"), version]);
            }
        }
        Ok((Question::Steps, words))
    }
}

/// The system's C++ compiler, named as the `cc` crate and Make expect.
pub(crate) fn host_compiler(variables: &Variables, dir: &str) -> Result<Vec<String>> {
    // Outside a build script, these two names mean other things.
    let cargo = |name| {
        std::env::var(name).ok().filter(|_| std::env::var_os("CARGO_CFG_TARGET_ARCH").is_some())
    };
    let triple = cargo("TARGET");
    let cross = triple.as_ref().filter(|_| triple != cargo("HOST"));
    let specific = triple
        .iter()
        .flat_map(|triple| [format!("CXX_{triple}"), format!("CXX_{}", triple.replace('-', "_"))]);
    let named = specific.chain(["CXX".into()]).find_map(|name| variables.get(&name));
    let candidates = match (named, cross) {
        (Some(path), _) if is_program(path) => vec![vec![path.to_owned()]],
        (Some(command), _) => vec![flags::split(command)],
        (None, Some(triple)) => vec![vec![format!("{}-g++", triple.replace("-unknown", ""))]],
        (None, None) => ["c++", "g++", "clang++"].map(|name| vec![name.into()]).into(),
    };
    for mut words in candidates {
        // A cache in front of the compiler would hide which compiler it is.
        if words.len() > 1 && words[0].ends_with("ccache") {
            words.remove(0);
        }
        if let Some(program) =
            words.first().and_then(|program| which(program, variables.path(), dir))
        {
            words[0] = program;
            return Ok(words);
        }
    }
    let tried = named.map_or(String::new(), |named| format!(" (`{named}` is not a program)"));
    Err(Error::Toolchain(format!(
        "the target `host` needs a C++ compiler{tried}; install g++, or name one with CXX"
    )))
}

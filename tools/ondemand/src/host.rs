//! The host's side of a deferred source: what it registers, and the library that is linked into it.

use std::collections::{BTreeSet, HashSet};

use hipkiln_engine::Result;
use hipkiln_engine::actions::Link;
use hipkiln_engine::base::scratch::Files;
use hipkiln_engine::clang::recipe::{Arg, FileRef, Pipeline, Step, Unit};
use hipkiln_engine::context::Context;
use object::{Architecture, Object, ObjectSection, ObjectSymbol};

/// The object of `runtime/start.c`, which holds the library.
const START: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/start.o"));

/// What a host object registers with HIP.
pub struct HostFacts {
    /// The names of its kernels and device variables, and perhaps a few more of its strings.
    pub symbols: BTreeSet<String>,
    has_variable: bool,
}

impl HostFacts {
    /// The error says why the source cannot be deferred.
    pub fn of(object: &[u8]) -> std::result::Result<HostFacts, &'static str> {
        let file = object::File::parse(object).map_err(|_| "its object cannot be read")?;
        if file.architecture() != Architecture::X86_64 || START.is_empty() {
            return Err("the host is not x86-64");
        }
        let mut has_variable = false;
        let mut defined = HashSet::new();
        for symbol in file.symbols() {
            let name = symbol.name().unwrap_or_default();
            match name.strip_prefix("__hipRegister") {
                None if symbol.kind() == object::SymbolKind::Data => _ = defined.insert(name),
                None | Some("FatBinary" | "Function") => {}
                Some("Var") => has_variable = true,
                // No call of HIP's shows when the host uses one.
                Some("ManagedVar") => return Err("it has a managed variable"),
                Some(_) => return Err("it has a texture or a surface"),
            }
        }
        let mut symbols = BTreeSet::new();
        for section in file.sections() {
            if !section.name().is_ok_and(|name| name.starts_with(".rodata")) {
                continue;
            }
            for text in section.data().unwrap_or_default().split(|&byte| byte == 0) {
                // The host names a kernel with a lambda for an argument in another way.
                let text = std::str::from_utf8(text).unwrap_or_default();
                if text.starts_with("_Z") || !text.is_empty() && defined.contains(text) {
                    symbols.insert(text.into());
                }
            }
        }
        Ok(HostFacts {
            symbols,
            has_variable,
        })
    }

    /// A variable that the host reads or writes must have one copy, and so keeps a source whole.
    pub(crate) fn variable(&self) -> Option<String> {
        let why = "the host can reach one of its device variables";
        self.has_variable.then(|| why.into())
    }
}

/// What reports call the job that gives the library to an object that loads modules.
pub const LOADER_JOB: &str = "libhipkiln-on-demand";

/// Whether a host object loads files of code itself, as Tensile's does. They may be deferred.
pub fn loads_modules(object: &[u8]) -> bool {
    let Ok(file) = object::File::parse(object) else {
        return false;
    };
    let mut symbols = file.symbols().filter(|symbol| symbol.is_undefined());
    let can_carry = file.architecture() == Architecture::X86_64 && !START.is_empty();
    let loads = |name| matches!(name, Ok("hipModuleLoad" | "hipModuleLoadData"));
    can_carry && symbols.any(|symbol| loads(symbol.name()))
}

/// The job that links the library's carrier into a host object, by the linker of a device pass.
pub fn add_library(
    context: &Context,
    device: &Unit,
    object: &[u8],
    files: &mut Files,
) -> Result<Link> {
    let device_pipeline = &device.recipe.pipeline;
    let linker = &device_pipeline.steps[device_pipeline.steps.len() - 1];
    let words = ["-flavor", "gnu", "-r", "--threads=1", "-o"];
    let mut args = Vec::from(words.map(|word| Arg::Text(word.into())));
    args.extend([Arg::file(FileRef::Step(0)), Arg::file(FileRef::AllInputs)]);
    let pipeline = Pipeline {
        steps: vec![Step {
            program: linker.program.clone(),
            args,
        }],
        tools: device_pipeline.tools.clone(),
        ..Pipeline::default()
    };
    Ok(Link {
        recipe: context.recipe(pipeline, &device.dir),
        dir: device.dir.clone(),
        files: vec![
            files.write("host.o", object)?,
            files.write("start.o", START)?,
        ],
    })
}

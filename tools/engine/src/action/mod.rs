//! The kinds of job. Each knows its key, its commands and what they read.
//!
//! An action never looks a result up and never stores one: that is the executor's work.

mod compile;
mod early_functions;
mod examination;
mod generate;
mod link;
mod precompile;
mod precompiled;
mod probe;
mod relocation;
mod remainder;
mod run;
mod stages;
mod surroundings;

use std::ffi::OsStr;
use std::sync::Arc;

pub use self::compile::{run as compile, uncacheable_define};
pub use self::generate::{Generate, Generator, PLACEHOLDERS, UNFINISHED};
pub use self::link::Link;
pub use self::precompiled::Precompiled;
pub use self::probe::{Answer, Probe, Query};
pub use self::remainder::Remainder;
pub use self::run::INTERCEPT_VARIABLE;
pub use self::run::{Cause, Failure, Produced, Run};
pub use self::stages::FrontEnd;
use crate::base::digest::{Digest, Key};
use crate::clang::pch::Header;
use crate::clang::recipe::{Recipe, Unit};
use crate::context::Context;
use crate::error::Result;
use crate::inputs::Roots;

pub enum Action {
    /// Asks a compiler what it would do.
    Probe(Box<Probe>),
    Generate(Box<Generate>),
    /// Precompiles a header, and examines it.
    Precompile(Arc<Header>),
    /// Proves that a header never meets the macros in which its users differ.
    CheckMacros(Arc<Header>),
    Compile(Unit),
    /// Joins the job's inputs: objects into a code object, or code objects into a bundle.
    Link(Link),
    /// Runs what a command line does besides compiling HIP. It is never cached.
    Remainder(Box<Remainder>),
}

impl Action {
    /// With the dependencies that a run reports, this is all that can change the output.
    /// `inputs` are the hashes of the outputs of the job's inputs.
    pub fn key(&self, context: &Context, inputs: &[Digest]) -> Result<Digest> {
        Ok(match self {
            Action::Probe(probe) => probe.key(context),
            Action::Generate(generate) => generate.key(context)?,
            Action::Precompile(header) => {
                // A chained header holds the path of the wrapper's, which is in the cache.
                let cache = context
                    .state
                    .0
                    .iter()
                    .map(|cache| cache.folder().as_os_str());
                let key = Key::new("header").with(header.key()).with_all(inputs);
                key.with_all(cache.map(OsStr::as_encoded_bytes)).finish()
            }
            Action::CheckMacros(header) => Key::new("macros")
                .with(header.key())
                .with_all(&header.unseen)
                .finish(),
            Action::Compile(unit) => compile::key(unit, context, inputs)?,
            Action::Link(link) => link.key(context, inputs)?,
            Action::Remainder(_) => Digest::default(),
        })
    }

    /// The files whose content is in the key, other than the recipe's.
    pub fn keyed_files(&self, context: &Context) -> Result<Vec<String>> {
        match self {
            Action::Generate(generate) => generate.inputs(context),
            Action::Compile(unit) => Ok(vec![unit.source.to_string()]),
            _ => Ok(Vec::new()),
        }
    }

    /// The folder in which it runs, and from which its dependencies are seen.
    pub fn dir(&self) -> &str {
        match self {
            Action::Probe(probe) => &probe.dir,
            Action::Generate(generate) => &generate.dir,
            Action::Precompile(header) | Action::CheckMacros(header) => &header.dir,
            Action::Compile(unit) => &unit.dir,
            Action::Link(link) => &link.dir,
            Action::Remainder(remainder) => &remainder.dir,
        }
    }

    /// Stands for the folders that a result may name although the key leaves them out.
    pub fn place(&self) -> Digest {
        let out = match self {
            Action::Compile(unit) => return unit.roots().place(),
            Action::Generate(generate) => generate.out(),
            _ => String::new(),
        };
        Key::new("place").with(self.dir()).with(out).finish()
    }

    /// The folders that its key and its stored dependencies leave out.
    pub fn roots(&self) -> Roots {
        match self {
            Action::Compile(unit) => unit.roots(),
            _ => Roots::default(),
        }
    }

    /// Why a compile's result only holds in its present [place](Action::place), if it does.
    pub fn why_not_relocatable(&self, produced: &Produced, run: &mut Run) -> Option<String> {
        let Action::Compile(unit) = self else {
            return None;
        };
        relocation::why_not_relocatable(unit, produced, run)
    }

    /// Whether its result is of use on another machine, and dearer to make than to fetch.
    pub fn is_shared(&self) -> bool {
        matches!(
            self,
            Action::Generate(_) | Action::Compile(_) | Action::Link(_)
        )
    }

    pub fn recipe(&self) -> Option<&Recipe> {
        match self {
            Action::Probe(_) | Action::Generate(_) | Action::Remainder(_) => None,
            Action::Precompile(header) | Action::CheckMacros(header) => Some(&header.recipe),
            Action::Compile(unit) => Some(&unit.recipe),
            Action::Link(link) => Some(&link.recipe),
        }
    }

    pub fn run(
        &self,
        run: &mut Run,
        header: Option<&Precompiled>,
    ) -> std::result::Result<Produced, Failure> {
        match self {
            Action::Probe(probe) => probe.run(run),
            Action::Generate(generate) => generate.run(run),
            Action::Precompile(header) => precompile::run(header, run),
            Action::CheckMacros(header) => precompile::check_macros(header, run),
            Action::Compile(unit) => compile::run(unit, header, run),
            Action::Link(link) => link.run(run),
            Action::Remainder(remainder) => remainder.run(run),
        }
    }

    /// Brings back the files that came with a stored output, and says whether it could.
    pub fn restore(&self, context: &Context, output: &[u8]) -> Result<bool> {
        match self {
            Action::Generate(generate) => generate.restore(context, output),
            _ => Ok(true),
        }
    }
}

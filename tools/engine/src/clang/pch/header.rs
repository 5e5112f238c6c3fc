//! A header to precompile.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::digest::{Digest, Key};
use crate::base::paths::file_name;
use crate::clang::clock;
use crate::clang::recipe::{Recipe, Substitutions, WRAPPER, replace_action};

/// A name, and a body that is empty or a number.
pub type Macro = (String, String);

/// What follows clang's wrapper in its precompiled header.
///
/// clang hands a precompiled header's definitions to the code generator in the order in which it has
/// numbered them, which for the wrapper's two stubs is that of their names. Declaring them again
/// numbers them as a plain compile would meet them.
///
/// The pair of overloads is for the trial. In C++20, clang 19 takes such a pair for one function.
const AFTER_WRAPPER: &str = r#"#ifndef __HIPKILN_PRECOMPILED
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
#define __HIPKILN_PRECOMPILED
__attribute__((device)) void __cxa_pure_virtual();
__attribute__((device)) void __cxa_deleted_virtual();
inline int __hipkiln_side() { return 0; }
__attribute__((device)) inline int __hipkiln_side() { return 1; }
#pragma clang diagnostic pop
#endif
"#;

/// Why an include may be precompiled.
#[derive(Clone, Copy, PartialEq)]
pub enum Listing {
    /// It is HIP's runtime, which is on [the list](super::listed).
    Runtime,
    /// It belongs to one of ROCm's libraries on that list.
    Library,
    /// It is any other header on that list.
    Small,
    /// The user has named it.
    Named,
}

/// One `#include` of a precompiled header.
#[derive(Clone, PartialEq)]
pub struct LeadingInclude {
    pub name: String,
    /// The file that it finds.
    pub path: String,
    pub listing: Listing,
    /// The source's own macros that stand just before it, as far as the header may notice them.
    pub after: Vec<Macro>,
    /// How many of the includes just before it are its own leading ones, which it stands for.
    pub holds: usize,
}

/// clang's HIP wrapper, followed by some includes.
#[derive(Clone)]
pub struct Header {
    pub recipe: Arc<Recipe>,
    pub dir: Arc<str>,
    /// The macros that it is compiled with.
    pub defines: Vec<String>,
    pub includes: Vec<LeadingInclude>,
    /// Macros that its users define before these includes, and that it must therefore never meet.
    pub unseen: BTreeSet<String>,
}

impl Header {
    /// It leaves out [`Header::unseen`], so that users with different macros share one file.
    pub fn key(&self) -> Digest {
        let dir = if self.recipe.pipeline.records_folder {
            &*self.dir
        } else {
            ""
        };
        let key = Key::new("pch")
            .with(self.recipe.key)
            .with(dir)
            .with_all(&self.defines);
        key.with(self.text())
            .with([u8::from(self.is_named())])
            .finish()
    }

    /// The wrapper alone, to which this header is chained, unless it is that itself.
    pub fn base(&self) -> Option<Header> {
        if self.includes.is_empty() {
            return None;
        }
        Some(Header {
            includes: Vec::new(),
            unseen: BTreeSet::new(),
            ..self.clone()
        })
    }

    pub fn text(&self) -> String {
        if self.includes.is_empty() {
            return AFTER_WRAPPER.into();
        }
        let mut text = String::new();
        for include in self.outermost() {
            for (name, body) in &include.after {
                text += &format!("#define {name} {body}\n");
            }
            text += &format!("#include <{}>\n", include.name);
        }
        text
    }

    /// Whether its text defines macros, which its users then define once more.
    pub fn has_own_macros(&self) -> bool {
        self.outermost()
            .iter()
            .any(|include| !include.after.is_empty())
    }

    /// The includes that no later one holds.
    fn outermost(&self) -> Vec<&LeadingInclude> {
        let mut found = Vec::new();
        let mut rest = &self.includes[..];
        while let Some((last, before)) = rest.split_last() {
            found.insert(0, last);
            rest = &before[..before.len() - last.holds];
        }
        found
    }

    /// Whether it holds a header that the user has named, and so may read any file.
    pub fn is_named(&self) -> bool {
        self.includes
            .iter()
            .any(|include| include.listing == Listing::Named)
    }

    /// What reports call it.
    pub fn name(&self) -> String {
        let name = self
            .includes
            .last()
            .map_or(WRAPPER, |include| &include.name);
        if name.starts_with('/') {
            format!("\"{}\"", file_name(name))
        } else {
            format!("<{name}>")
        }
    }

    /// The wrapper leaves hundreds of templates to instantiate, which is half of a small compile.
    /// Their arguments are all built in or from `std`, so no later overload can change them, as it
    /// could those of any other header. On the host, doing it early would reorder the C++ library.
    pub fn instantiates(&self) -> bool {
        self.includes.is_empty() && self.recipe.pipeline.is_device()
    }

    pub fn program(&self) -> &str {
        &self.recipe.pipeline.steps[0].program
    }

    /// The front end's arguments for `source`, with another action than compiling.
    pub fn arguments(&self, source: &str, output: &str, action: &[&str]) -> Vec<String> {
        let dir = &*self.dir;
        let defines = &*self.defines;
        let outputs = &[output.to_owned()];
        let with = Substitutions {
            dir,
            source,
            defines,
            outputs,
            inputs: &[],
        };
        let mut args = self.recipe.pipeline.steps[0].arguments(&with);
        // The user's own forced headers come after the precompiled one.
        while let Some(at) = args
            .windows(2)
            .position(|w| w[0] == "-include" && w[1] != WRAPPER)
        {
            args.drain(at..at + 2);
        }
        replace_action(&mut args, action);
        args.extend(clock::tripwire(args.iter().map(String::as_str)));
        args
    }
}

/// Makes a front-end line read the precompiled header at `path` in place of the wrapper.
pub fn use_file(args: &mut Vec<String>, path: &str) {
    if let Some(at) = args
        .windows(2)
        .position(|pair| pair == ["-include", WRAPPER])
    {
        args.splice(at..at + 2, ["-include-pch".into(), path.into()]);
    }
}

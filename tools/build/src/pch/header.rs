//! A header to precompile.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::digest::{Digest, Key};
use crate::inputs::Search;
use crate::paths::file_name;
use crate::recipe::{Recipe, Substitutions, WRAPPER, replace_action};

/// A name, and a body that is empty or a number.
pub(crate) type Macro = (String, String);

/// One `#include` of a precompiled header.
#[derive(Clone, PartialEq)]
pub(crate) struct LeadingInclude {
    pub name: String,
    /// The file that it finds.
    pub path: String,
    /// Whether it came with the compiler, the system or HIP, rather than with the project.
    pub is_from_toolchain: bool,
    /// The source's own macros that stand just before it, as far as the header may notice them.
    pub after: Vec<Macro>,
    /// How many of the includes just before it are its own leading ones, which it stands for.
    pub holds: usize,
}

/// clang's HIP wrapper, followed by some includes.
#[derive(Clone)]
pub(crate) struct Header {
    pub recipe: Arc<Recipe>,
    pub dir: Arc<str>,
    /// The macros that it is compiled with.
    pub defines: Vec<String>,
    pub includes: Vec<LeadingInclude>,
    /// Macros that its users define before these includes, and that it must therefore never meet.
    pub unseen: BTreeSet<String>,
    /// The size of the files that it is likely to read.
    pub bytes: u64,
}

impl Header {
    /// It leaves out [`Header::unseen`], so that users with different macros share one file.
    pub fn key(&self) -> Digest {
        let dir = if self.recipe.pipeline.records_folder { &*self.dir } else { "" };
        let key = Key::new("pch").with(self.recipe.key).with(dir).with_all(&self.defines);
        key.with(self.text()).with([u8::from(self.instantiates())]).finish()
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for include in self.outermost() {
            for (name, body) in &include.after {
                text += &format!("#define {name} {body}\n");
            }
            text += &format!("#include <{}>\n", include.name);
        }
        text
    }

    /// The macros that its text defines, and that its users therefore define once more.
    pub fn own_macros(&self) -> impl Iterator<Item = &str> {
        let macros = self.outermost().into_iter().flat_map(|include| &include.after);
        macros.map(|(name, _)| name.as_str())
    }

    /// The includes that no later one holds.
    fn outermost(&self) -> Vec<&LeadingInclude> {
        let (mut found, mut rest) = (Vec::new(), &self.includes[..]);
        while let Some((last, before)) = rest.split_last() {
            found.insert(0, last);
            rest = &before[..before.len() - last.holds];
        }
        found
    }

    /// Whether it ends with a header that the project includes in quotes.
    pub fn ends_in_project(&self) -> bool {
        self.includes.last().is_some_and(|include| include.name.starts_with('/'))
    }

    /// The user's own forced headers come after it, and so are not among these.
    pub fn search(&self) -> Search {
        Search { forced: vec![WRAPPER.into()], ..self.recipe.pipeline.search.clone() }
    }

    /// What reports call it.
    pub fn name(&self) -> String {
        let name = self.includes.last().map_or(WRAPPER, |include| &include.name);
        if self.ends_in_project() {
            format!("\"{}\"", file_name(name))
        } else {
            format!("<{name}>")
        }
    }

    /// Instantiating templates early halves a small compile. It would hide an overload that the
    /// source declares later, so it is kept to the toolchain's headers, which expect none. It is
    /// also kept to device code, as it reorders the strings of the host's C++ library.
    pub fn instantiates(&self) -> bool {
        self.includes.iter().all(|include| include.is_from_toolchain)
            && self.recipe.pipeline.is_device()
    }

    /// The front end's arguments for `source`, with another action than compiling.
    pub fn arguments(&self, source: &str, output: &str, action: &[&str]) -> Vec<String> {
        let (dir, defines, outputs) = (&*self.dir, &*self.defines, &[output.to_owned()]);
        let with = Substitutions { dir, source, defines, outputs, inputs: &[] };
        let mut args = self.recipe.pipeline.steps[0].arguments(&with);
        // The user's own forced headers come after the precompiled one.
        while let Some(at) = args.windows(2).position(|w| w[0] == "-include" && w[1] != WRAPPER) {
            args.drain(at..at + 2);
        }
        replace_action(&mut args, action);
        args
    }
}

/// Makes a front-end line read the precompiled header at `path` in place of the wrapper.
pub(crate) fn use_file(args: &mut Vec<String>, path: &str) {
    if let Some(at) = args.windows(2).position(|pair| pair == ["-include", WRAPPER]) {
        args.splice(at..at + 2, ["-include-pch".into(), path.into()]);
    }
}

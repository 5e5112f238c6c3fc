//! Compiling HIP for the CPU, with the system's C++ compiler.
//!
//! A first pass finds the kernels. A second compiles the source again, followed by an entry
//! point for each kernel, so that the kernel is inlined into the loop over its threads.

mod checked;
mod compiler;
mod flags;
pub mod headers;
pub mod job;
mod naming;
mod passes;
mod private;
mod probe;
mod signatures;
mod sites;
mod source;
mod tokens;
mod translate;
mod waivers;

use hipkiln_engine::base::digest::{Digest, Key};

pub use self::checked::CHECKED;
pub use self::compiler::{compiler_words, host_compiler};
pub use self::flags::flags;
#[cfg(feature = "bindings")]
pub use self::signatures::SIGNATURES;

/// The text of every file in this folder.
const CODE: &[&str] = &[
    include_str!("checked.rs"),
    include_str!("compiler.rs"),
    include_str!("flags.rs"),
    include_str!("headers.rs"),
    include_str!("job.rs"),
    include_str!("mod.rs"),
    include_str!("naming.rs"),
    include_str!("passes.rs"),
    include_str!("private.rs"),
    include_str!("probe.rs"),
    include_str!("signatures.rs"),
    include_str!("sites.rs"),
    include_str!("source.rs"),
    include_str!("tokens.rs"),
    include_str!("translate.rs"),
    include_str!("waivers.rs"),
];

/// Changes whenever the commands do, or a header that they read. No depfile names those that only
/// the checker reads.
pub fn recipe() -> Digest {
    let texts = headers::PORTABLE.iter().map(|(_, text)| text);
    Key::new("host recipe")
        .with_all(CODE)
        .with_all(texts)
        .finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recipe_covers_every_file_of_this_module() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/host");
        for entry in walkdir::WalkDir::new(folder) {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                let text = std::fs::read_to_string(&path).unwrap();
                assert!(CODE.contains(&&*text), "add {} to CODE", path.display());
            }
        }
    }
}

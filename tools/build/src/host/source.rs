//! What a compile for the host is given.

use hipkiln_engine::base::paths::join;
use hipkiln_engine::graph::Failure;

/// The file that the second pass compiles. The source is included before it.
pub(super) const MAIN_FILE: &str = "module.cpp";

/// Runs the C++ compiler with these arguments.
pub(super) type Compiler<'a> = dyn FnMut(Vec<String>) -> Result<(), Failure> + 'a;

/// One source to compile. All paths but its own are absolute.
pub(super) struct Source<'a> {
    /// The folder in which the compiler runs.
    pub dir: &'a str,
    /// As seen from there.
    pub path: &'a str,
    /// Ours, then the user's.
    pub flags: &'a [String],
    /// The folder of the headers that stand in for HIP's.
    pub include: &'a str,
    /// A private folder, for the files between the passes.
    pub scratch: &'a str,
    pub output: &'a str,
}

impl Source<'_> {
    /// A path in the scratch folder.
    pub fn temporary(&self, name: &str) -> String {
        join(self.scratch, name)
    }
}

//! Files of code that a program loads itself, as Tensile's libraries do, with their kernels deferred.
//!
//! `file` is their format, and `work` has the jobs that finish them. A kernel is either written by a
//! generator that lies in the same folder, or is a piece of a HIP source.

mod assemble;
mod file;
mod work;

pub use self::file::{Generator, Kernel, Module, NewKernel, Origin, Recipe};
pub(crate) use self::work::{Library, PARTS_FOLDER};
pub use self::work::{describe, generate_alone};

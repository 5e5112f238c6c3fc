//! The harness of the end-to-end tests, which drive the real binary, compilers and build tools.
//!
//! A test makes a [`Project`], runs lines of shell or commands in it, and judges each by its
//! [`Ran`]. `CONTRIBUTING.md` says where a new test goes.

mod cargo;
mod command;
mod fifo;
mod isolated;
pub mod mock;
mod project;
mod ran;
mod servers;
mod sources;
mod tier;
mod tools;

pub use self::cargo::{Variant, binary, hipkiln, load_example, user_crates};
pub use self::command::{command, wait_until};
pub use self::fifo::Fifo;
pub use self::isolated::{is_isolated, isolated, run_isolated};
pub use self::project::Project;
pub use self::ran::{Ran, Run};
pub use self::servers::{SECRET, Server};
pub use self::sources::{
    DEVICE_VARIABLE, bare, bundle_with_unknown_ids, compile_as_hipcc, kernel, saxpy,
};
pub use self::tools::{CLANG, SYSTEM_PYTHON, Toolchain, binaries, deps, newest_clang, repo, rocm};

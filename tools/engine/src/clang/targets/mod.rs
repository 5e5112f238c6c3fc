//! Turns what people type into a list of targets that can be built.

mod family;
mod list;
mod merge;
mod native;
mod suggest;
mod support;

use hipkiln_object::Target;

pub use self::list::{TargetList, resolve_targets};
pub use self::merge::{Merge, Merged, describe_merges, merge};
pub use self::support::Support;
use crate::error::{Error, Result};

/// Targets as a message lists them.
pub fn join(targets: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = Vec::new();
    for target in targets {
        names.push(target.to_string());
    }
    names.join(", ")
}

/// The error for a command that was given no target.
pub fn none_named() -> Error {
    Error::Usage(
        "no target is named; name yours with `--targets gfx90a` or \
         HIPKILN_TARGETS='gfx90a;gfx1100' (`native` means this machine's GPUs, and `host` its CPU)"
            .into(),
    )
}

/// As [`none_named`], for a build script, which has no command line.
pub fn none_named_under_cargo() -> Error {
    Error::Usage(
        "no target is named; name yours as in `HIPKILN_TARGETS='gfx90a;gfx1100' cargo build`, or \
         in the [env] table of .cargo/config.toml (`native` means this machine's GPUs, and `host` \
         its CPU)"
            .into(),
    )
}

/// Refuses a generic target if the compiler's arguments ask for a format that cannot name one.
pub fn check_code_object_version(target: Target, args: &[String]) -> Result<()> {
    if !target.amd().is_some_and(|amd| amd.processor.is_generic()) {
        return Ok(());
    }
    // The compiler goes by the last one.
    let asked = args
        .iter()
        .rev()
        .find_map(|arg| arg.strip_prefix("-mcode-object-version="));
    match asked.map(str::parse::<u32>) {
        Some(Ok(version @ ..6)) => Err(Error::Usage(format!(
            "the generic target {target} needs code object version 6, but the flags have \
             -mcode-object-version={version}; drop that flag, or name the processors themselves \
             and do not merge them into a generic target"
        ))),
        _ => Ok(()),
    }
}

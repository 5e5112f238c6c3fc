//! Says what to do about a failure that is the toolchain's fault, and not the source's.

use hipkiln_engine::clang::toolchain::{Fault, Toolchain};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::Error;
use hipkiln_object::Target;

use super::compilers::Compilers;
use crate::request::module::{Language, Settings};

/// The cure for what a failed job has printed.
pub(super) fn for_job(
    context: &Context,
    toolchain: &Toolchain,
    settings: &Settings,
    target: Target,
    output: &str,
) -> Option<String> {
    let fault = Fault::in_output(output)?;
    let compilers = Compilers::new(context, toolchain);
    // Assembly needs no HIP headers, so there may be no command for HIP.
    let mut words = compilers
        .command(settings, Language::Hip, target)
        .or_else(|_| compilers.command(settings, Language::Assembly, target))
        .ok()?;
    words.extend(settings.flags_for(target));
    Some(fault.cure(&words[0], &words[1..], &settings.dir))
}

/// Adds the cure, if there is one, to the driver's refusal of a probe.
pub(super) fn add_to_refusal(error: Error, toolchain: &Toolchain) -> Error {
    let (Error::Toolchain(text), Ok(clang)) = (&error, &toolchain.clang) else {
        return error;
    };
    match Fault::in_output(text) {
        Some(fault) => Error::Toolchain(format!("{text}\n{}", fault.cure(clang, &[], "."))),
        None => error,
    }
}

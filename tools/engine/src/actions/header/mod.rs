//! The jobs that make precompiled headers, and the guards on the compiles that use them.

mod assignments;
pub(super) mod early_functions;
mod examination;
mod precompile;
mod precompiled;

pub(super) use self::assignments::Assignments;
pub(super) use self::precompile::Precompile;
pub(super) use self::precompiled::Precompiled;

/// How the name of the file that holds a header's includes ends.
pub(super) const PREFIX_FILE: &str = "hipkiln-includes.h";

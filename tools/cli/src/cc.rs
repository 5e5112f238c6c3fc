//! `hipkiln cc`.

use std::ffi::OsString;

#[derive(clap::Args)]
pub struct Args {
    /// clang, amdclang++ or hipcc, and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "COMPILER"
    )]
    pub command: Vec<OsString>,
}

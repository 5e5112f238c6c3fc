//! Why a command line goes to the compiler as it is.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reason {
    Disabled,
    /// It compiles no HIP and no AMDGPU assembly.
    NotHip,
    /// It has this option.
    Option(String),
    SeveralSources,
    Links,
    /// hipkiln cannot make sense of it, and the compiler will say why.
    Malformed,
    /// The driver's steps are unfamiliar, in this way.
    Steps(String),
    Uncacheable(String),
    /// The compiler refused to print its steps.
    Refused,
    /// hipkiln could not read or write a file of its own.
    Trouble(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reason::Disabled => f.write_str("HIPKILN_DISABLE is set"),
            Reason::NotHip => f.write_str("it is no HIP compile"),
            Reason::Option(option) => f.write_str(option),
            Reason::SeveralSources => f.write_str("several inputs"),
            Reason::Links => f.write_str("it links"),
            Reason::Malformed => f.write_str("the line is not understood"),
            Reason::Steps(how) => write!(f, "unfamiliar steps: {how}"),
            Reason::Uncacheable(why) | Reason::Trouble(why) => f.write_str(why),
            Reason::Refused => f.write_str("the compiler refuses the line"),
        }
    }
}

//! Why a command line goes to the compiler as it is.

use std::fmt;

use hipkiln_engine::error::Error;
use hipkiln_engine::store::counts::Counts;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reason {
    Disabled,
    /// It compiles no HIP and no AMDGPU assembly.
    NotHip,
    /// It is a trial of CMake's or the like, which must get the compiler's own answer.
    ConfigureProbe,
    /// It has this option.
    Option(String),
    /// hipkiln cannot make sense of it, and the compiler will say why.
    Malformed,
    /// The driver's steps are unfamiliar, in this way.
    Steps(String),
    /// A step reads or writes files in a way that hipkiln cannot follow.
    Uncacheable(String),
    /// The compiler refused to print its steps.
    Refused,
    /// A step after the HIP compiles has failed, which the driver must report in its own way.
    LaterStepFailed,
    /// hipkiln could not read or write a file of its own.
    Io(String),
}

impl Reason {
    /// The name under which the line is counted, without the paths that differ from line to line.
    pub fn kind(&self) -> String {
        match self {
            Reason::Option(option) | Reason::Uncacheable(option) if option.starts_with('-') => {
                option.split(['=', ' ']).next().unwrap_or(option).into()
            }
            Reason::Steps(_) => "unfamiliar steps".into(),
            Reason::Io(_) => "no access to the cache or TMPDIR".into(),
            other => other.to_string(),
        }
    }

    /// How a line that is passed through for this reason is counted.
    pub(super) fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        if *self != Reason::NotHip {
            counts.passed.insert(self.kind(), 1);
        }
        counts
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reason::Disabled => f.write_str("HIPKILN_DISABLE is set"),
            Reason::NotHip => f.write_str("it is no HIP compile"),
            Reason::ConfigureProbe => f.write_str("it is a trial compile of the build system's"),
            Reason::Option(option) => f.write_str(option),
            Reason::Malformed => f.write_str("the line is not understood"),
            Reason::Steps(how) => write!(f, "unfamiliar steps: {how}"),
            Reason::Uncacheable(why) | Reason::Io(why) => f.write_str(why),
            Reason::LaterStepFailed => f.write_str("its link, or another step, failed"),
            Reason::Refused => f.write_str("the compiler refuses the line"),
        }
    }
}

/// Why the work on a line ends before anything has been delivered.
pub(super) enum Stop {
    /// The compiler must run the line after all.
    Decline(Reason),
    Error(Error),
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Stop {
        Stop::Decline(reason)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Error(error)
    }
}

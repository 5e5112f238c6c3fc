//! The names of the back ends.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, fail};

/// A way of running kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// AMD GPUs, through `libamdhip64`.
    Hip,
    /// NVIDIA GPUs, through `libcuda`.
    Cuda,
    /// The CPU.
    Host,
}

impl Backend {
    /// Every back end, in order of preference.
    pub const ALL: &[Backend] = &[Backend::Hip, Backend::Cuda, Backend::Host];

    /// The back end that `HIPKILN_BACKEND` names, if it is set.
    pub fn from_env() -> Result<Option<Backend>> {
        let name = std::env::var_os("HIPKILN_BACKEND").unwrap_or_default();
        if name.is_empty() {
            return Ok(None);
        }
        match name.to_string_lossy().parse::<Backend>() {
            Ok(backend) => Ok(Some(backend)),
            Err(error) => Err(error.about("HIPKILN_BACKEND")),
        }
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Backend> {
        for &backend in Backend::ALL {
            if backend.to_string().eq_ignore_ascii_case(name) {
                return Ok(backend);
            }
        }
        fail!(Invalid, "`{name}` is not a back end: use hip, cuda or host")
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Backend::Hip => "hip",
            Backend::Cuda => "cuda",
            Backend::Host => "host",
        })
    }
}

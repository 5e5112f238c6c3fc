//! What a build's user has asked to be deferred.

use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::{Error, Result};

use crate::list::KernelList;

pub const FORM_VARIABLE: &str = "HIPKILN_ON_DEMAND";
pub const LIST_VARIABLE: &str = "HIPKILN_KERNELS";

/// What an object holds in the place of machine code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// The front end's IR.
    Kernels,
    /// The source, with all that it includes.
    Files,
}

impl Form {
    /// As the option and the variable spell it.
    pub fn name(self) -> &'static str {
        match self {
            Form::Kernels => "kernels",
            Form::Files => "files",
        }
    }
}

pub struct Settings {
    pub form: Form,
    /// The kernels to generate at once.
    pub list: KernelList,
}

impl Settings {
    /// There are none unless the user has asked for kernels on demand.
    pub fn of(variables: &Variables) -> Result<Option<Settings>> {
        let path = variables.get(LIST_VARIABLE);
        let form = match variables.get(FORM_VARIABLE) {
            None if path.is_none() => return Ok(None),
            None | Some("kernels") => Form::Kernels,
            Some("files") => Form::Files,
            Some(other) => {
                let cause = format!("{FORM_VARIABLE} is `{other}`; set it to kernels or files");
                return Err(Error::Usage(cause));
            }
        };
        let list = path.map(KernelList::read).transpose()?.unwrap_or_default();
        Ok(Some(Settings { form, list }))
    }
}

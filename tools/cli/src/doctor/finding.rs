//! One line of the doctor's answer.

use std::fmt::{self, Display};

use serde::Serialize;

#[derive(Serialize)]
pub struct Finding {
    /// The thing, such as `compiler`.
    part: &'static str,
    health: Health,
    /// What was found, or else the cause and the cure.
    text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// It is missing or odd, but this build would do without it.
    Note,
    /// It would make the build fail.
    Failed,
}

impl Finding {
    pub fn new(part: &'static str, health: Health, text: impl Display) -> Finding {
        let text = text.to_string();
        Finding { part, health, text }
    }

    /// What was found, or else the error with the health `otherwise`.
    pub fn of(part: &'static str, found: Result<String, impl Display>, otherwise: Health) -> Self {
        match found {
            Ok(text) => Finding::new(part, Health::Ok, text),
            Err(error) => Finding::new(part, otherwise, error),
        }
    }

    /// Turns the finding into a note that ends with the warning, if there is one.
    pub fn with_warning(self, warning: Option<&str>) -> Finding {
        match warning {
            Some(warning) => {
                Finding::new(self.part, Health::Note, format!("{}; {warning}", self.text))
            }
            None => self,
        }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mark = match self.health {
            Health::Ok => "ok",
            Health::Note => "note",
            Health::Failed => "FAILED",
        };
        let text = self.text.replace('\n', &format!("\n{:24}", ""));
        write!(f, "{mark:<7}{:<17}{text}", self.part)
    }
}

pub fn none_failed(findings: &[Finding]) -> bool {
    findings.iter().all(|it| it.health != Health::Failed)
}

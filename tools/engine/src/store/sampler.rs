//! Chooses the results that are made afresh and compared.

use std::hash::{BuildHasher, Hash, RandomState};

use crate::base::variables::Variables;
use crate::error::{Error, Result};

/// Draws a share of all results, and another share in each process. The default draws none.
#[derive(Clone, Default)]
pub struct Sampler {
    share: f64,
    random: RandomState,
}

impl Sampler {
    /// The share that is `asked` for, or else that in `HIPKILN_VERIFY`.
    pub fn for_verifying(variables: &Variables, asked: Option<f64>) -> Result<Sampler> {
        match asked {
            Some(share) => Sampler::parse("the share to verify", &share.to_string()),
            None => Sampler::of_variable(variables, "HIPKILN_VERIFY", "0"),
        }
    }

    /// The share that a variable holds, or `default` if it is not set.
    pub fn of_variable(variables: &Variables, name: &str, default: &str) -> Result<Sampler> {
        Sampler::parse(name, variables.get(name).unwrap_or(default))
    }

    /// `text` is a number from 0 to 1, and `name` says where the user gave it.
    pub fn parse(name: &str, text: &str) -> Result<Sampler> {
        match text.trim().parse() {
            Ok(share) if (0.0..=1.0).contains(&share) => Ok(Sampler {
                share,
                random: RandomState::new(),
            }),
            _ => Err(Error::Usage(format!(
                "{name} is `{text}`; give a share from 0 to 1, such as 0.05"
            ))),
        }
    }

    /// The one of the two that draws the larger share.
    pub fn max(self, other: Sampler) -> Sampler {
        if other.share > self.share {
            other
        } else {
            self
        }
    }

    /// Whether it ever draws anything.
    pub fn is_on(&self) -> bool {
        self.share > 0.0
    }

    /// One sampler always gives the same answer for the same item.
    pub fn draws(&self, item: impl Hash) -> bool {
        if !self.is_on() {
            return false;
        }
        let fraction = self.random.hash_one(item) as f64 / u64::MAX as f64;
        fraction <= self.share
    }
}

//! Chooses the hits and the speed-ups that are checked against the generator's own work.

use std::collections::HashMap;

use hipkiln_engine::Result;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::store::sampler::Sampler;

/// Whether a piece of work is among the share that `HIPKILN_VERIFY` asks to be done plainly.
pub fn is_drawn_for_verifying() -> Result<bool> {
    let sampler = Sampler::for_verifying(&Variables::of_process(), None)?;
    Ok(sampler.draws(()))
}

/// Chooses for one process of a generator.
///
/// The first result of each kind is checked, as the cause of a wrong one is seldom confined to it.
pub struct Verifier {
    sampler: Sampler,
    /// How many results of each kind there have been.
    counts: HashMap<String, u64>,
}

impl Verifier {
    /// Its share is the larger of `HIPKILN_TENSILE_SAMPLE` and `HIPKILN_VERIFY`.
    pub fn of_process() -> Result<Verifier> {
        let variables = Variables::of_process();
        let own = Sampler::of_variable(&variables, "HIPKILN_TENSILE_SAMPLE", "0.01")?;
        let general = Sampler::for_verifying(&variables, None)?;
        Ok(Verifier::new(own.max(general)))
    }

    fn new(sampler: Sampler) -> Verifier {
        Verifier {
            sampler,
            counts: HashMap::new(),
        }
    }

    /// Whether the next hit of this kind is checked. With a share of 0, not even the first is.
    pub fn draws_hit(&mut self, kind: &str) -> bool {
        self.sampler.is_on() && self.draws(format!("hit of {kind}"))
    }

    /// Whether the next use of this speed-up is checked. The first always is.
    pub fn draws_speed_up(&mut self, name: &str) -> bool {
        self.draws(format!("speed-up of {name}"))
    }

    fn draws(&mut self, kind: String) -> bool {
        let count = self.counts.entry(kind.clone()).or_default();
        *count += 1;
        *count == 1 || self.sampler.draws((kind, *count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verifier(share: &str) -> Verifier {
        Verifier::new(Sampler::parse("the share", share).unwrap())
    }

    #[test]
    fn the_first_hit_of_each_kind_is_checked() {
        let mut verifier = verifier("1e-18");
        let drawn = ["text", "text", "link", "link"].map(|kind| verifier.draws_hit(kind));
        assert_eq!(drawn, [true, false, true, false]);
    }

    #[test]
    fn later_hits_are_drawn_one_by_one() {
        let mut verifier = verifier("0.5");
        let drawn = (0..1000).filter(|_| verifier.draws_hit("text")).count();
        assert!((300..700).contains(&drawn), "{drawn}");
    }

    #[test]
    fn a_share_of_zero_checks_only_the_first_use_of_a_speed_up() {
        let mut verifier = verifier("0");
        assert!(!verifier.draws_hit("text"));
        assert!(verifier.draws_speed_up("text"));
        assert!(!verifier.draws_speed_up("text"));
    }
}

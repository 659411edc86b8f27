//! A study's privacy budget: the noise, and how many rounds it pays for.

use std::ops::RangeInclusive;

use learn::PrivateSteps;
use secagg::noise::Mechanism;

use super::{
    Problem,
    keys::{Keys, Level},
};

/// The noise multipliers that a study may have.
pub(super) const NOISES: RangeInclusive<f64> = 0.1..=1000.0;
const STEP_LIMIT: usize = 1_000_000;

/// What differential privacy promises in a study. Every tab works it out for itself.
#[derive(Clone, Copy)]
pub struct Budget {
    /// What the noise protects.
    pub level: Level,
    /// The most that a volunteer spends.
    pub epsilon: f64,
    /// The chance that ε does not hold.
    pub delta: f64,
    /// The noise multiplier.
    pub noise: f64,
    /// How many times a volunteer may deal.
    pub rounds: u32,
    mechanism: Mechanism,
    clip: f32,
}

impl Budget {
    /// `deals` is how often a whole run asks a volunteer for something, and `parameters` its longest vector.
    pub(super) fn of(keys: &Keys, deals: u32, parameters: usize) -> Result<Option<Self>, Problem> {
        let privacy = &keys.privacy;
        let mechanism = match privacy.level {
            Level::None if *privacy == Default::default() => return Ok(None),
            Level::None => {
                let why =
                    "must be \"example\" or \"volunteer\": without it the other privacy keys add no noise";
                return Err(Problem::new("privacy.level", why));
            }
            Level::Example => sampling(keys)?,
            Level::Volunteer if privacy.clip.is_some() => {
                let why = "is for the level \"example\"; `aggregate.bound` clips a volunteer's update";
                return Err(Problem::new("privacy.clip", why));
            }
            Level::Volunteer if keys.aggregate.helper.is_some() => Mechanism::Gaussian,
            // No cohort and no multiplier that a study may have gives a dealer a scale as small as this.
            Level::Volunteer => {
                Mechanism::SummedDiscrete { dealers: keys.cohort.size, length: parameters, least_scale: 16.0 }
            }
        };
        let delta = privacy.delta.unwrap_or(1e-5);
        let (epsilon, noise) = match (privacy.epsilon, privacy.noise) {
            (Some(epsilon), Some(noise)) => (epsilon, noise),
            (None, Some(noise)) => (mechanism.epsilon(noise, deals, delta), noise),
            (Some(epsilon), None) => {
                let noise = mechanism.noise_for(epsilon, deals, delta).filter(|noise| noise <= NOISES.end());
                let why = "is too small for any usable noise; raise it, or train for fewer rounds";
                (epsilon, noise.ok_or(Problem::new("privacy.epsilon", why))?.max(*NOISES.start()))
            }
            (None, None) => {
                return Err(Problem::new("privacy.level", "needs `epsilon` or `noise` beside it"));
            }
        };
        let rounds = match privacy.epsilon {
            Some(epsilon) => mechanism.rounds_within(noise, epsilon, delta),
            None => deals,
        };
        if rounds == 0 {
            let cost = mechanism.epsilon(noise, 1, delta);
            return Err(Problem::new(
                "privacy.epsilon",
                format!("is below the {cost:.2} that one round spends"),
            ));
        }
        let clip = privacy.clip.unwrap_or(1.0);
        Ok(Some(Self { level: privacy.level, epsilon, delta, noise, rounds, mechanism, clip }))
    }

    /// The ε that dealing `rounds` times spends.
    pub fn spent(&self, rounds: u32) -> f64 {
        self.mechanism.epsilon(self.noise, rounds, self.delta)
    }

    /// A round of DP-SGD, at the level `example`.
    pub(crate) fn private_steps(&self) -> Option<PrivateSteps> {
        let Mechanism::Sampled { rate, steps } = self.mechanism else { return None };
        // Rounding the multiplier down would add less noise than is accounted for.
        Some(PrivateSteps { steps, rate, clip: self.clip, noise: (self.noise as f32).next_up() })
    }
}

/// The rate and the steps come from the public cap, since a volunteer's own count would show in them.
fn sampling(keys: &Keys) -> Result<Mechanism, Problem> {
    let why = "\"example\" needs `aggregate.cap`, the usual count of examples at one volunteer";
    let size = keys.aggregate.cap.ok_or(Problem::new("privacy.level", why))?;
    let steps = size.div_ceil(keys.train.batch).saturating_mul(keys.train.epochs);
    if steps > STEP_LIMIT {
        let why = format!("gives more than {STEP_LIMIT} private steps a round; raise `train.batch`");
        return Err(Problem::new("aggregate.cap", why));
    }
    Ok(Mechanism::Sampled { rate: (keys.train.batch as f64 / size as f64).min(1.0), steps })
}

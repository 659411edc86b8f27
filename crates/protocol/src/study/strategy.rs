//! A study's strategy: what it can go with, and how the volunteers' efforts are measured.

use learn::{
    Combine, Optimiser,
    strategies::{Local, RULES, Strategy},
};

use super::{
    Problem, Study,
    keys::{Keys, Level, Optimizer},
};
use crate::{statistics::Statistics, tally};

/// The count of examples whose steps are an effort of 1, in a run that has no cap.
const USUAL_SIZE: usize = 1024;

/// The strategy that the keys ask for, unless it cannot work in this study.
pub(super) fn choose(keys: &Keys, has_model: bool) -> Result<Strategy, Problem> {
    let aggregate = &keys.aggregate;
    let strategy = Strategy::new(&aggregate.strategy, aggregate.settings.iter().copied())
        .map_err(|refusal| Problem::new(&format!("aggregate.{}", refusal.key), refusal.what))?;
    let (normalises, controlled) = (strategy.local().normalises(), strategy.local() == Local::Controlled);
    let conflicts = [
        (!has_model && strategy.name() != RULES[0].name, "needs a model, and this study trains none"),
        (
            normalises && keys.data.schema().is_none(),
            "must know the steps of training, and in a `tensors` study those are the callers' own",
        ),
        (
            normalises && keys.train.optimizer != Optimizer::Sgd,
            "takes an update for a sum of gradients, which needs `train.optimizer = \"sgd\"`",
        ),
        (
            normalises && keys.privacy.level == Level::Volunteer,
            "sums the volunteers' counts of steps, which `privacy.level = \"volunteer\"` does not cover",
        ),
        (
            controlled && aggregate.buffer.is_some(),
            "needs all updates of a round to start from one control, so it cannot go with `aggregate.buffer`",
        ),
        (
            controlled && aggregate.combine != Combine::Mean,
            "keeps the exact sum of the volunteers' controls, which needs `aggregate.combine = \"mean\"`",
        ),
        (
            strategy.proximal().is_some() && keys.config.contains_key(PROXIMAL_MU),
            "gives callers `aggregate.proximal_mu`, so `[config]` cannot have that key too",
        ),
    ];
    match conflicts.into_iter().find(|(holds, _)| *holds) {
        Some((_, why)) => Err(Problem::new("aggregate.strategy", format!("\"{}\" {why}", strategy.name()))),
        None => Ok(strategy),
    }
}

/// Where callers find FedProx's μ in the config of a fit.
pub(crate) const PROXIMAL_MU: &str = "proximal_mu";

/// Measures one round's training by the steps of a volunteer at the cap, which everybody knows.
pub(crate) struct Efforts {
    sgd: learn::Sgd,
    epochs: usize,
    batch: usize,
    cap: usize,
}

impl Efforts {
    fn steps_for(&self, size: f64) -> f64 {
        (size / self.batch as f64).ceil() * self.epochs as f64
    }

    /// The reach that stands for an effort of 1.
    pub fn reach(&self) -> f64 {
        self.sgd.reach(self.steps_for(self.cap as f64))
    }

    /// The effort of this many steps.
    pub fn of(&self, steps: f64) -> f64 {
        self.sgd.reach(steps) / self.reach()
    }

    /// The effort that a volunteer reports. It is at most 1, so that nobody can claim to lengthen everybody's step.
    ///
    /// It follows from the rounded size, unless training was cut short. Rounding the true steps would tell more:
    /// runs with other epochs and batches would narrow the count of examples down.
    pub fn reported(&self, examples: usize, steps: usize) -> f64 {
        let rounded = |count| tally::size_at(tally::size_step(count));
        let (all, cut) =
            (self.steps_for(rounded(examples)), (steps as f64) < self.steps_for(examples as f64));
        self.of(if cut { rounded(steps).min(all) } else { all }).min(1.0)
    }
}

impl Study {
    /// How volunteers train, and how their mean update becomes the next model.
    pub fn strategy(&self) -> &Strategy {
        &self.0.strategy
    }

    /// Whether the node and the volunteers keep control variates.
    pub(crate) fn has_controls(&self) -> bool {
        self.strategy().local() == Local::Controlled
    }

    /// Whether an effort is dealt beside each update. Under DP-SGD all take the same steps, so each effort is 1.
    pub(crate) fn deals_effort(&self) -> bool {
        self.strategy().local().normalises() && self.level() == Level::None
    }

    /// The measure of a round's efforts, if the strategy uses them.
    pub(crate) fn efforts(&self, round: u32, statistics: &Statistics) -> Option<Efforts> {
        let Optimiser::Sgd(sgd) = self.optimiser(round) else { return None };
        let Keys { train, aggregate, .. } = self.keys();
        let cap = aggregate.cap.or(statistics.cap).unwrap_or(USUAL_SIZE);
        let efforts = Efforts { sgd, epochs: train.epochs, batch: train.batch, cap };
        self.strategy().local().normalises().then_some(efforts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reported_effort_tells_no_more_than_the_rounded_size() {
        let sgd = learn::Sgd { lr: 0.1, momentum: 0.9, weight_decay: 0.0 };
        for (epochs, batch) in [(1, 1), (3, 1), (5, 8)] {
            let efforts = Efforts { sgd, epochs, batch, cap: 256 };
            let whole = |size: usize| efforts.reported(size, size.div_ceil(batch) * epochs);
            assert!((108..=152).all(|size| whole(size) == whole(128)));
            assert!(whole(107) < whole(128) && whole(128) < whole(153));
            assert_eq!([whole(256), whole(100_000)], [1.0; 2]);
            assert_eq!(efforts.reported(128, 9), efforts.of(8.0));
        }
    }
}

//! The aggregator's job: from the cohorts' sums to the next model.

use data::Dataset;
use learn::{
    Trainer,
    strategies::{Memory, Round},
};

use super::{Done, summing::Sum};
use crate::{Study, examples::Rows, manifest::Score, statistics::Statistics, tally::FULL_EFFORT};

pub(super) struct Apply {
    pub study: Study,
    pub run: u32,
    pub round: u32,
    pub model: Vec<f32>,
    pub memory: Memory,
    /// Whether the round before this one was undone.
    pub after_rollback: bool,
    /// How many have joined the run.
    pub volunteers: usize,
    /// The score of that model on the test file, if this process has measured it.
    pub before: Option<Score>,
    pub statistics: Statistics,
    pub sums: Vec<Sum>,
}

impl Apply {
    pub fn run(self, test: Option<&Dataset>) -> Done {
        let (run, mut model, mut memory) = (self.run, self.model.clone(), self.memory.clone());
        let mut change = self.mean_update();
        self.study.strategy().step(&self.facts(), &mut memory, &mut change);
        match self.study.architecture() {
            Some(architecture) => architecture.apply(&change, &mut model),
            None => model.iter_mut().zip(change).for_each(|(parameter, change)| *parameter += change),
        }

        let Some((test, architecture)) = test.zip(self.study.architecture()) else {
            return Done::Applied { run, model, memory, score: None, rolled_back: false };
        };
        let scaling = &self.statistics.scaling;
        let test = &test.scaled(scaling);
        let mut trainer = Trainer::new(architecture, 64);
        let mut score = |model: &[f32]| {
            let evaluation = trainer.evaluate(model, &Rows(test));
            Score::new(self.round, evaluation.accuracy, evaluation.loss, scaling)
        };
        let after = score(&model);
        let before =
            self.study.keys().aggregate.rollback.then(|| self.before.unwrap_or_else(|| score(&self.model)));
        match before.filter(|before| clearly_worse(&after, before, test.len())) {
            Some(before) => Done::Applied {
                run,
                model: self.model,
                // If the momentum is what does the harm, keeping it would have every later round undone too.
                memory: if self.after_rollback { Memory::default() } else { self.memory },
                score: Some(Score { round: self.round, ..before }),
                rolled_back: true,
            },
            None => Done::Applied { run, model, memory, score: Some(after), rolled_back: false },
        }
    }

    fn mean_update(&self) -> Vec<f32> {
        let mean = |Sum { total, tally, staleness, .. }: &Sum| {
            // A stale update counts for less, as in FedBuff (Nguyen et al., 2022).
            let unit = total.unit / tally.weight / f64::from(1 + staleness).sqrt();
            (tally.weight, total.integers.iter().map(|&sum| (sum as f64 * unit) as f32).collect::<Vec<_>>())
        };
        let means: Vec<_> = self.sums.iter().map(mean).collect();
        let means: Vec<_> = means.iter().map(|(weight, mean)| (*weight, &mean[..])).collect();
        self.study.keys().aggregate.combine.apply(&means)
    }

    /// What the strategy is told of the round.
    fn facts(&self) -> Round {
        let add_up = |part: fn(&Sum) -> f64| self.sums.iter().map(part).sum::<f64>();
        let (weight, good) =
            (add_up(|sum| sum.tally.weight), add_up(|sum| sum.dealers as f64 - sum.tally.failed));
        let efforts =
            add_up(|sum| sum.total.scalars.last().map_or(0.0, |&it| it as f64 / f64::from(FULL_EFFORT)));
        Round {
            weight,
            turnout: (good / self.volunteers as f64).min(1.0),
            // No proof ties an effort to its weight, so the mean is held to the range of an honest one.
            effort: if self.study.deals_effort() { (efforts / weight).min(1.0) } else { 1.0 },
            reach: self.study.efforts(self.round, &self.statistics).map_or(1.0, |efforts| efforts.reach()),
        }
    }
}

/// The loss must rise by a quarter, and the accuracy fall by more than three points and by more than three
/// standard errors. Honest rounds on uneven data often do one or the other. A regression's loss must double.
fn clearly_worse(after: &Score, before: &Score, examples: usize) -> bool {
    let error = (before.accuracy * (1.0 - before.accuracy) / examples as f64).sqrt();
    let fell = before.accuracy - after.accuracy > (3.0 * error).max(0.03);
    let worse = if after.rmse.is_some() {
        after.loss > 2.0 * before.loss
    } else {
        fell && after.loss > 1.25 * before.loss
    };
    worse || !after.loss.is_finite()
}

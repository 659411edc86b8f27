//! The aggregator's job: from the cohorts' sums to the next model.

use data::{Dataset, Scaling};
use learn::Trainer;
use secagg::Total;

use super::Done;
use crate::{Study, examples::Rows, manifest::Score, tally::Tally};

/// One cohort's sum of updates.
pub(super) struct Update {
    pub total: Total,
    pub tally: Tally,
    /// How many rounds have been done since the model that it started from.
    pub staleness: u32,
}

pub(super) struct Apply {
    pub study: Study,
    pub run: u32,
    pub round: u32,
    pub model: Vec<f32>,
    /// The score of that model on the test file, if this process has measured it.
    pub before: Option<Score>,
    pub scaling: Scaling,
    pub sums: Vec<Update>,
}

impl Apply {
    pub fn run(self, test: Option<&Dataset>) -> Done {
        let mean = |Update { total, tally, staleness }: &Update| {
            // A stale update counts for less, as in FedBuff (Nguyen et al., 2022).
            let unit = total.unit / tally.weight / f64::from(1 + staleness).sqrt();
            (tally.weight, total.integers.iter().map(|&sum| (sum as f64 * unit) as f32).collect::<Vec<_>>())
        };
        let means: Vec<_> = self.sums.iter().map(mean).collect();
        let means: Vec<_> = means.iter().map(|(weight, mean)| (*weight, &mean[..])).collect();
        let (run, mut model) = (self.run, self.model.clone());
        let change = self.study.keys().aggregate.combine.apply(&means);
        match self.study.architecture() {
            Some(architecture) => architecture.apply(&change, &mut model),
            None => model.iter_mut().zip(change).for_each(|(parameter, change)| *parameter += change),
        }

        let Some((test, architecture)) = test.zip(self.study.architecture()) else {
            return Done::Applied { run, model, score: None, rolled_back: false };
        };
        let test = &test.scaled(&self.scaling);
        let mut trainer = Trainer::new(architecture, 64);
        let mut score = |model: &[f32]| {
            let evaluation = trainer.evaluate(model, &Rows(test));
            Score::new(self.round, evaluation.accuracy, evaluation.loss, &self.scaling)
        };
        let after = score(&model);
        let before =
            self.study.keys().aggregate.rollback.then(|| self.before.unwrap_or_else(|| score(&self.model)));
        match before.filter(|before| clearly_worse(&after, before, test.len())) {
            Some(before) => Done::Applied {
                run,
                model: self.model,
                score: Some(Score { round: self.round, ..before }),
                rolled_back: true,
            },
            None => Done::Applied { run, model, score: Some(after), rolled_back: false },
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

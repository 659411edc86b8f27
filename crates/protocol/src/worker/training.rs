//! From a volunteer's rows to what it deals.

use data::{Dataset, Scaling};
use learn::{Architecture, Course, Optimiser, Pull, Report, Trainer};
use secagg::{Encoded, Scheme};

use super::Comparison;
use crate::{
    Millis, Model, Secrets, Study,
    examples::Rows,
    manifest::{Manifest, Score, Task},
    statistics::Statistics,
    study::keys::{ClassWeights, Level},
    tally::{self, FULL_EFFORT, Tally},
};

/// One volunteer's examples, and the buffers to train on them.
pub struct Site {
    study: Study,
    architecture: Architecture,
    training: Dataset,
    held_out: Dataset,
    trainer: Trainer,
}

/// What a task gave, ready to deal.
pub enum Update {
    /// The change to the model or the final report, and the numbers that go with it.
    Weighted { values: Vec<f32>, tally: Tally, level: Level, extras: Vec<u32> },
    /// The same for a sum that is never weighted or scaled.
    Plain { values: Vec<f64>, tally: Tally, level: Level, extras: Vec<u32> },
    /// The statistics.
    Scalars(Vec<u32>),
}

/// How training hears of the time, and tells of its progress.
pub struct Watch<'a> {
    pub clock: &'a mut dyn FnMut() -> Millis,
    pub progress: &'a mut dyn FnMut(f32),
}

/// A volunteer's rows to train on, and those to measure with.
pub fn hold_out(study: &Study, data: &Dataset) -> (Dataset, Dataset) {
    // Under noise no metric leaves the device, so no example is kept back to measure one.
    data.hold_out(if study.budget().is_some() { 0.0 } else { study.keys().train.holdout })
}

pub fn weigh_classes(trainer: &mut Trainer, study: &Study, scaling: &Scaling) {
    trainer.set_class_shares(scaling.class_shares());
    trainer.set_class_weights(&match &study.keys().train.class_weights {
        ClassWeights::Equal => Vec::new(),
        ClassWeights::Balanced => learn::balanced_weights(scaling.class_shares()),
        ClassWeights::Given(weights) => weights.clone(),
    });
}

impl Site {
    /// There is none unless the study trains a model.
    pub fn new(study: &Study, data: &Dataset) -> Option<Self> {
        let (keys, architecture) = (study.keys(), study.architecture()?.clone());
        let (training, held_out) = hold_out(study, data);
        let trainer = Trainer::new(&architecture, keys.train.batch);
        Some(Self { study: study.clone(), architecture, training, held_out, trainer })
    }

    pub fn held_out(&self) -> usize {
        self.held_out.len()
    }

    /// Does a manifest's task. Training adds the `correction` to each gradient, unless it is empty.
    pub fn run(
        &mut self,
        manifest: &Manifest,
        model: &[f32],
        correction: &[f32],
        watch: Watch,
        secrets: &mut Secrets,
    ) -> Update {
        if manifest.task == Task::Statistics {
            return Update::Scalars(Statistics::scalars(&self.training));
        }
        let deadline = (watch.clock)().saturating_add(manifest.training_time);
        self.scale(&manifest.statistics.scaling);
        let cap = self.study.keys().aggregate.cap.or(manifest.statistics.cap);
        let weight = tally::weight(self.training.len(), cap.filter(|_| self.study.budget().is_none()));
        let mut tally = Tally { weight, ..Tally::default() };
        if !self.held_out.is_empty() {
            let score = self.trainer.evaluate(model, &Rows(&self.held_out));
            (tally.evaluated, tally.accuracy, tally.loss) =
                (weight, weight * score.accuracy, weight * score.loss);
        }
        let mut effort = None;
        let mut values = if manifest.task == Task::Report {
            let report = self.trainer.report(model, &Rows(&self.held_out));
            report.iter().flat_map(Report::values).map(|&share| share as f32).collect()
        } else if manifest.task == Task::Evaluate {
            Vec::new()
        } else {
            let mut trained = model.to_vec();
            let proximal = self.study.strategy().proximal().unwrap_or(0.0) as f32;
            let pull = Pull { proximal, correction: Some(correction).filter(|it| !it.is_empty()) };
            let rule = (self.study.optimiser(manifest.round), pull);
            let steps = self.train(&mut trained, rule, deadline, watch, secrets);
            let mut update = self.architecture.update(model, &trained);
            if let Some(efforts) = self.study.efforts(manifest.round, &manifest.statistics) {
                let factor = efforts.of(steps.max(1) as f64).recip() as f32;
                update.iter_mut().for_each(|change| *change *= factor);
                effort = self.study.deals_effort().then(|| efforts.reported(self.training.len(), steps));
            }
            update
        };

        // Staying silent instead would let a crafted model ask this one tab a question about its data.
        if !(tally.loss.is_finite() && values.iter().all(|value| value.is_finite())) {
            values.fill(0.0);
            tally = Tally { failed: 1.0, ..Tally::default() };
        }
        let extras = effort.map(|effort| (effort * tally.weight * f64::from(FULL_EFFORT)).ceil() as u32);
        Update::Weighted { values, tally, level: self.study.level(), extras: extras.into_iter().collect() }
    }

    fn scale(&mut self, scaling: &Scaling) {
        (self.training, self.held_out) = (self.training.scaled(scaling), self.held_out.scaled(scaling));
        weigh_classes(&mut self.trainer, &self.study, scaling);
    }

    /// Gives the count of steps done.
    fn train(
        &mut self,
        model: &mut [f32],
        (optimiser, pull): (Optimiser, Pull),
        deadline: Millis,
        watch: Watch,
        secrets: &mut Secrets,
    ) -> usize {
        let private = self.study.budget().and_then(|budget| budget.private_steps());
        let mut proceed = |done: usize, steps: usize| {
            (watch.progress)(done as f32 / steps as f32);
            // Under DP-SGD, stopping at a deadline would make the count of steps depend on the data.
            private.is_some() || done == 0 || (watch.clock)() < deadline
        };
        let (rows, epochs) = (Rows(&self.training), self.study.keys().train.epochs);
        self.trainer.begin(
            model,
            &rows,
            optimiser,
            private.map_or(Course::Epochs(epochs), Course::Private),
            pull,
        );
        self.trainer.advance(model, &rows, secrets, &mut proceed);
        self.trainer.finish(model)
    }

    /// Trains a model on these rows alone, as the study would, and scores both on the held-out rows.
    pub fn compare(
        &mut self,
        shared: &Model,
        time: Millis,
        watch: Watch,
        secrets: &mut Secrets,
    ) -> Option<Comparison> {
        let (architecture, rounds) = (self.architecture.clone(), self.study.keys().train.rounds);
        if self.held_out.is_empty() || shared.study.hash() != self.study.hash() {
            return None;
        }
        let deadline = (watch.clock)().saturating_add(time);
        self.scale(&shared.scaling);
        // Frozen layers came from the starting file, which a site could have used alone too.
        let (mut alone, fresh) = (shared.parameters.clone(), architecture.initial_parameters(secrets));
        architecture
            .trainable_ranges()
            .into_iter()
            .for_each(|range| alone[range.clone()].copy_from_slice(&fresh[range]));

        let mut last = None;
        for round in 1..=rounds {
            let quiet = Watch { clock: watch.clock, progress: &mut |_| () };
            self.train(&mut alone, (self.study.optimiser(round), Pull::default()), deadline, quiet, secrets);
            (watch.progress)(round as f32 / rounds as f32);
            last = Some(round);
            if (watch.clock)() >= deadline {
                break;
            }
        }
        let mut score = |round, model: &[f32]| {
            let evaluation = self.trainer.evaluate(model, &Rows(&self.held_out));
            Score::new(round, evaluation.accuracy, evaluation.loss, &shared.scaling)
        };
        Some(Comparison { shared: score(rounds, &shared.parameters), alone: score(last?, &alone) })
    }
}

impl Update {
    pub fn failed(&self) -> bool {
        matches!(self, Self::Weighted { tally, .. } if tally.failed > 0.0)
    }

    /// What the values are multiplied by as they are encoded.
    pub fn weight(&self) -> f64 {
        if let Self::Weighted { tally, .. } = self { tally.weight } else { 1.0 }
    }

    /// The integers to deal.
    pub fn encode(self, scheme: &Scheme) -> Result<(Encoded, Vec<u32>), secagg::Error> {
        match self {
            Self::Scalars(scalars) => Ok((scheme.encode(&[], 1.0)?, scalars)),
            Self::Plain { values, tally, level, extras } => {
                Ok((scheme.encode_plain(&values)?, [tally.to_scalars(level), extras].concat()))
            }
            Self::Weighted { values, tally, level, extras } => {
                let encoded = scheme.encode(&values, tally.weight)?;
                let tally = Tally { clipped: encoded.clipped.into(), ..tally };
                Ok((encoded, [tally.to_scalars(level), extras].concat()))
            }
        }
    }
}

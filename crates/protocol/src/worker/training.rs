//! From a volunteer's rows to what it deals.

use data::{Dataset, Scaling};
use learn::{Architecture, Course, Pull, Report, Trainer};

use super::{Comparison, update::Update};
use crate::{
    Millis, Model, Secrets, Study,
    examples::Rows,
    manifest::{Manifest, Score, Task},
    statistics::Statistics,
    study::keys::ClassWeights,
    tally::{self, FULL_EFFORT, Tally},
};

/// How long training goes on before the volunteer is asked whether it should.
pub const SLICE: Millis = 100;

/// One volunteer's examples, and the buffers to train on them.
pub struct Site {
    study: Study,
    architecture: Architecture,
    training: Dataset,
    held_out: Dataset,
    trainer: Trainer,
    under_way: Option<UnderWay>,
}

/// A round's training, between two slices.
struct UnderWay {
    manifest: Manifest,
    model: Vec<f32>,
    trained: Vec<f32>,
    tally: Tally,
    /// The share of the steps that is done, and whether the others have done all of theirs.
    share: f32,
    behind: bool,
}

/// How a slice of work ended.
pub enum Slice {
    /// With this share of the training done.
    Paused(f32),
    Last(Update),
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
    pub fn new(study: &Study, data: &Dataset, threads: usize) -> Option<Self> {
        let (keys, architecture) = (study.keys(), study.architecture()?.clone());
        let (training, held_out) = hold_out(study, data);
        let trainer = Trainer::new(&architecture, keys.train.batch).with_threads(threads);
        Some(Self { study: study.clone(), architecture, training, held_out, trainer, under_way: None })
    }

    pub fn held_out(&self) -> usize {
        self.held_out.len()
    }

    /// Does a manifest's task, or its first slice. Training adds the `correction` to each gradient, unless it
    /// is empty.
    pub fn run(
        &mut self,
        manifest: &Manifest,
        model: Vec<f32>,
        correction: &[f32],
        watch: Watch,
        secrets: &mut Secrets,
    ) -> Slice {
        self.under_way = None;
        if manifest.task == Task::Statistics {
            return Slice::Last(Update::Scalars(Statistics::scalars(&self.training)));
        }
        self.scale(&manifest.statistics.scaling);
        let cap = self.study.keys().aggregate.cap.or(manifest.statistics.cap);
        let weight = tally::weight(self.training.len(), cap.filter(|_| self.study.budget().is_none()));
        let mut tally = Tally { weight, ..Tally::default() };
        if !self.held_out.is_empty() {
            let score = self.trainer.evaluate(&model, &Rows(&self.held_out));
            (tally.evaluated, tally.accuracy, tally.loss) =
                (weight, weight * score.accuracy, weight * score.loss);
        }
        if manifest.task != Task::Train {
            let report =
                (manifest.task == Task::Report).then(|| self.trainer.report(&model, &Rows(&self.held_out)));
            let shares =
                report.iter().flatten().flat_map(Report::values).map(|&share| share as f32).collect();
            return Slice::Last(self.checked(shares, tally, None));
        }
        let mut trained = model.clone();
        let proximal = self.study.strategy().proximal().unwrap_or(0.0) as f32;
        let pull = Pull { proximal, correction: Some(correction).filter(|it| !it.is_empty()) };
        self.begin(&mut trained, manifest.round, pull);
        let under_way =
            UnderWay { manifest: manifest.clone(), model, trained, tally, share: 0.0, behind: false };
        self.carry_on(under_way, false, watch, secrets)
    }

    /// Notes that the training under way is cut short while the others' is not.
    pub fn fall_behind(&mut self) {
        self.under_way.iter_mut().for_each(|under_way| under_way.behind = true);
    }

    /// Trains for another slice, or if it is to `stop`, gives the update of the steps so far.
    pub fn resume(&mut self, stop: bool, watch: Watch, secrets: &mut Secrets) -> Option<(Manifest, Slice)> {
        let under_way = self.under_way.take()?;
        Some((under_way.manifest.clone(), self.carry_on(under_way, stop, watch, secrets)))
    }

    fn carry_on(
        &mut self,
        mut under_way: UnderWay,
        stop: bool,
        watch: Watch,
        secrets: &mut Secrets,
    ) -> Slice {
        // Under DP-SGD, stopping early would make the count of steps depend on the data.
        let private = self.study.budget().and_then(|budget| budget.private_steps()).is_some();
        if private || !stop {
            let until = (watch.clock)().saturating_add(SLICE);
            if let Some(share) = self.advance(&mut under_way.trained, until, watch, secrets) {
                self.under_way = Some(UnderWay { share, ..under_way });
                return Slice::Paused(share);
            }
        }
        let UnderWay { manifest, model, mut trained, mut tally, share, behind } = under_way;
        let steps = self.trainer.finish(&mut trained);
        let (mut update, mut effort) = (self.architecture.update(&model, &trained), None);
        if let Some(efforts) = self.study.efforts(manifest.round, &manifest.statistics) {
            let factor = efforts.of(steps.max(1) as f64).recip() as f32;
            update.iter_mut().for_each(|change| *change *= factor);
            effort = self.study.deals_effort().then(|| efforts.reported(self.training.len(), steps));
        } else if behind && self.study.budget().is_none() {
            // Its few steps count in full, but must not pass for a whole round's and shorten the mean.
            let weight = tally::abridged(tally.weight, share);
            let factor = (std::mem::replace(&mut tally.weight, weight) / weight) as f32;
            update.iter_mut().for_each(|change| *change *= factor);
        }
        Slice::Last(self.checked(update, tally, effort))
    }

    fn checked(&self, mut values: Vec<f32>, mut tally: Tally, effort: Option<f64>) -> Update {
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

    fn begin(&mut self, model: &mut [f32], round: u32, pull: Pull) {
        let private = self.study.budget().and_then(|budget| budget.private_steps());
        let course = private.map_or(Course::Epochs(self.study.keys().train.epochs), Course::Private);
        self.trainer.begin(model, &Rows(&self.training), self.study.optimiser(round), course, pull);
    }

    /// Takes at least one step. Gives the share that is done, if the time ran out before the steps did.
    fn advance(
        &mut self,
        model: &mut [f32],
        until: Millis,
        watch: Watch,
        secrets: &mut Secrets,
    ) -> Option<f32> {
        let mut share = None;
        let mut proceed = |done: usize, steps: usize| {
            (watch.progress)(done as f32 / steps as f32);
            share.replace(done as f32 / steps as f32).is_none() || (watch.clock)() < until
        };
        let finished = self.trainer.advance(model, &Rows(&self.training), secrets, &mut proceed);
        share.filter(|_| !finished)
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
        self.under_way = None;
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
            self.begin(&mut alone, round, Pull::default());
            self.advance(&mut alone, deadline, quiet, secrets);
            self.trainer.finish(&mut alone);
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

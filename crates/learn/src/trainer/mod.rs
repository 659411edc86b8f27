//! The trainer, and its loops of evaluation and prediction.

mod crew;
mod training;

use fearless_simd::Level;

pub(crate) use self::crew::Crew;
use self::training::Progress;
pub use self::training::{Course, PrivateSteps};
use crate::{
    Architecture, Output, Report,
    kernels::MAX_LANES,
    loss::{Loss, Scores},
    network::Network,
    optimiser::State,
    report,
};

/// Labelled examples, read one row at a time.
pub trait Examples: Sync {
    /// The number of rows.
    fn len(&self) -> usize;

    /// Whether there are no rows.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The row's class, from 0. A row whose label is no class teaches nothing, and has an infinite loss.
    fn label(&self, row: usize) -> usize;

    /// The number to predict, asked for in regression in place of the label. It is best scaled to a variance near 1.
    ///
    /// A row whose target is not finite teaches nothing, and its loss is not finite.
    fn target(&self, _row: usize) -> f32 {
        f32::NAN
    }

    /// Writes the row's features, channels first, to `out`, which holds zeros.
    fn features(&self, row: usize, out: &mut [f32]);
}

/// How well a model does on some examples. Both figures are zero if there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Evaluation {
    /// The mean cross-entropy or, for regression, the mean squared error. It is not finite if the model overflows.
    pub loss: f64,
    /// The share of examples classed correctly, from 0 to 1. Zero for regression.
    pub accuracy: f64,
}

/// Trains and evaluates models of one architecture. It owns every buffer, so a step on one thread allocates nothing.
///
/// # Panics
///
/// Every method panics unless it is given [`Architecture::parameter_count`] parameters. Their values never matter.
pub struct Trainer {
    architecture: Architecture,
    network: Network,
    crew: Option<Crew>,
    loss: Loss,
    class_shares: Vec<f64>,
    state: State,
    batch: usize,
    /// The rows of an epoch, or of one private step.
    rows: Vec<usize>,
    progress: Progress,
}

impl Trainer {
    /// A trainer that takes `batch` examples a step (at least 1). Its memory does not depend on `batch`.
    pub fn new(architecture: &Architecture, batch: usize) -> Self {
        Self::with_level(architecture, batch, Level::new())
    }

    pub(crate) fn with_level(architecture: &Architecture, batch: usize, level: Level) -> Self {
        Self {
            architecture: architecture.clone(),
            network: Network::new(architecture, level),
            crew: None,
            loss: Loss { output: architecture.output(), class_weights: Vec::new() },
            class_shares: Vec::new(),
            state: State::new(architecture, level),
            batch: batch.max(1),
            rows: Vec::new(),
            progress: Progress::default(),
        }
    }

    /// Lets a step of training use up to this many threads, where it has enough work for them. Never in WebAssembly.
    ///
    /// Each further thread has activations and a gradient of its own. The result differs in its last bits with the count.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { crew: Crew::new(&self.architecture, self.network.level, threads), ..self }
    }

    /// Multiplies each row's loss in training by its class's weight. A class past the end of the list weighs 1.
    ///
    /// A batch's sum is still divided by its rows. PyTorch divides by the sum of their weights, which would undo the
    /// weights at a site that has one class. DP-SGD clips after weighting.
    pub fn set_class_weights(&mut self, weights: &[f32]) {
        weights.clone_into(&mut self.loss.class_weights);
    }

    /// Says how common each class is in the whole study, so that [`Self::report`] puts its narrowest bins where the scores
    /// crowd. Without it, AUC is coarse for a rare class. Training does not depend on it.
    pub fn set_class_shares(&mut self, shares: &[f64]) {
        shares.clone_into(&mut self.class_shares);
    }

    /// Measures the model on every example. Class weights play no part.
    pub fn evaluate(&mut self, parameters: &[f32], examples: &dyn Examples) -> Evaluation {
        let (mut total, mut correct) = (0.0, 0);
        self.score(parameters, examples, &mut |loss, row, scores, lane| {
            let (loss, right) = scores.judge(lane, loss.answer(examples, row));
            total += loss;
            correct += usize::from(right);
        });
        let count = examples.len().max(1) as f64;
        Evaluation { loss: total / count, accuracy: correct as f64 / count }
    }

    /// Shows `visit` each row's number and prediction, in order: the probability of each class, or the one value.
    ///
    /// It asks the examples for neither labels nor targets.
    pub fn predict(
        &mut self,
        parameters: &[f32],
        examples: &dyn Examples,
        visit: &mut dyn FnMut(usize, &[f32]),
    ) {
        let mut prediction = vec![0.0; self.loss.output.units()];
        self.score(parameters, examples, &mut |loss, row, scores, lane| {
            loss.predict(scores, lane, &mut prediction);
            visit(row, &prediction);
        });
    }

    /// The confusion matrix and the histograms behind AUC, as shares of the rows. Nothing for regression.
    ///
    /// Reports can be summed only if their trainers had the same class shares and class weights.
    pub fn report(&mut self, parameters: &[f32], examples: &dyn Examples) -> Option<Report> {
        let Output::Classes(classes) = self.loss.output else { return None };
        let chances = report::chances(classes, &self.class_shares, &self.loss.class_weights);
        let (mut report, share) = (Report::empty(classes), 1.0 / examples.len() as f64);
        self.predict(parameters, examples, &mut |row, prediction| {
            report.add(prediction, &chances, examples.label(row), share)
        });
        Some(report)
    }

    /// Shows `visit` each row's number, and its lane in some scores.
    fn score(
        &mut self,
        parameters: &[f32],
        examples: &dyn Examples,
        visit: &mut dyn FnMut(&Loss, usize, &Scores, usize),
    ) {
        self.check(parameters);
        let (len, capacity) = (examples.len(), self.network.capacity());
        for first in (0..len).step_by(capacity) {
            let rows: [_; MAX_LANES] = std::array::from_fn(|lane| first + lane);
            let rows = &rows[..capacity.min(len - first)];
            self.network.load(examples, rows);
            self.network.forward(parameters, None);
            let scores = self.network.scores();
            rows.iter().enumerate().for_each(|(lane, &row)| visit(&self.loss, row, &scores, lane));
        }
    }

    fn check(&self, parameters: &[f32]) {
        assert_eq!(
            parameters.len(),
            self.state.accumulator.len(),
            "the parameters belong to another architecture"
        );
    }
}

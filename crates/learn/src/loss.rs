//! Softmax cross-entropy and squared error, for the examples in the network.

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::Axis;

use crate::{
    Examples, Output,
    kernels::{MAX_LANES, functions::exp, load, matrix, store},
};

/// A class this far below the best has a probability under 1e-13, and is given none. Gradients that small teach nothing,
/// and lead to subnormal numbers, which many processors handle very slowly.
const NEGLIGIBLE: f32 = -30.0;
/// The most that [`balanced_weights`] gives a class.
const LARGEST_WEIGHT: f64 = 100.0;

/// Weights under which every class counts alike, from each class's share or count of the rows.
///
/// A row weighs 1 on average, as with scikit-learn's `"balanced"`, except that no class weighs over 100. A class without
/// rows weighs 1.
pub fn balanced_weights(shares: &[f64]) -> Vec<f32> {
    let present = |share: &&f64| **share > 0.0 && share.is_finite();
    let mean = shares.iter().filter(present).sum::<f64>() / shares.iter().filter(present).count() as f64;
    let weight = |share| if present(&share) { (mean / share).min(LARGEST_WEIGHT) as f32 } else { 1.0 };
    shares.iter().map(weight).collect()
}

pub struct Loss {
    pub output: Output,
    /// For training only. A class past the end weighs 1.
    pub class_weights: Vec<f32>,
}

/// What the model should say of a row.
#[derive(Clone, Copy)]
pub enum Answer {
    Class(usize),
    Value(f32),
}

impl Loss {
    /// Writes the prediction for the row in this lane: the probability of each class, or the one value.
    pub fn predict(&self, scores: &Scores, lane: usize, prediction: &mut [f32]) {
        match self.output {
            Output::Value => prediction[0] = scores.values[lane],
            Output::Classes(_) => {
                let odds = scores.odds[lane..].iter().step_by(scores.lanes);
                prediction.iter_mut().zip(odds).for_each(|(to, odds)| *to = odds / scores.totals[lane]);
            }
        }
    }

    pub fn answer(&self, examples: &dyn Examples, row: usize) -> Answer {
        match self.output {
            Output::Value => Answer::Value(examples.target(row)),
            Output::Classes(_) => Answer::Class(examples.label(row)),
        }
    }

    /// Turns the odds into the loss's gradient, times `scale`. It is zero in a lane without a usable answer.
    pub fn differentiate(&self, scores: Scores, answers: &[Answer], scale: f32) {
        let Scores { level, lanes, values, odds: gradient, totals, .. } = scores;
        let mut factors = [0.0; MAX_LANES];
        for (lane, answer) in answers.iter().enumerate() {
            match *answer {
                Answer::Value(target) if target.is_finite() => {
                    (gradient[lane], factors[lane]) = (values[lane] - target, 2.0 * scale);
                }
                Answer::Class(label) if label < self.output.units() => {
                    gradient[label * lanes + lane] -= totals[lane];
                    factors[lane] = scale * self.class_weights.get(label).unwrap_or(&1.0) / totals[lane];
                }
                _ => {}
            }
        }
        dispatch!(level, simd => scale_lanes(simd, gradient, &factors[..lanes]));
    }
}

#[inline(always)]
fn scale_lanes<S: Simd>(simd: S, values: &mut [f32], factors: &[f32]) {
    for row in values.chunks_exact_mut(factors.len()) {
        for at in (0..factors.len()).step_by(S::f32s::LEN) {
            let factor = load(simd, factors, at);
            store::<S>(factor.simd_eq(0.0).select(factor, load(simd, row, at) * factor), row, at);
        }
    }
}

/// The network's output, as outputs × lanes, with its softmax.
pub struct Scores<'a> {
    level: Level,
    lanes: usize,
    values: &'a [f32],
    /// Each class's probability over that of the best.
    odds: &'a mut [f32],
    /// Each lane's best score, and the sum of its odds.
    tops: [f32; MAX_LANES],
    totals: [f32; MAX_LANES],
}

impl<'a> Scores<'a> {
    /// It overwrites `odds`.
    pub fn new(level: Level, lanes: usize, values: &'a [f32], odds: &'a mut [f32]) -> Self {
        let mut scores =
            Self { level, lanes, values, odds, tops: [0.0; MAX_LANES], totals: [0.0; MAX_LANES] };
        dispatch!(level, simd => scores.softmax(simd));
        scores
    }

    #[inline(always)]
    fn softmax<S: Simd>(&mut self, simd: S) {
        let zero = S::f32s::splat(simd, 0.0);
        for lane in (0..self.lanes).step_by(S::f32s::LEN) {
            let (mut top, mut total) = (S::f32s::splat(simd, f32::NEG_INFINITY), zero);
            for row in self.values.chunks_exact(self.lanes) {
                let score = load(simd, row, lane);
                top = score.simd_gt(top).select(score, top);
            }
            for (row, out) in self.values.chunks_exact(self.lanes).zip(self.odds.chunks_exact_mut(self.lanes))
            {
                let lag = load(simd, row, lane) - top;
                let negligible = lag.simd_lt(NEGLIGIBLE);
                let odds = negligible.select(zero, exp(simd, negligible.select(zero, lag)));
                store::<S>(odds, out, lane);
                total += odds;
            }
            store::<S>(top, &mut self.tops, lane);
            store::<S>(total, &mut self.totals, lane);
        }
    }

    /// The loss of the row in this lane, and whether its class has the top score. A broken model is never right.
    pub fn judge(&self, lane: usize, answer: Answer) -> (f64, bool) {
        let scored = matrix(self.values, self.lanes).index_axis_move(Axis(1), lane);
        match answer {
            Answer::Value(target) => ((f64::from(scored[0]) - f64::from(target)).powi(2), false),
            Answer::Class(label) => {
                let Some(&own) = scored.get(label) else { return (f64::INFINITY, false) };
                let top = self.tops[lane];
                let loss = f64::from(self.totals[lane]).ln() + f64::from(top) - f64::from(own);
                (loss, loss.is_finite() && scored.iter().position(|&score| score == top) == Some(label))
            }
        }
    }
}

/// The class with the top score, or the first of several.
pub fn best(scores: &[f32]) -> Option<usize> {
    let top = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    scores.iter().position(|&score| score == top)
}

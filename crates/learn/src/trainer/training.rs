//! The loop of training, which can be left between any two steps and taken up again.

use std::ops::Range;

use rand::{CryptoRng, Rng, RngExt, seq::SliceRandom};
use rand_distr::Exp1;

use super::{Examples, Trainer};
use crate::{Optimiser, Pull, network::Lesson};

/// The settings of DP-SGD.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PrivateSteps {
    /// How many steps to take.
    pub steps: usize,
    /// The chance that a given row is in a given step, from 0 to 1.
    pub rate: f64,
    /// The largest L2 norm of one example's gradient, above 0.
    pub clip: f32,
    /// The noise's standard deviation as a multiple of `clip`, 0 or more.
    pub noise: f32,
}

/// Which steps training takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Course {
    /// This many shuffled passes over the examples.
    Epochs(usize),
    /// DP-SGD, with no steps at all if a setting is out of its range.
    ///
    /// Each step samples rows independently, clips each one's gradient (to zero if it is not finite), and adds Gaussian
    /// noise to their sum. It divides by the trainer's `batch`, never by anything that depends on the data, and it
    /// steps even if no row was sampled.
    Private(PrivateSteps),
}

/// How far training has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    privacy: Option<PrivateSteps>,
    done: usize,
    total: usize,
}

impl Trainer {
    /// Trains for `epochs` shuffled passes over the examples, and returns the steps done.
    ///
    /// `proceed(steps_done, steps_total)` is asked before each step, and `false` stops the training.
    pub fn train(
        &mut self,
        parameters: &mut [f32],
        examples: &dyn Examples,
        optimiser: impl Into<Optimiser>,
        epochs: usize,
        rng: &mut impl Rng,
        proceed: &mut dyn FnMut(usize, usize) -> bool,
    ) -> usize {
        self.begin(parameters, examples, optimiser, Course::Epochs(epochs), Pull::default());
        self.take_steps(parameters, examples, rng, proceed);
        self.finish(parameters)
    }

    /// As [`Self::train`], with the steps of [`Course::Private`].
    pub fn train_private(
        &mut self,
        parameters: &mut [f32],
        examples: &dyn Examples,
        optimiser: impl Into<Optimiser>,
        privacy: &PrivateSteps,
        rng: &mut impl CryptoRng,
        proceed: &mut dyn FnMut(usize, usize) -> bool,
    ) -> usize {
        self.begin(parameters, examples, optimiser, Course::Private(*privacy), Pull::default());
        self.advance(parameters, examples, rng, proceed);
        self.finish(parameters)
    }

    /// Readies training in slices, and forgets any that is under way. Call [`Self::advance`] any number of times, and
    /// then [`Self::finish`], all with these parameters and examples.
    ///
    /// With one stream of randomness, the result does not depend on where the slices end, bit for bit. The trainer may
    /// evaluate and predict in between. The parameters are up to date only after [`Self::finish`].
    pub fn begin(
        &mut self,
        parameters: &[f32],
        examples: &dyn Examples,
        optimiser: impl Into<Optimiser>,
        course: Course,
        pull: Pull,
    ) {
        self.check(parameters);
        self.rows.clear();
        self.rows.reserve(examples.len());
        self.progress = match course {
            Course::Epochs(epochs) => {
                self.rows.extend(0..examples.len());
                let total = examples.len().div_ceil(self.batch).saturating_mul(epochs);
                Progress { privacy: None, done: 0, total }
            }
            Course::Private(privacy @ PrivateSteps { steps, rate, clip, noise }) => {
                let sound =
                    (0.0..=1.0).contains(&rate) && clip > 0.0 && noise >= 0.0 && (clip * noise).is_finite();
                Progress { privacy: Some(privacy), done: 0, total: if sound { steps } else { 0 } }
            }
        };
        self.state.start(optimiser.into(), pull, parameters, self.progress.privacy.is_none());
    }

    /// Takes steps until `proceed(steps_done, steps_total)` says no, and returns whether none are left.
    pub fn advance(
        &mut self,
        parameters: &mut [f32],
        examples: &dyn Examples,
        rng: &mut impl CryptoRng,
        proceed: &mut dyn FnMut(usize, usize) -> bool,
    ) -> bool {
        self.take_steps(parameters, examples, rng, proceed);
        self.progress.done == self.progress.total
    }

    /// Ends the training where it is, and returns the steps done.
    pub fn finish(&mut self, parameters: &mut [f32]) -> usize {
        self.check(parameters);
        self.state.finish(parameters);
        std::mem::take(&mut self.progress).done
    }

    fn take_steps(
        &mut self,
        parameters: &mut [f32],
        examples: &dyn Examples,
        rng: &mut dyn Rng,
        proceed: &mut dyn FnMut(usize, usize) -> bool,
    ) {
        self.check(parameters);
        while self.progress.done < self.progress.total && proceed(self.progress.done, self.progress.total) {
            match self.progress.privacy {
                Some(privacy) => self.private_gradient(parameters, examples, privacy, rng),
                None => self.batch_gradient(parameters, examples, rng),
            }
            self.state.step(parameters);
            self.progress.done += 1;
        }
    }

    fn batch_gradient(&mut self, parameters: &mut [f32], examples: &dyn Examples, rng: &mut dyn Rng) {
        let len = self.rows.len();
        let first = self.progress.done % len.div_ceil(self.batch) * self.batch;
        if first == 0 {
            self.rows.shuffle(rng);
        }
        let count = self.batch.min(len - first);
        self.accumulate(parameters, examples, first..first + count, 1.0 / count as f32, None, rng);
    }

    fn private_gradient(
        &mut self,
        parameters: &mut [f32],
        examples: &dyn Examples,
        PrivateSteps { rate, clip, noise, .. }: PrivateSteps,
        rng: &mut dyn Rng,
    ) {
        let scale = 1.0 / self.batch as f32;
        let deviation = noise * clip * scale;
        sample(examples.len(), rate, rng, &mut self.rows);
        self.accumulate(parameters, examples, 0..self.rows.len(), scale, Some(clip), rng);
        self.state.add_noise(deviation, rng);
    }

    /// Gives the optimiser the gradient, times `scale`, of a part of `self.rows`, with each row's cut to `clip`.
    fn accumulate(
        &mut self,
        parameters: &mut [f32],
        examples: &dyn Examples,
        part: Range<usize>,
        scale: f32,
        clip: Option<f32>,
        rng: &mut dyn Rng,
    ) {
        let bound = clip.map(|clip| f64::from(clip) * f64::from(scale));
        let (rows, lesson) = (&self.rows[part], Lesson { examples, loss: &self.loss, scale, bound });
        // The first condition leaves the code for threads out of the tab's client.
        if cfg!(not(target_family = "wasm"))
            && let Some(crew) = &mut self.crew
            && let Some(share) = crew.share(rows.len())
        {
            let (network, gradient) = (&mut self.network, &mut self.state.accumulator);
            return crew.accumulate(network, lesson, parameters, rows.chunks(share), rng, gradient);
        }
        for rows in rows.chunks(self.network.capacity()) {
            self.state.wake(self.network.load(examples, rows), parameters);
            self.network.learn(lesson, parameters, rows, rng, &mut self.state.accumulator);
        }
    }
}

/// Poisson sampling. Drawing the geometric gaps between chosen rows takes time for the sample only, not for every row.
fn sample(len: usize, rate: f64, rng: &mut dyn Rng, rows: &mut Vec<usize>) {
    rows.clear();
    let intensity = (-rate).ln_1p().abs();
    let mut row = 0.0;
    loop {
        row += (rng.sample::<f64, _>(Exp1) / intensity).floor();
        if !(0.0..len as f64).contains(&row) {
            return;
        }
        rows.push(row as usize);
        row += 1.0;
    }
}

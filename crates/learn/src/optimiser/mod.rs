//! The rules that turn gradients into steps, and their state.
//!
//! The backward pass adds to an *accumulator*. For AdamW that is the gradient. For SGD it is the velocity, which between
//! steps holds `momentum·velocity + weight_decay·parameters`: that saves a model's worth of memory and two passes over it.

mod idle;
mod pull;
mod rules;
mod schedule;

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use rand::Rng;

use self::{idle::IdleRows, pull::Line, rules::Step};
pub use self::{
    pull::Pull,
    rules::{AdamW, Optimiser, Sgd},
    schedule::{Decay, Schedule},
};
use crate::{
    Architecture, Input,
    kernels::{Buffer, add_noise},
};

/// What an optimiser keeps from step to step, from the beginning of training to its finish.
pub struct State {
    level: Level,
    optimiser: Optimiser,
    pub accumulator: Buffer,
    /// AdamW's means of the gradients and of their squares. Empty until it is first used.
    moments: [Buffer; 2],
    trainable: Vec<Range<usize>>,
    steps: u64,
    pull: Option<Line>,
    /// For a model that starts with an embedding bag that trains.
    table: Option<IdleRows>,
    /// Whether steps leave the table's idle rows for later.
    lazy: bool,
}

impl State {
    pub fn new(architecture: &Architecture, level: Level) -> Self {
        let first = &architecture.stages[0];
        let table = match architecture.input() {
            Input::Tokens { vocabulary, .. } if first.trains => {
                Some(IdleRows::new(vocabulary, first.operator.output().len()))
            }
            _ => None,
        };
        Self {
            level,
            optimiser: Sgd { lr: 0.0, momentum: 0.0, weight_decay: 0.0 }.into(),
            accumulator: Buffer::new(architecture.parameter_count()),
            moments: [0, 0].map(Buffer::new),
            trainable: architecture.trainable_ranges(),
            steps: 0,
            pull: None,
            table,
            lazy: false,
        }
    }

    /// Forgets every earlier step. `sparse` promises that only the rows given to [`Self::wake`] get a gradient.
    pub fn start(&mut self, optimiser: Optimiser, pull: Pull, parameters: &[f32], sparse: bool) {
        self.pull = Line::new(pull, parameters, &self.trainable);
        (self.optimiser, self.steps, self.lazy) = (optimiser, 0, sparse && self.pull.is_none());
        match optimiser {
            Optimiser::Sgd(Sgd { weight_decay, .. }) => {
                self.accumulator
                    .iter_mut()
                    .zip(parameters)
                    .for_each(|(to, value)| *to = weight_decay * value);
            }
            Optimiser::AdamW(_) => {
                self.accumulator.fill(0.0);
                for moments in &mut self.moments {
                    if moments.is_empty() {
                        *moments = Buffer::new(parameters.len())
                    } else {
                        moments.fill(0.0)
                    }
                }
            }
        }
        if let Some(table) = self.table.as_mut().filter(|_| self.lazy) {
            table.start(optimiser.idle_step());
        }
    }

    /// Brings up to date the parameters that examples with these features are about to read.
    pub fn wake(&mut self, features: &[f32], parameters: &mut [f32]) {
        if let Some(table) = self.table.as_mut().filter(|_| self.lazy) {
            dispatch!(self.level, _ => table.wake(features, parameters, &mut self.accumulator));
        }
    }

    /// Adds Gaussian noise to the gradient of every parameter that trains.
    pub fn add_noise(&mut self, deviation: f32, rng: &mut dyn Rng) {
        for range in &self.trainable {
            add_noise(self.level, &mut self.accumulator[range.clone()], deviation, rng);
        }
    }

    /// Moves the parameters, and readies the accumulator for the next gradient.
    pub fn step(&mut self, parameters: &mut [f32]) {
        self.steps += 1;
        if let Some(pull) = &self.pull {
            dispatch!(self.level, _ => pull.add(&self.trainable, parameters, &mut self.accumulator));
        }
        let step = Step::new(self.optimiser, self.steps);
        let table = self.table.as_mut().filter(|_| self.lazy);
        let dense_from = table.as_ref().map_or(0, |table| table.end());
        let dense = self.trainable.iter().map(|range| range.start.max(dense_from)..range.end);
        let ranges = table.iter().flat_map(|table| table.awake()).chain(dense);
        let (accumulator, moments) = (&mut *self.accumulator, &mut self.moments);
        dispatch!(self.level, _ => for range in ranges {
            step.take(range, parameters, accumulator, moments);
        });
        if let Some(table) = table {
            table.end_step(parameters, accumulator);
        }
    }

    /// Brings every parameter up to date.
    pub fn finish(&mut self, parameters: &mut [f32]) {
        if let Some(table) = self.table.as_mut().filter(|_| self.lazy) {
            table.catch_up_all(parameters, &mut self.accumulator);
        }
    }
}

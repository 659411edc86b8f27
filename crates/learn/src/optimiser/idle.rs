//! Lets a step pass over the rows of an embedding bag that it does not use.
//!
//! Momentum and weight decay still move such a row, but by the same linear map at every step. So the row waits, and takes
//! a power of that map when it is next needed.

use std::ops::Range;

use super::rules::flush;
use crate::layers::token;

/// Every row is brought up to date after this many steps, so that the powers needed are few.
const PERIOD: usize = 1024;

pub struct IdleRows {
    /// The length of a row. The table is at the start of the parameters.
    units: usize,
    /// The steps that each row has had, counting the present one if the row is awake.
    steps: Vec<u16>,
    /// The steps done.
    now: u16,
    /// The rows that the present step uses, each with the steps that it had had before. The first `woken` count.
    awake: Vec<(u32, u16)>,
    woken: usize,
    /// What 0, 1, 2 and more idle steps do to a parameter and its accumulator.
    powers: Vec<[[f32; 2]; 2]>,
}

impl IdleRows {
    pub fn new(rows: usize, units: usize) -> Self {
        let powers = vec![Default::default(); PERIOD + 1];
        Self { units, steps: vec![0; rows], now: 0, awake: vec![(0, 0); rows], woken: 0, powers }
    }

    /// Where the table ends in the parameters.
    pub fn end(&self) -> usize {
        self.steps.len() * self.units
    }

    pub fn start(&mut self, idle_step: [[f64; 2]; 2]) {
        let mut power = [[1.0, 0.0], [0.0, 1.0]];
        for stored in &mut self.powers {
            *stored = power.map(|row| row.map(|value| flush(value as f32)));
            power = idle_step.map(|[a, b]| [0, 1].map(|column| a * power[0][column] + b * power[1][column]));
        }
        self.steps.fill(0);
        self.woken = 0;
        self.now = 0;
    }

    /// Makes the rows of these tokens part of the present step.
    #[inline(always)]
    pub fn wake(&mut self, tokens: &[f32], parameters: &mut [f32], accumulator: &mut [f32]) {
        let (rows, first) = (self.steps.len(), self.woken);
        // Listing the rows first, without a branch that cannot be predicted, lets the processor fetch many at once.
        // The list has room for one more than there are tokens, as padding is none.
        for row in tokens.iter().filter_map(|&value| token(value, rows)) {
            let had = std::mem::replace(&mut self.steps[row], self.now + 1);
            self.awake[self.woken] = (row as u32, had);
            self.woken += usize::from(had <= self.now);
        }
        for &(row, had) in &self.awake[first..self.woken] {
            self.catch_up(row as usize, had, parameters, accumulator);
        }
    }

    /// The parameters of the rows that the present step uses.
    pub fn awake(&self) -> impl Iterator<Item = Range<usize>> {
        self.awake[..self.woken].iter().map(|&(row, _)| self.range(row as usize))
    }

    pub fn end_step(&mut self, parameters: &mut [f32], accumulator: &mut [f32]) {
        self.woken = 0;
        self.now += 1;
        if usize::from(self.now) == PERIOD {
            self.catch_up_all(parameters, accumulator);
        }
    }

    pub fn catch_up_all(&mut self, parameters: &mut [f32], accumulator: &mut [f32]) {
        (0..self.steps.len()).for_each(|row| self.catch_up(row, self.steps[row], parameters, accumulator));
        self.steps.fill(0);
        self.now = 0;
    }

    #[inline(always)]
    fn catch_up(&self, row: usize, had: u16, parameters: &mut [f32], accumulator: &mut [f32]) {
        let [[a, b], [c, d]] = self.powers[usize::from(self.now - had)];
        for (value, pending) in parameters[self.range(row)].iter_mut().zip(&mut accumulator[self.range(row)])
        {
            (*value, *pending) = (a * *value + b * *pending, flush(c * *value + d * *pending));
        }
    }

    fn range(&self, row: usize) -> Range<usize> {
        row * self.units..(row + 1) * self.units
    }
}

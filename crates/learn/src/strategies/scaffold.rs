//! SCAFFOLD (Karimireddy et al., 2020, option II): control variates cancel each volunteer's drift.
//!
//! A volunteer's control estimates its gradient, and the node's is the weighted mean of those. Local steps follow the
//! gradient, less the volunteer's control, plus the node's.
//!
//! The change to a control follows from the normalised update, so one sum serves for the model and for the node's control.
//! Dealing the change as well would give the node two sums of the same vectors in different proportions, from which it
//! could solve for the update of a volunteer whose size differs from the others'.
//!
//! Controls fade, on both sides alike. In the paper, a control that is lost or abandoned stays in the node's mean for
//! ever, and moves the point to which the model converges.

use super::{Local, Memory, Round, Rule, Setting, Strategy};

const RATE: Setting = Setting::server_lr(1.0);
const FADE: Setting = Setting::share("fade", 0.1);

pub const RULE: Rule = Rule { name: "scaffold", settings: &[RATE, FADE], local: Local::Controlled, step };

fn step(strategy: &Strategy, round: &Round, memory: &mut Memory, update: &mut [f32]) {
    let (rate, kept) = (strategy.get(&RATE) * round.effort as f32, 1.0 - strategy.get(&FADE));
    // The sum of the volunteers' weighted controls is exact. Their whole weight is a guess when some are absent, but an
    // error in it only scales the mean, which is zero once the model has converged.
    let (weight, whole_weight) = (round.weight as f32, (round.weight / round.turnout) as f32);
    let [means, sums] = memory.vectors(update.len());
    for ((change, mean), sum) in update.iter_mut().zip(means).zip(sums) {
        *sum = kept * (*sum + weight * control_change(*change, *mean, round.reach));
        *mean = *sum / whole_weight;
        *change *= rate;
    }
}

/// The mean gradient behind a normalised update, less the control that the volunteer had.
fn control_change(update: f32, shared: f32, reach: f64) -> f32 {
    -update / reach as f32 - shared
}

impl Strategy {
    /// The node's control, which volunteers need. It is empty if there is none, or none yet.
    pub fn control<'a>(&self, memory: &'a Memory) -> &'a [f32] {
        if self.local() == Local::Controlled { &memory.vectors[0] } else { &[] }
    }
}

/// A volunteer's own control variate. It starts as the default, which is zero.
#[derive(Clone, Default)]
pub struct Control {
    values: Vec<f32>,
    /// The [`Memory::steps`] to which it has faded.
    steps: u32,
}

/// What one update adds to a volunteer's control, if the node counts it.
pub struct ControlChange {
    values: Vec<f32>,
    steps: u32,
}

impl ControlChange {
    /// For an update that was trained with the node's control `shared`, after `steps` of its [`Memory::steps`].
    ///
    /// `dealt` is what the node gets, after any clipping and rounding, but without its weight. `reach` is [`Round::reach`].
    pub fn new(dealt: impl Iterator<Item = f32>, shared: &[f32], steps: u32, reach: f64) -> Self {
        let values = dealt.zip(shared).map(|(update, &shared)| control_change(update, shared, reach));
        Self { values: values.collect(), steps }
    }
}

impl Control {
    /// What to add to each gradient, given the node's control after `steps` of its [`Memory::steps`].
    pub fn correction(&mut self, strategy: &Strategy, shared: &[f32], steps: u32) -> Vec<f32> {
        let kept = kept(strategy, self.steps, steps);
        self.steps = steps;
        self.values.resize(shared.len(), 0.0);
        self.values.iter_mut().for_each(|value| *value *= kept);
        shared.iter().zip(&self.values).map(|(shared, own)| shared - own).collect()
    }

    /// Takes in a change that the node has counted, however late that is heard of.
    pub fn count(&mut self, strategy: &Strategy, change: &ControlChange) {
        let kept = kept(strategy, change.steps, self.steps);
        self.values.iter_mut().zip(&change.values).for_each(|(value, change)| *value += kept * change);
    }
}

/// What is left of a control from one of the node's steps to another. A node whose count went back has started afresh.
fn kept(strategy: &Strategy, from: u32, to: u32) -> f32 {
    to.checked_sub(from).map_or(0.0, |age| (1.0 - strategy.get(&FADE)).powf(age as f32))
}

//! Strategies: how volunteers train, and how the mean of their updates becomes the next model.
//!
//! Each is a [`Rule`] in a file of its own. A [`Strategy`] is a rule with its settings chosen. The node sees only sums,
//! so a rule gets the weighted mean update, and never one volunteer's.

mod adaptive;
mod settings;

use serde::{Deserialize, Serialize};

pub use self::{
    scaffold::{Control, ControlChange},
    settings::{Refusal, Setting, setting_keys},
};

macro_rules! rules {
    ($($file:ident,)*) => {
        $(mod $file;)*

        /// Every strategy. The first is the default.
        pub const RULES: &[&Rule] = &[$(&$file::RULE),*];
    };
}

rules! {
    fedavg,
    fedavgm,
    fedprox,
    fedadam,
    fedyogi,
    fedadagrad,
    fednova,
    scaffold,
}

/// A strategy, before its settings are chosen.
#[derive(Debug)]
pub struct Rule {
    /// Its name in a study.
    pub name: &'static str,
    /// Every setting that it uses.
    pub settings: &'static [Setting],
    /// What it asks of volunteers.
    pub local: Local,
    /// Turns the mean update, in place, into the change to the model.
    step: fn(&Strategy, &Round, &mut Memory, &mut [f32]),
}

/// What a strategy asks of volunteers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Local {
    /// To train, and deal the change.
    Plain,
    /// The same, with a proximal term whose μ is the setting `proximal_mu`.
    Proximal,
    /// To divide the change by their effort, and to report that effort. *Effort* is the [reach](crate::Sgd::reach) of a
    /// volunteer's steps, as a share of [`Round::reach`].
    Normalised,
    /// The same, with each gradient corrected by a [`Control`].
    Controlled,
}

impl Local {
    /// Whether volunteers divide by their effort, which takes SGD.
    pub fn normalises(self) -> bool {
        matches!(self, Self::Normalised | Self::Controlled)
    }
}

/// What the node knows of a round, beside the mean update.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Round {
    /// The sum of the counted volunteers' weights.
    pub weight: f64,
    /// The share of the run's volunteers that was counted: above 0, and at most 1.
    pub turnout: f64,
    /// The weighted mean of their efforts, where they report them.
    pub effort: f64,
    /// The reach that stands for an effort of 1.
    pub reach: f64,
}

/// What the node keeps for a strategy from round to round. A run starts with the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    steps: u32,
    /// Each is empty until it is used, and then has a value for each trainable parameter.
    vectors: [Vec<f32>; 2],
}

impl Memory {
    /// How many rounds it has taken in. Within a rule's step, that includes the present one.
    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// The first `N` vectors, which start as zeros.
    fn vectors<const N: usize>(&mut self, len: usize) -> [&mut [f32]; N] {
        let vectors: &mut [_; N] = self.vectors.first_chunk_mut().expect("a rule keeps two vectors at most");
        vectors.each_mut().map(|vector| {
            vector.resize(len, 0.0);
            &mut vector[..]
        })
    }
}

/// A rule and its settings.
#[derive(Clone, Debug)]
pub struct Strategy {
    rule: &'static Rule,
    /// In the order of the rule's settings.
    values: Vec<f64>,
}

impl Strategy {
    /// Its name in a study.
    pub fn name(&self) -> &'static str {
        self.rule.name
    }

    /// What it asks of volunteers.
    pub fn local(&self) -> Local {
        self.rule.local
    }

    /// The μ of the proximal term, if there is one.
    pub fn proximal(&self) -> Option<f64> {
        (self.local() == Local::Proximal).then(|| self.exact(&fedprox::MU))
    }

    /// Takes in a round, and turns its mean update, in place, into the change to the model.
    pub fn step(&self, round: &Round, memory: &mut Memory, update: &mut [f32]) {
        memory.steps += 1;
        (self.rule.step)(self, round, memory, update);
    }
}

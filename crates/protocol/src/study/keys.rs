//! The keys of a study file, with their defaults and ranges.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive};

use learn::{Combine, Decay, Layer, Preset};
use serde::{Deserialize, de::IgnoredAny};

use super::Problem;
pub use super::data::Data;
use crate::{
    graph::{GlobalKeys, Network, TaskKeys},
    value::{Config, plain_config},
};

/// The version of the study format. A file without `format` is of version 1.
pub const FORMAT: u32 = 1;
/// The most dealers in one sum of helper mode.
pub const HELPER_COHORT_LIMIT: usize = 1024;

/// The most rounds of a run.
pub const ROUND_LIMIT: u32 = 100_000;
/// The most metrics of a study, and the most properties that it selects on.
const LIST_LIMIT: usize = 32;

/// A study file as written.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "each table has its own type")]
pub struct Keys {
    /// The version of the format.
    pub format: Option<u32>,
    /// The title that volunteers see.
    pub name: String,
    /// What the study is for.
    #[serde(default)]
    pub description: String,
    /// Who runs it, and how to reach them.
    #[serde(default)]
    pub contact: String,
    /// Which keys it has depends on its kind, so it is read on its own.
    #[serde(skip)]
    pub data: Data,
    #[serde(rename = "data")]
    _data: IgnoredAny,
    #[serde(default)]
    pub model: Model,
    #[serde(default)]
    pub train: Train,
    #[serde(default)]
    pub start: Start,
    #[serde(default)]
    pub aggregate: Aggregate,
    #[serde(default)]
    pub cohort: Cohort,
    #[serde(default)]
    pub privacy: Privacy,
    #[serde(default)]
    pub measure: Measure,
    #[serde(default)]
    pub stop: Stop,
    /// What callers' own `fit`, `evaluate` and `parameters` are given.
    #[serde(default, with = "plain_config")]
    pub config: Config,
    /// The least and the most of each metric that callers' own code may report.
    #[serde(default)]
    pub metrics: BTreeMap<String, [f64; 2]>,
    /// The properties that a device needs. A number is a least value.
    #[serde(default, with = "plain_config")]
    pub select: Config,
    #[serde(default)]
    pub task: Vec<TaskKeys>,
    #[serde(default)]
    pub network: Vec<Network>,
    #[serde(default)]
    pub turn: crate::turn::Keys,
    #[serde(default)]
    pub relays: crate::relays::Keys,
    #[serde(default)]
    pub globals: BTreeMap<String, GlobalKeys>,
}

/// `[stop]`: what ends the rounds before `train.rounds`.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    /// An accuracy to reach.
    pub accuracy: Option<f64>,
    /// A loss to get down to.
    pub loss: Option<f64>,
    /// How many rounds in a row may pass without a lower loss.
    pub patience: Option<u32>,
}

/// `[model]`: a preset, or a list of hidden layers.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// A ready-made model. It is `mlp` if neither key is given.
    pub preset: Option<Preset>,
    /// The hidden layers. The last layer, to the classes, is added.
    pub layers: Option<Vec<Layer>>,
}

/// `[train]`: what each volunteer does in a round.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Train {
    /// How many rounds the run has.
    pub rounds: u32,
    /// Passes over the volunteer's examples in a round.
    pub epochs: usize,
    /// Examples in a step.
    pub batch: usize,
    /// The optimiser.
    pub optimizer: Optimizer,
    /// The learning rate. Each optimiser has its own default.
    pub lr: Option<f32>,
    /// How the rate falls over the rounds.
    pub schedule: Decay,
    /// The first rounds, in which the rate climbs.
    pub warmup: u32,
    /// How much each class counts in the loss.
    pub class_weights: ClassWeights,
    /// The momentum.
    pub momentum: f32,
    /// The weight decay.
    pub weight_decay: f32,
    /// The share of a volunteer's examples that is kept for evaluation.
    pub holdout: f64,
    /// Seconds of training in a round. It follows measured times when left out.
    pub deadline: Option<f64>,
}

impl Default for Train {
    fn default() -> Self {
        Self {
            rounds: 20,
            epochs: 2,
            batch: 32,
            optimizer: Optimizer::Sgd,
            lr: None,
            schedule: Decay::Constant,
            warmup: 0,
            class_weights: ClassWeights::Equal,
            momentum: 0.9,
            weight_decay: 1e-5,
            holdout: 0.1,
            deadline: None,
        }
    }
}

/// `train.optimizer`.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Optimizer {
    /// Stochastic gradient descent with momentum.
    Sgd,
    /// Adam with decoupled weight decay.
    AdamW,
}

/// `train.class_weights`.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(
    rename_all = "lowercase",
    expecting = "\"equal\", \"balanced\", or a list with a number for each class"
)]
pub enum ClassWeights {
    /// Every example counts the same.
    Equal,
    /// Every class counts the same, by its share in the statistics.
    Balanced,
    /// A weight for each class, in order.
    #[serde(untagged)]
    Given(Vec<f32>),
}

/// `[measure]`: the sums that are taken beside the updates. Under differential privacy none is.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Measure {
    /// Whether sizes, class shares, means and variances are summed before round one.
    pub statistics: bool,
    /// Whether the final model's confusion matrix and AUC are summed.
    pub report: bool,
    /// Whether each round of a `tensors` study ends with the callers' `evaluate`.
    pub evaluate: bool,
}

impl Default for Measure {
    fn default() -> Self {
        Self { statistics: true, report: true, evaluate: true }
    }
}

/// `[start]`: when the run begins.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    /// How many must have joined before round one.
    pub volunteers: Option<usize>,
}

/// `[aggregate]`: how updates become the next model.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Aggregate {
    /// The name of the strategy.
    pub strategy: String,
    /// The keys of this table that are settings of some strategy.
    #[serde(skip)]
    pub(super) settings: Vec<(&'static str, f64)>,
    /// A fixed L2 bound on an update. It follows the median of the norms when left out.
    pub bound: Option<f64>,
    /// The count of examples at which a volunteer's weight stops growing. The statistics give it
    /// when it is left out.
    pub cap: Option<usize>,
    /// How the means of three or more cohorts are combined.
    pub combine: Combine,
    /// Whether a round that makes the model clearly worse on the test file is undone.
    pub rollback: bool,
    /// The key of the helper, for helper mode.
    pub helper: Option<String>,
    /// Whether a submitted vector that is longer than the bound is scaled down to it, rather than refused.
    pub clip: bool,
    /// The share of the volunteers that is asked to train in a round.
    pub sample: Option<f64>,
    /// Makes the rounds asynchronous: a cohort is formed once this many have trained from one model.
    pub buffer: Option<usize>,
}

impl Default for Aggregate {
    fn default() -> Self {
        let combine = Combine::default();
        Self {
            strategy: learn::strategies::RULES[0].name.to_owned(),
            settings: Vec::new(),
            bound: None,
            cap: None,
            combine,
            rollback: true,
            helper: None,
            clip: false,
            sample: None,
            buffer: None,
        }
    }
}

/// `[cohort]`: the groups whose sums the node sees.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Cohort {
    /// The largest cohort.
    pub size: usize,
    /// The smallest cohort.
    pub min: usize,
    /// Raises t, the number of tabs that may collude with the node.
    pub collusion: Option<usize>,
}

impl Default for Cohort {
    fn default() -> Self {
        Self { size: 16, min: 3, collusion: None }
    }
}

/// `[privacy]`: differential privacy.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Privacy {
    /// What the noise protects.
    pub level: Level,
    /// The budget.
    pub epsilon: Option<f64>,
    /// The chance that the budget does not hold.
    pub delta: Option<f64>,
    /// The noise multiplier.
    pub noise: Option<f64>,
    /// The L2 bound on one example's gradient, at the level `example`.
    pub clip: Option<f32>,
}

/// `privacy.level`.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// No noise.
    #[default]
    None,
    /// One example of a volunteer.
    Example,
    /// All the data of a volunteer.
    Volunteer,
}

impl Keys {
    /// Checks each key on its own.
    pub(super) fn check_ranges(&self) -> Result<(), Problem> {
        let Self { train, aggregate, cohort, privacy, .. } = self;
        if let Some(format) = self.format.filter(|&format| format != FORMAT) {
            return Err(Problem::new(
                "format",
                format!("is {format}, but this release reads format {FORMAT}"),
            ));
        }
        for (key, text, range) in [
            ("name", &self.name, 1..=200),
            ("description", &self.description, 0..=10_000),
            ("contact", &self.contact, 0..=500),
        ] {
            if !range.contains(&text.trim().chars().count()) {
                return Err(Problem::new(
                    key,
                    format!("must have {} to {} characters", range.start(), range.end()),
                ));
            }
        }
        within("train.rounds", train.rounds, 1..=ROUND_LIMIT)?;
        within("train.epochs", train.epochs, 1..=1000)?;
        within("train.batch", train.batch, 1..=4096)?;
        within("train.lr", train.lr, 1e-9..=1000.0)?;
        within("train.warmup", train.warmup, 0..=train.rounds)?;
        if let ClassWeights::Given(weights) = &train.class_weights {
            let classes = self.data.schema().map_or(0, data::Schema::class_count);
            if weights.len() != classes {
                return Err(Problem::new(
                    "train.class_weights",
                    format!("must have {classes} numbers, one for each class"),
                ));
            }
            weights.iter().try_for_each(|&weight| within("train.class_weights", weight, 0.0..=1000.0))?;
        }
        within("train.momentum", train.momentum, 0.0..=0.999)?;
        within("train.weight_decay", train.weight_decay, 0.0..=1.0)?;
        within("train.holdout", train.holdout, 0.0..=0.9)?;
        within("train.deadline", train.deadline, 0.1..=86_400.0)?;
        let plain = matches!(self.data, Data::Vector { .. });
        within(
            "aggregate.bound",
            aggregate.bound,
            if plain { crate::graph::SUM_BOUNDS } else { super::BOUNDS },
        )?;
        within("aggregate.sample", aggregate.sample, 0.001..=1.0)?;
        within("aggregate.buffer", aggregate.buffer, cohort.min..=crate::node::MEMBER_LIMIT)?;
        if aggregate.buffer.is_some() && (aggregate.sample.is_some() || aggregate.helper.is_some()) {
            return Err(Problem::new("aggregate.buffer", "cannot be given with `sample` or `helper`"));
        }
        within("stop.accuracy", self.stop.accuracy, 0.0..=1.0)?;
        within("stop.loss", self.stop.loss, -1e30..=1e30)?;
        within("stop.patience", self.stop.patience, 1..=100_000)?;
        for (key, count) in [("metrics", self.metrics.len()), ("select", self.select.len())] {
            if count > LIST_LIMIT {
                return Err(Problem::new(key, format!("has more than {LIST_LIMIT} keys")));
            }
        }
        let is_range = |[least, most]: &[f64; 2]| least < most && (most - least).is_finite();
        if let Some((name, _)) = self.metrics.iter().find(|(_, range)| !is_range(range)) {
            return Err(Problem::new(&format!("metrics.{name}"), "must be a range, as in [0, 1]"));
        }
        within("aggregate.cap", aggregate.cap, 1..=1_000_000_000)?;
        within("cohort.size", cohort.size, 3..=32)?;
        within("cohort.min", cohort.min, 3..=self.largest_cohort())?;
        within("start.volunteers", self.start.volunteers, cohort.min..=crate::node::MEMBER_LIMIT)?;
        within("privacy.epsilon", privacy.epsilon, 0.01..=1000.0)?;
        within("privacy.delta", privacy.delta, 1e-15..=0.01)?;
        within("privacy.noise", privacy.noise, super::privacy::NOISES)?;
        within("privacy.clip", privacy.clip, 1e-6..=1e6)
    }

    /// The most dealers in one sum.
    pub fn largest_cohort(&self) -> usize {
        if self.aggregate.helper.is_some() { HELPER_COHORT_LIMIT } else { self.cohort.size }
    }
}

fn within<T: PartialOrd + Display>(
    key: &'static str,
    value: impl Into<Option<T>>,
    range: RangeInclusive<T>,
) -> Result<(), Problem> {
    match value.into() {
        Some(value) if !range.contains(&value) => Err(Problem::new(
            key,
            format!("is {value}, but must be from {} to {}", range.start(), range.end()),
        )),
        _ => Ok(()),
    }
}

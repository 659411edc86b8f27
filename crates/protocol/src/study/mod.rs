//! A study: what the organiser asks for, and what a volunteer agrees to.

mod data;
pub mod keys;
mod privacy;
mod source;
mod strategy;
mod sums;
mod terms;

use std::{fmt, ops::RangeInclusive, sync::Arc};

use ::data::Schema;
use learn::{AdamW, Architecture, Input, Optimiser, Output, Preset, Schedule, Sgd, strategies::Strategy};
use secagg::Quorums;

use self::keys::{Keys, Level, Optimizer};
pub(crate) use self::{data::LENGTH_LIMIT, strategy::PROXIMAL_MU, sums::norm};
pub use self::{privacy::Budget, source::StudyError, terms::Term};
use crate::{
    Digest, PeerKey,
    graph::{self, Graph, Root, Work},
    manifest,
    tasks::Tasks,
    value::{GLOBALS_LIMIT, Value},
};

/// The longest study file.
pub const STUDY_LIMIT: usize = 256 << 10;
/// The L2 bounds that an update may have.
pub(crate) const BOUNDS: RangeInclusive<f64> = 1e-6..=1e4;

/// A study that has been checked. Clones share it.
#[derive(Clone)]
pub struct Study(Arc<Checked>);

struct Checked {
    text: String,
    hash: Digest,
    keys: Keys,
    architecture: Option<Architecture>,
    length: usize,
    graph: Graph,
    strategy: Strategy,
    helper: Option<PeerKey>,
    budget: Option<Budget>,
}

/// What is wrong with one key.
pub(crate) struct Problem {
    key: String,
    /// The place in the key's list.
    item: Option<usize>,
    what: String,
}

impl Problem {
    pub fn new(key: &str, what: impl Into<String>) -> Self {
        Self { key: key.to_owned(), item: None, what: what.into() }
    }

    /// In one item of a key's list.
    pub fn in_item(key: &str, item: usize, what: String) -> Self {
        Self { key: key.to_owned(), item: Some(item), what }
    }

    fn in_data(error: ::data::Error) -> Self {
        let (key, item) =
            error.key().map_or(("data".to_owned(), None), |(key, item)| (format!("data.{key}"), item));
        Self { key, item, what: format!("is not usable: {error}") }
    }
}

impl Study {
    /// Reads the organiser's file, with overrides written as `KEY=VALUE`.
    pub fn load(file: &str, overrides: &[String]) -> Result<Self, StudyError> {
        check_length(file)?;
        Self::parse(&source::rewrite(file, overrides)?).map_err(|error| match Self::parse(file) {
            // The file has the lines that its author knows.
            Err(own) if overrides.is_empty() || own.message == error.message => own,
            _ => StudyError::unplaced(format!("with --set: {}", error.message)),
        })
    }

    /// Reads a study's [`text`](Self::text), as the node sends or stores it.
    pub fn parse(text: &str) -> Result<Self, StudyError> {
        check_length(text)?;
        Self::check(text, source::read_keys(text)?).map_err(|problem| StudyError::placed(problem, text))
    }

    fn check(text: &str, keys: Keys) -> Result<Self, Problem> {
        keys.check_ranges()?;
        keys.data.check()?;
        let listed = graph::with_defaults(&keys);
        let trained = keys.data.schema().filter(|_| listed.has_model());
        let architecture = trained.map(|schema| architecture(&keys, schema)).transpose()?;
        let length = architecture.as_ref().map_or(keys.data.length(), Architecture::parameter_count);
        let graph = Graph::check(listed, &keys, length)?;
        keys.turn.check(graph.has_mesh())?;
        keys.relays.check(keys.aggregate.helper.is_some())?;
        let strategy = strategy::choose(&keys, graph.has_model())?;
        let helper = keys.aggregate.helper.as_deref().map(str::parse).transpose();
        let helper = helper.map_err(|why| Problem::new("aggregate.helper", format!("is no key: {why}")))?;
        if helper.is_none() {
            for size in keys.cohort.min..=keys.cohort.size {
                Quorums::cohort(size, keys.cohort.collusion).map_err(|_| {
                    Problem::new(
                        "cohort.collusion",
                        format!("is too high for a cohort of {size}; raise `cohort.min`"),
                    )
                })?;
            }
        }
        let trainable = architecture.as_ref().map_or(length, Architecture::trainable_count);
        let budget =
            Budget::of(&keys, graph.requests(keys.train.rounds), trainable.max(graph.longest_sum()))?;
        let hash = blake3::derive_key("tabswarm 1 study", text.as_bytes());
        let study = Self(Arc::new(Checked {
            text: text.to_owned(),
            hash,
            keys,
            architecture,
            length,
            graph,
            strategy,
            helper,
            budget,
        }));
        study.check_noise().map(|()| study)
    }

    /// The TOML that volunteers get.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The hash of that text. A volunteer agrees to this, and every plan is bound to it.
    pub fn hash(&self) -> Digest {
        self.0.hash
    }

    /// The keys, with defaults filled in.
    pub fn keys(&self) -> &Keys {
        &self.0.keys
    }

    /// What a file of rows must hold, unless callers bring their own numbers.
    pub fn schema(&self) -> Option<&Schema> {
        self.keys().data.schema()
    }

    /// The schema, if volunteers have to bring a file. They need none to work on the organiser's rows.
    pub fn local_schema(&self) -> Option<&Schema> {
        self.schema().filter(|_| self.graph().tasks().iter().any(|task| task.reads_local()))
    }

    /// The model's layers, if the study trains one on a schema's rows.
    pub fn architecture(&self) -> Option<&Architecture> {
        self.0.architecture.as_ref()
    }

    /// The model's parameters, or the numbers in a vector of a `vector` study.
    pub fn length(&self) -> usize {
        self.0.length
    }

    /// The model's parameters, or 0 without a model.
    pub(crate) fn parameter_count(&self) -> usize {
        if self.graph().has_model() { self.length() } else { 0 }
    }

    /// The tasks, and what each follows.
    pub fn graph(&self) -> &Graph {
        &self.0.graph
    }

    /// The helper, in helper mode.
    pub fn helper(&self) -> Option<PeerKey> {
        self.0.helper
    }

    /// The privacy budget, under differential privacy.
    pub fn budget(&self) -> Option<&Budget> {
        self.0.budget.as_ref()
    }

    pub(crate) fn level(&self) -> Level {
        self.keys().privacy.level
    }

    /// The learning rate, before the schedule.
    pub fn rate(&self) -> f32 {
        let train = &self.keys().train;
        train.lr.unwrap_or(if train.optimizer == Optimizer::Sgd { 0.02 } else { 0.002 })
    }

    /// The optimiser of a round, at that round's rate.
    pub(crate) fn optimiser(&self, round: u32) -> Optimiser {
        let keys::Train { momentum, weight_decay, schedule, warmup, rounds, optimizer, .. } =
            self.keys().train;
        let lr = self.rate() * Schedule { decay: schedule, warmup }.factor(round, rounds);
        match optimizer {
            Optimizer::Sgd => Sgd { lr, momentum, weight_decay }.into(),
            Optimizer::AdamW => AdamW { lr, weight_decay, ..AdamW::default() }.into(),
        }
    }

    /// The bound, unless it is adaptive. Noise on a volunteer leaves no clipped bit to steer it by.
    pub(crate) fn fixed_bound(&self) -> Option<f64> {
        self.keys().aggregate.bound.or((self.level() == Level::Volunteer).then_some(1.0))
    }

    /// The numbers for a cohort with this many dealers, if the study allows one.
    pub(crate) fn quorums(&self, dealers: usize) -> Option<Quorums> {
        let Keys { cohort, .. } = self.keys();
        if !(cohort.min..=self.keys().largest_cohort()).contains(&dealers) {
            return None;
        }
        match self.helper() {
            Some(_) => Some(Quorums::helper()),
            None => Quorums::cohort(dealers, cohort.collusion).ok(),
        }
    }

    /// The fewest dealers whose sum may be released.
    pub(crate) fn least_dealers(&self, quorums: Quorums) -> usize {
        if self.helper().is_some() { self.keys().cohort.min } else { quorums.quorum() }
    }

    /// Whether the organiser may set a global to this value. One that the study does not declare goes to
    /// the callers' own code.
    pub fn check_global(&self, tag: &str, value: &Value) -> Result<(), String> {
        graph::check_name(tag).map_err(|why| format!("the tag {why}"))?;
        let finite =
            value.table().is_none_or(|table| table.values().iter().all(|&it| (it as f32).is_finite()));
        match self.graph().globals().get(tag) {
            _ if value.size() > GLOBALS_LIMIT => Err(format!("a global has at most {GLOBALS_LIMIT} bytes")),
            _ if self.pinned(tag).is_some() => {
                Err(format!("`{tag}` is a file of the study, and cannot change"))
            }
            Some(_) if self.graph().has_model() && tag == graph::SCALING => {
                Err("the run sets `scaling` itself".into())
            }
            _ if self.graph().has_model() && tag == graph::MODEL && !finite => {
                Err("a model's numbers must be finite".into())
            }
            Some(shape) => shape.check(tag, value),
            None => Ok(()),
        }
    }

    /// The hash of a global that is a file of the bundle.
    pub(crate) fn pinned(&self, tag: &str) -> Option<&str> {
        self.keys().globals.get(tag)?.hash.as_deref()
    }

    /// A task of the node that has no body among these.
    pub fn lacking(&self, tasks: &Tasks) -> Option<&str> {
        let own = self.graph().tasks().iter().filter(|task| task.work == Work::Root(Root::Other));
        own.map(|task| &task.run[..]).find(|run| tasks.get(run).is_none())
    }

    /// How many chunks the model has.
    pub(crate) fn chunk_count(&self) -> usize {
        (4 * self.parameter_count()).div_ceil(manifest::chunk_length(self.parameter_count()))
    }
}

/// The layers of a study that trains on a schema's rows.
fn architecture(keys: &Keys, schema: &Schema) -> Result<Architecture, Problem> {
    if !schema.has_label() {
        return Err(Problem::new("data", "needs a `label` to train a model on"));
    }
    let shape = schema.input_shape();
    let length = shape.iter().product();
    let input = match (schema, schema.vocabulary()) {
        (_, Some(vocabulary)) => Input::Tokens { length, vocabulary },
        (Schema::Images(_), _) => shape.into(),
        _ => [length, 1, 1].into(),
    };
    let output = if schema.is_regression() { Output::Value } else { schema.class_count().into() };
    let layers = match (keys.model.preset, &keys.model.layers) {
        (Some(_), Some(_)) => {
            return Err(Problem::new("model.layers", "cannot be given with `model.preset`"));
        }
        (None, Some(layers)) => layers.clone(),
        (preset, None) => preset.unwrap_or(Preset::Mlp).layers(input),
    };
    Architecture::new(input, &layers, output)
        .map_err(|error| Problem::new("model", format!("does not fit the data: {error}")))
}

impl fmt::Debug for Study {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Study({:?})", self.keys().name)
    }
}

fn check_length(text: &str) -> Result<(), StudyError> {
    if text.len() > STUDY_LIMIT {
        return Err(StudyError::unplaced(format!(
            "a study has at most {STUDY_LIMIT} bytes, and this has more"
        )));
    }
    Ok(())
}

//! The node's announcement of a round: the model, by the hashes of its chunks, and the other inputs.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Body, Digest, Millis, PeerKey,
    identity::Statement,
    machine::Outbox,
    statistics::Statistics,
    value::{Value, Values},
    wire::{self, Element, Tensor},
};

/// What a round starts from. The node signs it, and tabs gossip it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The hash of the study.
    pub study: Digest,
    /// The run.
    pub run: u32,
    /// The round to train for, from 1. It stays the same when a round fails and is tried again.
    pub round: u32,
    /// Counts every announcement of the run, so no two have the same.
    pub attempt: u32,
    /// What the volunteers are asked for.
    pub task: Task,
    /// How to scale and weigh their data.
    pub statistics: Statistics,
    /// The hashes of the model's chunks, if the task takes the model.
    pub chunks: Vec<Digest>,
    /// The other values that are broadcast to the task, in the order of their tags.
    pub globals: Vec<Global>,
    /// The L2 bound on an update.
    pub bound: f64,
    /// How long a volunteer may train before it deals the steps that it has done.
    pub training_time: Millis,
    /// The score of the last round.
    pub score: Option<Score>,
    /// Set once there are no more rounds.
    pub ending: Option<Ending>,
}

impl Statement for Manifest {
    const DOMAIN: &'static str = "tabswarm 1 manifest";
}

impl Manifest {
    /// The tag, hash and length of each chunk to fetch: first the model's, then the globals'.
    pub(crate) fn pieces(&self, parameters: usize) -> impl Iterator<Item = (&str, Digest, usize)> {
        let model = ("", &self.chunks, 4 * parameters, chunk_length(parameters));
        let globals =
            self.globals.iter().map(|it| (&it.tag[..], &it.chunks, it.length as usize, GLOBAL_CHUNK));
        [model].into_iter().chain(globals).flat_map(|(tag, hashes, length, full)| {
            let starts = (0..length).step_by(full);
            hashes.iter().zip(starts).map(move |(hash, start)| (tag, *hash, full.min(length - start)))
        })
    }

    /// The globals in those chunks, unless one is no value.
    pub(crate) fn globals_in(&self, chunks: &[Bytes]) -> Option<Values> {
        let mut rest = chunks.get(self.chunks.len()..)?;
        let read = |global: &Global| {
            Some((global.tag.clone(), wire::from_bytes(&rest.split_off(..global.chunks.len())?.concat())?))
        };
        self.globals.iter().map(read).collect()
    }

    /// The model in those chunks. It is empty if the task takes none.
    pub(crate) fn model_in(&self, chunks: &[Bytes]) -> Vec<f32> {
        join_chunks(chunks.get(..self.chunks.len()).unwrap_or_default())
    }
}

/// The bytes in each chunk of a global but the last.
pub(crate) const GLOBAL_CHUNK: usize = 1 << 20;

/// A broadcast value, by the hashes of its chunks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Global {
    /// Its tag.
    pub tag: String,
    /// The bytes in all its chunks.
    pub length: u32,
    /// Their hashes.
    pub chunks: Vec<Digest>,
}

impl Global {
    /// Cuts a value into chunks.
    pub(crate) fn cut(tag: &str, value: &Value) -> (Self, Vec<Bytes>) {
        let bytes = Bytes::from(wire::to_bytes(value));
        let chunks: Vec<_> = bytes.chunks(GLOBAL_CHUNK).map(|chunk| bytes.slice_ref(chunk)).collect();
        let hashes = chunks.iter().map(|chunk| chunk_hash(chunk)).collect();
        (Self { tag: tag.to_owned(), length: bytes.len() as u32, chunks: hashes }, chunks)
    }

    /// The hash by which a study pins the content of a file.
    pub(crate) fn hash(&self) -> String {
        hex::encode(blake3::derive_key("tabswarm 1 global", self.chunks.as_flattened()))
    }
}

/// What the volunteers are asked for in an attempt. It names one task of the study's graph.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Their rough sizes, class shares and moments, once before round one.
    Statistics,
    /// Their updates.
    Train,
    /// The final model's confusion matrix and score histograms on their held-out rows, once.
    Report,
    /// Their scores for the model.
    Evaluate,
    /// A starting model, from one of them.
    Parameters,
    /// Their vectors, in a `vector` study.
    Submit,
    /// The task at this place in the graph's running order.
    Other(u16),
}

/// How good the model was after a round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The round.
    pub round: u32,
    /// The share of examples classed rightly. It is 0 in a regression.
    pub accuracy: f64,
    /// The mean cross-entropy, or the mean squared error of the standardised target.
    pub loss: f64,
    /// In a regression, the root mean squared error in the label's own unit.
    pub rmse: Option<f64>,
}

impl Score {
    pub(crate) fn new(round: u32, accuracy: f64, loss: f64, scaling: &data::Scaling) -> Self {
        Self { round, accuracy, loss, rmse: scaling.target().map(|(_, scale)| scale * loss.sqrt()) }
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// All its rounds are done.
    Completed,
    /// One more round would pass the privacy budget.
    BudgetSpent,
    /// Training keeps giving numbers that are not finite.
    Diverged,
    /// The model is as good as the study asks.
    TargetReached,
    /// The model has stopped getting better.
    NoProgress,
    /// The organiser stopped it.
    Stopped,
    /// A task cannot be done.
    Failed,
}

impl Ending {
    /// Says it to a volunteer or an organiser.
    pub fn words(self) -> &'static str {
        match self {
            Self::Completed => "The run is complete.",
            Self::BudgetSpent => "The run has stopped at its privacy budget.",
            Self::TargetReached => "The run is complete: it has reached its target.",
            Self::NoProgress => "The run is complete: more rounds brought no progress.",
            Self::Stopped => "The organiser has stopped the run.",
            Self::Failed => "The run has stopped, because one of its tasks cannot be done.",
            Self::Diverged => {
                "The run has stopped, because training keeps giving numbers that are not finite."
            }
        }
    }
}

/// The bytes in each chunk of a model but the last. Small models still get enough chunks to share the
/// fetching among a cohort, and large ones few enough to keep the manifest and the requests short.
pub fn chunk_length(parameters: usize) -> usize {
    4 * parameters.div_ceil(64).max(4096)
}

/// A model as little-endian `f32`, cut into chunks.
pub fn cut_into_chunks(model: &[f32]) -> Vec<Bytes> {
    let values = model.chunks(chunk_length(model.len()) / 4);
    values
        .map(|chunk| chunk.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>().into())
        .collect()
}

/// The model that was cut into these chunks.
pub fn join_chunks(chunks: &[Bytes]) -> Vec<f32> {
    chunks.iter().flat_map(|chunk| chunk.as_chunks().0).map(|bytes| f32::from_le_bytes(*bytes)).collect()
}

/// The hash by which a manifest names a chunk.
pub fn chunk_hash(chunk: &[u8]) -> Digest {
    blake3::hash(chunk).into()
}

/// Answers a request for a chunk.
pub(crate) fn send_chunk<O>(to: PeerKey, attempt: u32, chunk: u32, bytes: &Bytes, out: &mut Outbox<O>) {
    out.send_with(to, Body::Chunk { attempt, chunk }, Tensor::flat("chunk", Element::U8, bytes.clone()));
}

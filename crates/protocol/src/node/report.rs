//! What the node tells its organiser.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    Millis, PeerKey,
    manifest::{Ending, Score},
    node::Evaluation,
    statistics::Statistics,
    tasks::Code,
    value::Metrics,
};

/// Something that the organiser should see.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Report {
    /// A volunteer has joined, and now there are `joined`.
    Joined { who: Who, joined: usize },
    /// A volunteer has gone, and now there are `joined`.
    Left { who: Who, joined: usize },
    /// A peer was dropped or barred.
    Dropped { who: Who, reason: String },
    /// Why no round can start.
    Waiting(Waiting),
    /// The volunteers are now asked for this task.
    Task { name: String, round: u32 },
    /// These cohorts have begun a sum.
    Seated(Vec<Vec<PeerKey>>),
    /// A volunteer did not do a task, for a reason that does not depend on its data.
    Declined { who: Who, task: String, code: Code },
    /// Something else, in a sentence.
    Notice(String),
    /// The statistics before round one, or what stands in for them.
    Statistics(Statistics),
    /// A round is done and on disk, or has failed and will be tried again.
    Round(RoundReport),
    /// The run is over, and its last checkpoint is on disk.
    Finished {
        ending: Ending,
        details: String,
        metrics: Metrics,
        rounds: u32,
        accuracy: Option<f64>,
        best_accuracy: Option<f64>,
        rmse: Option<f64>,
        epsilon: Option<f64>,
        evaluation: Option<Evaluation>,
    },
}

/// A peer, as the organiser knows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Who {
    /// Its key.
    pub peer: PeerKey,
    /// The name on its invite.
    pub name: Option<String>,
    /// Whether it is a tab, rather than a native program.
    pub tab: bool,
}

/// What a run waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Waiting {
    /// More volunteers: there are `joined` of the `needed`.
    Volunteers { joined: usize, needed: usize },
    /// The organiser's word to start, with `joined` volunteers ready.
    Organiser { joined: usize },
    /// The helper that the study pins.
    Helper,
    /// The controller, to start the next round.
    Controller,
}

/// How one attempt at a round went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RoundReport {
    /// The round.
    pub round: u32,
    /// Whether any cohort gave a sum. If none did, the round is tried again.
    pub done: bool,
    /// The volunteers that were given a plan.
    pub volunteers: usize,
    /// The updates in the sums.
    pub counted: usize,
    /// Of those, the ones dealt as zero because the task failed, as when training gives numbers that are not finite.
    pub not_finite: usize,
    /// Of those in turn, the ones whose callers ran out of time.
    pub overran: usize,
    /// The means of the callers' metrics, and the metrics of the node's own tasks.
    pub metrics: Metrics,
    /// In a plain sum, the unit that each volunteer's numbers were rounded to, toward zero.
    pub precision: Option<f64>,
    /// How many rounds old the oldest model was that a cohort trained from.
    pub staleness: u32,
    /// Where the time went.
    pub phases: Phases,
    /// The number of cohorts.
    pub cohorts: usize,
    /// Why each cohort that gave no sum failed.
    pub failures: Vec<Failure>,
    /// Who was left out of what, and why.
    pub faults: Vec<(Who, Fault)>,
    /// The time from the manifest to the new model.
    pub duration: Millis,
    /// The score on the test file. Without one, the volunteers' mean score for the model that they
    /// started the round with.
    pub score: Option<Score>,
    /// Whether the round made the model clearly worse, and was undone.
    pub rolled_back: bool,
    /// The L2 bound that updates were held to.
    pub bound: f64,
    /// The ε spent so far.
    pub epsilon: Option<f64>,
    /// The node's traffic.
    pub bytes: ByteCounts,
}

/// The milliseconds of each part of a round. Those of the sum are the slowest cohort's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Phases {
    /// Fetching the inputs, and working on them.
    pub training: Millis,
    /// Dealing, and delivering shares.
    pub sharing: Millis,
    /// Checking the proofs.
    pub verifying: Millis,
    /// Agreeing, adding up and unmasking.
    pub releasing: Millis,
    /// All else: the node's own tasks, and scattered work.
    pub applying: Millis,
}

impl Phases {
    pub(super) fn total(&self) -> Millis {
        self.training + self.sharing + self.verifying + self.releasing + self.applying
    }
}

impl RoundReport {
    /// Adds a task's sum to its round. The counts are those of the round's first sum.
    pub(super) fn take_in(&mut self, mut sum: Self) {
        if self.cohorts == 0 {
            sum.metrics.append(&mut self.metrics);
            *self = sum;
            return;
        }
        self.faults.extend(sum.faults);
        self.failures.extend(sum.failures);
        self.metrics.extend(sum.metrics);
        (self.score, self.precision) = (sum.score.or(self.score), sum.precision.or(self.precision));
        self.phases.training += sum.phases.training;
        self.phases.sharing += sum.phases.sharing;
        self.phases.verifying += sum.phases.verifying;
        self.phases.releasing += sum.phases.releasing;
    }

    /// How many updates failed verification.
    pub fn rejected(&self) -> usize {
        self.faults.iter().filter(|(_, fault)| fault.is_rejection()).count()
    }

    /// How many had each fault.
    pub fn fault_counts(&self) -> BTreeMap<Fault, usize> {
        let mut counts = BTreeMap::new();
        self.faults.iter().for_each(|(_, fault)| *counts.entry(*fault).or_default() += 1);
        counts
    }
}

/// The bytes of messages, without those of the transport beneath them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ByteCounts {
    /// What the node took in, apart from shares.
    pub node_in: u64,
    /// What it sent, apart from shares. Gossip counts once for each peer.
    pub node_out: u64,
    /// The sealed shares that it passed on.
    pub relayed: u64,
}

/// What went wrong with one member of a cohort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("left during the round")]
    Left,
    #[error("missed a deadline")]
    Silent,
    #[error("could not prove its update bounded")]
    FalseProof,
    #[error("sealed a mask other than the one it committed to")]
    FalseSeed,
    #[error("dealt shares that too few holders confirmed")]
    Unconfirmed,
    #[error("was left out over a disputed share, without blame")]
    Disputed,
    #[error("gave a sum that failed the final check")]
    FalseSum,
}

impl Fault {
    /// Whether an update failed verification.
    pub fn is_rejection(self) -> bool {
        matches!(self, Self::FalseProof | Self::FalseSeed | Self::Unconfirmed)
    }
}

/// Why a cohort gave no sum.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Failure {
    #[error("too few of its volunteers stayed to the end")]
    NoQuorum,
    #[error("too few of its updates passed verification")]
    NoAgreement,
    #[error("its sums failed the final check")]
    FalseSums,
    #[error("too many of its volunteers failed, or got numbers that are not finite")]
    NotFinite,
}

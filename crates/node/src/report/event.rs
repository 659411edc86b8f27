//! The node's `--json` events. Programs rely on these names, and `docs/commands.md` lists them.

use std::{collections::BTreeMap, net::SocketAddr};

use protocol::{
    Millis,
    manifest::{Ending, Score},
    node::{ByteCounts, Evaluation, Failure, Fault, Report, RoundReport, Waiting, Who},
    statistics::Statistics,
    tasks::Code,
    value::Metrics,
};
use serde::Serialize;

use super::words;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Listening {
        join_url: Option<String>,
        dashboard_url: String,
        api_url: String,
        token: String,
        address: SocketAddr,
        state: String,
        run: Option<u32>,
        rounds_done: Option<u32>,
    },
    Joined {
        run: u32,
        #[serde(flatten)]
        who: Peer,
        volunteers: usize,
    },
    Left {
        run: u32,
        #[serde(flatten)]
        who: Peer,
        volunteers: usize,
    },
    Dropped {
        run: u32,
        #[serde(flatten)]
        who: Peer,
        reason: String,
    },
    Waiting {
        run: u32,
        #[serde(rename = "for")]
        what: &'static str,
        volunteers: Option<usize>,
        needed: Option<usize>,
    },
    Statistics {
        run: u32,
        volunteers: usize,
        cap: Option<usize>,
    },
    Task {
        run: u32,
        name: String,
        round: u32,
    },
    Declined {
        run: u32,
        #[serde(flatten)]
        who: Peer,
        task: String,
        code: Code,
    },
    Notice {
        run: u32,
        text: String,
    },
    Round(Round),
    RoundFailed(Round),
    Finished(Finished),
}

#[derive(Serialize)]
pub struct Finished {
    run: u32,
    status: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    details: String,
    rounds: u32,
    accuracy: Option<f64>,
    best_accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rmse: Option<f64>,
    metrics: Metrics,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_out: Option<HeldOut>,
    epsilon: Option<f64>,
    // The report does not have these, so the reporter adds them.
    pub(super) delta: Option<f64>,
    pub(super) noise: Option<f64>,
    pub(super) model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) plots: Option<String>,
}

/// The final model on the volunteers' held-out rows.
#[derive(Serialize)]
pub struct HeldOut {
    volunteers: usize,
    accuracy: Option<f64>,
    rmse: Option<f64>,
    auc: Option<f64>,
    confusion: Vec<Vec<f64>>,
}

impl From<&Evaluation> for HeldOut {
    fn from(evaluation: &Evaluation) -> Self {
        let Evaluation { volunteers, score, auc, confusion } = evaluation.clone();
        Self {
            volunteers,
            accuracy: accuracy(score),
            rmse: score.and_then(|score| score.rmse),
            auc,
            confusion,
        }
    }
}

/// A regression has none.
pub(super) fn accuracy(score: Option<Score>) -> Option<f64> {
    score.filter(|score| score.rmse.is_none()).map(|score| score.accuracy)
}

#[derive(Serialize)]
pub struct Peer {
    peer: String,
    name: Option<String>,
    tab: bool,
}

impl From<&Who> for Peer {
    fn from(who: &Who) -> Self {
        Self { peer: who.peer.to_string(), name: who.name.clone(), tab: who.tab }
    }
}

#[derive(Serialize)]
pub struct Round {
    run: u32,
    round: u32,
    volunteers: usize,
    counted: usize,
    rejected: usize,
    seconds: f64,
    accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rmse: Option<f64>,
    loss: Option<f64>,
    metrics: Metrics,
    phases: Phases,
    bytes: ByteCounts,
    reasons: BTreeMap<Fault, usize>,
    cohorts: usize,
    failures: Vec<Failure>,
    not_finite: usize,
    epsilon: Option<f64>,
    rolled_back: bool,
    bound: f64,
    precision: Option<f64>,
    overran: usize,
    staleness: u32,
    remarks: Vec<String>,
}

/// In seconds.
#[derive(Serialize)]
struct Phases {
    training: f64,
    sharing: f64,
    verifying: f64,
    releasing: f64,
    applying: f64,
}

fn seconds(time: Millis) -> f64 {
    time as f64 / 1000.0
}

impl Round {
    fn new(run: u32, report: &RoundReport) -> Self {
        Self {
            run,
            round: report.round,
            volunteers: report.volunteers,
            counted: report.counted,
            rejected: report.rejected(),
            seconds: seconds(report.duration),
            accuracy: accuracy(report.score),
            rmse: report.score.and_then(|score| score.rmse),
            loss: report.score.map(|score| score.loss).or(report.metrics.get("loss").copied()),
            metrics: report.metrics.clone(),
            phases: Phases {
                training: seconds(report.phases.training),
                sharing: seconds(report.phases.sharing),
                verifying: seconds(report.phases.verifying),
                releasing: seconds(report.phases.releasing),
                applying: seconds(report.phases.applying),
            },
            bytes: report.bytes,
            reasons: report.fault_counts(),
            cohorts: report.cohorts,
            failures: report.failures.clone(),
            not_finite: report.not_finite,
            epsilon: report.epsilon,
            rolled_back: report.rolled_back,
            bound: report.bound,
            precision: report.precision,
            overran: report.overran,
            staleness: report.staleness,
            remarks: words::remarks(report),
        }
    }
}

impl Event {
    /// The event that tells of a report, if one does.
    pub fn of(run: u32, report: &Report) -> Option<Self> {
        Some(match *report {
            Report::Seated(_) => return None,
            Report::Task { ref name, round } => Event::Task { run, name: name.clone(), round },
            Report::Notice(ref text) => Event::Notice { run, text: text.clone() },
            Report::Declined { ref who, ref task, code } => {
                Event::Declined { run, who: who.into(), task: task.clone(), code }
            }
            Report::Joined { ref who, joined } => Event::Joined { run, who: who.into(), volunteers: joined },
            Report::Left { ref who, joined } => Event::Left { run, who: who.into(), volunteers: joined },
            Report::Dropped { ref who, ref reason } => {
                Event::Dropped { run, who: who.into(), reason: reason.clone() }
            }
            Report::Waiting(waiting) => {
                let (what, volunteers, needed) = match waiting {
                    Waiting::Volunteers { joined, needed } => ("volunteers", Some(joined), Some(needed)),
                    Waiting::Organiser { joined } => ("organiser", Some(joined), None),
                    Waiting::Helper => ("helper", None, None),
                    Waiting::Controller => ("controller", None, None),
                };
                Event::Waiting { run, what, volunteers, needed }
            }
            Report::Round(ref round) if round.done => Event::Round(Round::new(run, round)),
            Report::Round(ref round) => Event::RoundFailed(Round::new(run, round)),
            Report::Statistics(Statistics { volunteers, cap, .. }) => {
                Event::Statistics { run, volunteers, cap }
            }
            Report::Finished {
                ending,
                ref details,
                rounds,
                accuracy,
                best_accuracy,
                rmse,
                ref metrics,
                epsilon,
                ref evaluation,
            } => Event::Finished(Finished {
                run,
                status: status_of(ending),
                details: details.clone(),
                rounds,
                accuracy,
                best_accuracy,
                rmse,
                metrics: metrics.clone(),
                held_out: evaluation.as_ref().filter(|it| it.volunteers > 0).map(HeldOut::from),
                epsilon,
                delta: None,
                noise: None,
                model: None,
                plots: None,
            }),
        })
    }
}

/// How programs name an ending.
fn status_of(ending: Ending) -> &'static str {
    match ending {
        Ending::Completed => "completed",
        Ending::BudgetSpent => "budget_spent",
        Ending::Diverged => "diverged",
        Ending::TargetReached => "target_reached",
        Ending::NoProgress => "no_progress",
        Ending::Stopped => "stopped",
        Ending::Failed => "failed",
    }
}

//! The stop rules that look at how the rounds are going.

use serde::{Deserialize, Serialize};

use super::RoundReport;
use crate::{manifest::Ending, study::keys::Stop};

/// By what share of itself the loss must fall to count as progress.
const LEAST_GAIN: f64 = 1e-4;

/// The lowest loss so far, the rounds since, and the rule that has held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    lowest: Option<f64>,
    stale_rounds: u32,
    stopped: Option<Ending>,
}

impl Progress {
    /// A round that measured nothing counts for no rule.
    pub(super) fn note(&mut self, stop: &Stop, round: &RoundReport) {
        let metric = |name| round.metrics.get(name).copied();
        let accuracy =
            round.score.filter(|it| it.rmse.is_none()).map(|it| it.accuracy).or(metric("accuracy"));
        let loss = round.score.map(|score| score.loss).or(metric("loss"));
        match loss {
            Some(loss) if self.lowest.is_none_or(|lowest| loss < lowest - LEAST_GAIN * lowest.abs()) => {
                (self.lowest, self.stale_rounds) = (Some(loss), 0);
            }
            Some(_) => self.stale_rounds += 1,
            None => {}
        }
        let reached = accuracy.zip(stop.accuracy).is_some_and(|(accuracy, target)| accuracy >= target)
            || loss.zip(stop.loss).is_some_and(|(loss, target)| loss <= target);
        let stuck = stop.patience.is_some_and(|patience| self.stale_rounds >= patience);
        self.stopped = reached.then_some(Ending::TargetReached).or(stuck.then_some(Ending::NoProgress));
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// How a run ends that gets to the end of its graph.
    pub(super) fn ending(&self) -> Ending {
        self.stopped.unwrap_or(Ending::Completed)
    }
}

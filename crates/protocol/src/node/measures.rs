//! The sums that are taken once in a run: the statistics before it, and the report after it.
//!
//! Neither is tried twice, because a value is dealt once. Without a sum, the run goes on without it.

use serde::{Deserialize, Serialize};

use super::{Node, report::Report, summing::Sum};
use crate::{
    manifest::{Score, Task},
    statistics::Statistics,
    tally::Tally,
};

/// How the final model does on the volunteers' held-out rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// How many volunteers it comes from. With none, the rest is empty.
    pub volunteers: usize,
    /// The mean score.
    pub score: Option<Score>,
    /// Shares of all rows, with a row for each true class and a column for each predicted one.
    pub confusion: Vec<Vec<f64>>,
    /// The area under the ROC curve: with more than two classes, the mean of each against the rest.
    pub auc: Option<f64>,
}

impl Node {
    /// Takes the sums of the cohorts that gave one, and moves on.
    pub(super) fn measured(&mut self, task: Task, sums: &[Sum]) {
        let Some(schema) = self.study.schema() else { return self.next_task() };
        let volunteers = sums.iter().map(|sum| sum.dealers).sum();
        let scalars = add_up(sums.iter().map(|sum| sum.total.scalars.clone()));
        if task == Task::Statistics {
            let statistics = match scalars {
                Some(sums) => Statistics::from_sums(schema, &sums, volunteers),
                None => Statistics::coarse(schema),
            };
            self.checkpoint.statistics = Some(statistics.clone());
            self.report(Report::Statistics(statistics));
        } else {
            let report = add_up(sums.iter().map(|sum| sum.total.values().collect()))
                .and_then(|sum| learn::Report::from_sum(schema.class_count(), &sum))
                .filter(|_| !schema.is_regression());
            let score = scalars
                .and_then(|sums| self.score_of(Tally::from_sums(&sums, volunteers), self.checkpoint.rounds));
            // The volunteers' earlier scores were each for the model of the round before.
            if let Some(score) = score.filter(|_| !self.options.tested) {
                self.checkpoint.scores.retain(|earlier| earlier.round < score.round);
                self.checkpoint.remember_score(Some(score));
            }
            self.checkpoint.evaluation = Some(Evaluation {
                volunteers,
                score,
                confusion: report.as_ref().map(learn::Report::confusion).unwrap_or_default(),
                auc: report.and_then(|report| report.auc()).map(|auc| auc.value),
            });
        }
        self.next_task();
    }

    pub(super) fn score_of(&self, tally: Tally, round: u32) -> Option<Score> {
        let scaling = self.checkpoint.statistics(&self.study).scaling;
        tally.means().map(|(accuracy, loss)| Score::new(round, accuracy, loss, &scaling))
    }
}

pub(super) fn add_up<T: Copy + std::ops::Add<Output = T>>(
    lists: impl Iterator<Item = Vec<T>>,
) -> Option<Vec<T>> {
    lists.reduce(|sums, more| sums.iter().zip(more).map(|(&sum, more)| sum + more).collect())
}

//! What the node must have on disk to carry on with a run.

use std::collections::BTreeMap;

use learn::strategies::Memory;
use serde::{Deserialize, Serialize};

use super::{bound::Bound, measures::Evaluation, progress::Progress, report::Report};
use crate::{
    Digest, Model, ModelError, PeerKey, Secrets, Study,
    graph::{MODEL, Mode, SCALING, Side, Vertex},
    manifest::{Ending, Score},
    statistics::Statistics,
    stored::Stored,
    study::keys::Data,
    value::{Metrics, Value, Values},
};

/// How many earlier cohorts are remembered, for a dealer that missed its outcome.
const COUNTED_LIMIT: usize = 32;
/// How many scores are kept. They are written again with every round, and sent to each newcomer for its plot.
const SCORE_LIMIT: usize = 2000;

/// The dealers in the sum of one plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "explained above")]
pub struct Counted {
    pub plan: Digest,
    pub dealers: Vec<PeerKey>,
}

/// A run between two tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The hash of the study.
    pub study: Digest,
    /// The run's number, from 1.
    pub run: u32,
    /// The rounds that are done.
    pub rounds: u32,
    /// The manifests that may have been announced. Each counts against the privacy budget.
    pub attempts: u32,
    /// The adaptive bound.
    pub bound: Bound,
    /// The model's parameters.
    pub model: Vec<f32>,
    /// What the strategy keeps from round to round.
    pub memory: Memory,
    /// Whether the last round was undone.
    pub rolled_back: bool,
    /// The scores after the latest rounds that have one, and the best.
    pub scores: Vec<Score>,
    /// The statistics, once they have been tried for. A host puts those of an earlier run with the same schema
    /// here, since volunteers deal them once.
    pub statistics: Option<Statistics>,
    /// The report on the final model, once it has been tried for.
    pub evaluation: Option<Evaluation>,
    /// Set once the run is over.
    pub ending: Option<Ending>,
    /// Why, if it failed.
    pub details: String,
    /// The place, in the graph's order, of the task that is next.
    pub step: usize,
    /// Whether somebody has given a starting model.
    pub has_start: bool,
    /// The declared globals, the tasks' outputs, and whatever else the organiser has set.
    pub globals: Values,
    /// For each global that is a sum, how many volunteers are in it.
    pub summed: BTreeMap<String, usize>,
    /// The last of the organiser's changes that is among the globals.
    pub serial: u64,
    /// The latest metrics.
    pub metrics: Metrics,
    /// What the stop rules remember.
    pub progress: Progress,
    /// The dealers of the latest sums.
    pub counted: Vec<Counted>,
}

impl Checkpoint {
    /// The start of a new run, with a random model. A caller's model is zeros until somebody gives one.
    pub(crate) fn new(study: &Study, run: u32, globals: Values, secrets: &mut Secrets) -> Self {
        let random = study.architecture().map(|layers| layers.initial_parameters(&mut secrets.split()));
        let model = random.unwrap_or_else(|| vec![0.0; study.parameter_count()]);
        Self { study: study.hash(), run, model, globals, ..Self::default() }
    }

    /// Takes the model from a safetensors file, and gives what the organiser should know of that.
    pub fn start_from(&mut self, study: &Study, file: &[u8]) -> Result<Vec<String>, ModelError> {
        let (model, notes) = match (study.architecture(), &study.keys().data) {
            (Some(architecture), _) => {
                let loaded = architecture.start_from_safetensors(file, &self.model)?;
                (loaded.parameters, loaded.fresh_output.into_iter().collect())
            }
            (_, Data::Tensors { shapes }) => (learn::tensors_from_safetensors(shapes, file)?, Vec::new()),
            _ => return Err(ModelError::NoModel),
        };
        (self.model, self.has_start) = (model, true);
        Ok(notes)
    }

    /// The model as it stands, as a safetensors file, unless the study has none.
    pub fn model_file(&self, study: &Study) -> Option<Result<Vec<u8>, ModelError>> {
        Model::file(study, self.model.clone(), self.statistics(study).scaling)
    }

    /// The statistics, or what stands in for them.
    pub(crate) fn statistics(&self, study: &Study) -> Statistics {
        self.statistics.clone().unwrap_or_else(|| Statistics::none(study))
    }

    /// The globals that reach a task in this way, without the model. Callers' own code is also broadcast
    /// those that the study does not declare.
    pub(super) fn inputs(&self, study: &Study, task: &Vertex, mode: Mode) -> Values {
        let graph = study.graph();
        let value = |tag: &str| match self.globals.get(tag) {
            None if tag == SCALING && graph.has_model() => {
                Some(Value::Bytes(serde_json::json!(self.statistics(study).scaling).to_string().into()))
            }
            None if tag == MODEL && mode == Mode::Scatter => {
                Some(crate::value::Table::column(self.model.iter().map(|&it| it.into()).collect()).into())
            }
            value => value.cloned(),
        };
        let open = task.external && task.on == Side::Volunteers && mode == Mode::Broadcast;
        let undeclared = self.globals.keys().filter(|tag| open && !graph.globals().contains_key(*tag));
        let tags = task.tags(mode).chain(undeclared.map(String::as_str));
        tags.filter_map(|tag| Some((tag.to_owned(), value(tag)?))).collect()
    }

    pub(super) fn remember_counted(&mut self, latest: &[Counted]) {
        if !latest.is_empty() {
            self.counted.drain(..self.counted.len().saturating_sub(COUNTED_LIMIT));
            self.counted.extend_from_slice(latest);
        }
    }

    pub(super) fn remember_score(&mut self, score: Option<Score>) {
        self.scores.extend(score);
        if self.scores.len() > SCORE_LIMIT {
            let oldest_is_best = self.scores[1..].iter().all(|it| it.accuracy < self.scores[0].accuracy);
            self.scores.remove(usize::from(oldest_is_best));
        }
    }

    /// The report of the run's end, if it is over.
    pub fn report(&self, study: &Study) -> Option<Report> {
        let score = self.scores.last();
        Some(Report::Finished {
            ending: self.ending?,
            details: self.details.clone(),
            rounds: self.rounds,
            accuracy: score.filter(|score| score.rmse.is_none()).map(|score| score.accuracy),
            rmse: score.and_then(|score| score.rmse),
            metrics: self.metrics.clone(),
            evaluation: self.evaluation.clone(),
            best_accuracy: self.best_accuracy(),
            epsilon: self.epsilon(study),
        })
    }

    /// The highest accuracy so far.
    pub fn best_accuracy(&self) -> Option<f64> {
        self.scores.iter().filter(|score| score.rmse.is_none()).map(|score| score.accuracy).reduce(f64::max)
    }

    /// The most ε that any volunteer has spent, under differential privacy.
    pub fn epsilon(&self, study: &Study) -> Option<f64> {
        study.budget().map(|budget| budget.spent(self.attempts))
    }
}

impl Stored for Checkpoint {
    const VERSION: u8 = 1;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_latest_scores_and_its_best() {
        let mut checkpoint = Checkpoint::default();
        for round in 1..=2100 {
            let accuracy = if round == 7 { 0.9 } else { 0.5 };
            checkpoint.remember_score(Some(Score { round, accuracy, loss: 1.0, rmse: None }));
        }
        let rounds = checkpoint.scores.iter().map(|score| score.round);
        assert!(rounds.eq([7].into_iter().chain(102..=2100)));
        assert_eq!(checkpoint.best_accuracy(), Some(0.9));
    }
}

//! What is known of each run.

use std::{fmt, path::PathBuf};

use anyhow::{Context, Result};
use protocol::{Study, node::Checkpoint, stored::StoredError, study::keys::Data};
use rusqlite::{Row, types::Type};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use super::{Origin, Store, queue::QUEUED, unusable};

/// Where a run is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The node has not taken it up.
    Pending,
    /// Volunteers may join, and nothing has been asked of them yet.
    Starting,
    Running,
    Finished,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Pending, Self::Starting, Self::Running, Self::Finished];

    /// Whether the node has the run in hand, or had when it went down.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Starting | Self::Running)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A run, as commands and the API show it.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    #[serde(rename = "run")]
    pub id: u32,
    /// The hash that names its bundle.
    pub study: String,
    pub overrides: Vec<String>,
    pub origin: Origin,
    pub status: Status,
    /// How it ended, or why it is pending.
    pub sub_status: String,
    pub details: String,
    pub pending_at: String,
    pub starting_at: Option<String>,
    pub running_at: Option<String>,
    pub finished_at: Option<String>,
    pub volunteers: u32,
    pub rounds_done: u32,
    /// The rounds that the controller has started.
    pub rounds_started: u32,
    pub epsilon: Option<f64>,
    #[serde(flatten)]
    pub facts: Facts,
}

/// What a listing says of a study. It is stored, since loading a study may mean calibrating its noise.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub name: String,
    pub length: usize,
    pub rounds: u32,
    pub budget: Option<f64>,
    pub has_model: bool,
    /// Whether each round leaves a sum.
    pub has_sum: bool,
    pub has_controller: bool,
    /// How many volunteers a round needs.
    pub least_volunteers: usize,
    pub graph: Json,
}

impl Facts {
    pub(super) fn of(study: &Study) -> Result<Self> {
        let keys = study.keys();
        Ok(Self {
            name: keys.name.clone(),
            length: study.length(),
            rounds: keys.train.rounds,
            budget: study.budget().map(|budget| budget.epsilon),
            has_model: study.graph().has_model(),
            has_sum: has_sum(study),
            has_controller: study.graph().has_controller(),
            least_volunteers: keys.cohort.min,
            graph: serde_json::to_value(study.graph())?,
        })
    }
}

pub(super) fn has_sum(study: &Study) -> bool {
    matches!(study.keys().data, Data::Vector { .. }) && study.graph().globals().contains_key("sum")
}

impl Run {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        fn typed<T: DeserializeOwned>(json: Json) -> rusqlite::Result<T> {
            serde_json::from_value(json)
                .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
        }
        let mut run = Self {
            id: row.get("id")?,
            study: row.get("bundle")?,
            overrides: typed(row.get("overrides")?)?,
            origin: typed(Json::String(row.get("origin")?))?,
            status: typed(Json::String(row.get("status")?))?,
            sub_status: row.get("sub_status")?,
            details: row.get("details")?,
            pending_at: row.get("pending_at")?,
            starting_at: row.get("starting_at")?,
            running_at: row.get("running_at")?,
            finished_at: row.get("finished_at")?,
            volunteers: row.get("volunteers")?,
            rounds_done: row.get("rounds_done")?,
            rounds_started: row.get("rounds_started")?,
            epsilon: row.get("epsilon")?,
            facts: typed(row.get("facts")?)?,
        };
        if run.sub_status == QUEUED {
            run.details = match row.get::<_, Option<u32>>("ahead")? {
                Some(ahead) => format!("Waiting for run {ahead} to finish."),
                None => "Waiting for the node to take it up.".to_owned(),
            };
        }
        Ok(run)
    }

    /// The status with its sub-status, as in "finished (stopped)".
    pub fn standing(&self) -> String {
        match self.sub_status.as_str() {
            "" => self.status.to_string(),
            sub_status => format!("{} ({sub_status})", self.status),
        }
    }
}

impl Store {
    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        self.runs_between(0, u32::MAX)
    }

    pub fn run(&self, id: u32) -> Result<Option<Run>> {
        Ok(self.runs_between(id, id)?.pop())
    }

    fn runs_between(&self, first: u32, last: u32) -> Result<Vec<Run>> {
        let query = format!(
            "SELECT runs.*, facts, (
                 SELECT id FROM runs AS other
                 WHERE status != 'finished' AND (status != 'pending' OR sub_status = '{QUEUED}' AND id < runs.id)
                 ORDER BY status = 'pending' DESC, id DESC LIMIT 1
             ) AS ahead
             FROM runs JOIN bundles ON hash = bundle WHERE id BETWEEN ? AND ? ORDER BY id"
        );
        self.all(&query, (first, last), Run::read)
    }

    /// The run that a command names. Without a name it is the one under way, or else the last.
    pub fn named_run(&self, id: Option<u32>) -> Result<Run> {
        let place = self.folder.path().display();
        let usual = "SELECT id FROM runs ORDER BY status IN ('starting', 'running') DESC, id DESC LIMIT 1";
        let usual = self.one(usual, ())?.with_context(|| format!("{place} holds no run yet"))?;
        let id = id.unwrap_or(usual);
        self.run(id)?.with_context(|| format!("{place} holds no run {id}; `tabswarm runs` lists them"))
    }

    /// The last run that has got anywhere.
    pub fn last_begun(&self) -> Result<Option<u32>> {
        self.one("SELECT id FROM runs WHERE running_at IS NOT NULL ORDER BY id DESC LIMIT 1", ())
    }

    pub fn study(&self, run: u32) -> Result<Study> {
        let text: Option<String> =
            self.one("SELECT study FROM runs JOIN bundles ON hash = bundle WHERE id = ?", [run])?;
        let text = text.with_context(|| format!("there is no run {run}"))?;
        Study::parse(&text).with_context(|| format!("the study of run {run}, in {}", self.path().display()))
    }

    /// A run's study, and how far it has got.
    pub fn load(&self, run: u32) -> Result<(Study, Checkpoint)> {
        let (study, checkpoint) = (self.study(run)?, self.checkpoint(run)?);
        let fits = !study.graph().has_model() || checkpoint.model.len() == study.length();
        if checkpoint.run != run || checkpoint.study != study.hash() || !fits {
            return unusable(&self.path(), StoredError::Damaged);
        }
        Ok((study, checkpoint))
    }

    pub(super) fn checkpoint(&self, run: u32) -> Result<Checkpoint> {
        let bytes: Option<Vec<u8>> = self.one("SELECT checkpoint FROM checkpoints WHERE run = ?", [run])?;
        self.open_record(&bytes.unwrap_or_default())
    }

    /// The test file that came with a run.
    pub fn test(&self, run: u32) -> Result<Option<Vec<u8>>> {
        self.one("SELECT file FROM tests WHERE run = ?", [run])
    }

    /// Where a run's model is once the run is over.
    pub fn model_path(&self, run: u32) -> PathBuf {
        self.folder.path().join("runs").join(run.to_string()).join("model.safetensors")
    }
}

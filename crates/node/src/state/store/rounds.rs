//! Commits, and what each round leaves behind.

use anyhow::{Context, Result};
use protocol::{
    Study,
    manifest::Ending,
    node::{Checkpoint, Report, RoundReport},
    stored::Stored,
    value::Value,
};
use rusqlite::{Connection, Row};
use serde_json::Value as Json;

use super::{Line, NOW, PAGE, Store, log, runs::has_sum};
use crate::files::{self, Readers};

/// The most bytes of past models or sums that a run keeps. The oldest go first, and metrics always stay.
pub const RESULTS_LIMIT: usize = 1 << 30;

impl Store {
    /// Stores a checkpoint with the attempts that led to it, all or nothing.
    pub fn commit(&self, study: &Study, checkpoint: &Checkpoint, attempts: &[RoundReport]) -> Result<()> {
        let run = checkpoint.run;
        let advanced = attempts.last().is_some_and(|attempt| attempt.done);
        let wanted = advanced || checkpoint.ending.is_some();
        let model = wanted.then(|| checkpoint.model_file(study)).flatten().transpose()?;
        // The file goes first, so that a run that is stored as finished has it.
        if let (Some(model), Some(_)) = (&model, checkpoint.ending) {
            let path = self.model_path(run);
            files::make_folder(path.parent().unwrap_or(&path))?;
            files::write_durably(&path, model, Readers::Usual)?;
        }
        let begun = checkpoint.attempts > 0 || checkpoint.ending != Some(Ending::Stopped);
        self.write(|db| {
            save(db, checkpoint)?;
            db.execute("DELETE FROM globals WHERE run = ? AND serial <= ?", (run, checkpoint.serial as i64))?;
            db.execute(
                &format!(
                    "UPDATE runs SET status = 'running', rounds_done = ?1, epsilon = ?2,
                         starting_at = coalesce(starting_at, iif(?3, {NOW}, NULL)),
                         running_at = coalesce(running_at, iif(?3, {NOW}, NULL)) WHERE id = ?4"
                ),
                (checkpoint.rounds, checkpoint.epsilon(study), begun, run),
            )?;
            attempts.iter().try_for_each(|attempt| add_attempt(db, run, study, attempt))?;
            if advanced {
                let sum = checkpoint.globals.get("sum").filter(|_| has_sum(study)).map(Value::to_stored);
                add_results(db, (run, checkpoint.rounds), model, sum, RESULTS_LIMIT)?;
            }
            checkpoint.report(study).map_or(Ok(()), |end| finish(db, checkpoint, &Line::of(run, study, &end)))
        })
    }

    /// A page of the events of the attempts after `seq`, each with its own `seq`.
    pub fn attempts(&self, run: u32, seq: u32) -> Result<Vec<Json>> {
        let query =
            "SELECT json_set(event, '$.seq', seq) FROM rounds WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?";
        self.all(query, (run, seq, PAGE), |row| row.get(0))
    }

    /// How many of a run's attempts failed, and the totals of some fields of their events, given as JSON paths.
    pub fn totals<const N: usize>(&self, run: u32, paths: [&'static str; N]) -> Result<(f64, Vec<f64>)> {
        let columns = paths.map(|path| format!(", total(event ->> '{path}')")).concat();
        let query = format!("SELECT total(NOT done){columns} FROM rounds WHERE run = ?");
        let read =
            |row: &Row<'_>| Ok((row.get(0)?, (1..=N).map(|at| row.get(at)).collect::<Result<_, _>>()?));
        Ok(self.all(&query, [run], read)?.pop().unwrap_or_default())
    }

    /// The event of a round that is done.
    pub fn round(&self, run: u32, round: u32) -> Result<Option<Json>> {
        self.one("SELECT event FROM rounds WHERE run = ? AND round = ? AND done", (run, round))
    }

    /// A vector study's sum in a round, if it is still kept.
    pub fn sum(&self, run: u32, round: u32) -> Result<Option<Value>> {
        let query = "SELECT sum FROM results WHERE run = ? AND round = ? AND sum IS NOT NULL";
        self.one::<Vec<u8>>(query, (run, round))?.map(|bytes| self.open_record(&bytes)).transpose()
    }

    /// The model after a round if it is still kept, or as it stands, as a safetensors file.
    pub fn model(&self, run: u32, round: Option<u32>) -> Result<Option<Vec<u8>>> {
        let Some(round) = round else {
            let (study, checkpoint) = self.load(run)?;
            return checkpoint.model_file(&study).transpose().context("cannot write the model");
        };
        self.one("SELECT model FROM results WHERE run = ? AND round = ? AND model IS NOT NULL", (run, round))
    }
}

pub(super) fn save(db: &Connection, checkpoint: &Checkpoint) -> Result<()> {
    Ok(db
        .execute("REPLACE INTO checkpoints VALUES (?, ?)", (checkpoint.run, checkpoint.to_stored()))
        .map(drop)?)
}

fn add_attempt(db: &Connection, run: u32, study: &Study, attempt: &RoundReport) -> Result<()> {
    let line = Line::of(run, study, &Report::Round(attempt.clone()));
    db.execute(
        "INSERT INTO rounds SELECT ?1, coalesce(max(seq), 0) + 1, ?2, ?3, ?4 FROM rounds WHERE run = ?1",
        (run, attempt.round, attempt.done, &line.event),
    )?;
    log::append(db, run, &line)
}

pub(super) fn add_results(
    db: &Connection,
    (run, round): (u32, u32),
    model: Option<Vec<u8>>,
    sum: Option<Vec<u8>>,
    limit: usize,
) -> Result<()> {
    // Every round of a run leaves about as much as any other.
    let size: usize = model.iter().chain(&sum).map(Vec::len).sum();
    let Some(kept) = limit.checked_div(size) else { return Ok(()) };
    let dropped = i64::from(round) - kept.max(1) as i64;
    db.execute("DELETE FROM results WHERE run = ? AND round <= ?", (run, dropped))?;
    db.execute("INSERT INTO results VALUES (?, ?, ?, ?)", (run, round, model, sum))?;
    Ok(())
}

fn finish(db: &Connection, checkpoint: &Checkpoint, end: &Line) -> Result<()> {
    let sub_status = end.event.as_ref().and_then(|event| event["status"].as_str());
    let details = match (checkpoint.details.as_str(), checkpoint.ending) {
        ("", Some(ending)) => ending.words(),
        (details, _) => details,
    };
    db.execute(
        &format!(
            "UPDATE runs SET status = 'finished', sub_status = ?, details = ?, finished_at = {NOW} WHERE id = ?"
        ),
        (sub_status, details, checkpoint.run),
    )?;
    db.execute("DELETE FROM tests WHERE run = ?", [checkpoint.run])?;
    log::append(db, checkpoint.run, end)
}

//! What happened in each run, line by line.

use anyhow::Result;
use protocol::{Study, node::Report};
use rusqlite::Connection;
use serde::Serialize;
use serde_json::Value as Json;

use super::{NOW, PAGE, Store};
use crate::report;

/// The most lines that a run keeps. Anybody who reaches the node can cause one, by being turned away.
const LINE_LIMIT: u32 = 100_000;

/// One happening, for a person and for a program. It may concern only one of them.
#[derive(Serialize)]
pub struct Line {
    pub text: Option<String>,
    pub event: Option<Json>,
}

/// A line as it was stored.
#[derive(Serialize)]
pub struct Logged {
    pub seq: u32,
    pub time: String,
    #[serde(flatten)]
    pub line: Line,
}

impl Line {
    pub fn of(run: u32, study: &Study, report: &Report) -> Self {
        let event = report::Event::of(run, report).and_then(|event| serde_json::to_value(event).ok());
        Self { text: report::words_of(study, report), event }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_none() && self.event.is_none()
    }

    pub fn words(text: String) -> Self {
        Self { text: Some(text), event: None }
    }
}

impl Store {
    /// Adds lines to the log of a run, and notes its company and what it waits for.
    pub fn note(&self, run: u32, lines: &[Line], volunteers: usize, details: &str) -> Result<()> {
        self.write(|db| {
            let change = "UPDATE runs SET volunteers = ?, details = ? WHERE id = ? AND status != 'finished'";
            db.execute(change, (volunteers as u32, details, run))?;
            lines.iter().filter(|line| !line.is_empty()).try_for_each(|line| append(db, run, line))
        })
    }

    /// The event that has a run's latest scores: that of its end, or of its last round.
    pub fn latest_scores(&self, run: u32) -> Result<Json> {
        let query = "SELECT event FROM log WHERE run = ? AND event ->> 'event' IN ('round', 'finished')
                     ORDER BY seq DESC LIMIT 1";
        Ok(self.one(query, [run])?.unwrap_or_default())
    }

    /// A page of the lines after `seq`.
    pub fn log(&self, run: u32, seq: u32) -> Result<Vec<Logged>> {
        let query = "SELECT seq, time, text, event FROM log WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?";
        self.all(query, (run, seq, PAGE), |row| {
            let (seq, time, text, event) = row.try_into()?;
            Ok(Logged { seq, time, line: Line { text, event } })
        })
    }
}

pub(super) fn append(db: &Connection, run: u32, line: &Line) -> Result<()> {
    let insert = format!(
        "INSERT INTO log SELECT ?1, coalesce(max(seq), 0) + 1, {NOW}, ?2, ?3 FROM log WHERE run = ?1 RETURNING seq"
    );
    let seq: u32 = db.query_one(&insert, (run, &line.text, &line.event), |row| row.get(0))?;
    db.execute("DELETE FROM log WHERE run = ? AND seq <= ?", (run, seq.saturating_sub(LINE_LIMIT)))?;
    Ok(())
}

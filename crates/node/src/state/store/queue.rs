//! Which run the node holds next, and what the organiser has asked of it.

use anyhow::{Error, Result, bail};
use protocol::{
    Bundle, Study,
    manifest::{Ending, Task},
    node::Checkpoint,
    statistics::Statistics,
    tasks::Tasks,
};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Line, NOW, Run, Status, Store, log, rounds::save, runs::Facts};
use crate::system;

/// The sub-status of a pending run that will have its turn.
pub(super) const QUEUED: &str = "queued";
/// That of one that waits until its study is served again.
const SET_ASIDE: &str = "set_aside";

/// How a run came to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The node was started with its study.
    Served,
    /// By `tabswarm run`, or through the API.
    Submitted,
    Simulated,
}

/// A run that has no id yet.
pub struct NewRun {
    pub bundle: Bundle,
    pub overrides: Vec<String>,
    /// Where it starts from. The store gives it its number.
    pub checkpoint: Checkpoint,
    /// A file to measure the model on.
    pub test: Option<Vec<u8>>,
}

impl NewRun {
    /// A run of a bundle, from random weights.
    pub fn new(bundle: Bundle, overrides: Vec<String>) -> Result<Self> {
        let checkpoint = bundle.checkpoint(1, &mut system::secrets()?).map_err(Error::msg)?;
        Ok(Self { bundle, overrides, checkpoint, test: None })
    }

    /// Whether a node with these tasks can hold it.
    pub fn check_tasks(&self, tasks: &Tasks) -> Result<()> {
        match self.bundle.study.lacking(tasks) {
            Some(task) => bail!("the study runs `{task}` on the root, and this program has no such task"),
            None => Ok(()),
        }
    }
}

/// What the organiser has asked of a run so far.
#[derive(Clone, Copy, Default)]
pub struct Orders {
    pub rounds: u32,
    /// The serial of the last global that was set.
    pub serial: u64,
    pub start: bool,
    pub stop: bool,
}

impl Store {
    /// Adds a run to the queue, and gives its id.
    pub fn add_run(&self, run: NewRun, origin: Origin) -> Result<u32> {
        self.write(|db| add(db, run, origin))
    }

    /// Puts a study first, for a node that was started with it, and gives its run.
    ///
    /// An unfinished run of the study is resumed. Runs that earlier starts asked for are set aside, since the
    /// organiser has moved on from them. Submitted runs keep their turn behind it.
    ///
    /// The same command again, after its run is over and another has begun, is a restart: it changes nothing.
    pub fn serve(&self, new: NewRun) -> Result<Option<u32>> {
        self.write(|db| {
            let (runs, hash) = (self.runs()?, hex::encode(new.bundle.study.hash()));
            let unfinished = || runs.iter().filter(|run| run.status != Status::Finished);
            let last_served = runs.iter().rfind(|run| run.origin == Origin::Served);
            let again = last_served.is_some_and(|run| run.study == hash && run.status == Status::Finished);
            if again && unfinished().any(|run| run.status.is_under_way()) {
                return Ok(None);
            }
            let own = unfinished().filter(|run| run.study == hash && run.origin != Origin::Simulated);
            let first = match own.min_by_key(|run| !run.status.is_under_way()) {
                Some(run) if run.running_at.is_some() || run.origin != Origin::Served => run.id,
                // It has not begun, so this start's model stands.
                Some(run) => save(db, &Checkpoint { run: run.id, ..new.checkpoint }).map(|()| run.id)?,
                None => add(db, new, Origin::Served)?,
            };
            for run in unfinished().filter(|run| run.id != first && run.sub_status != SET_ASIDE) {
                match run.origin {
                    Origin::Served => {
                        set_aside(db, run.id, &format!("Run {first} was served in its place."))?
                    }
                    _ => make_pending(db, run.id, QUEUED, "")?,
                }
            }
            take_up(db, first)?;
            Ok(Some(first))
        })
    }

    /// The run that is under way, or else the oldest in the queue.
    pub fn next_run(&self) -> Result<Option<u32>> {
        let query =
            "SELECT id FROM runs WHERE status != 'finished' AND sub_status != ? AND origin != 'simulated'
                     ORDER BY status = 'pending', id LIMIT 1";
        self.one(query, [SET_ASIDE])
    }

    /// Notes that the node now holds a run, which as yet has no volunteers.
    pub fn take_up(&self, run: u32) -> Result<()> {
        self.write(|db| take_up(db, run))
    }

    /// Takes a run out of the queue, with all that it has done.
    pub fn set_aside(&self, run: u32, why: &str) -> Result<()> {
        self.write(|db| set_aside(db, run, why))
    }

    /// The last statistics that were summed for this study's schema. Volunteers deal them only once.
    pub fn earlier_statistics(&self, study: &Study) -> Result<Option<Statistics>> {
        let real = |run: &&Run| run.running_at.is_some() && run.origin != Origin::Simulated;
        let runs = if study.graph().has(Task::Statistics) { self.runs()? } else { Vec::new() };
        Ok(runs.iter().rev().filter(real).find_map(|run| {
            self.study(run.id).ok().filter(|earlier| earlier.schema() == study.schema())?;
            self.checkpoint(run.id).ok()?.statistics.filter(|statistics| statistics.volunteers > 0)
        }))
    }

    pub fn orders(&self, run: u32) -> Result<Orders> {
        let query = "SELECT rounds_started, serial, start, stop FROM runs WHERE id = ?";
        let orders = self.all(query, [run], |row| {
            let (rounds, serial, start, stop): (_, i64, _, _) = row.try_into()?;
            Ok(Orders { rounds, serial: serial as u64, start, stop })
        })?;
        Ok(orders.first().copied().unwrap_or_default())
    }

    /// Lets a controller's run do one more round, and gives that round's number.
    pub fn order_round(&self, run: u32) -> Result<u32> {
        let change =
            "UPDATE runs SET rounds_started = rounds_started + 1 WHERE id = ? RETURNING rounds_started";
        self.write(|db| Ok(db.query_one(change, [run], |row| row.get(0))?))
    }

    pub fn order_start(&self, run: u32) -> Result<()> {
        self.write(|db| Ok(db.execute("UPDATE runs SET start = 1 WHERE id = ?", [run]).map(drop)?))
    }

    pub fn order_stop(&self, run: u32) -> Result<()> {
        self.write(|db| Ok(db.execute("UPDATE runs SET stop = 1 WHERE id = ?", [run]).map(drop)?))
    }

    /// Ends the runs that are to stop, but for the one that a machine holds. The caller occupies the folder.
    pub fn stop_waiting_runs(&self, held: Option<u32>) -> Result<Vec<u32>> {
        let query = "SELECT id FROM runs WHERE status != 'finished' AND stop AND id IS NOT ?";
        let runs = self.all(query, [held], |row| row.get(0))?;
        for &run in &runs {
            let (study, checkpoint) = self.load(run)?;
            self.commit(&study, &Checkpoint { ending: Some(Ending::Stopped), ..checkpoint }, &[])?;
        }
        Ok(runs)
    }
}

fn add(db: &Connection, new: NewRun, origin: Origin) -> Result<u32> {
    let NewRun { bundle: Bundle { study, files }, overrides, checkpoint, test } = new;
    let (hash, facts) = (hex::encode(study.hash()), serde_json::to_value(Facts::of(&study)?)?);
    db.execute("INSERT OR IGNORE INTO bundles VALUES (?, ?, ?)", (&hash, facts, study.text()))?;
    for (name, content) in &files {
        db.execute("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", (&hash, name, &content[..]))?;
    }
    let run = db.query_one(
        &format!(
            "INSERT INTO runs (bundle, overrides, origin, status, sub_status, pending_at)
             VALUES (?, ?, ?, 'pending', ?, {NOW}) RETURNING id"
        ),
        params![hash, json!(overrides), json!(origin).as_str(), QUEUED],
        |row| row.get(0),
    )?;
    save(db, &Checkpoint { run, ..checkpoint })?;
    if let Some(test) = test {
        db.execute("INSERT INTO tests VALUES (?, ?)", (run, test))?;
    }
    Ok(run)
}

fn take_up(db: &Connection, run: u32) -> Result<()> {
    let change = format!(
        "UPDATE runs SET status = iif(running_at IS NULL, 'starting', 'running'), sub_status = '', details = '',
                         volunteers = 0, starting_at = coalesce(starting_at, {NOW}) WHERE id = ?"
    );
    Ok(db.execute(&change, [run]).map(drop)?)
}

fn set_aside(db: &Connection, run: u32, why: &str) -> Result<()> {
    let details = format!("{why} Serving its study again resumes it.");
    make_pending(db, run, SET_ASIDE, &details)?;
    log::append(db, run, &Line::words(format!("Set aside. {details}")))
}

fn make_pending(db: &Connection, run: u32, sub_status: &str, details: &str) -> Result<()> {
    let change =
        "UPDATE runs SET status = 'pending', sub_status = ?, details = ?, volunteers = 0 WHERE id = ?";
    Ok(db.execute(change, (sub_status, details, run)).map(drop)?)
}

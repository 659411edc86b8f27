//! The run that the node has in hand.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use data::Dataset;
use protocol::{
    Study,
    manifest::Ending,
    node::{Checkpoint, Input, Opening, Options},
};
use tokio::time::Instant;

use super::Manner;
use crate::{
    console::{Console, count},
    files,
    report::{self, Reporter},
    state::{Line, Orders, Store},
    turn::Logins,
};

/// How long volunteers have to fetch the final model before the node exits or goes on to the next run, beside
/// the time that the model takes at a quarter of a megabyte a second.
const LAST_CALL: Duration = Duration::from_secs(15);

pub struct Held {
    pub run: u32,
    pub study: Study,
    pub test: Option<Dataset>,
    pub reporter: Reporter,
    pub start_after_tab: Option<Duration>,
    /// What is not in the log yet.
    pub lines: Vec<Line>,
    pub ending: Option<Ending>,
    /// When the node may move on, once the run is over.
    pub free_at: Option<Instant>,
    /// The orders that the machine has had.
    told: Orders,
    logins: Option<Logins>,
}

impl Held {
    /// Makes a stored run ready, and gives the input that starts or resumes it.
    pub fn open(
        store: &Store,
        (study, mut checkpoint): (Study, Checkpoint),
        manner: &Manner,
        console: Console,
    ) -> Result<(Self, Input)> {
        let (run, keys) = (checkpoint.run, study.keys());
        if checkpoint.attempts == 0 {
            checkpoint.statistics = store.earlier_statistics(&study)?.or(checkpoint.statistics);
        }
        let test = match store.test(run)? {
            Some(file) => Some(files::schema_of(&study)?.read(&file).context("the run's test file")?),
            None => manner.test.clone().filter(|test| Some(test.schema()) == study.schema()),
        };
        let slices = manner.slices.as_ref().filter(|(schema, _)| Some(schema) == study.schema());
        let served = manner.served.filter(|served| served.run == run);
        let soonest = Some(keys.start.volunteers.unwrap_or(keys.cohort.min));
        let options = Options {
            start_at: served.map_or(soonest, |served| served.start_at),
            pace: manner.pace,
            slices: slices.map_or(0, |(_, slices)| slices.len() as u32),
            tested: test.is_some(),
        };
        let start_after_tab = served.and_then(|served| served.start_after_tab);
        let mut reporter =
            Reporter::new(console, &study, run, study.graph().has_model().then(|| store.model_path(run)));
        (reporter.attended, reporter.awaits_tab) = (manner.attended, start_after_tab.is_some());

        store.take_up(run)?;
        let words = match checkpoint.attempts {
            0 => format!("Run {run} is open to volunteers."),
            _ => format!("Run {run} resumes after {}.", count(checkpoint.rounds, "round")),
        };
        let held = Self {
            run,
            study: study.clone(),
            test,
            reporter,
            start_after_tab,
            lines: vec![Line::words(words)],
            ending: None,
            free_at: None,
            told: Orders { serial: checkpoint.serial, ..Orders::default() },
            logins: Logins::of(&study)?,
        };
        held.describe(&checkpoint, store, console);
        Ok((held, Input::Open(Box::new(Opening { study, checkpoint, options }))))
    }

    fn describe(&self, checkpoint: &Checkpoint, store: &Store, console: Console) {
        report::describe(&self.study, console);
        let progress = match checkpoint.attempts {
            0 => String::new(),
            _ => format!(", resumed after {}", count(checkpoint.rounds, "round")),
        };
        console.say(format!(
            "  Run       {}{progress}, kept in {}",
            self.run,
            store.folder().path().display()
        ));
        let unscored = self.study.budget().is_some() || self.study.keys().train.holdout == 0.0;
        match &self.test {
            _ if self.study.architecture().is_none() => {}
            Some(test) => console.say(format!("  Score     on {}", count(test.len(), "test example"))),
            None if unscored => console.say("  Score     not measured; give --test FILE to see it"),
            None => {
                console.say("  Score     on the volunteers' held-out examples, before each round's training")
            }
        }
        console.say("");
    }

    /// What the organiser has asked for since the last call.
    pub fn new_orders(&mut self, store: &Store) -> Result<Vec<Input>> {
        let (mut orders, told) = (store.orders(self.run)?, self.told);
        let login = self.logins.as_mut().and_then(|logins| logins.renew(SystemTime::now()));
        let mut inputs = Vec::from_iter(login.map(Input::Turn));
        // Globals are read later and told sooner than rounds, so a round has all that were set before it.
        if orders.serial > told.serial {
            for (serial, tag, value) in store.globals_after(self.run, told.serial)? {
                orders.serial = orders.serial.max(serial);
                inputs.push(Input::Global { serial, tag, value });
            }
        }
        inputs.extend((orders.stop && !told.stop).then_some(Input::Stop));
        inputs.extend((orders.start && !told.start).then_some(Input::Start));
        inputs.extend((orders.rounds > told.rounds).then_some(Input::Rounds(orders.rounds)));
        self.told = orders;
        Ok(inputs)
    }

    pub fn end(&mut self, ending: Ending) {
        let fetching = LAST_CALL + Duration::from_micros(16 * self.study.length() as u64);
        (self.ending, self.free_at) = (Some(ending), Some(Instant::now() + fetching));
    }

    /// Whether the run is over, and its volunteers have had their time to fetch the model.
    pub fn is_free(&self) -> bool {
        self.free_at.is_some_and(|at| at <= Instant::now())
    }
}

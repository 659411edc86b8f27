//! What the machine needs of its host while it runs, and the passage from one run to the next.

use std::{num::NonZero, pin::pin, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result};
use futures::{StreamExt, channel::mpsc, stream};
use protocol::{
    manifest::Ending,
    node::{Input, Job, Opening, Output, Report},
};
use tokio::{
    sync::{Notify, Semaphore, watch},
    task::{JoinSet, block_in_place, spawn_blocking},
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use super::{Live, Manner, Remote, held::Held};
use crate::{
    console::{self, Console},
    state::{Folder, Invites, Line, Origin, Store},
    system,
    turn::Logins,
};

/// How often the store is searched for what commands in other processes have asked.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// The most outputs whose lines share one write, as when a class joins at once.
const BATCH: usize = 256;
const UNSTORED: &str = "the node has stopped, because it could not store its run. Every round that was \
                        reported is stored. Make room, and start it again with the same --state to resume";

pub struct Duties {
    manner: Manner,
    console: Console,
    folder: Folder,
    store: Store,
    held: Option<Held>,
    /// Whether the machine has yet to report an ending that is only repeated.
    repeating: bool,
    inputs: mpsc::UnboundedSender<Input>,
    live: watch::Sender<Live>,
    ordered: Arc<Notify>,
    cores: Arc<Semaphore>,
    /// The held run's jobs and timers, each of which ends in a word for the machine.
    tasks: JoinSet<Result<Input>>,
}

impl Duties {
    pub fn new(
        manner: Manner,
        console: Console,
        folder: Folder,
        store: Store,
        inputs: mpsc::UnboundedSender<Input>,
    ) -> Self {
        let cores = Arc::new(Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get)));
        let (held, live, ordered, tasks) = Default::default();
        Self { manner, console, folder, store, held, repeating: false, inputs, live, ordered, cores, tasks }
    }

    pub fn remote(&self) -> Remote {
        Remote { live: self.live.subscribe(), ordered: self.ordered.clone(), inputs: self.inputs.clone() }
    }

    pub fn held(&self) -> Option<&Held> {
        self.held.as_ref()
    }

    /// Shows the links, and what to do with a node that has no run.
    pub fn greet(&self, links: &[String]) {
        links.iter().for_each(|line| self.console.say(line));
        self.console.say("");
        if self.held.is_none() {
            let place = self.folder.path().display();
            self.console
                .say(format!("Waiting for a run. Submit one with: tabswarm run STUDY --state {place}"));
        }
    }

    pub async fn attend(&mut self, outputs: mpsc::UnboundedReceiver<Output>, invites: Invites) -> Result<()> {
        let mut outputs = outputs.ready_chunks(BATCH);
        let mut changes = pin!(self.folder.watch_invites(invites));
        let mut typed = stream::iter(self.manner.attended.then(system::typed_lines)).flatten();
        let (ordered, mut looks) = (self.ordered.clone(), interval(LOOK_INTERVAL));
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !(self.held.as_ref().is_some_and(Held::is_free) && self.closes()?) {
            tokio::select! {
                Some(outputs) = outputs.next() => block_in_place(|| self.carry_out(outputs)).context(UNSTORED)?,
                Some(input) = self.tasks.join_next() => self.tell(input??),
                Some(invites) = changes.next() => self.admit(&invites),
                Some(_) = typed.next() => self.tell(Input::Start),
                () = ordered.notified() => block_in_place(|| self.follow_orders())?,
                _ = looks.tick() => block_in_place(|| self.follow_orders())?,
            }
        }
        Ok(())
    }

    /// Whether the process ends with the run that is over. One that was started for a run that went wrong
    /// does, so that its exit status says so, unless it has more to do.
    fn closes(&self) -> Result<bool> {
        let Some(held) = &self.held else { return Ok(false) };
        let served = self.manner.served.is_some_and(|served| served.run == held.run);
        let wrong = matches!(held.ending, Some(Ending::Diverged | Ending::Failed));
        Ok(self.manner.once || served && wrong && self.store.next_run()?.is_none())
    }

    /// If the network has stopped, [`Host::hold`](super::Host::hold) hears why.
    fn tell(&self, input: Input) {
        let _ = self.inputs.unbounded_send(input);
    }

    pub fn admit(&self, invites: &Invites) {
        self.tell(Input::Admissions([invites.admissions(), self.manner.guests.clone()].concat()));
    }

    /// Does what the store asks for: stops runs, takes up the next, and passes orders on to the machine.
    pub fn follow_orders(&mut self) -> Result<()> {
        for run in self.store.stop_waiting_runs(self.held.as_ref().map(|held| held.run))? {
            self.console.say(format!("Run {run} was stopped while it waited."));
            self.live.send_modify(|_| ());
        }
        if self.held.as_ref().is_none_or(|held| held.is_free() && !self.manner.once)
            && !self.repeating
            && let Some(run) = self.store.next_run()?
        {
            self.open(run)?;
        }
        if let Some(held) = self.held.as_mut().filter(|held| held.ending.is_none()) {
            held.new_orders(&self.store)?.into_iter().for_each(|input| self.tell(input));
        }
        Ok(())
    }

    /// With no run to hold, announces the end of the last one again. Its volunteers may not have heard of it.
    pub fn repeat_ending(&mut self) -> Result<()> {
        let last = self
            .store
            .runs()?
            .into_iter()
            .rfind(|run| run.running_at.is_some() && run.origin != Origin::Simulated);
        let Some(last) = last.filter(|_| self.held.is_none()) else { return Ok(()) };
        let (study, checkpoint) = self.store.load(last.id)?;
        if checkpoint.ending.is_some() {
            self.repeating = true;
            self.tell(Input::Open(Box::new(Opening { study, checkpoint, options: Default::default() })));
        }
        Ok(())
    }

    fn open(&mut self, run: u32) -> Result<()> {
        let (study, checkpoint) = self.store.load(run)?;
        // Another program may have the task or the TURN secret, so the run is not lost.
        let lacking = study.lacking(&self.manner.tasks);
        let lacking = lacking.map(|task| format!("This node's program has no task `{task}`."));
        let secretless = Logins::of(&study).err().map(|why| format!("It cannot start: {why}."));
        if let Some(why) = lacking.or(secretless) {
            console::note(format!("warning: run {run} is set aside. {why}"));
            return self.store.set_aside(run, &why);
        }
        if self.held.is_some() {
            self.console.say("");
        }
        let live = Live::of(run, &study);
        let (held, opening) = Held::open(&self.store, (study, checkpoint), &self.manner, self.console)?;
        (self.held, self.tasks) = (Some(held), JoinSet::new());
        self.live.send_replace(live);
        self.tell(opening);
        self.write_log()
    }

    fn carry_out(&mut self, outputs: Vec<Output>) -> Result<()> {
        for output in outputs {
            match output {
                Output::Work(job) => self.work(job),
                Output::Commit(commit) => {
                    self.write_log()?;
                    let held = self.held.as_ref().context("a commit came for no run")?;
                    self.store.commit(&held.study, &commit.checkpoint, commit.round.as_slice())?;
                    self.tell(Input::Committed);
                }
                Output::Claimed { invite, peer } => self.folder.update_invites(|invites| {
                    invites.holding(invite).into_iter().for_each(|entry| entry.claimed_by = Some(peer));
                    Ok(())
                })?,
                Output::Report(report) => self.report(&report)?,
                Output::Deserted => {
                    if let Some(held) = self.held.as_mut().filter(|held| held.ending.is_some()) {
                        held.free_at = Some(Instant::now());
                    }
                }
            }
        }
        self.write_log()?;
        self.live.send_modify(|_| ());
        Ok(())
    }

    fn write_log(&mut self) -> Result<()> {
        let Some(held) = self.held.as_mut().filter(|held| !held.lines.is_empty()) else { return Ok(()) };
        let (volunteers, waiting) = {
            let live = self.live.borrow();
            (live.volunteers.len(), live.waiting.clone().unwrap_or_default())
        };
        self.store.note(held.run, &std::mem::take(&mut held.lines), volunteers, &waiting)
    }

    fn work(&mut self, job: Job) {
        let test = self.held.as_ref().and_then(|held| held.test.clone());
        let (cores, tasks) = (self.cores.clone(), self.manner.tasks.clone());
        self.tasks.spawn(async move {
            let _core = cores.acquire().await?;
            Ok(Input::Done(spawn_blocking(move || job.run(test.as_ref(), &tasks)).await?))
        });
    }

    fn report(&mut self, report: &Report) -> Result<()> {
        self.repeating &= !matches!(report, Report::Finished { .. });
        let Some(held) = &mut self.held else { return Ok(()) };
        held.reporter.report(report);
        let waited = self.live.borrow().waiting.is_some();
        self.live.send_modify(|live| live.follow(&held.study, report));
        // Rounds and the end are logged with their commits, and nothing follows the end.
        if held.ending.is_none() && !matches!(report, Report::Round(_) | Report::Finished { .. }) {
            let line = Line::of(held.run, &held.study, report);
            // An empty line is not stored, but has the run's details brought up to date.
            if !line.is_empty() || waited != self.live.borrow().waiting.is_some() {
                held.lines.push(line);
            }
        }
        match report {
            Report::Joined { who, .. } if who.tab => {
                if let Some(delay) = held.start_after_tab.take() {
                    self.tasks.spawn(async move {
                        sleep(delay).await;
                        Ok(Input::Start)
                    });
                }
            }
            Report::Finished { ending, .. } => {
                held.end(*ending);
                if !self.closes()? && self.store.next_run()?.is_none() {
                    self.console
                        .say("The link stays good for the next `tabswarm run`. Press Ctrl-C to stop.");
                }
            }
            _ => {}
        }
        Ok(())
    }
}

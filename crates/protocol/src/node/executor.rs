//! Walks the study's graph: runs the node's own tasks, stores the run, and hands the rest to the volunteers.

use super::{
    Commit, Job, Node, Output,
    cohorts::Cohorts,
    jobs::{self, Apply, Done, RootCall},
    parts::Parts,
    report::{Report, RoundReport},
};
use crate::{
    Millis,
    graph::{MODEL, Mode, Root, Vertex, Work},
    manifest::{Ending, Task},
    tasks::{Call, Instruction, Reply},
    value::{GLOBALS_LIMIT, Scalar, TAG_LIMIT, Value},
};

const SURVEYED_A_MILLISECOND: usize = 100;

pub enum Stage {
    /// Before this process's first task.
    Lobby,
    /// The checkpoint is being stored. The report is of the attempt that led to it.
    Committing(Option<RoundReport>),
    Committed(Option<RoundReport>),
    /// Volunteers work, and check in.
    Gathering,
    Summing(Box<Cohorts>),
    Scattering(Parts),
    /// A task of the node is running.
    Working,
    /// The controller has yet to allow the round.
    Awaiting,
    Finished,
}

impl Node {
    /// The task that the run has come to.
    pub(super) fn task(&self) -> Option<&Vertex> {
        self.study.graph().tasks().get(self.checkpoint.step)
    }

    fn work(&self) -> Option<Work> {
        self.task().map(|task| task.work)
    }

    /// Moves the run on as far as it can go.
    pub(super) fn advance(&mut self) {
        self.survey_owed = false;
        if let Stage::Committed(report) = &mut self.stage {
            let report = report.take();
            self.tell_counted();
            report.into_iter().for_each(|report| self.report(Report::Round(report)));
            match self.work() {
                _ if self.checkpoint.ending.is_some() => self.finish(),
                _ if self.stop_asked => self.stage = Stage::Working,
                _ if self.commits_again => self.commit(None),
                Some(Work::Volunteers(task)) => self.announce(task),
                _ => self.proceed(),
            }
        }
        match &self.stage {
            Stage::Committing(_) | Stage::Finished => {}
            _ if self.stop_asked => self.end(Ending::Stopped, String::new(), None),
            Stage::Lobby if self.reason_to_wait().is_none() => {
                self.started = true;
                self.commit(None);
            }
            Stage::Awaiting => self.proceed(),
            Stage::Gathering | Stage::Summing(_) | Stage::Scattering(_) if self.now < self.survey_at => {
                self.survey_owed = true;
            }
            Stage::Gathering | Stage::Summing(_) | Stage::Scattering(_) => self.survey(),
            _ => {}
        }
    }

    /// Looks over everybody's progress. The more there are, the more seldom, so that the cost stays linear.
    fn survey(&mut self) {
        self.survey_at = self.now + (self.members.all.len() / SURVEYED_A_MILLISECOND) as Millis;
        match &self.stage {
            Stage::Gathering => self.gather(),
            Stage::Summing(_) => self.sum(),
            Stage::Scattering(_) => self.scatter(),
            _ => {}
        }
    }

    /// The task is done, or is given up.
    pub(super) fn next_task(&mut self) {
        self.checkpoint.step += 1;
        self.proceed();
    }

    fn proceed(&mut self) {
        match self.work() {
            Some(Work::Root(Root::Aggregate)) => self.aggregate(),
            Some(Work::Root(Root::Schedule)) => self.schedule(),
            // Sums are stored before anything that takes time, since they cannot be taken again.
            Some(Work::Root(_)) if !self.unstored.is_empty() => self.commit(None),
            Some(Work::Root(Root::Controller)) if self.allowed > self.checkpoint.rounds => {
                self.take_globals();
                self.next_task();
            }
            Some(Work::Root(Root::Controller)) => self.stage = Stage::Awaiting,
            Some(Work::Root(Root::Other)) => self.call(),
            _ => self.commit(None),
        }
    }

    /// Stores the run, and if the volunteers are next, the number of their attempt. Storing that number first
    /// means that no restart announces two models under one.
    pub(super) fn commit(&mut self, mut report: Option<RoundReport>) {
        if let Some(report) = &mut report {
            report.epsilon = self.checkpoint.epsilon(&self.study);
            report.duration = self.round_started.take().map_or(0, |started| self.now - started);
            report.phases.applying = report.duration.saturating_sub(report.phases.total());
            report.bytes = std::mem::take(&mut self.bytes);
        }
        // What the organiser has set must not be stored as the result of the round that is just done.
        let begins = self.checkpoint.step <= self.study.graph().round().start && !self.changes.is_empty();
        self.commits_again = begins && report.as_ref().is_some_and(|report| report.done);
        if begins && !self.commits_again {
            self.take_globals();
        }
        while self.is_needless() {
            self.checkpoint.step += 1;
        }
        let (work, checkpoint) = (self.work(), &mut self.checkpoint);
        let spent = self.study.budget().is_some_and(|budget| checkpoint.attempts >= budget.rounds);
        match work {
            _ if checkpoint.ending.is_some() || self.commits_again => {}
            None => checkpoint.ending = Some(checkpoint.progress.ending()),
            Some(Work::Volunteers(_) | Work::Root(Root::Controller)) if spent => {
                checkpoint.ending = Some(Ending::BudgetSpent);
            }
            Some(Work::Volunteers(_)) => checkpoint.attempts += 1,
            Some(Work::Root(_)) => {}
        }
        checkpoint.remember_counted(&self.unstored);
        self.out
            .host(Output::Commit(Box::new(Commit { checkpoint: checkpoint.clone(), round: report.clone() })));
        self.stage = Stage::Committing(report);
    }

    /// Whether the run already has what the task would give.
    fn is_needless(&self) -> bool {
        match self.work() {
            Some(Work::Volunteers(Task::Statistics)) => self.checkpoint.statistics.is_some(),
            Some(Work::Volunteers(Task::Parameters)) => self.checkpoint.has_start,
            _ => false,
        }
    }

    /// Ends the run before its graph does.
    pub(super) fn end(&mut self, ending: Ending, details: String, report: Option<RoundReport>) {
        if ending == Ending::Stopped {
            // The sums of a round that is not stored go nowhere.
            self.unstored.clear();
        }
        (self.checkpoint.ending, self.checkpoint.details) = (Some(ending), details);
        self.commit(report);
    }

    /// Ends the run because of the task that it has come to.
    pub(super) fn fail(&mut self, why: &str, report: Option<RoundReport>) {
        let name = self.task().map_or("", |task| &task.name);
        self.end(Ending::Failed, format!("the task {name:?} {why}"), report);
    }

    /// The scheduler: ends the round, and goes back for another unless a stop rule holds.
    fn schedule(&mut self) {
        let checkpoint = &mut self.checkpoint;
        checkpoint.rounds += 1;
        let report = RoundReport { round: checkpoint.rounds, done: true, ..std::mem::take(&mut self.round) };
        checkpoint.remember_score(report.score);
        checkpoint.metrics = report.metrics.clone();
        checkpoint.progress.note(&self.study.keys().stop, &report);
        let last = checkpoint.progress.has_stopped() || checkpoint.rounds >= self.study.keys().train.rounds;
        checkpoint.step = if last { checkpoint.step + 1 } else { self.study.graph().round().start };
        self.commit(Some(report));
    }

    fn aggregate(&mut self) {
        let apply = Apply {
            study: self.study.clone(),
            run: self.checkpoint.run,
            round: self.checkpoint.rounds + 1,
            model: self.checkpoint.model.clone(),
            memory: self.checkpoint.memory.clone(),
            after_rollback: self.checkpoint.rolled_back,
            volunteers: self.members.joined(),
            before: self.tested,
            statistics: self.checkpoint.statistics(&self.study),
            sums: std::mem::take(&mut self.updates),
        };
        self.start_job(jobs::Task::Apply(Box::new(apply)));
    }

    fn call(&mut self) {
        let Some(task) = self.task() else { return };
        let (graph, checkpoint) = (self.study.graph(), &self.checkpoint);
        let mut call = Call::new(task, Instruction::Task(task.run.clone()), self.round_of(task));
        let counted = task.inputs.keys().find_map(|tag| checkpoint.summed.get(tag));
        call.config.extend(counted.map(|&count| ("counted".to_owned(), Scalar::Int(count as i64))));
        call.inputs = checkpoint.inputs(&self.study, task, Mode::Broadcast);
        if graph.takes_model(task) {
            call.model = checkpoint.model.clone();
        }
        self.start_job(jobs::Task::Call(Box::new(RootCall {
            study: self.study.clone(),
            run: checkpoint.run,
            call,
        })));
    }

    fn start_job(&mut self, task: jobs::Task) {
        self.round_started.get_or_insert(self.now);
        self.out.host(Output::Work(Job(task)));
        self.stage = Stage::Working;
    }

    /// The round that a task is for. Outside the rounds, that is the last one done.
    pub(super) fn round_of(&self, task: &Vertex) -> u32 {
        self.checkpoint.rounds + u32::from(task.phase == crate::graph::Phase::Round)
    }

    pub(super) fn worked(&mut self, done: Done) {
        match (done, &mut self.stage) {
            (Done::Applied { run, model, memory, score, rolled_back }, Stage::Working)
                if run == self.checkpoint.run =>
            {
                (self.round.score, self.round.rolled_back) = (score.or(self.round.score), rolled_back);
                (self.tested, self.checkpoint.model) = (score, model);
                (self.checkpoint.memory, self.checkpoint.rolled_back) = (memory, rolled_back);
                self.next_task();
            }
            (Done::Called { run, reply }, Stage::Working) if run == self.checkpoint.run => {
                match reply.and_then(|reply| self.take_reply(reply)) {
                    Ok(()) => self.next_task(),
                    Err(why) => self.fail(&format!("failed: {why}"), None),
                }
            }
            (done @ (Done::Decided { plan, .. } | Done::Unmasked { plan, .. }), stage) => {
                if let Some(cohort) = stage.cohort(&plan) {
                    cohort.worked(self.now, done, &mut self.out);
                }
            }
            _ => {}
        }
    }

    fn take_reply(&mut self, reply: Reply) -> Result<(), String> {
        let outputs = self.task().map(|task| task.outputs_of(reply.outputs, None)).transpose()?;
        self.checkpoint.metrics.extend(reply.metrics.clone());
        self.round.metrics.extend(reply.metrics);
        outputs.into_iter().flatten().try_for_each(|(tag, value)| self.set_global(tag, value))
    }

    /// Sets a global, unless it is of the wrong type or there is no room for it.
    pub(super) fn set_global(&mut self, tag: String, value: Value) -> Result<(), String> {
        self.study.check_global(&tag, &value)?;
        if let Some(model) = value.table().filter(|_| tag == MODEL && self.study.graph().has_model()) {
            self.checkpoint.model = model.values().iter().map(|&value| value as f32).collect();
            (self.checkpoint.has_start, self.tested) = (true, None);
            return Ok(());
        }
        let others = || self.checkpoint.globals.iter().filter(|(other, _)| **other != tag);
        if others().count() >= TAG_LIMIT
            || others().map(|(_, it)| it.size()).sum::<usize>() + value.size() > GLOBALS_LIMIT
        {
            return Err(format!(
                "`{tag}` would take the run past {TAG_LIMIT} globals, or past {GLOBALS_LIMIT} bytes in them"
            ));
        }
        self.checkpoint.globals.insert(tag, value);
        Ok(())
    }

    /// Takes the organiser's changes to the globals. That waits for a round to begin, so that all its tasks
    /// see the same.
    fn take_globals(&mut self) {
        for (tag, (serial, value)) in std::mem::take(&mut self.changes) {
            self.checkpoint.serial = self.checkpoint.serial.max(serial);
            if let Err(why) = self.set_global(tag, value) {
                self.report(Report::Notice(format!("A global was not set: {why}.")));
            }
        }
    }

    pub(super) fn stage_wakes_at(&self) -> Option<Millis> {
        match &self.stage {
            _ if self.survey_owed => Some(self.survey_at),
            Stage::Gathering => self.gatherings().filter_map(|gathering| gathering.wake_at(self.now)).min(),
            Stage::Summing(cohorts) => cohorts.wake_at(self.now),
            Stage::Scattering(parts) => parts.wake_at(self.now),
            _ => None,
        }
    }
}

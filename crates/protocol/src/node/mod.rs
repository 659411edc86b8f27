//! The node's state machine: it admits volunteers, schedules rounds, verifies and unmasks.
//!
//! This file takes the events of one run. `door` deals with who is in, `executor` with the course of the run,
//! `cohort` with one cohort's part in a sum, and `station` with the step from one run to the next.

mod aggregate;
mod announcing;
mod bound;
mod checkpoint;
mod cohort;
mod cohorts;
mod door;
mod executor;
mod gathering;
mod jobs;
mod measures;
mod members;
mod mustering;
mod parts;
mod progress;
mod report;
mod seating;
mod speed;
mod station;
mod summing;

use std::collections::BTreeMap;

use self::{announcing::Announced, cohort::Garbled, executor::Stage, members::Members, seating::Seating};
pub use self::{
    bound::Bound,
    checkpoint::{Checkpoint, Counted},
    cohorts::LOAD_LIMIT,
    jobs::{Done, Job},
    measures::Evaluation,
    members::Admission,
    progress::Progress,
    report::{ByteCounts, Failure, Fault, Phases, Report, RoundReport, Waiting, Who},
    station::Station,
};
use crate::{
    Body, Effect, Event, Identity, Machine, Message, Millis, PeerKey, Secrets, Study, machine::Outbox,
    manifest::Score, value::Value,
};

/// The most peers that a node holds at once.
pub const MEMBER_LIMIT: usize = 16_000;

type Out = Outbox<Output>;

/// How the host wants a run held.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Starts once this many have joined. Without it, only [`Input::Start`] starts the run.
    pub start_at: Option<usize>,
    /// The least time that a round takes.
    pub pace: Millis,
    /// How many slices of public data the node hands out.
    pub slices: u32,
    /// Whether jobs are run with a test file, whose scores then stand for the run.
    pub tested: bool,
}

/// A run to start or resume.
#[derive(Debug)]
#[expect(missing_docs, reason = "named after their types")]
pub struct Opening {
    pub study: Study,
    pub checkpoint: Checkpoint,
    pub options: Options,
}

/// What to store in one transaction.
#[derive(Debug)]
pub struct Commit {
    /// The run.
    pub checkpoint: Checkpoint,
    /// The round that this completes, or the attempt at one that has failed.
    pub round: Option<RoundReport>,
}

/// What the host tells the node.
#[derive(Debug)]
pub enum Input {
    /// To a [`Station`]: holds this run, in place of the one before.
    Open(Box<Opening>),
    /// Ends the run. The task that is under way is lost, and those that are done stand.
    Stop,
    /// The controller allows the rounds up to this one.
    Rounds(u32),
    /// Sets a global when the next round begins. One whose `serial` the checkpoint has reached is ignored.
    #[expect(missing_docs, reason = "explained above")]
    Global { serial: u64, tag: String, value: Value },
    /// Sends a peer away, for good or for this many seconds.
    #[expect(missing_docs, reason = "explained above")]
    Dismiss { peer: PeerKey, reason: String, back_after: Option<u32> },
    /// The invites to honour, in place of those before. Until the first of these, nobody is let in.
    Admissions(Vec<Admission>),
    /// The organiser's word to start as soon as a cohort can form.
    Start,
    /// The login that tabs get for the study's TURN servers. Give a new one before it expires.
    Turn(crate::turn::Login),
    /// A job is finished.
    Done(Done),
    /// The checkpoint of the last [`Output::Commit`] is on disk.
    Committed,
}

/// What the node asks of its host.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "most outputs are reports")]
pub enum Output {
    /// Run this on any thread.
    Work(Job),
    /// Store this durably. Nothing is announced or reported of it until then.
    Commit(Box<Commit>),
    /// Store that a single-use invite now belongs to this volunteer.
    #[expect(missing_docs, reason = "explained above")]
    Claimed { invite: PeerKey, peer: PeerKey },
    /// The run is over, and no volunteer is still fetching its model.
    Deserted,
    /// Show this to the organiser.
    Report(Report),
}

/// The node of one run.
pub struct Node {
    identity: Identity,
    study: Study,
    options: Options,
    secrets: Secrets,
    members: Members,
    seating: Seating,
    checkpoint: Checkpoint,
    stage: Stage,
    started: bool,
    /// The model that callers last started from, in this run or an earlier one with the same tensors.
    given_start: Option<Vec<f32>>,
    /// How many peers with no good invite have been turned away.
    strangers: u32,
    stop_asked: bool,
    /// Whether the commit under way is followed by one with the organiser's changes.
    commits_again: bool,
    turn: Option<crate::turn::Login>,
    /// The last round that the controller has allowed.
    allowed: u32,
    /// The organiser's changes to the globals, each with its serial.
    changes: BTreeMap<String, (u64, Value)>,
    /// The latest is last.
    announced: Vec<Announced>,
    /// What the tasks of this round have given so far, and when its present attempt began.
    round: RoundReport,
    round_started: Option<Millis>,
    /// The cohorts' updates, on their way to the aggregator.
    updates: Vec<summing::Sum>,
    /// Whose sums are not yet on disk.
    unstored: Vec<Counted>,
    training_time: Millis,
    /// The model's score on the test file, once this process has measured it.
    tested: Option<Score>,
    /// Attempts in a row that failed on the volunteers, as when training gives numbers that are not finite.
    failing: u32,
    /// When to tell members of changes in their company. Waiting a little folds many changes into one.
    news_at: Option<Millis>,
    waiting: Option<Waiting>,
    /// When everybody's progress may next be looked over, and whether an event calls for it.
    survey_at: Millis,
    survey_owed: bool,
    bytes: ByteCounts,
    now: Millis,
    out: Out,
}

impl Node {
    /// A node that starts or resumes the run of a checkpoint of this study.
    pub fn new(
        identity: Identity,
        study: Study,
        checkpoint: Checkpoint,
        options: Options,
        secrets: Secrets,
    ) -> Self {
        let mut out = Outbox::new(identity.key());
        out.run = checkpoint.run;
        out.effects.push(Effect::Limit(study.message_limit()));
        Self {
            members: Members::new(identity.key(), study.helper()),
            seating: Seating::default(),
            // A run that is over has only to be announced as such.
            stage: if checkpoint.ending.is_some() { Stage::Committed(None) } else { Stage::Lobby },
            started: checkpoint.attempts > 0,
            given_start: None,
            strangers: 0,
            stop_asked: false,
            commits_again: false,
            turn: None,
            allowed: 0,
            changes: BTreeMap::new(),
            announced: Vec::new(),
            round: RoundReport::default(),
            round_started: None,
            updates: Vec::new(),
            unstored: Vec::new(),
            training_time: gathering::FIRST_TRAINING_TIME,
            tested: None,
            failing: 0,
            news_at: None,
            waiting: None,
            survey_at: 0,
            survey_owed: false,
            bytes: ByteCounts::default(),
            now: 0,
            identity,
            study,
            options,
            secrets,
            checkpoint,
            out,
        }
    }

    fn input(&mut self, input: Input) {
        match input {
            Input::Admissions(admissions) => {
                self.members.honour(admissions);
                self.turn_away_lapsed();
            }
            Input::Open(_) => {}
            Input::Start => self.started = true,
            Input::Stop => self.stop_asked = true,
            Input::Rounds(last) => self.allowed = self.allowed.max(last),
            Input::Global { serial, .. } if serial <= self.checkpoint.serial => {}
            Input::Global { serial, tag, value } => drop(self.changes.insert(tag, (serial, value))),
            Input::Dismiss { peer, reason, back_after } => self.dismiss(peer, &reason, back_after),
            Input::Turn(login) => self.renew_turn(login),
            Input::Done(done) => self.worked(done),
            Input::Committed => {
                if let Stage::Committing(report) = &mut self.stage {
                    self.stage = Stage::Committed(report.take());
                }
            }
        }
    }

    fn receive(&mut self, from: PeerKey, message: Message) -> Result<(), Garbled> {
        let is_share = matches!(message.body, Body::Share(_));
        if message.sender != from || !is_share && message.receiver != Some(self.out.sender) {
            return Err("its header names the wrong sender or receiver");
        }
        if !is_share {
            self.bytes.node_in += message.wire_length() as u64;
        }
        match (&message.body, self.members.all.get(&from).map(|member| member.joined)) {
            (Body::Hello { pass, mesh }, None) => self.hello(from, pass.clone(), *mesh),
            (Body::Leave, _) => self.part_with(from),
            // These may follow a hello that was refused, or a drop.
            (Body::Hello { .. }, _) | (_, None) => {}
            _ if message.run != self.out.run => {}
            (Body::Join { study }, _) if *study != self.study.hash() => {
                return Err("it agreed to another study");
            }
            (Body::Join { .. }, Some(joined)) => joined.map_or_else(|| self.join(from), drop),
            (Body::Invites(invites), _) if Some(from) == self.study.helper() => {
                self.members.honour_helper(invites.clone());
                self.turn_away_lapsed();
            }
            (Body::WantChunk { attempt, chunk }, _) => self.serve_chunk(from, *attempt, *chunk),
            (Body::Pause, _) => self.pause(from),
            (Body::Properties(properties), _) => self.select(from, properties),
            (Body::Outcome { plan }, _) => self.tell_outcome(from, *plan),
            (Body::WantPart { attempt }, joined) => {
                if let (Stage::Scattering(parts), Some(Some(_))) = (&mut self.stage, joined) {
                    parts.want(from, *attempt);
                }
            }
            (Body::Gathered { .. }, _) => self.gathered(from, &message)?,
            (Body::Decline { inputs, code }, _) => self.decline(from, inputs, *code),
            (Body::CheckIn(check_in), _) => self.check_in(from, check_in)?,
            (Body::Share(header), _) => {
                if let Some(cohort) = self.stage.cohort(&header.value.plan) {
                    cohort.relay(message, &mut self.out);
                }
            }
            (Body::Step { plan, step }, _) => {
                if let Some(cohort) = self.stage.cohort(plan) {
                    cohort.hear(self.now, from, step.clone(), &message, &mut self.out)?;
                }
            }
            _ => return Err("it sent a message that a volunteer has no reason to send"),
        }
        Ok(())
    }

    fn report(&mut self, report: Report) {
        self.out.host(Output::Report(report));
    }

    fn count_sent(&mut self) {
        for effect in &self.out.effects {
            let (message, copies) = match effect {
                Effect::Send { message, .. } => (message, 1),
                Effect::Publish(message) => (message, self.members.all.len()),
                _ => continue,
            };
            let own = message.sender == self.out.sender;
            *if own { &mut self.bytes.node_out } else { &mut self.bytes.relayed } +=
                (copies * message.wire_length()) as u64;
        }
    }
}

impl Machine for Node {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Millis, event: Event<Input>) -> Vec<Effect<Output>> {
        self.now = now;
        match event {
            Event::Connected(_) | Event::Detour { .. } | Event::Wake => {}
            Event::Disconnected(peer) => self.part_with(peer),
            Event::Message { from, message } => {
                self.receive(from, message).unwrap_or_else(|reason| self.drop_peer(from, reason.to_owned()));
            }
            Event::Garbled { from, reason } => self.drop_peer(from, reason),
            Event::Host(input) => self.input(input),
        }
        self.advance();
        self.tell_news();
        self.count_sent();
        std::mem::take(&mut self.out.effects)
    }

    fn wake_at(&self) -> Option<Millis> {
        self.stage_wakes_at().into_iter().chain(self.news_at).min()
    }
}

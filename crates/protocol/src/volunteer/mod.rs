//! The volunteer's state machine. A tab, a native volunteer, a helper and the simulator all run it.
//!
//! This file holds the volunteer's dealings with its owner and its connection to the node. `offer` holds the
//! step from run to run, and `rounds` and `work` what it does once it has joined.

mod breach;
mod circuits;
mod dealer;
mod fetch;
mod holder;
mod ledger;
mod mesh;
mod offer;
mod rounds;
mod seat;
mod status;
mod words;
mod work;

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::{
    breach::Breach,
    ledger::{Balance, LedgerRequest},
    status::{Link, Route, State, Status, Traffic},
};
use self::{fetch::Cache, ledger::Debit, mesh::Mesh, rounds::Rounds};
use crate::{
    Body, Effect, Event, Identity, Invite, Machine, Message, Millis, PeerKey, Signed, Study,
    identity::Pass,
    machine::Outbox,
    manifest::{Ending, Score},
    message::REASON_LIMIT,
    stored::Stored,
    tasks::{Call, Reply},
    value::Config,
    worker::{DataSummary, Done, Job},
};

type Out = Outbox<Output>;

/// The most seconds that a node can send a volunteer away for.
pub const ABSENCE_LIMIT: u32 = 86_400;

/// What kind of peer runs the machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A volunteer that can make direct links.
    Tab,
    /// A volunteer whose shares go through a relay or the node.
    Native,
    /// The one holder of helper mode. It has no data, and joins any study that pins its key.
    Helper,
}

/// What the host tells a volunteer.
#[derive(Debug)]
pub enum Input {
    /// The volunteer's file, once the study is offered. Another may replace it until it joins.
    Data(Bytes),
    /// The volunteer agrees to the study on offer. It takes effect once the data is read.
    Join,
    /// The volunteer leaves.
    Leave,
    /// The volunteer sits out from the end of its round, or comes back.
    Pause(bool),
    /// The worker has finished its next job.
    Done(Done),
    /// The answer to the next [`Output::Ledger`], or why the ledger cannot be used.
    Ledger(Result<Balance, String>),
    /// For a helper: from now on, count only one dealer for each of these invites.
    Invites(Vec<PeerKey>),
    /// Coarse facts about the device, for after an offer. Only those that the study selects on are sent.
    Properties(Config),
    /// The answer to the [`Output::Call`] with this id.
    #[expect(missing_docs, reason = "explained above")]
    Reply { id: u32, reply: Reply },
}

/// What a volunteer asks of its host.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Output {
    /// The study of the node's run, to show, and to give the data for if it has a schema. `slice` is the part of
    /// the node's public data to use, if it has any. An agreement to the last run holds if the terms are the same.
    #[expect(missing_docs, reason = "explained above")]
    Offer { study: Study, slice: Option<u32> },
    /// Record that the volunteer has agreed to these terms.
    Agreed(Consent),
    /// Give this to the [`Worker`](crate::worker::Worker).
    Work(Job),
    /// Use the privacy ledger.
    Ledger(LedgerRequest),
    /// Something to show has changed.
    Status(Status),
    /// The run is over, and this is its model, as a safetensors file that [`Model`](crate::Model) reads.
    Model(Bytes),
    /// More points for the plot, in order. One replaces any earlier point of its round.
    Scores(Vec<Score>),
    /// Run the host's own code, and give [`Input::Reply`].
    Call(Call),
    /// The reply to this call is in a sum on the node's disk, or has gone to the node. If not,
    /// no sum is known to hold it, and it must not be given again.
    #[expect(missing_docs, reason = "explained above")]
    Settled { id: u32, counted: bool },
    /// This call is over, and nothing of a reply to it was dealt.
    #[expect(missing_docs, reason = "explained above")]
    Lapsed { id: u32 },
}

/// The record of a volunteer's agreement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    /// The node that offered the study.
    pub node: PeerKey,
    /// The study's [`text`](Study::text).
    pub study: String,
}

impl Stored for Consent {
    const VERSION: u8 = 1;
}

/// Why a volunteer stops.
enum Stop {
    Left,
    Ended(Ending),
    OwnBudgetSpent,
    Dismissed(String),
    Failed(String),
}

impl From<Breach> for Stop {
    fn from(breach: Breach) -> Self {
        Self::Failed(format!("The node {breach}. An honest node never does that, so nothing more was sent."))
    }
}

/// One volunteer, from its first hello to the end of the run.
pub struct Volunteer {
    peer: Peer,
    study: Option<Study>,
    /// Whether the node has welcomed the present connection.
    welcomed: bool,
    /// Whether the node could not be reached, the last time that it was tried.
    unreachable: bool,
    /// Why the node has nothing for this volunteer just now.
    note: Option<(State, String)>,
    /// How many files the worker has yet to read, and how many of those were for an earlier run.
    loading: usize,
    stale_loads: usize,
    data: Option<DataSummary>,
    agreed: bool,
    rounds: Option<Rounds>,
    lobby: Option<(u32, Option<u32>)>,
    stays: bool,
    /// How the last run ended for a volunteer that stays.
    over: Option<Stop>,
    stop: Option<Stop>,
    shown: Status,
}

/// What a volunteer has whether or not it has joined.
struct Peer {
    identity: Identity,
    role: Role,
    node: PeerKey,
    pass: Signed<Pass>,
    /// A helper's own list of invites.
    invites: Option<BTreeSet<PeerKey>>,
    mesh: Mesh,
    problem: Option<String>,
    oddities: Vec<String>,
    paused: bool,
    epsilon_spent: Option<f64>,
    /// What each request that the ledger has yet to answer is for.
    debits: VecDeque<Debit>,
    properties: Config,
    cache: Cache,
    /// How many calls it has made.
    calls: u32,
    has_fitted: bool,
    lacks_parameters: bool,
    /// A final report is dealt once until a run ends, whatever the node calls its runs and models.
    reported: bool,
    counted: u32,
    traffic: Traffic,
    out: Out,
}

impl Peer {
    fn settle(&mut self, id: u32, counted: bool) {
        self.out.host(Output::Settled { id, counted });
    }
}

impl Volunteer {
    /// A volunteer that has not yet reached the node.
    pub fn new(identity: Identity, invite: &Invite, role: Role) -> Self {
        let peer = Peer {
            role,
            node: invite.node,
            pass: invite.pass(identity.key()),
            invites: None,
            mesh: Mesh::new(invite.node),
            problem: None,
            oddities: Vec::new(),
            paused: false,
            epsilon_spent: None,
            debits: VecDeque::new(),
            properties: Config::new(),
            cache: Cache::default(),
            calls: 0,
            has_fitted: false,
            lacks_parameters: false,
            reported: false,
            counted: 0,
            traffic: Traffic::default(),
            out: Outbox::new(identity.key()),
            identity,
        };
        Self {
            peer,
            study: None,
            welcomed: false,
            unreachable: false,
            note: None,
            loading: 0,
            stale_loads: 0,
            data: None,
            agreed: false,
            rounds: None,
            lobby: None,
            stays: false,
            over: None,
            stop: None,
            shown: Status::default(),
        }
    }

    /// Stays connected when a run ends, and takes the node's next one.
    pub fn staying(self) -> Self {
        Self { stays: true, ..self }
    }

    fn take(&mut self, now: Millis, event: Event<Input>) -> Result<(), Stop> {
        let Peer { node, mesh, out, pass, role, .. } = &mut self.peer;
        match event {
            Event::Connected(peer) if peer == *node => {
                mesh.greet(now);
                out.send(peer, Body::Hello { pass: pass.clone(), mesh: *role == Role::Tab });
            }
            Event::Disconnected(peer) if peer == *node => {
                self.welcomed = false;
                let gone = std::mem::replace(&mut self.unreachable, true);
                self.rounds.iter_mut().for_each(Rounds::leave_cohort);
                // The node may exit once the run is over, with or without this volunteer having its model.
                self.rounds
                    .as_ref()
                    .and_then(Rounds::ending)
                    .filter(|_| gone)
                    .map_or(Ok(()), |ending| Err(Stop::Ended(ending)))?;
            }
            Event::Connected(peer) => mesh.set_link(now, peer, true, out),
            Event::Disconnected(peer) => {
                mesh.set_link(now, peer, false, out);
                self.rounds.iter_mut().for_each(|rounds| rounds.link_lost(peer, out));
            }
            Event::Detour { peer, by, open } => mesh.set_detour(now, peer, by, open),
            Event::Garbled { from, reason } if from == *node => {
                return Err(Stop::Failed(format!("The node sent something that cannot be read: {reason}.")));
            }
            Event::Garbled { from, reason } => out.effects.push(Effect::Drop { peer: from, reason }),
            Event::Message { from, message } => self.receive(now, from, message)?,
            Event::Wake => {}
            Event::Host(input) => self.input(now, input)?,
        }
        self.peer.mesh.wake(now);
        self.join_when_ready();
        self.rounds.iter_mut().try_for_each(|rounds| rounds.advance(now, &mut self.peer))
    }

    fn input(&mut self, now: Millis, input: Input) -> Result<(), Stop> {
        match input {
            Input::Data(file)
                if self.rounds.is_none()
                    && self.study.as_ref().is_some_and(|it| it.local_schema().is_some()) =>
            {
                self.load(Some(file));
            }
            Input::Data(_) => {}
            Input::Join => self.agreed = self.study.is_some(),
            Input::Leave => return Err(Stop::Left),
            Input::Pause(paused) => self.peer.paused = paused,
            Input::Done(Done::Loaded(_)) if self.stale_loads > 0 => {
                (self.loading, self.stale_loads) = (self.loading - 1, self.stale_loads - 1);
            }
            Input::Done(Done::Loaded(loaded)) => {
                self.loading -= 1;
                self.agreed &= loaded.is_ok();
                (self.data, self.peer.problem) = (loaded.clone().ok(), loaded.err());
            }
            Input::Done(Done::Broken(why)) => {
                return Err(Stop::Failed(format!("This device cannot go on: {why}.")));
            }
            Input::Done(done) => {
                if let Some(rounds) = &mut self.rounds {
                    rounds.worked(now, done, &mut self.peer);
                }
            }
            Input::Ledger(balance) => self.balanced(balance)?,
            Input::Properties(properties) => self.peer.properties = properties,
            Input::Reply { id, reply } => {
                if let Some(rounds) = &mut self.rounds {
                    rounds.replied(id, reply, &mut self.peer);
                }
            }
            Input::Invites(invites) => {
                self.peer.invites = Some(invites.into_iter().collect());
                self.tell_invites();
            }
        }
        Ok(())
    }

    fn receive(&mut self, now: Millis, from: PeerKey, message: Message) -> Result<(), Stop> {
        let by_node = from == self.peer.node;
        let between_tabs =
            matches!(message.body, Body::Links(_) | Body::WantChunk { .. } | Body::Chunk { .. });
        let is_share = matches!(message.body, Body::Share(_));
        if !(is_share || message.sender == from && (by_node || between_tabs)) {
            let reason = "it sent a message that a tab has no reason to send".to_owned();
            self.peer.out.effects.push(Effect::Drop { peer: from, reason });
            return Ok(());
        }
        if by_node {
            self.peer.mesh.answered(now);
        }
        match message.body {
            Body::Welcome { slice, ref scores } => {
                self.welcome(message.tensor("study").unwrap_or_default(), slice, message.run)?;
                self.peer.out.host(Output::Scores(scores.clone()));
            }
            Body::Refused(refusal) => return Err(Stop::Failed(refusal.to_string())),
            Body::Idle => {
                let words = "The node has no study open yet. Waiting for the organiser…".to_owned();
                (self.unreachable, self.note) = (false, Some((State::Loading, words)));
            }
            Body::Dismiss { reason, back_after } => {
                let reason: String =
                    reason.chars().filter(|it| !it.is_control()).take(REASON_LIMIT).collect();
                let Some(seconds) = back_after.map(|seconds| seconds.min(ABSENCE_LIMIT)) else {
                    return Err(Stop::Dismissed(format!("The node says: {reason}")));
                };
                let words = format!("Coming back in {seconds} s. The node says: {reason}");
                self.note = Some((State::Reconnecting, words));
                self.peer.out.effects.push(Effect::Away(1000 * Millis::from(seconds)));
            }
            Body::Lobby { joined, needed } => self.lobby = Some((joined, needed)),
            Body::Links(links) => self.peer.mesh.hear(from, links),
            _ if message.run != self.peer.out.run || self.over.is_some() => {}
            Body::Manifest(ref manifest) => {
                let Some(study) = self.study.as_ref().filter(|_| manifest.is_by(&from)) else {
                    return Ok(());
                };
                // The ledger goes by the run, so a manifest must not name one that was never offered.
                breach::require(manifest.value.run == message.run, Breach::OtherTerms)?;
                breach::check_manifest(study, &manifest.value)?;
                self.peer.out.host(Output::Scores(manifest.value.score.into_iter().collect()));
                self.peer.out.round = self.peer.out.round.max(manifest.value.round);
                // Those who took part stay to fetch the model.
                if let Some(ending) =
                    manifest.value.ending.filter(|_| self.rounds.is_none() || self.peer.role == Role::Helper)
                {
                    return Err(Stop::Ended(ending));
                }
                self.rounds
                    .iter_mut()
                    .try_for_each(|rounds| rounds.announced(now, &manifest.value, &mut self.peer))?;
            }
            _ => {
                if let Some(rounds) = &mut self.rounds {
                    rounds.receive(now, from, message, &mut self.peer)?;
                }
            }
        }
        Ok(())
    }
}

impl Machine for Volunteer {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Millis, event: Event<Input>) -> Vec<Effect<Output>> {
        if self.stop.is_some() {
            return Vec::new();
        }
        match self.take(now, event) {
            Err(stop @ (Stop::Ended(_) | Stop::OwnBudgetSpent)) if self.stays => self.stay(stop),
            Err(stop) => {
                self.drop_rounds();
                self.stop = Some(stop);
            }
            Ok(()) => {}
        }
        let status = self.status();
        if status != self.shown {
            self.shown = status.clone();
            self.peer.out.host(Output::Status(status));
        }
        if self.stop.is_some() {
            // The same word for every cause, so that it tells the node nothing.
            self.peer.out.send(self.peer.node, Body::Leave);
            self.peer.out.effects.push(Effect::Stop);
        }
        std::mem::take(&mut self.peer.out.effects)
    }

    fn wake_at(&self) -> Option<Millis> {
        let rounds = self.rounds.as_ref().and_then(Rounds::wake_at);
        rounds.into_iter().chain(self.peer.mesh.wake_at()).min().filter(|_| self.stop.is_none())
    }
}

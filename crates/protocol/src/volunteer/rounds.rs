//! What a volunteer does once it has joined: fetch, train, check in, and take its seat in a cohort.

use std::collections::{BTreeSet, VecDeque};

use super::{
    Debit, Out, Output, Peer, Role, State, Stop,
    breach::{Breach, check_plan, require},
    fetch::Fetch,
    holder::Holder,
    seat::Seat,
};
use crate::{
    Body, Digest, Message, Millis, PeerKey, Signed, Study,
    identity::Statement,
    manifest::{Ending, Manifest, Task},
    message::Step,
    plan::{CheckIn, Plan},
    tasks::Code,
    value::Scalar,
    worker::Job,
};

/// The most messages kept from one tab that is a step ahead, and the most bytes from all, in shares.
const EARLY_MESSAGES: usize = 100;
const EARLY_SHARES: usize = 8;

pub struct Rounds {
    pub study: Study,
    pub attempt: Option<Attempt>,
    /// The last check-in that was used, and the hash of the one plan that it was used for.
    used: Option<(Signed<CheckIn>, Digest)>,
    pub unsettled: Option<Unsettled>,
    /// Shares that came before their plan, and requests that came before their manifest.
    early: VecDeque<(PeerKey, Message)>,
    early_bytes: usize,
    /// Whether the worker is at a task, perhaps for an attempt that is over.
    pub busy: bool,
    /// Names the data set in the ledger.
    pub fingerprint: Digest,
    /// Whether the node has been told that this volunteer sits out.
    pub sitting_out: bool,
}

/// The last deal whose outcome is still to be heard.
#[derive(Clone, Copy)]
pub struct Unsettled {
    plan: Digest,
    /// The call whose reply was dealt.
    pub call: Option<u32>,
}

pub struct Attempt {
    pub manifest: Manifest,
    pub inputs: Digest,
    /// A helper has no inputs.
    pub fetch: Option<Fetch>,
    pub stage: Stage,
    /// The call whose reply the worker has, until it is dealt or sent.
    pub call: Option<u32>,
    /// When the worker started on it.
    pub started: Millis,
    /// When the node would like it done. Training that would take longer stops at once.
    pub wanted_by: Option<Millis>,
}

#[expect(clippy::large_enum_variant, reason = "a volunteer has one")]
pub enum Stage {
    Fetching,
    /// Waits for the ledger to allow a value that is dealt only once.
    Asking,
    /// Starts on a sum's task as soon as the worker is free.
    Allowed,
    /// Waits for a scattered part.
    Free,
    /// Starts on this part as soon as the worker is free.
    Given(u32, bytes::Bytes),
    Working,
    /// Waits for the host's own code.
    Calling {
        id: u32,
        until: Option<Millis>,
    },
    CheckedIn(Signed<CheckIn>),
    Seated(Box<Seat>),
    Over,
}

impl Rounds {
    pub fn new(study: Study, fingerprint: Digest) -> Self {
        let (attempt, used, unsettled, early, early_bytes, busy, sitting_out) = Default::default();
        Self { study, attempt, used, unsettled, early, early_bytes, busy, fingerprint, sitting_out }
    }

    /// Joins, or joins again after a lost connection.
    pub fn join(&mut self, peer: &mut Peer) {
        self.ask_outcome(peer);
        self.sitting_out &= peer.paused;
        if self.sitting_out {
            return;
        }
        let select = &self.study.keys().select;
        if !select.is_empty() {
            let tab = ("tab".to_owned(), Scalar::Bool(peer.role == Role::Tab));
            let properties = peer.properties.clone().into_iter().chain([tab]);
            peer.out.send(
                peer.node,
                Body::Properties(properties.filter(|it| select.contains_key(&it.0)).collect()),
            );
        }
        peer.out.send(peer.node, Body::Join { study: self.study.hash() });
        match &mut self.attempt {
            Some(Attempt { stage: Stage::CheckedIn(check_in), .. }) => {
                peer.out.send(peer.node, Body::CheckIn(check_in.clone()));
            }
            // The node has forgotten any refusal of a part, and would wait to hear it again.
            Some(Attempt { stage: stage @ (Stage::Free | Stage::Over), manifest, .. })
                if self.study.graph().task(manifest.task).is_some_and(|task| !task.is_summed())
                    && peer.role != Role::Helper =>
            {
                *stage = Stage::Free;
                peer.out.send(peer.node, Body::WantPart { attempt: manifest.attempt });
            }
            Some(Attempt { fetch: Some(fetch), .. }) => fetch.ask_node(|_| true, &mut peer.out),
            _ => {}
        }
    }

    fn ask_outcome(&self, peer: &mut Peer) {
        self.unsettled.iter().for_each(|it| peer.out.send(peer.node, Body::Outcome { plan: it.plan }));
    }

    /// Tells the host of every call that is still open.
    pub fn close(mut self, peer: &mut Peer) {
        self.give_up(peer);
        self.settle(false, peer);
    }

    fn give_up(&mut self, peer: &mut Peer) {
        if let Some(Attempt { stage: Stage::Calling { id, .. }, .. } | Attempt { call: Some(id), .. }) =
            self.attempt.take()
        {
            peer.out.host(Output::Lapsed { id });
        }
    }

    fn settle(&mut self, counted: bool, peer: &mut Peer) {
        let Some(Unsettled { plan, call }) = self.unsettled.take() else { return };
        peer.counted += u32::from(counted);
        if counted && self.study.has_controls() {
            peer.out.host(Output::Work(Job::Counted { plan }));
        }
        call.into_iter().for_each(|id| peer.settle(id, counted));
    }

    pub fn leave_cohort(&mut self) {
        if let Some(Attempt { stage: stage @ Stage::Seated(_), .. }) = &mut self.attempt {
            *stage = Stage::Over;
        }
    }

    /// How the run ended, once it has.
    pub fn ending(&self) -> Option<Ending> {
        self.attempt.as_ref()?.manifest.ending
    }

    pub fn link_lost(&mut self, tab: PeerKey, out: &mut Out) {
        self.fetch().into_iter().for_each(|fetch| fetch.ask_node(|source| source == tab, out));
    }

    fn fetch(&mut self) -> Option<&mut Fetch> {
        self.attempt.as_mut()?.fetch.as_mut()
    }

    pub fn seat(&mut self, plan: &Digest) -> Option<&mut Seat> {
        match &mut self.attempt.as_mut()?.stage {
            Stage::Seated(seat) if seat.hash == *plan => Some(seat),
            _ => None,
        }
    }

    pub fn announced(&mut self, now: Millis, manifest: &Manifest, peer: &mut Peer) -> Result<(), Breach> {
        if let Some(Attempt { manifest: known, stage, .. }) = &self.attempt
            && manifest.attempt <= known.attempt
        {
            // A node that asks again for a sample has forgotten the check-in.
            if let (Stage::CheckedIn(check_in), true) = (stage, manifest.attempt == known.attempt) {
                peer.out.send(peer.node, Body::CheckIn(check_in.clone()));
            }
            return require(
                manifest.attempt < known.attempt || manifest.digest() == known.digest(),
                Breach::OtherInputs,
            );
        }
        self.give_up(peer);
        let (over, inputs) = (manifest.ending.is_some(), manifest.digest());
        let summed = self.study.graph().task(manifest.task).is_some_and(|task| task.is_summed());
        let (fetch, stage) = if self.sitting_out && !over {
            return Ok(());
        } else if peer.role == Role::Helper {
            (None, if summed { Stage::Allowed } else { Stage::Over })
        } else {
            // At the end each tab leaves as soon as it has the model, so none can be relied on. Nor can those
            // that may not have been sent this manifest.
            let aggregate = &self.study.keys().aggregate;
            let alone = over || aggregate.sample.is_some() || aggregate.buffer.is_some();
            let pieces = (manifest.attempt, manifest.pieces(self.study.parameter_count()));
            let tabs = peer.mesh.linked().filter(|_| !alone);
            (Some(Fetch::start(now, pieces, &peer.cache, peer.node, tabs, &mut peer.out)), Stage::Fetching)
        };
        if over {
            self.ask_outcome(peer);
        }
        self.attempt = Some(Attempt {
            manifest: manifest.clone(),
            inputs,
            fetch,
            stage,
            call: None,
            started: now,
            wanted_by: None,
        });
        peer.mesh.announce(&mut peer.out);
        self.replay_early(now, peer)
    }

    pub fn receive(
        &mut self,
        now: Millis,
        from: PeerKey,
        message: Message,
        peer: &mut Peer,
    ) -> Result<(), Breach> {
        let current = self.attempt.as_ref().map(|attempt| attempt.manifest.attempt);
        match message.body {
            Body::Turn(login) => {
                let servers = self.study.keys().turn.servers.clone();
                peer.out.effects.push(crate::Effect::Turn(Some(crate::turn::Access { servers, login })));
            }
            Body::Neighbours(members) => peer.mesh.meet(now, members.into_iter(), &mut peer.out),
            Body::WantChunk { attempt, .. } if Some(attempt) > current => {
                self.keep_early(from, Message { tensors: Vec::new(), ..message })
            }
            Body::WantChunk { attempt, chunk } => {
                self.fetch().into_iter().for_each(|fetch| fetch.wanted(from, attempt, chunk, &mut peer.out));
            }
            Body::Chunk { attempt, chunk } => {
                let bytes = message.tensor("chunk").unwrap_or_default();
                if let Some(fetch) = self.fetch() {
                    fetch.receive(now, from, (attempt, chunk), bytes, &mut peer.out)?;
                }
            }
            Body::Hurry { attempt, within } if self.study.keys().train.deadline.is_none() => {
                if let Some(it) = self.attempt.as_mut().filter(|it| it.manifest.attempt == attempt) {
                    it.wanted_by = Some(now.saturating_add(within));
                }
            }
            Body::Part { attempt, part } => self.given((attempt, part), &message, peer),
            Body::Plan(plan) if plan.is_by(&peer.node) => self.planned(now, plan.value, peer)?,
            Body::Share(ref header) => {
                if let Some(seat) = self.seat(&header.value.plan) {
                    seat.share(from, message, &peer.mesh, &mut peer.out);
                } else if matches!(self.stage(), Some(Stage::CheckedIn(_))) {
                    self.keep_early(from, message);
                }
            }
            Body::Step { plan, step: Step::Over { counted } } => {
                if self.unsettled.is_some_and(|unsettled| unsettled.plan == plan) {
                    self.settle(counted, peer);
                }
                if self.seat(&plan).is_some() {
                    self.leave_cohort();
                }
            }
            Body::Step { plan, step } => {
                if let Some(seat) = self.seat(&plan) {
                    seat.told(now, step, &peer.identity, &mut peer.mesh, &mut peer.out)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn stage(&self) -> Option<&Stage> {
        self.attempt.as_ref().map(|attempt| &attempt.stage)
    }

    /// What does not fit is dropped, and is then fetched from the node or repaired.
    fn keep_early(&mut self, from: PeerKey, message: Message) {
        let messages = self.early.iter().filter(|(sender, _)| *sender == from).count();
        let bytes = self.early_bytes + message.wire_length();
        if messages < EARLY_MESSAGES && bytes <= EARLY_SHARES * self.study.message_limit() {
            self.early_bytes = bytes;
            self.early.push_back((from, message));
        }
    }

    fn replay_early(&mut self, now: Millis, peer: &mut Peer) -> Result<(), Breach> {
        self.early_bytes = 0;
        std::mem::take(&mut self.early)
            .into_iter()
            .try_for_each(|(from, early)| self.receive(now, from, early, peer))
    }

    fn planned(&mut self, now: Millis, plan: Plan, peer: &mut Peer) -> Result<(), Breach> {
        let me = peer.identity.key();
        let own = plan.roster.iter().chain(&plan.helper).find(|member| member.peer() == me);
        if let Some((_, hash)) = self.used.as_ref().filter(|(used, _)| own == Some(used)) {
            return require(*hash == plan.digest(), Breach::TwoPlans);
        }
        // A plan for a check-in from before a reload or a newer manifest is merely late.
        let account = self.once_only(peer);
        let Some(Attempt { manifest, stage, call, .. }) = &mut self.attempt else { return Ok(()) };
        let Stage::CheckedIn(check_in) = stage else { return Ok(()) };
        if own != Some(check_in) || self.sitting_out {
            return Ok(());
        }
        check_plan(&self.study, manifest, &plan, me)?;
        let scheme = self.study.scheme(&plan).map_err(|_| Breach::WeakPlan)?;

        let holder = plan.holder_index(me);
        let holding = holder.map(|_| {
            let least = self.study.least_dealers(plan.quorums);
            Holder::new(admitted(&plan, peer), least, plan.repair_wait(&scheme))
        });
        peer.mesh.meet(
            now,
            plan.holders().iter().map(|member| (member.peer(), member.value.mesh)),
            &mut peer.out,
        );
        peer.out.host(Output::Work(Job::Enter { plan: Box::new(plan.clone()), holder }));
        let seat = Seat::new(plan, peer.node, holding);
        self.used = Some((check_in.clone(), seat.hash));
        let shown = call.is_some() || matches!(manifest.task, Task::Train | Task::Other(_));
        let unsettled = shown.then(|| Unsettled { plan: seat.hash, call: call.take() });
        peer.reported |= manifest.task == Task::Report;
        match (self.study.budget(), account) {
            _ if peer.role == Role::Helper => {}
            (Some(budget), _) => {
                peer.ask_ledger(Debit::Round(seat.hash), self.study.hash(), Some(budget.rounds))
            }
            (None, Some(account)) => peer.ask_ledger(Debit::Once(seat.hash), account, Some(1)),
            (None, None) => deal(&seat, &mut peer.out),
        }
        *stage = Stage::Seated(Box::new(seat));
        self.settle(false, peer);
        self.unsettled = unsettled;
        self.replay_early(now, peer)
    }

    /// The ledger has durably counted the deal of this plan, or another tab with the same data was first.
    pub fn debited(&mut self, plan: &Digest, granted: bool, peer: &mut Peer) {
        match self.seat(plan) {
            Some(seat) if granted => deal(seat, &mut peer.out),
            Some(seat) => {
                peer.out.send(peer.node, Body::Decline { inputs: seat.plan.inputs, code: Code::Ok })
            }
            None => {}
        }
    }

    /// Does whatever the last event and the time allow.
    pub fn advance(&mut self, now: Millis, peer: &mut Peer) -> Result<(), Stop> {
        self.follow_pause(peer);
        self.work(now, peer)?;
        self.fetch().into_iter().for_each(|fetch| fetch.wake(now, &mut peer.out));
        if let Some(Attempt { stage: Stage::Seated(seat), .. }) = &mut self.attempt {
            seat.advance(now, &peer.mesh, &mut peer.traffic, &mut peer.out);
        }
        Ok(())
    }

    /// Sits out or comes back, as the volunteer asks. Leaving a cohort midway could fail it for the others.
    fn follow_pause(&mut self, peer: &mut Peer) {
        let needed = matches!(self.stage(), Some(Stage::Seated(_))) || self.ending().is_some();
        if self.sitting_out && !peer.paused {
            self.join(peer);
        } else if !self.sitting_out && peer.paused && !needed {
            peer.out.send(peer.node, Body::Pause);
            self.sitting_out = true;
        }
    }

    pub fn wake_at(&self) -> Option<Millis> {
        let Attempt { fetch, stage, .. } = self.attempt.as_ref()?;
        let own = match stage {
            Stage::Seated(seat) => seat.wake_at(),
            Stage::Calling { until, .. } => *until,
            _ => None,
        };
        own.into_iter().chain(fetch.as_ref().and_then(Fetch::wake_at)).min()
    }

    /// The state and its words, given how many have joined and how many are needed.
    pub fn state(&self, lobby: Option<(u32, Option<u32>)>) -> (State, String) {
        let trains = self.study.graph().has_model();
        let (state, words) = match (self.stage(), lobby) {
            _ if self.ending().is_some() => (State::Waiting, "Fetching the final model…"),
            _ if self.sitting_out => (State::Waiting, "Paused. The others go on without this device."),
            (Some(Stage::Fetching), _) if trains => (State::Training, "Fetching the latest model…"),
            (Some(Stage::Fetching), _) => (State::Training, "Fetching the task's inputs…"),
            (Some(Stage::Calling { until: None, .. }), _) => {
                (State::Waiting, "Waiting for a vector to submit…")
            }
            (
                Some(
                    Stage::Asking
                    | Stage::Allowed
                    | Stage::Given(..)
                    | Stage::Working
                    | Stage::Calling { .. },
                ),
                _,
            ) => {
                (State::Training, if trains { "Training on this device…" } else { "Working on this device…" })
            }
            (Some(Stage::Seated(_)), _) => (State::Sharing, "Exchanging masked shares with your group…"),
            (_, Some((joined, Some(needed)))) if joined < needed => {
                return (
                    State::Waiting,
                    format!("Waiting for volunteers: {joined} of {needed} have joined."),
                );
            }
            (None, Some((joined, None))) => {
                return (
                    State::Waiting,
                    format!("Waiting for the organiser to start. {joined} joined so far."),
                );
            }
            (Some(Stage::CheckedIn(_)), _) if trains => (State::Waiting, "Trained. Waiting for the others…"),
            (Some(Stage::CheckedIn(_) | Stage::Free), _) => (State::Waiting, "Done. Waiting for the others…"),
            (None | Some(Stage::Over), _) => (State::Waiting, "Waiting for the next round…"),
        };
        (state, words.to_owned())
    }
}

fn deal(seat: &Seat, out: &mut Out) {
    if let Some(dealer) = seat.plan.dealer_index(out.sender) {
        out.host(Output::Work(Job::Deal { dealer }));
    }
}

/// For each dealer, whether to take its share. A helper with invites takes one for each, and no other.
fn admitted(plan: &Plan, peer: &Peer) -> impl Iterator<Item = bool> {
    let mut used = BTreeSet::new();
    plan.roster.iter().map(move |member| {
        let pass = &member.value.pass;
        peer.invites.as_ref().is_none_or(|invites| {
            invites.contains(&pass.value.invite)
                && pass.admits(member.peer(), peer.node)
                && used.insert(pass.value.invite)
        })
    })
}

//! One cohort's round as the node runs it, from the plan to the sum.
//!
//! Each phase asks something of some members, and ends when all have answered or at its deadline. A member
//! that leaves or misses a deadline is out for good, even if it comes back.

mod deal;
mod links;
mod release;
mod verify;

use std::collections::{BTreeMap, BTreeSet};

use secagg::Total;

use self::{deal::Delivery, release::Release, verify::Verification};
use super::{
    Out,
    jobs::{Context, Done},
    report::{Failure, Fault, Phases},
};
use crate::{
    Body, Digest, Identity, Message, Millis, PeerKey, Secrets, Signed, Study,
    identity::Statement,
    manifest::Manifest,
    message::Step,
    plan::{CheckIn, DealHeader, LINK_WAIT, Plan, commit_to_key},
    seal::OpeningKey,
};

/// Why a peer is dropped: it sent something that no honest one does.
pub type Garbled = &'static str;

/// The next phase has begun, or the cohort has failed.
type Next = Result<(), Failure>;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Dealing,
    Delivering,
    Answering,
    Deciding,
    Signing,
    Fetching,
    Checking,
    Unmasking,
    Over,
}

pub struct Cohort {
    pub plan: Plan,
    /// The round of the manifest that its members worked from.
    pub round: u32,
    /// Where its time has gone, up to `timed_to`.
    pub phases: Phases,
    timed_to: Millis,
    context: Context,
    least_dealers: usize,
    secrets: Secrets,
    phase: Phase,
    /// Who has yet to answer in this phase.
    awaited: BTreeSet<PeerKey>,
    deadline: Option<Millis>,
    /// The members that have neither left nor missed a deadline.
    present: BTreeSet<PeerKey>,
    /// By dealer.
    headers: Vec<Option<Signed<DealHeader>>>,
    delivery: Delivery,
    verification: Verification,
    release: Release,
    /// What has gone wrong with whom.
    pub faults: BTreeMap<PeerKey, Fault>,
    /// Those whose fault is beyond doubt.
    pub guilty: Vec<PeerKey>,
    /// The dealers that were counted and their sum, once the cohort is over.
    pub result: Option<Result<(Vec<PeerKey>, Total), Failure>>,
}

impl Cohort {
    /// Step 1: signs a plan and sends it. Gives nothing if the study does not allow such a cohort.
    ///
    /// `relayed` is how many of its shares are likely to go through the node.
    pub fn start(
        now: Millis,
        (study, manifest): (&Study, &Manifest),
        (roster, helper): (Vec<Signed<CheckIn>>, Option<Signed<CheckIn>>),
        (speed, relayed): (u32, usize),
        identity: &Identity,
        mut secrets: Secrets,
        out: &mut Out,
    ) -> Option<Self> {
        let (opening_key, node_key) = OpeningKey::generate(&mut secrets);
        let key = secrets.bytes();
        let plan = Plan {
            study: study.hash(),
            inputs: manifest.digest(),
            task: manifest.task,
            bound: manifest.bound,
            quorums: study.quorums(roster.len())?,
            roster,
            helper,
            node_key,
            key_commitment: commit_to_key(&key),
            speed,
        };
        let mut cohort = Self {
            context: Context { plan: plan.digest(), scheme: study.scheme(&plan).ok()?, opening_key },
            least_dealers: study.least_dealers(plan.quorums),
            secrets,
            phase: Phase::Dealing,
            awaited: BTreeSet::new(),
            deadline: None,
            present: plan.roster.iter().chain(&plan.helper).map(Signed::peer).collect(),
            headers: vec![None; plan.roster.len()],
            delivery: Delivery::new(now, relayed),
            verification: Verification::new(key, plan.holders().len()),
            release: Release::default(),
            faults: BTreeMap::new(),
            guilty: Vec::new(),
            result: None,
            round: manifest.round,
            phases: Phases::default(),
            timed_to: now,
            plan,
        };
        let signed = identity.sign(cohort.plan.clone());
        cohort.present.iter().for_each(|&member| out.send(member, Body::Plan(signed.clone())));
        cohort.enter(Phase::Dealing, cohort.plan.roster.iter().map(Signed::peer).collect(), now + LINK_WAIT);
        Some(cohort)
    }

    pub fn hash(&self) -> Digest {
        self.context.plan
    }

    /// How long a holder waits before each repair.
    fn repair_wait(&self) -> Millis {
        self.plan.repair_wait(&self.context.scheme)
    }

    /// Starts a phase. Its deadline leaves time after `from` for a slow device to handle every share.
    fn enter(&mut self, phase: Phase, awaited: Vec<PeerKey>, from: Millis) {
        (self.phase, self.deadline) = (phase, Some(from + 3 * self.repair_wait()));
        self.awaited = awaited.into_iter().collect();
    }

    /// Starts a phase that waits for a job, not for members.
    fn work(&mut self, phase: Phase, task: super::jobs::Task, out: &mut Out) {
        (self.phase, self.deadline) = (phase, None);
        out.host(super::Output::Work(super::Job(task)));
    }

    fn tell(&self, member: PeerKey, step: Step, out: &mut Out) {
        out.send(member, Body::Step { plan: self.hash(), step });
    }

    /// The holders that are still present, with their places.
    fn holders(&self) -> impl Iterator<Item = (usize, PeerKey)> {
        self.plan
            .holders()
            .iter()
            .map(Signed::peer)
            .enumerate()
            .filter(|(_, peer)| self.present.contains(peer))
    }

    /// Tells every holder the same, and gives those that were told.
    fn tell_holders(&self, step: &Step, out: &mut Out) -> Vec<PeerKey> {
        self.holders()
            .map(|(_, holder)| holder)
            .inspect(|&holder| self.tell(holder, step.clone(), out))
            .collect()
    }

    /// A dealer's key and header, if it has dealt.
    fn deal(&self, dealer: usize) -> Option<(PeerKey, DealHeader)> {
        Some((self.plan.roster[dealer].peer(), self.headers[dealer].as_ref()?.value.clone()))
    }

    /// Takes a member's step. One that is late or repeated is ignored.
    pub fn hear(
        &mut self,
        now: Millis,
        from: PeerKey,
        step: Step,
        message: &Message,
        out: &mut Out,
    ) -> Result<(), Garbled> {
        if !self.awaited.contains(&from) {
            return Ok(());
        }
        match (self.phase, step, self.plan.holder_index(from)) {
            (Phase::Dealing, Step::Dealt(header), _) => self.dealt(now, from, header)?,
            (Phase::Delivering, Step::Holding, _) => {}
            (Phase::Delivering, Step::Missing(dealers), Some(holder)) => {
                self.repair(holder, &dealers, out);
                return Ok(());
            }
            (Phase::Answering, Step::Answers(dealers), Some(holder)) => {
                self.answered(holder, dealers, message)?
            }
            (Phase::Signing, Step::Agreed(signed), Some(holder)) => self.signed(from, holder, signed)?,
            (Phase::Fetching, Step::Sum, Some(holder)) => self.fetched(holder, message)?,
            (Phase::Checking, Step::Products(challenge), Some(holder))
                if challenge == self.release.challenge =>
            {
                self.multiplied(holder, message)?;
            }
            _ => return Ok(()),
        }
        self.awaited.remove(&from);
        Ok(())
    }

    /// Puts a member out of the cohort.
    pub fn lose(&mut self, member: PeerKey, fault: Fault, out: &mut Out) {
        if self.phase == Phase::Over || !self.present.remove(&member) {
            return;
        }
        self.awaited.remove(&member);
        self.faults.entry(member).or_insert(fault);
        if matches!(self.phase, Phase::Dealing | Phase::Delivering) {
            self.tell_holders(&Step::Gone(member), out);
        }
    }

    /// Takes the result of this cohort's job.
    pub fn worked(&mut self, now: Millis, done: Done, out: &mut Out) {
        self.keep_time(now);
        let next = match (self.phase, done) {
            (Phase::Deciding, Done::Decided { verdicts, agreement, .. }) => {
                self.propose(now, verdicts, agreement, out)
            }
            (Phase::Unmasking, Done::Unmasked { dealers, total: Ok(total), .. }) => {
                return self.finish(Ok((dealers, total)), out);
            }
            (Phase::Unmasking, Done::Unmasked { total: Err(check), .. }) => self.doubt(now, check, out),
            _ => Ok(()),
        };
        next.unwrap_or_else(|failure| self.finish(Err(failure), out));
    }

    fn keep_time(&mut self, now: Millis) {
        let spent = now - std::mem::replace(&mut self.timed_to, now);
        match self.phase {
            Phase::Dealing | Phase::Delivering => self.phases.sharing += spent,
            Phase::Answering | Phase::Deciding => self.phases.verifying += spent,
            Phase::Over => {}
            _ => self.phases.releasing += spent,
        }
    }

    /// Ends each phase whose answers are in or whose time is up.
    pub fn advance(&mut self, now: Millis, out: &mut Out) {
        self.keep_time(now);
        while let Some(deadline) = self.deadline {
            if deadline <= now {
                self.awaited.clone().into_iter().for_each(|member| self.lose(member, Fault::Silent, out));
            }
            let quorum = self.plan.quorums.quorum();
            // Products that are in still count when their holder has left since.
            let hopeless = self.phase != Phase::Checking && self.holders().count() < quorum;
            let next = match self.phase {
                _ if hopeless => Err(Failure::NoQuorum),
                Phase::Signing if self.release.signatures.len() >= quorum => self.fetch(now, true, out),
                _ if !self.awaited.is_empty() => return,
                Phase::Dealing => self.deliver(now, out),
                Phase::Delivering => self.query(now, out),
                Phase::Answering => self.decide(out),
                Phase::Fetching => self.fetch(now, false, out),
                Phase::Checking => self.unmask(out),
                _ => Err(Failure::NoQuorum),
            };
            next.unwrap_or_else(|failure| self.finish(Err(failure), out));
        }
    }

    fn finish(&mut self, result: Result<(Vec<PeerKey>, Total), Failure>, out: &mut Out) {
        for member in self.plan.roster.iter().chain(&self.plan.helper).map(Signed::peer) {
            // Those who were counted hear of it once the sum is on disk.
            if !result.as_ref().is_ok_and(|(dealers, _)| dealers.contains(&member)) {
                self.tell(member, Step::Over { counted: false }, out);
            }
        }
        (self.phase, self.deadline, self.result) = (Phase::Over, None, Some(result));
        (self.awaited, self.release) = Default::default();
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.deadline
    }
}

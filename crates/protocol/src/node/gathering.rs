//! Step 0: the wait for volunteers to train and check in.

use std::collections::{BTreeMap, BTreeSet};

use super::members::Members;
use crate::{Millis, PeerKey, Signed, plan::CheckIn, tasks::Code};

/// The time to train in the first round, when nothing has been measured.
pub const FIRST_TRAINING_TIME: Millis = 60_000;
const LEAST_TRAINING_TIME: Millis = 5000;
/// After this, volunteers are sent the manifest directly, in case gossip missed them.
pub const REMINDER: Millis = 2000;
/// The least time that the last volunteers get to finish, once most have.
const LEAST_GRACE: Millis = 250;

pub struct Gathering {
    since: Millis,
    /// No plan is made before this, so that a person can watch.
    not_before: Millis,
    /// The time to fetch, train and check in.
    allowance: Millis,
    deadline: Millis,
    reminder: Option<Millis>,
    /// How far the last volunteers have been hurried.
    urgency: u8,
    /// Those who were sent the manifest, unless everybody was.
    asked: Option<BTreeSet<PeerKey>>,
    pub check_ins: BTreeMap<PeerKey, Signed<CheckIn>>,
    /// Those who have nothing to deal in this attempt.
    pub declined: BTreeMap<PeerKey, Code>,
    /// How long each took to check in the first time.
    times: BTreeMap<PeerKey, Millis>,
}

impl Gathering {
    /// `bytes` is what each has to fetch. If they are to be `chosen`, nobody is asked yet.
    pub fn new(now: Millis, pace: Millis, training_time: Millis, bytes: usize, chosen: bool) -> Self {
        // Fetching is allowed a quarter of a megabyte a second.
        let allowance = training_time + 5000 + bytes as Millis / 250;
        let (check_ins, declined, times) = Default::default();
        let (deadline, reminder, asked) = (now + allowance, Some(now + REMINDER), chosen.then(BTreeSet::new));
        Self {
            since: now,
            not_before: now + pace,
            allowance,
            deadline,
            reminder,
            urgency: 0,
            asked,
            check_ins,
            declined,
            times,
        }
    }

    pub fn since(&self) -> Millis {
        self.since
    }

    /// Whether only some volunteers are asked.
    pub fn is_chosen(&self) -> bool {
        self.asked.is_some()
    }

    pub fn asks(&self, peer: &PeerKey) -> bool {
        self.asked.as_ref().is_none_or(|asked| asked.contains(peer))
    }

    /// Asks these as well, and gives them their time.
    pub fn ask(&mut self, now: Millis, peers: &[PeerKey]) {
        if self.asked.as_ref().is_some_and(BTreeSet::is_empty) || now >= self.deadline {
            self.restart(now);
        }
        self.asked.iter_mut().for_each(|asked| asked.extend(peers));
    }

    /// Whether those who were chosen can still make a cohort.
    pub fn is_viable(&self, now: Millis, least: usize) -> bool {
        let hopeful = |peer: &&PeerKey| {
            self.check_ins.contains_key(peer) || now < self.deadline && !self.declined.contains_key(peer)
        };
        self.asked.iter().flatten().filter(hopeful).count() >= least
    }

    /// Whether a peer's time ran out before it was heard from.
    pub fn has_missed(&self, now: Millis, peer: &PeerKey) -> bool {
        now >= self.deadline && self.asks(peer) && !self.has_heard(peer)
    }

    /// Starts the clock again, because until now there were too few to go on with.
    pub fn restart(&mut self, now: Millis) {
        self.deadline = now + self.allowance;
    }

    pub fn check_in(&mut self, now: Millis, joined: Millis, check_in: Signed<CheckIn>) {
        self.times.entry(check_in.peer()).or_insert(now - joined.max(self.since));
        self.check_ins.insert(check_in.peer(), check_in);
    }

    /// Those to remind of the manifest, once.
    pub fn remind(&mut self, now: Millis, members: &Members) -> Vec<PeerKey> {
        if self.reminder.take_if(|at| *at <= now).is_none() {
            return Vec::new();
        }
        let silent = members.all.iter().filter(|(peer, it)| {
            it.joined.is_some() && self.asks(peer) && !self.check_ins.contains_key(peer)
        });
        silent.map(|(peer, _)| *peer).collect()
    }

    /// Once more than half are in, and again at three quarters: the rest, and how much longer they may train.
    /// Only those that are far slower are cut short. Four volunteers are too few to say what is usual.
    pub fn hurry(&mut self, now: Millis, members: &Members) -> Option<(Vec<PeerKey>, Millis)> {
        let asked = || members.volunteers().map(|it| it.who.peer).filter(|peer| self.asks(peer));
        let silent = || asked().filter(|peer| !self.has_heard(peer));
        let rest = silent().count();
        let (urgency, times) = match (asked().count() - rest, rest) {
            (heard, rest) if heard + rest <= 4 || heard <= rest => return None,
            (heard, rest) if heard <= 3 * rest => (1, 3),
            _ => (2, 1),
        };
        let slow = (self.urgency < urgency).then(|| silent().collect())?;
        self.urgency = urgency;
        let taken = self.times.values().copied().max().unwrap_or(0);
        Some((slow, (times * taken).max(LEAST_GRACE).max(self.not_before.saturating_sub(now))))
    }

    /// Forgets a peer that has gone, or has been seated.
    pub fn forget(&mut self, peer: &PeerKey) {
        self.check_ins.remove(peer);
        self.declined.remove(peer);
        self.times.remove(peer);
        if let Some(asked) = &mut self.asked {
            asked.remove(peer);
        }
    }

    /// Whether more waiting is unlikely to bring enough for a sum that is taken only once.
    pub fn is_hopeless(&self, now: Millis) -> bool {
        now >= self.deadline || !self.declined.is_empty()
    }

    /// Whether a peer has checked in or declined.
    fn has_heard(&self, peer: &PeerKey) -> bool {
        self.check_ins.contains_key(peer) || self.declined.contains_key(peer)
    }

    /// The volunteers to seat, once nobody else is worth waiting for. They may be too few. With a `buffer`,
    /// that many need not wait for the rest, provided that the rest can make a cohort of their own.
    pub fn ready(
        &self,
        now: Millis,
        members: &Members,
        (least, buffer): (usize, Option<usize>),
        helper: Option<PeerKey>,
    ) -> Option<Vec<PeerKey>> {
        let helped = helper.is_none_or(|helper| self.check_ins.contains_key(&helper));
        let awaited = || {
            let silent =
                members.volunteers().filter(|it| self.asks(&it.who.peer) && !self.has_heard(&it.who.peer));
            let mut rest = silent.filter(|it| !it.lagging && it.rest == 0);
            let full = buffer.is_some_and(|buffer| self.check_ins.len() >= buffer);
            rest.next().is_some() && !(full && 1 + rest.count() >= least)
        };
        if now < self.not_before || now < self.deadline && (!helped || awaited()) {
            return None;
        }
        let ready: BTreeSet<_> = self.check_ins.keys().copied().filter(|_| helped).collect();
        Some(members.to_seat(&ready, least))
    }

    /// Three times what three quarters of the volunteers needed. Twice the old time if many were late.
    pub fn next_training_time(&self, late: usize) -> Millis {
        let mut times: Vec<_> = self.times.values().copied().collect();
        times.sort_unstable();
        let quartile = times.get((times.len() + late) * 3 / 4).map_or(2 * self.allowance, |time| 3 * time);
        quartile.clamp(LEAST_TRAINING_TIME, 3_600_000)
    }

    pub fn wake_at(&self, now: Millis) -> Option<Millis> {
        [self.not_before, self.deadline].into_iter().chain(self.reminder).filter(|&at| at > now).min()
    }
}

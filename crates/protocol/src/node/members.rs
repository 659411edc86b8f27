//! Who is let in, and how each has behaved.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{MEMBER_LIMIT, report::Who, speed::Speed};
use crate::{Millis, PeerKey, Signed, identity::Pass, manifest::Task, message::Refusal};

/// How many barred keys are remembered. Keys cost nothing to make, so the oldest are forgotten.
const BARRED_LIMIT: usize = 4096;
/// The most rounds in a row that a slow device sits out.
const PACE_LIMIT: u64 = 7;

/// An invite that the node honours.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// Its [`key`](crate::Invite::key).
    pub invite: PeerKey,
    /// The site that it was made for.
    pub name: Option<String>,
    /// Whether it admits only the first volunteer to join with it.
    pub once: bool,
    /// That volunteer.
    pub claimed_by: Option<PeerKey>,
}

/// A connected peer with a good invite.
pub struct Member {
    pub who: Who,
    pub pass: Signed<Pass>,
    pub slice: Option<u32>,
    /// When it agreed to the study. Only [`Members::set_joined`] changes this.
    pub joined: Option<Millis>,
    /// It missed the last training deadline, so rounds do not wait for it until it is heard from.
    pub lagging: bool,
    /// Rounds in a row that it held up.
    strikes: u32,
    /// Whether it was far slower than the others to deal, the last time.
    slow: bool,
    pub speed: Speed,
    /// How many of its shares went through the node, the last time. Of a newcomer, all are expected to.
    pub relayed: usize,
    /// Rounds that it still sits out, unless it is needed to make a cohort.
    pub rest: u32,
    /// Rounds in a row that it was ready and found no seat.
    pub left_over: u32,
    /// Chunks that it has fetched in this attempt.
    pub fetched: usize,
    /// Whether it has the properties that the study selects on.
    pub selected: bool,
    /// The tasks that the organiser has been told it did not do.
    pub refused: Vec<Task>,
    /// The cohort and the lobby that it was last told of.
    pub told_cohort: Vec<PeerKey>,
    pub told_lobby: Option<(u32, Option<u32>)>,
}

impl Member {
    /// A first slip is forgiven. After that each one doubles the rest.
    pub fn judge(&mut self, held_up: bool) {
        self.strikes = if held_up { self.strikes + 1 } else { 0 };
        self.rest = (1_u32 << self.strikes.min(5)).saturating_sub(2);
    }

    /// Dealing cannot be cut short as training can. So a device that is slow at it twice in a row takes part
    /// just so often that its `lag` is a tenth of the time.
    pub fn pace(&mut self, lag: Option<Millis>, round: Millis) {
        if let (true, Some(lag)) = (std::mem::replace(&mut self.slow, lag.is_some()), lag) {
            let rounds = 10 * lag / round.saturating_sub(lag).max(1);
            self.rest = self.rest.max(rounds.min(PACE_LIMIT) as u32);
        }
    }
}

pub struct Members {
    node: PeerKey,
    helper: Option<PeerKey>,
    pub all: BTreeMap<PeerKey, Member>,
    admissions: BTreeMap<PeerKey, Admission>,
    /// The helper's own invites, which take the place of the node's.
    by_helper: Option<BTreeMap<PeerKey, Admission>>,
    /// Hellos whose invites may be the helper's, kept until it has joined.
    pub before_helper: BTreeMap<PeerKey, (Signed<Pass>, bool)>,
    barred: VecDeque<PeerKey>,
    joined: usize,
}

impl Members {
    pub fn new(node: PeerKey, helper: Option<PeerKey>) -> Self {
        let (all, admissions, before_helper, barred) = Default::default();
        Self { node, helper, all, admissions, by_helper: None, before_helper, barred, joined: 0 }
    }

    pub fn honour(&mut self, admissions: Vec<Admission>) {
        let before = std::mem::take(&mut self.admissions);
        for mut admission in admissions {
            // A claim may not have reached the host's list yet.
            admission.claimed_by =
                admission.claimed_by.or(before.get(&admission.invite).and_then(|it| it.claimed_by));
            self.admissions.insert(admission.invite, admission);
        }
    }

    /// Gives the invites and the bars to the members of the next run, and says who is connected.
    pub fn hand_over(&mut self, next: &mut Self) -> Vec<(PeerKey, Signed<Pass>, bool)> {
        (next.admissions, next.barred) =
            (std::mem::take(&mut self.admissions), std::mem::take(&mut self.barred));
        self.joined = 0;
        let members =
            std::mem::take(&mut self.all).into_iter().map(|(peer, it)| (peer, (it.pass, it.who.tab)));
        members
            .chain(std::mem::take(&mut self.before_helper))
            .map(|(peer, (pass, tab))| (peer, pass, tab))
            .collect()
    }

    pub fn honour_helper(&mut self, invites: Vec<PeerKey>) {
        let admission = |invite| (invite, Admission { invite, name: None, once: false, claimed_by: None });
        self.by_helper = Some(invites.into_iter().map(admission).collect());
    }

    /// Why this invite does not let this peer in, if it does not.
    fn refusal(&self, peer: PeerKey, invite: PeerKey) -> Option<Refusal> {
        match self.by_helper.as_ref().unwrap_or(&self.admissions).get(&invite) {
            _ if Some(peer) == self.helper => None,
            _ if self.barred.contains(&peer) => Some(Refusal::Barred),
            None => Some(Refusal::UnknownInvite),
            Some(admission) => {
                admission.claimed_by.filter(|&first| first != peer).map(|_| Refusal::UsedInvite)
            }
        }
    }

    /// The members whose invites no longer hold.
    pub fn lapsed(&self) -> Vec<(PeerKey, Refusal)> {
        let refusal =
            |(&peer, member): (_, &Member)| Some((peer, self.refusal(peer, member.pass.value.invite)?));
        self.all.iter().filter_map(refusal).collect()
    }

    /// Lets a peer in, and gives it the least used of `slices` parts of the public data.
    pub fn admit(
        &mut self,
        peer: PeerKey,
        pass: Signed<Pass>,
        tab: bool,
        slices: u32,
    ) -> Result<Option<u32>, Refusal> {
        let invite = pass.value.invite;
        self.refusal(peer, invite).map_or(Ok(()), Err)?;
        if !pass.admits(peer, self.node) {
            return Err(Refusal::UnknownInvite);
        }
        let helps = Some(peer) == self.helper;
        if self.all.len() >= MEMBER_LIMIT && !helps {
            return Err(Refusal::Full);
        }
        let slice = if helps || slices == 0 { None } else { self.least_used(slices) };
        let name = if helps {
            Some("the helper".to_owned())
        } else {
            self.admissions.get(&invite).and_then(|it| it.name.clone())
        };
        let member = Member {
            who: Who { peer, name, tab },
            pass,
            slice,
            joined: None,
            lagging: false,
            strikes: 0,
            slow: false,
            speed: Speed::default(),
            relayed: usize::from(u16::MAX),
            rest: 0,
            left_over: 0,
            fetched: 0,
            selected: false,
            refused: Vec::new(),
            told_cohort: Vec::new(),
            told_lobby: None,
        };
        // A hello that was kept would later be taken for a new member's.
        self.before_helper.remove(&peer);
        self.all.insert(peer, member);
        Ok(slice)
    }

    fn least_used(&self, slices: u32) -> Option<u32> {
        let mut users = vec![0; slices as usize];
        self.all.values().filter_map(|member| member.slice).for_each(|slice| users[slice as usize] += 1);
        (0..slices).min_by_key(|&slice| users[slice as usize])
    }

    /// Has a member join or sit out. Gives nothing if that is no change.
    pub fn set_joined(&mut self, peer: PeerKey, joined: Option<Millis>) -> Option<&mut Member> {
        let member = self.all.get_mut(&peer).filter(|member| member.joined.is_some() != joined.is_some())?;
        member.joined = joined;
        if Some(peer) != self.helper {
            self.joined = if joined.is_some() { self.joined + 1 } else { self.joined - 1 };
        }
        Some(member)
    }

    /// How many [`volunteers`](Self::volunteers) there are.
    pub fn joined(&self) -> usize {
        self.joined
    }

    /// Keeps a hello with an unknown invite, if the helper has yet to say which invites are its own. A
    /// refusal is final, so a restart of the node would otherwise lose everybody who is back first.
    pub fn keep_for_helper(&mut self, peer: PeerKey, pass: Signed<Pass>, tab: bool) -> bool {
        let keeps =
            self.lacks_helper() && self.by_helper.is_none() && self.before_helper.len() < MEMBER_LIMIT;
        self.before_helper.extend(keeps.then_some((peer, (pass, tab))));
        keeps
    }

    /// Uses up a joining member's invite if it is for one volunteer. Gives the invite if so.
    pub fn claim(&mut self, peer: PeerKey) -> Result<Option<PeerKey>, Refusal> {
        let Some(member) = self.all.get(&peer).filter(|_| Some(peer) != self.helper) else { return Ok(None) };
        let invite = member.pass.value.invite;
        self.refusal(peer, invite).map_or(Ok(()), Err)?;
        // A helper counts one dealer for each of its invites, so a second would only fail verification.
        if self.by_helper.is_some() && self.volunteers().any(|other| other.pass.value.invite == invite) {
            return Err(Refusal::UsedInvite);
        }
        let unclaimed = self.admissions.get_mut(&invite).filter(|it| it.once && it.claimed_by.is_none());
        Ok(unclaimed.map(|admission| admission.claimed_by = Some(peer)).map(|()| invite))
    }

    pub fn bar(&mut self, peer: PeerKey) {
        self.barred.truncate(BARRED_LIMIT - 1);
        self.barred.push_front(peer);
    }

    /// Those who have joined, without the helper.
    pub fn volunteers(&self) -> impl Iterator<Item = &Member> {
        self.all.values().filter(|member| member.joined.is_some() && Some(member.who.peer) != self.helper)
    }

    /// Whether the study pins a helper that has not joined.
    pub fn lacks_helper(&self) -> bool {
        self.helper.is_some_and(|helper| self.all.get(&helper).is_none_or(|member| member.joined.is_none()))
    }

    /// The volunteers among `ready` to seat, first those that have waited longest. Those that rest are
    /// taken only as far as they are needed to make `least`.
    pub fn to_seat(&self, ready: &BTreeSet<PeerKey>, least: usize) -> Vec<PeerKey> {
        let mut members: Vec<_> =
            self.volunteers().filter(|member| ready.contains(&member.who.peer)).collect();
        members.sort_by_key(|member| (member.rest, std::cmp::Reverse(member.left_over)));
        let rested = members.iter().filter(|member| member.rest == 0).count();
        members.iter().take(rested.max(least)).map(|member| member.who.peer).collect()
    }
}

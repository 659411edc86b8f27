//! What a cohort asks of the node's memory, and what it shows of its members' links.

use super::{Cohort, Phase};
use crate::{
    Millis, PeerKey,
    node::{LOAD_LIMIT, report::Fault, speed::Carriage},
};

/// The fetched sums, and the vectors that unmasking makes of them, as a multiple of the former.
const SUM_COPIES: usize = 3;
/// Small shares still take the node's time. With more dealers at once, its own backlog would run out their deadlines.
const DEALERS_AT_ONCE: usize = 512;

impl Cohort {
    /// The most bytes that it is likely to have at the node at once, from now on.
    pub fn load(&self, now: Millis) -> usize {
        let scheme = &self.context.scheme;
        let sums = (SUM_COPIES * self.plan.quorums.threshold()).saturating_mul(scheme.sum_len());
        if now >= self.lighter_at() && (1..=self.present.len() / 4).contains(&self.awaited.len()) {
            return sums;
        }
        let shares = self.delivery.expected.min(self.plan.roster.len() * self.plan.holders().len());
        let sharing = matches!(self.phase, Phase::Dealing | Phase::Delivering);
        let relayed = if sharing { shares.saturating_mul(scheme.share_len()) } else { 0 };
        relayed.saturating_add(sums).max(LOAD_LIMIT / DEALERS_AT_ONCE * self.plan.roster.len())
    }

    /// From then on, a few stragglers in it do not keep other cohorts waiting.
    pub fn lighter_at(&self) -> Millis {
        self.delivery.since + self.repair_wait()
    }

    /// How many of a member's shares went through the node, if it dealt.
    pub fn relayed_from(&self, member: PeerKey) -> Option<usize> {
        self.headers[self.plan.dealer_index(member)?].as_ref()?;
        Some(self.delivery.relayed.iter().filter(|(dealer, _)| *dealer == member).count())
    }

    /// What the round has shown of a member's links, if anything.
    pub fn carriage(&self, member: PeerKey) -> Option<Carriage> {
        let (dealers, holders) = (self.plan.roster.len(), self.plan.holders().len());
        let silent = self.faults.values().filter(|&&fault| fault == Fault::Silent).count();
        if 2 * self.delivery.missed > dealers * holders || silent > (dealers / 4).max(1) {
            return Some(Carriage::Jammed);
        }
        match self.faults.get(&member) {
            Some(Fault::Silent | Fault::Unconfirmed | Fault::Disputed) => Some(Carriage::Late),
            // A cohort that ends before its shares are checked has measured nothing.
            None if self.phases.verifying > 0 => {
                Some(Carriage::Timely(self.plan.bytes_held(&self.context.scheme), self.phases.sharing))
            }
            _ => None,
        }
    }
}

//! Step 2: the node gathers headers, passes on the shares that have no other route, and asks for repairs.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cohort, Garbled, Next, Phase};
use crate::{
    Effect, Message, Millis, PeerKey, Signed,
    message::Step,
    node::{Out, report::Failure},
    plan::{DealHeader, REPAIRS},
    wire,
};

/// Every header goes to every holder, so one swollen header would push the list past their limit.
const HEADER_LIMIT: usize = 8 << 10;
/// Less than this is no more than a busy moment.
const LEAST_LAG: Millis = 400;

#[derive(Default)]
pub struct Delivery {
    /// The pairs of dealer and holder whose share has been passed on.
    pub(super) relayed: BTreeSet<(PeerKey, PeerKey)>,
    /// How many were expected to be.
    pub(super) expected: usize,
    pub(super) since: Millis,
    /// How many shares had not come by the first repair.
    pub(super) missed: usize,
    /// How often each holder has asked again.
    repairs: BTreeMap<usize, u32>,
    /// How long each dealer took to deal, quickest first.
    times: Vec<(PeerKey, Millis)>,
}

impl Delivery {
    pub fn new(since: Millis, expected: usize) -> Self {
        Self { since, expected, ..Self::default() }
    }
}

impl Cohort {
    pub(super) fn dealt(
        &mut self,
        now: Millis,
        from: PeerKey,
        header: Signed<DealHeader>,
    ) -> Result<(), Garbled> {
        let dealer = usize::from(header.value.dealer);
        if wire::to_bytes(&header).len() > HEADER_LIMIT {
            return Err("its deal's header is oversized");
        }
        if self.plan.dealer_index(from) != Some(dealer) || !self.plan.has_header(&self.hash(), &header) {
            return Err("it sent a deal that is not its own");
        }
        self.headers[dealer] = Some(header);
        self.delivery.times.push((from, self.phases.sharing + now - self.timed_to));
        Ok(())
    }

    /// How much longer a dealer took than three quarters of the cohort, if it took over three times as long.
    pub fn lag_of(&self, dealer: PeerKey) -> Option<Millis> {
        let times = &self.delivery.times;
        let (usual, own) = (times.get(times.len() * 3 / 4)?.1, times.iter().find(|it| it.0 == dealer)?.1);
        (own > (3 * usual).max(usual + LEAST_LAG)).then(|| own - usual)
    }

    /// Passes on one sealed share for each pair of the cohort.
    pub fn relay(&mut self, message: Message, out: &mut Out) {
        let Some(holder) = message.receiver.filter(|&to| self.holders().any(|(_, holder)| holder == to))
        else {
            return;
        };
        if matches!(self.phase, Phase::Dealing | Phase::Delivering)
            && self.present.contains(&message.sender)
            && self.delivery.relayed.insert((message.sender, holder))
        {
            out.effects.push(Effect::Send { to: holder, message: message.passed_on() });
        }
    }

    /// Tells the holders whose shares to wait for.
    pub(super) fn deliver(&mut self, now: Millis, out: &mut Out) -> Next {
        let dealers: Vec<u16> = self.headers.iter().flatten().map(|header| header.value.dealer).collect();
        if dealers.len() < self.least_dealers {
            return Err(Failure::NoQuorum);
        }
        let holders = self.tell_holders(&Step::Dealers(dealers), out);
        self.enter(Phase::Delivering, holders, now + Millis::from(REPAIRS + 1) * self.repair_wait());
        Ok(())
    }

    pub(super) fn repair(&mut self, holder: usize, dealers: &[u16], out: &mut Out) {
        let repairs = self.delivery.repairs.entry(holder).or_default();
        if *repairs >= REPAIRS {
            return;
        }
        *repairs += 1;
        if *repairs == 1 {
            // It cannot miss its own, and one liar in three must not make a majority.
            self.delivery.missed += dealers.len().min(self.plan.roster.len() - 1);
        }
        for (dealer, member) in (0..).zip(&self.plan.roster) {
            if dealers.contains(&dealer) && self.present.contains(&member.peer()) {
                self.tell(member.peer(), Step::Resend { holder: holder as u16 }, out);
            }
        }
    }
}

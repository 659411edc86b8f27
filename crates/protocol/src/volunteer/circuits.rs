//! What a volunteer knows of its circuits through the study's relays.

use std::collections::{BTreeMap, BTreeSet};

use super::Out;
use crate::{
    Effect, Millis, PeerKey,
    plan::LINK_WAIT,
    relays::{Address, Order},
};

/// How long a circuit that has ended gets to open again, through another relay if need be.
const REOPEN_WAIT: Millis = 3000;
/// The most peers that are remembered as unreached.
const UNREACHED_LIMIT: usize = 4096;

#[derive(Default)]
pub struct Circuits {
    /// From the study that the volunteer agreed to, so the node cannot add one.
    relays: Vec<Address>,
    /// The others in the cohort, and until when a circuit to each is worth waiting for.
    members: BTreeMap<PeerKey, Option<Millis>>,
    open: BTreeSet<PeerKey>,
    /// Peers whose circuits were waited for in vain, and hold up no second round.
    unreached: BTreeSet<PeerKey>,
}

impl Circuits {
    pub fn use_relays(&mut self, relays: Vec<Address>, out: &mut Out) {
        if relays != self.relays {
            out.effects.push(Effect::Relay(Order::Use(relays.clone())));
            *self = Self { relays, ..Self::default() };
        }
    }

    /// Takes the others in the cohort. True if a new one is waited for.
    pub fn meet(&mut self, now: Millis, members: impl Iterator<Item = PeerKey>, out: &mut Out) -> bool {
        let (before, mut fresh) = (std::mem::take(&mut self.members), false);
        for peer in members.filter(|_| !self.relays.is_empty()) {
            let untried = !self.open.contains(&peer) && !self.unreached.contains(&peer);
            fresh |= untried && !before.contains_key(&peer);
            self.members
                .insert(peer, before.get(&peer).copied().unwrap_or(untried.then_some(now + LINK_WAIT)));
        }
        if !before.keys().eq(self.members.keys()) {
            out.effects.push(Effect::Relay(Order::Reach(self.members.keys().copied().collect())));
        }
        fresh
    }

    /// A circuit has opened, closed or failed to open. True if it was one of the first two.
    pub fn set(&mut self, now: Millis, peer: PeerKey, open: bool) -> bool {
        let changed = if open { self.open.insert(peer) } else { self.open.remove(&peer) };
        if open {
            self.unreached.remove(&peer);
        }
        self.members.entry(peer).and_modify(|until| *until = (changed && !open).then_some(now + REOPEN_WAIT));
        changed
    }

    pub fn is_open(&self, peer: PeerKey) -> bool {
        self.open.contains(&peer)
    }

    pub fn is_awaited(&self, peer: PeerKey) -> bool {
        self.members.get(&peer).is_some_and(Option::is_some)
    }

    pub fn give_up(&mut self, peer: PeerKey) {
        self.members.entry(peer).and_modify(|until| *until = None);
    }

    /// A circuit has lost a share.
    pub fn renew(&mut self, peer: PeerKey, out: &mut Out) {
        out.effects.extend(self.is_open(peer).then_some(Effect::Relay(Order::Renew(peer))));
    }

    /// When the next wait ends, at the latest.
    pub fn awaited(&self) -> Option<Millis> {
        self.members.values().flatten().copied().min()
    }

    /// Ends the waits that last no longer than this.
    pub fn lapse(&mut self, by: Millis) {
        for (&peer, until) in &mut self.members {
            if until.take_if(|until| *until <= by).is_some() && self.unreached.len() < UNREACHED_LIMIT {
                self.unreached.insert(peer);
            }
        }
    }
}

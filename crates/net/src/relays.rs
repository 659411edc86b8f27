//! Which of a study's relays are up, and which of them carries the circuit to each peer. No I/O.

use std::collections::HashMap;

use libp2p::PeerId;
use protocol::Millis;

use crate::mesh::Backoff;

const RETRY: Backoff = Backoff { first: 500, longest: 30_000 };
/// Once one relay is up, how long the others get before circuits are made without them.
const STRAGGLING: Millis = 2_000;
/// How often a peer is sought at the relay that was chosen for it. Its reservation may only be late.
const TRIES: usize = 4;

#[derive(Default)]
struct Relay {
    up: bool,
    /// Whether its first reservation has been answered or has failed.
    tried: bool,
    /// None while a reservation is held or asked for.
    reserve_at: Option<Millis>,
    failures: u32,
}

struct Way {
    relay: usize,
    misses: usize,
}

/// Relays go by their place in the study's list.
pub struct Relays {
    all: Vec<Relay>,
    ways: HashMap<PeerId, Way>,
    first_up: Option<Millis>,
}

impl Relays {
    pub fn new(count: usize) -> Self {
        let all = (0..count).map(|_| Relay { reserve_at: Some(0), ..Relay::default() }).collect();
        Self { all, ways: HashMap::new(), first_up: None }
    }

    /// A relay to ask for a reservation now.
    pub fn next_to_reserve(&mut self, now: Millis) -> Option<usize> {
        self.all.iter_mut().position(|relay| relay.reserve_at.take_if(|at| *at <= now).is_some())
    }

    pub fn reserved(&mut self, relay: usize, now: Millis) {
        self.all[relay] = Relay { up: true, tried: true, ..Relay::default() };
        self.first_up.get_or_insert(now);
    }

    pub fn lost(&mut self, relay: usize, now: Millis) {
        let relay = &mut self.all[relay];
        (relay.up, relay.tried, relay.reserve_at) =
            (false, true, Some(now + RETRY.after(&mut relay.failures)));
    }

    pub fn are_all_down(&self) -> bool {
        self.all.iter().all(|relay| relay.tried && !relay.up)
    }

    /// From when circuits may be made. Any sooner, and the quickest relay would get them all.
    pub fn ready_at(&self) -> Option<Millis> {
        let first_up = self.first_up.filter(|_| self.all.iter().any(|relay| relay.up))?;
        Some(first_up + if self.all.iter().all(|relay| relay.tried) { 0 } else { STRAGGLING })
    }

    pub fn due(&self) -> Option<Millis> {
        self.all.iter().filter_map(|relay| relay.reserve_at).min()
    }

    /// The relay to seek a peer at: the one with the fewest of this volunteer's circuits, and then each in turn.
    pub fn choose(&mut self, peer: PeerId) -> Option<usize> {
        let up_from = |first: usize| {
            let places = (first..first + self.all.len()).map(|place| place % self.all.len());
            places.filter(|place| self.all[*place].up)
        };
        let way = match self.ways.get(&peer).filter(|way| self.all[way.relay].up) {
            Some(&Way { relay, misses }) => {
                Way { relay: up_from(relay + usize::from(misses >= TRIES)).next()?, misses }
            }
            None => {
                let load = |relay: &usize| self.ways.values().filter(|way| way.relay == *relay).count();
                let any = peer.as_ref().digest().first_chunk().map_or(0, |[.., byte]: &[u8; 8]| *byte);
                Way { relay: up_from(any.into()).min_by_key(load)?, misses: 0 }
            }
        };
        Some(self.ways.entry(peer).insert_entry(way).get().relay)
    }

    /// A circuit is opening, from either side. The peer may yet refuse it.
    pub fn carries(&mut self, relay: usize, peer: PeerId) {
        self.ways.entry(peer).or_insert(Way { relay, misses: 0 }).relay = relay;
    }

    pub fn found(&mut self, peer: PeerId) {
        self.ways.entry(peer).and_modify(|way| way.misses = 0);
    }

    /// A peer was not found. True once it has been sought at every relay.
    pub fn missed(&mut self, peer: PeerId) -> bool {
        self.ways.get_mut(&peer).is_some_and(|way| {
            way.misses += 1;
            way.misses + 1 >= TRIES + self.all.len()
        })
    }

    /// The next circuit to this peer takes another relay, if there is one.
    pub fn distrust(&mut self, peer: PeerId) {
        self.ways.entry(peer).and_modify(|way| way.misses = TRIES);
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.ways.remove(&peer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peer(seed: u8) -> PeerId {
        crate::keys::peer_id(protocol::Identity::from_seed([seed; 32]).key()).unwrap()
    }

    fn up(count: usize) -> Relays {
        let mut relays = Relays::new(count);
        (0..count).for_each(|relay| relays.reserved(relay, 0));
        relays
    }

    #[test]
    fn circuits_are_spread_evenly_over_the_relays_that_are_up() {
        let mut relays = up(3);
        let loads = |relays: &mut Relays| {
            let chosen: Vec<_> = (0..12).filter_map(|seed| relays.choose(peer(seed))).collect();
            [0, 1, 2].map(|relay| chosen.iter().filter(|it| **it == relay).count())
        };
        assert_eq!(loads(&mut relays), [4, 4, 4]);
        relays.lost(1, 0);
        assert_eq!(loads(&mut relays), [6, 0, 6]);
    }

    #[test]
    fn a_peer_that_is_not_found_is_sought_at_every_relay() {
        let mut relays = up(3);
        let tries: Vec<_> =
            (0..6).map(|_| (relays.choose(peer(1)).unwrap(), relays.missed(peer(1)))).collect();
        let at = |step| (tries[0].0 + step) % 3;
        assert_eq!(tries[3..], [(at(0), false), (at(1), false), (at(2), true)]);
    }

    #[test]
    fn a_silent_relay_holds_circuits_up_only_briefly() {
        let mut relays = Relays::new(2);
        assert_eq!((relays.ready_at(), relays.are_all_down()), (None, false));
        relays.reserved(0, 50);
        assert_eq!(relays.ready_at(), Some(50 + STRAGGLING));
        relays.lost(1, 60);
        assert_eq!(relays.ready_at(), Some(50));
        relays.lost(0, 70);
        assert_eq!((relays.ready_at(), relays.are_all_down()), (None, true));
    }
}

//! The virtual network: ordered connections, direct links that may fail, and gossip.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use bytes::Bytes;
use rand::RngExt;

use super::{Control, Due, Order, Packet, Seen, Simulation, cost};
use crate::{
    Effect, Event, Message, Millis, PeerKey,
    wire::{FIRST_LIMIT, GOSSIP_LIMIT, STRANGER_LIMIT},
};

/// A peer, and the peer at the other end.
type Pair = (PeerKey, PeerKey);

/// One peer's end of a connection. The two ends close at different times.
struct End {
    connection: u64,
    /// When the last bytes sent from here arrive.
    drained: Millis,
    admitted: bool,
}

#[derive(Default)]
pub struct Network {
    ends: BTreeMap<Pair, End>,
    connections: u64,
    limits: BTreeMap<PeerKey, usize>,
    neighbours: BTreeMap<PeerKey, Vec<PeerKey>>,
    /// Each pair of which either tab has named the other, both ways round.
    named: BTreeSet<Pair>,
    /// These three hold each pair in order.
    dialling: BTreeSet<Pair>,
    linkable: BTreeMap<Pair, bool>,
    refused_until: BTreeMap<Pair, Millis>,
}

/// What the network does next.
pub enum Arrival {
    /// Gossip comes over no connection.
    Bytes {
        from: PeerKey,
        to: PeerKey,
        connection: Option<u64>,
        bytes: Bytes,
    },
    Open(Pair),
    Closed(Pair, u64),
}

fn ordered((one, other): Pair) -> Pair {
    (one.min(other), one.max(other))
}

fn pairs_of(peer: PeerKey) -> RangeInclusive<Pair> {
    (peer, PeerKey([0; 32]))..=(peer, PeerKey([u8::MAX; 32]))
}

impl Network {
    fn peers_of(&self, peer: PeerKey) -> Vec<PeerKey> {
        self.ends.range(pairs_of(peer)).map(|((_, other), _)| *other).collect()
    }

    fn wants(&self, tab: PeerKey, other: PeerKey) -> bool {
        self.neighbours.get(&tab).is_some_and(|tabs| tabs.contains(&other))
    }
}

impl Simulation {
    /// Carries out an effect on the network. A request to the host is handed back.
    pub(super) fn carry_out<O>(&mut self, by: PeerKey, effect: Effect<O>) -> Option<O> {
        match effect {
            Effect::Send { to, message } => self.send(Packet::new(by, to, message)),
            Effect::Publish(message) => {
                for to in self.network.peers_of(by) {
                    let admitted = self.network.ends.get(&(by, to)).is_some_and(|end| end.admitted);
                    if admitted && !self.chance.random_bool(self.setup.gossip_loss) {
                        self.send(Packet { gossip: true, ..Packet::new(by, to, message.clone()) });
                    }
                }
            }
            Effect::Neighbours(tabs) => self.set_neighbours(by, tabs),
            Effect::Turn(_) | Effect::Relay(_) => {}
            Effect::Limit(limit) => drop(self.network.limits.insert(by, limit)),
            Effect::Admit(peer) => {
                self.network.ends.entry((by, peer)).and_modify(|end| end.admitted = true);
            }
            Effect::Drop { peer, reason } => {
                self.show(Seen::Dropped { by, peer, reason: &reason });
                self.network.refused_until.insert(ordered((by, peer)), self.now + cost::REFUSAL);
                self.hang_up((by, peer));
            }
            Effect::Away(time) => {
                self.network.refused_until.insert(ordered((by, self.node_key)), self.now + time);
                self.hang_up((by, self.node_key));
            }
            Effect::Stop => self.switch_off(by, false),
            Effect::Host(output) => return Some(output),
        }
        None
    }

    /// Passes a packet through its sender's mischief and the taps, and sends what comes out.
    fn send(&mut self, packet: Packet) {
        if !self.network.ends.contains_key(&(packet.from, packet.to)) || self.drops_out(&packet) {
            return;
        }
        let mut control = Control { now: self.now, orders: Vec::new() };
        let mut packets = vec![packet];
        for tap in self.mischief.iter_mut().chain(&mut self.taps) {
            packets = packets.into_iter().flat_map(|packet| tap(packet, &mut control)).collect();
        }
        packets.into_iter().for_each(|packet| self.transmit(packet));
        control.orders.into_iter().for_each(|(delay, order)| self.order_after(delay, order));
    }

    pub(super) fn transmit(&mut self, packet: Packet) {
        let Packet { from, to, message, delay, gossip } = packet;
        let bytes = message.encode().concat().into();
        if gossip {
            // It takes a hop or two.
            let delay = delay + self.latency() + self.latency();
            self.schedule(delay, Due::Network(Arrival::Bytes { from, to, connection: None, bytes }));
        } else {
            self.transmit_bytes((from, to), bytes, delay);
        }
    }

    pub(super) fn transmit_bytes(&mut self, (from, to): Pair, bytes: Bytes, delay: Millis) {
        let earliest = self.now + delay + self.latency();
        let Some(end) = self.network.ends.get_mut(&(from, to)) else { return };
        end.drained = end.drained.max(earliest) + (bytes.len() / self.setup.bandwidth) as Millis;
        let (delay, connection) = (end.drained - self.now, Some(end.connection));
        self.schedule(delay, Due::Network(Arrival::Bytes { from, to, connection, bytes }));
    }

    fn latency(&mut self) -> Millis {
        self.chance.random_range(self.setup.latency.clone())
    }

    pub(super) fn arrive(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Bytes { from, to, connection, bytes } => self.deliver((from, to), connection, bytes),
            Arrival::Open(pair) => self.open(pair),
            Arrival::Closed(pair, connection) => {
                if self.network.ends.get(&pair).is_some_and(|end| end.connection == connection) {
                    self.hang_up(pair);
                }
            }
        }
    }

    fn deliver(&mut self, (from, to): Pair, connection: Option<u64>, bytes: Bytes) {
        let Some(end) = self.network.ends.get(&(to, from)) else { return };
        let limit = match connection {
            None => GOSSIP_LIMIT,
            Some(connection) if connection != end.connection => return,
            Some(_) if self.network.linkable.get(&ordered((from, to))) == Some(&false) => return,
            Some(_) if end.admitted => self.network.limits.get(&to).copied().unwrap_or(FIRST_LIMIT),
            Some(_) => STRANGER_LIMIT,
        };
        match Message::decode(bytes, limit) {
            Ok(message) => self.tell(to, Event::Message { from, message }),
            Err(error) => {
                self.tell(to, Event::Garbled { from, reason: error.to_string() });
                self.hang_up((to, from));
            }
        }
    }

    fn set_neighbours(&mut self, tab: PeerKey, tabs: Vec<PeerKey>) {
        self.network.neighbours.insert(tab, tabs.clone());
        self.network.named.extend(tabs.iter().flat_map(|&other| [(tab, other), (other, tab)]));
        tabs.into_iter().for_each(|other| self.dial((tab, other), 0));
        for other in self.network.peers_of(tab) {
            if other != self.node_key && !self.network.wants(tab, other) && !self.network.wants(other, tab) {
                self.hang_up((tab, other));
            }
        }
    }

    /// Starts to connect a volunteer to the node or to another tab.
    pub(super) fn dial(&mut self, pair: Pair, delay: Millis) {
        if !self.network.ends.contains_key(&pair) && self.network.dialling.insert(ordered(pair)) {
            let refused = self.network.refused_until.get(&ordered(pair)).copied().unwrap_or(0);
            let delay = delay.max(refused.saturating_sub(self.now)) + self.chance.random_range(cost::DIAL);
            self.schedule(delay, Due::Network(Arrival::Open(pair)));
        }
    }

    fn open(&mut self, (one, other): Pair) {
        let (node, pair) = (self.node_key, ordered((one, other)));
        self.network.dialling.remove(&pair);
        if other != node {
            // Tabs find each other through the node.
            let reachable = [one, other].iter().all(|&tab| self.network.ends.contains_key(&(tab, node)));
            let works = || !self.chance.random_bool(self.setup.link_failure);
            if !(reachable && *self.network.linkable.entry(pair).or_insert_with(works)) {
                for (tab, peer) in [(one, other), (other, one)] {
                    if self.network.wants(tab, peer) && !self.network.ends.contains_key(&(tab, peer)) {
                        self.tell(tab, Event::Disconnected(peer));
                    }
                }
                return;
            }
        } else if !self.is_running(one) {
            return;
        }
        self.network.connections += 1;
        for (here, there) in [(one, other), (other, one)] {
            let end = End { connection: self.network.connections, drained: self.now, admitted: here != node };
            if self.network.ends.insert((here, there), end).is_some() {
                self.tell(here, Event::Disconnected(there));
            }
            self.tell(here, Event::Connected(there));
        }
        if other == node {
            let network = &self.network;
            let lacking = |&tab: &PeerKey| {
                network.wants(one, tab) && network.neighbours.contains_key(&tab) || network.wants(tab, one)
            };
            let tabs: Vec<_> =
                network.named.range(pairs_of(one)).map(|pair| pair.1).filter(lacking).collect();
            tabs.into_iter().for_each(|tab| self.dial((one, tab), 0));
        }
    }

    /// Closes the first peer's end. The other closes once what was sent has arrived.
    pub(super) fn hang_up(&mut self, pair @ (here, there): Pair) {
        let latency = self.latency();
        if !self.close_end(pair, latency) {
            return;
        }
        self.tell(here, Event::Disconnected(there));
        if there == self.node_key || self.network.wants(here, there) {
            let delay = self.chance.random_range(cost::REDIAL);
            self.dial(pair, delay);
        }
    }

    fn close_end(&mut self, (here, there): Pair, notice: Millis) -> bool {
        let Some(end) = self.network.ends.remove(&(here, there)) else { return false };
        let delay = notice.max(end.drained.saturating_sub(self.now));
        self.schedule(delay, Due::Network(Arrival::Closed((there, here), end.connection)));
        true
    }

    /// Takes a peer off the network, with or without a word to those that it is connected to.
    pub(super) fn unplug(&mut self, peer: PeerKey, silently: bool) {
        self.network.neighbours.remove(&peer);
        self.network.limits.remove(&peer);
        for other in self.network.peers_of(peer) {
            let notice = if silently { self.chance.random_range(cost::NOTICE) } else { self.latency() };
            self.close_end((peer, other), notice);
        }
    }

    pub(super) fn cut(&mut self, (one, other): Pair) {
        self.network.linkable.insert(ordered((one, other)), false);
        if let Some(connection) = self.network.ends.get(&(one, other)).map(|end| end.connection) {
            let notice = self.chance.random_range(cost::NOTICE);
            self.schedule(notice, Due::Network(Arrival::Closed((one, other), connection)));
        }
    }

    /// Whether the sender leaves rather than send this. It is back for the next round, or soon if the run
    /// cannot go on without it.
    fn drops_out(&mut self, packet: &Packet) -> bool {
        const AWAY: Millis = 60_000;
        let Some(device) = self.devices.get_mut(&packet.from) else { return false };
        let moment = super::Moment::of(&packet.message.body);
        if device.leaves_at.take_if(|at| Some(*at) <= moment).is_none() {
            return false;
        }
        device.away = true;
        self.order(Order::Close(packet.from));
        self.schedule(AWAY, Due::Return(packet.from));
        true
    }
}

//! What a tab knows of the links around it, and the route that this gives each share.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Out,
    circuits::Circuits,
    status::{Link, Route},
};
use crate::{Body, Detour, Effect, Millis, PeerKey, plan::LINK_WAIT};

/// More than any cohort has.
const LIST_LIMIT: usize = 128;
/// The most tabs that are remembered as unreached.
const UNREACHED_LIMIT: usize = 4096;
/// After a link has failed to open, how long the other tabs get to open theirs before the node is used.
const BRIDGE_WAIT: Millis = 2000;
/// Once no link has opened for this long, and for so many round trips to the node, the rest are not waited for.
const LULL: Millis = 5000;
const LULL_TRIPS: Millis = 12;

/// The other members of the cohort, and the direct links among them.
pub struct Mesh {
    node: PeerKey,
    /// Whether this volunteer can make direct links at all.
    able: bool,
    neighbours: BTreeMap<PeerKey, Neighbour>,
    /// Each open link, with the links that the tab at its other end says it has.
    open: BTreeMap<PeerKey, Vec<PeerKey>>,
    /// Open links that lost a share. A browser takes many seconds to notice a dead one.
    doubted: BTreeSet<PeerKey>,
    /// Tabs whose links were waited for in vain. They are still dialled, but hold up no second round.
    unreached: BTreeSet<PeerKey>,
    /// Open links that go through a TURN server.
    turned: BTreeSet<PeerKey>,
    pub circuits: Circuits,
    /// When the last hello was sent, and how long the answer took.
    greeted: Option<Millis>,
    round_trip: Millis,
    /// When the lull ends the wait for links.
    lull_ends: Millis,
}

#[derive(Clone, Copy)]
struct Neighbour {
    tab: bool,
    /// Until when a link to it is worth waiting for, at most.
    awaited: Option<Millis>,
    /// Its link has closed, most likely with its tab. Until then the node may say so, and be spared a share.
    parting: Option<Millis>,
}

impl Mesh {
    pub fn new(node: PeerKey) -> Self {
        Self {
            node,
            able: false,
            neighbours: BTreeMap::new(),
            open: BTreeMap::new(),
            doubted: BTreeSet::new(),
            unreached: BTreeSet::new(),
            turned: BTreeSet::new(),
            circuits: Circuits::default(),
            greeted: None,
            round_trip: 0,
            lull_ends: 0,
        }
    }

    /// A hello has gone to the node.
    pub fn greet(&mut self, now: Millis) {
        self.greeted = Some(now);
    }

    /// The node has spoken.
    pub fn answered(&mut self, now: Millis) {
        self.round_trip = self.greeted.take().map_or(self.round_trip, |at| now - at);
    }

    fn keep_waiting(&mut self, now: Millis) {
        self.lull_ends = now + LULL + LULL_TRIPS * self.round_trip;
    }

    /// Says whether the study and the volunteer's kind allow direct links. If they no longer do, all are closed.
    pub fn allow(&mut self, able: bool, out: &mut Out) {
        if std::mem::replace(&mut self.able, able) != able {
            self.neighbours.clear();
            out.effects.extend((!able).then(|| Effect::Neighbours(Vec::new())));
        }
    }

    fn relay(&self) -> Option<(Route, PeerKey)> {
        Some((Route::Relayed, self.node))
    }

    /// Takes the members of the cohort, each with whether it is a tab.
    pub fn meet(&mut self, now: Millis, members: impl Iterator<Item = (PeerKey, bool)>, out: &mut Out) {
        let before = std::mem::take(&mut self.neighbours);
        // One failure may be the other tab's. Two, and no link at all, are likely this one's firewall.
        let hopeful = self.able && (!self.open.is_empty() || self.unreached.len() < 2);
        for (peer, tab) in members.filter(|(peer, _)| *peer != out.sender).take(LIST_LIMIT) {
            let tried = self.open.contains_key(&peer) || self.unreached.contains(&peer);
            let awaited = (hopeful && tab && !tried).then_some(now + LINK_WAIT);
            if awaited.is_some() && !before.contains_key(&peer) {
                self.keep_waiting(now);
            }
            let new = Neighbour { tab, awaited, parting: None };
            self.neighbours.insert(peer, before.get(&peer).copied().unwrap_or(new));
        }
        if self.circuits.meet(now, self.neighbours.keys().copied(), out) {
            self.keep_waiting(now);
        }
        self.turned.retain(|peer| self.open.contains_key(peer) || self.neighbours.contains_key(peer));
        if self.able && !before.keys().eq(self.neighbours.keys()) {
            let tabs = self.neighbours.iter().filter(|(_, neighbour)| neighbour.tab);
            out.effects.push(Effect::Neighbours(tabs.map(|(peer, _)| *peer).collect()));
        }
    }

    /// A link has opened, closed or failed to open.
    pub fn set_link(&mut self, now: Millis, peer: PeerKey, open: bool, out: &mut Out) {
        self.doubted.remove(&peer);
        let changed = if open {
            self.keep_waiting(now);
            self.unreached.remove(&peer);
            self.open.insert(peer, Vec::new()).is_none()
        } else {
            self.open.remove(&peer).is_some()
        };
        self.neighbours.entry(peer).and_modify(|neighbour| {
            neighbour.awaited = neighbour.awaited.filter(|_| !open).map(|until| until.min(now + BRIDGE_WAIT));
            if changed {
                neighbour.parting = (!open).then_some(now + BRIDGE_WAIT);
            }
        });
        if changed {
            self.announce(out);
        }
    }

    /// A way through a third party has opened, closed or failed to open.
    pub fn set_detour(&mut self, now: Millis, peer: PeerKey, by: Detour, open: bool) {
        match by {
            Detour::Turn if open => drop(self.turned.insert(peer)),
            Detour::Turn => drop(self.turned.remove(&peer)),
            Detour::Relay if self.circuits.set(now, peer, open) => self.keep_waiting(now),
            Detour::Relay => {}
        }
    }

    /// Stops waiting for a link to this peer.
    pub fn give_up(&mut self, peer: PeerKey) {
        self.neighbours.entry(peer).and_modify(|it| (it.awaited, it.parting) = (None, None));
        self.circuits.give_up(peer);
    }

    /// Tells each linked tab whom it could reach through this one.
    pub fn announce(&self, out: &mut Out) {
        let links: Vec<_> = self.open.keys().copied().filter(|&peer| self.is_linked(peer)).collect();
        self.open.keys().for_each(|&peer| out.send(peer, Body::Links(links.clone())));
    }

    /// A tab's announcement, which also shows that the link to it works.
    pub fn hear(&mut self, peer: PeerKey, mut links: Vec<PeerKey>) {
        links.truncate(LIST_LIMIT);
        self.open.entry(peer).and_modify(|known| *known = links);
        self.doubted.remove(&peer);
    }

    pub fn doubt(&mut self, peer: PeerKey) {
        self.doubted.extend(self.open.contains_key(&peer).then_some(peer));
    }

    pub fn is_linked(&self, peer: PeerKey) -> bool {
        self.open.contains_key(&peer) && !self.doubted.contains(&peer)
    }

    /// The tabs of the cohort that are linked to this one.
    pub fn linked(&self) -> impl Iterator<Item = PeerKey> {
        self.neighbours.keys().copied().filter(|&peer| self.is_linked(peer))
    }

    /// The best route to `holder` that comes after `failed`, and its first hop. There is none while a
    /// better one may still open.
    pub fn route(&self, holder: PeerKey, failed: Option<Route>) -> Option<(Route, PeerKey)> {
        let detour = self.detour(holder, failed);
        let Some(neighbour) = self.neighbours.get(&holder).filter(|neighbour| neighbour.tab) else {
            return detour;
        };
        if failed.is_none() && self.is_linked(holder) {
            return Some((if self.turned.contains(&holder) { Route::Turn } else { Route::Direct }, holder));
        }
        // Only the node is worth sparing at the cost of a wait.
        let meanwhile = detour.filter(|(route, _)| *route == Route::ViaRelay);
        if neighbour.awaited.is_some() {
            return meanwhile;
        }
        if failed >= Some(Route::ViaTab) {
            return detour;
        }
        match self.linked().find(|peer| *peer != holder && self.open[peer].contains(&holder)) {
            Some(peer) => Some((Route::ViaTab, peer)),
            None if neighbour.parting.is_some() || self.awaited().is_some() => meanwhile,
            None => detour,
        }
    }

    /// The same, without links between tabs. A share that another party has lost goes through the node, so that
    /// two repairs always do.
    pub fn detour(&self, holder: PeerKey, failed: Option<Route>) -> Option<(Route, PeerKey)> {
        match failed {
            Some(Route::ViaTab | Route::ViaRelay | Route::Relayed) => self.relay(),
            _ if self.circuits.is_open(holder) => Some((Route::ViaRelay, holder)),
            _ => self.relay().filter(|_| !self.circuits.is_awaited(holder)),
        }
    }

    /// When the next wait for a link ends.
    fn awaited(&self) -> Option<Millis> {
        self.neighbours.values().filter_map(|it| it.awaited).min().map(|until| until.min(self.lull_ends))
    }

    pub fn wake_at(&self) -> Option<Millis> {
        let circuit = self.circuits.awaited().map(|until| until.min(self.lull_ends));
        self.neighbours.values().filter_map(|it| it.parting).chain(self.awaited()).chain(circuit).min()
    }

    pub fn wake(&mut self, now: Millis) {
        self.circuits.lapse(if self.lull_ends <= now { Millis::MAX } else { now });
        for (&peer, neighbour) in &mut self.neighbours {
            neighbour.parting.take_if(|until| *until <= now);
            let lapsed = neighbour.awaited.take_if(|until| self.lull_ends.min(*until) <= now).is_some();
            if lapsed && self.unreached.len() < UNREACHED_LIMIT {
                self.unreached.insert(peer);
            }
        }
    }

    pub fn links(&self) -> Vec<Link> {
        let route = |peer| self.route(peer, None).map(|(route, _)| route);
        self.neighbours
            .iter()
            .map(|(&peer, it)| Link { peer: peer.short(), tab: it.tab, route: route(peer) })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u8) -> PeerKey {
        PeerKey([number; 32])
    }

    /// Meets a cohort of one other tab, and says whether a share for it had to wait for a link.
    fn waits_for(mesh: &mut Mesh, tab: u8) -> bool {
        let out = &mut Out::new(key(1));
        mesh.allow(true, out);
        mesh.meet(0, [(key(tab), true)].into_iter(), out);
        let waits = mesh.route(key(tab), None).is_none();
        mesh.wake(LINK_WAIT);
        mesh.meet(LINK_WAIT, [].into_iter(), out);
        waits
    }

    fn meeting(tabs: std::ops::Range<u8>, round_trip: Millis, out: &mut Out) -> Mesh {
        let mut mesh = Mesh::new(key(0));
        mesh.greet(0);
        mesh.answered(round_trip);
        mesh.allow(true, out);
        mesh.meet(1000, tabs.map(|tab| (key(tab), true)), out);
        mesh
    }

    #[test]
    fn links_are_waited_for_while_they_keep_opening_and_longer_on_a_slow_line() {
        let out = &mut Out::new(key(1));
        assert_eq!(meeting(2..6, 200, out).wake_at(), Some(1000 + LULL + 2400));
        let mut mesh = meeting(2..6, 0, out);
        assert_eq!(mesh.wake_at(), Some(1000 + LULL));
        mesh.set_link(5000, key(2), true, out);
        assert_eq!(mesh.wake_at(), Some(5000 + LULL));
        mesh.set_link(9000, key(3), true, out);
        assert_eq!(mesh.wake_at(), Some(1000 + LINK_WAIT));
    }

    #[test]
    fn a_share_for_a_tab_that_has_just_closed_is_not_relayed_before_the_node_can_say_so() {
        let out = &mut Out::new(key(1));
        let mut mesh = meeting(2..3, 0, out);
        mesh.set_link(1000, key(2), true, out);
        mesh.set_link(2000, key(2), false, out);
        assert_eq!((mesh.route(key(2), None), mesh.wake_at()), (None, Some(2000 + BRIDGE_WAIT)));
        mesh.wake(2000 + BRIDGE_WAIT);
        assert_eq!((mesh.route(key(2), None), mesh.wake_at()), (mesh.relay(), None));
    }

    #[test]
    fn a_circuit_is_waited_for_once_and_comes_between_a_link_and_the_node() {
        let (out, mut mesh) = (&mut Out::new(key(1)), Mesh::new(key(0)));
        let relay = crate::relays::Address { origin: String::new(), path: String::new(), id: String::new() };
        mesh.allow(true, out);
        mesh.circuits.use_relays(vec![relay], out);
        let cohort = [(key(2), true), (key(3), false), (key(4), false)];
        mesh.meet(0, cohort.into_iter(), out);
        let routes = |mesh: &Mesh, failed| [2, 3, 4].map(|peer| mesh.route(key(peer), failed).map(|it| it.0));
        let [turn, circuit, node] = [Route::Turn, Route::ViaRelay, Route::Relayed].map(Some);
        assert_eq!(routes(&mesh, None), [None; 3]);
        [2, 3].into_iter().for_each(|peer| mesh.set_detour(0, key(peer), Detour::Relay, true));
        assert_eq!(routes(&mesh, None), [circuit, circuit, None]);
        mesh.set_detour(0, key(2), Detour::Turn, true);
        mesh.set_link(0, key(2), true, out);
        mesh.wake(mesh.wake_at().unwrap());
        assert_eq!(routes(&mesh, None), [turn, circuit, node]);
        assert_eq!((routes(&mesh, turn)[0], routes(&mesh, circuit)), (circuit, [node; 3]));

        mesh.meet(LULL, [].into_iter(), out);
        mesh.meet(LULL, cohort.into_iter(), out);
        mesh.set_detour(LULL, key(3), Detour::Relay, false);
        assert_eq!(routes(&mesh, None), [turn, None, node]);
        mesh.set_detour(LULL, key(3), Detour::Relay, false);
        assert_eq!((routes(&mesh, None), mesh.wake_at()), ([turn, node, node], None));
    }

    #[test]
    fn a_link_that_never_opens_is_waited_for_once() {
        let mut mesh = Mesh::new(key(0));
        mesh.set_link(0, key(9), true, &mut Out::new(key(1)));
        assert_eq!([2, 3, 4, 2, 3].map(|tab| waits_for(&mut mesh, tab)), [true, true, true, false, false]);
    }

    #[test]
    fn a_tab_that_reaches_nobody_stops_waiting_until_a_link_opens() {
        let mut mesh = Mesh::new(key(0));
        assert_eq!([2, 3, 4, 5].map(|tab| waits_for(&mut mesh, tab)), [true, true, false, false]);
        mesh.set_link(0, key(5), true, &mut Out::new(key(1)));
        assert!(waits_for(&mut mesh, 6));
    }
}

//! What a tab knows of the links around it, and the route that this gives each share.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Out,
    status::{Link, Route},
};
use crate::{Body, Effect, Millis, PeerKey, plan::LINK_WAIT};

/// More than any cohort has.
const LIST_LIMIT: usize = 128;
/// The most tabs that are remembered as unreached.
const UNREACHED_LIMIT: usize = 4096;
/// After a link has failed to open, how long the other tabs get to open theirs before the relay is used.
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
    /// Its link has closed, most likely with its tab. Until then the node may say so, and spare the relay.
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

    pub fn relay(&self) -> Option<(Route, PeerKey)> {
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

    /// Stops waiting for a link to this peer.
    pub fn give_up(&mut self, peer: PeerKey) {
        self.neighbours.entry(peer).and_modify(|it| (it.awaited, it.parting) = (None, None));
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
        self.doubted.insert(peer);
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
        let relay = self.relay();
        let Some(neighbour) = self.neighbours.get(&holder).filter(|neighbour| neighbour.tab) else {
            return relay;
        };
        if failed.is_none() && self.is_linked(holder) {
            return Some((Route::Direct, holder));
        }
        if neighbour.awaited.is_some() {
            return None;
        }
        if failed >= Some(Route::ViaTab) {
            return relay;
        }
        match self.linked().find(|peer| *peer != holder && self.open[peer].contains(&holder)) {
            Some(peer) => Some((Route::ViaTab, peer)),
            None if neighbour.parting.is_some() || self.awaited().is_some() => None,
            None => relay,
        }
    }

    /// When the next wait for a link ends.
    fn awaited(&self) -> Option<Millis> {
        self.neighbours.values().filter_map(|it| it.awaited).min().map(|until| until.min(self.lull_ends))
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.neighbours.values().filter_map(|it| it.parting).chain(self.awaited()).min()
    }

    pub fn wake(&mut self, now: Millis) {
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

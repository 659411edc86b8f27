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
}

#[derive(Clone, Copy)]
struct Neighbour {
    tab: bool,
    /// Until when a link to it is worth waiting for.
    awaited: Option<Millis>,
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
        }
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
            self.neighbours.insert(peer, before.get(&peer).copied().unwrap_or(Neighbour { tab, awaited }));
        }
        if self.able && !before.keys().eq(self.neighbours.keys()) {
            let tabs = self.neighbours.iter().filter(|(_, neighbour)| neighbour.tab);
            out.effects.push(Effect::Neighbours(tabs.map(|(peer, _)| *peer).collect()));
        }
    }

    /// A link has opened, closed or failed to open.
    pub fn set_link(&mut self, now: Millis, peer: PeerKey, open: bool, out: &mut Out) {
        self.doubted.remove(&peer);
        self.neighbours.entry(peer).and_modify(|neighbour| {
            neighbour.awaited = neighbour.awaited.filter(|_| !open).map(|until| until.min(now + BRIDGE_WAIT));
        });
        let changed = if open {
            self.unreached.remove(&peer);
            self.open.insert(peer, Vec::new()).is_none()
        } else {
            self.open.remove(&peer).is_some()
        };
        if changed {
            self.announce(out);
        }
    }

    /// Stops waiting for a link to this peer.
    pub fn give_up(&mut self, peer: PeerKey) {
        self.neighbours.entry(peer).and_modify(|neighbour| neighbour.awaited = None);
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
            None if self.wake_at().is_some() => None,
            None => relay,
        }
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.neighbours.values().filter_map(|neighbour| neighbour.awaited).min()
    }

    pub fn wake(&mut self, now: Millis) {
        for (&peer, neighbour) in &mut self.neighbours {
            let lapsed = neighbour.awaited.take_if(|until| *until <= now).is_some();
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

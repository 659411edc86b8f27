//! Which tab to dial next, and which link to close. No I/O.

use std::collections::HashMap;

use libp2p::PeerId;
use protocol::Millis;

/// The most dials at once. The relay's client loses requests beyond ten.
const DIALS: usize = 4;
/// The most neighbours that are taken from a list.
const NEIGHBOURS: usize = 96;
/// How long a link outlives its place in the list, in case the tab is listed again.
const LINGER: Millis = 60_000;
/// After the relay found no such tab. That costs little, and its reservation may only be late.
const UNREACHED: Backoff = Backoff { first: 100, longest: 5_000 };
/// After a link failed or ended. Each attempt uses up one of the 500 `RTCPeerConnection`s that a page
/// may hold until they are collected.
const FAILED: Backoff = Backoff { first: 1_000, longest: 300_000 };
/// A link that has lasted this long wipes out the failures before it.
const STEADY: Millis = 30_000;

/// Waits that double.
pub struct Backoff {
    pub first: Millis,
    pub longest: Millis,
}

impl Backoff {
    /// Counts one more failure, and says how long to wait.
    pub fn after(&self, failures: &mut u32) -> Millis {
        let wait = self.first << *failures;
        *failures += u32::from(wait < self.longest);
        wait.min(self.longest)
    }
}

#[derive(Debug, PartialEq)]
pub enum Chore {
    Dial(PeerId),
    Close(PeerId),
}

#[derive(Default)]
struct Tab {
    /// When to close its link and forget it. None while it is listed.
    expires: Option<Millis>,
    /// Whether this side is the one that dials.
    ours: bool,
    dialling: bool,
    linked_since: Option<Millis>,
    retry_at: Millis,
    unreached: u32,
    failed: u32,
}

pub struct Mesh {
    me: PeerId,
    tabs: HashMap<PeerId, Tab>,
    listed: bool,
}

/// True for exactly one side of a pair, and for about half of any one tab's pairs.
pub fn dials(me: PeerId, other: PeerId) -> bool {
    let odd = |peer: PeerId| peer.as_ref().digest().last().is_some_and(|byte| byte % 2 == 1);
    (me < other) == (odd(me) == odd(other))
}

impl Mesh {
    pub fn new(me: PeerId) -> Self {
        Self { me, tabs: HashMap::new(), listed: false }
    }

    /// Whether the latest list names anybody.
    pub fn has_neighbours(&self) -> bool {
        self.listed
    }

    /// Replaces the list of neighbours.
    pub fn list(&mut self, neighbours: impl Iterator<Item = PeerId>, now: Millis) {
        for tab in self.tabs.values_mut() {
            // Until its wait is over a tab is remembered, or each new list would reset the back-off.
            tab.expires.get_or_insert((now + LINGER).max(tab.retry_at));
        }
        for peer in neighbours.filter(|peer| *peer != self.me).take(NEIGHBOURS) {
            let tab = self.tabs.entry(peer).or_default();
            // A list names only tabs that are with the node, so the relay will soon know this one.
            (tab.expires, tab.ours, tab.unreached) = (None, dials(self.me, peer), 0);
        }
        self.listed = self.tabs.values().any(|tab| tab.expires.is_none());
    }

    pub fn is_dialling(&self, peer: PeerId) -> bool {
        self.tabs.get(&peer).is_some_and(|tab| tab.dialling)
    }

    pub fn linked(&mut self, peer: PeerId, now: Millis) {
        let tab = self.tabs.entry(peer).or_insert(Tab { expires: Some(now + LINGER), ..Tab::default() });
        (tab.dialling, tab.linked_since, tab.unreached) = (false, Some(now), 0);
    }

    pub fn unlinked(&mut self, peer: PeerId, now: Millis) {
        let Some(tab) = self.tabs.get_mut(&peer) else { return };
        if tab.linked_since.take().is_some_and(|since| now >= since + STEADY) {
            tab.failed = 0;
        }
        tab.retry_at = now + FAILED.after(&mut tab.failed);
    }

    /// `reached` is whether the relay found the tab, so that it was WebRTC that failed.
    pub fn dial_failed(&mut self, peer: PeerId, now: Millis, reached: bool) {
        let Some(tab) = self.tabs.get_mut(&peer) else { return };
        tab.dialling = false;
        tab.retry_at =
            now + if reached { FAILED.after(&mut tab.failed) } else { UNREACHED.after(&mut tab.unreached) };
    }

    /// The tab whose turn is next, and when that is.
    fn first(&self) -> Option<(Millis, PeerId)> {
        let may_dial = self.tabs.values().filter(|tab| tab.dialling).count() < DIALS;
        let idle = self.tabs.iter().filter(|(_, tab)| !tab.dialling);
        idle.filter_map(|(peer, tab)| {
            let dial = (may_dial && tab.ours && tab.linked_since.is_none()).then_some(tab.retry_at);
            Some((tab.expires.or(dial)?, *peer))
        })
        .min()
    }

    pub fn due(&self) -> Option<Millis> {
        self.first().map(|(due, _)| due)
    }

    pub fn next_chore(&mut self, now: Millis) -> Option<Chore> {
        let (_, peer) = self.first().filter(|(due, _)| *due <= now)?;
        let tab = self.tabs.get_mut(&peer)?;
        if tab.expires.is_some() {
            self.tabs.remove(&peer);
            return Some(Chore::Close(peer));
        }
        tab.dialling = true;
        Some(Chore::Dial(peer))
    }
}

#[cfg(test)]
mod tests {
    use protocol::Identity;

    use super::*;

    fn tab(seed: u8) -> PeerId {
        crate::keys::peer_id(Identity::from_seed([seed; 32]).key()).unwrap()
    }

    /// A mesh that lists `count` tabs, all of which it has to dial.
    fn listing(count: usize) -> (Mesh, Vec<PeerId>) {
        let tabs: Vec<_> = (1..).map(tab).filter(|other| dials(tab(0), *other)).take(count).collect();
        let mut mesh = Mesh::new(tab(0));
        mesh.list(tabs.iter().copied(), 0);
        (mesh, tabs)
    }

    fn chores(mesh: &mut Mesh, now: Millis) -> Vec<Chore> {
        std::iter::from_fn(|| mesh.next_chore(now)).collect()
    }

    #[test]
    fn one_side_of_each_pair_dials_and_the_work_is_spread() {
        let tabs: Vec<_> = (0..32).map(tab).collect();
        for &me in &tabs {
            let others = || tabs.iter().filter(move |other| **other != me);
            assert!(others().all(|&other| dials(me, other) != dials(other, me)));
            assert!((8..24).contains(&others().filter(|&&other| dials(me, other)).count()));
        }
    }

    #[test]
    fn four_dials_run_at_once() {
        let (mut mesh, _) = listing(9);
        let [Chore::Dial(first), _, _, _] = chores(&mut mesh, 0)[..] else { panic!("not four dials") };
        assert_eq!(mesh.due(), None);
        mesh.linked(first, 10);
        assert_eq!(chores(&mut mesh, 10).len(), 1);
    }

    #[test]
    fn a_late_reservation_is_retried_soon() {
        let (mut mesh, tabs) = listing(1);
        chores(&mut mesh, 0);
        mesh.dial_failed(tabs[0], 0, false);
        assert_eq!(chores(&mut mesh, 99), []);
        assert_eq!(chores(&mut mesh, 100), [Chore::Dial(tabs[0])]);
    }

    #[test]
    fn a_link_that_always_fails_is_tried_seldom_however_often_it_is_listed() {
        let (mut mesh, tabs) = listing(1);
        let mut attempts = 0;
        for now in (0..3_600_000).step_by(1_000) {
            mesh.list([].into_iter(), now);
            mesh.list(tabs.iter().copied(), now);
            if mesh.next_chore(now).is_some() {
                attempts += 1;
                mesh.dial_failed(tabs[0], now, true);
            }
        }
        assert_eq!(attempts, 20);
    }

    #[test]
    fn only_unlisted_links_are_closed_and_only_after_a_while() {
        let (mut mesh, tabs) = listing(2);
        let (visitor, early) = (tab(200), tab(201));
        [tabs[0], tabs[1], visitor, early].into_iter().for_each(|peer| mesh.linked(peer, 0));
        mesh.list([tabs[0], early].into_iter(), 5);
        assert_eq!(chores(&mut mesh, LINGER - 1), []);
        assert_eq!(chores(&mut mesh, LINGER + 5), [Chore::Close(visitor), Chore::Close(tabs[1])]);
        assert_eq!(mesh.due(), None);
    }
}

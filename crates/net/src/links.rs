//! The table of connections: which one is a peer's, what it may send, and when it must end.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use futures::{
    StreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use libp2p::swarm::ConnectionId;
use protocol::{
    Message, Millis, PeerKey,
    wire::{FIRST_LIMIT, STRANGER_LIMIT},
};

use crate::{
    flow::{self, Activity, Outbox},
    pace,
    streams::Pair,
};

/// How long a connection has to open its streams and, at the node, to be admitted.
pub const OPENING_TIME: Millis = 20_000;
/// How long an ending link has to deliver what is queued.
const CLOSING_TIME: Millis = 5_000;
/// A peer's queue may hold this many of the largest messages, because the node passes on a cohort's shares.
const QUEUE_MESSAGES: usize = 40;
/// It may always hold this many bytes.
const QUEUE_BYTES: usize = 64 << 20;

struct Link {
    peer: PeerKey,
    admitted: bool,
    /// The most content in one message, shared with the reader.
    limit: Arc<AtomicUsize>,
    deadline: Option<Millis>,
    /// There from when the streams open until the link is retired.
    outbox: Option<Outbox>,
    streams: Option<AbortHandle>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.streams.iter().for_each(AbortHandle::abort);
    }
}

pub struct Links {
    all: HashMap<ConnectionId, Link>,
    /// Each peer's one link that is not retired.
    current: HashMap<PeerKey, ConnectionId>,
    /// Takes one item from each link in turn.
    activity: SelectAll<BoxStream<'static, (ConnectionId, Activity)>>,
    /// The deadline of every link that has one.
    deadlines: BTreeSet<(Millis, ConnectionId)>,
    limit: usize,
}

impl Links {
    pub fn new() -> Self {
        let (all, current, activity, deadlines) = Default::default();
        Self { all, current, activity, deadlines, limit: FIRST_LIMIT }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn ids(&self) -> Vec<ConnectionId> {
        self.all.keys().copied().collect()
    }

    pub fn of(&self, peer: PeerKey) -> Option<ConnectionId> {
        self.current.get(&peer).copied()
    }

    /// The peer of a link that carries messages now.
    pub fn peer(&self, id: ConnectionId) -> Option<PeerKey> {
        self.all.get(&id).filter(|link| link.outbox.is_some()).map(|link| link.peer)
    }

    /// Adds a stranger's link.
    pub fn add(&mut self, id: ConnectionId, peer: PeerKey, now: Millis) {
        let limit = Arc::new(STRANGER_LIMIT.into());
        self.all
            .insert(id, Link { peer, admitted: false, limit, deadline: None, outbox: None, streams: None });
        self.current.insert(peer, id);
        self.set_deadline(id, Some(now + OPENING_TIME));
    }

    fn set_deadline(&mut self, id: ConnectionId, deadline: Option<Millis>) {
        let Some(link) = self.all.get_mut(&id) else { return };
        if let Some(before) = std::mem::replace(&mut link.deadline, deadline) {
            self.deadlines.remove(&(before, id));
        }
        self.deadlines.extend(deadline.map(|deadline| (deadline, id)));
    }

    /// Starts to carry messages, unless the link has ended meanwhile.
    pub fn open(&mut self, id: ConnectionId, pair: Pair) -> Option<PeerKey> {
        let link = self.all.get_mut(&id)?;
        let (outbox, sending) = Outbox::new(pair.outbound);
        let received = pace::paced(flow::receive(pair.inbound, link.limit.clone()));
        let both = stream::select(stream::once(sending), received);
        let (both, streams) = stream::abortable(both);
        self.activity.push(both.map(move |activity| (id, activity)).boxed());
        (link.outbox, link.streams) = (Some(outbox), Some(streams));
        Some(link.peer)
    }

    /// Whether there was such a peer to admit.
    pub fn admit(&mut self, peer: PeerKey) -> bool {
        let Some(id) = self.of(peer) else { return false };
        let Some(link) = self.all.get_mut(&id).filter(|link| link.outbox.is_some()) else { return false };
        if !std::mem::replace(&mut link.admitted, true) {
            link.limit.store(self.limit, Relaxed);
            self.set_deadline(id, None);
        }
        true
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// An open link's limit never falls, because a large message of the run before may still be on its way.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        for link in self.all.values().filter(|link| link.admitted) {
            link.limit.fetch_max(limit, Relaxed);
        }
    }

    /// Queues a message, or names the link whose queue is full.
    pub fn send(&self, peer: PeerKey, message: &Message) -> Result<(), ConnectionId> {
        let Some(id) = self.of(peer) else { return Ok(()) };
        let Link { outbox: Some(outbox), limit, .. } = &self.all[&id] else { return Ok(()) };
        if outbox.waiting()
            > limit.load(Relaxed).max(self.limit).saturating_mul(QUEUE_MESSAGES).max(QUEUE_BYTES)
        {
            return Err(id);
        }
        outbox.push(message);
        Ok(())
    }

    /// Gives a link a little time to end by itself.
    pub fn expect_end(&mut self, id: ConnectionId, now: Millis) {
        let before = self.all.get(&id).and_then(|link| link.deadline);
        self.set_deadline(id, Some(before.unwrap_or(Millis::MAX).min(now + CLOSING_TIME)));
    }

    /// Takes a link from its peer, and lets it deliver what is queued. False if it never opened.
    pub fn retire(&mut self, id: ConnectionId, now: Millis) -> bool {
        self.expect_end(id, now);
        let Some(link) = self.all.get_mut(&id) else { return false };
        if self.current.get(&link.peer) == Some(&id) {
            self.current.remove(&link.peer);
        }
        link.outbox = None;
        link.streams.is_some()
    }

    /// Forgets a link. Returns its peer, unless it was retired before.
    pub fn remove(&mut self, id: ConnectionId) -> Option<PeerKey> {
        self.set_deadline(id, None);
        let peer = self.all.remove(&id)?.peer;
        (self.of(peer) == Some(id)).then(|| self.current.remove(&peer)).map(|_| peer)
    }

    pub fn overdue(&self, now: Millis) -> Vec<ConnectionId> {
        self.deadlines.iter().take_while(|(deadline, _)| *deadline <= now).map(|(_, id)| *id).collect()
    }

    /// With no links, nothing wakes the caller: it polls again after it has opened one.
    pub fn poll(&mut self, cx: &mut Context) -> Option<(ConnectionId, Activity)> {
        match self.activity.poll_next_unpin(cx) {
            Poll::Ready(activity) => activity,
            Poll::Pending => None,
        }
    }
}

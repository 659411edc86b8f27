//! The loop that turns a swarm's news into a machine's events, and its effects into deeds.

use std::{
    collections::{HashMap, VecDeque},
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt, future};
use futures_timer::Delay;
use libp2p::{
    PeerId, Swarm,
    gossipsub::{self, MessageAcceptance, PublishError},
    swarm::{ConnectionId, NetworkBehaviour, SwarmEvent},
};
use protocol::{Effect, Event, Machine, Millis, PeerKey, relays::Order, turn::Access};
use web_time::Instant;

use crate::{
    Error,
    behaviour::{Behaviour, BehaviourEvent, read_gossip, topic},
    flow::Activity,
    keys,
    links::Links,
};

/// How often the links' deadlines are checked.
const SWEEP_INTERVAL: Millis = 1_000;
/// How long a dropped peer is refused.
const BAR_TIME: Millis = 5_000;
/// How many turns the driver takes before it lets other tasks run.
const TURNS: usize = 64;

pub type News<Relay> = SwarmEvent<BehaviourEvent<Relay>>;

/// What the node and a volunteer do differently.
pub trait Role {
    /// Its side of the relay.
    type Relay: NetworkBehaviour;
    /// Whether a peer is a stranger until the machine admits it.
    const GUARDED: bool;

    /// Sees the swarm's news first. Returns the peer that an attempt has just failed to reach.
    fn observe(
        &mut self,
        swarm: &mut Swarm<Behaviour<Self::Relay>>,
        now: Millis,
        news: &News<Self::Relay>,
    ) -> Result<Option<PeerId>, Error>;

    /// Does what is due, and says when more will be. Called on every turn.
    fn tend(&mut self, _swarm: &mut Swarm<Behaviour<Self::Relay>>, _now: Millis) -> Option<Millis> {
        None
    }

    /// A message from this peer has arrived.
    fn heard(&mut self, _peer: PeerKey) {}

    fn admit(&mut self, _swarm: &mut Swarm<Behaviour<Self::Relay>>, _peer: PeerId) {}

    /// The node is not to be dialled before this time.
    fn stay_away(&mut self, _until: Millis) {}

    fn set_neighbours(&mut self, _now: Millis, _neighbours: &[PeerKey]) {}

    fn set_turn(&mut self, _turn: Option<Access>) {}

    /// `limit` is the most content in one message.
    fn order_relays(&mut self, _now: Millis, _order: Order, _limit: usize) {}

    /// Takes a step of any work that it has beside the swarm, which may give the machine an event.
    fn poll<I>(&mut self, _cx: &mut Context, _now: Millis) -> Poll<Option<Event<I>>> {
        Poll::Pending
    }
}

pub struct Driver<R: Role, M: Machine, O> {
    swarm: Swarm<Behaviour<R::Relay>>,
    role: R,
    /// The only author of gossip.
    node: PeerKey,
    links: Links,
    /// Dropped peers, or the node that this one is away from, and when they may come back.
    barred: HashMap<PeerKey, Millis>,
    machine: M,
    /// Events that arose while effects were carried out.
    events: VecDeque<Event<M::Input>>,
    outputs: O,
    stopping: bool,
    started: Instant,
    sweep_at: Millis,
    timer: Option<(Millis, Delay)>,
}

impl<R: Role, M: Machine, O: FnMut(M::Output)> Driver<R, M, O> {
    pub fn new(swarm: Swarm<Behaviour<R::Relay>>, role: R, node: PeerKey, machine: M, outputs: O) -> Self {
        Self {
            swarm,
            role,
            node,
            links: Links::new(),
            barred: HashMap::new(),
            machine,
            events: VecDeque::new(),
            outputs,
            stopping: false,
            started: Instant::now(),
            sweep_at: 0,
            timer: None,
        }
    }

    pub async fn run(mut self, mut inputs: impl Stream<Item = M::Input> + Unpin) -> Result<(), Error> {
        future::poll_fn(move |cx| {
            for _ in 0..TURNS {
                if self.stopping && self.links.is_empty() {
                    return Poll::Ready(Ok(()));
                }
                if !self.turn(cx, &mut inputs)? {
                    return Poll::Pending;
                }
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }

    fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
    }

    /// Takes one input, or else one item from each other source. False if there was nothing to do.
    fn turn(
        &mut self,
        cx: &mut Context,
        inputs: &mut (impl Stream<Item = M::Input> + Unpin),
    ) -> Result<bool, Error> {
        if !self.stopping
            && let Poll::Ready(input) = inputs.poll_next_unpin(cx)
        {
            match input {
                Some(input) => self.tell(Event::Host(input)),
                None => self.stop(),
            }
            return Ok(true);
        }
        let mut busy = self.keep_time(cx);
        if let Poll::Ready(Some(news)) = self.swarm.poll_next_unpin(cx) {
            self.on_news(news)?;
            self.dispatch();
            busy = true;
        }
        if let Some((id, activity)) = self.links.poll(cx) {
            self.on_activity(id, activity);
            self.dispatch();
            busy = true;
        }
        if let Poll::Ready(event) = self.role.poll(cx, self.now()) {
            event.into_iter().for_each(|event| self.tell(event));
            busy = true;
        }
        Ok(busy)
    }

    /// Does what is due, and sets the timer for the rest. True if anything was due.
    fn keep_time(&mut self, cx: &mut Context) -> bool {
        let now = self.now();
        if self.sweep_at <= now {
            self.sweep_at = now + SWEEP_INTERVAL;
            self.barred.retain(|_, until| *until > now);
            self.links.overdue(now).into_iter().for_each(|id| self.close(id));
            self.dispatch();
            return true;
        }
        let mut next = self.sweep_at;
        if !self.stopping {
            next = next.min(self.role.tend(&mut self.swarm, now).unwrap_or(next));
            match self.machine.wake_at() {
                Some(due) if due <= now => {
                    self.tell(Event::Wake);
                    return true;
                }
                due => next = next.min(due.unwrap_or(next)),
            }
        }
        // A timer that is set too early only costs a turn, so it is kept.
        let timer = self.timer.take().filter(|(due, _)| *due <= next);
        let (due, mut delay) =
            timer.unwrap_or_else(|| (next, Delay::new(Duration::from_millis(next.saturating_sub(now)))));
        let rang = delay.poll_unpin(cx).is_ready();
        self.timer = (!rang).then_some((due, delay));
        rang
    }

    fn on_news(&mut self, news: News<R::Relay>) -> Result<(), Error> {
        let now = self.now();
        let unreached = self.role.observe(&mut self.swarm, now, &news)?.and_then(keys::peer_key);
        if let Some(peer) = unreached.filter(|peer| self.links.of(*peer).is_none()) {
            self.events.push_back(Event::Disconnected(peer));
        }
        match news {
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, .. } => {
                self.on_connection(connection_id, peer_id);
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, cause, .. } => {
                crate::detail!("the connection to {peer_id} ended: {cause:?}");
                self.close(connection_id);
            }
            SwarmEvent::Behaviour(BehaviourEvent::Streams((id, pair))) => {
                if let Some(peer) = self.links.open(id, pair) {
                    if !R::GUARDED {
                        self.links.admit(peer);
                    }
                    self.events.push_back(Event::Connected(peer));
                }
            }
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping)) if ping.result.is_err() => {
                self.close(ping.connection);
            }
            SwarmEvent::Behaviour(BehaviourEvent::Gossip(gossipsub::Event::Message {
                propagation_source,
                message_id,
                message,
            })) => {
                let verdict = self.on_gossip(message);
                let gossip = &mut self.swarm.behaviour_mut().gossip;
                gossip.report_message_validation_result(&message_id, &propagation_source, verdict);
            }
            _ => {}
        }
        Ok(())
    }

    fn on_connection(&mut self, id: ConnectionId, peer: PeerId) {
        let barred = |peer: &PeerKey| self.barred.get(peer).is_some_and(|until| *until > self.now());
        let welcome = keys::peer_key(peer).filter(|peer| !self.stopping && !barred(peer));
        let Some(peer) = welcome else { return self.close(id) };
        if let Some(replaced) = self.links.of(peer) {
            self.close(replaced);
        }
        self.links.add(id, peer, self.now());
    }

    fn on_gossip(&mut self, gossip: gossipsub::Message) -> MessageAcceptance {
        let from = self.node;
        let (event, verdict) = match read_gossip(gossip) {
            None => return MessageAcceptance::Reject,
            Some(Ok(message)) => (Event::Message { from, message }, MessageAcceptance::Accept),
            Some(Err(error)) => {
                (Event::Garbled { from, reason: error.to_string() }, MessageAcceptance::Reject)
            }
        };
        self.events.push_back(event);
        verdict
    }

    fn on_activity(&mut self, id: ConnectionId, activity: Activity) {
        match (activity, self.links.peer(id)) {
            (Activity::Received(message), Some(from)) => {
                self.role.heard(from);
                self.tell(Event::Message { from, message });
            }
            (Activity::Garbled(reason), Some(from)) => {
                self.tell(Event::Garbled { from, reason });
                // Whatever the machine answers, nothing more can be read from this link.
                self.retire(id);
            }
            (Activity::Received(_) | Activity::Garbled(_), None) => {}
            (Activity::Leaving, _) => self.links.expect_end(id, self.now()),
            (Activity::Broken | Activity::Delivered, _) => self.close(id),
        }
    }

    fn tell(&mut self, event: Event<M::Input>) {
        self.events.push_back(event);
        self.dispatch();
    }

    fn dispatch(&mut self) {
        while let Some(event) = self.events.pop_front() {
            if !self.stopping {
                self.machine.handle(self.now(), event).into_iter().for_each(|effect| self.carry_out(effect));
            }
        }
    }

    fn carry_out(&mut self, effect: Effect<M::Output>) {
        match effect {
            Effect::Send { to, message } => {
                if let Err(full) = self.links.send(to, &message) {
                    tracing::warn!("disconnected {}: it does not read what is sent to it", to.short());
                    self.close(full);
                }
            }
            Effect::Publish(message) => {
                match self.swarm.behaviour_mut().gossip.publish(topic(), message.encode().concat()) {
                    Ok(_) | Err(PublishError::NoPeersSubscribedToTopic) => {}
                    Err(error) => tracing::warn!("could not gossip: {error}"),
                }
            }
            Effect::Neighbours(neighbours) => self.role.set_neighbours(self.now(), &neighbours),
            Effect::Turn(turn) => self.role.set_turn(turn),
            Effect::Relay(order) => self.role.order_relays(self.now(), order, self.links.limit()),
            Effect::Limit(limit) => self.links.set_limit(limit),
            Effect::Admit(peer) => {
                if let Some(id) = keys::peer_id(peer).filter(|_| self.links.admit(peer)) {
                    self.role.admit(&mut self.swarm, id);
                }
            }
            Effect::Drop { peer, reason } => {
                tracing::warn!("dropped {}: {reason}", peer.short());
                self.role.order_relays(self.now(), Order::Renew(peer), self.links.limit());
                self.bar(peer, self.now() + BAR_TIME);
            }
            Effect::Away(time) => {
                let until = self.now().saturating_add(time);
                self.role.stay_away(until);
                self.bar(self.node, until);
            }
            Effect::Stop => self.stop(),
            Effect::Host(output) => (self.outputs)(output),
        }
    }

    fn bar(&mut self, peer: PeerKey, until: Millis) {
        self.barred.insert(peer, until);
        self.links.of(peer).into_iter().for_each(|id| self.retire(id));
    }

    fn stop(&mut self) {
        self.stopping = true;
        self.links.ids().into_iter().for_each(|id| self.retire(id));
    }

    /// Ends a link for the machine now, and its connection once what is queued has been delivered.
    fn retire(&mut self, id: ConnectionId) {
        self.events.extend(self.links.peer(id).map(Event::Disconnected));
        if !self.links.retire(id, self.now()) {
            self.close(id);
        }
    }

    /// Ends a connection at once.
    fn close(&mut self, id: ConnectionId) {
        // To a volunteer, a link that never opened is a failed attempt. The node makes no attempts.
        let known = !R::GUARDED || self.links.peer(id).is_some();
        self.events.extend(self.links.remove(id).filter(|_| known).map(Event::Disconnected));
        self.swarm.close_connection(id);
    }
}

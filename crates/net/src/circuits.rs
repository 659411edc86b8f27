//! A volunteer's circuits through the study's relays. They have a swarm of their own, so that a pair can have a
//! circuit beside its direct link, and a relay never carries gossip or signalling.

use std::{
    collections::{HashMap, VecDeque},
    task::{Context, Poll},
};

use futures::StreamExt;
use libp2p::{
    Multiaddr, PeerId, Swarm,
    core::{ConnectedPoint, transport::ListenerId},
    identity::Keypair,
    multiaddr::Protocol,
    relay,
    swarm::{ConnectionId, SwarmEvent, dial_opts::DialOpts},
};
use protocol::{Detour, Event, Message, Millis, PeerKey, relays::Address};

use crate::{
    Error,
    behaviour::{self, Behaviour, BehaviourEvent},
    driver::News,
    flow::Activity,
    keys,
    links::Links,
    mesh::{Chore, Mesh},
    origin::Origin,
    platform,
    relays::Relays,
    transport::{self, RELAYED_UNREAD_LIMIT, Sockets, UNREAD_LIMIT, secure},
    volunteer::{Client, inbound_limits},
};

pub struct Circuits {
    swarm: Swarm<Behaviour<Client>>,
    places: Vec<Place>,
    relays: Relays,
    mesh: Mesh,
    /// Those who may open a circuit.
    listed: HashMap<PeerId, PeerKey>,
    links: Links,
    /// Circuits that have opened, ended or failed, of which the machine has yet to hear.
    changes: VecDeque<(PeerKey, bool)>,
}

struct Place {
    id: PeerId,
    /// Where circuits through it start.
    address: Multiaddr,
    reservation: Option<ListenerId>,
}

impl Circuits {
    /// `limit` is the most content in one message.
    pub fn new(keypair: &Keypair, addresses: &[Address], limit: usize) -> Result<Self, Error> {
        let (mut places, mut sockets) = (Vec::new(), Vec::new());
        for Address { origin, path, id } in addresses {
            let (origin, id) = (Origin::parse(origin)?.at(path), id.parse().map_err(Error::start)?);
            let address = origin.multiaddr().with(Protocol::P2p(id));
            places.push(Place { id, address: address.clone().with(Protocol::P2pCircuit), reservation: None });
            sockets.push((address, origin));
        }
        let sockets = Sockets::dialling(move |wanted| {
            let (_, origin) = sockets.iter().find(|(address, _)| address == wanted)?;
            Some(platform::connect(origin.clone()))
        });
        let me = keypair.public().to_peer_id();
        let (relayed, client) = relay::client::new(me);
        let transport = transport::either(
            secure(relayed, keypair, UNREAD_LIMIT)?,
            secure(sockets, keypair, RELAYED_UNREAD_LIMIT)?,
        );
        let swarm = behaviour::swarm(keypair.clone(), transport, inbound_limits(), Some(client).into(), me)?;
        let (relays, mut links) = (Relays::new(places.len()), Links::new());
        links.set_limit(limit);
        let (listed, changes) = Default::default();
        Ok(Self { swarm, places, relays, mesh: Mesh::new(me), listed, links, changes })
    }

    pub fn reach(&mut self, peers: impl Iterator<Item = PeerKey>, now: Millis) {
        let peers = peers.filter_map(|key| Some((keys::peer_id(key)?, key)));
        self.listed = peers.filter(|(id, _)| self.place(|place| place.id == *id).is_none()).collect();
        self.mesh.list(self.listed.keys().copied(), now);
        self.despair_without_relays();
    }

    pub fn send(&mut self, to: PeerKey, message: &Message) {
        self.links.send(to, message).unwrap_or_else(|full| self.close(full));
    }

    pub fn renew(&mut self, peer: PeerKey) {
        keys::peer_id(peer).into_iter().for_each(|peer| self.relays.distrust(peer));
        self.links.of(peer).into_iter().for_each(|id| self.close(id));
    }

    /// Closes every socket, to be dialled again.
    pub fn reconnect(&mut self) {
        self.places.iter().for_each(|place| _ = self.swarm.disconnect_peer_id(place.id));
    }

    /// Does what is due, and says when more will be.
    pub fn tend(&mut self, now: Millis) -> Option<Millis> {
        self.links.overdue(now).into_iter().for_each(|id| self.close(id));
        while let Some(relay) = self.relays.next_to_reserve(now) {
            let place = &mut self.places[relay];
            place.reservation = self.swarm.listen_on(place.address.clone()).ok();
            if place.reservation.is_none() {
                self.relays.lost(relay, now);
            }
        }
        let ready_at = self.relays.ready_at();
        while let Some(chore) = ready_at.filter(|at| *at <= now).and_then(|_| self.mesh.next_chore(now)) {
            match chore {
                Chore::Dial(peer) => self.dial(peer, now),
                Chore::Close(peer) => {
                    self.relays.forget(peer);
                    let _ = self.swarm.disconnect_peer_id(peer);
                }
            }
        }
        let chore_at = ready_at.zip(self.mesh.due()).map(|(ready, due)| ready.max(due));
        chore_at.into_iter().chain(self.relays.due()).min()
    }

    fn dial(&mut self, peer: PeerId, now: Millis) {
        let through = self.relays.choose(peer).map(|relay| self.places[relay].address.clone());
        if self.swarm.dial(DialOpts::peer_id(peer).addresses(Vec::from_iter(through)).build()).is_err() {
            self.missed(peer, now);
        }
    }

    fn missed(&mut self, peer: PeerId, now: Millis) {
        self.mesh.dial_failed(peer, now, false);
        if self.relays.missed(peer) {
            let unreached = self.listed.get(&peer).filter(|key| self.links.of(**key).is_none());
            self.changes.extend(unreached.map(|key| (*key, false)));
        }
    }

    fn despair_without_relays(&mut self) {
        if self.relays.are_all_down() {
            let unreached = self.listed.values().filter(|key| self.links.of(**key).is_none());
            self.changes.extend(unreached.map(|key| (*key, false)));
        }
    }

    fn place(&self, wanted: impl Fn(&Place) -> bool) -> Option<usize> {
        self.places.iter().position(wanted)
    }

    /// Takes one step. Ready if it did anything, and then with the machine's event if there is one.
    pub fn poll<I>(&mut self, cx: &mut Context, now: Millis) -> Poll<Option<Event<I>>> {
        if let Some((peer, open)) = self.changes.pop_front() {
            return Poll::Ready(Some(Event::Detour { peer, by: Detour::Relay, open }));
        }
        let mut step = Poll::Pending;
        if let Poll::Ready(Some(news)) = self.swarm.poll_next_unpin(cx) {
            self.on_news(news, now);
            step = Poll::Ready(None);
        }
        let Some((id, activity)) = self.links.poll(cx) else { return step };
        Poll::Ready(match (activity, self.links.peer(id)) {
            (Activity::Received(message), Some(from)) => Some(Event::Message { from, message }),
            (activity, from) => {
                self.close(id);
                let Activity::Garbled(reason) = activity else { return Poll::Ready(None) };
                from.map(|from| Event::Garbled { from, reason })
            }
        })
    }

    fn on_news(&mut self, news: News<Client>, now: Millis) {
        match news {
            SwarmEvent::NewListenAddr { listener_id, .. } => {
                let relay = self.place(|place| place.reservation == Some(listener_id));
                relay.into_iter().for_each(|relay| self.relays.reserved(relay, now));
            }
            SwarmEvent::ListenerClosed { listener_id, .. } => {
                let relay = self.place(|place| place.reservation == Some(listener_id));
                relay.into_iter().for_each(|relay| self.relays.lost(relay, now));
                self.despair_without_relays();
            }
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. }
                if endpoint.is_relayed() =>
            {
                self.on_circuit(connection_id, peer_id, &endpoint, now);
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, num_established, cause, .. } => {
                crate::detail!("the circuit or socket to {peer_id} ended: {cause:?}");
                self.close(connection_id);
                match num_established {
                    0 if self.mesh.is_dialling(peer_id) => self.missed(peer_id, now),
                    0 => self.mesh.unlinked(peer_id, now),
                    _ => {}
                }
            }
            SwarmEvent::OutgoingConnectionError { peer_id: Some(peer), error, .. } => {
                crate::detail!("no circuit or socket to {peer}: {error}");
                self.missed(peer, now);
            }
            SwarmEvent::Behaviour(BehaviourEvent::Streams((id, pair))) => {
                let Some(key) = self.links.open(id, pair) else { return };
                self.links.admit(key);
                self.changes.push_back((key, true));
                if let Some(peer) = keys::peer_id(key) {
                    self.mesh.linked(peer, now);
                    self.relays.found(peer);
                }
            }
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping)) if behaviour::is_lost(&ping) => {
                self.close(ping.connection);
            }
            _ => {}
        }
    }

    fn on_circuit(&mut self, id: ConnectionId, peer: PeerId, endpoint: &ConnectedPoint, now: Millis) {
        let Some(&key) = self.listed.get(&peer) else { return self.close(id) };
        self.links.of(key).into_iter().for_each(|replaced| self.close(replaced));
        self.links.add(id, key, now);
        let (ConnectedPoint::Dialer { address, .. } | ConnectedPoint::Listener { local_addr: address, .. }) =
            endpoint;
        let relay = self.place(|place| address.iter().any(|part| part == Protocol::P2p(place.id)));
        relay.into_iter().for_each(|relay| self.relays.carries(relay, peer));
    }

    fn close(&mut self, id: ConnectionId) {
        self.changes.extend(self.links.peer(id).map(|peer| (peer, false)));
        self.links.remove(id);
        self.swarm.close_connection(id);
    }
}

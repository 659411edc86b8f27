//! A volunteer's part: it stays connected to the node and, in a tab, to its neighbours.

use std::task::{Context, Poll};

use futures::Stream;
use libp2p::{
    Multiaddr, PeerId, Swarm, TransportError,
    core::transport::ListenerId,
    identity::Keypair,
    multiaddr::Protocol,
    relay,
    swarm::{DialError, ListenError, SwarmEvent, behaviour::toggle::Toggle, dial_opts::DialOpts},
};
use protocol::{Detour, Event, Identity, Machine, Millis, PeerKey, relays::Order, turn::Access};

use crate::{
    Error,
    behaviour::{self, Behaviour, BehaviourEvent},
    circuits::Circuits,
    driver::{Driver, News, Role},
    inbound::Inbound,
    keys,
    mesh::{Chore, Mesh},
    origin::Origin,
    platform::{self, Ice, Senses},
    redial::{RETRY, Redial},
    transport::{self, Secured, Sockets, UNREAD_LIMIT},
    waking::{Call, Waking},
};

/// The most links that other tabs may have opened to this one, and the most that they may be opening.
const INBOUND_LINKS: usize = 96;
const INBOUND_ATTEMPTS: usize = 48;

pub fn inbound_limits() -> Inbound {
    Inbound::at_most(INBOUND_ATTEMPTS, INBOUND_LINKS)
}

/// Runs a volunteer's machine until it stops or `inputs` ends.
///
/// `origin` is that of the node's page, such as `http://127.0.0.1:8080`, and `node` is the key that it must
/// have. A node that does not answer is dialled again for ever. Outside a browser this needs a tokio runtime.
pub async fn run_volunteer<M: Machine>(
    identity: &Identity,
    origin: &str,
    node: PeerKey,
    machine: M,
    inputs: impl Stream<Item = M::Input> + Unpin,
    outputs: impl FnMut(M::Output),
) -> Result<(), Error> {
    run_linked(platform::with_direct_links, identity, origin, node, machine, inputs, outputs).await
}

/// Adds the means of reaching other volunteers, if there are any, to the transport that reaches the node.
pub type Linker = fn(Secured, &Keypair, &Ice) -> Result<(Secured, Option<relay::client::Behaviour>), Error>;

pub async fn run_linked<M: Machine>(
    linker: Linker,
    identity: &Identity,
    origin: &str,
    node: PeerKey,
    machine: M,
    inputs: impl Stream<Item = M::Input> + Unpin,
    outputs: impl FnMut(M::Output),
) -> Result<(), Error> {
    let place = Origin::parse(origin)?;
    let keypair = keys::keypair(identity);
    let me = keypair.public().to_peer_id();
    let node_id = keys::peer_id(node).filter(|id| *id != me).ok_or(Error::NodeKey)?;
    let address = place.multiaddr().with(Protocol::P2p(node_id));

    let (only, ice) = (address.clone(), Ice::new(&place));
    let to_node =
        Sockets::dialling(move |address| (*address == only).then(|| platform::connect(place.clone())));
    let (transport, relay) = linker(transport::secure(to_node, &keypair, UNREAD_LIMIT)?, &keypair, &ice)?;
    let volunteer = Volunteer {
        origin: origin.to_owned(),
        node,
        node_id,
        address,
        redial: Redial::at_once(),
        senses: Senses::default(),
        waking: Waking::default(),
        admitted: false,
        reached: false,
        mesh: relay.is_some().then(|| Mesh::new(me)),
        ice,
        reservation: None,
        reserve_at: 0,
        refusals: 0,
        turned: None,
        keypair: keypair.clone(),
        circuits: None,
    };
    let mut swarm = behaviour::swarm(keypair, transport, inbound_limits(), Toggle::from(relay), node_id)?;
    swarm.behaviour_mut().gossip.subscribe(&behaviour::topic()).map_err(Error::start)?;
    Driver::new(swarm, volunteer, node, machine, outputs).run(inputs).await
}

struct Volunteer {
    origin: String,
    node: PeerKey,
    node_id: PeerId,
    address: Multiaddr,
    redial: Redial,
    senses: Senses,
    waking: Waking,
    /// Whether the node has spoken on this connection, which it does on admitting a peer.
    admitted: bool,
    /// Whether it was ever connected. After that a bad certificate may pass, as at a hotel's login page.
    reached: bool,
    /// Only a tab has one.
    mesh: Option<Mesh>,
    ice: Ice,
    /// The place at the relay through which other tabs reach this one. It is never given up, as the relay's
    /// client would panic at an answer that is on its way.
    reservation: Option<ListenerId>,
    reserve_at: Millis,
    refusals: u32,
    /// A link, and whether it goes through TURN, until the machine has been told.
    turned: Option<(PeerKey, bool)>,
    keypair: Keypair,
    /// There while the machine names relays.
    circuits: Option<Circuits>,
}

pub type Client = Toggle<relay::client::Behaviour>;

impl Volunteer {
    fn lost_node(&mut self, now: Millis) {
        self.admitted = false;
        self.redial.lost(now);
    }

    fn wake(&mut self, swarm: &mut Swarm<Behaviour<Client>>, now: Millis) {
        let Some(call) = self.senses.take().and_then(|signs| self.waking.look(now, signs)) else { return };
        self.redial.hurry(now);
        if call == Call::Renew {
            crate::detail!("this tab has slept or changed networks, and connects anew");
            let peers: Vec<_> = swarm.connected_peers().copied().chain([self.node_id]).collect();
            peers.into_iter().for_each(|peer| _ = swarm.disconnect_peer_id(peer));
            self.circuits.iter_mut().for_each(Circuits::reconnect);
        }
    }

    fn observe_node(&mut self, now: Millis, news: &News<Client>) -> Result<Option<PeerId>, Error> {
        match news {
            SwarmEvent::OutgoingConnectionError { error: DialError::WrongPeerId { .. }, .. } => {
                return Err(Error::WrongNode(self.origin.clone()));
            }
            SwarmEvent::OutgoingConnectionError { error, .. } => {
                match platform::distrust(error).map(|why| Error::Certificate(self.origin.clone(), why)) {
                    Some(error) if !self.reached => return Err(error),
                    Some(error) => tracing::warn!("warning: {error}"),
                    None => crate::detail!("could not reach {}: {error}", self.origin),
                }
                self.lost_node(now);
                return Ok(Some(self.node_id));
            }
            SwarmEvent::ConnectionEstablished { .. } => self.reached = true,
            SwarmEvent::ConnectionClosed { num_established: 0, .. } => self.lost_node(now),
            _ => {}
        }
        Ok(None)
    }

    fn observe_mesh(&mut self, now: Millis, news: &News<Client>) -> Option<PeerId> {
        let mesh = self.mesh.as_mut()?;
        // ICE may change its mind, so each ping is a time to look again.
        if let SwarmEvent::ConnectionEstablished { peer_id: peer, .. }
        | SwarmEvent::Behaviour(BehaviourEvent::Ping(libp2p::ping::Event { peer, .. })) = news
        {
            self.turned = self.ice.uses_turn(peer).and_then(|turn| Some((keys::peer_key(*peer)?, turn)));
        }
        let failed_link = |error: &TransportError<_>| match error {
            TransportError::Other(error) => platform::failed_link(error),
            TransportError::MultiaddrNotSupported(_) => None,
        };
        match news {
            SwarmEvent::ConnectionEstablished { peer_id, .. } => mesh.linked(*peer_id, now),
            SwarmEvent::ConnectionClosed { peer_id, num_established: 0, .. } => mesh.unlinked(*peer_id, now),
            SwarmEvent::OutgoingConnectionError { peer_id: Some(peer), error, .. } => {
                crate::detail!("no direct link to {peer}: {error}");
                let failed = match error {
                    DialError::Transport(errors) => errors.iter().find_map(|(_, error)| failed_link(error)),
                    _ => None,
                };
                mesh.dial_failed(*peer, now, failed.is_some());
                return failed;
            }
            SwarmEvent::IncomingConnectionError { error: ListenError::Transport(error), .. } => {
                return failed_link(error);
            }
            SwarmEvent::NewListenAddr { .. } => self.refusals = 0,
            SwarmEvent::ListenerClosed { listener_id, .. } if self.reservation == Some(*listener_id) => {
                self.reservation = None;
                self.reserve_at = now + RETRY.after(&mut self.refusals);
            }
            _ => {}
        }
        None
    }

    fn tend_mesh(&mut self, swarm: &mut Swarm<Behaviour<Client>>, now: Millis) -> Option<Millis> {
        let mesh = self.mesh.as_mut()?;
        // Whoever signals is told this tab's addresses, so that is refused unless the machine names neighbours.
        swarm.behaviour_mut().limits.allow_opening(if mesh.has_neighbours() { INBOUND_ATTEMPTS } else { 0 });
        if !self.admitted {
            return None;
        }
        let through_relay = || self.address.clone().with(Protocol::P2pCircuit).with(Protocol::WebRTC);
        if mesh.has_neighbours() && self.reservation.is_none() && self.reserve_at <= now {
            self.reservation = swarm.listen_on(through_relay()).ok();
            self.reserve_at = now + RETRY.longest;
        }
        while let Some(chore) = mesh.next_chore(now) {
            match chore {
                Chore::Dial(peer) => {
                    if swarm.dial(DialOpts::peer_id(peer).addresses(vec![through_relay()]).build()).is_err() {
                        mesh.dial_failed(peer, now, false);
                    }
                }
                Chore::Close(peer) => drop(swarm.disconnect_peer_id(peer)),
            }
        }
        let unreserved = mesh.has_neighbours() && self.reservation.is_none();
        mesh.due().into_iter().chain(unreserved.then_some(self.reserve_at)).min()
    }
}

impl Role for Volunteer {
    type Relay = Client;
    const GUARDED: bool = false;

    fn observe(
        &mut self,
        _: &mut Swarm<Behaviour<Client>>,
        now: Millis,
        news: &News<Client>,
    ) -> Result<Option<PeerId>, Error> {
        match news {
            SwarmEvent::ConnectionEstablished { peer_id, .. }
            | SwarmEvent::ConnectionClosed { peer_id, .. }
            | SwarmEvent::OutgoingConnectionError { peer_id: Some(peer_id), .. }
                if *peer_id == self.node_id =>
            {
                self.observe_node(now, news)
            }
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping)) if ping.peer == self.node_id => {
                ping.result.iter().for_each(|_| self.waking.heard());
                Ok(None)
            }
            _ => Ok(self.observe_mesh(now, news)),
        }
    }

    fn tend(&mut self, swarm: &mut Swarm<Behaviour<Client>>, now: Millis) -> Option<Millis> {
        self.wake(swarm, now);
        if self.redial.take(now) {
            match swarm.dial(DialOpts::peer_id(self.node_id).addresses(vec![self.address.clone()]).build()) {
                // The relay's client dials the node too, if it finds the connection gone.
                Ok(()) | Err(DialError::DialPeerConditionFalse(_)) => {}
                Err(_) => self.lost_node(now),
            }
        }
        let circuits = self.circuits.as_mut().and_then(|circuits| circuits.tend(now));
        self.tend_mesh(swarm, now).into_iter().chain(self.redial.due()).chain(circuits).min()
    }

    fn poll<I>(&mut self, cx: &mut Context, now: Millis) -> Poll<Option<Event<I>>> {
        if let Some((peer, open)) = self.turned.take() {
            return Poll::Ready(Some(Event::Detour { peer, by: Detour::Turn, open }));
        }
        self.circuits.as_mut().map_or(Poll::Pending, |circuits| circuits.poll(cx, now))
    }

    fn order_relays(&mut self, now: Millis, order: Order, limit: usize) {
        match (order, &mut self.circuits) {
            (Order::Use(relays), circuits) => {
                let made = (!relays.is_empty()).then(|| Circuits::new(&self.keypair, &relays, limit));
                let warn =
                    |error: &Error| tracing::warn!("warning: the study's relays are not used. {error}");
                *circuits = made.and_then(|made| made.inspect_err(warn).ok());
            }
            // The machine takes any message from the node's key as the node's word.
            (Order::Reach(peers), Some(it)) => it.reach(peers.into_iter().filter(|it| *it != self.node), now),
            (Order::Send(to, message), Some(circuits)) => circuits.send(to, &message),
            (Order::Renew(peer), Some(circuits)) => circuits.renew(peer),
            (_, None) => {}
        }
    }

    fn heard(&mut self, peer: PeerKey) {
        if peer == self.node {
            self.admitted = true;
            self.redial.heard();
            self.waking.heard();
        }
    }

    fn stay_away(&mut self, until: Millis) {
        // The relay's client would dial the node for the mesh's sake.
        self.admitted = false;
        self.redial.stay_away(until);
    }

    fn set_turn(&mut self, turn: Option<Access>) {
        self.ice.set_turn(turn);
    }

    fn set_neighbours(&mut self, now: Millis, neighbours: &[PeerKey]) {
        if let Some(mesh) = &mut self.mesh {
            let tabs = neighbours.iter().filter(|peer| **peer != self.node);
            mesh.list(tabs.filter_map(|peer| keys::peer_id(*peer)), now);
        }
    }
}

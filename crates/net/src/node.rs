//! The node's part: it lets admitted peers, and nobody else, use the relay and hear gossip.

use std::{num::NonZeroU32, time::Duration};

use futures::Stream;
use libp2p::{
    Multiaddr, PeerId, Swarm,
    gossipsub::{PeerScoreParams, PeerScoreThresholds},
    multiaddr::Protocol,
    relay,
    swarm::SwarmEvent,
};
use protocol::{Identity, Machine, Millis};

use crate::{
    Error, Incoming,
    behaviour::{self, Behaviour},
    door::{self, Door},
    driver::{Driver, News, Role},
    inbound::Inbound,
    keys, transport,
};

/// Room for every member, and for strangers beside them.
const CONNECTIONS: usize = 17_000;
/// A circuit carries one exchange of offer, answer and candidates, which is a few kilobytes.
const CIRCUIT_BYTES: u64 = 128 << 10;
const CIRCUIT_TIME: Duration = Duration::from_secs(45);
const CIRCUITS_PER_PEER: usize = 64;
/// A peer may ask for this many circuits in a burst, and then for one more each interval.
const CIRCUIT_BURST: NonZeroU32 = NonZeroU32::new(256).unwrap();
const CIRCUIT_INTERVAL: Duration = Duration::from_millis(250);
/// Below all of gossipsub's thresholds, so that it neither tells a stranger anything nor listens to one.
const STRANGER_SCORE: f64 = -1e6;

/// Runs the node's machine on the sockets from `incoming`, until it stops or `inputs` ends.
///
/// Needs a tokio runtime. The machine's requests to its host go to `outputs`.
pub async fn run_node<M: Machine>(
    identity: &Identity,
    incoming: Incoming,
    machine: M,
    inputs: impl Stream<Item = M::Input> + Unpin,
    outputs: impl FnMut(M::Output),
) -> Result<(), Error> {
    let keypair = keys::keypair(identity);
    let id = keypair.public().to_peer_id();
    let door = Door::default();
    let transport =
        transport::secure(incoming.into_transport(door.clone()), &keypair, transport::UNREAD_LIMIT)?;
    let relay = relay::Behaviour::new(id, relay_config(&door));
    let limits = Inbound::at_most(door::STRANGERS * 2, CONNECTIONS);
    let mut swarm = behaviour::swarm(keypair, transport, limits, relay, id)?;
    // A reservation must name an address. Tabs use the origin of their page instead.
    swarm.add_external_address(Protocol::Dns("node.invalid".into()).into());

    // Scores serve only to shut strangers out. A classroom shares one address, and a slow tab is no enemy.
    let scores = PeerScoreParams {
        ip_colocation_factor_weight: 0.0,
        behaviour_penalty_weight: 0.0,
        slow_peer_weight: 0.0,
        retain_score: Duration::ZERO,
        ..PeerScoreParams::default()
    };
    swarm
        .behaviour_mut()
        .gossip
        .with_peer_score(scores, PeerScoreThresholds::default())
        .map_err(Error::Start)?;
    Driver::new(swarm, Node { door }, identity.key(), machine, outputs).run(inputs).await
}

/// A circuit's source is checked here, and its destination was when it made its reservation.
fn relay_config(door: &Door) -> relay::Config {
    let only_admitted = || -> Vec<Box<dyn relay::RateLimiter>> {
        let door = door.clone();
        vec![Box::new(move |peer: PeerId, _: &Multiaddr, _| door.has_admitted(peer))]
    };
    relay::Config {
        max_reservations: CONNECTIONS,
        reservation_rate_limiters: only_admitted(),
        max_circuits: CONNECTIONS,
        max_circuits_per_peer: CIRCUITS_PER_PEER,
        max_circuit_duration: CIRCUIT_TIME,
        max_circuit_bytes: CIRCUIT_BYTES,
        circuit_src_rate_limiters: only_admitted(),
        ..relay::Config::default()
    }
    .circuit_src_per_peer(CIRCUIT_BURST, CIRCUIT_INTERVAL)
}

struct Node {
    door: Door,
}

impl Role for Node {
    type Relay = relay::Behaviour;
    const GUARDED: bool = true;

    fn observe(
        &mut self,
        swarm: &mut Swarm<Behaviour<Self::Relay>>,
        _: Millis,
        news: &News<Self::Relay>,
    ) -> Result<Option<PeerId>, Error> {
        match news {
            SwarmEvent::ConnectionEstablished { peer_id, endpoint, .. } => {
                self.door.enter(*peer_id, endpoint.get_remote_address());
                swarm.behaviour_mut().gossip.set_application_score(peer_id, STRANGER_SCORE);
            }
            SwarmEvent::ConnectionClosed { peer_id, num_established: 0, .. } => self.door.leave(*peer_id),
            _ => {}
        }
        Ok(None)
    }

    fn admit(&mut self, swarm: &mut Swarm<Behaviour<Self::Relay>>, peer: PeerId) {
        self.door.admit(peer);
        swarm.behaviour_mut().gossip.set_application_score(&peer, 0.0);
    }
}

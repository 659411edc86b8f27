//! A circuit relay v2 that stands alone, and carries the shares of pairs with no direct link.

use std::{collections::HashMap, num::NonZeroU32, time::Duration};

use futures::StreamExt;
use libp2p::{multiaddr::Protocol, relay, swarm::SwarmEvent};
use protocol::Identity;

use crate::{
    Error, Incoming,
    behaviour::{self, BehaviourEvent},
    door::{Door, STRANGERS},
    inbound::Inbound,
    keys,
    transport::{RELAYED_UNREAD_LIMIT, secure},
};

const PEERS: usize = 4_096;
/// Every pair of a cohort has one.
const CIRCUITS: usize = 16 * PEERS;
/// Those of a cohort, and of the ones before it that have yet to be closed.
const CIRCUITS_PER_PEER: usize = 128;
/// A circuit that ends is made again, at the cost of one repair at most.
const CIRCUIT_BYTES: u64 = 16 << 30;
const CIRCUIT_TIME: Duration = Duration::from_secs(24 * 3600);
/// A peer may ask for this many circuits or reservations in a burst, and then for one more each interval.
const BURST: NonZeroU32 = NonZeroU32::new(256).unwrap();
const INTERVAL: Duration = Duration::from_millis(100);
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// What a relay is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// Those who are connected.
    pub peers: usize,
    /// All that its sockets have received, nearly all of which it has passed on.
    pub bytes: u64,
}

/// The libp2p peer id of a relay with this identity.
pub fn relay_id(identity: &Identity) -> String {
    keys::keypair(identity).public().to_peer_id().to_string()
}

/// Relays for whoever is at the end of a socket from `incoming`, for ever. Reports its load when that changes,
/// at most once a second. Needs a tokio runtime.
pub async fn run_relay(
    identity: &Identity,
    incoming: Incoming,
    mut report: impl FnMut(Load),
) -> Result<(), Error> {
    let (keypair, door) = (keys::keypair(identity), Door::default());
    let me = keypair.public().to_peer_id();
    let transport = secure(incoming.into_transport(door.clone()), &keypair, RELAYED_UNREAD_LIMIT)?;
    let relay = relay::Behaviour::new(me, config());
    let mut swarm = behaviour::swarm(keypair, transport, Inbound::at_most(2 * STRANGERS, PEERS), relay, me)?;
    // A reservation must name an address. Volunteers use the one in their study instead.
    swarm.add_external_address(Protocol::Dns("relay.invalid".into()).into());

    let mut sockets = HashMap::new();
    let (mut ticks, mut reported) = (tokio::time::interval(REPORT_INTERVAL), Load::default());
    loop {
        let news = tokio::select! {
            news = swarm.select_next_some() => news,
            _ = ticks.tick() => {
                let load = Load { peers: sockets.len(), bytes: door.received() };
                if std::mem::replace(&mut reported, load) != load {
                    report(load);
                }
                continue;
            }
        };
        match news {
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                door.enter(peer_id, endpoint.get_remote_address());
                door.admit(peer_id);
                // Or else circuits to a tab that has reloaded could go to its old socket.
                sockets.insert(peer_id, connection_id).inspect(|old| _ = swarm.close_connection(*old));
            }
            SwarmEvent::ConnectionClosed { peer_id, num_established: 0, .. } => {
                door.leave(peer_id);
                sockets.remove(&peer_id);
            }
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping)) if behaviour::is_lost(&ping) => {
                swarm.close_connection(ping.connection);
            }
            _ => {}
        }
    }
}

/// libp2p's own limits suit signalling, and go by IP address, which a classroom shares.
fn config() -> relay::Config {
    relay::Config {
        max_reservations: 2 * PEERS,
        reservation_rate_limiters: Vec::new(),
        max_circuits: CIRCUITS,
        max_circuits_per_peer: CIRCUITS_PER_PEER,
        max_circuit_duration: CIRCUIT_TIME,
        max_circuit_bytes: CIRCUIT_BYTES,
        circuit_src_rate_limiters: Vec::new(),
        ..relay::Config::default()
    }
    .reservation_rate_per_peer(BURST, INTERVAL)
    .circuit_src_per_peer(BURST, INTERVAL)
}

//! What every swarm speaks: messages, gossip and ping, and its side of the relay.

use std::{io, time::Duration};

use libp2p::{
    PeerId, Swarm,
    gossipsub::{self, IdentTopic, MessageAuthenticity, WhitelistSubscriptionFilter},
    identity::Keypair,
    ping,
    swarm::NetworkBehaviour,
};
use protocol::{
    Message,
    wire::{GOSSIP_LIMIT, WireError},
};

use crate::{Error, inbound::Inbound, platform, streams::Streams, transport::Secured};

/// libp2p forgives one lost ping, so a dead connection ends within about a minute. Answering a ping
/// takes no timer, so a hidden tab is as quick as any.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIME: Duration = Duration::from_secs(20);
/// Room for the author, the signature and the topic around a gossiped message.
const GOSSIP_ENVELOPE: usize = 1 << 10;
/// How many gossiped messages may wait for one peer.
const GOSSIP_QUEUE: usize = 256;

#[derive(NetworkBehaviour)]
pub struct Behaviour<Relay: NetworkBehaviour> {
    // First, so that the others never hear of a connection that it refuses.
    pub limits: Inbound,
    pub gossip: gossipsub::Behaviour<OnlyBy, WhitelistSubscriptionFilter>,
    streams: Streams,
    ping: ping::Behaviour,
    relay: Relay,
}

/// Refuses anybody else's gossip before gossipsub stores it, which it would do without limit.
pub struct OnlyBy(pub PeerId);

impl gossipsub::DataTransform for OnlyBy {
    fn inbound_transform(&self, raw: gossipsub::RawMessage) -> io::Result<gossipsub::Message> {
        let gossipsub::RawMessage { source, data, sequence_number, topic, .. } = raw;
        let message = gossipsub::Message { source, data, sequence_number, topic };
        (source == Some(self.0)).then_some(message).ok_or(io::ErrorKind::PermissionDenied.into())
    }

    fn outbound_transform(&self, _: &gossipsub::TopicHash, data: Vec<u8>) -> io::Result<Vec<u8>> {
        Ok(data)
    }
}

/// Whether a peer has gone silent. One of another make need not answer pings at all.
pub fn is_lost(ping: &ping::Event) -> bool {
    ping.result.as_ref().is_err_and(|failure| !matches!(failure, ping::Failure::Unsupported))
}

pub fn topic() -> IdentTopic {
    IdentTopic::new("tabswarm/1")
}

/// None unless it is within the limit. gossipsub has checked its author and the signature.
pub fn read_gossip(gossip: gossipsub::Message) -> Option<Result<Message, WireError>> {
    (gossip.data.len() <= GOSSIP_LIMIT).then(|| Message::decode(gossip.data.into(), GOSSIP_LIMIT))
}

pub fn swarm<Relay: NetworkBehaviour>(
    keypair: Keypair,
    transport: Secured,
    limits: Inbound,
    relay: Relay,
    node: PeerId,
) -> Result<Swarm<Behaviour<Relay>>, Error> {
    let id = keypair.public().to_peer_id();
    let config = gossipsub::ConfigBuilder::default()
        .validation_mode(gossipsub::ValidationMode::Strict)
        .validate_messages()
        // To every subscriber at once, with no wait for a heartbeat to build the mesh.
        .flood_publish(true)
        .max_transmit_size(GOSSIP_LIMIT + GOSSIP_ENVELOPE)
        .connection_handler_queue_len(GOSSIP_QUEUE)
        .build()
        .map_err(Error::start)?;
    let only_topic = WhitelistSubscriptionFilter([topic().hash()].into());
    let signed = MessageAuthenticity::Signed(keypair);
    let behaviour = Behaviour {
        limits,
        gossip: gossipsub::Behaviour::new_with_subscription_filter_and_transform(
            signed,
            config,
            only_topic,
            OnlyBy(node),
        )
        .map_err(Error::start)?,
        streams: Streams::default(),
        ping: ping::Behaviour::new(ping::Config::new().with_interval(PING_INTERVAL).with_timeout(PING_TIME)),
        relay,
    };
    Ok(Swarm::new(transport, behaviour, id, platform::swarm_config()))
}

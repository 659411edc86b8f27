//! What a peer that breaks the rules cannot do.

use futures::AsyncWriteExt;
use libp2p::{Multiaddr, Swarm, Transport, gossipsub, multiaddr::Protocol, relay, swarm::SwarmEvent};
use protocol::wire::{FIRST_LIMIT, GOSSIP_LIMIT, STRANGER_LIMIT};

use super::*;
use crate::{
    behaviour::{self, Behaviour, BehaviourEvent},
    driver::News,
    keys,
    links::{Links, OPENING_TIME},
    origin::Origin,
    platform,
    streams::Pair,
    transport::{Sockets, UNREAD_LIMIT, secure},
    volunteer::{Linker, run_linked},
};

type Client = relay::client::Behaviour;

/// A peer with no driver, so that a test chooses its bytes.
struct Bare {
    key: PeerKey,
    swarm: Swarm<Behaviour<Client>>,
    circuit: Multiaddr,
}

impl Bare {
    async fn connect(site: &Site, seed: u8) -> (Self, Pair) {
        let (keypair, origin) = (keys::keypair(&identity(seed)), Origin::parse(&site.origin()).unwrap());
        let node = origin.multiaddr().with(Protocol::P2p(keys::peer_id(site.node.key).unwrap()));
        let (relayed, client) = relay::client::new(keypair.public().to_peer_id());
        let sockets = Sockets::dialling(move |_| Some(platform::connect(origin.clone())));
        let transport = secure(relayed.or_transport(sockets), &keypair, UNREAD_LIMIT).unwrap();
        let mut swarm = behaviour::swarm(
            keypair,
            transport,
            crate::inbound::Inbound::at_most(9, 9),
            client,
            keys::peer_id(site.node.key).unwrap(),
        )
        .unwrap();
        swarm.behaviour_mut().gossip.subscribe(&behaviour::topic()).unwrap();
        swarm.dial(node.clone()).unwrap();
        let mut bare = Self { key: identity(seed).key(), swarm, circuit: node.with(Protocol::P2pCircuit) };
        let pair = bare.until(|news| match news {
            SwarmEvent::Behaviour(BehaviourEvent::Streams((_, pair))) => Some(pair),
            _ => None,
        });
        let pair = pair.await;
        (bare, pair)
    }

    async fn until<T>(&mut self, mut wanted: impl FnMut(News<Client>) -> Option<T>) -> T {
        soon(self.swarm.by_ref().filter_map(|news| future::ready(wanted(news))).next()).await.unwrap()
    }

    async fn reserves(&mut self) -> bool {
        self.swarm.listen_on(self.circuit.clone()).unwrap();
        self.until(|news| match news {
            SwarmEvent::NewListenAddr { .. } => Some(true),
            SwarmEvent::ListenerClosed { .. } => Some(false),
            _ => None,
        })
        .await
    }

    async fn reaches(&mut self, peer: PeerKey) -> bool {
        self.swarm.dial(self.circuit.clone().with(Protocol::P2p(keys::peer_id(peer).unwrap()))).unwrap();
        self.until(|news| match news {
            SwarmEvent::ConnectionEstablished { .. } => Some(true),
            SwarmEvent::OutgoingConnectionError { .. } => Some(false),
            _ => None,
        })
        .await
    }

    fn leave_running(self) {
        tokio::spawn(self.swarm.for_each(|_| future::ready(())));
    }
}

impl Site {
    async fn bare(&mut self, seed: u8) -> (Bare, Pair) {
        let (bare, pair) = Bare::connect(self, seed).await;
        assert_eq!(self.node.next().await, Seen::Connected(bare.key));
        (bare, pair)
    }

    /// Checks that the peer is reported for these words, and then loses its link.
    async fn garbled(&mut self, peer: PeerKey, words: &str) {
        let seen = self.node.next().await;
        assert!(
            matches!(&seen, Seen::Garbled(from, why) if *from == peer && why.contains(words)),
            "{seen:?}"
        );
        assert_eq!(self.node.next().await, Seen::Disconnected(peer));
    }
}

#[tokio::test]
async fn a_stranger_may_send_only_a_little_and_a_member_only_the_limit() {
    for (admitted, limit) in [(false, STRANGER_LIMIT), (true, FIRST_LIMIT)] {
        let mut site = Site::new().await;
        let peer = if admitted { site.member(1).await } else { site.stranger(1).await };
        peer.send(site.node.key, message(1, limit));
        peer.send(site.node.key, message(2, limit + 1));
        assert_eq!(site.node.next().await, Seen::Message(peer.key, message(1, limit)));
        site.garbled(peer.key, &format!("content of {} is over the limit of {limit}", limit + 1)).await;
    }
}

#[tokio::test]
async fn bytes_that_are_no_message_cost_only_their_sender_its_link() {
    let mut site = Site::new().await;
    let member = site.member(1).await;
    let cases: [(&[u8], _); 3] =
        [(&[255, 255], "head of 65535"), (&[2, 0, 1, 1], "header is garbled"), (&[1, 0, 9], "version 9")];
    for (seed, (bytes, words)) in (2..).zip(cases) {
        let (bare, mut pair) = site.bare(seed).await;
        pair.outbound.write_all(bytes).await.unwrap();
        site.garbled(bare.key, words).await;
        member.send(site.node.key, message(1, 1));
        assert_eq!(site.node.next().await, Seen::Message(member.key, message(1, 1)));
    }
}

#[tokio::test]
async fn a_message_that_is_cut_off_is_not_garbled() {
    let mut site = Site::new().await;
    let (bare, mut pair) = site.bare(1).await;
    let bytes = message(1, 100).encode().concat();
    pair.outbound.write_all(&bytes[..bytes.len() - 1]).await.unwrap();
    pair.outbound.close().await.unwrap();
    assert_eq!(site.node.next().await, Seen::Disconnected(bare.key));
}

#[tokio::test]
async fn a_peer_that_does_not_read_is_cut_off_only_past_a_full_burst() {
    let mut site = Site::new().await;
    let (bare, _unread) = site.bare(1).await;
    let share = message(1, FIRST_LIMIT);
    let burst = |count| (0..count).map(|_| Effect::Send { to: bare.key, message: share.clone() });
    site.node.act(burst(40));
    site.node.order(Order::WakeIn(0));
    assert_eq!(site.node.next().await, Seen::Wake);
    site.node.act(burst(3));
    assert_eq!(site.node.next().await, Seen::Disconnected(bare.key));
}

#[tokio::test]
async fn a_second_connection_replaces_the_first_and_is_a_stranger() {
    let mut site = Site::new().await;
    let (first, _pair) = site.bare(1).await;
    site.node.act([Effect::Admit(first.key)]);
    let (mut second, _pair) = Bare::connect(&site, 1).await;
    assert_eq!(site.node.next().await, Seen::Disconnected(first.key));
    assert_eq!(site.node.next().await, Seen::Connected(first.key));
    assert!(!second.reserves().await);
}

#[tokio::test]
async fn only_admitted_peers_use_the_relay() {
    let mut site = Site::new().await;
    let ((mut host, _host_pair), (mut caller, _caller_pair)) = (site.bare(1).await, site.bare(2).await);
    assert!(!host.reserves().await);
    site.node.act([Effect::Admit(host.key)]);
    assert!(host.reserves().await);
    let host_key = host.key;
    host.leave_running();

    assert!(!caller.reaches(host_key).await);
    site.node.act([Effect::Admit(caller.key)]);
    assert!(caller.reaches(host_key).await);
}

#[tokio::test]
async fn a_tab_takes_signalling_only_while_it_has_neighbours() {
    // As in a browser, but the circuit that would carry the signalling stands for the link.
    let linker: Linker = |to_node, keypair, _| {
        let (relayed, client) = relay::client::new(keypair.public().to_peer_id());
        let both =
            secure(relayed, keypair, UNREAD_LIMIT)?.or_transport(to_node).map(|link, _| link.into_inner());
        Ok((both.boxed(), Some(client)))
    };
    let mut site = Site::new().await;
    let (origin, node) = (site.origin(), site.node.key);
    let mut tab = Party::start(identity(1), |identity, inputs, outputs| async move {
        run_linked(linker, &identity, &origin, node, Puppet::default(), inputs, outputs).await
    });
    assert_eq!(tab.next().await, Seen::Connected(node));
    assert_eq!(site.node.next().await, Seen::Connected(tab.key));
    site.node.act([Effect::Admit(tab.key)]);

    // A run without direct links, one with them, and both again.
    let mut callers = Vec::new();
    for (seed, neighbours) in [(2, false), (3, true), (4, false), (5, true)] {
        if seed > 2 {
            tab.act([Effect::Neighbours(Vec::from_iter(neighbours.then(|| identity(99).key())))]);
        }
        site.node.send(tab.key, message(seed.into(), 0));
        while tab.next().await != Seen::Message(node, message(seed.into(), 0)) {}
        let (mut caller, pair) = site.bare(seed).await;
        site.node.act([Effect::Admit(caller.key)]);
        assert!(caller.reserves().await);
        if neighbours {
            soon(async { while !caller.reaches(tab.key).await {} }).await;
        } else {
            assert!(!caller.reaches(tab.key).await);
        }
        callers.push((caller, pair));
    }
}

#[test]
fn only_the_node_may_gossip() {
    let only_node = behaviour::OnlyBy(keys::peer_id(identity(0).key()).unwrap());
    let gossip = |author: Option<u8>, data: Vec<u8>| {
        let source = author.and_then(|seed| keys::peer_id(identity(seed).key()));
        let topic = behaviour::topic().hash();
        let (sequence_number, signature, key, validated) = Default::default();
        let raw = gossipsub::RawMessage { source, data, sequence_number, topic, signature, key, validated };
        behaviour::read_gossip(gossipsub::DataTransform::inbound_transform(&only_node, raw).ok()?)
    };
    let bytes = |size| message(1, size).encode().concat();
    assert_eq!(gossip(Some(0), bytes(9)), Some(Ok(message(1, 9))));
    assert!(matches!(gossip(Some(0), vec![7; 9]), Some(Err(_))));
    assert_eq!(gossip(Some(0), bytes(GOSSIP_LIMIT)), None);
    assert_eq!(gossip(Some(1), bytes(9)), None);
    assert_eq!(gossip(None, bytes(9)), None);
}

#[test]
fn a_stranger_is_short_lived() {
    let id = libp2p::swarm::ConnectionId::new_unchecked;
    let mut links = Links::new();
    (0..3).for_each(|index| links.add(id(index), PeerKey([index as u8; 32]), index as Millis));
    links.remove(id(1));
    assert_eq!(links.overdue(OPENING_TIME - 1), []);
    assert_eq!(links.overdue(OPENING_TIME + 1), [id(0)]);
}

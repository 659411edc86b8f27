//! One peer or one address cannot take what the others need.

use std::{net::IpAddr, time::Instant};

use futures::{AsyncReadExt, AsyncWriteExt, FutureExt, io::Cursor};
use libp2p::{
    Transport,
    core::{
        Endpoint,
        muxing::StreamMuxerExt,
        transport::{DialOpts, PortUse},
    },
};
use tokio::net::{TcpSocket, TcpStream};

use super::*;
use crate::{
    door::{Door, RATION, STRANGERS},
    keys,
    origin::Origin,
    pace::{BURST, INTERVAL},
    platform,
    transport::{Sockets, UNREAD_LIMIT, secure},
};

/// Both ends of every socket are in this process.
fn allow_many_sockets() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let current = Some(limit.maximum.unwrap_or(u64::MAX).min(10_240));
        setrlimit(Resource::Nofile, Rlimit { current, ..limit }).unwrap();
    }
}

#[tokio::test]
async fn three_hundred_at_once_from_one_address_all_get_in() {
    allow_many_sockets();
    let mut site = Site::new().await;
    let crowd: Vec<_> = (0..300_u16)
        .map(|number| {
            let mut seed = [1; 32];
            seed[..2].copy_from_slice(&number.to_le_bytes());
            volunteer_as(Identity::from_seed(seed), site.origin(), site.node.key)
        })
        .collect();
    // Nobody is admitted before all are there, so each needs a place of its own.
    let mut present = std::collections::HashSet::new();
    while present.len() < crowd.len() {
        match site.node.next().await {
            Seen::Connected(peer) => present.insert(peer),
            Seen::Disconnected(peer) => present.remove(&peer),
            other => panic!("{other:?}"),
        };
    }
}

/// Only Linux has all of 127.0.0.0/8 on loopback.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_address_that_takes_every_place_loses_one_to_a_newcomer() {
    let mut site = Site::new().await;
    let mut silent = Vec::new();
    allow_many_sockets();
    for _ in 0..STRANGERS + 20 {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
        let tcp: TcpStream = socket.connect(site.address).await.unwrap();
        silent.push(tokio_tungstenite::client_async("ws://node/p2p", tcp).await.unwrap());
    }
    // It fails the test if its first attempt is turned away.
    site.member(1).await;
}

#[tokio::test]
async fn a_place_is_taken_from_the_address_with_the_most_and_an_admission_frees_one() {
    let door = Door::default();
    let arrive = |ip: &str| door.arrive(Box::new(Cursor::new(vec![0])), ip.parse::<IpAddr>().unwrap());
    let (mut first, address) = arrive("192.0.2.1").unwrap();
    let mut hog: Vec<_> =
        (1..STRANGERS).map(|host| arrive(&format!("2001:db8::{host:x}")).unwrap().0).collect();
    let _newcomer = arrive("192.0.2.2").unwrap();
    let peer = keys::peer_id(identity(1).key()).unwrap();
    door.enter(peer, &address);
    door.admit(peer);
    let _another = arrive("192.0.2.3").unwrap();
    for (socket, kept) in hog.iter_mut().take(2).chain([&mut first]).zip([false, true, true]) {
        assert_eq!(socket.read_exact(&mut [0]).await.is_ok(), kept);
    }
}

#[tokio::test]
async fn a_socket_carries_only_a_ration_until_its_own_peer_is_admitted() {
    let door = Door::default();
    let peer = keys::peer_id(identity(1).key()).unwrap();
    for admitted in [true, false] {
        let socket = Box::new(Cursor::new(vec![0; RATION + 1]));
        let (mut socket, address) = door.arrive(socket, [192, 0, 2, 1].into()).unwrap();
        door.enter(peer, &address);
        if admitted {
            door.admit(peer);
        }
        socket.read_exact(&mut vec![0; RATION]).await.unwrap();
        assert_eq!(socket.read_exact(&mut [0]).await.is_ok(), admitted);
    }
}

#[tokio::test]
async fn a_flood_of_messages_is_slowed_and_none_is_lost() {
    let mut site = Site::new().await;
    let (flooder, other) = (site.member(1).await, site.member(2).await);
    let (node, started, extra) = (site.node.key, Instant::now(), 2_000);
    flooder.act((0..BURST + extra).map(|round| Effect::Send { to: node, message: message(round, 0) }));
    for round in 0..BURST + extra {
        assert_eq!(site.node.next().await, Seen::Message(flooder.key, message(round, 0)));
    }
    // A slow machine only makes this longer.
    assert!(started.elapsed() >= extra * INTERVAL * 3 / 4);
    other.send(node, message(1, 1));
    assert_eq!(site.node.next().await, Seen::Message(other.key, message(1, 1)));
}

#[tokio::test]
async fn a_connection_ends_once_its_streams_hold_too_much_that_is_unread() {
    // Large frames on many streams, and tiny frames on one.
    for (streams, frames, size) in [(40, 1, 256 << 10), (1, 200_000, 1)] {
        let (listener, [server, client]) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), [0, 1].map(|it| keys::keypair(&identity(it))));
        let origin = Origin::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
        let (acceptor, incoming) = acceptor();
        tokio::spawn(serve(listener, acceptor));
        let door = Door::default();
        let mut listening = secure(incoming.into_transport(door.clone()), &server, UNREAD_LIMIT).unwrap();
        let address = origin.multiaddr();
        let sockets = Sockets::dialling(move |_| Some(platform::connect(origin.clone())));
        let options = DialOpts { role: Endpoint::Dialer, port_use: PortUse::New };
        let dialling = secure(sockets, &client, UNREAD_LIMIT).unwrap().dial(address, options).unwrap();
        tokio::spawn(async move {
            let (_, mut muxer) = dialling.await.unwrap();
            for _ in 0..streams {
                let mut stream = future::poll_fn(|cx| muxer.poll_outbound_unpin(cx)).await.unwrap();
                tokio::spawn(async move {
                    for _ in 0..frames {
                        stream.write_all(&vec![0; size]).await?;
                    }
                    future::pending::<std::io::Result<()>>().await
                });
            }
            future::poll_fn(|cx| muxer.poll_unpin(cx)).map(drop).await;
        });

        let (upgrade, address) = soon(listening.next()).await.unwrap().into_incoming().unwrap();
        let (peer, mut muxer) = soon(upgrade).await.unwrap();
        door.enter(peer, &address);
        door.admit(peer);
        let error = soon(future::poll_fn(|cx| muxer.poll_unpin(cx))).await.err().unwrap();
        assert!(error.to_string().contains("too much that is not read"), "{error}");
    }
}

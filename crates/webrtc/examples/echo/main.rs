//! A peer in a page. It reserves at a relay, listens and dials over `/webrtc`, and echoes every stream
//! that it is sent. `page.js` draws it, and the crate's README says how to run it.

#![cfg(target_arch = "wasm32")]

mod streams;

use std::{error::Error, time::Duration};

use futures::{
    AsyncReadExt, AsyncWriteExt, StreamExt,
    channel::{mpsc, oneshot},
    io::{ReadHalf, WriteHalf},
    lock::Mutex,
    select,
};
use js_sys::Function;
use libp2p::{
    Multiaddr, PeerId, Swarm, Transport,
    core::{muxing::StreamMuxerBox, upgrade::Version},
    identity::Keypair,
    multiaddr::Protocol,
    noise, relay,
    swarm::{self, NetworkBehaviour, SwarmEvent},
    websocket_websys, yamux,
};
use libp2p_webrtc_tabs as webrtc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;

#[derive(NetworkBehaviour)]
struct Behaviour {
    relay: relay::client::Behaviour,
    streams: streams::Streams,
}

fn swarm(unread_limit: usize) -> Result<(Swarm<Behaviour>, webrtc::Routes), noise::Error> {
    let keypair = Keypair::generate_ed25519();
    let me = keypair.public().to_peer_id();

    let (circuits, relay) = relay::client::new(me);
    let signalling = circuits
        .upgrade(Version::V1Lazy)
        .authenticate(noise::Config::new(&keypair)?)
        .multiplex(yamux::Config::default());
    let direct = webrtc::Transport::new(signalling.boxed())
        .with_timeout(streams::PATIENCE)
        .with_unread_limit(unread_limit);
    let routes = direct.routes();

    let to_relay = websocket_websys::Transport::default()
        .upgrade(Version::V1Lazy)
        .authenticate(noise::Config::new(&keypair)?)
        .multiplex(yamux::Config::default());
    let transport = direct
        .map(|(peer, link), _| (peer, StreamMuxerBox::new(link)))
        .or_transport(to_relay.boxed())
        .map(|either, _| either.into_inner())
        .boxed();

    let behaviour = Behaviour { relay, streams: streams::Streams::default() };
    let config = swarm::Config::with_wasm_executor().with_idle_connection_timeout(Duration::from_secs(600));
    Ok((Swarm::new(transport, behaviour, me, config), routes))
}

enum Command {
    Dial(Multiaddr),
    Open(PeerId, streams::Reply),
}

/// The page's handle on the swarm.
#[wasm_bindgen]
pub struct Peer {
    commands: mpsc::UnboundedSender<Command>,
}

#[wasm_bindgen]
impl Peer {
    /// Listens through `relay`, and calls `report(kind, text)` with whatever happens.
    #[wasm_bindgen(constructor)]
    pub fn new(relay: &str, unread_limit: usize, report: Function) -> Result<Peer, JsError> {
        let (mut swarm, routes) = swarm(unread_limit)?;
        swarm.listen_on(relay.parse::<Multiaddr>()?.with(Protocol::P2pCircuit).with(Protocol::WebRTC))?;
        let (commands, inbox) = mpsc::unbounded();
        spawn_local(run(swarm, routes, inbox, Report(report)));
        Ok(Self { commands })
    }

    /// Dials `<relay>/p2p-circuit/webrtc/p2p/<peer>`.
    pub fn dial(&self, address: &str) -> Result<(), JsError> {
        Ok(self.commands.unbounded_send(Command::Dial(address.parse()?))?)
    }

    /// Opens a stream to a peer that is connected.
    pub async fn open(&self, peer: &str) -> Result<Stream, JsError> {
        let (reply, opened) = oneshot::channel();
        self.commands.unbounded_send(Command::Open(peer.parse()?, reply))?;
        let (reading, writing) = opened.await.map_err(|_| JsError::new("the peer took no stream"))?.split();
        Ok(Stream { reading: reading.into(), writing: writing.into() })
    }
}

/// A stream that the page opened. `free()` resets whichever half is still open.
#[wasm_bindgen]
pub struct Stream {
    reading: Mutex<ReadHalf<libp2p::Stream>>,
    writing: Mutex<WriteHalf<libp2p::Stream>>,
}

#[wasm_bindgen]
impl Stream {
    /// The next bytes, or nothing once the peer has closed its half.
    pub async fn read(&self) -> Result<Option<Vec<u8>>, JsError> {
        let mut bytes = vec![0; 16 << 10];
        let count = self.reading.lock().await.read(&mut bytes).await?;
        bytes.truncate(count);
        Ok((count > 0).then_some(bytes))
    }

    /// Writes all of `bytes`.
    pub async fn write(&self, bytes: Vec<u8>) -> Result<(), JsError> {
        Ok(self.writing.lock().await.write_all(&bytes).await?)
    }

    /// Ends the writing half, and waits until the peer has everything.
    pub async fn close(&self) -> Result<(), JsError> {
        Ok(self.writing.lock().await.close().await?)
    }
}

#[derive(Clone)]
struct Report(Function);

impl Report {
    fn say(&self, kind: &str, text: impl ToString) {
        let _ = self.0.call2(&JsValue::NULL, &kind.into(), &text.to_string().into());
    }

    fn fail(&self, error: impl Error) {
        self.say("failed", error);
    }
}

async fn run(
    mut swarm: Swarm<Behaviour>,
    routes: webrtc::Routes,
    mut commands: mpsc::UnboundedReceiver<Command>,
    report: Report,
) {
    loop {
        select! {
            command = commands.next() => match command {
                Some(Command::Dial(address)) => swarm.dial(address).unwrap_or_else(|error| report.fail(error)),
                Some(Command::Open(peer, reply)) => swarm.behaviour_mut().streams.open(peer, reply),
                None => return,
            },
            event = swarm.select_next_some() => observe(event, &routes, &report),
        }
    }
}

fn observe(event: SwarmEvent<BehaviourEvent>, routes: &webrtc::Routes, report: &Report) {
    match event {
        SwarmEvent::NewListenAddr { address, .. } => report.say("listening", address),
        // Only a `/webrtc` connection has a route, so this leaves out the relay.
        SwarmEvent::ConnectionEstablished { peer_id, .. } => {
            if let Some(route) = routes.get(&peer_id) {
                report.say("connected", format!("{peer_id} {route:?}"));
            }
        }
        SwarmEvent::ConnectionClosed { peer_id, num_established: 0, .. } => {
            report.say("disconnected", peer_id)
        }
        SwarmEvent::OutgoingConnectionError { error, .. } => report.fail(error),
        SwarmEvent::IncomingConnectionError { error, .. } => report.fail(error),
        SwarmEvent::ListenerClosed { reason: Err(error), .. } => report.fail(error),
        SwarmEvent::Behaviour(BehaviourEvent::Streams(stream)) => spawn_local(echo(stream, report.clone())),
        _ => {}
    }
}

async fn echo(stream: libp2p::Stream, report: Report) {
    let (reading, mut writing) = stream.split();
    let echoing = async {
        let count = futures::io::copy(reading, &mut writing).await?;
        writing.close().await.map(|()| count)
    };
    match echoing.await {
        Ok(count) => report.say("echoed", format!("{count} bytes")),
        Err(error) => report.fail(error),
    }
}

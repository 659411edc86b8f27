//! A behaviour that opens and accepts the streams of one protocol. Nothing in it is special to WebRTC.
//!
//! `libp2p-stream` does the same, but drops inbound streams that arrive in a burst.

use std::{
    collections::VecDeque,
    task::{Context, Poll},
    time::Duration,
};

use futures::channel::oneshot;
use libp2p::{
    Multiaddr, PeerId, Stream, StreamProtocol,
    core::{Endpoint, transport::PortUse, upgrade::ReadyUpgrade},
    swarm::{
        ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm,
        NetworkBehaviour, NotifyHandler, SubstreamProtocol, ToSwarm, handler::ConnectionEvent,
    },
};

const PROTOCOL: StreamProtocol = StreamProtocol::new("/echo/1.0.0");
/// How long a link or a stream may take to open.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Takes a stream that was asked for. It is dropped if none can be opened.
pub type Reply = oneshot::Sender<Stream>;
type Upgrade = ReadyUpgrade<StreamProtocol>;

/// Its events are the streams that peers open.
#[derive(Default)]
pub struct Streams(VecDeque<ToSwarm<Stream, Reply>>);

impl Streams {
    pub fn open(&mut self, peer_id: PeerId, event: Reply) {
        self.0.push_back(ToSwarm::NotifyHandler { peer_id, handler: NotifyHandler::Any, event });
    }
}

impl NetworkBehaviour for Streams {
    type ConnectionHandler = Handler;
    type ToSwarm = Stream;

    fn handle_established_inbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(Handler::default())
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(Handler::default())
    }

    fn on_swarm_event(&mut self, _: FromSwarm) {}

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, stream: Stream) {
        self.0.push_back(ToSwarm::GenerateEvent(stream));
    }

    fn poll(&mut self, _: &mut Context) -> Poll<ToSwarm<Stream, Reply>> {
        self.0.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

#[derive(Default)]
pub struct Handler(VecDeque<ConnectionHandlerEvent<Upgrade, Reply, Stream>>);

fn protocol<Info>(info: Info) -> SubstreamProtocol<Upgrade, Info> {
    SubstreamProtocol::new(ReadyUpgrade::new(PROTOCOL), info).with_timeout(PATIENCE)
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Reply;
    type ToBehaviour = Stream;
    type InboundProtocol = Upgrade;
    type OutboundProtocol = Upgrade;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = Reply;

    fn listen_protocol(&self) -> SubstreamProtocol<Upgrade> {
        protocol(())
    }

    fn poll(&mut self, _: &mut Context) -> Poll<ConnectionHandlerEvent<Upgrade, Reply, Stream>> {
        self.0.pop_front().map_or(Poll::Pending, Poll::Ready)
    }

    fn on_behaviour_event(&mut self, reply: Reply) {
        self.0.push_back(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol: protocol(reply) });
    }

    fn on_connection_event(&mut self, event: ConnectionEvent<Upgrade, Upgrade, (), Reply>) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(opened) => {
                self.0.push_back(ConnectionHandlerEvent::NotifyBehaviour(opened.protocol));
            }
            ConnectionEvent::FullyNegotiatedOutbound(opened) => drop(opened.info.send(opened.protocol)),
            _ => {}
        }
    }
}

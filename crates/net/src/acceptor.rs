//! Where the web server hands sockets to the node.

use std::net::SocketAddr;

use futures::{AsyncRead, AsyncWrite, StreamExt, future, stream};
use libp2p::{
    Multiaddr,
    core::transport::{ListenerId, TransportEvent},
};
use tokio::sync::mpsc;

use crate::{
    door::Door,
    transport::{Socket, Sockets},
};

/// How many sockets may wait for the node to take them.
const BACKLOG: usize = 1024;

/// The two ends of the way from the web server to [`run_node`](crate::run_node).
pub fn acceptor() -> (Acceptor, Incoming) {
    let (sender, receiver) = mpsc::channel(BACKLOG);
    (Acceptor(sender), Incoming(receiver))
}

/// The web server's end.
#[derive(Clone)]
pub struct Acceptor(mpsc::Sender<(Socket, SocketAddr)>);

impl Acceptor {
    /// Hands over an upgraded WebSocket. It is closed if the node has stopped or is far behind, and
    /// the volunteer then dials again.
    pub fn accept(&self, socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, remote: SocketAddr) {
        if let Err(error) = self.0.try_send((Box::new(socket), remote)) {
            tracing::debug!("turned {remote} away: {error}");
        }
    }
}

/// The node's end.
pub struct Incoming(mpsc::Receiver<(Socket, SocketAddr)>);

impl Incoming {
    pub(crate) fn into_transport(mut self, door: Door) -> Sockets {
        let listener_id = ListenerId::next();
        let arrivals = stream::poll_fn(move |cx| self.0.poll_recv(cx)).filter_map(move |(socket, remote)| {
            future::ready(door.arrive(socket, remote.ip()).map(|(socket, address)| {
                TransportEvent::Incoming {
                    listener_id,
                    upgrade: future::ok(socket),
                    local_addr: Multiaddr::empty(),
                    send_back_addr: address,
                }
            }))
        });
        Sockets { connect: Box::new(|_| None), arrivals: arrivals.boxed() }
    }
}

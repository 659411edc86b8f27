//! Sockets as a libp2p transport, and the Noise and yamux that go on top.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    AsyncRead, AsyncWrite, StreamExt,
    future::{BoxFuture, Ready},
    stream::BoxStream,
};
use libp2p::{
    Multiaddr, PeerId, Transport, TransportError,
    core::{
        muxing::StreamMuxerBox,
        transport::{Boxed, DialOpts, ListenerId, TransportEvent},
        upgrade::Version,
    },
    identity::Keypair,
    noise,
};

use crate::{Error, muxer::Yamux};

/// How long a peer has to connect and prove its key.
const HANDSHAKE_TIME: Duration = Duration::from_secs(15);
/// The most that may wait in the streams of one connection. Credit keeps an honest peer's messages to a quarter.
pub const UNREAD_LIMIT: usize = 8 << 20;
/// The same, for a socket to a relay. It has a stream of 256 KiB for each circuit.
pub const RELAYED_UNREAD_LIMIT: usize = 24 << 20;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Socket = Box<dyn Duplex>;
pub type Connecting = BoxFuture<'static, io::Result<Socket>>;
pub type Arrival = TransportEvent<Ready<io::Result<Socket>>, io::Error>;
/// A transport whose connections are authenticated and carry many streams.
pub type Secured = Boxed<(PeerId, StreamMuxerBox)>;

/// Sockets that something else opens: a volunteer's to the node, or those that the web server accepts.
pub struct Sockets {
    /// Gives none for an address that it does not serve.
    pub connect: Box<Connect>,
    pub arrivals: BoxStream<'static, Arrival>,
}

type Connect = dyn Fn(&Multiaddr) -> Option<Connecting> + Send;

impl Sockets {
    /// Sockets that are only dialled.
    pub fn dialling(connect: impl Fn(&Multiaddr) -> Option<Connecting> + Send + 'static) -> Self {
        Self { connect: Box::new(connect), arrivals: futures::stream::pending().boxed() }
    }
}

impl Transport for Sockets {
    type Output = Socket;
    type Error = io::Error;
    type ListenerUpgrade = Ready<io::Result<Socket>>;
    type Dial = Connecting;

    fn listen_on(&mut self, _: ListenerId, address: Multiaddr) -> Result<(), TransportError<io::Error>> {
        Err(TransportError::MultiaddrNotSupported(address))
    }

    fn remove_listener(&mut self, _: ListenerId) -> bool {
        false
    }

    fn dial(&mut self, address: Multiaddr, _: DialOpts) -> Result<Connecting, TransportError<io::Error>> {
        (self.connect)(&address).ok_or(TransportError::MultiaddrNotSupported(address))
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Arrival> {
        match self.arrivals.poll_next_unpin(cx) {
            Poll::Ready(Some(arrival)) => Poll::Ready(arrival),
            _ => Poll::Pending,
        }
    }
}

/// The first transport that takes an address gets it.
pub fn either(first: Secured, second: Secured) -> Secured {
    first.or_transport(second).map(|link, _| link.into_inner()).map_err(|error| error.into_inner()).boxed()
}

/// A connection ends once its streams hold more than `unread` bytes.
pub fn secure<T>(transport: T, keypair: &Keypair, unread: usize) -> Result<Secured, Error>
where
    T: Transport<Output: Duplex, Error: Send + Sync, Dial: Send, ListenerUpgrade: Send>,
    T: Send + Unpin + 'static,
{
    Ok(transport
        .upgrade(Version::V1Lazy)
        .authenticate(noise::Config::new(keypair).map_err(Error::start)?)
        .multiplex(Yamux { unread })
        .timeout(HANDSHAKE_TIME)
        .boxed())
}

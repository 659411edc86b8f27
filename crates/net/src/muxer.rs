//! yamux, with a bound on what one connection holds. libp2p's own wrapper lets a peer fill a gigabyte.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io, iter,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{AsyncRead, AsyncWrite, future};
use libp2p::core::{
    muxing::{StreamMuxer, StreamMuxerEvent},
    upgrade::{InboundConnectionUpgrade, OutboundConnectionUpgrade, UpgradeInfo},
};
use yamux::{Connection, ConnectionError, Mode};

use crate::{
    backlog::{Backlog, Metered},
    transport::Duplex,
};

const STREAMS: usize = 512;
/// How far the windows of all streams together may grow beyond their first 256 KiB.
const WINDOW_GROWTH: usize = 2 << 20;
/// How many new streams may wait for the swarm. More are reset.
const WAITING_STREAMS: usize = 64;

/// The upgrade. A connection ends once its streams hold more than `unread` bytes.
#[derive(Clone)]
pub struct Yamux {
    pub unread: usize,
}

impl Yamux {
    fn start<C: Duplex>(self, socket: C, mode: Mode) -> future::Ready<Result<Muxer<C>, Infallible>> {
        let mut config = yamux::Config::default();
        config.set_max_num_streams(STREAMS);
        config.set_max_connection_receive_window(Some(
            STREAMS * yamux::DEFAULT_CREDIT as usize + WINDOW_GROWTH,
        ));
        let backlog = Backlog::new(self.unread);
        let connection = Connection::new(Metered::new(socket, backlog.clone()), config, mode);
        future::ok(Muxer { connection, backlog, inbound: VecDeque::new() })
    }
}

impl UpgradeInfo for Yamux {
    type Info = &'static str;
    type InfoIter = iter::Once<Self::Info>;

    fn protocol_info(&self) -> Self::InfoIter {
        iter::once("/yamux/1.0.0")
    }
}

impl<C: Duplex> InboundConnectionUpgrade<C> for Yamux {
    type Output = Muxer<C>;
    type Error = Infallible;
    type Future = future::Ready<Result<Muxer<C>, Infallible>>;

    fn upgrade_inbound(self, socket: C, _: Self::Info) -> Self::Future {
        self.start(socket, Mode::Server)
    }
}

impl<C: Duplex> OutboundConnectionUpgrade<C> for Yamux {
    type Output = Muxer<C>;
    type Error = Infallible;
    type Future = future::Ready<Result<Muxer<C>, Infallible>>;

    fn upgrade_outbound(self, socket: C, _: Self::Info) -> Self::Future {
        self.start(socket, Mode::Client)
    }
}

pub struct Muxer<C> {
    connection: Connection<Metered<C>>,
    backlog: Backlog,
    inbound: VecDeque<Stream>,
}

impl<C: Duplex> Muxer<C> {
    fn adopt(&self, stream: yamux::Stream) -> Stream {
        self.backlog.open(stream.id().val());
        Stream { stream, backlog: self.backlog.clone() }
    }

    /// Moves the bytes of every stream, until the peer opens another.
    fn drive(&mut self, cx: &mut Context) -> Poll<Result<Stream, ConnectionError>> {
        let stream = ready!(self.connection.poll_next_inbound(cx)).ok_or(ConnectionError::Closed)??;
        Poll::Ready(Ok(self.adopt(stream)))
    }
}

impl<C: Duplex> StreamMuxer for Muxer<C> {
    type Substream = Stream;
    type Error = ConnectionError;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<Stream, ConnectionError>> {
        self.inbound.pop_front().map_or_else(|| self.drive(cx), |stream| Poll::Ready(Ok(stream)))
    }

    fn poll_outbound(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<Stream, ConnectionError>> {
        self.connection.poll_new_outbound(cx).map_ok(|stream| self.adopt(stream))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<(), ConnectionError>> {
        self.connection.poll_close(cx)
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<StreamMuxerEvent, ConnectionError>> {
        let stream = ready!(self.drive(cx))?;
        if self.inbound.len() < WAITING_STREAMS {
            self.inbound.push_back(stream);
        }
        // The same task takes the stream, and goes on reading.
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

pub struct Stream {
    stream: yamux::Stream,
    backlog: Backlog,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.backlog.close(self.stream.id().val());
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, out: &mut [u8]) -> Poll<io::Result<usize>> {
        let count = ready!(Pin::new(&mut self.stream).poll_read(cx, out))?;
        self.backlog.read(self.stream.id().val(), count);
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}

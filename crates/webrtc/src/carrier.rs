//! The connection that carries the signalling. It proves who the peer is, and does nothing else.

use std::{io, pin::pin, rc::Rc, task::Poll, time::Duration};

use asynchronous_codec::Framed;
use futures::{
    SinkExt, StreamExt,
    channel::{mpsc, oneshot},
    future::{self, Either},
};
use libp2p::core::muxing::{StreamMuxerBox, StreamMuxerExt, SubstreamBox};
use multistream_select::{Negotiated, Version, dialer_select_proto, listener_select_proto};
use wasm_bindgen_futures::spawn_local;

use crate::{browser::within, wire::Signal};

const PROTOCOL: &str = "/webrtc-signaling/0.0.1";
/// The longest signal. An offer for data channels is under a kilobyte.
const SIGNAL_LIMIT: usize = 16 << 10;
/// How many streams a peer may be negotiating at once.
const NEGOTIATIONS: usize = 4;
/// How long the peer has to close its half of the signalling, and then the carrier has to close politely.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub type Signals = Framed<Negotiated<SubstreamBox>, prost_codec::Codec<Signal>>;

/// The carrier is closed when the last of these is dropped.
type Hold = Rc<oneshot::Sender<()>>;

/// A signalling stream. Dropping it resets it.
pub struct Signalling {
    pub signals: Signals,
    _hold: Hold,
}

impl Signalling {
    fn new(stream: Negotiated<SubstreamBox>, hold: Hold) -> Self {
        Self { signals: Framed::new(stream, prost_codec::Codec::new(SIGNAL_LIMIT)), _hold: hold }
    }

    /// Opens a stream to make an offer on. The peer may open one too, which goes to `on_inbound`.
    pub async fn open(
        mut carrier: StreamMuxerBox,
        on_inbound: impl FnOnce(Self) + 'static,
    ) -> io::Result<Self> {
        let stream = future::poll_fn(|cx| carrier.poll_outbound_unpin(cx)).await?;
        let hold = carry(carrier, on_inbound);
        Ok(Self::new(dialer_select_proto(stream, [PROTOCOL], Version::V1Lazy).await?.1, hold))
    }

    /// Waits for the peer to open a stream.
    pub async fn accept(carrier: StreamMuxerBox) -> io::Result<Self> {
        let (opened, inbound) = oneshot::channel();
        let _hold = carry(carrier, |signalling| drop(opened.send(signalling)));
        inbound.await.map_err(|_| io::Error::other("the peer left before it made an offer"))
    }

    /// Closes in the background. The carrier stays until the peer has closed its half too, since
    /// js-libp2p gives up a link whose signalling it cannot close.
    pub fn finish(mut self, read_rest: impl AsyncFnOnce(&mut Signals) -> io::Result<()> + 'static) {
        spawn_local(async move {
            let closing = async {
                self.signals.close().await?;
                read_rest(&mut self.signals).await
            };
            let _ = within(CLOSING_TIME, closing).await;
            drop(self);
        });
    }
}

/// Keeps the carrier running while it is held, and passes on the peer's first signalling stream.
fn carry(mut carrier: StreamMuxerBox, on_inbound: impl FnOnce(Signalling) + 'static) -> Hold {
    let (hold, released) = oneshot::channel();
    let hold = Rc::new(hold);
    let mut waiting = Some((on_inbound, Rc::downgrade(&hold)));
    spawn_local(async move {
        let (mut opened, inbound) = mpsc::channel(NEGOTIATIONS);
        let running = future::poll_fn(|cx| -> Poll<io::Result<()>> {
            while carrier.poll_unpin(cx)?.is_ready() {}
            while let Poll::Ready(stream) = carrier.poll_inbound_unpin(cx)? {
                let _ = opened.try_send(stream);
            }
            Poll::Pending
        });
        // Other protocols are declined for as long as the carrier lasts. js-libp2p pings every connection,
        // and aborts one on which the ping is reset or ignored.
        let negotiated = inbound.map(|stream| listener_select_proto(stream, [PROTOCOL]));
        let answering = negotiated.buffer_unordered(NEGOTIATIONS).for_each(|agreed| {
            if let Ok((_, stream)) = agreed
                && let Some((on_inbound, hold)) = waiting.take()
                && let Some(hold) = hold.upgrade()
            {
                on_inbound(Signalling::new(stream, hold));
            }
            future::ready(())
        });
        if let Either::Right(_) = future::select(future::select(running, pin!(answering)), released).await {
            let _ = within(CLOSING_TIME, carrier.close()).await;
        }
    });
    hold
}

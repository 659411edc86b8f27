//! An `RTCPeerConnection` as a libp2p stream muxer.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    io,
    pin::Pin,
    rc::{Rc, Weak},
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{self, LocalBoxFuture},
    task::AtomicWaker,
};
use futures_timer::Delay;
use libp2p::{
    PeerId,
    core::{
        Endpoint,
        muxing::{StreamMuxer, StreamMuxerEvent},
    },
};
use send_wrapper::SendWrapper;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{
    RtcDataChannel, RtcDataChannelEvent, RtcDataChannelState, RtcPeerConnection, RtcPeerConnectionState,
};

use crate::{
    Routes, Stream,
    browser::{Listener, property, thrown},
    stream::Channel,
    transport::Settings,
};

/// The label of a channel that is no stream. It is there so that the offer asks for data channels.
const INIT: &str = "init";
/// With this many streams open, a peer's further channels are closed.
pub const STREAM_LIMIT: usize = 64;
/// Closing an `RTCPeerConnection` fires no event, so its state is also looked at this often.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// A direct link to another tab. Dropping it closes the `RTCPeerConnection`.
pub struct Connection {
    shared: SendWrapper<Rc<Shared>>,
    watch: Delay,
    /// Keeps this link's entry in [`Routes`] up to date. It never ends.
    routing: SendWrapper<LocalBoxFuture<'static, ()>>,
    _listeners: SendWrapper<[Listener; 3]>,
}

struct Shared {
    raw: RtcPeerConnection,
    init: Option<RtcDataChannel>,
    inbound: RefCell<VecDeque<Stream>>,
    channels: RefCell<Vec<Weak<Channel>>>,
    allowance: Rc<Cell<usize>>,
    waker: AtomicWaker,
}

impl Shared {
    fn adopt(&self, raw: RtcDataChannel) -> Stream {
        let (stream, channel) = Stream::new(raw, self.allowance.clone());
        let mut channels = self.channels.borrow_mut();
        channels.retain(|channel| channel.strong_count() > 0);
        channels.push(channel);
        stream
    }

    fn on_channel(&self, raw: RtcDataChannel) {
        if raw.label() == INIT {
            return;
        }
        let stream = self.adopt(raw);
        if self.channels.borrow().len() <= STREAM_LIMIT {
            self.inbound.borrow_mut().push_back(stream);
            self.waker.wake();
        }
    }

    fn close(&self) {
        self.raw.close();
        self.channels.borrow().iter().filter_map(Weak::upgrade).for_each(|channel| channel.wake());
        self.waker.wake();
    }

    /// Whether it is connected yet, or why it never will be again.
    fn check(&self) -> io::Result<bool> {
        // When the peer closes, this shows at once, long before ICE gives up.
        let hung_up = property(&property(&self.raw, "sctp"), "state") == "closed";
        match self.raw.connection_state() {
            RtcPeerConnectionState::Failed => Err(io::Error::other("ICE found no route to the peer")),
            state if hung_up || state == RtcPeerConnectionState::Closed => {
                Err(io::ErrorKind::ConnectionAborted.into())
            }
            state => Ok(state == RtcPeerConnectionState::Connected),
        }
    }
}

impl Connection {
    pub(crate) fn new(settings: &Settings, side: Endpoint) -> io::Result<Self> {
        let raw = RtcPeerConnection::new_with_configuration(&settings.configuration).map_err(thrown)?;
        let shared = Rc::new(Shared {
            init: side.is_dialer().then(|| raw.create_data_channel(INIT)),
            raw,
            inbound: RefCell::default(),
            channels: RefCell::default(),
            allowance: Rc::new(Cell::new(settings.unread_limit)),
            waker: AtomicWaker::new(),
        });
        let (accepting, changing, leaving) = (shared.clone(), shared.clone(), shared.clone());
        let listeners = [
            Listener::new(&shared.raw, &["datachannel"], move |event: RtcDataChannelEvent| {
                accepting.on_channel(event.channel());
            }),
            Listener::new(&shared.raw, &["connectionstatechange"], move |_: JsValue| changing.waker.wake()),
            // Otherwise the peer of a closed or reloaded tab would wait for ICE to fail.
            Listener::new(js_sys::global().unchecked_ref(), &["pagehide"], move |_: JsValue| leaving.close()),
        ];
        Ok(Self {
            shared: SendWrapper::new(shared),
            watch: Delay::new(WATCH_INTERVAL),
            routing: SendWrapper::new(future::pending().boxed_local()),
            _listeners: SendWrapper::new(listeners),
        })
    }

    pub(crate) fn raw(&self) -> &RtcPeerConnection {
        &self.shared.raw
    }

    pub(crate) async fn list_in(mut self, routes: Routes, peer: PeerId) -> Self {
        *self.routing = routes.watch(peer, self.raw().clone()).await.boxed_local();
        self
    }

    pub(crate) async fn connected(&self) -> io::Result<()> {
        future::poll_fn(|cx| {
            self.shared.waker.register(cx.waker());
            if self.shared.check()? { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
        .await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.close();
    }
}

impl StreamMuxer for Connection {
    type Substream = Stream;
    type Error = io::Error;

    fn poll_inbound(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<Stream>> {
        self.shared.waker.register(cx.waker());
        self.shared.inbound.borrow_mut().pop_front().map_or(Poll::Pending, |stream| Poll::Ready(Ok(stream)))
    }

    fn poll_outbound(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<Stream>> {
        // Browsers throw when a connection is closed or has no channel ids left, so the call is caught.
        let create: js_sys::Function = property(self.raw(), "createDataChannel").unchecked_into();
        let channel = create.call1(self.raw(), &"".into()).map_err(thrown)?;
        Poll::Ready(Ok(self.shared.adopt(channel.unchecked_into())))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.shared.close();
        Poll::Ready(Ok(()))
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<StreamMuxerEvent>> {
        self.shared.waker.register(cx.waker());
        while self.watch.poll_unpin(cx).is_ready() {
            self.watch.reset(WATCH_INTERVAL);
            // No sooner, or a first stream might take its id before the peer has seen it close.
            self.shared
                .init
                .iter()
                .filter(|init| init.ready_state() == RtcDataChannelState::Open)
                .for_each(RtcDataChannel::close);
        }
        let _ = self.routing.poll_unpin(cx);
        self.shared.check()?;
        Poll::Pending
    }
}

//! What differs in a tab: the browser's WebSocket, and direct links over WebRTC.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use futures::{FutureExt, Sink, Stream, future};
use js_sys::{ArrayBuffer, Uint8Array};
use libp2p::{PeerId, Transport, core::muxing::StreamMuxerBox, identity::Keypair, relay, swarm};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;
use web_sys::{BinaryType, MessageEvent, WebSocket};

use crate::{
    Error, byte_stream,
    origin::Origin,
    transport::{self, Connecting, Secured, Socket, secure},
};
pub use crate::{ice::Ice, senses::Senses};

/// A browser cannot slow a WebSocket down. Credit keeps an honest node far below this many unread bytes.
const UNREAD_LIMIT: usize = 32 << 20;

pub fn swarm_config() -> swarm::Config {
    swarm::Config::with_wasm_executor()
}

pub fn connect(origin: Origin) -> Connecting {
    let frames = Frames::open(&origin.socket_url());
    future::ready(frames.map(|frames| Box::new(byte_stream(frames)) as Socket)).boxed()
}

/// Relayed connections stay inside the WebRTC transport, so no behaviour ever sees one.
pub fn with_direct_links(
    to_node: Secured,
    keypair: &Keypair,
    ice: &Ice,
) -> Result<(Secured, Option<relay::client::Behaviour>), Error> {
    let (relayed, relay) = relay::client::new(keypair.public().to_peer_id());
    let direct = webrtc::Transport::new(secure(relayed, keypair, transport::UNREAD_LIMIT)?)
        .with_configuration(ice.configuration.clone());
    let _ = ice.routes.set(direct.routes());
    let direct = direct.map(|(peer, link), _| (peer, StreamMuxerBox::new(link))).boxed();
    Ok((transport::either(direct, to_node), Some(relay)))
}

/// The tab that the relay reached but WebRTC did not, if that is what this error says.
pub fn failed_link(error: &io::Error) -> Option<PeerId> {
    let cause = error.get_ref()?;
    match cause.downcast_ref() {
        Some(webrtc::Error::Link { peer, .. }) => Some(*peer),
        _ => failed_link(cause.downcast_ref()?),
    }
}

/// A browser keeps from a page why a socket failed.
pub fn distrust(_: &swarm::DialError) -> Option<String> {
    None
}

#[derive(Default)]
struct Inbox {
    frames: VecDeque<Bytes>,
    bytes: usize,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

/// A WebSocket that never waits for a timer. Writes go straight to the browser, where the credit of
/// each stream bounds what can pile up.
struct Frames {
    socket: SendWrapper<WebSocket>,
    inbox: SendWrapper<Rc<RefCell<Inbox>>>,
    _on_event: SendWrapper<Closure<dyn FnMut(JsValue)>>,
}

fn refused(error: JsValue) -> io::Error {
    io::Error::other(format!("the browser refused the WebSocket: {error:?}"))
}

impl Frames {
    fn open(url: &str) -> io::Result<Self> {
        let socket = WebSocket::new(url).map_err(refused)?;
        socket.set_binary_type(BinaryType::Arraybuffer);
        let inbox = Rc::new(RefCell::new(Inbox::default()));
        let on_event = Closure::<dyn FnMut(JsValue)>::new({
            let (socket, inbox) = (socket.clone(), inbox.clone());
            move |event: JsValue| {
                let inbox = &mut *inbox.borrow_mut();
                if let Ok(frame) = event.unchecked_into::<MessageEvent>().data().dyn_into::<ArrayBuffer>() {
                    let length = frame.byte_length() as usize;
                    if length > UNREAD_LIMIT - inbox.bytes {
                        let _ = socket.close();
                    } else if length > 0 {
                        inbox.bytes += length;
                        inbox.frames.push_back(Uint8Array::new(&frame).to_vec().into());
                    }
                }
                [inbox.reader.take(), inbox.writer.take()].into_iter().flatten().for_each(Waker::wake);
            }
        });
        listen(&socket, Some(on_event.as_ref().unchecked_ref()));
        Ok(Self {
            socket: SendWrapper::new(socket),
            inbox: SendWrapper::new(inbox),
            _on_event: SendWrapper::new(on_event),
        })
    }
}

fn listen(socket: &WebSocket, listener: Option<&js_sys::Function>) {
    socket.set_onopen(listener);
    socket.set_onmessage(listener);
    socket.set_onclose(listener);
}

impl Drop for Frames {
    fn drop(&mut self) {
        listen(&self.socket, None);
        let _ = self.socket.close();
    }
}

impl Stream for Frames {
    type Item = io::Result<Bytes>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Self::Item>> {
        let mut inbox = self.inbox.borrow_mut();
        if let Some(frame) = inbox.frames.pop_front() {
            inbox.bytes -= frame.len();
            return Poll::Ready(Some(Ok(frame)));
        }
        if self.socket.ready_state() > WebSocket::OPEN {
            return Poll::Ready(None);
        }
        inbox.reader = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Sink<Bytes> for Frames {
    type Error = io::Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        match self.socket.ready_state() {
            WebSocket::CONNECTING => {
                self.inbox.borrow_mut().writer = Some(cx.waker().clone());
                Poll::Pending
            }
            WebSocket::OPEN => Poll::Ready(Ok(())),
            _ => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    fn start_send(self: Pin<&mut Self>, frame: Bytes) -> io::Result<()> {
        self.socket.send_with_u8_array(&frame).map_err(refused)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.close().map_err(refused))
    }
}

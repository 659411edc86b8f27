//! One data channel as one stream, whose halves close separately.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    io::{self, ErrorKind, Read},
    pin::Pin,
    rc::{Rc, Weak},
    task::{Context, Poll, Waker, ready},
};

use asynchronous_codec::Decoder;
use bytes::{Bytes, BytesMut};
use futures::{AsyncRead, AsyncWrite};
use js_sys::{ArrayBuffer, Uint8Array};
use prost::Message;
use send_wrapper::SendWrapper;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{MessageEvent, RtcDataChannel, RtcDataChannelState, RtcDataChannelType};

use crate::{
    browser::{Listener, thrown},
    wire::{DATA_LIMIT, FRAME_LIMIT, Flag, Frame},
};

/// The most unread bytes that a connection holds over all its streams, unless the transport sets
/// [another limit](crate::Transport::with_unread_limit).
pub const UNREAD_LIMIT: usize = 4 << 20;
/// Writes wait while the browser holds this many unsent bytes, and go on when it is down to half.
pub const UNSENT_LIMIT: u32 = 1 << 20;

/// A stream of a [`Connection`](crate::Connection).
///
/// Closing it ends the writing half, and waits until the peer has received everything. Dropping it
/// resets whichever half is still open. A peer that breaks the framing or overfills the buffer has
/// the stream reset, and reads and writes fail with [`ErrorKind::InvalidData`].
pub struct Stream {
    channel: SendWrapper<Rc<Channel>>,
    _listeners: SendWrapper<[Listener; 2]>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Reading {
    #[default]
    Open,
    Finished,
    Reset,
    Failed(&'static str),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Writing {
    #[default]
    Open,
    FinSent,
    /// The peer has acknowledged the FIN, or wants none of what came before it.
    Closed,
    /// The peer reads no more.
    Stopped,
}

#[derive(Default)]
struct State {
    /// The start of a frame: a peer may spread one over several of the channel's messages.
    partial: BytesMut,
    unread: VecDeque<u8>,
    reading: Reading,
    writing: Writing,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

pub struct Channel {
    raw: RtcDataChannel,
    state: RefCell<State>,
    /// How many more unread bytes the connection's streams may hold between them.
    allowance: Rc<Cell<usize>>,
}

impl Channel {
    pub fn wake(&self) {
        let state = &mut *self.state.borrow_mut();
        [state.reader.take(), state.writer.take()].into_iter().flatten().for_each(Waker::wake);
    }

    fn is_closed(&self) -> bool {
        self.raw.ready_state() == RtcDataChannelState::Closed
    }

    fn send(&self, frame: Frame) -> io::Result<()> {
        self.raw.send_with_u8_array(&frame.encode_length_delimited_to_vec()).map_err(thrown)
    }

    fn receive(&self, message: JsValue) {
        let state = &mut *self.state.borrow_mut();
        if !matches!(state.reading, Reading::Failed(_))
            && let Err(reason) = self.decode(state, message)
        {
            state.reading = Reading::Failed(reason);
            // At once, for the reader may be stalled, and the peer would go on sending into nothing.
            self.abandon(state);
        }
    }

    fn decode(&self, state: &mut State, message: JsValue) -> Result<(), &'static str> {
        let message = message.dyn_into::<ArrayBuffer>().map_err(|_| "it sent text on a data channel")?;
        let (start, length) = (state.partial.len(), message.byte_length() as usize);
        if length > FRAME_LIMIT {
            return Err("its data channel frame is over 16 KiB");
        }
        state.partial.resize(start + length, 0);
        Uint8Array::new(&message).copy_to(&mut state.partial[start..]);

        let mut codec = prost_codec::Codec::<Frame>::new(FRAME_LIMIT);
        while let Some(frame) =
            codec.decode(&mut state.partial).map_err(|_| "its data channel frame is garbled")?
        {
            if let Some(data) = frame.data.filter(|_| state.reading == Reading::Open) {
                let left = self.allowance.get().checked_sub(data.len());
                self.allowance.set(left.ok_or("it sent too far ahead of the reader")?);
                state.unread.extend(&data[..]);
            }
            // A flag from a later specification is ignored.
            if let Some(Ok(flag)) = frame.flag.map(Flag::try_from) {
                self.on_flag(state, flag);
            }
        }
        Ok(())
    }

    fn on_flag(&self, state: &mut State, flag: Flag) {
        match (flag, state.reading, state.writing) {
            (Flag::Fin, Reading::Open, _) => {
                state.reading = Reading::Finished;
                // If this fails the channel has closed, and the peer learns of that instead.
                let _ = self.send(Flag::FinAck.into());
            }
            (Flag::Reset, Reading::Open, _) => state.reading = Reading::Reset,
            (Flag::StopSending, _, Writing::Open) => state.writing = Writing::Stopped,
            (Flag::FinAck, _, Writing::FinSent) => state.writing = Writing::Closed,
            _ => {}
        }
    }

    /// Resets whichever half is still open, and closes the channel.
    fn abandon(&self, state: &State) {
        if self.raw.ready_state() == RtcDataChannelState::Open {
            // js-libp2p takes a channel that merely closes for the end of the data.
            if state.writing == Writing::Open || state.check().is_err() {
                let _ = self.send(Flag::Reset.into());
            }
            if matches!(state.reading, Reading::Open | Reading::Failed(_)) {
                let _ = self.send(Flag::StopSending.into());
            }
        }
        self.raw.close();
    }

    fn poll_room(&self, state: &mut State, cx: &Context) -> Poll<io::Result<()>> {
        match self.raw.ready_state() {
            RtcDataChannelState::Open if self.raw.buffered_amount() < UNSENT_LIMIT => Poll::Ready(Ok(())),
            RtcDataChannelState::Open | RtcDataChannelState::Connecting => {
                state.writer = Some(cx.waker().clone());
                Poll::Pending
            }
            _ => Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let state = self.state.borrow();
        self.allowance.update(|left| left + state.unread.len());
        self.abandon(&state);
    }
}

impl State {
    fn check(&self) -> io::Result<()> {
        match self.reading {
            Reading::Failed(reason) => Err(io::Error::new(ErrorKind::InvalidData, reason)),
            _ => Ok(()),
        }
    }
}

impl Stream {
    /// Must be called in the task that made or announced the channel, or its first messages are lost.
    pub(crate) fn new(raw: RtcDataChannel, allowance: Rc<Cell<usize>>) -> (Self, Weak<Channel>) {
        raw.set_binary_type(RtcDataChannelType::Arraybuffer);
        raw.set_buffered_amount_low_threshold(UNSENT_LIMIT / 2);
        let channel = Rc::new(Channel { raw, state: RefCell::default(), allowance });
        let (receiving, changing) = (channel.clone(), channel.clone());
        let listeners = [
            Listener::new(&channel.raw, &["message"], move |event: MessageEvent| {
                receiving.receive(event.data());
                receiving.wake();
            }),
            Listener::new(&channel.raw, &["open", "bufferedamountlow", "close"], move |_: JsValue| {
                changing.wake();
            }),
        ];
        let weak = Rc::downgrade(&channel);
        (Self { channel: SendWrapper::new(channel), _listeners: SendWrapper::new(listeners) }, weak)
    }
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, out: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut state = self.channel.state.borrow_mut();
        if !state.unread.is_empty() {
            let count = state.unread.read(out)?;
            self.channel.allowance.update(|left| left + count);
            if state.unread.is_empty() {
                state.unread.shrink_to(4 * FRAME_LIMIT);
            }
            return Poll::Ready(Ok(count));
        }
        state.check()?;
        Poll::Ready(match state.reading {
            Reading::Finished => Ok(0),
            Reading::Open if !self.channel.is_closed() => {
                state.reader = Some(cx.waker().clone());
                return Poll::Pending;
            }
            _ => Err(ErrorKind::ConnectionReset.into()),
        })
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let state = &mut *self.channel.state.borrow_mut();
        state.check()?;
        if state.writing != Writing::Open {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        ready!(self.channel.poll_room(state, cx))?;
        let count = bytes.len().min(DATA_LIMIT);
        self.channel.send(Frame { flag: None, data: Some(Bytes::copy_from_slice(&bytes[..count])) })?;
        Poll::Ready(Ok(count))
    }

    /// Whatever was written is with the browser, which sends it unasked.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let state = &mut *self.channel.state.borrow_mut();
        state.check()?;
        if state.writing == Writing::Stopped {
            // The peer needs this to close the channel, unless it has done so already.
            let _ = self.channel.send(Flag::Fin.into());
            state.writing = Writing::Closed;
        }
        if state.writing == Writing::Open {
            ready!(self.channel.poll_room(state, cx))?;
            self.channel.send(Flag::Fin.into())?;
            state.writing = Writing::FinSent;
        }
        match state.writing {
            Writing::Closed => Poll::Ready(Ok(())),
            _ if self.channel.is_closed() => Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
            _ => {
                state.writer = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }
}

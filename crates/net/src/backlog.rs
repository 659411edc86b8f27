//! What a yamux connection holds in memory: frames that wait to be read, and bytes that wait to be written.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, ready},
};

use futures::{AsyncRead, AsyncWrite};

/// A frame starts with a version, a type, two bytes of flags, and four each for its stream and its length.
const HEADER: usize = 12;
const DATA: u8 = 0;
const OPENS_STREAM: u8 = 1;
/// The memory that a frame takes besides its content. Without it, one-byte frames would hold 64 times the limit.
const FRAME_COST: usize = 64;
/// One whole frame. Noise and the WebSocket have four buffers that keep the size of the most ever left unflushed.
const UNFLUSHED_LIMIT: usize = HEADER + (16 << 10);

/// The unread frames of one connection. Shared by its socket and its streams.
#[derive(Clone)]
pub struct Backlog(Arc<Mutex<Unread>>);

struct Unread {
    /// By stream, how much is left of each frame.
    frames: BTreeMap<u32, VecDeque<usize>>,
    room: usize,
}

impl Backlog {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Unread { frames: BTreeMap::new(), room: limit })))
    }

    fn unread(&self) -> MutexGuard<'_, Unread> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(&self, stream: u32) {
        self.unread().frames.entry(stream).or_default();
    }

    pub fn close(&self, stream: u32) {
        let mut unread = self.unread();
        let frames = unread.frames.remove(&stream).unwrap_or_default();
        unread.room += frames.iter().map(|left| left + FRAME_COST).sum::<usize>();
    }

    pub fn read(&self, stream: u32, mut count: usize) {
        let Unread { frames, room } = &mut *self.unread();
        let Some(frames) = frames.get_mut(&stream) else { return };
        while let Some(left) = frames.front_mut().filter(|_| count > 0) {
            let part = count.min(*left);
            (*left, count, *room) = (*left - part, count - part, *room + part);
            if *left == 0 {
                frames.pop_front();
                *room += FRAME_COST;
            }
        }
    }

    /// Makes room for the content that follows this header, and says how long that is.
    fn expect(&self, header: [u8; HEADER]) -> io::Result<usize> {
        let [_, kind, _, flags, a, b, c, d, length @ ..] = header;
        let (stream, length) = (u32::from_be_bytes([a, b, c, d]), u32::from_be_bytes(length) as usize);
        if kind != DATA || length == 0 {
            return Ok(0);
        }
        if flags & OPENS_STREAM != 0 {
            self.open(stream);
        }
        let Unread { frames, room } = &mut *self.unread();
        // yamux discards what comes for a stream that is gone.
        if let Some(frames) = frames.get_mut(&stream) {
            let left = room.checked_sub(length.saturating_add(FRAME_COST));
            *room = left.ok_or_else(|| io::Error::other("the peer sent too much that is not read"))?;
            frames.push_back(length);
        }
        Ok(length)
    }
}

/// The socket under yamux. It enters each frame in the backlog, and writes one frame at a time.
pub struct Metered<C> {
    socket: C,
    backlog: Backlog,
    header: Vec<u8>,
    /// How much of a frame's content is still to come.
    content: usize,
    unflushed: usize,
}

impl<C> Metered<C> {
    pub fn new(socket: C, backlog: Backlog) -> Self {
        Self { socket, backlog, header: Vec::new(), content: 0, unflushed: 0 }
    }

    fn scan(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let skipped = self.content.min(bytes.len());
            self.content -= skipped;
            let part;
            (part, bytes) =
                bytes[skipped..].split_at((HEADER - self.header.len()).min(bytes.len() - skipped));
            self.header.extend(part);
            if let Ok(header) = self.header[..].try_into() {
                self.content = self.backlog.expect(header)?;
                self.header.clear();
            }
        }
        Ok(())
    }
}

impl<C: AsyncRead + Unpin> AsyncRead for Metered<C> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, out: &mut [u8]) -> Poll<io::Result<usize>> {
        let count = ready!(Pin::new(&mut self.socket).poll_read(cx, out))?;
        Poll::Ready(self.scan(&out[..count]).map(|()| count))
    }
}

impl<C: AsyncWrite + Unpin> AsyncWrite for Metered<C> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.unflushed == UNFLUSHED_LIMIT {
            ready!(self.as_mut().poll_flush(cx))?;
        }
        let part = &bytes[..bytes.len().min(UNFLUSHED_LIMIT - self.unflushed)];
        let count = ready!(Pin::new(&mut self.socket).poll_write(cx, part))?;
        self.unflushed += count;
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx).map_ok(|()| self.unflushed = 0)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(stream: u8, length: u8) -> Vec<u8> {
        [&[0, DATA, 0, 0, 0, 0, 0, stream, 0, 0, 0, length], &vec![7; length.into()][..]].concat()
    }

    #[test]
    fn a_frame_takes_room_until_it_is_read_or_its_stream_is_gone() {
        let backlog = Backlog::new(2 * (FRAME_COST + 5));
        let mut socket = Metered::new((), backlog.clone());
        [1, 2].into_iter().for_each(|stream| backlog.open(stream));
        for piece in [frame(1, 5), frame(9, 200), frame(2, 5)].concat().chunks(7) {
            socket.scan(piece).unwrap();
        }
        assert_eq!(backlog.unread().room, 0);
        backlog.read(1, 4);
        assert_eq!(backlog.unread().room, 4);
        backlog.read(1, 1);
        backlog.close(2);
        socket.scan(&frame(1, 1).repeat(2)).unwrap();
        assert!(socket.scan(&frame(1, 1)).is_err());
    }
}

//! Messages over a stream, paced by credit.
//!
//! Messages go one way on a stream, and credit comes back on it: one byte for every [`GRANT`] bytes
//! that the receiver has read. A data channel has no other way to slow its sender. The receiver
//! closes its half once it has taken the last message, which tells the sender that all were delivered.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures::{
    AsyncReadExt, AsyncWriteExt, FutureExt, Stream, StreamExt, channel::mpsc, future, io::BufWriter, stream,
};
use protocol::{
    Message,
    wire::{Head, WireError},
};

use crate::transport::Duplex;

/// What one byte of credit is worth.
const GRANT: usize = 256 << 10;
/// How far a sender may run ahead. The WebRTC transport buffers twice this.
const WINDOW: usize = 8 * GRANT;
/// What a queued piece counts for besides its bytes, so that tiny ones cannot hold many times the limit.
const PIECE_COST: usize = 256;

/// What a link's streams report.
#[expect(clippy::large_enum_variant, reason = "nearly everything is a message")]
pub enum Activity {
    Received(Message),
    /// Nothing more is read after this.
    Garbled(String),
    /// The peer has said all that it will say, or hears no more. It should now close the connection.
    Leaving,
    /// The inbound stream broke off.
    Broken,
    /// The outbox was dropped, and the peer has taken everything from it.
    Delivered,
}

impl From<WireError> for Activity {
    fn from(error: WireError) -> Self {
        Self::Garbled(error.to_string())
    }
}

impl From<io::Error> for Activity {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::InvalidData {
            Self::Garbled(error.to_string())
        } else {
            Self::Broken
        }
    }
}

/// Reads messages with at most `limit` bytes of content. Each is read only when it is asked for, so a
/// limit that one message changes holds for the next.
pub fn receive(stream: impl Duplex, limit: Arc<AtomicUsize>) -> impl Stream<Item = Activity> {
    stream::unfold((Reader { stream, limit, owed: 0 }, false), |(mut reader, ended)| async move {
        if ended {
            // Dropping the stream would reset it, and the peer might miss what is still on its way there.
            future::pending::<()>().await;
        }
        Some(match reader.message().await {
            Ok(message) => (Activity::Received(message), (reader, false)),
            Err(end) => (end, (reader, true)),
        })
    })
}

struct Reader<S> {
    stream: S,
    limit: Arc<AtomicUsize>,
    /// Bytes read since the last grant.
    owed: usize,
}

impl<S: Duplex> Reader<S> {
    async fn message(&mut self) -> Result<Message, Activity> {
        let mut prefix = [0; 2];
        if self.read(&mut prefix[..1]).await? == 0 {
            self.stream.close().await?;
            return Err(Activity::Leaving);
        }
        prefix[1] = self.take(1).await?[0];
        let head = self.take(Head::length(prefix)?).await?;
        let head = Head::decode(&head, self.limit.load(Relaxed))?;
        let content = self.take(head.content_length()).await?;
        Ok(head.into_message(content.into())?)
    }

    /// Makes room as bytes arrive, so that a peer gains nothing by only announcing a size.
    async fn take(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let (mut bytes, mut filled) = (Vec::new(), 0);
        while filled < length {
            if filled == bytes.len() {
                let more = filled.max(GRANT).min(length - filled);
                bytes.try_reserve_exact(more)?;
                bytes.resize(filled + more, 0);
            }
            match self.read(&mut bytes[filled..]).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => filled += count,
            }
        }
        Ok(bytes)
    }

    async fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(out).await?;
        self.owed += count;
        while self.owed >= GRANT {
            self.owed -= GRANT;
            self.stream.write_all(&[1]).await?;
            self.stream.flush().await?;
        }
        Ok(count)
    }
}

/// Messages that wait for a peer. Dropping it ends the stream, after them.
pub struct Outbox {
    pieces: mpsc::UnboundedSender<Bytes>,
    waiting: Arc<AtomicUsize>,
}

impl Outbox {
    /// An outbox, and the work of emptying it into `stream`.
    pub fn new(stream: impl Duplex) -> (Self, impl Future<Output = Activity>) {
        let (pieces, queue) = mpsc::unbounded();
        let waiting = Arc::<AtomicUsize>::default();
        let sending = send(stream, queue, waiting.clone());
        (
            Self { pieces, waiting },
            sending.map(|sent| sent.map_or(Activity::Leaving, |()| Activity::Delivered)),
        )
    }

    /// How many bytes are not yet written. The caller bounds the queue by this.
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    pub fn push(&self, message: &Message) {
        for piece in message.encode() {
            self.waiting.fetch_add(piece.len() + PIECE_COST, Relaxed);
            // If the stream has broken, the link is about to end.
            let _ = self.pieces.unbounded_send(piece);
        }
    }
}

async fn send(
    stream: impl Duplex,
    mut queue: mpsc::UnboundedReceiver<Bytes>,
    waiting: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut stream = BufWriter::new(stream);
    let mut credit = WINDOW;
    loop {
        let next = match queue.next().now_or_never() {
            Some(next) => next,
            None => {
                stream.flush().await?;
                queue.next().await
            }
        };
        let Some(mut piece) = next else { break };
        waiting.fetch_sub(PIECE_COST, Relaxed);
        while !piece.is_empty() {
            if credit == 0 {
                stream.flush().await?;
                stream.read_exact(&mut [0]).await?;
                credit = GRANT;
            }
            let part = piece.split_to(credit.min(piece.len()));
            stream.write_all(&part).await?;
            credit -= part.len();
            waiting.fetch_sub(part.len(), Relaxed);
        }
    }
    stream.close().await?;
    futures::io::copy(stream.into_inner(), &mut futures::io::sink()).await.map(drop)
}

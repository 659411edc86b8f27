//! What differs outside a browser: TCP, tokio, and no direct links.

use std::io;

use futures::{FutureExt, SinkExt, TryStreamExt, future};
use libp2p::{PeerId, identity::Keypair, relay, swarm};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_tungstenite::tungstenite::{self, Message, protocol::WebSocketConfig};

pub use crate::tls::distrust;
use crate::{
    Error, FRAME_LIMIT, byte_stream,
    origin::Origin,
    tls,
    transport::{Connecting, Secured, Socket},
    waking::Signs,
};

/// Only a browser gives signs of having slept. Here pings find a dead connection.
#[derive(Default)]
pub struct Senses {}

impl Senses {
    pub fn take(&self) -> Option<Signs> {
        None
    }
}

pub fn swarm_config() -> swarm::Config {
    swarm::Config::with_tokio_executor()
}

pub fn connect(origin: Origin) -> Connecting {
    async move {
        let tcp = TcpStream::connect((origin.host.as_str(), origin.port)).await?;
        tcp.set_nodelay(true)?;
        match origin.secure {
            true => upgrade(&origin, tls::connect(&origin.host, tcp).await?).await,
            false => upgrade(&origin, tcp).await,
        }
    }
    .boxed()
}

async fn upgrade(
    origin: &Origin,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<Socket> {
    let config = WebSocketConfig::default().max_frame_size(Some(FRAME_LIMIT));
    let config = config.max_message_size(Some(FRAME_LIMIT)).read_buffer_size(16 << 10);
    let opening = tokio_tungstenite::client_async_with_config(origin.socket_url(), stream, Some(config));
    let (socket, _) = opening.await.map_err(io::Error::other)?;
    let frames = socket
        .try_filter(|frame| future::ready(frame.is_binary()))
        .map_ok(Message::into_data)
        .with(|bytes| future::ok::<_, tungstenite::Error>(Message::Binary(bytes)));
    Ok(Box::new(byte_stream(frames)))
}

/// Without direct links there is no NAT to get through.
pub struct Ice;

impl Ice {
    pub fn new(_: &Origin) -> Self {
        Self
    }

    pub fn uses_turn(&self, _: &PeerId) -> Option<bool> {
        None
    }

    pub fn set_turn(&self, _: Option<protocol::turn::Access>) {}
}

pub fn with_direct_links(
    to_node: Secured,
    _: &Keypair,
    _: &Ice,
) -> Result<(Secured, Option<relay::client::Behaviour>), Error> {
    Ok((to_node, None))
}

pub fn failed_link(_: &io::Error) -> Option<PeerId> {
    None
}

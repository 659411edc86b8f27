//! The libp2p behaviours, and the one driver that runs a [`Machine`](protocol::Machine) on a swarm.
//!
//! Every volunteer keeps a WebSocket to the node, on the page's own port. Tabs also keep direct WebRTC
//! links with their neighbours, which they arrange through the node's relay. Either kind of link
//! carries messages in order, and the node's gossip. Shares may also take circuits through the relays that
//! a study names. `docs/limits.md` lists the limits.

#[cfg(not(target_arch = "wasm32"))]
mod acceptor;
mod backlog;
mod behaviour;
mod circuits;
#[cfg(not(target_arch = "wasm32"))]
mod door;
mod driver;
mod flow;
mod frames;
#[cfg(target_arch = "wasm32")]
mod ice;
mod inbound;
mod keys;
mod links;
mod mesh;
mod muxer;
#[cfg(not(target_arch = "wasm32"))]
mod node;
mod origin;
mod pace;
#[cfg_attr(target_arch = "wasm32", path = "browser.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "native.rs")]
mod platform;
mod redial;
#[cfg(not(target_arch = "wasm32"))]
mod relay_server;
mod relays;
#[cfg(target_arch = "wasm32")]
mod senses;
#[cfg(not(target_arch = "wasm32"))]
mod sources;
mod streams;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests;
#[cfg(not(target_arch = "wasm32"))]
mod tls;
mod transport;
mod volunteer;
mod waking;

#[cfg(not(target_arch = "wasm32"))]
pub use {
    acceptor::{Acceptor, Incoming, acceptor},
    node::run_node,
    origin::plain_origin,
    relay_server::{Load, relay_id, run_relay},
    sources::Sources,
    tls::{client_config, tls_provider},
};
pub use {
    frames::{FRAME_LIMIT, byte_stream},
    volunteer::run_volunteer,
};

// A tab's client is built without the level `debug`, to be smaller.
#[cfg(not(target_arch = "wasm32"))]
use tracing::debug as detail;
#[cfg(target_arch = "wasm32")]
use tracing::info as detail;

/// Why a machine cannot run. A lost connection is no error: the machine hears of it as an event.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The node's address does not parse.
    #[error("{0:?} is not the address of a node. Give one like http://192.168.1.5:8080.")]
    Origin(String),
    /// The node's origin, and what is wrong with its certificate. A browser does not tell a page this.
    #[error(
        "The certificate of {0} is not trusted ({1}), so nothing was sent to it. If a private authority issued \
         it, name that authority's certificate in SSL_CERT_FILE."
    )]
    Certificate(String, String),
    /// Whoever answers is not the node that the link pins.
    #[error(
        "The node at {0} has a different key from the one in this link, so nothing was sent to it. \
         Ask the organiser for a new link."
    )]
    WrongNode(String),
    /// The pinned key is no Ed25519 key.
    #[error("This link is damaged: it holds no valid key for the node. Ask the organiser for a new link.")]
    NodeKey,
    /// libp2p could not be set up.
    #[error("The network could not start: {0}")]
    Start(String),
}

impl Error {
    fn start(cause: impl ToString) -> Self {
        Self::Start(cause.to_string())
    }
}

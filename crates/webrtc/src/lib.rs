//! The libp2p [`/webrtc`](https://github.com/libp2p/specs/blob/master/webrtc/webrtc.md) transport, which
//! links one browser tab directly to another.
//!
//! `Transport` wraps the transport that carries the signalling, usually circuit relay v2 with Noise and
//! yamux. Those connections stay inside it, so a swarm's behaviours see only direct links.
//!
//! ```text
//! let (relayed, relay_client) = relay::client::new(me);
//! let transport = Transport::new(relayed.upgrade(V1).authenticate(noise).multiplex(yamux).boxed());
//!
//! swarm.listen_on("<relay>/p2p-circuit/webrtc")
//! swarm.dial("<relay>/p2p-circuit/webrtc/p2p/<peer>")
//! ```
//!
//! A data channel cannot slow its sender. A stream fails when its connection holds more than
//! `UNREAD_LIMIT` unread bytes, so a protocol that moves bulk data must have its receiver ask for it.
//!
//! It runs on a page's main thread, as workers have no `RTCPeerConnection`. On other targets the crate
//! is empty.

#![cfg(target_arch = "wasm32")]

mod browser;
mod connection;
mod route;
mod signalling;
mod stream;
#[cfg(test)]
mod tests;
mod transport;
mod wire;

pub use connection::Connection;
pub use route::{Route, Routes};
pub use stream::{Stream, UNREAD_LIMIT};
pub use transport::{Error, Transport};

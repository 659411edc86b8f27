#![doc = include_str!("../README.md")]
#![cfg(target_arch = "wasm32")]

mod browser;
mod carrier;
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

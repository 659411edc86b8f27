//! Studies, messages and the state machines of a run. No I/O, and no clock.
//!
//! The node and every volunteer are each a [`Machine`]: a host feeds it events and carries out the
//! effects that come back. Heavy work is an effect too, so the host decides which thread does it.

mod bundle;
mod control;
mod examples;
pub mod graph;
pub mod identity;
mod machine;
pub mod manifest;
pub mod message;
mod metrics;
mod model;
pub mod node;
pub mod plan;
pub mod relays;
pub mod seal;
mod secrets;
#[cfg(feature = "simulator")]
pub mod simulator;
pub mod statistics;
pub mod stored;
pub mod study;
pub mod tally;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod turn;
pub mod value;
pub mod volunteer;
pub mod wire;
pub mod worker;

pub use bundle::Bundle;
pub use identity::{Identity, Invite, PeerKey, Signed};
pub use machine::{Detour, Effect, Event, Machine, Millis};
pub use message::{Body, Message};
pub use model::{Model, ModelError, Prediction};
pub use secagg::Digest;
pub use secrets::Secrets;
pub use study::Study;

//! Secure aggregation of vectors with a proven norm: fixed point, packed shares, proofs and noise.
//!
//! This crate is pure mathematics. Randomness is passed in, and messages are bytes that the caller seals, signs and
//! carries. Everyone in a plan builds the same [`Scheme`], and then:
//!
//! | Who | Calls | Sends |
//! |---|---|---|
//! | each dealer | [`Scheme::encode`], [`Scheme::deal`] | a share to each holder, and the mask's seed to the node |
//! | each holder | [`Scheme::open`], [`Scheme::query`] | an answer about each dealer |
//! | the node | [`Scheme::decide`], [`agree`] | the dealers to count |
//! | each holder | [`Scheme::sum`], [`Scheme::products`] | its sum if asked, then its products |
//! | the node | [`Scheme::check`], [`Scheme::unmask`] | |
//!
//! Public functions hand over at once to ones that are not generic, so that the long loops are compiled here, with
//! this crate's optimisation level.
//!
//! `docs/proof.md` describes the encoding and the proof, and derives their errors.

mod agree;
mod binding;
mod cores;
mod deal;
mod encode;
mod error;
#[cfg(any(test, feature = "simulator"))]
mod fault;
mod field;
mod limbs;
pub mod noise;
mod polynomial;
mod proof;
mod quorums;
mod scheme;
#[cfg(test)]
mod tests;
mod total;
mod vector;
mod verify;

pub use agree::{Agreement, agree};
pub use binding::Commitments;
pub use cores::spread;
pub use deal::Deal;
pub use encode::Encoded;
pub use error::Error;
#[cfg(any(test, feature = "simulator"))]
pub use fault::Fault;
pub use quorums::Quorums;
pub use scheme::{Layout, Noise, Scheme};
pub use total::{Check, Total};
pub use verify::{Share, Verdict};

/// A hash, a public key or a random challenge.
pub type Digest = [u8; 32];

/// Gives types that hold secrets a `Debug` that shows nothing of them, so that they cannot end up in a log.
macro_rules! opaque_debug {
    ($($secret:ident),*) => {$(
        impl std::fmt::Debug for $secret {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($secret)).finish_non_exhaustive()
            }
        }
    )*};
}
opaque_debug!(Deal, Encoded, Share);

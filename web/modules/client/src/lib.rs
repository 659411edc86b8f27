//! Links `tabswarm-web` into a module.
//!
//! Link-time optimisation works at the level of the last crate, and vectorises no loop if that is built for size.
//! So the last crate is this empty one, built for speed. Each function keeps the level of its own crate.

#![cfg(target_arch = "wasm32")]

pub use tabswarm_web::*;

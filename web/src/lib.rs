//! The client in a tab. One module is instantiated twice. On the page's thread a host runs the volunteer's state
//! machine and the network, for the volunteer's page ([`Tab`]) or for a caller's own script ([`Client`]). A
//! [`JobRunner`] does the heavy work in a Web Worker.
//!
//! The scripts in `www` only draw what they are given and forward events. `types` declares this crate's
//! exports for them.

#![cfg(target_arch = "wasm32")]

mod browser;
mod client;
mod console;
mod device;
mod files;
mod host;
mod ledger;
mod page;
mod pipe;
mod readers;
mod runner;
mod slice;
mod trial;

pub use {client::Client, page::Tab, runner::JobRunner};

//! Whole runs of the shipped state machines on the virtual network.

mod builtins;
mod callers;
mod collectives;
mod dropouts;
mod fetching;
mod helper;
mod hostile_node;
mod hostile_tabs;
mod measures;
mod mesh;
mod privacy;
mod replays;
mod rig;
mod rounds;
mod runs;
mod scale;
mod soak;
mod stragglers;
mod strategies;

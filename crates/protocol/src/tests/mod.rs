//! Tests of the parts that need no network. Whole runs are tested in `tests/swarm`.

mod graph;
mod keys;
mod records;
mod study;
mod wire;

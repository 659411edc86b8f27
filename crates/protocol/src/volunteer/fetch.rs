//! Fetching a model and globals. Each tab of a cohort gets some chunks from the node, and the rest from the others.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{Out, breach::Breach};
use crate::{
    Body, Digest, Millis, PeerKey,
    manifest::{Manifest, chunk_hash, send_chunk},
    value::{GLOBALS_LIMIT, TAG_LIMIT},
};

/// How long the other tabs may give nothing before the node is asked instead.
const PATIENCE: Millis = 1500;

/// The chunks of the last value under each tag, by their hashes. What has not changed is not fetched again,
/// in a later round or a later run.
#[derive(Default)]
pub struct Cache(BTreeMap<String, BTreeMap<Digest, Bytes>>);

impl Cache {
    pub fn keep(&mut self, manifest: &Manifest, parameters: usize, chunks: &[Bytes]) {
        let size: usize = self.0.values().flat_map(BTreeMap::values).map(Bytes::len).sum();
        if size > 2 * GLOBALS_LIMIT || self.0.len() > 2 * TAG_LIMIT {
            self.0.clear();
        }
        let mut fresh = Self::default();
        for ((tag, hash, _), bytes) in manifest.pieces(parameters).zip(chunks) {
            fresh.0.entry(tag.to_owned()).or_default().insert(hash, bytes.clone());
        }
        self.0.extend(fresh.0);
    }
}

/// The chunks of one attempt's inputs.
pub struct Fetch {
    node: PeerKey,
    attempt: u32,
    chunks: Vec<Chunk>,
    give_up_at: Option<Millis>,
}

struct Chunk {
    hash: Digest,
    length: usize,
    source: PeerKey,
    bytes: Option<Bytes>,
    /// The tabs that have asked for it. Each is answered once.
    askers: BTreeSet<PeerKey>,
}

impl Fetch {
    /// Starts fetching. Tabs that are linked to each other agree on who asks the node for what.
    pub fn start<'a>(
        now: Millis,
        (attempt, pieces): (u32, impl Iterator<Item = (&'a str, Digest, usize)>),
        cache: &Cache,
        node: PeerKey,
        linked: impl Iterator<Item = PeerKey>,
        out: &mut Out,
    ) -> Self {
        let tabs: BTreeSet<_> = linked.chain([out.sender]).collect();
        let sources = tabs.iter().cycle().map(|&tab| if tab == out.sender { node } else { tab });
        let chunk = |((tag, hash, length), source)| {
            let bytes =
                cache.0.get(tag).and_then(|kept| kept.get(&hash)).filter(|it| it.len() == length).cloned();
            Chunk { hash, length, source, bytes, askers: BTreeSet::new() }
        };
        let chunks: Vec<_> = pieces.zip(sources).map(chunk).collect();
        let give_up_at = chunks.iter().any(|chunk| chunk.bytes.is_none()).then_some(now + PATIENCE);
        let fetch = Self { node, attempt, chunks, give_up_at };
        (0..fetch.chunks.len())
            .filter(|&at| fetch.chunks[at].bytes.is_none())
            .for_each(|at| fetch.ask(at, out));
        fetch
    }

    fn ask(&self, index: usize, out: &mut Out) {
        out.send(self.chunks[index].source, Body::WantChunk { attempt: self.attempt, chunk: index as u32 });
    }

    /// Asks the node for every missing chunk that was asked of a `failed` source.
    pub fn ask_node(&mut self, failed: impl Fn(PeerKey) -> bool, out: &mut Out) {
        for index in 0..self.chunks.len() {
            let chunk = &mut self.chunks[index];
            if chunk.bytes.is_none() && failed(chunk.source) {
                chunk.source = self.node;
                self.ask(index, out);
            }
        }
    }

    /// Every chunk, once all have come.
    pub fn chunks(&self) -> Option<Vec<Bytes>> {
        self.chunks.iter().map(|chunk| chunk.bytes.clone()).collect()
    }

    /// Another tab asks. It is answered now, or when the chunk comes.
    pub fn wanted(&mut self, peer: PeerKey, attempt: u32, index: u32, out: &mut Out) {
        let Some(chunk) = self.chunks.get_mut(index as usize).filter(|_| attempt == self.attempt) else {
            return;
        };
        if let (true, Some(bytes)) = (chunk.askers.insert(peer), &chunk.bytes) {
            send_chunk(peer, attempt, index, bytes, out);
        }
    }

    /// A chunk arrives.
    pub fn receive(
        &mut self,
        now: Millis,
        from: PeerKey,
        (attempt, index): (u32, u32),
        bytes: Bytes,
        out: &mut Out,
    ) -> Result<(), Breach> {
        let wanted = |chunk: &&mut Chunk| attempt == self.attempt && chunk.bytes.is_none();
        let Some(chunk) = self.chunks.get_mut(index as usize).filter(wanted) else { return Ok(()) };
        if bytes.len() != chunk.length || chunk_hash(&bytes) != chunk.hash {
            super::breach::require(from != self.node, Breach::FalseModel)?;
            self.ask_node(|source| source == from, out);
            return Ok(());
        }
        chunk.askers.iter().for_each(|&asker| send_chunk(asker, attempt, index, &bytes, out));
        chunk.bytes = Some(bytes);
        let lacking = self.chunks.iter().any(|chunk| chunk.bytes.is_none());
        self.give_up_at = self.give_up_at.filter(|_| lacking).map(|_| now + PATIENCE);
        Ok(())
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.give_up_at
    }

    pub fn wake(&mut self, now: Millis, out: &mut Out) {
        if self.give_up_at.take_if(|at| *at <= now).is_some() {
            let node = self.node;
            self.ask_node(|source| source != node, out);
        }
    }
}

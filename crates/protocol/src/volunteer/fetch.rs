//! Fetching a model and globals. Each tab of a cohort gets some chunks from the node, and the rest from the others.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{Out, breach::Breach};
use crate::{
    Body, Digest, Millis, PeerKey,
    manifest::{Manifest, chunk_hash, send_chunk},
    value::{GLOBALS_LIMIT, TAG_LIMIT},
};

/// No tab is given up on until this long after the last chunk came.
const PATIENCE: Millis = 1500;
/// A tab has about as much to send as there is to fetch. One that has been heard from in this attempt is only
/// busy or slow, and gets the time for that at this many bytes a millisecond.
const HEARD_RATE: Millis = 500;
/// One that has not may be dead, and gets a quarter of that time.
const SILENT_RATE: Millis = 4 * HEARD_RATE;
/// Where links are slower than that, every tab gets this many times what the first half of the chunks took. A few
/// who dawdle cannot stretch it.
const STRETCH: Millis = 3;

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
    /// The bytes that were lacking at the start.
    length: Millis,
    /// When the node had sent this tab's own part. The others cannot be expected to have theirs sooner, and to
    /// ask a slow node for more would only slow it further.
    served_at: Option<Millis>,
    started: Millis,
    last_chunk_at: Millis,
    /// When the last chunk came of the first half, or of those so far.
    halfway_at: Millis,
    /// How many of that half have yet to come.
    to_halfway: usize,
    /// The tabs that have asked for a chunk or given one.
    heard: BTreeSet<PeerKey>,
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
        let length = chunks.iter().filter(|it| it.bytes.is_none()).map(|it| it.length as Millis).sum();
        let heard = BTreeSet::new();
        let to_halfway = chunks.iter().filter(|it| it.bytes.is_none()).count() / 2;
        let (started, last_chunk_at, halfway_at, served_at) = (now, now, now, None);
        let mut fetch = Self {
            node,
            attempt,
            chunks,
            length,
            served_at,
            started,
            last_chunk_at,
            halfway_at,
            to_halfway,
            heard,
        };
        fetch.note_progress(now);
        (0..fetch.chunks.len())
            .filter(|&at| fetch.chunks[at].bytes.is_none())
            .for_each(|at| fetch.ask(at, out));
        fetch
    }

    /// The source of each chunk that has not come.
    fn awaited(&self) -> impl Iterator<Item = PeerKey> {
        self.chunks.iter().filter(|chunk| chunk.bytes.is_none()).map(|chunk| chunk.source)
    }

    fn note_progress(&mut self, now: Millis) {
        self.last_chunk_at = now;
        if self.awaited().all(|source| source != self.node) {
            self.served_at.get_or_insert(now);
        }
    }

    /// When to ask the node for what this source still owes.
    fn give_up_at(&self, source: PeerKey) -> Option<Millis> {
        let served_at = self.served_at.filter(|_| source != self.node)?;
        let rate = if self.heard.contains(&source) { HEARD_RATE } else { SILENT_RATE };
        let measured = self.started + STRETCH * (self.halfway_at - self.started);
        Some((served_at + self.length / rate).max(measured).max(self.last_chunk_at) + PATIENCE)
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
        self.heard.insert(peer);
        match (chunk.askers.insert(peer), &chunk.bytes) {
            (true, Some(bytes)) => send_chunk(peer, attempt, index, bytes, out),
            // Two tabs with different links can each expect a chunk of the other.
            (true, None) if chunk.source == peer => {
                chunk.source = self.node;
                self.ask(index as usize, out);
            }
            _ => {}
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
        self.heard.insert(from);
        if let Some(rest) = self.to_halfway.checked_sub(1) {
            (self.to_halfway, self.halfway_at) = (rest, now);
        }
        self.note_progress(now);
        Ok(())
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.awaited().filter_map(|source| self.give_up_at(source)).min()
    }

    pub fn wake(&mut self, now: Millis, out: &mut Out) {
        let is_late = |source: &PeerKey| self.give_up_at(*source).is_some_and(|at| at <= now);
        let late: BTreeSet<_> = self.awaited().filter(is_late).collect();
        self.ask_node(|source| late.contains(&source), out);
    }
}

//! Hashes and random streams, each bound to a purpose, the plan and the dealer.

use rand::rngs::ChaCha20Rng;
use rand::{CryptoRng, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::Digest;

/// The length of a seed, and of the blind at the head of a share.
pub(crate) const SEED_LEN: usize = 32;

/// A deal is made in stages, because each draws its public randomness from the commitments to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The vector and the scalars: all that enters the sum.
    Values,
    /// The bits that put numbers in their ranges.
    Bits,
    /// The proofs about both.
    Proofs,
}

impl Stage {
    pub const ALL: [Self; 3] = [Self::Values, Self::Bits, Self::Proofs];
}

/// What a hash is for. The numbers are part of the wire format.
#[derive(Clone, Copy)]
enum Purpose {
    Scheme = 0,
    Dealer = 1,
    SeedHash = 2,
    ShareHash = 3,
    Mask = 4,
    Share = 5,
    Joint = 6,
    Query = 7,
    Challenge = 8,
    Rotation = 9,
}

/// A dealer's blinded hashes of its seed and of every share. Its signature over them fixes the deal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commitments {
    pub(crate) seed: Digest,
    /// For each holder, a hash of each stage.
    pub(crate) shares: Vec<[Digest; 3]>,
}

/// The key from which everything in one plan is derived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PlanKey(Digest);

impl PlanKey {
    pub fn new(plan: &Digest) -> Self {
        Self(derive(plan, Purpose::Scheme, &[b"tabswarm secagg 1"]))
    }

    pub fn dealer(&self, dealer: &Digest) -> DealKey {
        DealKey(derive(&self.0, Purpose::Dealer, &[dealer]))
    }

    /// The vectors of the final check.
    pub fn challenge(&self, challenge: &Digest) -> ChaCha20Rng {
        stream(&self.0, Purpose::Challenge, &[challenge])
    }
}

/// The key from which everything in one dealer's deal is derived.
#[derive(Clone, Copy)]
pub(crate) struct DealKey(Digest);

/// The public randomness of a deal, which its dealer learns only after committing.
#[derive(Clone, Copy)]
pub(crate) struct Joint {
    pub projection: Digest,
    pub coefficients: Digest,
}

impl DealKey {
    pub fn seed_hash(&self, seed: &[u8]) -> Digest {
        derive(&self.0, Purpose::SeedHash, &[seed])
    }

    /// `head` is the share's secret blind or seed. Without it the node could test guesses at the contents.
    pub fn share_hash(&self, holder: usize, stage: Stage, head: &[u8], body: &[u8]) -> Digest {
        // The body is hashed alone, so that it starts on a chunk boundary and takes the wide SIMD path.
        let body = blake3::hash(body);
        derive(&self.0, Purpose::ShareHash, &[&[holder as u8, stage as u8], head, body.as_bytes()])
    }

    pub fn mask(&self, seed: &[u8], lane: usize) -> ChaCha20Rng {
        stream(&self.0, Purpose::Mask, &[seed, &[lane as u8]])
    }

    /// The contents of a share that is sent as a seed.
    pub fn share(&self, seed: &[u8], holder: usize) -> ChaCha20Rng {
        stream(&self.0, Purpose::Share, &[seed, &[holder as u8]])
    }

    /// The randomness that follows from the seed's hash and the share hashes up to `stage`.
    pub fn after(&self, stage: Stage, commitments: &Commitments) -> Digest {
        let hashes: Vec<Digest> =
            commitments.shares.iter().flat_map(|s| &s[..=stage as usize]).copied().collect();
        derive(&self.0, Purpose::Joint, &[&[stage as u8], &commitments.seed, hashes.as_flattened()])
    }

    pub fn joint(&self, commitments: &Commitments) -> Joint {
        Joint {
            projection: self.after(Stage::Values, commitments),
            coefficients: self.after(Stage::Bits, commitments),
        }
    }

    /// The points at which the proofs are queried.
    pub fn query(&self, verification_key: &Digest) -> ChaCha20Rng {
        stream(&self.0, Purpose::Query, &[verification_key])
    }

    /// Tells whether a holder is among the `count` that get a seed. They vary with the dealer, to even out the load.
    pub fn seeded(&self, holders: usize, count: usize) -> impl Fn(usize) -> bool + use<> {
        let [a, b, ..] = derive(&self.0, Purpose::Rotation, &[]);
        let rotation = usize::from(u16::from_le_bytes([a, b]));
        move |holder| (holder + rotation) % holders < count
    }
}

pub(crate) fn fresh_seed(rng: &mut dyn CryptoRng) -> [u8; SEED_LEN] {
    let mut seed = [0; SEED_LEN];
    rng.fill_bytes(&mut seed);
    seed
}

fn derive(key: &Digest, purpose: Purpose, parts: &[&[u8]]) -> Digest {
    let mut hasher = blake3::Hasher::new_keyed(key);
    hasher.update(&[purpose as u8]);
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    hasher.finalize().into()
}

fn stream(key: &Digest, purpose: Purpose, parts: &[&[u8]]) -> ChaCha20Rng {
    ChaCha20Rng::from_seed(derive(key, purpose, parts))
}

//! The signed statements of one cohort's round. All that follows a plan is bound to its hash.

use secagg::{Commitments, Quorums, Scheme};
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Millis, PeerKey, Signed,
    identity::{Pass, Statement},
    manifest::Task,
    seal::SealKey,
};

/// The longest that a dealer waits for a new link to open before it takes another route.
pub const LINK_WAIT: Millis = 12_000;
/// How often a holder asks again for missing shares: once for each route after the direct one.
pub const REPAIRS: u32 = 2;

/// A peer's word that it is ready for one plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckIn {
    /// The hash of the manifest that it trained from, which covers every input.
    pub inputs: Digest,
    /// A key made for this attempt alone.
    pub seal_key: SealKey,
    /// Whether it can make direct links.
    pub mesh: bool,
    /// Its invite, and so its own key.
    pub pass: Signed<Pass>,
}

impl Statement for CheckIn {
    const DOMAIN: &'static str = "tabswarm 1 check-in";
}

impl Signed<CheckIn> {
    /// Who checked in.
    pub fn peer(&self) -> PeerKey {
        self.value.pass.value.bearer
    }
}

/// Who is in a cohort, and on what terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The hash of the study.
    pub study: Digest,
    /// The hash of the manifest: the run, the round, the model and the bound.
    pub inputs: Digest,
    /// What is dealt.
    pub task: Task,
    /// The L2 bound on an update.
    pub bound: f64,
    /// The dealers.
    pub roster: Vec<Signed<CheckIn>>,
    /// The one holder of helper mode. Without it, the dealers are the holders.
    pub helper: Option<Signed<CheckIn>>,
    /// The numbers t, W and k.
    pub quorums: Quorums,
    /// What seeds are sealed to, made for this plan alone.
    pub node_key: SealKey,
    /// Fixes the verification key before anybody deals.
    pub key_commitment: Digest,
    /// The bytes a millisecond that its deadlines expect of each link.
    pub speed: u32,
}

impl Statement for Plan {
    const DOMAIN: &'static str = "tabswarm 1 plan";
}

impl Plan {
    /// The bytes of the shares that one holder gets.
    pub fn bytes_held(&self, scheme: &Scheme) -> usize {
        scheme.share_len().saturating_mul(self.roster.len())
    }

    /// How long a holder waits for shares before each repair.
    pub fn repair_wait(&self, scheme: &Scheme) -> Millis {
        4000 + self.bytes_held(scheme) as Millis / Millis::from(self.speed.max(1))
    }

    /// The holders, in the order of their shares.
    pub fn holders(&self) -> &[Signed<CheckIn>] {
        self.helper.as_ref().map_or(&self.roster, std::slice::from_ref)
    }

    /// A peer's place among the dealers.
    pub fn dealer_index(&self, peer: PeerKey) -> Option<usize> {
        self.roster.iter().position(|member| member.peer() == peer)
    }

    /// A peer's place among the holders.
    pub fn holder_index(&self, peer: PeerKey) -> Option<usize> {
        self.holders().iter().position(|member| member.peer() == peer)
    }

    /// Whether the dealer that a header names signed it, for the plan with hash `hash`.
    pub fn has_header(&self, hash: &Digest, header: &Signed<DealHeader>) -> bool {
        let dealer = self.roster.get(usize::from(header.value.dealer));
        header.value.plan == *hash && dealer.is_some_and(|dealer| header.is_by(&dealer.peer()))
    }
}

/// The commitment to a verification key.
pub fn commit_to_key(key: &Digest) -> Digest {
    blake3::derive_key("tabswarm 1 verification key", key)
}

/// A dealer's commitment to all its shares and to its mask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DealHeader {
    /// The hash of the plan.
    pub plan: Digest,
    /// The dealer's place in the roster.
    pub dealer: u16,
    /// The blinded hashes of the shares and the seed.
    pub commitments: Commitments,
    /// The mask's seed, sealed to the node.
    pub sealed_seed: Vec<u8>,
}

impl Statement for DealHeader {
    const DOMAIN: &'static str = "tabswarm 1 deal";
}

/// The one set of dealers that a holder will add up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survivors {
    /// The hash of the plan.
    pub plan: Digest,
    /// The hash of these dealers' headers, in order, so that all who sign mean the same deals.
    pub deals: Digest,
}

impl Statement for Survivors {
    const DOMAIN: &'static str = "tabswarm 1 survivors";
}

impl Survivors {
    /// The set of the deals with these headers.
    pub fn of<'a>(plan: Digest, headers: impl Iterator<Item = &'a DealHeader>) -> Self {
        let digests: Vec<Digest> = headers.map(Statement::digest).collect();
        Self { plan, deals: blake3::derive_key("tabswarm 1 deals", digests.as_flattened()) }
    }
}

//! Verifying a deal: holders open and query their shares, and the node decides.

use std::borrow::Cow;

use bytemuck::cast_slice;
use rand::rngs::ChaCha20Rng;

use crate::binding::{Commitments, DealKey, Joint, PlanKey, SEED_LEN, Stage};
use crate::error::expect_len;
use crate::field::Field;
use crate::polynomial::{Claim, Curve, decode, lane_point};
use crate::scheme::in_field;
use crate::vector::{add, add_stream, read, samples, subtract, to_bytes};
use crate::{Digest, Error, Scheme};

/// A share that matched its dealer's commitments. It belongs to the scheme that opened it.
#[derive(Clone)]
pub struct Share {
    plan: PlanKey,
    key: DealKey,
    joint: Joint,
    holder: usize,
    /// As it was dealt: a seed, or a blind and then all stages as valid field elements.
    bytes: Vec<u8>,
}

impl Share {
    /// The values of a share that came in full. A seed is expanded whenever it is used, to save memory.
    fn contents<F: Field>(&self, scheme: &Scheme) -> Result<&[F], Box<ChaCha20Rng>> {
        assert!(self.plan == scheme.key, "a share is used only with the scheme that opened it");
        match self.bytes.split_at(SEED_LEN) {
            (seed, []) => Err(Box::new(self.key.share(seed, self.holder))),
            (_, body) => Ok(cast_slice(body)),
        }
    }

    /// All stages.
    pub(crate) fn values<F: Field>(&self, scheme: &Scheme) -> Cow<'_, [F]> {
        self.contents(scheme)
            .map_or_else(|mut stream| samples(&mut stream, scheme.dealt_len()).into(), Cow::from)
    }

    /// Adds as many of the first values as there are sums.
    pub(crate) fn add_to<F: Field>(&self, scheme: &Scheme, sums: &mut [F]) {
        match self.contents(scheme) {
            Ok(values) => add(sums, values),
            Err(mut stream) => add_stream(sums, &mut stream),
        }
    }
}

/// What the node concludes about one dealer. With at most t hostile holders, an honest dealer always passes,
/// provided that W honest holders answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The proof holds.
    Passed {
        /// The holders whose answers lie on the polynomial, in order: at least W.
        holders: Vec<usize>,
    },
    /// W answers lie on one polynomial, and its proof is false.
    FalseProof {
        /// Whether every answer lay on it.
        unanimous: bool,
    },
    /// The seed does not match the commitments, or they are malformed.
    BadSeed,
    /// No polynomial with W answers was found. The dealer or the holders may be at fault.
    Undecided,
}

impl Scheme {
    /// Checks a share against its dealer's commitments. A share that is handed over is kept without a copy.
    pub fn open<'a>(
        &self,
        dealer: &Digest,
        holder: usize,
        commitments: &Commitments,
        share: impl Into<Cow<'a, [u8]>>,
    ) -> Result<Share, Error> {
        self.open_cow(dealer, holder, commitments, share.into())
    }

    fn open_cow(
        &self,
        dealer: &Digest,
        holder: usize,
        commitments: &Commitments,
        share: Cow<[u8]>,
    ) -> Result<Share, Error> {
        let holders = self.quorums.holders();
        expect_len("the list of commitments", holders, commitments.shares.len())?;
        let hashes = commitments.shares.get(holder).ok_or(Error::Holder(holder))?;
        let key = self.key.dealer(dealer);
        let seeded = key.seeded(holders, self.quorums.collusion())(holder);
        expect_len("the share", if seeded { SEED_LEN } else { self.share_len() }, share.len())?;

        let (head, body) = share.split_at(SEED_LEN);
        let mut unread = body;
        for (stage, hash) in Stage::ALL.into_iter().zip(hashes) {
            let (part, rest) =
                unread.split_at(unread.len().min(self.statement.len(stage) * self.element_bytes()));
            unread = rest;
            if key.share_hash(holder, stage, head, part) != *hash {
                return Err(Error::Commitment);
            }
        }
        in_field!(self.expect_field(body))?;
        Ok(Share { plan: self.key, key, joint: key.joint(commitments), holder, bytes: share.into_owned() })
    }

    fn expect_field<F: Field>(&self, body: &[u8]) -> Result<(), Error> {
        read::<F>(body).map(drop).ok_or(Error::OutsideField("the share"))
    }

    /// A holder's answer about one share. **Answer for one verification key only**: two answers leak the update.
    ///
    /// # Panics
    ///
    /// If another scheme opened the share.
    pub fn query(&self, share: &Share, verification_key: &Digest) -> Vec<u8> {
        in_field!(self.query_in(share, verification_key))
    }

    fn query_in<F: Field>(&self, share: &Share, verification_key: &Digest) -> Vec<u8> {
        let (row, points) = (share.values::<F>(self), &mut share.key.query(verification_key));
        to_bytes(&self.statement.query(&[row], F::ONE, &share.joint, points)[0])
    }

    /// The node's verdict on a dealer, given its seed and each holder's answer. A malformed answer counts as none.
    pub fn decide(
        &self,
        dealer: &Digest,
        commitments: &Commitments,
        seed: &[u8],
        verification_key: &Digest,
        answers: &[Option<&[u8]>],
    ) -> Verdict {
        let key = self.key.dealer(dealer);
        let well_formed = seed.len() == SEED_LEN && commitments.shares.len() == self.quorums.holders();
        if !well_formed || key.seed_hash(seed) != commitments.seed {
            return Verdict::BadSeed;
        }
        in_field!(self.decide_in(key, &key.joint(commitments), seed, verification_key, answers))
    }

    fn decide_in<F: Field>(
        &self,
        key: DealKey,
        joint: &Joint,
        seed: &[u8],
        verification_key: &Digest,
        answers: &[Option<&[u8]>],
    ) -> Verdict {
        let answers = self.claims::<F>(answers, self.answer_len());
        let (answered, threshold) = (answers.len(), self.quorums.threshold());
        let Some(answers) = decode(answers, threshold, self.quorums.quorum()) else {
            return Verdict::Undecided;
        };
        let lanes = self.unmask_answers(key, joint, seed, verification_key, &answers[..threshold]);
        if lanes.iter().all(|answer| self.statement.decide(answer)) {
            Verdict::Passed { holders: answers.iter().map(|answer| answer.0).collect() }
        } else {
            Verdict::FalseProof { unanimous: answers.len() == answered }
        }
    }

    /// Each lane's answer: what R holders' answers interpolate to, less the answer of the lane's mask.
    pub(crate) fn unmask_answers<F: Field>(
        &self,
        key: DealKey,
        joint: &Joint,
        seed: &[u8],
        verification_key: &Digest,
        answers: &[Claim<F>],
    ) -> Vec<Vec<F>> {
        let curve = Curve::through(answers);
        let mask = |lane| samples(&mut key.mask(seed, lane), self.dealt_len());
        let masks: Vec<Vec<F>> = (0..self.quorums.lanes()).map(mask).collect();
        let masks = self.statement.query(&masks, F::ZERO, joint, &mut key.query(verification_key));
        let unmask = |(lane, mask): (usize, Vec<F>)| {
            let mut answer = curve.at(lane_point(lane));
            subtract(&mut answer, &mask);
            answer
        };
        masks.into_iter().enumerate().map(unmask).collect()
    }

    /// Reads what each holder sent, leaving out whatever is not `len` bytes of field elements.
    pub(crate) fn claims<F: Field>(&self, messages: &[Option<&[u8]>], len: usize) -> Vec<Claim<F>> {
        let claim = |(holder, bytes): (usize, &Option<&[u8]>)| {
            Some((holder, read(bytes.filter(|bytes| bytes.len() == len)?)?.to_vec()))
        };
        messages.iter().take(self.quorums.holders()).enumerate().filter_map(claim).collect()
    }
}

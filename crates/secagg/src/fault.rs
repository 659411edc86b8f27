//! Deals with deliberate faults, for simulated hostile dealers, and timed deals, for the benchmark.

use rand::CryptoRng;

use crate::binding::{SEED_LEN, Stage};
use crate::deal::Conduct;
use crate::field::Field;
use crate::{Deal, Digest, Encoded, Error, Scheme};

/// A fault that values out of range cannot bring about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Some shares match the commitments, but are off the polynomial.
    OffPolynomial {
        /// Whose shares.
        holders: Vec<usize>,
    },
    /// The shares lie on a polynomial, but a proof is wrong.
    FalseProof,
    /// The seed is not the one in the commitments.
    WrongSeed,
}

impl Scheme {
    /// [`Self::deal`], with a fault.
    pub fn deal_with_fault(
        &self,
        dealer: &Digest,
        encoded: &Encoded,
        scalars: &[u32],
        rng: &mut dyn CryptoRng,
        fault: Fault,
    ) -> Result<Deal, Error> {
        let mut deal = self.deal_as(dealer, encoded, scalars, &fault, rng)?;
        if fault == Fault::WrongSeed {
            deal.seed[0] ^= 1;
        }
        Ok(deal)
    }

    /// [`Self::deal`], which tells `proving` when each step that only the proof needs begins and ends.
    pub fn deal_timed(
        &self,
        dealer: &Digest,
        encoded: &Encoded,
        scalars: &[u32],
        rng: &mut dyn CryptoRng,
        proving: &dyn Fn(bool),
    ) -> Result<Deal, Error> {
        self.deal_as(dealer, encoded, scalars, &Timed(proving), rng)
    }
}

struct Timed<'a>(&'a dyn Fn(bool));

impl Conduct for Timed<'_> {
    fn proving<T>(&self, step: impl FnOnce() -> T) -> T {
        self.0(true);
        let result = step();
        self.0(false);
        result
    }
}

impl Conduct for Fault {
    fn lanes<F: Field>(&self, stage: Stage, lanes: &mut [Vec<F>]) {
        if *self == Self::FalseProof && stage == Stage::Proofs {
            lanes[0][0] = lanes[0][0] + F::ONE;
        }
    }

    fn share<F: Field>(&self, stage: Stage, holder: usize, share: &mut [u8]) {
        if stage == Stage::Values
            && matches!(self, Self::OffPolynomial { holders } if holders.contains(&holder))
        {
            // A seed expands to other values. A full share gets a random first value, taken from its blind.
            let (head, body) = share.split_at_mut(SEED_LEN);
            head[0] ^= 1;
            if let Some(first) = body.get_mut(..F::BYTES) {
                first.copy_from_slice(&head[..F::BYTES]);
                first[F::BYTES - 1] &= 0x7f;
            }
        }
    }
}

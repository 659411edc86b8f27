//! The dealer's step: noise, prove, mask and share.

use bytemuck::{cast_slice_mut, zeroed_vec};
use rand::CryptoRng;
use rand::rngs::ChaCha20Rng;

use crate::binding::{Commitments, DealKey, SEED_LEN, Stage, fresh_seed};
use crate::error::expect_len;
use crate::field::Field;
use crate::noise::DiscreteGaussian;
use crate::polynomial::{Basis, holder_point, lane_point};
use crate::scheme::in_field;
use crate::vector::{CHUNK, add, add_combination, draw};
use crate::{Digest, Encoded, Error, Noise, Scheme};

/// An honest lane meets an unlucky projection with a chance below 2^-70, and is then dealt afresh.
const ATTEMPTS: usize = 2;

/// Room past the end of a share, so that it can be sealed where it lies.
const SPARE: usize = 64;

/// Everything that a dealer sends.
#[derive(Clone)]
pub struct Deal {
    /// Public, and to be signed by the dealer.
    pub commitments: Commitments,
    /// The seed of the mask, 32 bytes. Secret, for the node alone.
    pub seed: Vec<u8>,
    /// Secret, one for each holder. Those of t holders are 32-byte seeds.
    pub shares: Vec<Vec<u8>>,
}

/// Where a hostile dealer departs from the protocol. The commitments cover whatever it changes.
pub(crate) trait Conduct {
    /// Sees a stage of every lane before it is masked.
    fn lanes<F: Field>(&self, _stage: Stage, _lanes: &mut [Vec<F>]) {}
    /// Sees a share when a stage has been added to it.
    fn share<F: Field>(&self, _stage: Stage, _holder: usize, _share: &mut [u8]) {}
    /// Runs a step that only the proof needs.
    fn proving<T>(&self, step: impl FnOnce() -> T) -> T {
        step()
    }
}

struct Honest;

impl Conduct for Honest {}

impl Scheme {
    /// Deals an update and its scalars, adding noise if the layout has dealers do so.
    ///
    /// Values out of range are dealt like any others, with a proof that fails.
    pub fn deal(
        &self,
        dealer: &Digest,
        encoded: &Encoded,
        scalars: &[u32],
        rng: &mut dyn CryptoRng,
    ) -> Result<Deal, Error> {
        self.deal_as(dealer, encoded, scalars, &Honest, rng)
    }

    pub(crate) fn deal_as(
        &self,
        dealer: &Digest,
        encoded: &Encoded,
        scalars: &[u32],
        conduct: &impl Conduct,
        rng: &mut dyn CryptoRng,
    ) -> Result<Deal, Error> {
        expect_len("the encoded update", self.layout.length, encoded.values.len())?;
        expect_len("the list of scalars", self.layout.ranges.len(), scalars.len())?;
        Ok(in_field!(self.deal_in(self.key.dealer(dealer), &encoded.values, scalars, conduct, rng)))
    }

    fn deal_in<F: Field>(
        &self,
        key: DealKey,
        values: &[i64],
        scalars: &[u32],
        conduct: &impl Conduct,
        rng: &mut dyn CryptoRng,
    ) -> Deal {
        let mut lanes = self.lanes::<F>(values, scalars, rng);
        let mut attempts = 1;
        let (mut dealing, mut bits) = loop {
            let mut dealing = Dealing::new(self, key, rng);
            dealing.add(Stage::Values, &mut lanes, conduct);
            let projection = key.after(Stage::Values, &dealing.deal.commitments);
            let (bits, fits) = conduct.proving(|| self.statement.bits(&lanes, projection));
            if fits || attempts == ATTEMPTS {
                break (dealing, bits);
            }
            attempts += 1;
        };
        conduct.proving(|| {
            dealing.add(Stage::Bits, &mut bits, conduct);
            let mut proofs = self.statement.prove(&lanes, &bits, &key.joint(&dealing.deal.commitments), rng);
            dealing.add(Stage::Proofs, &mut proofs, conduct);
        });
        dealing.deal
    }

    /// Interleaves the values, with their noise. The scalars follow the first lane, and zeros the others.
    fn lanes<F: Field>(&self, values: &[i64], scalars: &[u32], mut rng: &mut dyn CryptoRng) -> Vec<Vec<F>> {
        let count = self.quorums.lanes();
        let mut lanes: Vec<Vec<F>> =
            (0..count).map(|_| zeroed_vec(self.statement.len(Stage::Values))).collect();
        for (index, chunk) in values.chunks(CHUNK * count).enumerate() {
            for (first, lane) in lanes.iter_mut().enumerate() {
                for (slot, &value) in
                    lane[index * CHUNK..].iter_mut().zip(chunk.iter().skip(first).step_by(count))
                {
                    *slot = F::signed(value);
                }
            }
        }
        if let Noise::Dealer { .. } = self.layout.noise {
            let noise = DiscreteGaussian::new(self.noise_scale);
            for (index, column) in values.chunks(count).enumerate() {
                for lane in &mut lanes[..column.len()] {
                    lane[index] = lane[index] + F::signed(noise.sample(&mut rng));
                }
            }
        }
        for (slot, &scalar) in lanes[0][self.lane_len..].iter_mut().zip(scalars) {
            *slot = F::unsigned(scalar.into());
        }
        lanes
    }
}

/// A deal under way. Each column's polynomial is fixed by the k masked lanes and the t shares that are seeds.
struct Dealing<F> {
    key: DealKey,
    deal: Deal,
    /// The mask of each lane, then the contents of each seeded share.
    streams: Vec<ChaCha20Rng>,
    /// The holders whose shares are sent in full, and what each of the streams' rows weighs in their shares.
    full: Vec<(usize, Vec<F>)>,
}

impl<F: Field> Dealing<F> {
    fn new(scheme: &Scheme, key: DealKey, rng: &mut dyn CryptoRng) -> Self {
        let (holders, lanes) = (scheme.quorums.holders(), scheme.quorums.lanes());
        let seed = fresh_seed(rng).to_vec();
        let mut shares: Vec<Vec<u8>> = (0..holders).map(|_| fresh_seed(rng).to_vec()).collect();
        let is_seeded = key.seeded(holders, scheme.quorums.collusion());
        let (seeded, full): (Vec<usize>, Vec<usize>) = (0..holders).partition(|&holder| is_seeded(holder));
        full.iter().for_each(|&holder| shares[holder].reserve_exact(scheme.share_len() - SEED_LEN + SPARE));

        let masks = (0..lanes).map(|lane| key.mask(&seed, lane));
        let streams = masks.chain(seeded.iter().map(|&holder| key.share(&shares[holder], holder))).collect();
        let basis = Basis::new((0..lanes).map(lane_point).chain(seeded.into_iter().map(holder_point)));
        let full = full.into_iter().map(|holder| (holder, basis.weights(holder_point(holder)))).collect();
        let commitments =
            Commitments { seed: key.seed_hash(&seed), shares: vec![Default::default(); holders] };
        Self { key, deal: Deal { commitments, seed, shares }, streams, full }
    }

    /// Masks and shares one stage of the lanes, and commits to it.
    fn add(&mut self, stage: Stage, lanes: &mut [Vec<F>], conduct: &impl Conduct) {
        conduct.lanes(stage, lanes);
        let starts: Vec<usize> = self.deal.shares.iter().map(Vec::len).collect();
        let mut rows = vec![[F::ZERO; CHUNK]; self.streams.len()];
        for start in (0..lanes[0].len()).step_by(CHUNK) {
            let len = CHUNK.min(lanes[0].len() - start);
            rows.iter_mut().zip(&mut self.streams).for_each(|(row, stream)| draw(&mut row[..len], stream));
            rows.iter_mut().zip(&*lanes).for_each(|(row, lane)| add(row, &lane[start..]));
            for (holder, weights) in &self.full {
                let share = &mut self.deal.shares[*holder];
                let end = share.len();
                share.resize(end + len * F::BYTES, 0);
                add_combination(cast_slice_mut(&mut share[end..]), weights, rows.iter().map(|row| &row[..]));
            }
        }
        for (holder, (share, start)) in self.deal.shares.iter_mut().zip(starts).enumerate() {
            conduct.share::<F>(stage, holder, share);
            let hash = self.key.share_hash(holder, stage, &share[..SEED_LEN], &share[start..]);
            self.deal.commitments.shares[holder][stage as usize] = hash;
        }
    }
}

//! Whole rounds with every party in one place, and the tests that use them.

mod arithmetic;
mod garbage;
mod holders;
mod noise;
mod privacy;
mod proofs;
mod rounds;
mod soundness;

use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};

use crate::vector::{combine, read, samples, to_bytes};
use crate::{Deal, Digest, Encoded, Layout, Noise, Quorums, Scheme, Share, Total, Verdict};

const PLAN: Digest = [0xa1; 32];
const KEY: Digest = [0xa2; 32];
const CHALLENGE: Digest = [0xa3; 32];
const RANGES: [u32; 3] = [65_535, 1, 1000];
const SCALARS: [u32; 3] = [40_000, 1, 1000];

/// Lane lengths on either side of the change from the large field and plain ranges to the small and projections.
const SHORT: usize = 5;
const LONG: usize = 300;

fn rng(seed: u64) -> ChaCha20Rng {
    ChaCha20Rng::seed_from_u64(seed)
}

fn name(dealer: usize) -> Digest {
    blake3::hash(&dealer.to_le_bytes()[..2]).into()
}

fn cohort(holders: usize) -> Quorums {
    Quorums::cohort(holders, None).unwrap()
}

fn layout(length: usize) -> Layout {
    Layout { length, bound: 1.0, ranges: RANGES.to_vec(), noise: Noise::None, dealers: 1024 }
}

fn scheme(quorums: Quorums, lane_len: usize) -> Scheme {
    Scheme::new(quorums, layout(lane_len * quorums.lanes()), PLAN).unwrap()
}

/// A scheme for each kind of proof: short lanes, and long lanes in either field.
fn schemes(quorums: Quorums) -> [Scheme; 3] {
    let wide = Layout { ranges: vec![u32::MAX / 2, 1, 1000], ..layout(LONG * quorums.lanes()) };
    let schemes = [scheme(quorums, SHORT), scheme(quorums, LONG), Scheme::new(quorums, wide, PLAN).unwrap()];
    assert_eq!(schemes.each_ref().map(Scheme::element_bytes), [8, 4, 8]);
    schemes
}

/// A random update, long enough to be clipped to the bound.
fn update(scheme: &Scheme, rng: &mut ChaCha20Rng) -> Encoded {
    let update: Vec<f32> = (0..scheme.layout.length).map(|_| rng.random_range(-9.0..9.0)).collect();
    scheme.encode(&update, 1.0).unwrap()
}

/// A vector whose last lane starts with `values`, and is otherwise zero.
fn last_lane(scheme: &Scheme, values: &[i64]) -> Encoded {
    let lanes = scheme.quorums.lanes();
    let mut encoded = Encoded { values: vec![0; scheme.layout.length], clipped: false };
    encoded
        .values
        .iter_mut()
        .skip(lanes - 1)
        .step_by(lanes)
        .zip(values)
        .for_each(|(slot, &value)| *slot = value);
    encoded
}

fn plain_sum<'a>(updates: impl IntoIterator<Item = &'a Encoded>) -> Vec<i64> {
    let add = |sum: Vec<i64>, values: Vec<i64>| sum.iter().zip(values).map(|(a, b)| a + b).collect();
    updates.into_iter().map(|encoded| encoded.values.clone()).reduce(add).unwrap()
}

fn present(messages: &[Vec<u8>]) -> Vec<Option<&[u8]>> {
    messages.iter().map(|message| Some(message.as_slice())).collect()
}

fn fetch<'a>(sums: &'a [Vec<u8>], holders: &[usize]) -> Vec<(usize, &'a [u8])> {
    holders.iter().map(|&holder| (holder, sums[holder].as_slice())).collect()
}

/// A deal that every holder has opened.
struct Dealt<'a> {
    scheme: &'a Scheme,
    dealer: Digest,
    deal: Deal,
    shares: Vec<Share>,
}

impl<'a> Dealt<'a> {
    fn new(scheme: &'a Scheme, dealer: Digest, deal: Deal) -> Self {
        let open =
            |(holder, share): (_, &Vec<u8>)| scheme.open(&dealer, holder, &deal.commitments, share).unwrap();
        let shares = deal.shares.iter().enumerate().map(open).collect();
        Self { scheme, dealer, deal, shares }
    }

    fn of(scheme: &'a Scheme, dealer: usize, encoded: &Encoded, rng: &mut ChaCha20Rng) -> Self {
        Self::new(scheme, name(dealer), scheme.deal(&name(dealer), encoded, &SCALARS, rng).unwrap())
    }

    fn answers(&self) -> Vec<Vec<u8>> {
        self.shares.iter().map(|share| self.scheme.query(share, &KEY)).collect()
    }

    fn decide(&self, answers: &[Option<&[u8]>]) -> Verdict {
        self.scheme.decide(&self.dealer, &self.deal.commitments, &self.deal.seed, &KEY, answers)
    }

    fn verdict(&self) -> Verdict {
        self.decide(&present(&self.answers()))
    }

    fn passes(&self) -> bool {
        self.verdict() == Verdict::Passed { holders: (0..self.shares.len()).collect() }
    }
}

/// Every holder's sum.
fn sums(deals: &[Dealt], rng: &mut ChaCha20Rng) -> Vec<Vec<u8>> {
    let sum = |holder: usize| deals[0].scheme.sum(deals.iter().map(|dealt| &dealt.shares[holder]), rng);
    (0..deals[0].shares.len()).map(sum).collect()
}

fn products(scheme: &Scheme, sums: &[Vec<u8>]) -> Vec<Vec<u8>> {
    sums.iter().map(|sum| scheme.products(sum, &CHALLENGE).unwrap()).collect()
}

fn unmask(deals: &[Dealt], fetched: &[(usize, &[u8])], rng: &mut ChaCha20Rng) -> Total {
    let seeds: Vec<_> = deals.iter().map(|dealt| (&dealt.dealer, dealt.deal.seed.as_slice())).collect();
    deals[0].scheme.unmask(fetched, &seeds, rng).unwrap()
}

/// The total when nobody leaves or lies.
fn total(deals: &[Dealt], rng: &mut ChaCha20Rng) -> Total {
    let first: Vec<usize> = (0..deals[0].scheme.quorums.threshold()).collect();
    unmask(deals, &fetch(&sums(deals, rng), &first), rng)
}

/// Gives out the words that it was given, each of so many bytes.
struct Scripted(std::vec::IntoIter<u64>, usize);

impl rand::TryRng for Scripted {
    type Error = std::convert::Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
        self.try_next_u64().map(|word| word as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
        Ok(self.0.next().unwrap())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Self::Error> {
        bytes
            .chunks_mut(self.1)
            .for_each(|word| word.copy_from_slice(&self.0.next().unwrap().to_le_bytes()[..self.1]));
        Ok(())
    }
}

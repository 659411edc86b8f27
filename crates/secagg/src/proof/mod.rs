//! The proof that a lane's norm and the scalars are in range. `docs/proof.md` derives its errors.
//!
//! The dealer deals, as bits, a list of numbers: the lane's squared norm, the scalars, and the numbers of the
//! wraparound check. Two claims about sums of squares then cover everything:
//!
//! - the *norm claim*: the lane's squares add up to the first number;
//! - the *bits claim*: a random combination of "this is a bit" and of the other equations is zero.

pub(crate) mod matrix;
pub(crate) mod projection;
pub(crate) mod range;
pub(crate) mod squares;
mod transform;

use std::iter::repeat_n;

use rand::rngs::ChaCha20Rng;
use rand::{CryptoRng, Rng, SeedableRng};

use self::projection::ROWS;
use self::range::Range;
use self::squares::Squares;
use crate::binding::{Joint, Stage};
use crate::field::{Factor, Field};
use crate::vector::{dot, factors, samples, scale};
use crate::{Digest, Quorums};

/// Up to this length it is cheaper to put each value of a lane in range than to project it.
pub(crate) const SHORT_LANE: usize = ROWS;

/// The largest bound in the large field. The squares of a short lane of such values cannot wrap around.
pub(crate) const LARGE_BOUND: u64 = 1 << 28;

/// The norm claim meets only the node's secret randomness, so a dealer has one guess at it.
const ONLINE_BITS: f64 = 20.0;

/// The bits claim also meets randomness that a dealer can grind.
const OFFLINE_BITS: f64 = 102.0;

/// What is proven about every lane.
#[derive(Clone, Debug)]
pub(crate) struct Statement {
    lane_len: usize,
    scalars: usize,
    ranges: Vec<Range>,
    bits: usize,
    pub norm_claim: Repeated,
    pub bits_claim: Repeated,
}

/// A claim's proof, and how many independent ones are dealt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Repeated {
    pub squares: Squares,
    pub times: usize,
}

impl Statement {
    pub fn new(quorums: Quorums, element_bytes: usize, lane_len: usize, bound: u64, scalars: &[u32]) -> Self {
        let mut ranges = vec![Range::up_to(bound * bound)];
        ranges.extend(scalars.iter().map(|&most| Range::up_to(most.into())));
        let coarse_wires = if lane_len <= SHORT_LANE {
            ranges.extend(repeat_n(Range::within(bound), lane_len));
            0
        } else {
            ranges.extend(projection::ranges(element_bytes));
            ROWS
        };
        let bits = ranges.iter().map(Range::bits).sum();

        let repeated = |wires, security: f64| {
            let squares = Squares::new(wires);
            // Both moduli are within a hundredth of a bit of filling their words. The 2 is the joint randomness's.
            let each = 8.0 * element_bytes as f64 - 0.01 - (squares.degree() as f64 + 2.0).log2();
            Repeated { squares, times: ((security + quorums.chances_log2()) / each).ceil() as usize }
        };
        Self {
            lane_len,
            scalars: scalars.len(),
            ranges,
            bits,
            norm_claim: repeated(lane_len, ONLINE_BITS),
            bits_claim: repeated(bits + coarse_wires, OFFLINE_BITS),
        }
    }

    fn projected(&self) -> bool {
        self.lane_len > SHORT_LANE
    }

    /// The shape of every proof, in the order in which they are dealt and answered.
    pub fn proofs(&self) -> impl Iterator<Item = Squares> + use<> {
        [self.norm_claim, self.bits_claim].into_iter().flat_map(|claim| repeat_n(claim.squares, claim.times))
    }

    /// The values that a stage adds to a lane.
    pub fn len(&self, stage: Stage) -> usize {
        match stage {
            Stage::Values => self.lane_len + self.scalars,
            Stage::Bits => self.bits,
            Stage::Proofs => self.proofs().map(|squares| squares.proof_len()).sum(),
        }
    }

    pub fn answer_len(&self) -> usize {
        self.proofs().map(|squares| squares.answer_len()).sum()
    }

    /// What the wraparound check is about, for each row. It is computed from the values, and never dealt.
    fn checked<F: Field>(&self, rows: &[impl AsRef<[F]>], seed: Digest) -> Vec<Vec<F>> {
        let lanes: Vec<&[F]> = rows.iter().map(|row| &row.as_ref()[..self.lane_len]).collect();
        match self.projected() {
            true => matrix::project(&lanes, seed),
            false => lanes.iter().map(|lane| lane.to_vec()).collect(),
        }
    }

    /// Works out the bits of each lane, which its scalars follow, and tells whether every number was in its range.
    pub fn bits<F: Field>(&self, lanes: &[Vec<F>], projection: Digest) -> (Vec<Vec<F>>, bool) {
        let mut fits = true;
        let encode = |(values, checked): (&Vec<F>, Vec<F>)| {
            let (lane, scalars) = values.split_at(self.lane_len);
            let wraparound = if self.projected() { projection::split(&checked) } else { checked };
            let numbers = [&[dot(lane, lane)], scalars, &wraparound].concat();
            let mut bits = Vec::with_capacity(self.bits);
            for (range, number) in self.ranges.iter().zip(numbers) {
                fits &= range.encode(number, &mut bits);
            }
            bits
        };
        (lanes.iter().zip(self.checked(lanes, projection)).map(encode).collect(), fits)
    }

    /// The proofs of each lane. They depend on the wires alone, and not on the totals.
    pub fn prove<F: Field>(
        &self,
        lanes: &[Vec<F>],
        bits: &[Vec<F>],
        joint: &Joint,
        rng: &mut dyn CryptoRng,
    ) -> Vec<Vec<F>> {
        let coefficients = self.coefficients(joint);
        let provers = [self.norm_claim, self.bits_claim].map(|claim| claim.squares.prover());
        let prove = |(lane, bits): (&Vec<F>, &Vec<F>)| {
            let mut proofs = Vec::with_capacity(self.len(Stage::Proofs));
            provers[0].prove(&lane[..self.lane_len], self.norm_claim.times, rng, &mut proofs);
            let numbers = self.numbers(bits, F::ONE);
            for s in &coefficients {
                provers[1].prove(&s.wires(bits, &numbers), 1, rng, &mut proofs);
            }
            proofs
        };
        lanes.iter().zip(bits).map(prove).collect()
    }

    /// The answer for each row, which holds all three stages of a share or of a lane's mask. Every step is linear.
    ///
    /// `one` is the row's share of the constant 1: a holder has all of it, and a mask none.
    pub fn query<F: Field>(
        &self,
        rows: &[impl AsRef<[F]>],
        one: F,
        joint: &Joint,
        rng: &mut dyn Rng,
    ) -> Vec<Vec<F>> {
        let coefficients = self.coefficients(joint);
        let queries: Vec<_> = self.proofs().map(|squares| squares.query(squares.point::<F>(rng))).collect();
        let (norm_queries, bits_queries) = queries.split_at(self.norm_claim.times);
        let answer = |(row, checked): (&[F], Vec<F>)| {
            let (lane, rest) = row.split_at(self.lane_len);
            let (scalars, rest) = rest.split_at(self.scalars);
            let (bits, mut proofs) = rest.split_at(self.bits);
            let numbers = self.numbers(bits, one);
            let mut answer = Vec::with_capacity(self.answer_len());
            norm_queries.iter().for_each(|query| query.answer(lane, numbers.norm, &mut proofs, &mut answer));

            let actual = scalars.iter().chain(&checked);
            let differences: Vec<F> = actual.zip(&numbers.ranged).map(|(&a, &b)| a - b).collect();
            for (query, s) in bits_queries.iter().zip(&coefficients) {
                // Σ (s·b)² = Σ s²·b for every choice of s exactly when each b is 0 or 1.
                let wires = s.wires(bits, &numbers);
                let total = dot(&s.bits, &wires)
                    + s.coarse.squared() * numbers.coarse_norm
                    + dot(&s.equations, &differences);
                query.answer(&wires, total, &mut proofs, &mut answer);
            }
            answer
        };
        rows.iter().map(AsRef::as_ref).zip(self.checked(rows, joint.projection)).map(answer).collect()
    }

    /// Tells whether every proof of a lane holds, given its unmasked answer.
    pub fn decide<F: Field>(&self, mut answer: &[F]) -> bool {
        self.proofs().all(|squares| {
            let (this, rest) = answer.split_at(squares.answer_len());
            answer = rest;
            squares.decide(this)
        })
    }

    fn coefficients<F: Field>(&self, joint: &Joint) -> Vec<Coefficients<F>> {
        let mut stream = ChaCha20Rng::from_seed(joint.coefficients);
        let draw = |_| {
            let (bits, coarse) = (samples(&mut stream, self.bits), F::sample(&mut stream));
            let mut factors = factors(&bits);
            factors.extend(repeat_n(coarse.factor(), ROWS));
            let equations = samples(&mut stream, self.scalars + self.lane_len.min(ROWS));
            Coefficients { bits, coarse, equations, factors }
        };
        (0..self.bits_claim.times).map(draw).collect()
    }

    fn numbers<F: Field>(&self, mut bits: &[F], one: F) -> Numbers<F> {
        let decode = |range: &Range| {
            let (these, rest) = bits.split_at(range.bits());
            bits = rest;
            range.decode(these, one)
        };
        let mut ranged: Vec<F> = self.ranges.iter().map(decode).collect();
        let norm = ranged.remove(0);
        if !self.projected() {
            return Numbers { norm, ranged, coarse: Vec::new(), coarse_norm: F::ZERO };
        }
        let mut coarse = ranged.split_off(self.scalars);
        let fine = coarse.split_off(ROWS);
        ranged.extend(coarse.iter().zip(&fine).map(|(&coarse, &fine)| projection::join(coarse, fine)));
        Numbers { norm, ranged, coarse, coarse_norm: fine[ROWS] }
    }
}

/// What a lane's bits stand for, or a share of it.
struct Numbers<F> {
    norm: F,
    /// The scalars, then what the wraparound check is about.
    ranged: Vec<F>,
    /// The coarse parts of a projection.
    coarse: Vec<F>,
    coarse_norm: F,
}

/// The joint randomness of one proof of the bits claim.
struct Coefficients<F> {
    bits: Vec<F>,
    coarse: F,
    equations: Vec<F>,
    /// What each wire is multiplied by.
    factors: Vec<Factor<F>>,
}

impl<F: Field> Coefficients<F> {
    fn wires(&self, bits: &[F], numbers: &Numbers<F>) -> Vec<F> {
        let mut wires = [bits, &numbers.coarse].concat();
        scale(&mut wires, &self.factors);
        wires
    }
}

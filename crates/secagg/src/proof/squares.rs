//! The one circuit that is proven: some wires' squares add up to a total.
//!
//! This is the fully linear proof of Boneh and others, with one gadget that adds up squares. Its proofs and answers
//! are those of `prio`'s `Flp`, value for value, and the tests hold it to that.

use rand::{CryptoRng, Rng};

use super::transform::{HalfStep, lagrange, sums_of_squares};
use crate::field::Field;
use crate::vector::{add_combination, dot, samples};

/// The shape of a proof: the wires are cut into `arity` polynomials of `points` values, one of them a random seed.
///
/// Wire i is polynomial i mod `arity` at point 1 + i / `arity`, and the points are the roots of unity. A proof is the
/// seeds, then the sum of the polynomials' squares at all but the last of twice as many roots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Squares {
    pub arity: usize,
    pub points: usize,
}

impl Squares {
    /// Answers shrink as `points` grows and proofs grow with it, so it is near the root.
    pub fn new(wires: usize) -> Self {
        let points = 1 << (wires + wires / 4).isqrt().max(2).ilog2();
        Self { arity: wires.div_ceil(points - 1), points }
    }

    /// A false proof survives a query with a chance below this number divided by the size of the field.
    pub fn degree(&self) -> usize {
        2 * self.points
    }

    pub fn proof_len(&self) -> usize {
        self.arity + 2 * self.points - 1
    }

    pub fn answer_len(&self) -> usize {
        self.arity + 2
    }

    pub fn prover<F: Field>(self) -> Prover<F> {
        Prover { squares: self, half_step: HalfStep::new(self.points) }
    }

    /// Draws a query's point. The points that hold the wires themselves are drawn again: they would reveal them.
    pub fn point<F: Field>(&self, rng: &mut dyn Rng) -> F {
        loop {
            let point = F::sample(rng);
            if (0..self.points.ilog2()).fold(point, |power, _| power.squared()) != F::ONE {
                return point;
            }
        }
    }

    pub fn query<F: Field>(self, point: F) -> Query<F> {
        let mut sum_weights = lagrange(2 * self.points, point);
        // The sum's degree is below 2·points − 1, so Σ valueᵢ·rootⁱ = 0, which gives the value that a proof leaves out.
        let last = sum_weights.pop().expect("there are at least two points").factor();
        for (weight, root) in sum_weights.iter_mut().zip(F::root(2 * self.points).powers().skip(1)) {
            *weight = *weight - root.times(last);
        }
        Query { arity: self.arity, wire_weights: lagrange(self.points, point), sum_weights }
    }

    /// Whether a proof holds, given its unmasked answer.
    pub fn decide<F: Field>(&self, answer: &[F]) -> bool {
        let wires = &answer[1..=self.arity];
        answer[0] == F::ZERO && dot(wires, wires) == answer[self.arity + 1]
    }
}

/// Makes proofs of one shape.
pub(crate) struct Prover<F> {
    squares: Squares,
    half_step: HalfStep<F>,
}

impl<F: Field> Prover<F> {
    /// Appends independent proofs about some wires. The seeds are all that hides the wires in an answer, so they are
    /// drawn here, for each proof.
    pub fn prove(&self, wires: &[F], times: usize, rng: &mut dyn CryptoRng, proofs: &mut Vec<F>) {
        let seeds: Vec<Vec<F>> = (0..times).map(|_| samples(rng, self.squares.arity)).collect();
        for (seeds, sums) in seeds.iter().zip(sums_of_squares(&self.half_step, &seeds, wires)) {
            proofs.extend(seeds);
            proofs.extend(&sums[..sums.len() - 1]);
        }
    }
}

/// What evaluates a proof's polynomials at one point.
pub(crate) struct Query<F> {
    arity: usize,
    wire_weights: Vec<F>,
    sum_weights: Vec<F>,
}

impl<F: Field> Query<F> {
    /// Takes a proof from the front of `proofs`, and appends its answer: what the proof has for the wires' squares
    /// less their total, then each polynomial and the sum at the point. It is linear, so it works on packed shares.
    pub fn answer(&self, wires: &[F], total: F, proofs: &mut &[F], answers: &mut Vec<F>) {
        let (seeds, rest) = proofs.split_at(self.arity);
        let (sums, rest) = rest.split_at(self.sum_weights.len());
        *proofs = rest;
        answers.push(sums.iter().step_by(2).skip(1).copied().sum::<F>() - total);

        let start = answers.len();
        answers.resize(start + self.arity, F::ZERO);
        let rows = wires.chunks_exact(self.arity);
        let (full, last) = (1 + rows.len(), rows.remainder());
        let (weights, last_weight) = self.wire_weights.split_at(full);
        add_combination(&mut answers[start..], weights, [seeds].into_iter().chain(rows));
        add_combination(&mut answers[start..][..last.len()], last_weight, [last].into_iter());

        answers.push(dot(&self.sum_weights, sums));
    }
}

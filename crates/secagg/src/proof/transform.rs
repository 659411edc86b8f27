//! Polynomials as their values at the roots of unity: evaluating them, and adding up the squares of many.

use fearless_simd::{Level, dispatch};

use crate::field::{Factor, Field};
use crate::vector::{dot, dot_inlined, subtract};

/// Polynomials are transformed side by side, so that every step is a loop that SIMD can run.
const BATCH: usize = 32;

type Row<F> = [F; BATCH];

/// The weights that take a polynomial's values at the `points` roots of unity to its value at `x`.
///
/// Weight i is rootⁱ/points times the distances from `x` to the other roots, so `x` may itself be a root.
pub(super) fn lagrange<F: Field>(points: usize, x: F) -> Vec<F> {
    let roots: Vec<F> = F::root(points).powers().take(points).collect();
    let distances: Vec<_> = roots.iter().map(|&root| (x - root).factor()).collect();
    let mut weights = roots;
    let (mut before, mut after) = (reciprocal::<F>(points), F::ONE);
    for (first, last) in (0..points).zip((0..points).rev()) {
        weights[first] = weights[first].times(before.factor());
        weights[last] = weights[last].times(after.factor());
        (before, after) = (before.times(distances[first]), after.times(distances[last]));
    }
    weights
}

/// One over a power of two that divides p − 1.
fn reciprocal<F: Field>(order: usize) -> F {
    F::ZERO - F::unsigned((F::MODULUS - 1) / order as u64)
}

/// For each row of seeds, the sum of the polynomials' squares at the roots of twice the order. The polynomials
/// have the seeds at the first root, a row of `wires` at each of the next, and then zeros.
///
/// Only the first set is transformed. Another differs from it by d·L, where d is the difference of the seeds and L
/// is 1 at the first root and 0 at the rest, and Σ (f + d·L)² = Σ f² + L·(2 Σ f·d + L·Σ d²).
pub(super) fn sums_of_squares<F: Field>(
    half_step: &HalfStep<F>,
    seeds: &[Vec<F>],
    wires: &[F],
) -> Vec<Vec<F>> {
    let (first, points) = (&seeds[0], half_step.turns.len());
    let mut differences = seeds[1..].to_vec();
    differences.iter_mut().for_each(|difference| subtract(difference, first));
    // At each root and half way to the next.
    let mut sums = vec![[F::ZERO; 2]; points];
    let mut crossed = vec![vec![F::ZERO; points]; differences.len()];
    let mut rows = vec![[F::ZERO; BATCH]; points];
    for start in (0..first.len()).step_by(BATCH) {
        let mut sources = [&first[..]].into_iter().chain(wires.chunks(first.len()));
        rows.fill_with(|| batch(sources.next().unwrap_or_default(), start));
        dispatch!(Level::new(), _ => {
            for (sum, row) in sums.iter_mut().zip(&rows) {
                sum[0] = sum[0] + dot_inlined(row, row);
            }
            half_step.apply(&mut rows);
            for (sum, row) in sums.iter_mut().zip(&rows) {
                sum[1] = sum[1] + dot_inlined(row, row);
            }
            for (crossed, difference) in crossed.iter_mut().zip(&differences) {
                let difference = batch(difference, start);
                for (sum, row) in crossed.iter_mut().zip(&rows) {
                    *sum = *sum + dot_inlined(row, &difference);
                }
            }
        });
    }

    let mut all = vec![sums.as_flattened().to_vec()];
    if !differences.is_empty() {
        // By symmetry, L at root i + ½ is the weight of root −i at ½.
        let unit = lagrange(points, F::root(2 * points));
        for ((seeds, difference), crossed) in seeds[1..].iter().zip(&differences).zip(crossed) {
            let (mut sums, square) = (sums.clone(), dot(difference, difference));
            sums[0][0] = dot(seeds, seeds);
            for (i, (sum, crossed)) in sums.iter_mut().zip(crossed).enumerate() {
                let unit = unit[(points - i) % points];
                sum[1] = sum[1] + unit * (crossed + crossed + unit * square);
            }
            all.push(sums.into_flattened());
        }
    }
    all
}

/// The values from `start` on, and zeros where they run out.
#[inline(always)]
fn batch<F: Field>(values: &[F], start: usize) -> Row<F> {
    let values = values.get(start..).unwrap_or_default();
    values.first_chunk().copied().unwrap_or_else(|| {
        let mut row = [F::ZERO; BATCH];
        row[..values.len()].copy_from_slice(values);
        row
    })
}

/// Takes a polynomial's values at the roots of unity to its values half way between them.
pub(super) struct HalfStep<F> {
    /// For each level, the twiddle factors of its butterflies.
    forward: Vec<Vec<Factor<F>>>,
    backward: Vec<Vec<Factor<F>>>,
    /// What turns each coefficient by half a step, in bit-reversed order, with the inverse transform's division.
    turns: Vec<Factor<F>>,
}

impl<F: Field> HalfStep<F> {
    pub fn new(points: usize) -> Self {
        let levels = points.ilog2();
        let twiddles = |top: F| {
            let powers: Vec<_> = top.powers().take(points / 2).map(F::factor).collect();
            (0..levels).rev().map(|level| powers.iter().copied().step_by(1 << level).collect()).collect()
        };
        let turns = F::root(2 * points).powers().take(points);
        let turns: Vec<_> = turns.map(|turn| (turn * reciprocal(points)).factor()).collect();
        Self {
            forward: twiddles(F::root(points)),
            backward: twiddles(F::root(points).inverse()),
            turns: (0..points).map(|i| turns[i.reverse_bits() >> (usize::BITS - levels)]).collect(),
        }
    }

    #[inline(always)]
    fn apply(&self, rows: &mut [Row<F>]) {
        for twiddles in self.backward.iter().rev() {
            butterflies::<F, false>(rows, twiddles);
        }
        for (row, &turn) in rows.iter_mut().zip(&self.turns) {
            for value in row {
                *value = value.times(turn);
            }
        }
        for twiddles in &self.forward {
            butterflies::<F, true>(rows, twiddles);
        }
    }
}

#[inline(always)]
fn butterflies<F: Field, const FORWARD: bool>(rows: &mut [Row<F>], twiddles: &[Factor<F>]) {
    for block in rows.chunks_exact_mut(2 * twiddles.len()) {
        let (first, second) = block.split_at_mut(twiddles.len());
        // The first twiddle factor is 1.
        for (a, b) in first[0].iter_mut().zip(&mut second[0]) {
            (*a, *b) = (*a + *b, *a - *b);
        }
        for i in 1..twiddles.len() {
            for (a, b) in first[i].iter_mut().zip(&mut second[i]) {
                (*a, *b) = if FORWARD {
                    let turned = b.times(twiddles[i]);
                    (*a + turned, *a - turned)
                } else {
                    (*a + *b, (*a - *b).times(twiddles[i]))
                };
            }
        }
    }
}

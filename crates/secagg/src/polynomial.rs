//! Packed Shamir shares as Reed–Solomon words: interpolation, and finding the wrong ones.

use crate::field::Field;
use crate::vector::{combine, dot};

/// Where a holder's share lies on the polynomial.
pub(crate) fn holder_point<F: Field>(holder: usize) -> F {
    F::unsigned(holder as u64 + 1)
}

/// Where a lane's secret lies on the polynomial. No holder's point is among these.
pub(crate) fn lane_point<F: Field>(lane: usize) -> F {
    F::signed(-(lane as i64))
}

/// Lagrange interpolation from a fixed set of distinct points.
pub(crate) struct Basis<F> {
    points: Vec<F>,
    /// For each point, the inverse of the product of its distances to the others.
    scales: Vec<F>,
}

impl<F: Field> Basis<F> {
    pub fn new(points: impl IntoIterator<Item = F>) -> Self {
        let points: Vec<F> = points.into_iter().collect();
        let scales = (0..points.len()).map(|i| distances(&points, i, points[i]).inverse()).collect();
        Self { points, scales }
    }

    pub fn of_holders(holders: impl IntoIterator<Item = usize>) -> Self {
        Self::new(holders.into_iter().map(holder_point))
    }

    /// What each point's value is multiplied by, to evaluate the polynomial at `x`.
    pub fn weights(&self, x: F) -> Vec<F> {
        self.scales.iter().enumerate().map(|(i, &scale)| scale * distances(&self.points, i, x)).collect()
    }

    /// Evaluates at `x` one polynomial for each column, given a row of values for each point.
    pub fn evaluate(&self, x: F, rows: &[impl AsRef<[F]>]) -> Vec<F> {
        combine(&self.weights(x), rows)
    }
}

/// The product of the distances from `x` to all points but one.
fn distances<F: Field>(points: &[F], skipped: usize, x: F) -> F {
    let others = points.iter().enumerate().filter(|&(i, _)| i != skipped);
    others.fold(F::ONE, |product, (_, &point)| product * (x - point))
}

/// One holder's row of values.
pub(crate) type Claim<F> = (usize, Vec<F>);

/// The polynomials through some holders' rows, one for each column.
pub(crate) struct Curve<'a, F> {
    basis: Basis<F>,
    rows: Vec<&'a [F]>,
}

impl<'a, F: Field> Curve<'a, F> {
    pub fn through(claims: &'a [Claim<F>]) -> Self {
        let basis = Basis::of_holders(claims.iter().map(|claim| claim.0));
        Self { basis, rows: claims.iter().map(|claim| claim.1.as_slice()).collect() }
    }

    pub fn at(&self, x: F) -> Vec<F> {
        self.basis.evaluate(x, &self.rows)
    }

    /// The first column in which a claim is off the curve.
    pub fn departure(&self, (holder, row): &Claim<F>) -> Option<usize> {
        self.at(holder_point(*holder)).iter().zip(row).position(|(expected, claimed)| expected != claimed)
    }
}

/// Keeps the claims that lie on one curve of degree below `threshold`, provided that at least `needed` do.
///
/// It always succeeds when the wrong claims are at most half of those beyond `threshold`. Columns are decoded one
/// at a time: a liar could foresee, and cancel out of, a random combination of them.
pub(crate) fn decode<F: Field>(
    mut claims: Vec<Claim<F>>,
    threshold: usize,
    needed: usize,
) -> Option<Vec<Claim<F>>> {
    while claims.len() >= needed {
        let curve = Curve::through(&claims[..threshold]);
        let Some(column) = claims[threshold..].iter().find_map(|claim| curve.departure(claim)) else {
            return Some(claims);
        };
        let word: Vec<_> = claims.iter().map(|(holder, row)| (*holder, vec![row[column]])).collect();
        let mut right = correct(&word, threshold)?.into_iter();
        claims.retain(|_| right.next() == Some(true));
    }
    None
}

/// Berlekamp–Welch decoding of one column: which claims are on the nearest polynomial?
fn correct<F: Field>(word: &[Claim<F>], threshold: usize) -> Option<Vec<bool>> {
    let redundancy = word.len() - threshold;
    let radius = redundancy / 2;
    let Basis { points, scales } = Basis::<F>::of_holders(word.iter().map(|claim| claim.0));

    let mut syndromes = vec![F::ZERO; redundancy];
    for ((&x, &scale), claim) in points.iter().zip(&scales).zip(word) {
        for (syndrome, power) in syndromes.iter_mut().zip(x.powers()) {
            *syndrome = *syndrome + scale * claim.1[0] * power;
        }
    }
    // The locator is zero wherever a claim is wrong, and perhaps at some others.
    let locator = null_vector(syndromes.windows(radius + 1).map(<[F]>::to_vec).collect(), radius + 1)?;
    let trusted = |claim: &&Claim<F>| {
        let powers: Vec<F> = holder_point::<F>(claim.0).powers().take(radius + 1).collect();
        dot(&locator, &powers) != F::ZERO
    };
    let base: Vec<_> = word.iter().filter(trusted).take(threshold).cloned().collect();
    let curve = Curve::through(&base);
    let right: Vec<bool> = word.iter().map(|claim| curve.departure(claim).is_none()).collect();
    (right.iter().filter(|&&right| !right).count() <= radius).then_some(right)
}

/// A vector other than zero that is orthogonal to every row, by Gauss–Jordan elimination.
pub(crate) fn null_vector<F: Field>(mut rows: Vec<Vec<F>>, width: usize) -> Option<Vec<F>> {
    for column in 0..width {
        let Some(pivot) = (column..rows.len()).find(|&row| rows[row][column] != F::ZERO) else {
            let mut vector: Vec<F> = rows[..column].iter().map(|row| F::ZERO - row[column]).collect();
            vector.push(F::ONE);
            return Some(vector);
        };
        rows.swap(column, pivot);
        let unit = combine(&[rows[column][column].inverse()], &[&rows[column]]);
        for row in &mut rows {
            *row = combine(&[F::ONE, F::ZERO - row[column]], &[&*row, &unit]);
        }
        rows[column] = unit;
    }
    None
}

//! The wraparound check of a long lane: a random projection, which is short only if the lane's squared norm is
//! below the modulus. `docs/proof.md` derives the constants.

use super::range::Range;
use crate::field::Field;

/// The rows of the matrix. Each entry is −1, 0 or 1, with chances ¼, ½ and ¼.
pub(crate) const ROWS: usize = 192;

/// The longest lane whose projection is surely short enough, in the small field.
pub(crate) const SMALL_BOUND: u64 = 14_000;

/// The most that the squares of the coarse parts may add up to.
const COARSE_NORM: u64 = 3310 * 3310;

/// A projected value is dealt as `coarse · 2^shift + fine`, where 2^shift is about √p / 1024. The squares of the
/// coarse parts are too small to wrap around.
fn shift(element_bytes: usize) -> u32 {
    4 * element_bytes as u32 - 10
}

/// The ranges of the numbers that [`split`] returns.
pub(crate) fn ranges(element_bytes: usize) -> impl Iterator<Item = Range> {
    let parts = [[Range::signed(12); ROWS], [Range::signed(shift(element_bytes)); ROWS]];
    parts.into_iter().flatten().chain([Range::up_to(COARSE_NORM)])
}

/// The coarse parts, the fine parts, and the squared norm of the coarse parts.
pub(crate) fn split<F: Field>(projection: &[F]) -> Vec<F> {
    let shift = shift(F::BYTES);
    let nearest = |value: &F| F::signed((value.centred() + (1 << (shift - 1))) >> shift);
    let coarse: Vec<F> = projection.iter().map(nearest).collect();
    let fine = projection.iter().zip(&coarse).map(|(&value, &coarse)| value - join(coarse, F::ZERO));
    let norm = coarse.iter().map(|&coarse| coarse * coarse).sum();
    coarse.iter().copied().chain(fine).chain([norm]).collect()
}

pub(crate) fn join<F: Field>(coarse: F, fine: F) -> F {
    coarse * F::unsigned(1 << shift(F::BYTES)) + fine
}

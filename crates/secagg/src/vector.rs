//! Arithmetic on long rows of residues, written once for every SIMD instruction set.
//!
//! The loops here are plain, and shaped so that the compiler vectorises them. `dispatch!` compiles each for every
//! instruction set and picks one at run time. That reaches only inlined code, hence `#[inline(always)]`.

use bytemuck::{cast_slice, cast_slice_mut, try_cast_slice};
use fearless_simd::{Level, dispatch};
use rand::Rng;

use crate::field::{Factor, Field, Small};
use crate::limbs;

/// Few enough values that a chunk of each of a cohort's rows stays in the fastest cache.
pub(crate) const CHUNK: usize = 512;

/// Sees bytes as whole values, if each is below the modulus.
pub(crate) fn read<F: Field>(bytes: &[u8]) -> Option<&[F]> {
    try_cast_slice(bytes).ok().filter(|values| dispatch!(Level::new(), _ => all_valid(values)))
}

pub(crate) fn to_bytes<F: Field>(values: &[F]) -> Vec<u8> {
    cast_slice(values).to_vec()
}

#[inline(always)]
fn all_valid<F: Field>(values: &[F]) -> bool {
    values.iter().fold(true, |valid, value| valid & value.is_valid())
}

/// Overwrites values with what as many calls of [`Field::sample`] would give.
pub(crate) fn draw<F: Field>(values: &mut [F], rng: &mut dyn Rng) {
    for mut rest in values.chunks_mut(CHUNK) {
        while !rest.is_empty() {
            rng.fill_bytes(cast_slice_mut(rest));
            let kept = dispatch!(Level::new(), _ => close_gaps(rest));
            rest = &mut rest[kept..];
        }
    }
}

/// Moves the valid values to the front, and counts them. Nearly all are.
#[inline(always)]
fn close_gaps<F: Field>(values: &mut [F]) -> usize {
    const RUN: usize = 64;
    let mut len = values.len();
    if !all_valid(values) {
        for start in (0..len).step_by(RUN).rev() {
            let end = len.min(start + RUN);
            if !all_valid(&values[start..end]) {
                for index in (start..end).rev() {
                    if !values[index].is_valid() {
                        values.copy_within(index + 1..len, index);
                        len -= 1;
                    }
                }
            }
        }
    }
    len
}

pub(crate) fn samples<F: Field>(rng: &mut dyn Rng, count: usize) -> Vec<F> {
    let mut values = bytemuck::zeroed_vec(count);
    draw(&mut values, rng);
    values
}

/// Adds the next values of a stream, without holding them all.
pub(crate) fn add_stream<F: Field>(sums: &mut [F], rng: &mut dyn Rng) {
    let mut drawn = [F::ZERO; CHUNK];
    for sums in sums.chunks_mut(CHUNK) {
        draw(&mut drawn[..sums.len()], rng);
        add(sums, &drawn);
    }
}

pub(crate) fn add<F: Field>(sums: &mut [F], values: &[F]) {
    dispatch!(Level::new(), _ => update(sums, values, F::add));
}

pub(crate) fn subtract<F: Field>(sums: &mut [F], values: &[F]) {
    dispatch!(Level::new(), _ => update(sums, values, F::sub));
}

pub(crate) fn factors<F: Field>(values: &[F]) -> Vec<Factor<F>> {
    let mut factors = vec![F::ZERO.factor(); values.len()];
    dispatch!(Level::new(), _ => {
        for (factor, value) in factors.iter_mut().zip(values) {
            *factor = value.factor();
        }
    });
    factors
}

/// Multiplies each value by its own factor.
pub(crate) fn scale<F: Field>(values: &mut [F], factors: &[Factor<F>]) {
    dispatch!(Level::new(), _ => update(values, factors, F::times));
}

#[inline(always)]
fn update<F: Field, T: Copy>(values: &mut [F], others: &[T], step: impl Fn(F, T) -> F) {
    for (value, &other) in values.iter_mut().zip(others) {
        *value = step(*value, other);
    }
}

/// The inner product.
pub(crate) fn dot<F: Field>(a: &[F], b: &[F]) -> F {
    dispatch!(Level::new(), _ => dot_inlined(a, b))
}

#[inline(always)]
pub(crate) fn dot_inlined<F: Field>(a: &[F], b: &[F]) -> F {
    let (mut low, mut high) = Default::default();
    for (&a, &b) in a.iter().zip(b) {
        F::accumulate(&mut low, &mut high, a, b);
    }
    F::settle(low, high).raised()
}

/// The weighted sum of equally long rows.
pub(crate) fn combine<F: Field>(weights: &[F], rows: &[impl AsRef<[F]>]) -> Vec<F> {
    let mut sums = bytemuck::zeroed_vec(rows.first().map_or(0, |row| row.as_ref().len()));
    add_combination(&mut sums, weights, rows.iter().map(AsRef::as_ref));
    sums
}

/// Adds a weighted sum of rows, each at least as long as `sums`.
pub(crate) fn add_combination<'a, F: Field>(
    sums: &mut [F],
    weights: &[F],
    mut rows: impl Iterator<Item = &'a [F]>,
) {
    for weights in weights.chunks(limbs::MOST_ROWS) {
        let (mut terms, mut count) = ([(F::ZERO, &[][..]); limbs::MOST_ROWS], 0);
        for (&weight, row) in weights.iter().zip(&mut rows) {
            terms[count] = (weight, &row[..sums.len()]);
            count += 1;
        }
        add_terms(Level::new(), sums, &mut terms[..count]);
    }
}

/// SIMD has no use in the large field, nor at the end of a row.
pub(crate) fn add_terms<F: Field>(level: Level, sums: &mut [F], terms: &mut [(F, &[F])]) {
    let quick = if F::MODULUS == Small::MODULUS { sums.len() / limbs::STEP * limbs::STEP } else { 0 };
    if quick > 0 {
        let terms = terms.iter().map(|&(weight, row)| (Small::unsigned(weight.residue()), cast_slice(row)));
        limbs::add_terms(level, cast_slice_mut(&mut sums[..quick]), terms);
    }
    if quick < sums.len() {
        terms.iter_mut().for_each(|(weight, _)| *weight = weight.raised());
        for (column, sum) in sums.iter_mut().enumerate().skip(quick) {
            let (mut low, mut high) = Default::default();
            terms.iter().for_each(|(weight, row)| F::accumulate(&mut low, &mut high, *weight, row[column]));
            *sum = *sum + F::settle(low, high);
        }
    }
}

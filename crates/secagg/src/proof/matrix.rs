//! The product of a lane and the random matrix of the wraparound check, which is most of a holder's arithmetic.
//!
//! An entry of the matrix is the sum of two random bits, less one. So a row's product is the sum of two random
//! subsets of the lane, less the whole lane. For each group of four values, the sums of all 16 subsets are put in a
//! table, and each of their bytes in a vector of its own. One SIMD shuffle then looks up a byte for 16 or more
//! subsets at once, and bytes add up for a long time without a reduction.

use bytemuck::{cast_slice, cast_slice_mut};
use chacha8rand::ChaCha8Rand;
use fearless_simd::{Level, dispatch, prelude::*, u8x16};

use super::projection::ROWS;
use crate::Digest;
use crate::field::Field;

/// The groups in a block of the lane. Group g has its values g, g + GROUPS, g + 2·GROUPS and g + 3·GROUPS.
/// Two bytes from each of more would overflow 16 bits.
pub(crate) const GROUPS: usize = 128;

/// The rows of a band. For each group they take as many random bytes, which fill the widest vector. Each half of
/// a byte picks a subset: row i takes the low halves of bytes 2i and 2i + 1, and row 32 + i their high halves.
pub(crate) const BAND: usize = 64;

/// The bytes of a value that are looked up in one pass, with their sums in registers.
const PASS: usize = 4;

/// One byte of each of a group's subset sums.
type Table = [u8; 16];

/// What one lane has added up so far.
struct Sums<F> {
    /// For each byte of a value and each row. A lane has at most 2^24 groups.
    bytes: Vec<[u64; ROWS]>,
    whole: F,
}

/// Multiplies each of some equally long lanes by the matrix that `seed` expands to.
///
/// The matrix is public, and takes 48 bytes for each value of a lane, so ChaCha runs eight rounds here.
pub(crate) fn project<F: Field>(lanes: &[&[F]], seed: Digest) -> Vec<Vec<F>> {
    project_at(Level::new(), lanes, seed)
}

pub(crate) fn project_at<F: Field>(level: Level, lanes: &[&[F]], seed: Digest) -> Vec<Vec<F>> {
    let mut stream = ChaCha8Rand::new(&seed);
    let mut bands = vec![[[0; BAND]; GROUPS]; ROWS / BAND];
    let mut subsets = vec![[F::ZERO; GROUPS]; 16];
    let mut tables = vec![Table::default(); GROUPS * F::BYTES];
    let mut sums: Vec<_> =
        lanes.iter().map(|_| Sums { bytes: vec![[0; ROWS]; F::BYTES], whole: F::ZERO }).collect();
    for start in (0..lanes.first().map_or(0, |lane| lane.len())).step_by(4 * GROUPS) {
        stream.read_bytes(bands.as_flattened_mut().as_flattened_mut());
        for (lane, sums) in lanes.iter().zip(&mut sums) {
            dispatch!(level, simd => {
                sum_subsets(&lane[start..], &mut subsets);
                sums.whole = sums.whole + total(&subsets[15]);
                tabulate(simd, &subsets, &mut tables);
                look_up(simd, &bands, &tables, &mut sums.bytes);
            });
        }
    }
    let radix = F::unsigned(256).factor();
    let finish = |Sums { bytes, whole }: Sums<F>| {
        let row = |i: usize| bytes.iter().rfold(F::ZERO, |sum, rows| sum.times(radix) + F::unsigned(rows[i]));
        (0..ROWS).map(|i| row(i) - whole).collect()
    };
    sums.into_iter().map(finish).collect()
}

/// Fills row s with each group's sum over the values that the bits of s name. Past the lane's end they are zero.
#[inline(always)]
fn sum_subsets<F: Field>(values: &[F], subsets: &mut [[F; GROUPS]]) {
    let mut quarters = values.chunks(GROUPS);
    for size in [1, 2, 4, 8] {
        let (without, with) = subsets.split_at_mut(size);
        let (alone, with) = with.split_first_mut().expect("there are 16 subsets");
        let quarter = quarters.next().unwrap_or_default();
        alone[..quarter.len()].copy_from_slice(quarter);
        alone[quarter.len()..].fill(F::ZERO);
        for (with, without) in with.iter_mut().zip(&without[1..]) {
            for group in 0..GROUPS {
                with[group] = without[group] + alone[group];
            }
        }
    }
}

#[inline(always)]
fn total<F: Field>(values: &[F; GROUPS]) -> F {
    let (mut low, mut high) = Default::default();
    for &value in values {
        F::accumulate(&mut low, &mut high, value, F::ONE);
    }
    F::settle(low, high).raised()
}

/// Transposes the subsets' bytes, 16 by 16, which gives a table for each byte of each group.
#[inline(always)]
fn tabulate<S: Simd, F: Field>(simd: S, subsets: &[[F; GROUPS]], tables: &mut [Table]) {
    let pieces: &[Table] = cast_slice(subsets.as_flattened());
    let across = pieces.len() / 16;
    let mut halfway = [Table::default(); 16];
    for (column, tables) in cast_slice_mut::<_, [Table; 16]>(tables).iter_mut().enumerate() {
        riffle_twice(simd, &pieces[column..], across, &mut halfway);
        riffle_twice(simd, &halfway, 1, tables);
    }
}

/// Half of a transposition of 16 rows that lie `step` apart. The vectors have names, since an array of them is
/// not kept in registers.
#[inline(always)]
fn riffle_twice<S: Simd>(simd: S, rows: &[Table], step: usize, mixed: &mut [Table; 16]) {
    for (i, [w, x, y, z]) in mixed.as_chunks_mut().0.iter_mut().enumerate() {
        let a = u8x16::from_slice(simd, &rows[i * step]);
        let b = u8x16::from_slice(simd, &rows[(i + 4) * step]);
        let c = u8x16::from_slice(simd, &rows[(i + 8) * step]);
        let d = u8x16::from_slice(simd, &rows[(i + 12) * step]);
        let (a, b, c, d) = (a.zip_low(c), b.zip_low(d), a.zip_high(c), b.zip_high(d));
        a.zip_low(b).store_slice(w);
        a.zip_high(b).store_slice(x);
        c.zip_low(d).store_slice(y);
        c.zip_high(d).store_slice(z);
    }
}

/// Adds to each row the bytes of the subsets that it picks.
#[inline(always)]
fn look_up<S: Simd>(simd: S, bands: &[[[u8; BAND]; GROUPS]], tables: &[Table], sums: &mut [[u64; ROWS]]) {
    let (bytes, width) = (sums.len(), S::u8s::LEN);
    for (pass, sums) in sums.chunks_exact_mut(PASS).enumerate() {
        let mut found = [[0; ROWS]; PASS];
        for (index, band) in bands.iter().enumerate() {
            for offset in (0..BAND).step_by(width) {
                let mut rows = [[S::u16s::splat(simd, 0); 2]; PASS];
                for (picks, tables) in band.iter().zip(tables.chunks_exact(bytes)) {
                    let picks = S::u8s::from_slice(simd, &picks[offset..][..width]);
                    let high: S::u8s = (picks.bitcast::<S::u16s>() >> 4).bitcast();
                    let halves = [picks & 15, high & 15];
                    let tables = &tables[pass * PASS..][..PASS];
                    for byte in 0..PASS {
                        let table = S::u8s::block_splat(u8x16::load_array(simd, tables[byte]));
                        for half in 0..2 {
                            rows[byte][half] +=
                                table.swizzle_dyn_within_blocks(halves[half]).pairwise_widening_add();
                        }
                    }
                }
                for byte in 0..PASS {
                    let first = index * BAND + offset / 2;
                    rows[byte][0].store_slice(&mut found[byte][first..][..width / 2]);
                    rows[byte][1].store_slice(&mut found[byte][first + BAND / 2..][..width / 2]);
                }
            }
        }
        for (sum, &found) in sums.as_flattened_mut().iter_mut().zip(found.as_flattened()) {
            *sum += u64::from(found);
        }
    }
}

//! Weighted sums of rows in the small field, from products of 16-bit numbers.
//!
//! Those are the only wide products that are quick in every instruction set. A value is two halves, and a weight is
//! cut into three limbs, so that one instruction multiplies both halves by a limb and adds the two products up.

use bytemuck::cast_slice;
use fearless_simd::{Level, dispatch, prelude::*};

use crate::field::{Field, Small};

/// The most rows in one sum. Each adds up to 2 · 2^15 · 2^10 to a sum of 31 bits and a sign.
pub(crate) const MOST_ROWS: usize = 27;

/// Rows are taken in multiples of this, which is two of the widest vectors.
pub(crate) const STEP: usize = 32;

/// The values whose sums are kept until they are reduced together.
const TILE: usize = 8 * STEP;

/// Flipping these bits takes 2^15 from each half of a value, which makes the halves signed.
const SIGNS: u32 = 0x8000_8000;

/// Limbs from −2^10 to 2^10, which weigh 1, 2^11 and 2^22.
#[inline(always)]
fn limbs(value: Small) -> [i32; 3] {
    let biased = value.centred() + (1 << 10) + (1 << 21);
    [(biased & 0x7ff) - (1 << 10), (biased >> 11 & 0x7ff) - (1 << 10), biased >> 22].map(|limb| limb as i32)
}

/// Adds a weighted sum of rows that are as long as `sums`.
pub(crate) fn add_terms<'a>(
    level: Level,
    sums: &mut [Small],
    terms: impl Iterator<Item = (Small, &'a [Small])>,
) {
    let (mut rows, mut count) = ([([0; 3], &[][..]); MOST_ROWS], 0);
    let mut all_weights = Small::ZERO;
    for (weight, row) in terms {
        // The reduction divides by 2^32.
        let low = weight.times(Small::unsigned(1 << 32).factor());
        let high = weight.times(Small::unsigned(1 << 48).factor());
        let (lows, highs) = (limbs(low), limbs(high));
        rows[count] = ([0, 1, 2].map(|i| lows[i] & 0xffff | highs[i] << 16), cast_slice(row));
        (count, all_weights) = (count + 1, all_weights + low);
    }
    // Each sum starts at 2^31, so that it stays positive. The rest of the start makes up for that and for the signs.
    let raised = Small::unsigned((1 << 31) + (1 << 42) + (1 << 53));
    let start = limbs(all_weights * Small::unsigned(SIGNS.into()) - raised).map(|limb| limb ^ i32::MIN);
    add_rows(level, sums, &rows[..count], start);
}

fn add_rows(level: Level, sums: &mut [Small], rows: &[([i32; 3], &[u8])], start: [i32; 3]) {
    let mut limb_sums = [[0; TILE]; 3];
    for (index, sums) in sums.chunks_mut(TILE).enumerate() {
        dispatch!(level, simd => {
            multiply(simd, &mut limb_sums, rows, start, index * TILE, sums.len());
            let [a, b, c] = &limb_sums;
            for (((sum, &a), &b), &c) in sums.iter_mut().zip(a).zip(b).zip(c) {
                *sum = *sum + reduce(a as u32, b as u32, c as u32);
            }
        });
    }
}

#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    limb_sums: &mut [[i32; TILE]; 3],
    rows: &[([i32; 3], &[u8])],
    start: [i32; 3],
    first: usize,
    len: usize,
) {
    let width = S::i32s::LEN;
    let signs: S::u8s = S::u32s::splat(simd, SIGNS).bitcast();
    for offset in (0..len).step_by(2 * width) {
        let mut sums = [[S::i32s::splat(simd, 0); 2]; 3];
        for (limbs, row) in rows {
            let (left, right) = row[4 * (first + offset)..][..8 * width].split_at(4 * width);
            let left: S::i16s = (S::u8s::from_slice(simd, left) ^ signs).bitcast();
            let right: S::i16s = (S::u8s::from_slice(simd, right) ^ signs).bitcast();
            for i in 0..3 {
                let limb: S::i16s = S::i32s::splat(simd, limbs[i]).bitcast();
                sums[i][0] += left.pairwise_dot_product(limb);
                sums[i][1] += right.pairwise_dot_product(limb);
            }
        }
        for i in 0..3 {
            (sums[i][0] + start[i]).store_slice(&mut limb_sums[i][offset..][..width]);
            (sums[i][1] + start[i]).store_slice(&mut limb_sums[i][offset + width..][..width]);
        }
    }
}

/// (a + 2^11·b + 2^22·c) / 2^32, with no number wider than a word.
#[inline(always)]
fn reduce(a: u32, b: u32, c: u32) -> Small {
    let low = a.wrapping_add(b << 11).wrapping_add(c << 22);
    // The high word, by carrying upward 11 bits at a time.
    let middle = (a >> 11).wrapping_add(b & 0x7ff) >> 11;
    let high = (middle.wrapping_add(b >> 11).wrapping_add(c & 0x3ff) >> 10).wrapping_add(c >> 10);
    Small::divide_words(low, high)
}

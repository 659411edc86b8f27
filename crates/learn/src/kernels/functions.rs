//! Elementary functions of whole vectors, to within a few units in the last place. NaN stays NaN.
//!
//! Each brings its argument near zero, and sums a short Taylor series there.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;

/// The bits of a number's fraction.
const FRACTION: u32 = f32::MANTISSA_DIGITS - 1;

/// The coefficients start with the constant term.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[i]);
    }
    sum
}

/// `x`, or the nearer of ±`limit`.
#[inline(always)]
pub fn within<S: Simd>(simd: S, x: S::f32s, limit: f32) -> S::f32s {
    x.abs().simd_gt(limit).select(S::f32s::splat(simd, limit).copysign(x), x)
}

/// eˣ as a power of two, and the share of that power which is left to add. For x within ±87.
#[inline(always)]
fn split_exp<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    /// Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent.
    const SHIFT: f32 = (3 << (FRACTION - 1)) as f32 + 127.0;
    /// ln 2 in two parts. The first is so short that its multiples are exact.
    const HIGH: f32 = 2839.0 / 4096.0;
    const LOW: f32 = (std::f64::consts::LN_2 - HIGH as f64) as f32;
    const SERIES: [f32; 7] = [1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];
    let shifted = x.mul_add(LOG2_E, SHIFT);
    let whole = shifted - SHIFT;
    let rest = whole.mul_add(-LOW, whole.mul_add(-HIGH, x));
    (S::f32s::from_bits(shifted.to_bits() << FRACTION), rest * polynomial(simd, rest, SERIES))
}

/// For x within ±87.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let (power, share) = split_exp(simd, x);
    power.mul_add(share, power)
}

#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // From e²ˣ − 1, so that a small x keeps its digits.
    let (power, share) = split_exp(simd, within(simd, x, 10.0) * 2.0);
    let less_one = power.mul_add(share, power - 1.0);
    less_one / (less_one + 2.0)
}

/// For a positive, normal x.
#[inline(always)]
pub fn ln<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // The power of two that leaves a factor from √½ to √2, whose logarithm is twice an inverse hyperbolic tangent.
    let power = (x.to_bits() - FRAC_1_SQRT_2.to_bits()).bitcast::<S::i32s>() >> FRACTION;
    let factor = S::f32s::from_bits(x.to_bits() - (power << FRACTION).bitcast::<S::u32s>());
    let ratio = (factor - 1.0) / (factor + 1.0);
    let series = polynomial(simd, ratio * ratio, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    power.to_float::<S::f32s>().mul_add(LN_2, ratio * series)
}

/// For x within ±π/2.
#[inline(always)]
pub fn sin_cos<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    // Of half the angle, where the series are short.
    const SIN: [f32; 5] = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0];
    const COS: [f32; 5] = [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0];
    let half = x * 0.5;
    let (sin, cos) = (half * polynomial(simd, half * half, SIN), polynomial(simd, half * half, COS));
    (sin * cos * 2.0, (cos - sin) * (cos + sin))
}

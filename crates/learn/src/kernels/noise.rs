//! Gaussian noise, a vector at a time, by the method of Box and Muller.
//!
//! Two values take 64 random bits: 31 for a radius, one for its sign, and 32 for an angle within half a turn.

use std::f32::consts::{LN_2, PI};

use fearless_simd::{Level, dispatch, prelude::*};
use rand::{Rng, RngExt};
use rand_distr::Exp1;

use super::{
    functions::{ln, sin_cos},
    load, store,
};

/// The pairs that are drawn at a time.
const PAIRS: usize = 128;
/// Half the squared radius is exponential. Past this, which one draw in 2,048 is, 31 bits would leave gaps and then end,
/// and privacy rests on the tails. An exponential forgets how far it has come, so the rest is drawn afresh.
const TAIL: f32 = 11.0 * LN_2;

/// Adds independent noise of this standard deviation to each value.
pub fn add_noise(level: Level, values: &mut [f32], deviation: f32, rng: &mut dyn Rng) {
    let (mut bits, mut noise) = ([0; 8 * PAIRS], [0.0; 2 * PAIRS]);
    dispatch!(level, simd => for values in values.chunks_mut(noise.len()) {
        rng.fill_bytes(&mut bits);
        draw(simd, &bits, rng, &mut noise);
        values.iter_mut().zip(&noise).for_each(|(value, noise)| *value += deviation * noise);
    });
}

#[inline(always)]
fn draw<S: Simd>(simd: S, bits: &[u8; 8 * PAIRS], rng: &mut dyn Rng, noise: &mut [f32; 2 * PAIRS]) {
    const STEP: f32 = 1.0 / (1u64 << 32) as f32;
    let mut far = S::mask32s::splat(simd, false);
    for at in (0..PAIRS).step_by(S::f32s::LEN) {
        let whole = (words(simd, bits, at) >> 1).bitcast::<S::i32s>().to_float::<S::f32s>();
        let exponential = ln(simd, whole.mul_add(2.0 * STEP, STEP)).abs();
        far |= exponential.simd_gt(TAIL);
        store::<S>(exponential, noise, at);
    }
    if far.any_true() {
        redraw_tails(&mut noise[..PAIRS], rng);
    }
    for at in (0..PAIRS).step_by(S::f32s::LEN) {
        let sign = S::f32s::from_bits(words(simd, bits, at) << 31);
        let radius = (load(simd, noise, at) * 2.0).sqrt().copysign(sign);
        let angle = words(simd, bits, PAIRS + at).bitcast::<S::i32s>().to_float::<S::f32s>() * (PI * STEP);
        let (sin, cos) = sin_cos(simd, angle);
        store::<S>(radius * sin, noise, at);
        store::<S>(radius * cos, noise, PAIRS + at);
    }
}

#[inline(always)]
fn words<S: Simd>(simd: S, bytes: &[u8], at: usize) -> S::u32s {
    S::u8s::from_slice(simd, &bytes[4 * at..][..S::u8s::LEN]).bitcast()
}

#[cold]
fn redraw_tails(exponentials: &mut [f32], rng: &mut dyn Rng) {
    for exponential in exponentials.iter_mut().filter(|exponential| **exponential > TAIL) {
        *exponential = TAIL + rng.sample::<f64, _>(Exp1) as f32;
    }
}

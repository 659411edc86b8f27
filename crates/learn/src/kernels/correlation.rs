//! The gradient of a convolution's parameters: the product of its errors with its input, transposed.
//!
//! Both run along the examples, so here the register tile multiplies vectors by vectors. A lane of a sum can then be kept
//! to one example, which gives per-example gradients a tile at a time, without ever storing them.

use fearless_simd::{Level, dispatch, prelude::*};

use super::{Sink, Table, add_outer, load};

pub struct Correlation<'a> {
    pub level: Level,
    /// The gradient of the output.
    pub errors: &'a [f32],
    /// The output's filters, height and width.
    pub shape: [usize; 3],
    pub input: &'a [f32],
    /// The features of the input between one row of the output and the next.
    pub row_step: usize,
    pub taps: Table<'a>,
}

impl Correlation<'_> {
    /// Gives the sink the gradient of every weight and bias.
    pub fn pour(&self, mut sink: Sink) {
        dispatch!(self.level, simd => self.choose_tile(simd, &mut sink));
    }

    /// Tiles have more taps than filters, because neighbouring taps read nearly the same values, which stay in the cache.
    #[inline(always)]
    fn choose_tile<S: Simd>(&self, simd: S, sink: &mut Sink) {
        if const { S::f32s::LEN >= 16 } {
            match self.shape[0] % 4 {
                0 => self.tiles::<S, 4, 5>(simd, sink),
                _ => self.tiles::<S, 3, 5>(simd, sink),
            }
        } else if const { S::f32s::LEN >= 8 } {
            self.tiles::<S, 2, 5>(simd, sink);
        } else {
            self.tiles::<S, 2, 4>(simd, sink);
        }
    }

    /// Works out `M` filters by `N` taps at a time. A short last tile repeats a filter or a tap, and drops those sums.
    #[inline(always)]
    fn tiles<S: Simd, const M: usize, const N: usize>(&self, simd: S, sink: &mut Sink) {
        let ([filters, height, width], Table { features, lanes }) = (self.shape, self.taps);
        // A total takes every vector in turn. Otherwise each sweep keeps to one vector's worth of examples.
        let step = if sink.mixes() { S::f32s::LEN } else { lanes };
        let (zero, row, plane) = (S::f32s::splat(simd, 0.0), width * lanes, height * width * lanes);
        let span = (height - 1) * self.row_step * lanes + row;
        for first in (0..filters).step_by(M) {
            let errors: [_; M] =
                std::array::from_fn(|i| &self.errors[(first + i).min(filters - 1) * plane..][..plane]);
            for (index, taps) in features.chunks(N).enumerate() {
                let seen: [_; N] =
                    std::array::from_fn(|j| &self.input[taps[j.min(taps.len() - 1)] * lanes..][..span]);
                for lane in (0..step).step_by(S::f32s::LEN) {
                    let mut sums = [[zero; N]; M];
                    for y in 0..height {
                        let (a, b) = (cut(errors, y * row, row), cut(seen, y * self.row_step * lanes, row));
                        let mut at = lane;
                        while at < row && row - at >= S::f32s::LEN {
                            add_outer::<S, M, N>(&mut sums, load_each(simd, a, at), load_each(simd, b, at));
                            at += step;
                        }
                    }
                    // A copy, so that the sums themselves need no place in memory.
                    let done = sums;
                    for (filter, sums) in (first..filters).zip(&done) {
                        sink.take(simd, filter * features.len() + index * N, lane, &sums[..taps.len()]);
                    }
                }
            }
            for lane in (0..step).step_by(S::f32s::LEN) {
                let mut sums = [zero; M];
                for at in (lane..plane).step_by(step) {
                    for (sum, error) in sums.iter_mut().zip(load_each(simd, errors, at)) {
                        *sum += error;
                    }
                }
                let done = sums;
                sink.take(simd, filters * features.len() + first, lane, &done[..M.min(filters - first)]);
            }
        }
    }
}

#[inline(always)]
fn cut<const N: usize>(mut planes: [&[f32]; N], start: usize, len: usize) -> [&[f32]; N] {
    for plane in &mut planes {
        *plane = &plane[start..][..len];
    }
    planes
}

#[inline(always)]
fn load_each<S: Simd, const N: usize>(simd: S, rows: [&[f32]; N], at: usize) -> [S::f32s; N] {
    let mut vectors = [S::f32s::splat(simd, 0.0); N];
    for i in 0..N {
        vectors[i] = load(simd, &rows[i][at..], 0);
    }
    vectors
}

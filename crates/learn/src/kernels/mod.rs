//! The inner loops, written once for every SIMD instruction set.
//!
//! `dispatch!` compiles a call for each instruction set and picks one at run time. That reaches only code which is
//! inlined into the call, hence `#[inline(always)]` on everything that touches a vector.

mod correlation;
pub mod functions;
mod noise;
mod product;
mod sink;
mod transpose;

pub use correlation::Correlation;
use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::ArrayView2;
pub use noise::add_noise;
pub use product::{Onto, Rows, Starts, Table, multiply};
pub use sink::{Sink, add_squares};
pub use transpose::transpose;

/// The most examples in the network at once, and a multiple of every [`tile_width`].
pub const MAX_LANES: usize = 32;

/// The columns in one tile of a product. The lanes in use are always a multiple of it.
pub fn tile_width(level: Level) -> usize {
    dispatch!(level, simd => product::width(simd))
}

/// Sees a slice as a row-major matrix.
pub fn matrix(values: &[f32], columns: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((values.len() / columns, columns), values)
        .expect("the shape fits within the slice")
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

#[inline(always)]
pub fn store<S: Simd>(vector: S::f32s, values: &mut [f32], at: usize) {
    vector.store_slice(&mut values[at..at + S::f32s::LEN]);
}

pub fn add(level: Level, to: &mut [f32], values: &[f32]) {
    dispatch!(level, _ => for (to, value) in to.iter_mut().zip(values) {
        *to += value;
    });
}

/// The heart of every product: adds an outer product to a tile of sums that lives in registers.
#[inline(always)]
fn add_outer<S: Simd, const M: usize, const N: usize>(
    sums: &mut [[S::f32s; N]; M],
    a: [S::f32s; M],
    b: [S::f32s; N],
) {
    for i in 0..M {
        for j in 0..N {
            sums[i][j] = a[i].mul_add(b[j], sums[i][j]);
        }
    }
}

/// Zeros that start on a cache line, since a vector that straddles two lines costs two loads.
pub struct Buffer {
    values: Vec<f32>,
    start: usize,
}

impl Buffer {
    pub fn new(len: usize) -> Self {
        const LINE: usize = 64;
        let mut values = vec![0.0; len + LINE / size_of::<f32>()];
        let start = values.as_ptr().addr().wrapping_neg() % LINE / size_of::<f32>();
        values.truncate(start + len);
        Self { values, start }
    }
}

impl std::ops::Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values[self.start..]
    }
}

impl std::ops::DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..]
    }
}

//! What becomes of the examples' gradients of a parameter, which a layer works out a vector at a time and never stores.

use fearless_simd::prelude::*;

use super::load;

pub enum Sink<'a> {
    /// Adds their sum to the parameter's gradient, each times its lane's factor if there are any.
    Gradient(&'a mut [f32], Option<&'a [f32]>),
    /// Adds each one's square to its lane.
    Norms(&'a mut [f64]),
}

impl Sink<'_> {
    /// Whether examples may be summed before they come here.
    pub fn mixes(&self) -> bool {
        matches!(self, Self::Gradient(_, None))
    }

    /// Takes a vector for each parameter from `first` on, with the lanes from `lane` on.
    #[inline(always)]
    pub fn take<S: Simd>(&mut self, simd: S, first: usize, lane: usize, vectors: &[S::f32s]) {
        match self {
            Self::Gradient(gradient, factors) => {
                let factors = match factors {
                    Some(factors) => load(simd, factors, lane),
                    None => S::f32s::splat(simd, 1.0),
                };
                for (sum, &vector) in gradient[first..].iter_mut().zip(vectors) {
                    *sum += (vector * factors).reduce_sum();
                }
            }
            Self::Norms(norms) => add_squares(simd, &mut norms[lane..], vectors.iter().copied()),
        }
    }
}

/// Adds each value's square to its lane, in double precision: a tiny error must not round to zero and hide a huge input.
#[inline(always)]
pub fn add_squares<S: Simd>(simd: S, norms: &mut [f64], vectors: impl Iterator<Item = S::f32s>) {
    let (low, high) = norms[..S::f32s::LEN].split_at_mut(S::f64s::LEN);
    let mut sums = (S::f64s::from_slice(simd, low), S::f64s::from_slice(simd, high));
    for vector in vectors {
        let wide = vector.widen();
        sums = (wide.0.mul_add(wide.0, sums.0), wide.1.mul_add(wide.1, sums.1));
    }
    sums.0.store_slice(low);
    sums.1.store_slice(high);
}

//! The functions that act on each value alone.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use fearless_simd::{dispatch, prelude::*};

use super::{Forward, Operator, Pass, Portable, Shape};
use crate::{
    files::{Attribute, Graph},
    kernels::{
        functions::{exp, polynomial, tanh, within},
        load, store,
    },
};

#[derive(Clone, Copy, Debug)]
pub enum Curve {
    Relu,
    LeakyRelu(f32),
    Tanh,
    Sigmoid,
    Gelu,
    Silu,
}

#[derive(Debug)]
pub struct Activation {
    shape: Shape,
    curve: Curve,
}

impl Activation {
    pub fn new(shape: Shape, curve: Curve) -> Result<Self, String> {
        match curve {
            Curve::LeakyRelu(slope) if !(0.0..=1.0).contains(&slope) => {
                Err("slope must be from 0 to 1".into())
            }
            _ => Ok(Self { shape, curve }),
        }
    }

    /// Comparisons are written so that NaN stays NaN, and a broken model shows.
    #[inline(always)]
    fn values<S: Simd>(&self, simd: S, input: &[f32], output: &mut [f32]) {
        macro_rules! each {
            (|$x:ident| $value:expr) => {
                for (to, from) in output.chunks_exact_mut(S::f32s::LEN).zip(input.chunks_exact(S::f32s::LEN))
                {
                    let $x = load(simd, from, 0);
                    store::<S>($value, to, 0);
                }
            };
        }
        let zero = S::f32s::splat(simd, 0.0);
        match self.curve {
            Curve::Relu => each!(|x| x.simd_lt(zero).select(zero, x)),
            Curve::LeakyRelu(slope) => each!(|x| x.simd_lt(zero).select(x * slope, x)),
            Curve::Tanh => each!(|x| tanh(simd, x)),
            Curve::Sigmoid => each!(|x| sigmoid(simd, x)),
            Curve::Gelu => each!(|x| x * normal(simd, x).0),
            Curve::Silu => each!(|x| x * sigmoid(simd, x)),
        }
    }

    #[inline(always)]
    fn slopes<S: Simd>(&self, simd: S, pass: Pass, input_gradient: &mut [f32]) {
        macro_rules! each {
            ($from:ident, |$x:ident, $error:ident| $value:expr) => {{
                let pairs = pass
                    .$from
                    .chunks_exact(S::f32s::LEN)
                    .zip(pass.output_gradient.chunks_exact(S::f32s::LEN));
                for (to, (from, error)) in input_gradient.chunks_exact_mut(S::f32s::LEN).zip(pairs) {
                    let ($x, $error) = (load(simd, from, 0), load(simd, error, 0));
                    store::<S>($value, to, 0);
                }
            }};
        }
        let (zero, one) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0));
        match self.curve {
            Curve::Relu => each!(output, |y, error| y.simd_le(zero).select(zero, error)),
            Curve::LeakyRelu(slope) => each!(input, |x, error| x.simd_le(zero).select(error * slope, error)),
            Curve::Tanh => each!(output, |y, error| error * (one - y * y)),
            Curve::Sigmoid => each!(output, |y, error| error * y * (one - y)),
            Curve::Gelu => each!(input, |x, error| {
                let (share, density) = normal(simd, x);
                error * x.mul_add(density, share)
            }),
            Curve::Silu => each!(input, |x, error| {
                let gate = sigmoid(simd, x);
                error * gate * x.mul_add(one - gate, one)
            }),
        }
    }
}

/// Zero where the result would be under 1e-13, since products of such numbers are subnormal and slow.
#[inline(always)]
fn sigmoid<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    const LIMIT: f32 = 30.0;
    let value = S::f32s::splat(simd, 1.0) / (exp(simd, -within(simd, x, LIMIT)) + 1.0);
    x.simd_lt(-LIMIT).select(S::f32s::splat(simd, 0.0), value)
}

/// The share of the standard normal distribution below `x`, and its density there.
///
/// The share is by formula 26.2.17 of Abramowitz and Stegun, whose own error is under 7.5e-8.
#[inline(always)]
fn normal<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    const LIMIT: f32 = 8.0;
    const SERIES: [f32; 5] = [0.319_381_53, -0.356_563_78, 1.781_477_9, -1.821_255_9, 1.330_274_5];
    let (zero, one) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0));
    let far = x.abs().simd_gt(LIMIT);
    let distance = far.select(zero, x.abs());
    let density = exp(simd, distance * distance * -0.5) * (0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI);
    let (density, nearness) = (far.select(zero, density), one / distance.mul_add(0.231_641_9, one));
    let tail = density * nearness * polynomial(simd, nearness, SERIES);
    (x.simd_lt(zero).select(tail, one - tail), density)
}

impl Operator for Activation {
    fn output(&self) -> Shape {
        self.shape
    }

    fn forward(&self, pass: Forward, _parameters: &[f32]) {
        dispatch!(pass.level, simd => self.values(simd, pass.input, pass.output));
    }

    fn backward(&self, pass: Pass, _parameters: &[f32], input_gradient: &mut [f32]) {
        dispatch!(pass.level, simd => self.slopes(simd, pass, input_gradient));
    }
}

impl Portable for Activation {
    fn pytorch(&self) -> String {
        match self.curve {
            Curve::Relu => "nn.ReLU()".into(),
            Curve::LeakyRelu(slope) => format!("nn.LeakyReLU({slope:?})"),
            Curve::Tanh => "nn.Tanh()".into(),
            Curve::Sigmoid => "nn.Sigmoid()".into(),
            Curve::Gelu => "nn.GELU()".into(),
            Curve::Silu => "nn.SiLU()".into(),
        }
    }

    fn onnx(&self, graph: &mut Graph, inputs: &[&str]) -> String {
        let gate = match self.curve {
            Curve::Relu => return graph.node("Relu", inputs, &[]),
            Curve::LeakyRelu(slope) => {
                return graph.node("LeakyRelu", inputs, &[("alpha", Attribute::Float(slope))]);
            }
            Curve::Tanh => return graph.node("Tanh", inputs, &[]),
            Curve::Sigmoid => return graph.node("Sigmoid", inputs, &[]),
            Curve::Silu => graph.node("Sigmoid", inputs, &[]),
            // This operator set has no `Gelu`.
            Curve::Gelu => {
                let scaled = graph.with("Mul", inputs[0], &[FRAC_1_SQRT_2]);
                let erf = graph.node("Erf", &[&scaled], &[]);
                let twice = graph.with("Add", &erf, &[1f32]);
                graph.with("Mul", &twice, &[0.5f32])
            }
        };
        graph.node("Mul", &[inputs[0], &gate], &[])
    }
}

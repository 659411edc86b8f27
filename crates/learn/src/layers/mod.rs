//! The layers at work. A new kind is a variant of [`Layer`](crate::Layer), a type here that implements [`Operator`],
//! and a line in the builder that joins the two.

mod activation;
mod conv;
mod dense;
mod dropout;
mod embedding_bag;
mod norm;
mod pool;
mod residual;
mod spread;

use std::fmt;

use fearless_simd::{Level, dispatch, prelude::*};
use ndarray::ArrayView2;
use rand::{Rng, RngExt};

pub use self::{
    activation::{Activation, Curve},
    conv::Conv,
    dense::Dense,
    dropout::Dropout,
    embedding_bag::{EmbeddingBag, token},
    norm::Norm,
    pool::{AvgPool, MaxPool},
    residual::Junction,
};
use crate::{
    files::Graph,
    kernels::{MAX_LANES, add_squares, load},
};

/// A layer fitted to its input. Activations and their gradients are row-major: features × lanes.
///
/// Making one allocates nothing that grows with the layer's settings, and its sizes saturate in place of overflowing.
pub(crate) trait Operator: fmt::Debug + Send + Sync {
    fn output(&self) -> Shape;

    /// The shape of the weights, or nothing. The biases follow them in the parameters.
    fn weight_shape(&self) -> &[usize] {
        &[]
    }

    /// The shape of the biases, or nothing.
    fn bias_shape(&self) -> &[usize] {
        self.weight_shape().get(..1).unwrap_or_default()
    }

    /// The multiplications of one example's forward pass, or the like.
    fn products(&self) -> usize {
        self.output().len()
    }

    /// The values that the layer keeps for each lane between the forward and the backward pass.
    fn memo(&self) -> usize {
        0
    }

    /// The values of scratch space that the layer needs for each lane.
    fn scratch(&self) -> usize {
        0
    }

    /// Sets the first weights. By default they are uniform, with a variance of `gain` / 3 over the fan-in.
    fn initialise(&self, weights: &mut [f32], gain: f32, rng: &mut dyn Rng) {
        let bound = (gain / product(&self.weight_shape()[1..]) as f32).sqrt();
        weights.fill_with(|| rng.random_range(-bound..bound));
    }

    /// Draws what a forward pass in training needs.
    fn randomise(&self, _rng: &mut dyn Rng, _memo: &mut [f32]) {}

    fn forward(&self, pass: Forward, parameters: &[f32]);

    /// Overwrites `input_gradient`.
    fn backward(&self, pass: Pass, parameters: &[f32], input_gradient: &mut [f32]);

    /// Adds every example's gradient of the parameters to `gradient`, each times its factor if there are any.
    fn add_gradient(
        &self,
        _pass: Pass,
        _factors: Option<&[f32]>,
        _scratch: &mut [f32],
        _gradient: &mut [f32],
    ) {
    }

    /// Adds the squared norm of each example's gradient of the parameters to its lane in `norms`.
    fn add_squared_norms(&self, _pass: Pass, _scratch: &mut [f32], _norms: &mut [f64]) {}
}

/// An operator that other tools know as one module.
pub(crate) trait Portable: Operator {
    /// The same layer in Python.
    fn pytorch(&self) -> String;

    /// Adds the layer to an ONNX graph, and returns its output. `inputs` are its input, weights and biases.
    fn onnx(&self, graph: &mut Graph, inputs: &[&str]) -> String;
}

/// What a layer works on, on the way forward.
pub(crate) struct Forward<'a> {
    pub level: Level,
    pub lanes: usize,
    pub training: bool,
    pub input: &'a [f32],
    pub output: &'a mut [f32],
    pub memo: &'a mut [f32],
    pub scratch: &'a mut [f32],
}

/// What a layer sees on the way back.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub level: Level,
    pub lanes: usize,
    pub input: &'a [f32],
    pub output: &'a [f32],
    pub output_gradient: &'a [f32],
    pub memo: &'a [f32],
}

/// The shape of one example between two layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    /// Channels, height and width.
    Image([usize; 3]),
    Flat(usize),
}

impl Shape {
    pub fn sides(&self) -> &[usize] {
        match self {
            Self::Image(sides) => sides,
            Self::Flat(len) => std::slice::from_ref(len),
        }
    }

    pub fn len(self) -> usize {
        product(self.sides())
    }

    fn image(self) -> Result<[usize; 3], String> {
        match self {
            Self::Image(sides) => Ok(sides),
            Self::Flat(_) => Err("it needs an image; use it on images, before the first dense layer".into()),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image([channels, height, width]) => write!(f, "{channels}×{height}×{width} values"),
            Self::Flat(len) => write!(f, "{len} values"),
        }
    }
}

/// The places, down and across, of a square window on an image. `key` is the setting that gave the window's `side`.
fn places(image: [usize; 2], key: &str, side: usize, stride: usize) -> Result<[usize; 2], String> {
    let [height, width] = image;
    at_least_one(key, side)?;
    at_least_one("stride", stride)?;
    let excess = if side > height.min(width) {
        key
    } else if stride > height.max(width) {
        "stride"
    } else {
        return Ok(image.map(|length| (length - side) / stride + 1));
    };
    Err(format!("its input is only {height}×{width}; use a smaller {excess}, fewer layers or larger images"))
}

fn at_least_one(key: &str, value: usize) -> Result<(), String> {
    if value == 0 { Err(format!("{key} must be at least 1")) } else { Ok(()) }
}

/// A product that saturates, and so fails any limit, in place of overflowing.
pub(crate) fn product(factors: &[usize]) -> usize {
    factors.iter().fold(1, |product, &factor| product.saturating_mul(factor))
}

/// The values in a tensor that a layer may lack.
pub(crate) fn tensor_len(shape: &[usize]) -> usize {
    if shape.is_empty() { 0 } else { product(shape) }
}

/// Parameters as a matrix of weights with a row for each unit, and a list of biases.
fn weights_and_biases(units: usize, parameters: &[f32]) -> (ArrayView2<'_, f32>, &[f32]) {
    let (weights, biases) = parameters.split_at(parameters.len() - units);
    (crate::kernels::matrix(weights, weights.len() / units), biases)
}

/// The squared norm of each lane.
fn squared_norms(pass: Pass, values: &[f32]) -> [f64; MAX_LANES] {
    #[inline(always)]
    fn add<S: Simd>(simd: S, values: &[f32], norms: &mut [f64]) {
        // Eight rows at a time, so that the processor can work on several vectors' sums at once.
        let lanes = norms.len();
        for rows in values.chunks(8 * lanes) {
            for lane in (0..lanes).step_by(S::f32s::LEN) {
                let vectors = rows.chunks_exact(lanes).map(
                    #[inline(always)]
                    |row| load(simd, row, lane),
                );
                add_squares(simd, &mut norms[lane..], vectors);
            }
        }
    }
    let mut norms = [0.0; MAX_LANES];
    dispatch!(pass.level, simd => add(simd, values, &mut norms[..pass.lanes]));
    norms
}

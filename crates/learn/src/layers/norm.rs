//! Group and layer normalisation. The second is the first with one group, in which each value is a channel.
//!
//! Examples never mix, so both work with DP-SGD and on sites whose data differ. The memo holds each group's mean, and one
//! over its standard deviation.

use fearless_simd::{dispatch, prelude::*};

use super::{Forward, Operator, Pass, Portable, Shape, at_least_one, product};
use crate::{
    files::{Attribute, Graph},
    kernels::{Sink, load, store},
};

/// Added to the variance, as in PyTorch.
const EPSILON: f32 = 1e-5;

#[derive(Debug)]
pub struct Norm {
    shape: Shape,
    /// Nothing for layer normalisation.
    groups: Option<usize>,
}

/// How the features are divided.
#[derive(Clone, Copy)]
struct Sizes {
    groups: usize,
    /// In one group.
    channels: usize,
    /// In one channel.
    places: usize,
}

/// One group in one vector's worth of lanes.
#[derive(Clone, Copy)]
struct Group {
    /// Where its first value is.
    start: usize,
    /// Where its mean is in the memo. One over its deviation is a row further on.
    memo: usize,
    first_channel: usize,
    lane: usize,
    lanes: usize,
    sizes: Sizes,
}

impl Group {
    /// Where its values are.
    #[inline(always)]
    fn values(self) -> impl Iterator<Item = usize> {
        (0..self.sizes.channels * self.sizes.places).map(move |index| self.start + index * self.lanes)
    }

    /// Its channels, each with where its values are.
    #[inline(always)]
    fn channels(self) -> impl Iterator<Item = (usize, impl Iterator<Item = usize>)> {
        let Self { start, first_channel, lanes, sizes: Sizes { channels, places, .. }, .. } = self;
        (0..channels).map(move |channel| {
            (first_channel + channel, (0..places).map(move |at| start + (channel * places + at) * lanes))
        })
    }

    /// One over its count of values.
    #[inline(always)]
    fn share(self) -> f32 {
        1.0 / (self.sizes.channels * self.sizes.places) as f32
    }

    #[inline(always)]
    fn mean_and_scale<S: Simd>(self, simd: S, memo: &[f32]) -> (S::f32s, S::f32s) {
        (load(simd, memo, self.memo), load(simd, memo, self.memo + self.lanes))
    }
}

impl Norm {
    pub fn new(shape: Shape, groups: Option<usize>) -> Result<Self, String> {
        let (channels, count) = (shape.sides()[0], groups.unwrap_or(1));
        at_least_one("groups", count)?;
        if channels % count != 0 {
            return Err(format!("groups must divide the {channels} channels of its input"));
        }
        if shape.len() / count < 2 {
            return Err("it would erase its input, as each value would be normalised alone".into());
        }
        Ok(Self { shape, groups })
    }

    fn sizes(&self) -> Sizes {
        let (groups, channels) = (self.groups.unwrap_or(1), product(self.weight_shape()));
        Sizes { groups, channels: channels / groups, places: self.shape.len() / channels }
    }

    #[inline(always)]
    fn each_group<S: Simd>(&self, lanes: usize) -> impl Iterator<Item = Group> {
        let sizes = self.sizes();
        (0..sizes.groups).flat_map(move |group| {
            (0..lanes).step_by(S::f32s::LEN).map(move |lane| {
                let first_channel = group * sizes.channels;
                let start = first_channel * sizes.places * lanes + lane;
                Group { start, memo: 2 * group * lanes + lane, first_channel, lane, lanes, sizes }
            })
        })
    }

    #[inline(always)]
    fn normalise<S: Simd>(&self, simd: S, pass: Forward, parameters: &[f32]) {
        let (weights, biases) = parameters.split_at(parameters.len() / 2);
        for group in self.each_group::<S>(pass.lanes) {
            let [mut sum, mut squares] = [S::f32s::splat(simd, 0.0); 2];
            for at in group.values() {
                sum += load(simd, pass.input, at);
            }
            let mean = sum * group.share();
            for at in group.values() {
                let deviation = load(simd, pass.input, at) - mean;
                squares += deviation * deviation;
            }
            let scale = S::f32s::splat(simd, 1.0) / (squares * group.share() + EPSILON).sqrt();
            store::<S>(mean, pass.memo, group.memo);
            store::<S>(scale, pass.memo, group.memo + pass.lanes);
            for (channel, places) in group.channels() {
                for at in places {
                    let standard = (load(simd, pass.input, at) - mean) * scale;
                    store::<S>(standard * weights[channel] + biases[channel], pass.output, at);
                }
            }
        }
    }

    #[inline(always)]
    fn differentiate<S: Simd>(&self, simd: S, pass: Pass, weights: &[f32], input_gradient: &mut [f32]) {
        for group in self.each_group::<S>(pass.lanes) {
            let (mean, scale) = group.mean_and_scale(simd, pass.memo);
            // Normalising removes the error's parts along a constant and along the output.
            let [mut shift, mut stretch] = [S::f32s::splat(simd, 0.0); 2];
            for (channel, places) in group.channels() {
                let [weight, bias] = channel_gradient(simd, pass, group, places);
                stretch += weight * (weights[channel] * group.share());
                shift += bias * (weights[channel] * group.share());
            }
            for (channel, places) in group.channels() {
                for at in places {
                    let error = load(simd, pass.output_gradient, at) * weights[channel];
                    let standard = (load(simd, pass.input, at) - mean) * scale;
                    store::<S>((error - shift - standard * stretch) * scale, input_gradient, at);
                }
            }
        }
    }

    fn pour(&self, pass: Pass, mut sink: Sink) {
        dispatch!(pass.level, simd => self.gradients(simd, pass, &mut sink));
    }

    #[inline(always)]
    fn gradients<S: Simd>(&self, simd: S, pass: Pass, sink: &mut Sink) {
        let channels = product(self.weight_shape());
        for group in self.each_group::<S>(pass.lanes) {
            for (channel, places) in group.channels() {
                let [weight, bias] = channel_gradient(simd, pass, group, places);
                sink.take(simd, channel, group.lane, &[weight]);
                sink.take(simd, channels + channel, group.lane, &[bias]);
            }
        }
    }
}

/// Each lane's gradient of one channel's weight and bias.
#[inline(always)]
fn channel_gradient<S: Simd>(
    simd: S,
    pass: Pass,
    group: Group,
    places: impl Iterator<Item = usize>,
) -> [S::f32s; 2] {
    let (mean, scale) = group.mean_and_scale(simd, pass.memo);
    let [mut weight, mut bias] = [S::f32s::splat(simd, 0.0); 2];
    for at in places {
        let error = load(simd, pass.output_gradient, at);
        weight += error * ((load(simd, pass.input, at) - mean) * scale);
        bias += error;
    }
    [weight, bias]
}

impl Operator for Norm {
    fn output(&self) -> Shape {
        self.shape
    }

    fn weight_shape(&self) -> &[usize] {
        if self.groups.is_some() { &self.shape.sides()[..1] } else { self.shape.sides() }
    }

    fn bias_shape(&self) -> &[usize] {
        self.weight_shape()
    }

    fn memo(&self) -> usize {
        2 * self.groups.unwrap_or(1)
    }

    fn initialise(&self, weights: &mut [f32], _gain: f32, _rng: &mut dyn rand::Rng) {
        weights.fill(1.0);
    }

    fn forward(&self, pass: Forward, parameters: &[f32]) {
        dispatch!(pass.level, simd => self.normalise(simd, pass, parameters));
    }

    fn backward(&self, pass: Pass, parameters: &[f32], input_gradient: &mut [f32]) {
        dispatch!(pass.level, simd => self.differentiate(simd, pass, parameters, input_gradient));
    }

    fn add_gradient(&self, pass: Pass, factors: Option<&[f32]>, _scratch: &mut [f32], gradient: &mut [f32]) {
        self.pour(pass, Sink::Gradient(gradient, factors));
    }

    fn add_squared_norms(&self, pass: Pass, _scratch: &mut [f32], norms: &mut [f64]) {
        self.pour(pass, Sink::Norms(norms));
    }
}

impl Portable for Norm {
    fn pytorch(&self) -> String {
        match self.groups {
            Some(groups) => format!("nn.GroupNorm({groups}, {})", self.shape.sides()[0]),
            None => format!("nn.LayerNorm({:?})", self.shape.sides()),
        }
    }

    fn onnx(&self, graph: &mut Graph, inputs: &[&str]) -> String {
        let epsilon = ("epsilon", Attribute::Float(EPSILON));
        let Some(groups) = self.groups else {
            return graph.node("LayerNormalization", inputs, &[("axis", Attribute::Int(1)), epsilon]);
        };
        // This operator set has no `GroupNormalization`, so each group becomes an instance's channel.
        let sides: Vec<_> = self.shape.sides().iter().map(|&side| side as i64).collect();
        let grouped =
            graph.with("Reshape", inputs[0], &[-1, groups as i64, (self.shape.len() / groups) as i64]);
        let [ones, zeros] = [1f32, 0.0].map(|value| graph.constant(&[groups], &vec![value; groups]));
        let standard = graph.node("InstanceNormalization", &[&grouped, &ones, &zeros], &[epsilon]);
        let standard = graph.with("Reshape", &standard, &[&[-1], &sides[..]].concat());
        let by_channel = &[sides[0], 1, 1][..sides.len()];
        let [weights, biases] = [1, 2].map(|index| graph.with("Reshape", inputs[index], by_channel));
        let scaled = graph.node("Mul", &[&standard, &weights], &[]);
        graph.node("Add", &[&scaled, &biases], &[])
    }
}

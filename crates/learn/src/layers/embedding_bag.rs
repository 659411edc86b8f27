//! The mean of the vectors of an example's tokens. The memo holds one over each example's count of tokens.

use fearless_simd::{dispatch, f32x4, prelude::*};
use rand::{Rng, RngExt};

use super::{Forward, Operator, Pass, Portable, Shape, at_least_one, product, squared_norms};
use crate::files::{Attribute::Int, Element, Graph};

#[derive(Debug)]
pub struct EmbeddingBag {
    /// The vocabulary and the units.
    shape: [usize; 2],
    /// The most tokens in an example.
    length: usize,
}

/// The row of the table that an input value names. Padding names none, nor does anything that is no id.
pub fn token(value: f32, vocabulary: usize) -> Option<usize> {
    Some(value as u32 as usize).filter(|id| (1..vocabulary).contains(id))
}

impl EmbeddingBag {
    pub fn new(length: usize, vocabulary: usize, units: usize) -> Result<Self, String> {
        at_least_one("units", units)?;
        if vocabulary < 2 {
            return Err("the vocabulary needs at least 2 ids, as 0 is padding".into());
        }
        Ok(Self { shape: [vocabulary, units], length })
    }

    fn tokens(&self, input: &[f32], lanes: usize, lane: usize) -> impl Iterator<Item = usize> {
        input[lane..].iter().step_by(lanes).filter_map(|&value| token(value, self.shape[0]))
    }
}

/// Four values at a time. A plain loop would be compiled for long rows, and be slow to start on these.
#[inline(always)]
fn add<S: Simd>(simd: S, to: &mut [f32], values: &[f32]) {
    let (to, values) = (to.as_chunks_mut::<4>(), values.as_chunks::<4>());
    for (to, values) in to.0.iter_mut().zip(values.0) {
        *to = *(f32x4::load_array(simd, *to) + f32x4::load_array(simd, *values));
    }
    to.1.iter_mut().zip(values.1).for_each(|(to, value)| *to += value);
}

impl Operator for EmbeddingBag {
    fn output(&self) -> Shape {
        Shape::Flat(self.shape[1])
    }

    fn weight_shape(&self) -> &[usize] {
        &self.shape
    }

    fn bias_shape(&self) -> &[usize] {
        &[]
    }

    fn products(&self) -> usize {
        product(&[self.length, self.shape[1]])
    }

    fn memo(&self) -> usize {
        1
    }

    fn scratch(&self) -> usize {
        self.length.max(self.shape[1])
    }

    /// Far smaller than PyTorch's, since a rare token keeps most of its first vector, which is only noise.
    fn initialise(&self, weights: &mut [f32], _gain: f32, rng: &mut dyn Rng) {
        let bound = 1.0 / self.shape[1] as f32;
        weights[self.shape[1]..].fill_with(|| rng.random_range(-bound..bound));
    }

    fn forward(
        &self,
        Forward { level, lanes, input, output, memo, scratch, .. }: Forward,
        parameters: &[f32],
    ) {
        let units = self.shape[1];
        let sum = &mut scratch[..units];
        for (lane, share) in memo.iter_mut().enumerate() {
            sum.fill(0.0);
            let mut count = 0;
            dispatch!(level, simd => for id in self.tokens(input, lanes, lane) {
                add(simd, sum, &parameters[id * units..][..units]);
                count += 1;
            });
            *share = 1.0 / count.max(1) as f32;
            output[lane..].iter_mut().step_by(lanes).zip(&*sum).for_each(|(to, sum)| *to = sum * *share);
        }
    }

    /// Ids have no gradient.
    fn backward(&self, _pass: Pass, _parameters: &[f32], input_gradient: &mut [f32]) {
        input_gradient.fill(0.0);
    }

    fn add_gradient(&self, pass: Pass, factors: Option<&[f32]>, scratch: &mut [f32], gradient: &mut [f32]) {
        let units = self.shape[1];
        let errors = &mut scratch[..units];
        for (lane, share) in pass.memo.iter().enumerate() {
            let factor = factors.map_or(1.0, |factors| factors[lane]);
            for (to, error) in errors.iter_mut().zip(pass.output_gradient[lane..].iter().step_by(pass.lanes))
            {
                *to = error * factor * share;
            }
            dispatch!(pass.level, simd => for id in self.tokens(pass.input, pass.lanes, lane) {
                add(simd, &mut gradient[id * units..][..units], errors);
            });
        }
    }

    /// A token's row gets the example's error times that token's share of the bag, so repeats must be counted.
    fn add_squared_norms(&self, pass: Pass, scratch: &mut [f32], norms: &mut [f64]) {
        let errors = squared_norms(pass, pass.output_gradient);
        for (lane, norm) in norms.iter_mut().enumerate() {
            let mut count = 0;
            for id in self.tokens(pass.input, pass.lanes, lane) {
                scratch[count] = id as f32;
                count += 1;
            }
            let ids = &mut scratch[..count];
            ids.sort_unstable_by_key(|id| id.to_bits());
            let shares = ids.chunk_by(f32::eq).map(|same| same.len() as f64 * f64::from(pass.memo[lane]));
            *norm += errors[lane] * shares.map(|share| share * share).sum::<f64>();
        }
    }
}

impl Portable for EmbeddingBag {
    fn pytorch(&self) -> String {
        format!("nn.EmbeddingBag({}, {}, mode='mean', padding_idx=0)", self.shape[0], self.shape[1])
    }

    fn onnx(&self, graph: &mut Graph, inputs: &[&str]) -> String {
        let vectors = graph.node("Gather", &[inputs[1], inputs[0]], &[]);
        let used = graph.with("Greater", inputs[0], &[0i64]);
        let used = graph.cast(&used, f32::TYPE);
        let row = graph.with("Unsqueeze", &used, &[1i64]);
        let sum = graph.node("MatMul", &[&row, &vectors], &[]);
        let sum = graph.node("Flatten", &[&sum], &[("axis", Int(1))]);
        let count = graph.with("ReduceSum", &used, &[1i64]);
        let count = graph.with("Max", &count, &[1f32]);
        graph.node("Div", &[&sum, &count], &[])
    }
}

//! The fully connected layer.

use ndarray::{ArrayView1, Zip};

use super::{
    Forward, Operator, Pass, Portable, Shape, at_least_one, product, squared_norms, weights_and_biases,
};
use crate::{
    files::{Attribute, Graph},
    kernels::{MAX_LANES, Onto, Rows, Starts::Stride, matrix, multiply, transpose},
};

#[derive(Debug)]
pub struct Dense {
    /// Units and inputs.
    shape: [usize; 2],
}

impl Dense {
    pub fn new(input: Shape, units: usize) -> Result<Self, String> {
        at_least_one("units", units)?;
        Ok(Self { shape: [units, input.len()] })
    }
}

impl Operator for Dense {
    fn output(&self) -> Shape {
        Shape::Flat(self.shape[0])
    }

    fn products(&self) -> usize {
        product(&self.shape)
    }

    fn weight_shape(&self) -> &[usize] {
        &self.shape
    }

    /// One example's inputs in a row, padded to whole tiles.
    fn scratch(&self) -> usize {
        self.shape[1].next_multiple_of(MAX_LANES)
    }

    fn forward(&self, Forward { level, lanes, input, output, .. }: Forward, parameters: &[f32]) {
        let (weights, biases) = weights_and_biases(self.shape[0], parameters);
        let (input, output) = (Rows(input, Stride(lanes)), Rows(output, Stride(lanes)));
        multiply(level, weights, input, output, lanes, Onto::Biases(biases));
    }

    fn backward(&self, pass: Pass, parameters: &[f32], input_gradient: &mut [f32]) {
        let (weights, _) = weights_and_biases(self.shape[0], parameters);
        let from = Rows(pass.output_gradient, Stride(pass.lanes));
        multiply(
            pass.level,
            weights.t(),
            from,
            Rows(input_gradient, Stride(pass.lanes)),
            pass.lanes,
            Onto::Zero,
        );
    }

    fn add_gradient(&self, pass: Pass, factors: Option<&[f32]>, scratch: &mut [f32], gradient: &mut [f32]) {
        let [units, inputs] = self.shape;
        let (weights, biases) = gradient.split_at_mut(units * inputs);
        let stride = self.scratch();
        let examples = &mut scratch[..pass.lanes * stride];
        transpose(pass.level, matrix(pass.input, pass.lanes), examples, stride);
        for (example, factor) in examples.chunks_exact_mut(stride).zip(factors.unwrap_or_default()) {
            example[..inputs].iter_mut().for_each(|value| *value *= factor);
        }
        let errors = matrix(pass.output_gradient, pass.lanes);
        let (examples, weights) = (Rows(&*examples, Stride(stride)), Rows(weights, Stride(inputs)));
        multiply(pass.level, errors, examples, weights, inputs, Onto::Output);
        Zip::from(biases).and(errors.rows()).for_each(|bias, errors| {
            *bias += factors.map_or_else(|| errors.sum(), |factors| errors.dot(&ArrayView1::from(factors)));
        });
    }

    /// One example's gradient is an outer product, whose norm is the product of two norms. A bias is an input of 1.
    fn add_squared_norms(&self, pass: Pass, _scratch: &mut [f32], norms: &mut [f64]) {
        let inputs = squared_norms(pass, pass.input);
        let errors = squared_norms(pass, pass.output_gradient);
        for ((norm, input), error) in norms.iter_mut().zip(inputs).zip(errors) {
            *norm += (input + 1.0) * error;
        }
    }
}

impl Portable for Dense {
    fn pytorch(&self) -> String {
        format!("nn.Linear({}, {})", self.shape[1], self.shape[0])
    }

    fn onnx(&self, graph: &mut Graph, inputs: &[&str]) -> String {
        graph.node("Gemm", inputs, &[("transB", Attribute::Int(1))])
    }
}

//! Convolution, as a matrix product for each row of the output.
//!
//! A *tap* is one weight of a filter. What a tap sees along a row of the output is one contiguous run of the input, so
//! those runs serve as the rows of a matrix that is never laid out whole.

use std::sync::OnceLock;

use super::{
    Forward, Operator, Pass, Portable, Shape, at_least_one, places, product, spread::Spread,
    weights_and_biases,
};
use crate::{
    files::{Attribute::Ints, Graph},
    kernels::{
        Correlation, Onto, Rows, Sink,
        Starts::{Listed, Stride},
        Table, multiply,
    },
};

#[derive(Debug)]
pub struct Conv {
    /// Filters, channels, and the kernel's two sides.
    shape: [usize; 4],
    layout: Spread,
    output: [usize; 3],
    /// Made on first use, once the model is known to be within its limits.
    taps: OnceLock<Vec<usize>>,
}

impl Conv {
    pub fn new(
        input: Shape,
        filters: usize,
        kernel: usize,
        stride: usize,
        padding: usize,
    ) -> Result<Self, String> {
        at_least_one("filters", filters)?;
        let layout = Spread { input: input.image()?, stride, padding };
        let [height, width] = places(layout.padded(), "kernel", kernel, stride)?;
        if padding >= kernel {
            return Err("padding must be less than kernel".into());
        }
        let shape = [filters, layout.input[0], kernel, kernel];
        Ok(Self { shape, layout, output: [filters, height, width], taps: OnceLock::new() })
    }

    /// The stage that must run just before this one, if the input cannot be read as it is.
    pub fn spread(&self) -> Option<Spread> {
        (self.layout.stride > 1 || self.layout.padding > 0).then_some(self.layout)
    }

    /// The input that each tap sees at the output's top left corner.
    fn taps(&self, lanes: usize) -> Table<'_> {
        let [_, channels, kernel, _] = self.shape;
        let features = self.taps.get_or_init(|| {
            let taps = ndarray::indices([channels, kernel, kernel]).into_iter();
            taps.map(|(channel, y, x)| self.layout.place(channel, y, x)).collect()
        });
        Table { features, lanes }
    }

    /// How far the taps move in the input from one row of the output to the next.
    fn row_step(&self) -> usize {
        self.layout.stride * self.layout.width()
    }

    fn correlation<'a>(&'a self, pass: Pass<'a>) -> Correlation<'a> {
        Correlation {
            level: pass.level,
            errors: pass.output_gradient,
            shape: self.output,
            input: pass.input,
            row_step: self.row_step(),
            taps: self.taps(pass.lanes),
        }
    }
}

impl Operator for Conv {
    fn output(&self) -> Shape {
        Shape::Image(self.output)
    }

    fn weight_shape(&self) -> &[usize] {
        &self.shape
    }

    fn products(&self) -> usize {
        product(&self.shape).saturating_mul(product(&self.output[1..]))
    }

    fn forward(&self, Forward { level, lanes, input, output, .. }: Forward, parameters: &[f32]) {
        let ([filters, height, width], step) = (self.output, self.row_step() * lanes);
        let (weights, biases) = weights_and_biases(filters, parameters);
        for y in 0..height {
            let from = Rows(&input[y * step..], Listed(self.taps(lanes)));
            let to = Rows(&mut output[y * width * lanes..], Stride(height * width * lanes));
            multiply(level, weights, from, to, width * lanes, Onto::Biases(biases));
        }
    }

    fn backward(&self, pass: Pass, parameters: &[f32], input_gradient: &mut [f32]) {
        let ([filters, height, width], lanes) = (self.output, pass.lanes);
        let ((weights, _), step) = (weights_and_biases(filters, parameters), self.row_step() * lanes);
        input_gradient.fill(0.0);
        for y in 0..height {
            let from = Rows(&pass.output_gradient[y * width * lanes..], Stride(height * width * lanes));
            let to = Rows(&mut input_gradient[y * step..], Listed(self.taps(lanes)));
            multiply(pass.level, weights.t(), from, to, width * lanes, Onto::Output);
        }
    }

    fn add_gradient(&self, pass: Pass, factors: Option<&[f32]>, _scratch: &mut [f32], gradient: &mut [f32]) {
        // This scales the very numbers whose norm was taken. Scaling the errors first would be quicker, but would round
        // differently, and a model crafted for huge terms to cancel could then slip past the clipping.
        self.correlation(pass).pour(Sink::Gradient(gradient, factors));
    }

    fn add_squared_norms(&self, pass: Pass, _scratch: &mut [f32], norms: &mut [f64]) {
        self.correlation(pass).pour(Sink::Norms(norms));
    }
}

impl Portable for Conv {
    fn pytorch(&self) -> String {
        let [filters, channels, kernel, _] = self.shape;
        let Spread { stride, padding, .. } = self.layout;
        let options = self.spread().map(|_| format!(", stride={stride}, padding={padding}"));
        format!("nn.Conv2d({channels}, {filters}, {kernel}{})", options.unwrap_or_default())
    }

    fn onnx(&self, graph: &mut Graph, inputs: &[&str]) -> String {
        let (strides, pads) = ([self.layout.stride; 2], [self.layout.padding; 4]);
        let attributes =
            [("kernel_shape", Ints(&self.shape[2..])), ("strides", Ints(&strides)), ("pads", Ints(&pads))];
        graph.node("Conv", inputs, &attributes)
    }
}

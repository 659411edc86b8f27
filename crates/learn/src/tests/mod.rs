//! Tests of the public interface. They live inside the crate so that they can choose the instruction set.

mod architecture;
mod combine;
mod files;
mod functions;
mod gradients;
mod optimisers;
mod private;
mod pytorch;
mod pytorch_layers;
mod reference;
mod report;
mod slices;
mod strategies;
mod threads;
mod training;

use fearless_simd::Level;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::{Architecture, Examples, Input, Layer, Output, Sgd, Trainer};

const RELU: Layer = Layer::Relu {};
const TANH: Layer = Layer::Tanh {};
const LAYER_NORM: Layer = Layer::LayerNorm { frozen: false };
const TEXT: Input = Input::Tokens { length: 6, vocabulary: 9 };
/// A step so long that the gradient can be read back from it without losing digits.
const PROBE: Sgd = Sgd { lr: 1024.0, momentum: 0.0, weight_decay: 0.0 };

fn dense(units: usize) -> Layer {
    Layer::dense(units)
}

fn conv(filters: usize, kernel: usize) -> Layer {
    Layer::conv(filters, kernel)
}

fn pool(size: usize) -> Layer {
    Layer::MaxPool { size, stride: None }
}

fn strided(filters: usize, kernel: usize, stride: usize, padding: usize) -> Layer {
    Layer::Conv { filters, kernel, stride, padding, frozen: false }
}

fn group_norm(groups: usize) -> Layer {
    Layer::GroupNorm { groups, frozen: false }
}

fn bag(units: usize) -> Layer {
    Layer::EmbeddingBag { units, frozen: false }
}

fn residual(layers: &[Layer], shortcut: &[Layer]) -> Layer {
    Layer::Residual { layers: layers.to_vec(), shortcut: shortcut.to_vec(), frozen: false }
}

fn frozen(layer: Layer) -> Layer {
    let mut fields = serde_json::to_value(layer).unwrap();
    fields["frozen"] = true.into();
    serde_json::from_value(fields).unwrap()
}

fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// Every width of vector that this machine has. Each takes its own tiles.
fn levels() -> Vec<Level> {
    vec![
        Level::baseline(),
        #[cfg(target_arch = "x86_64")]
        Level::new().as_avx2().map_or(Level::baseline(), Level::Avx2),
        Level::new(),
    ]
}

/// Features and a label for each row.
#[derive(Clone)]
struct Rows(Vec<(Vec<f32>, usize)>);

impl Examples for Rows {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn label(&self, row: usize) -> usize {
        self.0[row].1
    }

    fn target(&self, row: usize) -> f32 {
        self.0[row].1 as f32 / 2.0 - 0.75
    }

    fn features(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(&self.0[row].0);
    }
}

/// A model with random parameters, biases included, and random examples for it.
struct Case {
    /// With the output layer.
    layers: Vec<Layer>,
    architecture: Architecture,
    parameters: Vec<f32>,
    rows: Rows,
}

impl Case {
    fn new(input: impl Into<Input>, hidden: &[Layer], output: impl Into<Output>, rows: usize) -> Self {
        let (mut rng, input, output) = (seeded(1), input.into(), output.into());
        let architecture = Architecture::new(input, hidden, output).unwrap();
        let mut parameters = architecture.initial_parameters(&mut rng);
        parameters.iter_mut().for_each(|value| *value += rng.random_range(-0.05..0.05));
        let mut feature = |_| match input {
            Input::Values(_) => rng.random_range(-1.0..1.0),
            Input::Tokens { vocabulary, .. } => rng.random_range(0..vocabulary) as f32,
        };
        let labels = if let Output::Classes(classes) = output { classes } else { 4 };
        let row = |row| ((0..input.shape().len()).map(&mut feature).collect(), row % labels);
        let rows = Rows((0..rows).map(row).collect());
        Self { layers: [hidden, &[dense(output.units())]].concat(), architecture, parameters, rows }
    }

    /// A plain convolutional model.
    fn mixed(rows: usize) -> Self {
        Self::new([2, 9, 8], &[conv(3, 3), RELU, pool(2), conv(5, 2), RELU, dense(7), RELU], 3, rows)
    }

    /// One with every kind of layer for images. Its dropout drops nothing unless `rate` is above zero.
    fn rich(rows: usize, rate: f32) -> Self {
        let layers = [
            strided(4, 3, 1, 1),
            group_norm(2),
            Layer::Gelu {},
            Layer::MaxPool { size: 2, stride: Some(1) },
            residual(&[strided(4, 3, 1, 1), Layer::Silu {}], &[]),
            residual(&[strided(6, 3, 2, 1), RELU], &[strided(6, 1, 2, 0)]),
            Layer::AvgPool { size: 2, stride: Some(1) },
            LAYER_NORM,
            Layer::LeakyRelu { slope: 0.2 },
            Layer::GlobalAvgPool {},
            Layer::Dropout { rate },
            dense(5),
            TANH,
            residual(&[dense(5), Layer::Sigmoid {}], &[]),
        ];
        Self::new([2, 9, 8], &layers, 3, rows)
    }

    /// One for text, whose rows have padding and repeats.
    fn text(rows: usize) -> Self {
        Self::new(TEXT, &[bag(5), dense(4), TANH], 3, rows)
    }

    /// The mean gradient over `rows`, as the trainer finds it.
    fn gradient(&self, rows: &Rows, level: Level) -> Vec<f64> {
        let mut trainer = Trainer::with_level(&self.architecture, rows.len(), level);
        self.probe(|model| trainer.train(model, rows, PROBE, 1, &mut seeded(2), &mut |_, _| true))
    }

    /// The gradient behind one step with [`PROBE`].
    fn probe(&self, train: impl FnOnce(&mut [f32]) -> usize) -> Vec<f64> {
        let mut after = self.parameters.clone();
        assert_eq!(train(&mut after), 1);
        self.parameters
            .iter()
            .zip(after)
            .map(|(before, after)| f64::from((before - after) / PROBE.lr))
            .collect()
    }
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "at {index}: found {found}, expected {expected}");
    }
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

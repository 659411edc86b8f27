//! Dropout. The memo holds what each value is multiplied by.

use fearless_simd::{Level, dispatch};
use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{Forward, Operator, Pass, Portable, Shape};
use crate::files::Graph;

#[derive(Debug)]
pub struct Dropout {
    shape: Shape,
    rate: f32,
}

impl Dropout {
    pub fn new(shape: Shape, rate: f32) -> Result<Self, String> {
        if !(0.0..1.0).contains(&rate) {
            return Err("rate must be at least 0 and below 1".into());
        }
        Ok(Self { shape, rate })
    }
}

fn mask(level: Level, from: &[f32], factors: &[f32], to: &mut [f32]) {
    dispatch!(level, _ => for (to, (value, factor)) in to.iter_mut().zip(from.iter().zip(factors)) {
        *to = value * factor;
    });
}

impl Operator for Dropout {
    fn output(&self) -> Shape {
        self.shape
    }

    fn memo(&self) -> usize {
        self.shape.len()
    }

    /// Sixteen bits a value meet the rate to within 2e-5. The masks hide nothing, so a quick generator will do.
    fn randomise(&self, rng: &mut dyn Rng, memo: &mut [f32]) {
        let (threshold, kept) = ((self.rate * 65_536.0) as u16, 1.0 / (1.0 - self.rate));
        let (mut rng, mut draws) = (Xoshiro256PlusPlus::from_rng(rng), [[0; 2]; 256]);
        for factors in memo.chunks_mut(draws.len()) {
            rng.fill_bytes(draws[..factors.len()].as_flattened_mut());
            for (factor, &draw) in factors.iter_mut().zip(&draws) {
                *factor = if u16::from_le_bytes(draw) < threshold { 0.0 } else { kept };
            }
        }
    }

    fn forward(&self, pass: Forward, _parameters: &[f32]) {
        if pass.training {
            mask(pass.level, pass.input, pass.memo, pass.output);
        } else {
            pass.output.copy_from_slice(pass.input);
        }
    }

    fn backward(&self, pass: Pass, _parameters: &[f32], input_gradient: &mut [f32]) {
        mask(pass.level, pass.output_gradient, pass.memo, input_gradient);
    }
}

impl Portable for Dropout {
    fn pytorch(&self) -> String {
        format!("nn.Dropout({:?})", self.rate)
    }

    fn onnx(&self, _graph: &mut Graph, inputs: &[&str]) -> String {
        inputs[0].into()
    }
}

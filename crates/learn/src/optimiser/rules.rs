//! SGD and AdamW.

use std::ops::Range;

use crate::kernels::Buffer;

/// A velocity or a moment below this becomes zero. An idle weight's would otherwise decay into the slow subnormal numbers.
const NEGLIGIBLE: f32 = 1e-25;

/// Settings with the meaning that they have in `torch.optim.SGD`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sgd {
    /// The learning rate.
    pub lr: f32,
    /// The share of the velocity that is kept from one step to the next. Below 1.
    pub momentum: f32,
    /// The multiple of the parameters, biases included, that is added to the gradient.
    pub weight_decay: f32,
}

impl Sgd {
    /// How far `steps` steps move a parameter whose gradient is always 1. FedNova's paper calls it η‖a‖₁.
    pub fn reach(self, steps: f64) -> f64 {
        let kept = f64::from(self.momentum);
        f64::from(self.lr) * (steps - kept * (1.0 - kept.powf(steps)) / (1.0 - kept)) / (1.0 - kept)
    }
}

/// Settings with the meaning, and the defaults, that they have in `torch.optim.AdamW`.
///
/// One thing differs, outside DP-SGD and without a [`Pull`](super::Pull). In a step that does not use a token, that token's row of an embedding bag only
/// decays, and its moments wait, as in `torch.optim.SparseAdam`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamW {
    /// The learning rate.
    pub lr: f32,
    /// The shares kept, from step to step, of the means of the gradients and of their squares. Each is below 1.
    pub betas: [f32; 2],
    /// Added to the divisor. Above 0.
    pub epsilon: f32,
    /// Each step shrinks the parameters, biases included, by this times `lr`.
    pub weight_decay: f32,
}

impl Default for AdamW {
    fn default() -> Self {
        Self { lr: 1e-3, betas: [0.9, 0.999], epsilon: 1e-8, weight_decay: 0.01 }
    }
}

/// Either optimiser. Its velocity or moments start at zero whenever training begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Optimiser {
    /// Stochastic gradient descent with momentum.
    Sgd(Sgd),
    /// Adam with decoupled weight decay.
    AdamW(AdamW),
}

impl From<Sgd> for Optimiser {
    fn from(sgd: Sgd) -> Self {
        Self::Sgd(sgd)
    }
}

impl From<AdamW> for Optimiser {
    fn from(adam: AdamW) -> Self {
        Self::AdamW(adam)
    }
}

impl Optimiser {
    /// What a step without a gradient does to a parameter and its accumulator, as a matrix.
    pub(super) fn idle_step(self) -> [[f64; 2]; 2] {
        match self {
            Self::Sgd(Sgd { lr, momentum, weight_decay }) => {
                let [lr, momentum, decay] = [lr, momentum, weight_decay].map(f64::from);
                [[1.0, -lr], [decay, momentum - decay * lr]]
            }
            Self::AdamW(adam) => [[f64::from(1.0 - adam.lr * adam.weight_decay), 0.0], [0.0, 0.0]],
        }
    }
}

/// The numbers of one step.
#[derive(Clone, Copy)]
pub enum Step {
    Sgd(Sgd),
    /// With the factors that make up for the moments' start at zero.
    AdamW(AdamW, [f32; 2]),
}

impl Step {
    /// Steps are numbered from 1.
    pub fn new(optimiser: Optimiser, number: u64) -> Self {
        match optimiser {
            Optimiser::Sgd(sgd) => Self::Sgd(sgd),
            Optimiser::AdamW(adam) => {
                let [first, second] = adam.betas.map(|beta| 1.0 - f64::from(beta).powf(number as f64));
                Self::AdamW(adam, [first.recip() as f32, second.sqrt().recip() as f32])
            }
        }
    }

    #[inline(always)]
    pub fn take(
        self,
        range: Range<usize>,
        parameters: &mut [f32],
        accumulator: &mut [f32],
        [means, squares]: &mut [Buffer; 2],
    ) {
        let pairs = parameters[range.clone()].iter_mut().zip(&mut accumulator[range.clone()]);
        match self {
            Self::Sgd(Sgd { lr, momentum, weight_decay }) => {
                for (value, velocity) in pairs {
                    *value -= lr * *velocity;
                    *velocity = flush(momentum * *velocity + weight_decay * *value);
                }
            }
            Self::AdamW(AdamW { lr, betas, epsilon, weight_decay }, corrections) => {
                let moments = means[range.clone()].iter_mut().zip(&mut squares[range]);
                for ((value, gradient), (mean, square)) in pairs.zip(moments) {
                    let gradient = std::mem::take(gradient);
                    *mean = flush(betas[0] * *mean + (1.0 - betas[0]) * gradient);
                    *square = flush(betas[1] * *square + (1.0 - betas[1]) * gradient * gradient);
                    let change = lr * corrections[0] * *mean / (square.sqrt() * corrections[1] + epsilon);
                    *value = *value * (1.0 - lr * weight_decay) - change;
                }
            }
        }
    }
}

#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value.abs() < NEGLIGIBLE { 0.0 } else { value }
}

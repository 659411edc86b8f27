//! Four steps of training against the numbers that `pytorch_layers.py` printed with PyTorch 2.10.0.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{pytorch::pattern, *};
use crate::{AdamW, Optimiser};

const RICH: &[f64] = &[
    -0.556789, -0.145113, -0.019482, -0.061669, -0.406351, -0.065063, 0.085096, 0.062071, -0.304758,
    0.150318, 0.25006, 0.171336, -0.055331, 0.43063, -0.441702, -0.439459, 0.301065, -0.238408, 0.011295,
    -0.008352, -0.348973, 0.216244, 0.488126, 0.42626, 0.193755, -0.303675, 0.041954, -0.001923, -0.252983,
    0.290446, -0.405267, -0.364207, -0.47708, 0.020805, 0.480975, 0.550459, 0.257006, -0.009747, 0.31899,
    0.433432,
];
const REGRESSION: &[f64] = &[
    -0.496002, -0.456941, -0.339757, -0.152431, 0.120995, 0.472543, -0.089912, 0.425858, 0.011628, -0.316487,
    0.425671,
];
const TEXT_SGD: &[f64] = &[
    -0.47755, -0.440241, -0.179288, -0.111985, 0.383893, 0.514153, 0.093203, 0.548512, -0.291167, -0.598997,
    0.410394, 0.246237, 0.185009, 0.233298, 0.113516, 0.667473, -0.343295, -0.542609, 0.379318, -0.023655,
    -0.161659,
];
const TEXT_ADAM: &[f64] = &[
    -0.5, -0.460938, -0.25473, -0.063272, 0.211265, 0.564802, -0.029569, 0.47546, -0.016316, -0.344441,
    0.429688, 0.257812, 0.135544, 0.210721, 0.187773, 0.373356, -0.248655, -0.319527, 0.303226, -0.302623,
    0.132948,
];

/// Trains from the pattern on whole batches, and compares every `every`th parameter.
fn check(
    architecture: &Architecture,
    rows: &dyn Examples,
    (optimiser, class_weights): (Optimiser, &[f32]),
    (expected, every): (&[f64], usize),
    before_step: &dyn Fn(usize),
) {
    for level in levels() {
        let mut trainer = Trainer::with_level(architecture, rows.len(), level);
        trainer.set_class_weights(class_weights);
        let mut model = pattern(architecture.parameter_count(), 5);
        trainer.train(&mut model, rows, optimiser, 4, &mut seeded(0), &mut |step, _| {
            before_step(step);
            true
        });
        assert_close(&widen(&model).into_iter().step_by(every).collect::<Vec<_>>(), expected, 1e-5);
    }
}

fn patterned_rows(features: usize) -> Rows {
    Rows(
        pattern(5 * features, 11).chunks(features).zip(0..).map(|(row, at)| (row.to_vec(), at % 3)).collect(),
    )
}

#[test]
fn every_kind_of_layer_with_adamw_and_class_weights() {
    let adam = AdamW { lr: 0.02, betas: [0.8, 0.9], epsilon: 1e-4, weight_decay: 0.1 };
    let architecture = Case::rich(0, 0.0).architecture;
    check(&architecture, &patterned_rows(144), (adam.into(), &[0.5, 2.0]), (RICH, 17), &drop);
}

#[test]
fn regression_with_the_defaults_of_adamw() {
    let architecture = Architecture::new([3, 1, 1], &[dense(2), TANH], Output::Value).unwrap();
    check(&architecture, &patterned_rows(3), (AdamW::default().into(), &[]), (REGRESSION, 1), &drop);
}

/// One row, which is another in each step.
struct Bags(AtomicUsize);

impl Examples for Bags {
    fn len(&self) -> usize {
        1
    }

    fn label(&self, _: usize) -> usize {
        self.0.load(Relaxed) % 3
    }

    fn features(&self, _: usize, out: &mut [f32]) {
        let bags: [[u8; 4]; 4] = [[1, 2, 2, 0], [3, 0, 0, 0], [4, 3, 4, 4], [1, 0, 2, 0]];
        out.copy_from_slice(&bags[self.0.load(Relaxed)].map(f32::from));
    }
}

#[test]
fn an_embedding_bag_whose_rows_are_idle_in_some_steps() {
    let architecture = Architecture::new(Input::Tokens { length: 4, vocabulary: 6 }, &[bag(2)], 3).unwrap();
    let bags = Bags(AtomicUsize::new(0));
    let sgd = Sgd { lr: 0.5, momentum: 0.9, weight_decay: 0.01 };
    let adam = AdamW { lr: 0.05, weight_decay: 0.0, ..AdamW::default() };
    for (optimiser, expected) in [(sgd.into(), TEXT_SGD), (adam.into(), TEXT_ADAM)] {
        check(&architecture, &bags, (optimiser, &[]), (expected, 1), &|step| bags.0.store(step, Relaxed));
    }
}

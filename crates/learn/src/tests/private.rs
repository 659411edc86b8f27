//! DP-SGD: clipping, noise and sampling.

use std::sync::Mutex;

use super::*;
use crate::{PrivateSteps, kernels::add_noise};

const BATCH: usize = 10;
const NO_NOISE: PrivateSteps = PrivateSteps { steps: 1, rate: 1.0, clip: 1.0, noise: 0.0 };

/// The sum that one private step divides by the batch.
fn private_sum(case: &Case, rows: &dyn Examples, privacy: PrivateSteps, level: Level) -> Vec<f64> {
    let mut trainer = Trainer::with_level(&case.architecture, BATCH, level);
    let mean = case
        .probe(|model| trainer.train_private(model, rows, PROBE, &privacy, &mut seeded(3), &mut |_, _| true));
    mean.iter().map(|value| value * BATCH as f64).collect()
}

fn norm(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum::<f64>().sqrt()
}

#[test]
fn clipping_matches_one_example_at_a_time() {
    for case in [
        Case::mixed(41),
        Case::rich(41, 0.0),
        Case::text(41),
        Case::new([37, 1, 1], &[dense(9), RELU], 4, 41),
        Case::new([5, 1, 1], &[dense(9), frozen(dense(9)), LAYER_NORM], Output::Value, 41),
    ] {
        let alone = |row: &(Vec<f32>, usize)| case.gradient(&Rows(vec![row.clone()]), Level::new());
        let gradients: Vec<_> = case.rows.0.iter().map(alone).collect();
        // The mean norm, so that some are clipped and some are not.
        let clip = gradients.iter().map(|gradient| norm(gradient)).sum::<f64>() / 41.0;
        let mut expected = vec![0.0; case.parameters.len()];
        for gradient in &gradients {
            let factor = (clip / norm(gradient)).min(1.0);
            expected.iter_mut().zip(gradient).for_each(|(sum, value)| *sum += factor * value);
        }
        for level in levels() {
            let privacy = PrivateSteps { clip: clip as f32, ..NO_NOISE };
            assert_close(&private_sum(&case, &case.rows, privacy, level), &expected, 1e-4);
        }
    }
}

#[test]
fn a_gradient_that_is_not_finite_counts_as_zero() {
    [Case::mixed(37), Case::rich(37, 0.0)].into_iter().for_each(check_spoilt_rows);
}

fn check_spoilt_rows(case: Case) {
    let mut spoilt = case.rows.clone();
    for (row, value) in [(0, f32::NAN), (20, f32::INFINITY), (39, f32::NEG_INFINITY)] {
        spoilt.0.insert(row, (vec![value; 144], 0));
    }
    for level in levels() {
        let expected = private_sum(&case, &case.rows, NO_NOISE, level);
        assert_close(&private_sum(&case, &spoilt, NO_NOISE, level), &expected, 1e-5);
    }
}

#[test]
fn no_scale_of_input_takes_an_example_past_the_clip() {
    [Case::mixed(3), Case::rich(2, 0.3)].into_iter().for_each(check_scaled_rows);
}

#[test]
fn no_scale_of_embedding_and_no_stray_id_takes_an_example_past_the_clip() {
    let rows = [[3.0; 6], [1.0, 1.5, 1.9, 2.0, 8.9, 8.0], [f32::NAN, -1.0, 9.0, 1e30, f32::INFINITY, 2.0]];
    for exponent in -40..=38 {
        let mut case = Case::new(TEXT, &[bag(5), frozen(dense(4))], 3, 0);
        case.parameters[..45].iter_mut().for_each(|value| *value *= 10f32.powi(-exponent.max(0)));
        case.parameters[45..65].iter_mut().for_each(|value| *value *= 10f32.powi(exponent));
        for row in rows {
            let norm = norm(&private_sum(&case, &Rows(vec![(row.to_vec(), 0)]), NO_NOISE, Level::new()));
            assert!(
                norm <= 1.0 + 1e-5 && (exponent < 2 || norm > 0.999 || exponent > 30),
                "{norm} at 1e{exponent}"
            );
        }
    }
}

fn check_scaled_rows(case: Case) {
    for exponent in -40..=38 {
        for (features, label) in &case.rows.0 {
            let row =
                Rows(vec![(features.iter().map(|value| value * 10f32.powi(exponent)).collect(), *label)]);
            let norm = norm(&private_sum(&case, &row, NO_NOISE, Level::new()));
            assert!(norm <= 1.0 + 1e-5, "a norm of {norm} at 1e{exponent}");
        }
    }
}

#[test]
fn noise_is_gaussian_at_the_stated_scale_even_for_an_empty_sample() {
    let case = Case::new([999, 1, 1], &[], 100, 5);
    let privacy = PrivateSteps { steps: 1, rate: 0.0, clip: 0.5, noise: 3.0 };
    let noise = private_sum(&case, &case.rows, privacy, Level::new());
    let moment =
        |power| noise.iter().map(|value| (value / 1.5).powi(power)).sum::<f64>() / noise.len() as f64;
    // Four standard errors of 100,000 draws.
    assert_close(&[moment(1)], &[0.0], 0.013);
    assert_close(&[moment(2)], &[1.0], 0.018);
    assert_close(&[moment(4)], &[3.0], 0.124);
    assert_eq!(noise, private_sum(&case, &Rows(Vec::new()), privacy, Level::new()));
}

#[test]
fn noise_is_normal_into_its_tails_and_each_value_is_independent() {
    const DRAWS: usize = 4_000_003;
    for level in levels() {
        let mut noise = vec![0.0; DRAWS];
        add_noise(level, &mut noise, 1.0, &mut seeded(5));
        let noise = widen(&noise);
        // Past 3.9, every value comes from a radius that was drawn afresh.
        for mark in [0.0, 0.01, 0.5, 1.0, 2.0, 3.0, 3.5, 3.9, 4.2, 4.5] {
            let expected = DRAWS as f64 * libm::erfc(mark / 2f64.sqrt()) / 2.0;
            for side in [-1.0, 1.0] {
                let beyond = noise.iter().filter(|&value| side * value > mark).count();
                assert_close(&[beyond as f64], &[expected], 4.0 * expected.sqrt());
            }
        }
        // Values 128 apart share a radius, and the next draw starts 256 further on.
        for lag in [1, 4, 8, 16, 128, 256] {
            let pairs = || noise.iter().zip(&noise[lag..]);
            let product = pairs().map(|(a, b)| a * b).sum::<f64>();
            let squares = pairs().map(|(a, b)| (a * a - 1.0) * (b * b - 1.0) / 2.0).sum::<f64>();
            assert_close(&[product, squares], &[0.0; 2], 4.0 * (DRAWS as f64).sqrt());
        }
    }
}

/// Records which rows are read.
struct Watched(usize, Mutex<Vec<usize>>);

impl Examples for Watched {
    fn len(&self) -> usize {
        self.0
    }

    fn label(&self, _: usize) -> usize {
        0
    }

    fn features(&self, row: usize, _: &mut [f32]) {
        self.1.lock().unwrap().push(row);
    }
}

#[test]
fn rows_are_sampled_independently() {
    let Case { architecture, mut parameters, .. } = Case::new([1, 1, 1], &[], 2, 0);
    let rows = Watched(3, Mutex::default());
    let privacy = PrivateSteps { steps: 20_000, rate: 0.3, ..NO_NOISE };
    let mut shares = [0.0; 8];
    let mut tally = |done, _| {
        let subset: usize = rows.1.lock().unwrap().drain(..).map(|row| 1 << row).sum();
        shares[subset] += if done > 0 { 1.0 / 19_999.0 } else { 0.0 };
        true
    };
    let mut trainer = Trainer::new(&architecture, 1);
    trainer.train_private(&mut parameters, &rows, PROBE, &privacy, &mut seeded(4), &mut tally);
    let chance =
        |subset: u32| 0.3f64.powi(subset.count_ones() as i32) * 0.7f64.powi(3 - subset.count_ones() as i32);
    assert_close(&shares, &(0..8).map(chance).collect::<Vec<_>>(), 0.012);
}

#[test]
fn settings_out_of_range_train_nothing() {
    let case = Case::mixed(4);
    let mut trainer = Trainer::new(&case.architecture, BATCH);
    let rates = [f64::NAN, -0.1, 1.1].map(|rate| PrivateSteps { rate, ..NO_NOISE });
    let clips = [f32::NAN, 0.0, f32::INFINITY].map(|clip| PrivateSteps { clip, ..NO_NOISE });
    let noises = [f32::NAN, -1.0, f32::INFINITY].map(|noise| PrivateSteps { noise, ..NO_NOISE });
    for privacy in [rates, clips, noises].concat() {
        let mut model = case.parameters.clone();
        assert_eq!(
            trainer.train_private(&mut model, &case.rows, PROBE, &privacy, &mut seeded(0), &mut |_, _| true),
            0
        );
        assert_eq!(model, case.parameters);
    }
}

//! The vector forms of elementary functions, against the standard library's in double precision.

use fearless_simd::{dispatch, prelude::*};

use super::*;
use crate::{
    kernels::functions::{exp, ln, sin_cos, tanh},
    layers::{Activation, Curve, Forward, Operator, Pass, Shape},
};

const POINTS: usize = 1 << 15;

fn between(low: f32, high: f32) -> impl Iterator<Item = f32> {
    (0..POINTS).map(move |point| low + (high - low) * point as f32 / (POINTS - 1) as f32)
}

#[track_caller]
fn assert_near(x: f32, found: f32, expected: f64, tolerance: f64) {
    assert!((f64::from(found) - expected).abs() <= tolerance, "at {x}: found {found}, expected {expected}");
}

fn check_functions<S: Simd>(simd: S) {
    let at = |x| S::f32s::splat(simd, x);
    let relatively =
        |x, found: S::f32s, expected: f64| assert_near(x, found[0], expected, 4e-7 * expected.abs());
    for x in between(-80.0, 80.0) {
        relatively(x, exp(simd, at(x)), f64::from(x).exp());
        let positive = x.exp();
        relatively(positive, ln(simd, at(positive)), f64::from(positive).ln());
        relatively(positive, tanh(simd, at(positive)), f64::from(positive).tanh());
        relatively(-positive, tanh(simd, at(-positive)), -f64::from(positive).tanh());
    }
    for x in between(-std::f32::consts::FRAC_PI_2, std::f32::consts::FRAC_PI_2) {
        let (sin, cos) = sin_cos(simd, at(x));
        assert_near(x, sin[0], f64::from(x).sin(), 3e-7);
        assert_near(x, cos[0], f64::from(x).cos(), 3e-7);
    }
}

#[test]
fn elementary_functions_are_right_to_a_few_units_in_the_last_place() {
    for level in levels() {
        dispatch!(level, simd => check_functions(simd));
    }
}

/// A curve's values and slopes.
fn trace(curve: Curve, level: Level, input: &[f32]) -> [Vec<f32>; 2] {
    let (lanes, [mut values, mut slopes]) = (input.len(), [input.to_vec(), input.to_vec()]);
    let layer = Activation::new(Shape::Flat(1), curve).unwrap();
    let (output, memo, scratch) = (&mut values[..], &mut [][..], &mut [][..]);
    layer.forward(Forward { level, lanes, training: true, input, output, memo, scratch }, &[]);
    let pass = Pass { level, lanes, input, output: &values, output_gradient: &vec![1.0; lanes], memo: &[] };
    layer.backward(pass, &[], &mut slopes);
    [values, slopes]
}

#[test]
fn smooth_activations_hold_far_from_zero_and_keep_nan() {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let curves: [(Curve, &dyn Fn(f64) -> f64); 4] = [
        (Curve::Tanh, &f64::tanh),
        (Curve::Sigmoid, &sigmoid),
        (Curve::Silu, &|x| x * sigmoid(x)),
        (Curve::Gelu, &|x| x * libm::erfc(-x / 2f64.sqrt()) / 2.0),
    ];
    let input: Vec<_> = between(-40.0, 40.0).chain(between(-1e30, 1e30)).collect();
    for (level, (curve, exact)) in levels().into_iter().flat_map(|level| curves.map(|curve| (level, curve))) {
        let [values, slopes] = trace(curve, level, &input);
        for ((&x, value), slope) in input.iter().zip(values).zip(slopes) {
            let (wide, size) = (f64::from(x), f64::from(x.abs().max(1.0)));
            assert_near(x, value, exact(wide), 5e-7 * exact(wide).abs().max(1.0));
            assert_near(
                x,
                slope,
                (exact(wide + 1e-5 * size) - exact(wide - 1e-5 * size)) / (2e-5 * size),
                3e-6,
            );
        }
        assert!(
            trace(curve, level, &[f32::NAN; 32]).concat().iter().all(|value| value.is_nan()),
            "{curve:?} hid a NaN"
        );
    }
}

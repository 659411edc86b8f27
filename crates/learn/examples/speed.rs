//! Trains what `scripts/bench training` asks for, natively or as WebAssembly. The caller takes the time.
//!
//! Each request is a line of JSON: a [`Case`] to get ready, or a number of passes to make over it. The answer is the
//! examples gone through. It exits on a request that it cannot follow.

use std::hint::black_box;

use fearless_simd::{Level, dispatch, prelude::*};
use rand::{RngExt, SeedableRng, rngs::ChaCha20Rng};
use serde::Deserialize;
use tabswarm_learn::{AdamW, Architecture, Examples, Input, Layer, Optimiser, PrivateSteps, Sgd, Trainer};

#[derive(Deserialize)]
struct Case {
    work: Work,
    /// Channels, height and width. For text, the first is the tokens in a row.
    input: [usize; 3],
    vocabulary: Option<usize>,
    layers: Vec<Layer>,
    classes: usize,
    batch: usize,
    /// The steps in one pass.
    steps: usize,
    lr: f32,
    momentum: f32,
    threads: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Work {
    Sgd,
    AdamW,
    Private,
    Evaluate,
    /// No model: multiply-adds in registers, which count as the examples.
    Ceiling,
}

/// Random features, row after row.
struct Noise {
    features: Vec<f32>,
    rows: usize,
    classes: usize,
}

impl Examples for Noise {
    fn len(&self) -> usize {
        self.rows
    }

    fn label(&self, row: usize) -> usize {
        row % self.classes
    }

    fn features(&self, row: usize, out: &mut [f32]) {
        out.copy_from_slice(&self.features[row * out.len()..][..out.len()]);
    }
}

/// Makes one pass, and gives the examples in it.
type Pass = Box<dyn FnMut() -> usize>;

fn prepare(case: Case) -> Pass {
    let Case { work, vocabulary, classes, batch, steps, lr, momentum, .. } = case;
    // The generator that volunteers use, since DP-SGD and dropout spend much of their time in it.
    let mut rng = ChaCha20Rng::seed_from_u64(0);
    let tokens = vocabulary.map(|vocabulary| Input::Tokens { length: case.input[0], vocabulary });
    let architecture = Architecture::new(tokens.unwrap_or(case.input.into()), &case.layers, classes)
        .expect("the case is a valid model");
    let feature = |_| match vocabulary {
        None => rng.random(),
        Some(vocabulary) => rng.random_range(0..vocabulary) as f32,
    };
    let features = (0..steps * batch * case.input.iter().product::<usize>()).map(feature).collect();
    let rows = Noise { features, rows: steps * batch, classes };
    let start = architecture.initial_parameters(&mut rng);
    let mut trainer = Trainer::new(&architecture, batch).with_threads(case.threads.unwrap_or(1));
    let optimiser: Optimiser = match work {
        Work::AdamW => AdamW::default().into(),
        _ => Sgd { lr, momentum, weight_decay: 0.0 }.into(),
    };
    let privacy = PrivateSteps { steps, rate: 1.0 / steps as f64, clip: 1.0, noise: 1.0 };
    Box::new(move || {
        let (model, rng, proceed) = (&mut start.clone(), &mut rng, &mut |_, _| true);
        match work {
            Work::Sgd | Work::AdamW => _ = trainer.train(model, &rows, optimiser, 1, rng, proceed),
            Work::Private => _ = trainer.train_private(model, &rows, optimiser, &privacy, rng, proceed),
            Work::Evaluate => _ = black_box(trainer.evaluate(model, &rows)),
            Work::Ceiling => return dispatch!(Level::new(), simd => multiply_adds(simd)),
        }
        rows.len()
    })
}

/// Twelve sums that wait for nothing but themselves.
#[inline(always)]
fn multiply_adds<S: Simd>(simd: S) -> usize {
    const TURNS: usize = 100_000;
    let factor = S::f32s::splat(simd, black_box(0.5));
    let mut sums = black_box([factor; 12]);
    for _ in 0..TURNS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums).len() * TURNS * S::f32s::LEN
}

fn answer(ready: &mut Option<Pass>, request: &str) -> f64 {
    let Ok(passes) = request.parse::<usize>() else {
        *ready = Some(prepare(serde_json::from_str(request).expect("the request is a case or a number")));
        return 0.0;
    };
    let pass = ready.as_mut().expect("a case comes first");
    (0..passes).map(|_| pass() as f64).sum()
}

fn main() -> std::io::Result<()> {
    let mut ready = None;
    for request in std::io::stdin().lines() {
        println!("{}", answer(&mut ready, &request?));
    }
    Ok(())
}

/// WebAssembly has no standard input, so it takes a request a letter at a time, and answers at the end of the line.
#[cfg(target_family = "wasm")]
#[expect(unsafe_code, reason = "nothing else in this module has the name")]
#[unsafe(no_mangle)]
extern "C" fn take_letter(letter: u8) -> f64 {
    thread_local!(static STATE: std::cell::RefCell<(Option<Pass>, String)> = Default::default());
    STATE.with_borrow_mut(|(ready, request)| {
        if letter == b'\n' {
            return answer(ready, &std::mem::take(request));
        }
        request.push(letter.into());
        0.0
    })
}

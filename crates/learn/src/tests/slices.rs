//! Training in slices, and with a pull.

use super::*;
use crate::{AdamW, Course, Optimiser, PrivateSteps, Pull};

const SGD: Sgd = Sgd { lr: 0.02, momentum: 0.9, weight_decay: 0.01 };
const PRIVATE: Course = Course::Private(PrivateSteps { steps: 12, rate: 0.3, clip: 1.0, noise: 1.0 });

#[test]
fn slices_give_the_bits_of_unbroken_training_wherever_it_stops() {
    for case in [Case::rich(14, 0.3), Case::text(14)] {
        let mut trainer = Trainer::new(&case.architecture, 4);
        let correction = pytorch::pattern(case.parameters.len(), 3);
        let pulls = [Pull::default(), Pull { proximal: 0.1, correction: Some(&correction) }];
        for optimiser in [Optimiser::from(SGD), AdamW::default().into()] {
            for (course, pull) in [Course::Epochs(3), PRIVATE].into_iter().flat_map(|c| pulls.map(|p| (c, p)))
            {
                let mut train = |ends: &[usize]| {
                    let (mut model, mut rng) = (case.parameters.clone(), seeded(4));
                    trainer.begin(&model, &case.rows, optimiser, course, pull);
                    for &end in ends {
                        let over =
                            trainer.advance(&mut model, &case.rows, &mut rng, &mut |done, _| done < end);
                        assert_eq!(over, end >= 12);
                        trainer.evaluate(&case.parameters, &case.rows);
                    }
                    let steps = trainer.finish(&mut model);
                    assert!(trainer.advance(&mut model, &case.rows, &mut rng, &mut |_, _| true));
                    (steps, model.into_iter().map(f32::to_bits).collect::<Vec<_>>())
                };
                let (whole, stopped) = (train(&[99]), train(&[7]));
                assert_eq!((whole.0, stopped.0), (12, 7));
                assert_ne!(whole.1, stopped.1);
                assert_eq!(train(&[0, 1, 4, 4, 6, 11, 12, 99]), whole);
                assert_eq!(train(&[2, 5, 7]), stopped);
            }
        }
    }
}

/// The reference takes one step at a time. The first model has rows that no example uses, and the second frozen layers.
#[test]
fn a_pull_adds_to_the_gradient_of_every_trainable_parameter() {
    let sparse = Case::new(Input::Tokens { length: 1, vocabulary: 40 }, &[bag(2)], 2, 5);
    for mut case in [sparse, Case::new([3, 1, 1], &[dense(3), frozen(dense(3)), TANH], 2, 5)] {
        let (start, mut found) = (case.parameters.clone(), case.parameters.clone());
        let correction = pytorch::pattern(case.architecture.trainable_count(), 7);
        let mut trainer = Trainer::new(&case.architecture, 5);
        let pull = Pull { proximal: 2.0, correction: Some(&correction) };
        trainer.begin(&found, &case.rows, SGD, Course::Epochs(6), pull);
        trainer.advance(&mut found, &case.rows, &mut seeded(0), &mut |_, _| true);
        trainer.finish(&mut found);

        let mut velocity = vec![0.0; found.len()];
        for _ in 0..6 {
            let gradient = case.gradient(&case.rows, Level::new());
            for (at, term) in case.architecture.trainable_ranges().into_iter().flatten().zip(&correction) {
                let value = &mut case.parameters[at];
                let slope =
                    gradient[at] as f32 + SGD.weight_decay * *value + 2.0 * (*value - start[at]) + term;
                velocity[at] = SGD.momentum * velocity[at] + slope;
                *value -= SGD.lr * velocity[at];
            }
        }
        assert_close(&widen(&found), &widen(&case.parameters), 1e-6);
    }
}

#[test]
fn the_reach_is_how_far_a_constant_gradient_goes() {
    for momentum in [0.0, 0.5, 0.9, 0.999] {
        let (sgd, mut velocity, mut distance) = (Sgd { lr: 0.25, momentum, weight_decay: 0.0 }, 0.0, 0.0);
        for steps in 1..50 {
            velocity = f64::from(momentum) * velocity + 1.0;
            distance += 0.25 * velocity;
            assert_close(&[sgd.reach(steps.into())], &[distance], 1e-8);
        }
    }
}

//! Training on several threads.

use super::*;
use crate::{PrivateSteps, trainer::Crew};

/// Each example is so much work that a tile of them is worth a thread.
fn heavy(rows: usize, rate: f32) -> Case {
    Case::new([8, 12, 12], &[conv(24, 5), RELU, Layer::Dropout { rate }, Layer::GlobalAvgPool {}], 3, rows)
}

fn trainer(case: &Case, threads: usize) -> Trainer {
    Trainer::new(&case.architecture, case.rows.len()).with_threads(threads)
}

#[test]
fn threads_find_the_gradient_that_one_does() {
    let case = heavy(139, 0.0);
    let privacy = PrivateSteps { steps: 1, rate: 0.9, clip: 0.1, noise: 0.0 };
    let gradients = |trainer: &mut Trainer| {
        let (rows, rng) = (&case.rows, || seeded(2));
        let plain = case.probe(|model| trainer.train(model, rows, PROBE, 1, &mut rng(), &mut |_, _| true));
        let private = case
            .probe(|model| trainer.train_private(model, rows, PROBE, &privacy, &mut rng(), &mut |_, _| true));
        [plain, private].concat()
    };
    let expected = gradients(&mut trainer(&case, 1));
    for threads in [2, 3, 64] {
        let found = gradients(&mut trainer(&case, threads));
        assert_close(&found, &expected, 1e-6);
        assert_ne!(found, expected, "the sums were taken in one thread's order");
    }
}

#[test]
fn a_seed_and_a_count_of_threads_decide_the_result() {
    let case = heavy(100, 0.3);
    let sgd = Sgd { lr: 0.02, momentum: 0.9, weight_decay: 1e-4 };
    let trained = || {
        let mut model = case.parameters.clone();
        trainer(&case, 3).train(&mut model, &case.rows, sgd, 5, &mut seeded(7), &mut |_, _| true);
        model
    };
    assert_eq!(trained(), trained());
}

#[test]
fn little_work_stays_on_one_thread() {
    let crew = |case: Case| Crew::new(&case.architecture, Level::new(), 8);
    assert_eq!(crew(Case::mixed(0)).unwrap().share(64), None);
    assert_eq!(crew(heavy(0, 0.0)).unwrap().share(256), Some(32));
    assert!(crew(Case::text(0)).is_none());
}

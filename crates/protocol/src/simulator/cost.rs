//! How long things take. Every duration comes from here and from the seed, never from a clock.

use std::ops::RangeInclusive;

use crate::{
    Millis, Study,
    manifest::Task,
    worker::{Job, training::SLICE},
};

/// Making a connection to the node, or a direct link.
pub const DIAL: RangeInclusive<Millis> = 100..=900;
/// The wait before a lost connection to the node is made again.
pub const REDIAL: RangeInclusive<Millis> = 1000..=3000;
/// How long a dropped peer is refused.
pub const REFUSAL: Millis = 5000;
/// How long a peer takes to notice that a connection is dead.
pub const NOTICE: RangeInclusive<Millis> = 15_000..=30_000;
/// A durable write.
pub const DISK: Millis = 10;
/// How much slower than the quickest a volunteer's device may be.
pub const SLOWNESS: RangeInclusive<f64> = 1.0..=3.0;
/// How much slower than the quickest the usual device is.
pub const USUAL_SLOWNESS: f64 = (*SLOWNESS.start() + *SLOWNESS.end()) / 2.0;

/// Nanoseconds for each parameter, on the quickest device.
const TRAIN_EXAMPLE: f64 = 4.0;
const DEAL: f64 = 500.0;
const USE_SHARE: f64 = 10.0;
const NODE_JOB: f64 = 100.0;

fn millis(study: &Study, nanoseconds_each: f64) -> f64 {
    study.length().max(study.graph().longest_sum()) as f64 * nanoseconds_each / 1e6
}

/// The milliseconds of one training step.
pub fn step(study: &Study, slowness: f64) -> f64 {
    millis(study, TRAIN_EXAMPLE * study.keys().train.batch as f64 * slowness)
}

/// A job of a volunteer with this many examples to train on. `steps_left` is carried from slice to slice.
pub fn volunteer_job(
    study: &Study,
    job: &Job,
    examples: usize,
    slowness: f64,
    steps_left: &mut usize,
) -> Millis {
    let (train, private) = (&study.keys().train, study.budget().and_then(|budget| budget.private_steps()));
    let each = |nanoseconds: f64| millis(study, nanoseconds * slowness);
    let step = step(study, slowness);
    let slice = |left: &mut usize| {
        let steps = ((SLICE as f64 / step).ceil() as usize).min(*left);
        *left -= steps;
        steps as f64 * step
    };
    let time = match job {
        Job::Train { manifest, .. } if manifest.task == Task::Train => {
            *steps_left =
                private.map_or(examples.div_ceil(train.batch) * train.epochs, |private| private.steps);
            slice(steps_left)
        }
        Job::Resume { stop: false } => slice(steps_left),
        Job::Resume { .. } | Job::Abridge if private.is_some() => slice(steps_left),
        Job::Deal { .. } => each(DEAL),
        Job::Query { dealers, .. } | Job::Sum { dealers, .. } => each(USE_SHARE * dealers.len() as f64),
        _ => each(USE_SHARE),
    };
    1 + time as Millis
}

/// A job of the node.
pub fn node_job(study: &Study) -> Millis {
    1 + millis(study, NODE_JOB) as Millis
}

//! What FedAdam, FedYogi and FedAdagrad share (Reddi et al., 2021).

use super::{Memory, Setting};

/// Added to the divisor. A parameter whose updates are far below it moves in proportion to them.
pub const fn tau(default: f64) -> Setting {
    Setting { key: "tau", default, range: 1e-12..=100.0 }
}

/// Moves each parameter by `rate` times the running mean of its updates, over `tau` plus the root of their second moment.
/// The mean keeps the share `kept` each round, and `gather(moment, square)` takes one more update into the moment.
pub fn step(
    memory: &mut Memory,
    update: &mut [f32],
    [rate, kept, tau]: [f32; 3],
    gather: impl Fn(f32, f32) -> f32,
) {
    let [means, moments] = memory.vectors(update.len());
    for ((change, mean), moment) in update.iter_mut().zip(means).zip(moments) {
        *mean = kept * *mean + (1.0 - kept) * *change;
        *moment = gather(*moment, *change * *change);
        *change = rate * *mean / (moment.sqrt() + tau);
    }
}

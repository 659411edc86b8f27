//! What FedAdam, FedYogi and FedAdagrad share (Reddi et al., 2021).

use super::{Memory, Setting, Strategy};

pub const BETA_1: Setting = Setting::share("beta_1", 0.9);
pub const BETA_2: Setting = Setting::share("beta_2", 0.99);
/// Added to the divisor. A parameter whose updates are far below it moves in proportion to them.
pub const TAU: Setting = Setting { key: "tau", default: 1e-3, range: 1e-12..=100.0 };

/// Moves each parameter by `rate` times its updates' running mean, of which the share `kept` is the last one, over the
/// root of their second moment. `gather(moment, square)` takes one more update into that moment.
pub fn step(
    strategy: &Strategy,
    memory: &mut Memory,
    update: &mut [f32],
    [rate, kept]: [f32; 2],
    gather: impl Fn(f32, f32) -> f32,
) {
    let tau = strategy.get(&TAU);
    let [means, moments] = memory.vectors(update.len());
    for ((change, mean), moment) in update.iter_mut().zip(means).zip(moments) {
        *mean = kept * *mean + (1.0 - kept) * *change;
        *moment = gather(*moment, *change * *change);
        *change = rate * *mean / (moment.sqrt() + tau);
    }
}

//! FedAdam: the node applies the mean update with Adam.

use super::{Local, Memory, Round, Rule, Setting, Strategy, adaptive};

const RATE: Setting = Setting::server_lr(0.03);
const BETA_1: Setting = Setting::share("beta_1", 0.9);
const BETA_2: Setting = Setting::share("beta_2", 0.99);
const TAU: Setting = adaptive::tau(0.001);

pub const RULE: Rule =
    Rule { name: "fedadam", settings: &[RATE, BETA_1, BETA_2, TAU], local: Local::Plain, step };

fn step(strategy: &Strategy, _: &Round, memory: &mut Memory, update: &mut [f32]) {
    let [rate, first, second, tau] = [RATE, BETA_1, BETA_2, TAU].map(|setting| strategy.get(&setting));
    // The paper does not make up for the moments' start at zero. Flower does, counting from 2, and we match Flower.
    let filled = |beta: f32| 1.0 - f64::from(beta).powf(f64::from(memory.steps()) + 1.0);
    let rate = rate * (filled(second).sqrt() / filled(first)) as f32;
    adaptive::step(memory, update, [rate, first, tau], |moment, square| {
        second * moment + (1.0 - second) * square
    });
}

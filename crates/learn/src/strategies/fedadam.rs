//! FedAdam: the node applies the mean update with Adam.

use super::{
    Local, Memory, Round, Rule, Setting, Strategy,
    adaptive::{self, BETA_1, BETA_2, TAU},
};

const RATE: Setting = Setting::server_lr(0.03);

pub const RULE: Rule =
    Rule { name: "fedadam", settings: &[RATE, BETA_1, BETA_2, TAU], local: Local::Plain, step };

fn step(strategy: &Strategy, _: &Round, memory: &mut Memory, update: &mut [f32]) {
    let [rate, first, second] = [RATE, BETA_1, BETA_2].map(|setting| strategy.get(&setting));
    // The paper does not make up for the moments' start at zero. Flower does, counting from 2, and we match Flower.
    let filled = |beta: f32| 1.0 - f64::from(beta).powf(f64::from(memory.steps()) + 1.0);
    let rate = rate * (filled(second).sqrt() / filled(first)) as f32;
    adaptive::step(strategy, memory, update, [rate, first], |moment, square| {
        second * moment + (1.0 - second) * square
    });
}

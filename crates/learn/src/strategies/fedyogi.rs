//! FedYogi: like FedAdam, with a second moment that falls no faster than it rises.

use super::{
    Local, Memory, Round, Rule, Setting, Strategy,
    adaptive::{self, BETA_1, BETA_2, TAU},
};

const RATE: Setting = Setting::server_lr(0.01);

pub const RULE: Rule =
    Rule { name: "fedyogi", settings: &[RATE, BETA_1, BETA_2, TAU], local: Local::Plain, step };

fn step(strategy: &Strategy, _: &Round, memory: &mut Memory, update: &mut [f32]) {
    let [rate, first, second] = [RATE, BETA_1, BETA_2].map(|setting| strategy.get(&setting));
    adaptive::step(strategy, memory, update, [rate, first], |moment, square| {
        let direction = f32::from(square > moment) - f32::from(square < moment);
        moment + direction * (1.0 - second) * square
    });
}

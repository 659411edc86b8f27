//! FedYogi: like FedAdam, with a second moment that falls no faster than it rises.

use super::{Local, Memory, Round, Rule, Setting, Strategy, adaptive};

const RATE: Setting = Setting::server_lr(0.02);
const BETA_1: Setting = Setting::share("beta_1", 0.5);
const BETA_2: Setting = Setting::share("beta_2", 0.99);
const TAU: Setting = adaptive::tau(0.003);

pub const RULE: Rule =
    Rule { name: "fedyogi", settings: &[RATE, BETA_1, BETA_2, TAU], local: Local::Plain, step };

fn step(strategy: &Strategy, _: &Round, memory: &mut Memory, update: &mut [f32]) {
    let [rate, first, second, tau] = [RATE, BETA_1, BETA_2, TAU].map(|setting| strategy.get(&setting));
    adaptive::step(memory, update, [rate, first, tau], |moment, square| {
        let direction = f32::from(square > moment) - f32::from(square < moment);
        moment + direction * (1.0 - second) * square
    });
}

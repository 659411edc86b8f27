//! FedAdagrad: each parameter's steps shrink with the sum of its squared updates.

use super::{Local, Memory, Round, Rule, Setting, Strategy, adaptive};

const RATE: Setting = Setting::server_lr(0.1);
const TAU: Setting = adaptive::tau(0.05);

pub const RULE: Rule = Rule { name: "fedadagrad", settings: &[RATE, TAU], local: Local::Plain, step };

fn step(strategy: &Strategy, _: &Round, memory: &mut Memory, update: &mut [f32]) {
    let (rate, tau) = (strategy.get(&RATE), strategy.get(&TAU));
    adaptive::step(memory, update, [rate, 0.0, tau], |moment, square| moment + square);
}

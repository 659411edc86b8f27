//! FedAdagrad: each parameter's steps shrink with the sum of its squared updates.

use super::{
    Local, Memory, Round, Rule, Setting, Strategy,
    adaptive::{self, TAU},
};

const RATE: Setting = Setting::server_lr(0.03);

pub const RULE: Rule = Rule { name: "fedadagrad", settings: &[RATE, TAU], local: Local::Plain, step };

fn step(strategy: &Strategy, _: &Round, memory: &mut Memory, update: &mut [f32]) {
    adaptive::step(strategy, memory, update, [strategy.get(&RATE), 0.0], |moment, square| moment + square);
}

//! FedAvgM (Hsu et al., 2019): the node applies the mean update with momentum.

use super::{Local, Memory, Round, Rule, Setting, Strategy};

const RATE: Setting = Setting::server_lr(1.0);
const MOMENTUM: Setting = Setting::share("server_momentum", 0.5);

pub const RULE: Rule = Rule { name: "fedavgm", settings: &[RATE, MOMENTUM], local: Local::Plain, step };

fn step(strategy: &Strategy, _: &Round, memory: &mut Memory, update: &mut [f32]) {
    let (rate, momentum) = (strategy.get(&RATE), strategy.get(&MOMENTUM));
    let [velocities] = memory.vectors(update.len());
    for (change, velocity) in update.iter_mut().zip(velocities) {
        *velocity = momentum * *velocity + *change;
        *change = rate * *velocity;
    }
}

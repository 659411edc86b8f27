//! FedNova (Wang et al., 2020): taking more steps gives a volunteer no more say.
//!
//! Volunteers divide their updates by their efforts, and the node multiplies the mean by the mean effort.

use super::{Local, Memory, Round, Rule, Strategy};

pub const RULE: Rule = Rule { name: "fednova", settings: &[], local: Local::Normalised, step };

fn step(_: &Strategy, round: &Round, _: &mut Memory, update: &mut [f32]) {
    update.iter_mut().for_each(|change| *change *= round.effort as f32);
}

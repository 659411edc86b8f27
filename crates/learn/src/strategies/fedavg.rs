//! FedAvg (McMahan et al., 2017): the mean update is the change to the model.

use super::{Local, Rule};

pub const RULE: Rule = Rule { name: "fedavg", settings: &[], local: Local::Plain, step: |_, _, _, _| () };

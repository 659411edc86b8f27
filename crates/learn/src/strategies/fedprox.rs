//! FedProx (Li et al., 2020): FedAvg, with local training held near the shared model.

use super::{Local, Rule, Setting, fedavg};

pub const MU: Setting = Setting { key: "proximal_mu", default: 0.01, range: 0.0..=1000.0 };

pub const RULE: Rule = Rule { name: "fedprox", settings: &[MU], local: Local::Proximal, ..fedavg::RULE };

//! Coarse facts about this device. Only those that a study selects on are sent.

use protocol::value::{Config, Scalar};

use crate::browser::field;

/// `cores`, `memory` in GB and `mobile`, as far as the browser tells them. It rounds the memory to a power of two.
pub fn properties() -> Config {
    let navigator = field(&js_sys::global(), "navigator");
    let number = |name| field(&navigator, name).as_f64();
    let facts = [
        ("cores", number("hardwareConcurrency").map(|cores| Scalar::Int(cores as i64))),
        ("memory", number("deviceMemory").map(Scalar::Float)),
        (
            "mobile",
            field(&navigator, "userAgent").as_string().map(|agent| Scalar::Bool(agent.contains("Mobi"))),
        ),
    ];
    facts.into_iter().filter_map(|(name, fact)| Some((name.to_owned(), fact?))).collect()
}

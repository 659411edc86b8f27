//! Chooses a strategy by name, and checks its settings.

use std::ops::RangeInclusive;

use super::{RULES, Rule, Strategy};

/// A number that a study may set under `[aggregate]`.
#[derive(Debug)]
pub struct Setting {
    /// Its key.
    pub key: &'static str,
    /// Its value when the study gives none.
    pub default: f64,
    /// The values that it may have.
    pub range: RangeInclusive<f64>,
}

impl Setting {
    /// What the node multiplies its step by.
    pub(super) const fn server_lr(default: f64) -> Self {
        Self { key: "server_lr", default, range: 1e-6..=100.0 }
    }

    /// A share of something that is kept, or lost, from one round to the next.
    pub(super) const fn share(key: &'static str, default: f64) -> Self {
        Self { key, default, range: 0.0..=0.9999 }
    }
}

/// Why a strategy cannot be had as asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{key}` {what}")]
pub struct Refusal {
    /// `strategy`, or the setting at fault.
    pub key: String,
    /// The rest of a sentence that begins with the key.
    pub what: String,
}

/// The key of every strategy's every setting. Some come more than once.
pub fn setting_keys() -> impl Iterator<Item = &'static str> {
    RULES.iter().flat_map(|rule| rule.settings).map(|setting| setting.key)
}

impl Rule {
    fn place_of(&self, key: &str) -> Option<usize> {
        self.settings.iter().position(|setting| setting.key == key)
    }
}

impl Strategy {
    /// The strategy of this name. A setting that is not given has its default, and one that it does not use is refused.
    pub fn new<'a>(name: &str, given: impl IntoIterator<Item = (&'a str, f64)>) -> Result<Self, Refusal> {
        let refuse = |key: &str, what| Refusal { key: key.to_owned(), what };
        let Some(&rule) = RULES.iter().find(|rule| rule.name == name) else {
            return Err(refuse("strategy", format!("must be one of {}", names(|_| true))));
        };
        let mut values: Vec<_> = rule.settings.iter().map(|setting| setting.default).collect();
        for (key, value) in given {
            let Some(place) = rule.place_of(key) else {
                let users = names(|rule| rule.place_of(key).is_some());
                let hint = if users.is_empty() { users } else { format!("; it is a setting of {users}") };
                return Err(refuse(key, format!("is not used by the strategy \"{name}\"{hint}")));
            };
            let range = &rule.settings[place].range;
            if !range.contains(&value) {
                let what = format!("is {value}, but must be from {} to {}", range.start(), range.end());
                return Err(refuse(key, what));
            }
            values[place] = value;
        }
        Ok(Self { rule, values })
    }

    /// Each setting's key and value.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, f64)> {
        self.rule.settings.iter().map(|setting| setting.key).zip(self.values.iter().copied())
    }

    pub(super) fn get(&self, setting: &Setting) -> f32 {
        self.exact(setting) as f32
    }

    pub(super) fn exact(&self, setting: &Setting) -> f64 {
        self.values[self.rule.place_of(setting.key).expect("a rule lists the settings that it reads")]
    }
}

fn names(keep: impl Fn(&Rule) -> bool) -> String {
    let kept = RULES.iter().filter(|rule| keep(rule));
    kept.map(|rule| format!("\"{}\"", rule.name)).collect::<Vec<_>>().join(", ")
}

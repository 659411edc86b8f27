//! Labels and categories, and how the ways that people spell them are matched.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::de::{self, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::table::number::{self, Mark};

/// A label, a category or a mark for a missing cell. A study writes it as a number, a text or a truth value.
///
/// It matches a cell whatever its case, surrounding spaces and final dot, and `1` matches `1.0`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value(String);

/// The labels that mean one class. A study writes one label, or a list: `classes = [0, [1, 2, 3, 4]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Class(pub Vec<Value>);

impl Value {
    /// The value as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value as a whole number, if writing that number gives the same text.
    pub(crate) fn as_integer(&self) -> Option<i64> {
        self.0.parse().ok().filter(|number: &i64| number.to_string() == self.0)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self(number.to_string())
    }
}

impl<T: Into<Value>> From<T> for Class {
    fn from(label: T) -> Self {
        Self(vec![label.into()])
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_integer() {
            Some(number) => serializer.serialize_i64(number),
            None => serializer.serialize_str(&self.0),
        }
    }
}

impl Serialize for Class {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [only] => only.serialize(serializer),
            labels => labels.serialize(serializer),
        }
    }
}

/// Reads a scalar as text, and hands it to the type that is wanted.
macro_rules! visit_scalars {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E: de::Error>(self, scalar: $scalar) -> Result<Self::Value, E> {
            Ok(Value(scalar.to_string()).into())
        }
    )*};
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct One;
        impl Visitor<'_> for One {
            type Value = Value;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a number or a text")
            }

            visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
        }
        deserializer.deserialize_any(One)
    }
}

impl<'de> Deserialize<'de> for Class {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;
        impl<'de> Visitor<'de> for OneOrMany {
            type Value = Class;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a label, or a list of labels that mean one class")
            }

            visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

            fn visit_seq<A: SeqAccess<'de>>(self, labels: A) -> Result<Class, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(labels).into_deserializer()).map(Class)
            }
        }
        deserializer.deserialize_any(OneOrMany)
    }
}

/// Whether a character is only padding around a cell.
pub(crate) fn is_padding(character: char) -> bool {
    character.is_whitespace() || character.is_control() || matches!(character, '\u{feff}' | '\u{200b}')
}

/// The text in one Unicode form, in which a full-width digit is a digit and an accent is part of its letter.
pub(crate) fn normalised(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { nfkc(text) }
}

#[cfg(not(target_arch = "wasm32"))]
fn nfkc(text: &str) -> Cow<'_, str> {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfkc().normalize(text)
}

/// The browser has the tables already. Unicode never changes the form of a character once it is assigned.
#[cfg(target_arch = "wasm32")]
fn nfkc(text: &str) -> Cow<'_, str> {
    String::from(js_sys::JsString::from(text).normalize("NFKC")).into()
}

/// The text on one line, with single spaces, as a study may quote it.
pub(crate) fn tidy(text: &str) -> String {
    text.split(is_padding).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Writes the spelling that all spellings of a value share into `key`.
pub(crate) fn fold(text: &str, mark: Mark, key: &mut String) {
    use fmt::Write;
    key.clear();
    let text = normalised(text);
    let bare = text.strip_suffix('.').filter(|bare| !bare.is_empty()).unwrap_or(&text);
    // A longer number is an identifier, whose last digits a float would lose.
    if let Some(number) = number::parse(bare, mark).filter(|number| number.abs() < 1e15) {
        // Adding zero turns -0 into 0. Writing to a string cannot fail.
        let _ = write!(key, "{}", number + 0.0);
        return;
    }
    for word in bare.split(is_padding).filter(|word| !word.is_empty()) {
        if !key.is_empty() {
            key.push(' ');
        }
        key.extend(word.chars().flat_map(char::to_lowercase));
    }
}

/// Finds which of a study's values a cell means: by its exact spelling, else by its folded one if only one has that.
pub(crate) struct Lookup {
    exact: HashMap<String, u16>,
    folded: HashMap<String, Option<u16>>,
    key: String,
}

impl Lookup {
    fn new<'a>(values: impl Iterator<Item = (&'a Value, u16)>) -> Self {
        let mut lookup = Self { exact: HashMap::new(), folded: HashMap::new(), key: String::new() };
        for (value, position) in values {
            lookup.exact.insert(value.0.clone(), position);
            fold(&value.0, Mark::Point, &mut lookup.key);
            let shared = lookup.folded.entry(lookup.key.clone()).or_insert(Some(position));
            *shared = shared.filter(|&other| other == position);
        }
        lookup
    }

    pub(crate) fn of_values<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        Self::new(values.into_iter().zip(0..))
    }

    pub(crate) fn of_classes(classes: &[Class]) -> Self {
        Self::new(
            classes.iter().zip(0..).flat_map(|(class, at)| class.0.iter().map(move |label| (label, at))),
        )
    }

    pub(crate) fn find(&mut self, cell: &str, mark: Mark) -> Option<u16> {
        if self.exact.is_empty() {
            return None;
        }
        self.exact.get(cell).copied().or_else(|| {
            fold(cell, mark, &mut self.key);
            *self.folded.get(&self.key)?
        })
    }
}

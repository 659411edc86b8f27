//! What tasks take and give: tables and bytes under tags, and configs of scalars.

use std::{collections::BTreeMap, fmt, ops::Range};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The most bytes in all the globals of a run.
pub const GLOBALS_LIMIT: usize = 256 << 20;
/// The most globals of a run.
pub const TAG_LIMIT: usize = 64;

/// Values by their tags.
pub type Values = BTreeMap<String, Value>;
/// Settings by their names.
pub type Config = BTreeMap<String, Scalar>;
/// Measured numbers by their names.
pub type Metrics = BTreeMap<String, f64>;

/// A global, or an input or an output of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// Numbers in rows. A row is what scatter and gather call an item.
    Table(Table),
    /// Anything else.
    Bytes(Bytes),
}

impl Value {
    /// The table, if it is one.
    pub fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The bytes that it takes in memory.
    pub fn size(&self) -> usize {
        match self {
            Self::Table(table) => 8 * table.values.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

impl crate::stored::Stored for Value {
    const VERSION: u8 = 1;
}

impl From<Table> for Value {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

/// Rows of numbers, all as long as each other. NaN is a missing number.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "(usize, Vec<f64>)")]
pub struct Table {
    columns: usize,
    values: Vec<f64>,
}

impl Table {
    /// A table of these numbers, row after row, if they fill whole rows.
    pub fn new(columns: usize, values: Vec<f64>) -> Result<Self, String> {
        if columns == 0 || !values.len().is_multiple_of(columns) {
            return Err(format!("{} numbers do not fill rows of {columns}", values.len()));
        }
        Ok(Self { columns, values })
    }

    /// A table with one number in each row.
    pub fn column(values: Vec<f64>) -> Self {
        Self { columns: 1, values }
    }

    /// How many numbers each row has.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The rows, in order.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.values.chunks_exact(self.columns)
    }

    /// Every number, row after row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub(crate) fn part(&self, rows: Range<usize>) -> Self {
        let values = self.values[rows.start * self.columns..rows.end * self.columns].to_vec();
        Self { columns: self.columns, values }
    }
}

impl TryFrom<(usize, Vec<f64>)> for Table {
    type Error = String;

    fn try_from((columns, values): (usize, Vec<f64>)) -> Result<Self, String> {
        Self::new(columns, values)
    }
}

impl fmt::Debug for Table {
    // It may be a volunteer's data, so its numbers stay out of logs.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Table of {} columns", self.columns)
    }
}

/// One setting. In a study, bytes are written as a list of numbers from 0 to 255.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "named after their types")]
pub enum Scalar {
    Bool(bool),
    Bytes(Vec<u8>),
    Float(f64),
    Int(i64),
    Text(String),
}

impl Scalar {
    /// The number, whole or not, if it is one.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Float(number) => Some(number),
            Self::Int(number) => Some(number as f64),
            _ => None,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(out),
            Self::Bytes(bytes) => write!(out, "{bytes:?}"),
            Self::Float(number) => number.fmt(out),
            Self::Int(number) => number.fmt(out),
            Self::Text(text) => write!(out, "{text:?}"),
        }
    }
}

/// A [`Config`] as TOML, JSON and JavaScript write it, without the names of the types: `#[serde(with)]`.
pub mod plain_config {
    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(remote = "Scalar", untagged, expecting = "a boolean, a number, a text or a list of bytes")]
    enum Untagged {
        Bool(bool),
        Int(i64),
        Float(f64),
        Text(String),
        Bytes(Vec<u8>),
    }

    #[derive(Serialize, Deserialize)]
    struct Plain(#[serde(with = "Untagged")] Scalar);

    /// Writes it.
    pub fn serialize<S: serde::Serializer>(config: &Config, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(config.iter().map(|(name, scalar)| (name, Plain(scalar.clone()))))
    }

    /// Reads it.
    pub fn deserialize<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Config, D::Error> {
        Ok(BTreeMap::<String, Plain>::deserialize(from)?.into_iter().map(|(name, it)| (name, it.0)).collect())
    }
}

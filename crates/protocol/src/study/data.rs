//! `[data]`: a schema for volunteers' files, or the size of the numbers that callers bring themselves.

use data::Schema;
use serde::Deserialize;

use super::Problem;

/// The most numbers in a vector or in a caller's model.
pub(crate) const LENGTH_LIMIT: usize = 1 << 24;
const TENSOR_LIMIT: usize = 4096;

/// What the volunteers work on.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Data {
    /// A file of rows: a table, images or texts.
    Rows(Schema),
    /// Vectors of this length, or whatever the callers' own tasks work on.
    Vector { length: usize },
    /// A model of the callers' own, with tensors of these shapes.
    Tensors { shapes: Vec<Vec<usize>> },
}

impl Default for Data {
    fn default() -> Self {
        Self::Vector { length: 0 }
    }
}

#[derive(Deserialize)]
struct Only<T> {
    data: T,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Vector {
    #[serde(rename = "kind")]
    _kind: String,
    #[serde(default)]
    length: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tensors {
    #[serde(rename = "kind")]
    _kind: String,
    shapes: Vec<Vec<usize>>,
}

impl Data {
    pub(super) fn read(study: &str, kind: Option<&str>) -> Result<Self, toml::de::Error> {
        Ok(match kind {
            Some("vector") => Self::Vector { length: toml::from_str::<Only<Vector>>(study)?.data.length },
            Some("tensors") => Self::Tensors { shapes: toml::from_str::<Only<Tensors>>(study)?.data.shapes },
            _ => Self::Rows(toml::from_str::<Only<Schema>>(study)?.data),
        })
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        match self {
            Self::Rows(schema) => schema.validate().map_err(Problem::in_data),
            Self::Vector { length } if *length > LENGTH_LIMIT => {
                Err(Problem::new("data.length", format!("is {length}, but must be at most {LENGTH_LIMIT}")))
            }
            Self::Tensors { shapes }
                if shapes.len() > TENSOR_LIMIT
                    || shapes.iter().flatten().any(|&side| side == 0)
                    || !(1..=LENGTH_LIMIT).contains(&self.length()) =>
            {
                let why = format!(
                    "must list 1 to {TENSOR_LIMIT} tensors with no side of 0, and at most {LENGTH_LIMIT} numbers in all"
                );
                Err(Problem::new("data.shapes", why))
            }
            _ => Ok(()),
        }
    }

    /// The schema, if volunteers bring files.
    pub fn schema(&self) -> Option<&Schema> {
        if let Self::Rows(schema) = self { Some(schema) } else { None }
    }

    /// How many numbers a caller brings.
    pub(super) fn length(&self) -> usize {
        let size = |shape: &Vec<usize>| shape.iter().copied().fold(1, usize::saturating_mul);
        match self {
            Self::Rows(_) => 0,
            Self::Vector { length } => *length,
            Self::Tensors { shapes } => shapes.iter().map(size).fold(0, usize::saturating_add),
        }
    }
}

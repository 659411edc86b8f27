//! The study's description of its data.

mod images;
mod keys;
mod table;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub use self::images::ImageSchema;
pub(crate) use self::images::check_label_name;
pub use self::table::{Column, TableSchema, TextSchema};
pub(crate) use self::table::{Input, Unit};
use crate::error::{list, quoted};
use crate::{Class, Error, Value, limits};

/// The study's `[data]` table.
///
/// This needs a format that describes itself, such as TOML or JSON. Unknown keys and wrong types keep their place in
/// the text; for a fault that [`validate`](Self::validate) finds, [`Error::key`] says where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "keys::Keys", into = "keys::Keys")]
pub enum Schema {
    /// Images, each with a class.
    Images(ImageSchema),
    /// Columns of numbers and categories, with a class or a number to predict.
    Table(TableSchema),
    /// One text column of a table, with a class or a number to predict.
    Text(TextSchema),
}

impl Schema {
    /// Checks that the table makes sense and is within the [`limits`].
    pub fn validate(&self) -> Result<(), Error> {
        match self {
            Self::Images(schema) => schema.validate(),
            Self::Table(schema) => schema.validate(None),
            Self::Text(schema) => schema.validate(),
        }
    }

    /// The shape of one row's features: channels, height, width. A table's or a text's is `[1, 1, length]`.
    pub fn input_shape(&self) -> [usize; 3] {
        match self {
            Self::Images(schema) => schema.shape(),
            Self::Table(schema) => [1, 1, schema.inputs().map(|(_, input)| input.width()).sum()],
            Self::Text(schema) => [1, 1, schema.tokens],
        }
    }

    /// For text, how many rows an embedding bag needs. Features are then token ids below this, and 0 is padding.
    pub fn vocabulary(&self) -> Option<usize> {
        match self {
            Self::Text(schema) => Some(schema.vocabulary),
            _ => None,
        }
    }

    /// Whether the model predicts a number rather than a class.
    pub fn is_regression(&self) -> bool {
        self.has_label() && self.class_count() == 0
    }

    /// How many outputs the model has: one for each class, or one for a regression.
    pub fn outputs(&self) -> usize {
        if self.is_regression() { 1 } else { self.class_count() }
    }

    /// How many classes there are. A regression has none.
    pub fn class_count(&self) -> usize {
        self.classes().0.len()
    }

    /// What to call a class: its name if it has one, else its first label.
    pub fn class_name(&self, class: usize) -> String {
        let (classes, names) = self.classes();
        let label = || Some(classes.get(class)?.0.first()?.as_str().to_owned());
        names.get(class).cloned().or_else(label).unwrap_or_else(|| format!("class {class}"))
    }

    /// Whether there is anything to predict. A table may have no label, for statistics or clustering.
    pub fn has_label(&self) -> bool {
        !self.label().is_empty()
    }

    /// The name of the column or array that holds the labels, or nothing.
    pub fn label(&self) -> &str {
        match self {
            Self::Images(ImageSchema { label, .. })
            | Self::Table(TableSchema { label, .. })
            | Self::Text(TextSchema { table: TableSchema { label, .. }, .. }) => label,
        }
    }

    /// The columns that the model reads, and that [`read_row`](Self::read_row) takes. Empty for images and text.
    pub fn input_columns(&self) -> Vec<&Column> {
        let Self::Table(table) = self else { return Vec::new() };
        table.columns.iter().filter(|column| table.is_input(column)).collect()
    }

    /// A name for each of a table's features, such as `age`, `age is missing` and `cp = 4`. Empty for images and text.
    pub fn feature_names(&self) -> Vec<String> {
        let Self::Table(table) = self else { return Vec::new() };
        let mut names = Vec::new();
        for (column, input) in table.inputs() {
            let Column { name, categories, hashed, .. } = &table.columns[column];
            match (input, hashed) {
                (Input::Number(_), _) => names.push(name.clone()),
                (_, Some(slots)) => names.extend((0..*slots).map(|slot| format!("{name} in slot {slot}"))),
                (_, None) => {
                    names.extend(categories.iter().map(|value| format!("{name} = {}", value.as_str())));
                    names.push(format!("{name} is other"));
                }
            }
            if !matches!(input, Input::Slot { missing: false, .. }) {
                names.push(format!("{name} is missing"));
            }
        }
        names
    }

    /// One sentence that tells a volunteer what file to bring.
    pub fn wanted(&self) -> String {
        const TABLE: &str = "A CSV, TSV or Excel (.xlsx) file";
        let label = quoted(self.label());
        match self {
            Self::Images(schema) => {
                let folders: Vec<_> = schema
                    .classes
                    .iter()
                    .filter_map(|class| Some(quoted(class.0.first()?.as_str())))
                    .collect();
                let channels =
                    if schema.channels == 1 { String::new() } else { format!(" × {}", schema.channels) };
                format!(
                    "A folder or zip of pictures with one folder a class ({}), or an .npz file with images of \
                     {} × {}{channels} in the array `x` and their labels in {label}.",
                    list(&folders),
                    schema.height,
                    schema.width
                )
            }
            Self::Table(_) => {
                let names: Vec<_> = self.input_columns().iter().map(|column| quoted(&column.name)).collect();
                let label = if self.has_label() {
                    format!("the label in the column {label}, and ")
                } else {
                    String::new()
                };
                format!("{TABLE} with {label}the columns {}.", list(&names))
            }
            Self::Text(schema) => {
                format!(
                    "{TABLE} with the label in the column {label}, and a text in {}.",
                    quoted(&schema.text)
                )
            }
        }
    }

    pub(crate) fn table(&self) -> Option<&TableSchema> {
        match self {
            Self::Images(_) => None,
            Self::Table(table) | Self::Text(TextSchema { table, .. }) => Some(table),
        }
    }

    /// The columns that are scaled, with their coarse units: the numeric inputs in order, then a regression's label.
    pub(crate) fn numbers(&self) -> Vec<(&Column, Unit)> {
        let label = self.table().filter(|_| self.is_regression()).and_then(TableSchema::label_column);
        self.input_columns()
            .into_iter()
            .chain(label)
            .filter_map(|column| Some((column, column.unit()?)))
            .collect()
    }

    fn classes(&self) -> (&[Class], &[String]) {
        match self {
            Self::Images(ImageSchema { classes, names, .. })
            | Self::Table(TableSchema { classes, names, .. })
            | Self::Text(TextSchema { table: TableSchema { classes, names, .. }, .. }) => (classes, names),
        }
    }
}

fn check_range(key: &'static str, size: usize, range: RangeInclusive<usize>) -> Result<(), Error> {
    if range.contains(&size) {
        return Ok(());
    }
    Err(Error::schema(key, format!("is {size}, and must be from {} to {}", range.start(), range.end())))
}

fn check_classes(classes: &[Class], names: &[String]) -> Result<(), Error> {
    let count = classes.len();
    if !(2..=limits::CLASSES).contains(&count) {
        let problem = format!("must list 2 to {} labels, and lists {count}", limits::CLASSES);
        return Err(Error::schema("classes", problem));
    }
    if classes.iter().any(|class| class.0.is_empty()) {
        return Err(Error::schema("classes", "has an empty list; give each class at least one label"));
    }
    check_values(classes.iter().flat_map(|class| &class.0)).map_err(|why| Error::schema("classes", why))?;
    if !names.is_empty() && names.len() != count {
        let problem = format!("lists {} for {count} classes; name every class, or none", names.len());
        return Err(Error::schema("names", problem));
    }
    check_texts(names.iter().map(String::as_str)).map_err(|why| Error::schema("names", why))
}

fn check_values<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<(), String> {
    check_texts(values.into_iter().map(Value::as_str))
}

/// Checks that a list is short, and that its texts are printable and all different.
fn check_texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for text in texts {
        if !(1..=limits::NAME).contains(&text.chars().count()) || text.contains(char::is_control) {
            return Err(format!("needs names of 1 to {} printable characters", limits::NAME));
        }
        if !seen.insert(text) {
            return Err(format!("lists {text} twice; list each once"));
        }
        if seen.len() > limits::CATEGORIES {
            return Err(format!("lists more than {} values", limits::CATEGORIES));
        }
    }
    Ok(())
}

fn check_name(key: &'static str, name: &str) -> Result<(), Error> {
    check_texts([name]).map_err(|why| Error::schema(key, why))
}

//! The keys of a table study and a text study.

use std::collections::BTreeSet;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{check_classes, check_name, check_range, check_texts, check_values};
use crate::error::{printable, quoted};
use crate::{Class, Error, Value, limits, table};

/// A table from a CSV, TSV or xlsx file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableSchema {
    /// The column to predict. It is empty in a table study that trains nothing and so needs none.
    pub label: String,
    /// The labels, in class order. When empty, the label is a number, and its entry in `columns` gives its scale.
    pub classes: Vec<Class>,
    /// What to call each class. When empty, the labels are shown.
    pub names: Vec<String>,
    /// A column, such as a patient's number, whose rows stay on one side of the held-out split.
    pub group: Option<String>,
    /// What else marks a missing cell, in any column.
    pub missing: Vec<Value>,
    /// The encoding of files that are not UTF-8, such as `windows-1252`.
    pub encoding: Option<String>,
    /// The columns. A file without a header must have exactly these, in this order.
    pub columns: Vec<Column>,
}

/// One text column of a table, as hashed word and character n-grams.
#[derive(Clone, Debug, PartialEq)]
pub struct TextSchema {
    /// The label, and the file's columns. None of them is an input.
    pub table: TableSchema,
    /// The column that holds the text.
    pub text: String,
    /// How many token ids there are, counting 0, the padding.
    pub vocabulary: usize,
    /// How many tokens a row has. Words come first, so a long text loses its character n-grams first.
    pub tokens: usize,
}

/// One column of a table: a number, a category, both (a code that is also a quantity), or skipped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// Its name in a file's header.
    pub name: String,
    /// A number's rough mean. It is 0 if left out.
    pub centre: Option<f64>,
    /// A number's rough standard deviation. Giving it makes the column a number.
    pub scale: Option<f64>,
    /// The values that get a feature each. All others share one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<Value>,
    /// Spreads the values over this many features by their hash, so that the study need not list them.
    pub hashed: Option<usize>,
    /// What else marks a missing cell in this column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Value>,
    /// Leaves the column out. A file with a header need not have it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub skip: bool,
}

/// The centre and scale of a number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unit {
    pub(crate) centre: f64,
    pub(crate) scale: f64,
}

impl Unit {
    pub(crate) fn standardise(self, value: f64) -> f64 {
        (value - self.centre) / self.scale
    }

    pub(crate) fn restore(self, standard: f64) -> f64 {
        standard * self.scale + self.centre
    }

    /// A number as a data set keeps it.
    pub(crate) fn store(self, value: f64) -> f32 {
        (self.standardise(value) as f32).clamp(f32::MIN, f32::MAX)
    }

    /// Undoes [`store`](Self::store). Of the numbers that are stored alike it gives the roundest, so that a
    /// file's 20.2 comes back as 20.2, and an integer on the edge of a bin stays there.
    pub(crate) fn recall(self, cell: f32) -> f64 {
        let near = self.restore(cell.into());
        let gap = f64::from(cell.abs().next_up() - cell.abs()) * self.scale;
        // Both ways are exact up to 10^22, which 10^-n never is.
        let digits = -gap.max(near.abs() * f64::EPSILON).log10().ceil();
        let power = 10_f64.powi(digits.abs() as i32);
        let round =
            if digits > 0.0 { (near * power).round() / power } else { (near / power).round() * power };
        // Adding zero turns -0 into 0.
        if self.store(round) == cell { round + 0.0 } else { near }
    }
}

/// One stored cell of a row, and the features that it turns into.
#[derive(Clone, Copy)]
pub(crate) enum Input {
    /// The value in this unit, then whether it is missing.
    Number(Unit),
    /// A 1 in one of the `slots`, then whether it is missing, unless the column's number says that already.
    Slot { slots: usize, missing: bool },
}

impl Input {
    pub(crate) fn width(self) -> usize {
        match self {
            Self::Number(_) => 2,
            Self::Slot { slots, missing } => slots + usize::from(missing),
        }
    }
}

fn check_marks(marks: &[Value]) -> Result<(), String> {
    if marks.len() > limits::MISSING_MARKS {
        return Err(format!("lists more than {} values", limits::MISSING_MARKS));
    }
    check_values(marks)
}

impl Column {
    pub(crate) fn unit(&self) -> Option<Unit> {
        Some(Unit { centre: self.centre.unwrap_or(0.0), scale: self.scale? })
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = Input> + use<> {
        let listed = (!self.categories.is_empty()).then_some(self.categories.len() + 1);
        let slot = self.hashed.or(listed).map(|slots| Input::Slot { slots, missing: self.scale.is_none() });
        self.unit().map(Input::Number).into_iter().chain(slot)
    }

    fn validate(&self) -> Result<(), String> {
        check_texts([self.name.as_str()]).map_err(|why| format!("`name` {why}"))?;
        check_values(&self.categories).map_err(|why| format!("`categories` {why}"))?;
        check_marks(&self.missing).map_err(|why| format!("`missing` {why}"))?;
        match (self.unit(), self.hashed) {
            (None, _) if self.centre.is_some() => Err("`centre` needs a `scale` beside it".into()),
            (Some(unit), _) if !(1e-30..=1e30).contains(&unit.scale) => {
                Err("`scale` must be from 1e-30 to 1e30".into())
            }
            (Some(unit), _) if !(-1e30..=1e30).contains(&unit.centre) => {
                Err("`centre` must be from -1e30 to 1e30".into())
            }
            (_, Some(_)) if !self.categories.is_empty() => {
                Err("give `categories` or `hashed`, not both".into())
            }
            (_, Some(slots)) if !(2..=limits::CATEGORIES).contains(&slots) => {
                Err(format!("`hashed` must be from 2 to {}", limits::CATEGORIES))
            }
            _ => Ok(()),
        }
    }
}

impl TableSchema {
    pub(crate) fn is_input(&self, column: &Column) -> bool {
        !column.skip && column.name != self.label && column.inputs().next().is_some()
    }

    /// A row's stored cells, each with the position of its column.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = (usize, Input)> {
        let columns = self.columns.iter().enumerate().filter(|(_, column)| self.is_input(column));
        columns.flat_map(|(at, column)| column.inputs().map(move |input| (at, input)))
    }

    pub(crate) fn label_column(&self) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == self.label)
    }

    /// `text` is the text column of a text study.
    pub(crate) fn validate(&self, text: Option<&str>) -> Result<(), Error> {
        if !self.label.is_empty() {
            check_name("label", &self.label)?;
        } else if text.is_some() || !self.classes.is_empty() || !self.names.is_empty() {
            return Err(Error::schema("label", "is missing; name the column to predict"));
        }
        if !self.classes.is_empty() || !self.names.is_empty() {
            check_classes(&self.classes, &self.names)?;
        } else if !self.label.is_empty() && self.label_column().and_then(Column::unit).is_none() {
            let problem = "has neither classes nor a scale; list `data.classes`, or, to predict a number, \
                           give its column a `centre` and a `scale` in `data.columns`";
            return Err(Error::schema("label", problem));
        }
        if let Some(group) = &self.group {
            check_name("group", group)?;
            if *group == self.label {
                return Err(Error::schema("group", "is the label; name a column such as a patient's number"));
            }
        }
        check_marks(&self.missing).map_err(|why| Error::schema("missing", why))?;
        self.encoding.as_deref().map(table::encoding).transpose()?;
        if self.columns.len() > limits::COLUMNS {
            return Err(Error::schema("columns", format!("lists more than {} columns", limits::COLUMNS)));
        }
        self.validate_columns(text)?;
        match self.inputs().map(|(_, input)| input.width()).sum() {
            0 if text.is_none() => {
                Err(Error::schema("columns", "must list a column with a `scale` or `categories`"))
            }
            features if features > limits::FEATURES => {
                let problem = format!("gives {features} features, and the limit is {}", limits::FEATURES);
                Err(Error::schema("columns", problem))
            }
            _ => Ok(()),
        }
    }

    fn validate_columns(&self, text: Option<&str>) -> Result<(), Error> {
        let roles = [Some(self.label.as_str()), self.group.as_deref(), text];
        let mut seen = BTreeSet::new();
        for (index, column) in self.columns.iter().enumerate() {
            let refuse = |problem: String| Error::Column { index, name: printable(&column.name), problem };
            column.validate().map_err(refuse)?;
            if !seen.insert(&column.name) {
                return Err(refuse("is listed twice; list each column once".into()));
            }
            // Otherwise the label could slip in among the inputs.
            if !self.label.is_empty()
                && column.name != self.label
                && table::name_key(&column.name) == table::name_key(&self.label)
                && self.label_column().is_none()
            {
                return Err(refuse(format!("spell it as `data.label` does, {}", quoted(&self.label))));
            }
            if self.is_input(column) && text.is_some() {
                return Err(refuse("a text study reads only its text; write `skip = true`".into()));
            }
            if !self.is_input(column) && !column.skip && !roles.contains(&Some(&column.name)) {
                return Err(refuse("needs a `scale`, `categories`, `hashed` or `skip = true`".into()));
            }
        }
        Ok(())
    }
}

impl TextSchema {
    pub(crate) const VOCABULARY: usize = 8192;
    pub(crate) const TOKENS: usize = 256;

    pub(crate) fn validate(&self) -> Result<(), Error> {
        check_name("text", &self.text)?;
        if table::name_key(&self.text) == table::name_key(&self.table.label) {
            return Err(Error::schema("text", "is the label; name the column that holds the text"));
        }
        check_range("vocabulary", self.vocabulary, 2..=limits::VOCABULARY)?;
        check_range("tokens", self.tokens, 1..=limits::TOKENS)?;
        self.table.validate(Some(&self.text))
    }
}

//! Rows as plain numbers, for tasks that do their own arithmetic, and the way back.

use crate::dataset::Store;
use crate::schema::{Input, Unit};
use crate::{Dataset, Error, Schema};

/// What one number of a table's [plain row](Dataset::plain) stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Field<'a> {
    /// The name of its column. A column that is both a number and a category has two fields.
    pub name: &'a str,
    /// What it holds.
    pub content: Content,
}

/// What a [`Field`] holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// A number in its own unit.
    Number {
        /// The study's rough mean.
        centre: f64,
        /// The study's rough standard deviation.
        scale: f64,
    },
    /// A position in this list of names.
    Category(Vec<String>),
}

impl Schema {
    /// How many numbers a [plain row](Dataset::plain) has, without its label.
    pub fn plain_len(&self) -> usize {
        match self {
            Self::Table(table) => table.inputs().count(),
            _ => self.input_shape().iter().product(),
        }
    }

    /// The numbers of a table's [plain row](Dataset::plain), the label last. Empty for images and text.
    pub fn fields(&self) -> Vec<Field<'_>> {
        let Self::Table(table) = self else { return Vec::new() };
        let number = |unit: Unit| Content::Number { centre: unit.centre, scale: unit.scale };
        let inputs = table.inputs().map(|(at, input)| {
            let column = &table.columns[at];
            let content = match (input, column.hashed) {
                (Input::Number(unit), _) => number(unit),
                (_, Some(slots)) => {
                    Content::Category((0..slots).map(|slot| format!("slot {slot}")).collect())
                }
                (_, None) => {
                    let listed = column.categories.iter().map(|value| value.as_str());
                    Content::Category(listed.chain(["(other)"]).map(Into::into).collect())
                }
            };
            Field { name: &column.name, content }
        });
        let classes = || Content::Category((0..self.class_count()).map(|at| self.class_name(at)).collect());
        let label = self
            .has_label()
            .then(|| Field { name: &table.label, content: self.target_unit().map_or_else(classes, number) });
        inputs.chain(label).collect()
    }

    /// The data set that has these [plain rows](Dataset::plain), which have no labels.
    pub fn read_plain(&self, numbers: &[f64]) -> Result<Dataset, Error> {
        let (mut store, length) = (Store::new(self.clone()), self.plain_len());
        let wrong = || Error::Unusable("the rows do not fit the study's columns".into());
        let below = |number: f64, end: usize| {
            (number.fract() == 0.0 && (0.0..end as f64).contains(&number)).then_some(number).ok_or_else(wrong)
        };
        if length == 0 || !numbers.len().is_multiple_of(length) {
            return Err(wrong());
        }
        store.rows = numbers.len() / length;
        for (at, &number) in numbers.iter().enumerate() {
            match self {
                Self::Images(_) => store.pixels.push(below(number, 256)? as u8),
                Self::Table(_) => store.cells.push(match store.inputs[at % length] {
                    Input::Number(unit) => unit.store(number),
                    Input::Slot { .. } if number.is_nan() => f32::NAN,
                    Input::Slot { slots, .. } => below(number, slots)? as f32,
                }),
                Self::Text(text) => {
                    store.tokens.push(below(number, text.vocabulary)? as u16);
                    store.token_ends.extend((at % length == length - 1).then_some(at as u32 + 1));
                }
            }
        }
        Ok(store.into())
    }

    fn target_unit(&self) -> Option<Unit> {
        self.table().filter(|_| self.is_regression())?.label_column()?.unit()
    }
}

impl Dataset {
    /// The rows as they were read, one after another, however this data set is scaled.
    ///
    /// - A table: its [fields](Schema::fields), with NaN for a missing cell. A number is the file's own if that has
    ///   no more digits than are kept, which is about seven of its distance from the column's centre.
    /// - Images: pixels from 0 to 255, channels first.
    /// - Text: token ids, then zeros.
    ///
    /// If `labelled`, and the schema has a label, each row ends with it: the class's position, or the number.
    pub fn plain(&self, labelled: bool) -> Vec<f64> {
        let schema = self.schema();
        let (length, labelled, unit) =
            (schema.plain_len(), labelled && schema.has_label(), schema.target_unit());
        let mut numbers = Vec::with_capacity(self.len() * (length + usize::from(labelled)));
        let mut tokens = vec![0.0; length];
        for row in 0..self.len() {
            match schema {
                Schema::Images(_) => numbers.extend(self.pixels(row).iter().copied().map(f64::from)),
                Schema::Table(_) => numbers.extend(self.cells(row).map(|(input, cell)| match input {
                    Input::Number(unit) => unit.recall(cell),
                    Input::Slot { .. } => cell.into(),
                })),
                Schema::Text(_) => {
                    self.features(row, &mut tokens);
                    numbers.extend(tokens.iter().copied().map(f64::from));
                }
            }
            if labelled {
                let label = match unit {
                    Some(unit) => self.store.targets.get(self.at(row)).map(|&cell| unit.recall(cell)),
                    None => self.store.classes.get(self.at(row)).map(|&class| class.into()),
                };
                numbers.push(label.unwrap_or(f64::NAN));
            }
        }
        numbers
    }
}

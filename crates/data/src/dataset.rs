//! Rows in memory.

use std::fmt;
use std::sync::Arc;

use crate::scaling::CLAMP;
use crate::schema::{Input, Unit};
use crate::{Error, Scaling, Schema, images};

/// Rows that passed their schema's checks.
///
/// Clones, selections and [scaled](Self::scaled) copies share the rows, which take one byte a pixel, four a cell and
/// two a token. Like a slice, a data set panics when given a row that it does not have, or a buffer of the wrong length.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) store: Arc<Store>,
    /// Which of the store's rows this data set holds, in order.
    rows: Arc<[u32]>,
    /// The centre and scale of each of the schema's numbers, measured in its coarse unit.
    units: Arc<[Unit]>,
}

/// What a reader fills, row after row. The lists that its kind of data does not use stay empty.
pub(crate) struct Store {
    pub(crate) schema: Schema,
    pub(crate) rows: usize,
    /// Channels first.
    pub(crate) pixels: Vec<u8>,
    pub(crate) inputs: Vec<Input>,
    /// For each input, a number in its coarse unit or a slot. NaN when missing.
    pub(crate) cells: Vec<f32>,
    pub(crate) tokens: Vec<u16>,
    /// Where each row's tokens end.
    pub(crate) token_ends: Vec<u32>,
    pub(crate) classes: Vec<u16>,
    /// In the label's coarse unit.
    pub(crate) targets: Vec<f32>,
    /// The hash of each row's group.
    pub(crate) groups: Vec<u64>,
    /// Each photo's path.
    pub(crate) paths: Vec<String>,
}

impl Store {
    pub(crate) fn new(schema: Schema) -> Self {
        let inputs =
            schema.table().map_or_else(Vec::new, |table| table.inputs().map(|(_, input)| input).collect());
        Self {
            schema,
            rows: 0,
            pixels: Vec::new(),
            inputs,
            cells: Vec::new(),
            tokens: Vec::new(),
            token_ends: Vec::new(),
            classes: Vec::new(),
            targets: Vec::new(),
            groups: Vec::new(),
            paths: Vec::new(),
        }
    }
}

impl From<Store> for Dataset {
    fn from(store: Store) -> Self {
        let units = vec![Unit { centre: 0.0, scale: 1.0 }; store.schema.numbers().len()].into();
        Self { rows: (0..store.rows as u32).collect(), units, store: Arc::new(store) }
    }
}

impl Dataset {
    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The schema that read the rows.
    pub fn schema(&self) -> &Schema {
        &self.store.schema
    }

    /// The row's class: its position in the schema's `classes`. It is 0 in a regression, or if labels were ignored.
    pub fn label(&self, row: usize) -> usize {
        self.store.classes.get(self.at(row)).map_or(0, |&class| class.into())
    }

    /// The row's number to predict, standardised. It is 0 if there are classes, or if labels were ignored.
    pub fn target(&self, row: usize) -> f32 {
        let target = self.store.targets.get(self.at(row)).zip(self.units.last());
        target.map_or(0.0, |(&target, unit)| unit.standardise(target.into()) as f32)
    }

    /// The path of a photo, inside its folder or zip.
    pub fn path(&self, row: usize) -> Option<&str> {
        self.store.paths.get(self.at(row)).map(String::as_str)
    }

    /// Writes what the model reads. `out` must be exactly as long as the schema's input shape.
    ///
    /// - Images: pixels from 0 to 1, channels first.
    /// - A table: the [named features](Schema::feature_names). Numbers are standardised and clamped; a missing one is
    ///   given the mean, and its indicator is 1.
    /// - Text: token ids, then zeros.
    pub fn features(&self, row: usize, out: &mut [f32]) {
        match self.schema() {
            Schema::Images(_) => {
                let pixels = self.pixels(row);
                assert_eq!(out.len(), pixels.len(), "the buffer must hold exactly one row");
                for (feature, &pixel) in out.iter_mut().zip(pixels) {
                    *feature = f32::from(pixel) / 255.0;
                }
            }
            Schema::Table(_) => self.expand(row, out, |number, _, cell| match cell {
                _ if cell.is_nan() => 0.0,
                _ => self.units[number].standardise(cell.into()).clamp(-CLAMP, CLAMP) as f32,
            }),
            Schema::Text(schema) => {
                assert_eq!(out.len(), schema.tokens, "the buffer must hold exactly one row");
                let (at, ends) = (self.at(row), &self.store.token_ends);
                let start = at.checked_sub(1).map_or(0, |before| ends[before]);
                out.fill(0.0);
                for (feature, &token) in
                    out.iter_mut().zip(&self.store.tokens[start as usize..ends[at] as usize])
                {
                    *feature = token.into();
                }
            }
        }
    }

    /// Like [`features`](Self::features), but a table's numbers are as the file has them, and NaN when missing.
    /// [`Scaling::features`] says how to get from these to the others.
    pub fn raw_features(&self, row: usize, out: &mut [f32]) {
        match self.schema() {
            Schema::Table(_) => self.expand(row, out, |_, coarse, cell| coarse.restore(cell.into()) as f32),
            _ => self.features(row, out),
        }
    }

    /// The same rows, with numbers and targets standardised by `scaling` in place of any earlier one. A data set starts
    /// with the coarse scaling, and gets that back if `scaling` is not [valid](Scaling::validate) for its schema.
    pub fn scaled(&self, scaling: &Scaling) -> Dataset {
        Self { units: scaling.relative_units(self.schema()).into(), ..self.clone() }
    }

    /// How many rows each of the schema's classes has.
    pub fn class_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.schema().class_count()];
        for &class in self.rows.iter().filter_map(|&at| self.store.classes.get(at as usize)) {
            counts[usize::from(class)] += 1;
        }
        counts
    }

    /// The given rows, in the given order.
    pub fn select(&self, rows: &[usize]) -> Dataset {
        Self { rows: rows.iter().map(|&row| self.rows[row]).collect(), ..self.clone() }
    }

    /// For images, a compressed `.npz` file that `schema` reads back as these rows.
    pub fn to_npz(&self, schema: &Schema) -> Result<Vec<u8>, Error> {
        schema.validate()?;
        let (Schema::Images(images), Schema::Images(own)) = (schema, self.schema()) else {
            return Err(Error::Write("the data is not images".into()));
        };
        if images.shape() != own.shape() || images.classes.len() != own.classes.len() {
            return Err(Error::Write("the data was read with another schema".into()));
        }
        if self.store.classes.is_empty() {
            return Err(Error::Write("the data was read without its labels".into()));
        }
        images::write(self, images)
    }

    pub(crate) fn pixels(&self, row: usize) -> &[u8] {
        let length = self.schema().input_shape().iter().product();
        &self.store.pixels[self.at(row) * length..][..length]
    }

    pub(crate) fn has_groups(&self) -> bool {
        !self.store.groups.is_empty()
    }

    pub(crate) fn group(&self, row: usize) -> u64 {
        self.store.groups[self.at(row)]
    }

    /// The row's values of the schema's numbers, in their coarse units.
    pub(crate) fn numbers(&self, row: usize) -> impl Iterator<Item = f32> {
        let numbers = self.cells(row).filter(|(input, _)| matches!(input, Input::Number(_)));
        numbers.map(|(_, cell)| cell).chain(self.store.targets.get(self.at(row)).copied())
    }

    pub(crate) fn at(&self, row: usize) -> usize {
        self.rows[row] as usize
    }

    pub(crate) fn cells(&self, row: usize) -> impl Iterator<Item = (Input, f32)> {
        let Store { inputs, cells, .. } = &*self.store;
        inputs.iter().copied().zip(cells[self.at(row) * inputs.len()..].iter().copied())
    }

    /// Turns a table's row into features. `value` gets a number's position among the numbers, its unit and its cell.
    fn expand(&self, row: usize, out: &mut [f32], value: impl Fn(usize, Unit, f32) -> f32) {
        out.fill(0.0);
        let (mut start, mut number) = (0, 0);
        for (input, cell) in self.cells(row) {
            match input {
                Input::Number(coarse) => {
                    out[start] = value(number, coarse, cell);
                    out[start + 1] = cell.is_nan().into();
                    number += 1;
                }
                Input::Slot { .. } if !cell.is_nan() => out[start + cell as usize] = 1.0,
                Input::Slot { slots, missing: true } => out[start + slots] = 1.0,
                Input::Slot { missing: false, .. } => {}
            }
            start += input.width();
        }
        assert_eq!(out.len(), start, "the buffer must hold exactly one row");
    }
}

/// Shows neither the rows nor how many there are, so that a log cannot leak them.
impl fmt::Debug for Dataset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Dataset").field("shape", &self.schema().input_shape()).finish_non_exhaustive()
    }
}

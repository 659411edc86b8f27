//! Turns rows of text into stored cells, and notes what is wrong with them.

use xxhash_rust::xxh64::xxh64;

use super::Row;
use super::layout::Wanted;
use super::number::{self, Mark};
use crate::dataset::Store;
use crate::error::{self, counted, list, printable, quoted};
use crate::reading::{Kind, Report};
use crate::text::Tokeniser;
use crate::value::{Lookup, fold};
use crate::{Column, Dataset, Error, Labels, Reading, Schema, TableSchema, limits};

/// One of the study's columns, in one file.
struct Field<'a> {
    /// Its position among the wanted columns.
    index: usize,
    name: &'a str,
    /// Its position in the file.
    at: Option<usize>,
    mark: Mark,
    column: Option<&'a Column>,
    /// The categories, or the label's classes.
    values: Lookup,
    missing: Lookup,
    /// How many of its cells were missing.
    absent: u64,
}

impl Field<'_> {
    fn cell<'r>(&self, row: &'r Row) -> &'r str {
        self.at.map_or("", |at| row.cell(at))
    }

    fn is_missing(&mut self, cell: &str) -> bool {
        number::is_missing(cell) || self.missing.find(cell, self.mark).is_some()
    }

    /// The cell's number, or nothing if it is missing or unreadable.
    fn number(&mut self, row: &Row, report: &mut Report, outcome: &str) -> Option<f64> {
        let cell = self.cell(row);
        if self.missing.find(cell, self.mark).is_some() {
            return None;
        }
        let (number, at, name) = (number::parse(cell, self.mark), Some(row.number), Some(self.name));
        match number {
            None if !number::is_missing_number(cell) => {
                report.problem(Kind::NotANumber(self.index), at, name, || {
                    format!("{} is not a number, so {outcome}", quoted(cell))
                });
            }
            Some(number) if number::doubtful_mark(cell).is_some_and(|mark| mark != self.mark) => {
                report.problem(Kind::Thousands(self.index), at, name, || {
                    format!(
                        "{} was read as {number}; if that is wrong, write all decimals alike",
                        quoted(cell)
                    )
                });
            }
            _ => {}
        }
        number
    }

    fn hash(&self, cell: &str, key: &mut String) -> u64 {
        fold(cell, self.mark, key);
        xxh64(key.as_bytes(), 0)
    }
}

pub(super) struct Encoder<'a> {
    schema: &'a Schema,
    table: &'a TableSchema,
    labels: Labels,
    pub(super) report: Report,
    store: Store,
    inputs: Vec<Field<'a>>,
    text: Option<Field<'a>>,
    /// Absent when labels are ignored, as is the group.
    label: Option<Field<'a>>,
    group: Option<Field<'a>>,
    /// Columns that are only searched for missing cells.
    unused: Vec<Field<'a>>,
    tokeniser: Tokeniser,
    key: String,
    /// The row as it was understood, while the preview wants more.
    shown: Option<Vec<Option<String>>>,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(
        schema: &'a Schema,
        table: &'a TableSchema,
        labels: Labels,
        wanted: &[Wanted<'a>],
        positions: &[Option<usize>],
        marks: &[Mark],
    ) -> Self {
        let field = |index: usize| {
            let (column, at) = (table.columns.get(index), positions[index]);
            let values = match column {
                _ if wanted[index].is_label => Lookup::of_classes(&table.classes),
                column => Lookup::of_values(column.into_iter().flat_map(|column| &column.categories)),
            };
            let missing = Lookup::of_values(
                column.into_iter().flat_map(|column| &column.missing).chain(&table.missing),
            );
            let mark = at.and_then(|at| marks.get(at).copied()).unwrap_or(Mark::Point);
            Field { index, name: wanted[index].name, at, mark, column, values, missing, absent: 0 }
        };
        let named = |name: &str| wanted.iter().position(|column| column.name == name).map(field);
        let labelled = |name: &str| named(name).filter(|_| labels == Labels::Required);
        let text = if let Schema::Text(schema) = schema { named(&schema.text) } else { None };
        let (inputs, mut unused): (Vec<_>, Vec<_>) = (0..table.columns.len())
            .map(field)
            .partition(|field| field.column.is_some_and(|column| table.is_input(column)));
        unused.retain(|field| {
            field.at.is_some()
                && field.name != table.label
                && text.as_ref().is_none_or(|text| text.name != field.name)
        });
        let (label, group) = (labelled(&table.label), table.group.as_deref().and_then(labelled));
        let mut report = Report::default();
        report.name_columns(label.iter().chain(&text).chain(&inputs).map(|field| field.name));
        let (store, tokeniser, key) = (Store::new(schema.clone()), Tokeniser::default(), String::new());
        Self {
            schema,
            table,
            labels,
            report,
            store,
            inputs,
            text,
            label,
            group,
            unused,
            tokeniser,
            key,
            shown: None,
        }
    }

    /// How many rows have been kept.
    pub(super) fn kept(&self) -> usize {
        self.store.rows
    }

    /// Takes the memory for this many rows at once if it can, so that the cells need not be moved as they grow.
    pub(super) fn expect(&mut self, rows: usize) {
        let cells =
            rows.min(limits::ROWS).saturating_mul(self.store.inputs.len()).min(limits::CELLS as usize);
        self.store.cells = limits::reserve(cells).unwrap_or_default();
    }

    /// Adds a row, unless it is to be left out. `widths` are the fewest and the most cells that it should have.
    pub(super) fn push(&mut self, row: &Row, widths: Option<(usize, usize)>) -> Result<(), Error> {
        self.shown = self.report.wants_preview().then(Vec::new);
        let is_sound = self.check_shape(row, widths);
        if self.labels == Labels::Required && !(is_sound && self.push_label(row)?) {
            self.report.skipped += 1;
            return Ok(());
        }
        self.store.rows += 1;
        limits::check("rows or more", self.store.rows as u64, limits::ROWS as u64)?;
        self.push_text(row)?;
        self.push_inputs(row)?;
        if let Some(group) = &mut self.group {
            let cell = group.cell(row);
            // A row without a group is a group of its own.
            let hash = if group.is_missing(cell) { row.number } else { group.hash(cell, &mut self.key) };
            limits::grow(&mut self.store.groups, 1)?;
            self.store.groups.push(hash);
        }
        for field in &mut self.unused {
            self.report.missing += u64::from(field.is_missing(field.cell(row)));
        }
        if let Some(shown) = self.shown.take() {
            self.report.preview(shown);
        }
        Ok(())
    }

    /// Whether the row's cells line up with the columns, and it is no row of totals.
    fn check_shape(&mut self, row: &Row, widths: Option<(usize, usize)>) -> bool {
        let outcome = match self.labels {
            Labels::Required => "so it was left out",
            Labels::Ignored => "so its prediction means little",
        };
        if let Some((least, most)) = widths
            && (row.len() < least || row.len() > most && row.used() > most)
        {
            self.report.problem(Kind::Ragged, Some(row.number), None, || {
                let cells = counted(row.len() as u64, "cell");
                format!(
                    "it has {cells} for {least} columns, {outcome}; look for a stray or missing separator"
                )
            });
            return false;
        }
        let Some(at) = row.totals_cell() else { return true };
        let mut fields = self.inputs.iter_mut().chain(&mut self.label).chain(&mut self.text);
        let is_value = fields.find(|field| field.at == Some(at)).is_some_and(|field| {
            let is_free =
                field.column.is_none_or(|column| column.scale.is_none() && column.categories.is_empty());
            field.values.find(row.cell(at), field.mark).is_some() || is_free && field.name != self.table.label
        });
        if !is_value {
            self.report
                .problem(Kind::Totals, Some(row.number), None, || format!("it holds totals, {outcome}"));
        }
        is_value
    }

    /// Whether the row has a usable label.
    fn push_label(&mut self, row: &Row) -> Result<bool, Error> {
        const OUTCOME: &str = "the row was left out";
        let Some(label) = &mut self.label else { return Ok(true) };
        let (cell, at, name) = (label.cell(row), Some(row.number), Some(label.name));
        let unit = label.column.and_then(Column::unit).filter(|_| self.table.classes.is_empty());
        if let Some(class) = label.values.find(cell, label.mark) {
            limits::grow(&mut self.store.classes, 1)?;
            self.store.classes.push(class);
            show(&mut self.shown, || Some(self.schema.class_name(class.into())));
            return Ok(true);
        }
        if label.is_missing(cell) {
            self.report.problem(Kind::NoLabel, at, name, || format!("the label is missing, so {OUTCOME}"));
        } else if let Some(unit) = unit {
            if number::parse(cell, label.mark).is_some()
                && let Some(number) = label.number(row, &mut self.report, OUTCOME)
            {
                limits::grow(&mut self.store.targets, 1)?;
                self.store.targets.push(unit.store(number));
                show(&mut self.shown, || Some(number.to_string()));
                return Ok(true);
            }
            self.report.problem(Kind::UnknownLabel, at, name, || {
                format!("{} is not a number, so {OUTCOME}", quoted(cell))
            });
        } else {
            self.report.problem(Kind::UnknownLabel, at, name, || {
                let labels = self.table.classes.iter().flat_map(|class| &class.0);
                let labels: Vec<_> = labels.map(|label| quoted(label.as_str())).collect();
                format!(
                    "the label {} is not one of the study's ({}), so {OUTCOME}",
                    quoted(cell),
                    list(&labels)
                )
            });
        }
        Ok(false)
    }

    fn push_text(&mut self, row: &Row) -> Result<(), Error> {
        let (Some(field), Schema::Text(schema)) = (&mut self.text, self.schema) else { return Ok(()) };
        let Store { tokens, token_ends, .. } = &mut self.store;
        let text = Some(field.cell(row)).filter(|text| !field.is_missing(text));
        limits::grow(tokens, schema.tokens)?;
        tokens.extend(self.tokeniser.tokens(text.unwrap_or(""), schema.vocabulary).take(schema.tokens));
        limits::check("tokens or more", tokens.len() as u64, limits::CELLS)?;
        limits::grow(token_ends, 1)?;
        token_ends.push(tokens.len() as u32);
        field.absent += u64::from(text.is_none());
        show(&mut self.shown, || text.map(Into::into));
        Ok(())
    }

    fn push_inputs(&mut self, row: &Row) -> Result<(), Error> {
        let Store { cells, inputs, .. } = &mut self.store;
        limits::check("cells or more", (cells.len() + inputs.len()) as u64, limits::CELLS)?;
        limits::grow(cells, inputs.len())?;
        for field in &mut self.inputs {
            let Some(column) = field.column else { continue };
            let cell = field.cell(row);
            let number = column.unit().map(|unit| {
                let number = field.number(row, &mut self.report, "it counts as missing");
                cells.push(number.map_or(f32::NAN, |number| unit.store(number)));
                number
            });
            let listed = field.values.find(cell, field.mark).map(usize::from);
            let is_missing =
                number.map_or_else(|| listed.is_none() && field.is_missing(cell), |number| number.is_none());
            field.absent += u64::from(is_missing);
            let other = column.categories.len();
            match (column.hashed, listed) {
                (None, _) if other == 0 => {}
                _ if is_missing => cells.push(f32::NAN),
                (Some(slots), _) => cells.push((field.hash(cell, &mut self.key) % slots as u64) as f32),
                (None, Some(slot)) => cells.push(slot as f32),
                (None, None) => {
                    cells.push(other as f32);
                    self.report.problem(
                        Kind::OtherCategory(field.index),
                        Some(row.number),
                        Some(field.name),
                        || {
                            format!(
                                "{} is not one of the study's categories, so it counts as \"other\"",
                                quoted(cell)
                            )
                        },
                    );
                }
            }
            show(&mut self.shown, || match (number, listed) {
                _ if is_missing => None,
                (Some(number), _) => number.map(|number| number.to_string()),
                (None, Some(slot)) => Some(column.categories[slot].as_str().into()),
                (None, None) if other == 0 => Some(cell.into()),
                (None, None) => Some(format!("{cell} (other)")),
            });
        }
        Ok(())
    }

    /// Refuses a file that is more wrong than right.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        let (rows, skipped) = (self.store.rows as u64, self.report.skipped);
        if rows + skipped == 0 {
            return Err(Error::Unusable(
                "the file has a header but no rows; export it again with its data".into(),
            ));
        }
        // Many exports have rows that were never labelled.
        if rows == 0 || skipped - self.report.count(Kind::NoLabel) > rows {
            return Err(Error::Unusable(format!(
                "{skipped} of the file's {} rows do not fit the study; correct them and try again. For example, {}",
                rows + skipped,
                self.report.main_cause()
            )));
        }
        for field in self.inputs.iter().chain(&self.text) {
            let unreadable = self.report.count(Kind::NotANumber(field.index));
            if unreadable > 2 && unreadable > rows - field.absent {
                return Err(Error::Unusable(format!(
                    "{} should hold numbers, but most of its cells are something else; \
                     correct or empty them. For example, {}",
                    error::column(&printable(field.name)),
                    self.report.first(Kind::NotANumber(field.index))
                )));
            }
            if field.absent == rows && rows > 1 {
                self.report.warn(format!("{} has no values", error::column(&printable(field.name))));
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> (Dataset, Reading) {
        self.report.missing += self.inputs.iter().chain(&self.text).map(|field| field.absent).sum::<u64>();
        let data = self.store.into();
        let reading = self.report.finish(&data);
        (data, reading)
    }
}

fn show(shown: &mut Option<Vec<Option<String>>>, cell: impl FnOnce() -> Option<String>) {
    if let Some(shown) = shown {
        shown.push(cell());
    }
}

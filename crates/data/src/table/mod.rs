//! Tables: from CSV, TSV or xlsx to rows of text, and from those to a data set.

mod delimited;
mod encoder;
mod layout;
pub(crate) mod number;
pub mod rare;
mod row;
mod source;
mod workbook;

use std::collections::HashSet;

pub(crate) use self::delimited::encoding;
use self::encoder::Encoder;
use self::layout::{Layout, Wanted};
pub(crate) use self::layout::{name_key, names, numbered};
use self::number::Mark;
pub(crate) use self::row::Row;
pub(crate) use self::source::{Source, typical};
use crate::error::quoted;
use crate::value::Lookup;
use crate::{Dataset, Error, Labels, Reading, Schema, TableSchema};

/// How far down a file its header may be.
pub(crate) const TITLE_ROWS: usize = 50;

/// `reads` is asked about each row, and told how many have been kept so far.
pub(crate) fn read(
    schema: &Schema,
    table: &TableSchema,
    file: &[u8],
    labels: Labels,
    reads: &mut dyn FnMut(usize) -> bool,
    progress: &mut dyn FnMut(f32),
) -> Result<(Dataset, Reading), Error> {
    let wanted = wanted(schema, table, labels);
    let keys: HashSet<_> = wanted.iter().map(|column| name_key(column.name)).collect();
    let known = |row: &Row| {
        let names = row.cells().filter(|cell| !cell.is_empty()).map(name_key);
        names.filter(|key| keys.contains(key)).collect::<HashSet<_>>().len()
    };
    let mut source = Source::open(file, table.encoding.as_deref(), &known)?;
    let mut classes = Lookup::of_classes(&table.classes);
    let layout =
        Layout::find(&source, &wanted, &known, &mut |cell| classes.find(cell, Mark::Point).is_some())?;

    let mut encoder =
        Encoder::new(schema, table, labels, &wanted, &layout.positions, &source.marks(layout.widths.1));
    encoder.expect(source.expected_rows().min(file.len() / layout.widths.0.max(1)));
    source.warning.take().into_iter().chain(layout.warning).for_each(|warning| encoder.report.warn(warning));
    let widths = source.has_even_rows().then_some(layout.widths);
    source.for_each(layout.first, progress, |row| {
        if reads(encoder.kept()) { encoder.push(row, widths) } else { Ok(()) }
    })?;
    encoder.check()?;
    Ok(encoder.finish())
}

pub(crate) fn read_row(
    schema: &Schema,
    table: &TableSchema,
    cells: &[(&str, &str)],
) -> Result<(Dataset, Reading), Error> {
    let wanted = wanted(schema, table, Labels::Ignored);
    let (mut header, mut row) = (Row::default(), Row::default());
    row.restart(1);
    for (name, cell) in cells {
        header.push(name)?;
        row.push(cell)?;
    }
    let positions = layout::match_names(&wanted, &names(&header, cells.len()))?;
    if let Some(unknown) = (0..cells.len()).find(|&at| !positions.contains(&Some(at))) {
        return Err(Error::Unusable(format!("the study has no column {}", quoted(cells[unknown].0))));
    }
    let marks = number::marks(std::slice::from_ref(&row), cells.len(), false);
    let mut encoder = Encoder::new(schema, table, Labels::Ignored, &wanted, &positions, &marks);
    encoder.push(&row, None)?;
    Ok(encoder.finish())
}

/// The study's columns in order, then its label, text and group if it does not list them.
fn wanted<'a>(schema: &'a Schema, table: &'a TableSchema, labels: Labels) -> Vec<Wanted<'a>> {
    let mut wanted: Vec<_> = (table.columns.iter())
        .map(|column| {
            let is_label = column.name == table.label;
            let needed = table.is_input(column);
            let numeric = if is_label { schema.is_regression() } else { needed && column.scale.is_some() };
            Wanted { name: &column.name, needed, is_label, listed: true, numeric }
        })
        .collect();
    let text = if let Schema::Text(schema) = schema { Some(&schema.text) } else { None };
    let labelled = labels == Labels::Required;
    for (name, needed) in [(Some(&table.label), labelled), (text, true), (table.group.as_ref(), labelled)] {
        let Some(name) = name.filter(|name| !name.is_empty()) else { continue };
        match wanted.iter_mut().find(|column| column.name == name) {
            Some(column) => column.needed |= needed,
            None => wanted.push(Wanted {
                name,
                needed,
                is_label: *name == table.label,
                listed: false,
                numeric: false,
            }),
        }
    }
    wanted
}

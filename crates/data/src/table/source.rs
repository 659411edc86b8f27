//! The rows of a table, whatever its format.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::delimited::Delimited;
use super::number::{self, Mark};
use super::rare::{self, Workbook};
use super::{Row, TITLE_ROWS};
use crate::Error;
use crate::error::quoted;

/// How much of a table is looked at to find its header and its decimal marks.
const HEAD_ROWS: usize = 2000;
const HEAD_BYTES: usize = 4 << 20;

/// Takes a row, and the share of the file that has been read.
pub type Visit<'a> = dyn FnMut(&Row, f32) -> Result<ControlFlow<()>, Error> + 'a;

enum Format<'a> {
    Delimited(Delimited<'a>),
    Sheet(Box<dyn Workbook + 'a>, String),
}

pub(crate) struct Source<'a> {
    format: Format<'a>,
    /// The first rows that are not blank. There is at least one.
    pub(crate) head: Vec<Row>,
    /// Says which sheet was read, if another would have done as well.
    pub(crate) warning: Option<String>,
}

impl<'a> Source<'a> {
    /// `known` counts the cells of a row that are expected in the header, which tells the delimiter or the sheet.
    pub(crate) fn open(
        file: &'a [u8],
        encoding: Option<&str>,
        known: &dyn Fn(&Row) -> usize,
    ) -> Result<Self, Error> {
        let other =
            |what| Err(Error::Unusable(format!("the file is {what}; save the table as .xlsx or as CSV")));
        let source = match file {
            [b'P', b'K', 3 | 5, ..] => Self::best_sheet((rare::readers()?.open)(file.into())?, known)?,
            [0xd0, 0xcf, 0x11, 0xe0, ..] => return other("an old Excel file (.xls), or has a password"),
            [0x1f, 0x8b, ..] => return other("a gzip archive"),
            [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => return other("a picture"),
            [b'%', b'P', b'D', b'F', ..] => return other("a PDF"),
            [b'P', b'A', b'R', b'1', 0x15, ..] => return other("a Parquet file"),
            [b'{', b'"' | b'\r' | b'\n', ..] | [b'[', b'{' | b'\r' | b'\n', ..] => return other("JSON"),
            _ => {
                let text = Delimited::open(file, encoding, known)?;
                Self {
                    head: head(|visit| text.for_each(visit))?,
                    format: Format::Delimited(text),
                    warning: None,
                }
            }
        };
        if source.head.is_empty() {
            return Err(Error::Unusable("the file is empty; export it again, or choose another".into()));
        }
        Ok(source)
    }

    /// The first sheet with the most known names. Where none has any, the first that is not much smaller than the rest.
    fn best_sheet(
        mut workbook: Box<dyn Workbook + 'a>,
        known: &dyn Fn(&Row) -> usize,
    ) -> Result<Self, Error> {
        let (mut best, mut best_head) = (String::new(), Vec::new());
        let (mut best_names, mut best_cells, mut rival) = (0, 0, None);
        for sheet in workbook.sheets() {
            let head = head(|visit| workbook.for_each(&sheet, visit))?;
            let names = head.iter().take(TITLE_ROWS).map(known).max().unwrap_or(0);
            let cells: usize = head.iter().map(Row::filled).sum();
            if names > best_names || names == best_names && cells > 5 * best_cells {
                rival = (names == best_names && names > 1).then_some(best);
                (best, best_head, best_names, best_cells) = (sheet, head, names, cells);
            } else if names == best_names && (names > 1 || cells * 5 > best_cells) {
                rival = Some(sheet);
            }
        }
        let warning = rival.map(|rival| {
            format!("only the sheet {} was read, though {} has a table too", quoted(&best), quoted(&rival))
        });
        Ok(Self { format: Format::Sheet(workbook, best), head: best_head, warning })
    }

    /// Whether every row should have as many cells as the header. A sheet's rows end with their last value.
    pub(crate) fn has_even_rows(&self) -> bool {
        matches!(self.format, Format::Delimited(_))
    }

    /// How many rows to expect, or 0 if that is not known.
    pub(crate) fn expected_rows(&self) -> usize {
        match &self.format {
            Format::Delimited(text) => text.lines(),
            Format::Sheet(..) => 0,
        }
    }

    /// How many columns the first rows use, not counting a few rows with cells to spare.
    pub(crate) fn width(&self) -> usize {
        let mut used: Vec<_> = self.head.iter().map(Row::used).collect();
        used.sort_unstable();
        let most = used[(used.len() - 1) - (used.len() - 1) / 10];
        if self.has_even_rows() { most.min(typical(self.head.iter().map(Row::len))) } else { most }
    }

    /// The decimal mark of each of the first `width` columns.
    pub(crate) fn marks(&self, width: usize) -> Vec<Mark> {
        let has_semicolons = matches!(&self.format, Format::Delimited(text) if text.delimiter == b';');
        number::marks(&self.head, width, has_semicolons)
    }

    /// Passes each row that is not blank, from the one with the number `first`.
    pub(crate) fn for_each(
        &mut self,
        first: u64,
        progress: &mut dyn FnMut(f32),
        mut visit: impl FnMut(&Row) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut told = 0.0;
        let visit: &mut Visit = &mut |row, done| {
            if done >= told + 0.005 {
                told = done;
                progress(done);
            }
            if row.number >= first {
                visit(row)?;
            }
            Ok(ControlFlow::Continue(()))
        };
        match &mut self.format {
            Format::Delimited(text) => text.for_each(visit),
            Format::Sheet(workbook, sheet) => workbook.for_each(sheet, visit),
        }
    }
}

fn head(for_each: impl FnOnce(&mut Visit) -> Result<(), Error>) -> Result<Vec<Row>, Error> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for_each(&mut |row, _| {
        rows.push(row.clone());
        bytes += row.bytes();
        Ok(if rows.len() < HEAD_ROWS && bytes < HEAD_BYTES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    Ok(rows)
}

/// The most frequent of the sizes, and the largest on a tie.
pub(crate) fn typical(sizes: impl Iterator<Item = usize>) -> usize {
    let mut counts = BTreeMap::new();
    sizes.for_each(|size| *counts.entry(size).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(size, _)| size)
}

//! One row of cells, as text.

use serde::{Deserialize, Serialize};

use crate::value::is_padding;
use crate::{Error, limits};

/// A reader refills one row again and again, so a cell costs no allocation.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Row {
    /// The line on which it starts, or its row in a sheet, from 1.
    pub(crate) number: u64,
    text: String,
    ends: Vec<u32>,
}

impl Row {
    pub(crate) fn restart(&mut self, number: u64) {
        self.number = number;
        self.text.clear();
        self.ends.clear();
    }

    /// Adds a cell, without the padding around it.
    pub(crate) fn push(&mut self, cell: &str) -> Result<(), Error> {
        limits::check("columns", self.ends.len() as u64 + 1, limits::FILE_COLUMNS as u64)?;
        if self.text.len() + cell.len() > limits::ROW_BYTES {
            return Err(self.too_long());
        }
        self.text.push_str(cell.trim_matches(is_padding));
        self.ends.push(self.text.len() as u32);
        Ok(())
    }

    pub(crate) fn too_long(&self) -> Error {
        Error::Unusable(format!(
            "row {} is longer than the limit of {} bytes; look there for a quote that is never closed",
            self.number,
            limits::ROW_BYTES
        ))
    }

    /// The cell at this position, which is empty past the row's end.
    pub(crate) fn cell(&self, at: usize) -> &str {
        let Some(&end) = self.ends.get(at) else { return "" };
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..end as usize]
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|at| self.cell(at))
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// How many cells there are without the empty ones at the end.
    pub(crate) fn used(&self) -> usize {
        (0..self.len()).rfind(|&at| !self.cell(at).is_empty()).map_or(0, |last| last + 1)
    }

    /// How many cells are not empty.
    pub(crate) fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text.is_empty()
    }

    /// About how much memory a copy takes.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + 4 * self.ends.len()
    }

    /// The position of the word that marks a spreadsheet's row of totals, which is the first cell that is not empty.
    pub(crate) fn totals_cell(&self) -> Option<usize> {
        const WORDS: [&str; 6] = ["total", "totals", "grand total", "subtotal", "sum", "average"];
        let at = self.cells().position(|cell| !cell.is_empty())?;
        let first = self.cell(at).trim_end_matches(':');
        WORDS.iter().any(|word| word.eq_ignore_ascii_case(first)).then_some(at)
    }
}

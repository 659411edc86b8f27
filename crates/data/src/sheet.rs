//! CSV for people to open in a spreadsheet.

use std::fmt::{Display, LowerExp, Write};

/// A CSV file in the making, in which text stays text.
#[derive(Debug, Default)]
pub struct Sheet {
    csv: String,
    /// Whether the present row has a cell.
    started: bool,
}

impl Sheet {
    /// Adds a cell of text. One that a spreadsheet would run as a formula gets an apostrophe in front.
    pub fn text(&mut self, cell: &str) -> &mut Self {
        let formula = cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
        // Some countries' spreadsheets split at a semicolon or a tab.
        let quote = if cell.contains([',', ';', '\t', '"', '\r', '\n']) { "\"" } else { "" };
        let mark = if formula { "'" } else { "" };
        self.cell(format_args!("{quote}{mark}{}{quote}", cell.replace('"', "\"\"")))
    }

    /// Adds a cell of text for each of these.
    pub fn texts<'a>(&mut self, cells: impl IntoIterator<Item = &'a str>) -> &mut Self {
        cells.into_iter().fold(self, Self::text)
    }

    /// Adds a number, with all its digits. One that is not finite leaves its cell empty.
    pub fn number(&mut self, number: impl Into<f64> + Copy + Display + LowerExp) -> &mut Self {
        match number.into().abs() {
            size if !size.is_finite() => self.text(""),
            0.0 | 1e-4..1e15 => self.cell(format_args!("{number}")),
            _ => self.cell(format_args!("{number:e}")),
        }
    }

    /// Ends the row.
    pub fn end_row(&mut self) {
        self.csv.push('\n');
        self.started = false;
    }

    /// The file, in UTF-8.
    pub fn into_bytes(self) -> Vec<u8> {
        self.csv.into_bytes()
    }

    fn cell(&mut self, cell: std::fmt::Arguments) -> &mut Self {
        let comma = if std::mem::replace(&mut self.started, true) { "," } else { "" };
        // Writing to a string cannot fail.
        let _ = write!(self.csv, "{comma}{cell}");
        self
    }
}

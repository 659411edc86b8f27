//! CSV and TSV.

use std::borrow::Cow;
use std::ops::ControlFlow;

use csv_core::{ReadFieldResult, ReaderBuilder};
use encoding_rs::{Encoding, UTF_8};

use super::source::{Visit, typical};
use super::{Row, TITLE_ROWS, rare};
use crate::{Error, limits};

/// On a tie the first wins: a file of semicolons may have a comma in every row, but not the other way round.
const DELIMITERS: [u8; 5] = *b"\t;|, ";

/// The encoding that a study names.
pub(crate) fn encoding(name: &str) -> Result<&'static Encoding, Error> {
    Encoding::for_label_no_replacement(name.replace("latin-", "latin").as_bytes()).ok_or_else(|| {
        Error::schema("encoding", "is unknown; use a name such as \"windows-1252\" or \"shift_jis\"")
    })
}

/// A file of text, and how its cells are separated.
pub(crate) struct Delimited<'a> {
    text: Cow<'a, str>,
    pub(crate) delimiter: u8,
    quoting: bool,
}

impl<'a> Delimited<'a> {
    /// Takes the delimiter under which a row has the most `known` names, and then the most rows are equally long.
    pub(crate) fn open(
        file: &'a [u8],
        encoding: Option<&str>,
        known: &dyn Fn(&Row) -> usize,
    ) -> Result<Self, Error> {
        limits::check("bytes in its file", file.len() as u64, limits::TABLE_BYTES)?;
        let mut table = Self { text: decode(file, encoding)?, delimiter: b',', quoting: true };
        let (mut best, mut best_score) = (b',', (0, 0));
        for delimiter in DELIMITERS {
            table.delimiter = delimiter;
            let (mut names, mut lengths) = (0, Vec::new());
            // A wrong delimiter can make a row unreadable. The rows before it still count.
            let _ = table.for_each(&mut |row, _| {
                names = names.max(if lengths.len() < TITLE_ROWS { known(row) } else { 0 });
                lengths.push(row.len());
                Ok(if lengths.len() < 200 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            });
            let usual = typical(lengths.iter().copied());
            let even = if usual > 1 { lengths.iter().filter(|&&length| length == usual).count() } else { 0 };
            // Texts and titles have spaces in them, so spaces are the last resort.
            let is_candidate = delimiter != b' ' || best_score.1 * 2 < even && even * 10 >= lengths.len() * 9;
            if (names, even) > best_score && is_candidate {
                (best, best_score) = (delimiter, (names, even));
            }
        }
        table.delimiter = best;
        // Many TSV files quote nothing, and a text may then start with a quote that is never closed.
        table.quoting = best != b'\t' || !has_even_lines(&table.text);
        Ok(table)
    }

    /// At least as many as there are rows, but for files with old Mac line ends.
    pub(crate) fn lines(&self) -> usize {
        self.text.bytes().filter(|&byte| byte == b'\n').count() + 1
    }

    /// Passes each row that is not blank, with the share of the file that has been read.
    pub(crate) fn for_each(&self, visit: &mut Visit) -> Result<(), Error> {
        let bytes = self.text.as_bytes();
        let mut reader = ReaderBuilder::new().delimiter(self.delimiter).quoting(self.quoting).build();
        let mut buffer = vec![0; limits::ROW_BYTES];
        let mut row = Row::default();
        let skip =
            |at: usize, set: &[u8]| at + bytes[at..].iter().take_while(|byte| set.contains(byte)).count();
        let (mut at, mut start, mut line) = (0, 0, 1);
        loop {
            at = skip(at, b" \r\n");
            if at == bytes.len() {
                return Ok(());
            }
            line += line_ends(&bytes[start..at]);
            start = at;
            row.restart(line);
            loop {
                // The parser would take a quote after a space as part of the cell.
                at = skip(at, b" ");
                let opens_quote = self.quoting && bytes.get(at) == Some(&b'"');
                let (result, read, written) = reader.read_field(&bytes[at..], &mut buffer);
                let raw = &bytes[at..at + read];
                at += read;
                match result {
                    ReadFieldResult::OutputFull => return Err(row.too_long()),
                    ReadFieldResult::InputEmpty if opens_quote && count(raw, b'"') % 2 == 1 => {
                        return Err(stray_quote(line));
                    }
                    _ => {}
                }
                let cell = str::from_utf8(&buffer[..written]).map_err(Error::damaged)?;
                // A stray quote is closed by the next quote, rows later and in the middle of a cell.
                if opens_quote && cell.contains(['\n', '\r']) && !is_closed(raw, self.delimiter) {
                    return Err(stray_quote(line));
                }
                match cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).filter(|_| !self.quoting)
                {
                    Some(inner) if inner.contains("\"\"") => row.push(&inner.replace("\"\"", "\""))?,
                    inner => row.push(inner.unwrap_or(cell))?,
                }
                if result != (ReadFieldResult::Field { record_end: false }) {
                    break;
                }
            }
            let is_fence = row.len() == 1 && row.cell(0).starts_with("```");
            if !row.is_blank() && !is_fence && visit(&row, at as f32 / bytes.len() as f32)?.is_break() {
                return Ok(());
            }
        }
    }
}

fn count(bytes: &[u8], wanted: u8) -> usize {
    bytes.iter().filter(|&&byte| byte == wanted).count()
}

/// Whether a quoted cell, as the file has it, ends with its quote.
fn is_closed(raw: &[u8], delimiter: u8) -> bool {
    raw.strip_suffix(&[delimiter]).unwrap_or(raw).trim_ascii_end().ends_with(b"\"")
}

fn stray_quote(line: u64) -> Error {
    Error::Unusable(format!(
        "row {line} has a quote (\") that is never closed; remove it, or save the file again"
    ))
}

/// Counts LF, CRLF and CR alike.
fn line_ends(bytes: &[u8]) -> u64 {
    let returns = count(bytes, b'\r');
    let pairs = if returns == 0 { 0 } else { bytes.windows(2).filter(|pair| pair == b"\r\n").count() };
    (count(bytes, b'\n') + returns - pairs) as u64
}

/// Whether every line has the same number of tabs, so that no cell holds a tab or a line break.
fn has_even_lines(text: &str) -> bool {
    let lines = text.split(['\n', '\r']).filter(|line| !line.is_empty());
    let mut tabs = lines.map(|line| count(line.as_bytes(), b'\t'));
    tabs.next().is_some_and(|first| tabs.all(|others| others == first))
}

/// A byte-order mark decides the encoding. Else the file is UTF-8 if it can be, since sites save theirs differently.
fn decode<'a>(file: &'a [u8], named: Option<&str>) -> Result<Cow<'a, str>, Error> {
    const ADVICE: &str = "save it as \"CSV UTF-8\", or have the study name its encoding, \
                          as in data.encoding = \"windows-1252\"";
    let (marked, bytes) =
        Encoding::for_bom(file).map_or((None, file), |(marked, at)| (Some(marked), &file[at..]));
    let encoding = marked.or(named.map(encoding).transpose()?).unwrap_or(UTF_8);
    // UTF-16 without a mark can pass for UTF-8 with a NUL after every letter.
    let start = &bytes[..bytes.len().min(64)];
    let is_wide = count(start, 0) * 3 > start.len();
    match str::from_utf8(bytes) {
        _ if is_wide && encoding.is_ascii_compatible() => {
            Err(Error::Unusable(format!("the file is not UTF-8 text, and may be UTF-16; {ADVICE}")))
        }
        Ok(text) if !is_wide && marked.is_none_or(|marked| marked == UTF_8) => Ok(text.into()),
        Err(error) if encoding == UTF_8 => {
            let line = 1 + line_ends(&bytes[..error.valid_up_to()]);
            Err(Error::Unusable(format!("the file is not UTF-8 text (see line {line}); {ADVICE}")))
        }
        _ => {
            limits::check("bytes of text that is not UTF-8", bytes.len() as u64, limits::CONVERTED_BYTES)?;
            (rare::readers()?.decode)(bytes, encoding.name()).map(Cow::Owned)
        }
    }
}

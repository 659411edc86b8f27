//! Excel workbooks. Cells are streamed, because a sheet may claim any size.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Cursor, Write};

use calamine::{DataRef, Reader, Xlsx};
use zip::ZipArchive;

use super::Row;
use super::number::doubtful_mark;
use super::rare::{Opened, Workbook};
use super::source::Visit;
use crate::{Error, archive, limits};

pub(super) fn open(file: Cow<'_, [u8]>) -> Opened<'_> {
    check_sizes(&file)?;
    Ok(Box::new(Excel(Xlsx::new(Cursor::new(file)).map_err(Error::damaged)?)))
}

struct Excel<'a>(Xlsx<Cursor<Cow<'a, [u8]>>>);

impl Workbook for Excel<'_> {
    fn sheets(&self) -> Vec<String> {
        let sheets =
            self.0.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
        sheets.take(limits::SHEETS).map(|sheet| sheet.name.clone()).collect()
    }

    fn for_each(&mut self, sheet: &str, visit: &mut Visit) -> Result<(), Error> {
        let mut cells = self.0.worksheet_cells_reader(sheet).map_err(Error::damaged)?;
        let claimed = cells.dimensions().end.0 as f32 + 1.0;
        let (mut row, mut scratch, mut bytes) = (Row::default(), String::new(), 0);
        loop {
            let cell = cells.next_cell().map_err(Error::damaged)?;
            let number = cell.as_ref().map(|cell| u64::from(cell.get_position().0) + 1);
            if number != Some(row.number) {
                // One long shared text, or one cell far to the right, costs the file a few bytes a row.
                bytes += row.bytes() as u64;
                limits::check("bytes in its cells", bytes, limits::TABLE_BYTES)?;
                if !row.is_blank() && visit(&row, (row.number as f32 / claimed).min(1.0))?.is_break() {
                    return Ok(());
                }
                row.restart(number.unwrap_or(0));
            }
            let Some(cell) = cell else { return Ok(()) };
            let text = spell(cell.get_value(), &mut scratch);
            if !text.is_empty() {
                let column = cell.get_position().1 as usize;
                if column < row.len() {
                    return Err(Error::damaged(format!("the cells of row {} are out of order", row.number)));
                }
                (row.len()..column).try_for_each(|_| row.push(""))?;
                row.push(text)?;
            }
        }
    }
}

/// The cell as a CSV file would have it.
fn spell<'a>(value: &'a DataRef, scratch: &'a mut String) -> &'a str {
    scratch.clear();
    // Writing to a string cannot fail.
    let _ = match value {
        DataRef::SharedString(text) => return text,
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => return text,
        DataRef::Empty => return "",
        DataRef::Error(_) => return "#N/A",
        DataRef::Bool(truth) => write!(scratch, "{truth}"),
        DataRef::Int(number) => write!(scratch, "{number}"),
        DataRef::Float(number) => write!(scratch, "{number}"),
        // The library's calendar ends with the year 9999.
        DataRef::DateTime(date) if date.is_duration() || !(0.0..2_950_000.0).contains(&date.as_f64()) => {
            write!(scratch, "{}", date.as_f64())
        }
        DataRef::DateTime(date) => match date.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => write!(scratch, "{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                write!(scratch, "{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
    };
    // A fourth decimal shows that this point does not separate thousands.
    if doubtful_mark(scratch).is_some() {
        scratch.push('0');
    }
    scratch
}

/// Refuses a bomb by what it claims, and then holds each part to its claim, which the library does not.
fn check_sizes(file: &[u8]) -> Result<(), Error> {
    let mut zip = ZipArchive::new(Cursor::new(file)).map_err(Error::zip)?;
    limits::check("files in its zip", zip.len() as u64, limits::FILES as u64)?;
    let parts: Vec<_> = archive::names(&zip).map(|(index, name)| (index, name.to_lowercase())).collect();
    if !parts.iter().any(|(_, name)| name.ends_with("workbook.xml")) {
        let advice =
            "the file is a zip, but no Excel workbook (.xlsx); unpack it, or save the table as .xlsx or CSV";
        return Err(Error::Unusable(advice.into()));
    }
    let (mut total, mut shared) = (0u64, 0u64);
    for (index, name) in &parts {
        let size = archive::size(&mut zip, *index)?;
        total = total.saturating_add(size);
        if ["sharedstrings.xml", "styles.xml", "workbook.xml", ".rels"].iter().any(|end| name.ends_with(end))
        {
            shared = shared.saturating_add(size);
        }
    }
    archive::check_expansion(total, file.len() as u64)?;
    limits::check("bytes in its unpacked workbook", total, limits::WORKBOOK_BYTES)?;
    limits::check("bytes of text and styles in its workbook", shared, limits::WORKBOOK_SHARED_BYTES)?;
    parts.iter().try_for_each(|(index, _)| archive::unpack(&mut zip, *index, &mut ShortRuns(0)))
}

/// Discards XML, but fails on a long stretch without a tag, which the parser would hold in memory whole.
struct ShortRuns(usize);

impl Write for ShortRuns {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = if bytes.contains(&b'<') { 0 } else { self.0 + bytes.len() };
        if self.0 > 16 * limits::ROW_BYTES {
            return Err(io::Error::other("one value in the workbook is far too long"));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

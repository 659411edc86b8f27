//! The readers that few files need: Excel workbooks, and text that is not UTF-8.
//!
//! They are a fifth of a tab's download, so there they are a module of their own, which the host [lends](lend).
//! Elsewhere they are [`LINKED`] in.

use std::borrow::Cow;
use std::sync::OnceLock;

use encoding_rs::Encoding;

use super::workbook;
pub use super::{row::Row, source::Visit};
use crate::Error;

/// A workbook that has been opened.
pub trait Workbook {
    /// The names of the sheets that hold cells, as opposed to charts.
    fn sheets(&self) -> Vec<String>;
    /// Passes each row that is not blank, with the share of the sheet that has been read.
    fn for_each(&mut self, sheet: &str, visit: &mut Visit) -> Result<(), Error>;
}

/// A workbook, or why its file is none.
pub type Opened<'a> = Result<Box<dyn Workbook + 'a>, Error>;

/// The ways in.
#[derive(Clone, Copy)]
pub struct Readers {
    /// Opens an `.xlsx` file.
    pub open: fn(Cow<'_, [u8]>) -> Opened<'_>,
    /// Converts text from the encoding of this name.
    pub decode: fn(&[u8], &str) -> Result<String, Error>,
}

/// The readers themselves. A program that does not name this is linked without them.
pub const LINKED: Readers = Readers { open: workbook::open, decode };

static LENT: OnceLock<Readers> = OnceLock::new();

/// Gives a tab its readers. Only the first call counts.
pub fn lend(readers: Readers) {
    LENT.get_or_init(|| readers);
}

pub(super) fn readers() -> Result<Readers, Error> {
    if cfg!(target_arch = "wasm32") {
        let none = || Error::Unusable("only text in UTF-8 can be read here; save it as \"CSV UTF-8\"".into());
        LENT.get().copied().ok_or_else(none)
    } else {
        Ok(LINKED)
    }
}

fn decode(bytes: &[u8], name: &str) -> Result<String, Error> {
    let encoding = Encoding::for_label(name.as_bytes());
    let text = encoding.and_then(|it| it.decode_without_bom_handling_and_without_replacement(bytes));
    text.map(String::from).ok_or_else(|| {
        Error::Unusable(format!("the file is neither UTF-8 nor {name}; save it as \"CSV UTF-8\""))
    })
}

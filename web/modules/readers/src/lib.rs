//! [`data::rare`] as a module of its own. `web/src/readers.rs` is the other end.

#![cfg(target_arch = "wasm32")]

use std::ops::ControlFlow;

use data::rare::{self, LINKED};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// Takes a row in postcard, and says whether to go on.
    pub type Visit;
    #[wasm_bindgen(method)]
    fn call(visit: &Visit, this: JsValue, row: &[u8], done: f32) -> bool;
}

/// An `.xlsx` file that has been opened.
#[wasm_bindgen]
pub struct Workbook(Box<dyn rare::Workbook>);

#[wasm_bindgen]
impl Workbook {
    /// The names of its sheets.
    pub fn sheets(&self) -> Vec<String> {
        self.0.sheets()
    }

    /// Passes each row of a sheet to `visit`.
    pub fn rows(&mut self, sheet: &str, visit: &Visit) -> Result<(), JsError> {
        Ok(self.0.for_each(sheet, &mut |row, done| {
            let more = visit.call(JsValue::NULL, &postcard::to_stdvec(row).unwrap_throw(), done);
            Ok(if more { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?)
    }
}

/// Opens an `.xlsx` file.
#[wasm_bindgen]
pub fn open(file: Vec<u8>) -> Result<Workbook, JsError> {
    Ok(Workbook((LINKED.open)(file.into())?))
}

/// Converts text to UTF-8.
#[wasm_bindgen]
pub fn decode(bytes: &[u8], encoding: &str) -> Result<Vec<u8>, JsError> {
    Ok((LINKED.decode)(bytes, encoding)?.into_bytes())
}

//! The worker's end of the module of rare readers, which is fetched when a file first needs it.

use std::{borrow::Cow, ops::ControlFlow};

use data::{
    Error,
    rare::{self, Opened, Readers, Visit},
};
use wasm_bindgen::prelude::*;

use crate::browser::explain;

#[wasm_bindgen]
extern "C" {
    type Module;
    /// `www/readers.js` defines this.
    #[wasm_bindgen(catch, js_name = rareReaders)]
    fn module() -> Result<Module, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn open(this: &Module, file: &[u8]) -> Result<Remote, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn decode(this: &Module, bytes: &[u8], encoding: &str) -> Result<Vec<u8>, JsValue>;

    type Remote;
    #[wasm_bindgen(method)]
    fn sheets(this: &Remote) -> Vec<String>;
    #[wasm_bindgen(method, catch)]
    fn rows(this: &Remote, sheet: &str, visit: &mut dyn FnMut(Vec<u8>, f32) -> bool) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn free(this: &Remote) -> Result<(), JsValue>;
}

/// Lets this thread's data readers use the module.
pub fn lend() {
    rare::lend(Readers { open, decode });
}

fn open(file: Cow<'_, [u8]>) -> Opened<'_> {
    Ok(Box::new(Workbook(module().and_then(|module| module.open(&file)).map_err(unusable)?)))
}

fn decode(bytes: &[u8], encoding: &str) -> Result<String, Error> {
    let text = module().and_then(|module| module.decode(bytes, encoding)).map_err(unusable)?;
    Ok(String::from_utf8(text).unwrap_throw())
}

fn unusable(thrown: JsValue) -> Error {
    Error::Unusable(explain(thrown))
}

struct Workbook(Remote);

impl rare::Workbook for Workbook {
    fn sheets(&self) -> Vec<String> {
        self.0.sheets()
    }

    fn for_each(&mut self, sheet: &str, visit: &mut Visit) -> Result<(), Error> {
        let mut last = Ok(ControlFlow::Continue(()));
        let read = self.0.rows(sheet, &mut |row, done| {
            last = visit(&postcard::from_bytes(&row).unwrap_throw(), done);
            matches!(last, Ok(ControlFlow::Continue(())))
        });
        last.and(read.map_err(unusable))
    }
}

impl Drop for Workbook {
    fn drop(&mut self) {
        // This fails only if the module has crashed, which the reader has been told of.
        let _ = self.0.free();
    }
}

//! Tables and bytes in the body of a request or an answer.

use anyhow::{Context, Result, bail, ensure};
use axum::{
    Json,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use protocol::value::{GLOBALS_LIMIT, Table, Value};
use serde::Serialize;

use crate::npy;

const NPY: &str = "application/x-npy";

pub fn has_type(request: &HeaderMap, wanted: &str) -> bool {
    let given = request.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(wanted))
}

pub fn wants_npy(request: &HeaderMap) -> bool {
    let mut accepted = request.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    accepted.any(|types| types.contains(NPY) || types.contains("application/octet-stream"))
}

/// Parsing takes many times as much memory.
const JSON_LIMIT: usize = 32 << 20;

/// A table if the request says JSON or `.npy`, and otherwise its bytes.
pub fn read(request: &HeaderMap, body: Bytes) -> Result<Value> {
    let (columns, numbers) = if has_type(request, "application/json") {
        from_json(&body)?
    } else if has_type(request, NPY) {
        match npy::read(&mut &body[..], GLOBALS_LIMIT / 8)?.context("the request has no array")? {
            (shape, numbers) if shape.len() <= 2 => (shape.get(1).copied().unwrap_or(1), numbers),
            (shape, _) => bail!("the array has {} dimensions, and a table has one or two", shape.len()),
        }
    } else {
        return Ok(Value::Bytes(body));
    };
    Ok(Table::new(columns, numbers).map_err(anyhow::Error::msg)?.into())
}

fn from_json(body: &[u8]) -> Result<(usize, Vec<f64>)> {
    type Cells = Vec<Option<f64>>;
    ensure!(
        body.len() <= JSON_LIMIT,
        "a table in JSON has at most {JSON_LIMIT} bytes; send a larger one as .npy"
    );
    let rows = body.iter().filter(|byte| !byte.is_ascii_whitespace()).nth(1) == Some(&b'[');
    let form =
        "a table is a JSON list of numbers, or of rows; send anything else as application/octet-stream";
    let (columns, cells) = if rows {
        let rows: Vec<Cells> = serde_json::from_slice(body).context(form)?;
        let columns = rows.first().map_or(1, Vec::len);
        ensure!(rows.iter().all(|row| row.len() == columns), "the rows are not all as long as the first");
        (columns, rows.concat())
    } else {
        (1, serde_json::from_slice::<Cells>(body).context(form)?)
    };
    Ok((columns, cells.into_iter().map(|cell| cell.unwrap_or(f64::NAN)).collect()))
}

pub fn write(request: &HeaderMap, value: &Value) -> Response {
    match value {
        Value::Bytes(bytes) => bytes.clone().into_response(),
        Value::Table(table) if wants_npy(request) => as_npy(table),
        Value::Table(_) => Json(plain_value(value)).into_response(),
    }
}

/// A value as JSON has it: a list of rows, or of numbers if it has one column or is bytes.
pub fn plain_value(value: &Value) -> impl Serialize {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Plain<'a> {
        Bytes(&'a [u8]),
        Column(&'a [f64]),
        Rows(Vec<&'a [f64]>),
    }
    match value {
        Value::Bytes(bytes) => Plain::Bytes(bytes),
        Value::Table(table) if table.columns() == 1 => Plain::Column(table.values()),
        Value::Table(table) => Plain::Rows(table.rows().collect()),
    }
}

pub fn as_npy(table: &Table) -> Response {
    ([(header::CONTENT_TYPE, NPY)], crate::files::table_as_npy(table)).into_response()
}

//! A run's tagged values.

use axum::{
    Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use protocol::value::{GLOBALS_LIMIT, TAG_LIMIT, Value};
use serde_json::json;

use super::{Answer, Given, Problem, values};

pub async fn set(
    State(api): Given,
    Path((id, tag)): Path<(u32, String)>,
    request: HeaderMap,
    body: Bytes,
) -> Answer<impl IntoResponse> {
    api.order(id, |store, _| {
        let value = values::read(&request, body).map_err(Problem::bad)?;
        store.study(id)?.check_global(&tag, &value).map_err(Problem::bad)?;
        let mut others = store.globals(id)?;
        others.remove(&tag);
        if others.len() >= TAG_LIMIT
            || others.values().chain([&value]).map(Value::size).sum::<usize>() > GLOBALS_LIMIT
        {
            let why = format!("a run has at most {TAG_LIMIT} globals, of {} MiB in all", GLOBALS_LIMIT >> 20);
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        store.set_global(id, &tag, &value)?;
        Ok(Json(json!({ "tag": tag, "bytes": value.size() })))
    })
}

pub async fn show(
    State(api): Given,
    Path((id, tag)): Path<(u32, String)>,
    request: HeaderMap,
) -> Answer<Response> {
    api.with_run(id, |store, _| {
        let value = store.global(id, &tag)?.map_err(|why| Problem::new(StatusCode::NOT_FOUND, why))?;
        Ok(values::write(&request, &value))
    })
}

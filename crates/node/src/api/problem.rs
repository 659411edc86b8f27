//! Errors, which are always JSON and name their cause.

use std::fmt::Display;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::BODY_LIMIT;
use crate::state::Run;

pub type Answer<T> = Result<T, Problem>;

pub struct Problem {
    code: StatusCode,
    body: Value,
}

impl Problem {
    pub fn new(code: StatusCode, why: impl Display) -> Self {
        Self { code, body: json!({ "error": format!("{why:#}") }) }
    }

    /// The request itself is at fault.
    pub fn bad(why: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    /// The run is not in a state for it.
    pub fn conflict(run: &Run, why: impl Display) -> Self {
        let error = format!("run {} is {}: {why}", run.id, run.standing());
        let body = json!({ "error": error, "status": run.status, "sub_status": run.sub_status });
        Self { code: StatusCode::CONFLICT, body }
    }

    /// A round is done, and what it left has made way for later rounds.
    pub fn gone(round: u32) -> Self {
        let limit = crate::state::RESULTS_LIMIT >> 20;
        Self::new(
            StatusCode::GONE,
            format!("round {round} is too old: a run keeps its last {limit} MiB of results"),
        )
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.code, Json(self.body)).into_response();
        if self.code == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// Gives axum's own refusals, which are plain text or empty, the same form.
pub async fn as_json(response: Response) -> Response {
    let code = response.status();
    if !code.is_client_error()
        || response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json")
    {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    let why = match code {
        StatusCode::PAYLOAD_TOO_LARGE => format!("a request has at most {} MiB", BODY_LIMIT >> 20),
        StatusCode::METHOD_NOT_ALLOWED => "this route takes another method; see /api/openapi.json".to_owned(),
        _ => String::from_utf8_lossy(&text).into_owned(),
    };
    Problem::new(code, why).into_response()
}

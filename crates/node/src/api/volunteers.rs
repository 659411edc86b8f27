//! Who is in a run, and sending one of them away.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
    response::IntoResponse,
};
use bytes::Bytes;
use protocol::PeerKey;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Given, Problem};

/// The most characters in a reason.
const REASON_LIMIT: usize = 200;
/// A day, in seconds.
const ABSENCE_LIMIT: u32 = 86_400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dismissal {
    reason: String,
    reconnect_after: Option<u32>,
}

pub async fn list(State(api): Given, Path(id): Path<u32>) -> Answer<Json<Vec<Value>>> {
    api.with_run(id, |_, _| Ok(()))?;
    let live = api.host.live.borrow();
    let present = live.volunteers.iter().filter(|_| live.run == Some(id));
    let shown = present.map(|(key, who)| {
        json!({ "id": key.to_string(), "name": who.name, "tab": who.tab, "cohort": live.cohorts.get(key) })
    });
    Ok(Json(shown.collect()))
}

pub async fn disconnect(
    State(api): Given,
    Path((id, key)): Path<(u32, String)>,
    body: Bytes,
) -> Answer<impl IntoResponse> {
    let peer: PeerKey = key.parse().map_err(Problem::bad)?;
    let Dismissal { reason, reconnect_after } = serde_json::from_slice(&body).map_err(|why| {
        Problem::bad(format!("the body is JSON with `reason` and maybe `reconnect_after`: {why}"))
    })?;
    if !(1..=REASON_LIMIT).contains(&reason.chars().count()) {
        return Err(Problem::bad(format!("a reason has 1 to {REASON_LIMIT} characters")));
    }
    if reconnect_after > Some(ABSENCE_LIMIT) {
        return Err(Problem::bad(format!("`reconnect_after` is at most {ABSENCE_LIMIT} seconds")));
    }
    api.with_run(id, |_, run| match run.status.is_under_way() {
        true => Ok(()),
        false => Err(Problem::conflict(&run, "it has no volunteers")),
    })?;
    if !api.host.live.borrow().volunteers.contains_key(&peer) {
        return Err(Problem::new(StatusCode::NOT_FOUND, format!("run {id} has no volunteer {key}")));
    }
    api.host.dismiss(peer, reason, reconnect_after);
    Ok(Json(json!({ "id": key, "reconnect_after": reconnect_after })))
}

//! Starting a round, and collecting what it gave.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use protocol::value::Value;
use serde::Serialize;
use serde_json::json;
use tokio::task::block_in_place;

use super::{Answer, Given, Problem, runs::After, values};
use crate::state::{Run, Status, Store};

#[derive(Serialize)]
struct Collected<'a> {
    #[serde(flatten)]
    event: &'a serde_json::Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Option<&'a [f64]>,
}

pub async fn list(
    State(api): Given,
    Path(id): Path<u32>,
    Query(from): Query<After>,
) -> Answer<impl IntoResponse> {
    api.with_run(id, |store, _| Ok(Json(store.attempts(id, from.after)?)))
}

pub async fn start(State(api): Given, Path(id): Path<u32>) -> Answer<impl IntoResponse> {
    api.order(id, |store, run| {
        if !run.facts.has_controller {
            return Err(Problem::conflict(
                &run,
                "its study has no controller, so its rounds start by themselves",
            ));
        }
        if run.rounds_started >= run.facts.rounds {
            let why = format!("all its rounds have been started; `train.rounds` is {}", run.facts.rounds);
            return Err(Problem::conflict(&run, why));
        }
        Ok(Json(json!({ "round": store.order_round(id)? })))
    })
}

pub async fn collect(
    State(api): Given,
    Path((id, round)): Path<(u32, u32)>,
    request: HeaderMap,
) -> Answer<Response> {
    let (event, sum) = api.wait_for(id, |store, run| find(store, &run, round)).await?;
    let sum = sum.as_ref().and_then(Value::table);
    block_in_place(|| match sum {
        _ if !values::wants_npy(&request) => {
            Ok(Json(Collected { event: &event, sum: sum.map(|sum| sum.values()) }).into_response())
        }
        Some(sum) => {
            let facts = [("x-counted", "counted"), ("x-precision", "precision")];
            Ok((facts.map(|(name, field)| (name, event[field].to_string())), values::as_npy(sum))
                .into_response())
        }
        None => Err(Problem::new(
            StatusCode::NOT_ACCEPTABLE,
            "only a vector study's round has a sum to give as .npy",
        )),
    })
}

/// A round's event and its sum, or none if it is still to come.
fn find(store: &Store, run: &Run, round: u32) -> Answer<Option<(serde_json::Value, Option<Value>)>> {
    if run.sub_status == "stopped" {
        return Err(Problem::conflict(run, "nothing more can be collected from it"));
    }
    if !(1..=run.facts.rounds).contains(&round) {
        let why = format!("the rounds of run {} count from 1 to {}", run.id, run.facts.rounds);
        return Err(Problem::new(StatusCode::NOT_FOUND, why));
    }
    match store.round(run.id, round)? {
        Some(event) if run.facts.has_sum => {
            Ok(Some((event, Some(store.sum(run.id, round)?.ok_or_else(|| Problem::gone(round))?))))
        }
        Some(event) => Ok(Some((event, None))),
        None if run.status == Status::Finished => {
            Err(Problem::conflict(run, format!("it ended before round {round}")))
        }
        None if run.facts.has_controller && round > run.rounds_started => {
            Err(Problem::conflict(run, format!("round {round} has not been started")))
        }
        None => Ok(None),
    }
}

//! Looking at runs, starting them and stopping them.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    response::IntoResponse,
};
use serde::{Deserialize, Serialize};

use super::{Answer, Api, Given, Problem};
use crate::state::{Run, Status};

/// A run, with what only a node that is up knows of it.
#[derive(Serialize)]
pub struct Shown {
    #[serde(flatten)]
    run: Run,
    task: Option<String>,
    waiting: Option<String>,
    can_start: bool,
}

/// Where a numbered list is read from.
#[derive(Deserialize)]
pub struct After {
    #[serde(default)]
    pub after: u32,
}

#[derive(Deserialize)]
pub struct Which {
    round: Option<u32>,
}

impl Api {
    fn shown(&self, run: Run) -> Shown {
        let live = self.host.live.borrow();
        let (task, waiting) = match run.status {
            Status::Pending => (None, Some(run.details.clone())),
            _ if live.run == Some(run.id) => (live.task.clone(), live.waiting.clone()),
            _ => (None, None),
        };
        let can_start =
            run.status == Status::Starting && run.volunteers as usize >= run.facts.least_volunteers;
        Shown { run, task, waiting, can_start }
    }
}

pub async fn list(State(api): Given) -> Answer<Json<Vec<Shown>>> {
    api.with_store(|store| Ok(Json(store.runs()?.into_iter().map(|run| api.shown(run)).collect())))
}

pub async fn show(State(api): Given, Path(id): Path<u32>) -> Answer<Json<Shown>> {
    api.with_run(id, |_, run| Ok(Json(api.shown(run))))
}

pub async fn start(State(api): Given, Path(id): Path<u32>) -> Answer<Json<Shown>> {
    api.order(id, |store, run| match run.status {
        Status::Running => Err(Problem::conflict(&run, "it has started already")),
        _ => Ok(store.order_start(id).map(|()| Json(api.shown(run)))?),
    })
}

pub async fn stop(State(api): Given, Path(id): Path<u32>) -> Answer<Json<Shown>> {
    api.order(id, |store, _| Ok(store.order_stop(id)?))?;
    api.wait_for(id, |_, run| Ok((run.status == Status::Finished).then(|| Json(api.shown(run))))).await
}

pub async fn log(
    State(api): Given,
    Path(id): Path<u32>,
    Query(from): Query<After>,
) -> Answer<impl IntoResponse> {
    api.with_run(id, |store, _| Ok(Json(store.log(id, from.after)?)))
}

pub async fn model(
    State(api): Given,
    Path(id): Path<u32>,
    Query(Which { round }): Query<Which>,
) -> Answer<impl IntoResponse> {
    let file = api.with_run(id, |store, run| match round {
        _ if !run.facts.has_model => {
            Err(Problem::new(StatusCode::NOT_FOUND, format!("the study of run {id} has no model")))
        }
        Some(0) => Err(Problem::bad("rounds count from 1")),
        _ if run.rounds_done < round.unwrap_or(1) => {
            Err(Problem::conflict(&run, format!("round {} is not done", round.unwrap_or(1))))
        }
        _ => store.model(id, round)?.ok_or_else(|| Problem::gone(round.unwrap_or(run.rounds_done))),
    })?;
    let name = format!("attachment; filename=\"run-{id}.safetensors\"");
    Ok(([(header::CONTENT_DISPOSITION, name)], file))
}

//! Adding a run. Every file that it needs comes in the request: none is read from the node's disk.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use axum::{
    Json,
    extract::{FromRequest, Multipart, Query, Request, State},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use protocol::{Bundle, tasks::Tasks};
use serde_json::json;
use tokio::task::block_in_place;

use super::{Given, Problem, values::has_type};
use crate::{
    files,
    state::{NewRun, Origin},
};

#[derive(Default)]
struct Submission {
    study: Option<Bytes>,
    overrides: Vec<String>,
    files: BTreeMap<String, Bytes>,
    test: Option<Bytes>,
    start: Option<Bytes>,
}

pub async fn add(
    State(api): Given,
    Query(query): Query<Vec<(String, String)>>,
    request: Request,
) -> Response {
    let submission = match Submission::read(query, request).await {
        Ok(submission) => submission,
        Err(refusal) => return *refusal,
    };
    let add = || -> super::Answer<_> {
        let (run, notes) = block_in_place(|| submission.into_run(&api.tasks)).map_err(Problem::bad)?;
        let join_url = api.join_url()?;
        let run = api.with_store(|store| Ok(store.add_run(run, Origin::Submitted)?))?;
        api.host.nudge();
        Ok(Json(json!({ "run": run, "join_url": join_url, "notes": notes })))
    };
    add().into_response()
}

fn refused(refusal: impl IntoResponse) -> Box<Response> {
    Box::new(refusal.into_response())
}

impl Submission {
    async fn read(query: Vec<(String, String)>, request: Request) -> Result<Self, Box<Response>> {
        let mut submission = Self::default();
        for (name, value) in query {
            if name != "set" {
                return Err(refused(Problem::bad(format!(
                    "the query has `{name}`, and only `set` is known"
                ))));
            }
            submission.overrides.push(value);
        }
        if !has_type(request.headers(), "multipart/form-data") {
            submission.study = Some(Bytes::from_request(request, &()).await.map_err(refused)?);
            return Ok(submission);
        }
        let mut parts = Multipart::from_request(request, &()).await.map_err(refused)?;
        while let Some(part) = parts.next_field().await.map_err(refused)? {
            let (name, file) =
                (part.name().unwrap_or_default().to_owned(), part.file_name().map(str::to_owned));
            let content = part.bytes().await.map_err(refused)?;
            submission.take(&name, file, content).map_err(|why| refused(Problem::bad(why)))?;
        }
        Ok(submission)
    }

    fn take(&mut self, part: &str, file: Option<String>, content: Bytes) -> Result<()> {
        match part {
            "study" => self.study = Some(content),
            "set" => self.overrides.push(String::from_utf8(content.into()).context("a `set` part")?),
            "test" => self.test = Some(content),
            "start" => self.start = Some(content),
            "file" => {
                let name = file.context("a `file` part needs the filename by which the study names it")?;
                self.files.insert(name, content);
            }
            _ => bail!("the form has a part `{part}`; the parts are study, set, file, test and start"),
        }
        Ok(())
    }

    /// The run, and any remarks on its starting model.
    fn into_run(self, tasks: &Tasks) -> Result<(NewRun, Vec<String>)> {
        let study = self.study.filter(|study| !study.is_empty()).context("the request has no study")?;
        let text = files::study_text(&study).context("the study is not UTF-8 text")?;
        let sent = |name: &str| {
            let why = || {
                format!("`{name}` was not sent; send the study as a form, with a `file` part of that name")
            };
            self.files.get(name).cloned().ok_or_else(why)
        };
        let mut run = NewRun::new(Bundle::load(text, &self.overrides, sent)?, self.overrides)?;
        run.check_tasks(tasks)?;
        if let Some(test) = self.test {
            files::schema_of(&run.bundle.study)?.read(&test).context("the `test` part")?;
            run.test = Some(test.into());
        }
        let start = self.start.map(|file| run.checkpoint.start_from(&run.bundle.study, &file));
        Ok((run, start.transpose().context("the `start` part")?.unwrap_or_default()))
    }
}

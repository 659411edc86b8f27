//! The node in Prometheus's text format. Labels hold only numbers and our own words, so none needs escaping.

use axum::{extract::State, http::header, response::IntoResponse};

use super::{Answer, Given};
use crate::state::{Status, Store};

const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Each is a field of the `round` event, added up over all attempts: its name, its meaning and its JSON path.
const TOTALS: [(&str, &str, &str); 6] = [
    ("updates_counted_total", "Updates that went into a sum.", "$.counted"),
    ("updates_rejected_total", "Updates that failed verification.", "$.rejected"),
    ("round_seconds_total", "Time spent in rounds.", "$.seconds"),
    ("received_bytes_total", "Bytes that the node took in, apart from shares.", "$.bytes.node_in"),
    ("sent_bytes_total", "Bytes that the node sent, apart from shares.", "$.bytes.node_out"),
    ("relayed_bytes_total", "Bytes of sealed shares that the node passed on.", "$.bytes.relayed"),
];

/// Each is a field of the last round that is done.
const SCORES: [(&str, &str); 3] = [
    ("accuracy", "The accuracy in the last round."),
    ("loss", "The loss in the last round."),
    ("rmse", "A regression's RMSE in the last round."),
];

#[derive(Default)]
struct Page(String);

impl Page {
    /// One metric, with a sample for each value of its label.
    fn add(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        samples: impl IntoIterator<Item = (impl ToString, f64)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP tabswarm_{name} {help}\n# TYPE tabswarm_{name} {kind}\n");
        for (which, value) in samples {
            self.0 += &format!("tabswarm_{name}{{{label}=\"{}\"}} {value}\n", which.to_string());
        }
    }
}

pub async fn show(State(api): Given) -> Answer<impl IntoResponse> {
    let present = api.host.live.borrow().run;
    Ok(([(header::CONTENT_TYPE, MEDIA_TYPE)], api.with_store(|store| Ok(page(store, present)?))?))
}

/// Only the run in hand has samples of its own, so the page does not grow with the node's past.
fn page(store: &Store, present: Option<u32>) -> anyhow::Result<String> {
    let (runs, mut page) = (store.runs()?, Page::default());
    let counts =
        Status::ALL.map(|status| (status, runs.iter().filter(|run| run.status == status).count() as f64));
    page.add("runs", "The runs in the state folder.", "status", counts);
    let Some(run) = runs.iter().find(|run| Some(run.id) == present) else { return Ok(page.0) };

    let mut add = |name: &str, help: &str, value: Option<f64>| {
        page.add(name, help, "run", value.map(|it| (run.id, it)))
    };
    add("volunteers", "The volunteers that have joined and are present.", Some(run.volunteers.into()));
    add("rounds_total", "Rounds that are done.", Some(run.rounds_done.into()));
    let (failed, totals) = store.totals(run.id, TOTALS.map(|total| total.2))?;
    add("rounds_failed_total", "Attempts in which no cohort gave a sum.", Some(failed));
    TOTALS.iter().zip(totals).for_each(|((name, help, _), total)| add(name, help, Some(total)));
    add("epsilon", "The privacy budget that is spent.", run.epsilon);
    let last = store.round(run.id, run.rounds_done)?.unwrap_or_default();
    SCORES.iter().for_each(|(name, help)| add(name, help, last[name].as_f64()));
    Ok(page.0)
}

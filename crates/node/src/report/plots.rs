//! A simulated run as one HTML file, made of the dashboard's own styles and drawing code.

use protocol::{
    Study,
    node::Report,
    simulator::baselines::{Baseline, Baselines},
};
use serde::Serialize;
use serde_json::json;

use super::{Event, event::accuracy, score_words, words};
use crate::console::count;

macro_rules! www {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../../../../www/", $file))),*) };
}

const STYLES: &str = www!("page.css", "pictures.css", "data.css", "dashboard.css");
/// Each module comes after those that it imports.
const MODULES: &str =
    www!("dom.js", "chart.js", "dashboard/plots.js", "dashboard/faults.js", "dashboard/simulation.js");

/// The `baselines` event.
#[derive(Serialize)]
#[serde(tag = "event", rename = "baselines")]
pub struct Comparison {
    federated: Scored,
    alone: Vec<Scored>,
    pooled: Scored,
    pub method: String,
    #[serde(skip)]
    pub words: String,
}

#[derive(Serialize)]
struct Scored {
    examples: usize,
    rounds: u32,
    accuracy: Option<f64>,
    rmse: Option<f64>,
    loss: f64,
}

impl From<&Baseline> for Scored {
    fn from(&Baseline { examples, score }: &Baseline) -> Self {
        Self {
            examples,
            rounds: score.round,
            accuracy: accuracy(Some(score)),
            rmse: score.rmse,
            loss: score.loss,
        }
    }
}

impl Comparison {
    pub fn new(study: &Study, baselines: &Baselines, volunteers: usize, tested: bool) -> Self {
        let Baselines { federated, alone, pooled, scored_on } = baselines;
        let rows = count(scored_on, if tested { "test example" } else { "held-out example" });
        let whose = if tested { "" } else { ", those of all volunteers together" };
        let mut method = format!(
            "All are scored on the same {rows}{whose}. All start from the same model with the study's \
             settings, which are not tuned for training alone or pooled."
        );
        if study.budget().is_some() {
            method += " Only the federated model has noise.";
        }
        if alone.len() < volunteers {
            let some = alone.len();
            method += &format!(
                " To save time, {some} of the {volunteers} volunteers train alone, spread evenly by size."
            );
        }
        let rounds = federated.score.round;
        for (name, done) in
            [("The pooled model", Some(pooled)), ("The largest volunteer's model", alone.last())]
        {
            if let Some(done) = done.map(|it| it.score.round).filter(|&done| done < rounds) {
                method += &format!(
                    " {name} is cut short at {done} of the {rounds} rounds, and might do better with all."
                );
            }
        }
        let mut mean = federated.score;
        let average = |of: fn(&Baseline) -> f64| alone.iter().map(of).sum::<f64>() / alone.len() as f64;
        mean.accuracy = average(|it| it.score.accuracy);
        mean.rmse = mean.rmse.map(|_| average(|it| it.score.rmse.unwrap_or(f64::NAN)));
        let [together, apart, pool] = [&federated.score, &mean, &pooled.score].map(score_words);
        Self {
            words: format!("Federated: {together}. Each alone, on average: {apart}. All pooled: {pool}."),
            federated: federated.into(),
            alone: alone.iter().map(Scored::from).collect(),
            pooled: pooled.into(),
            method,
        }
    }
}

/// The file. `settings` are lines that say what was simulated.
pub fn plots_page(
    study: &Study,
    reports: &[Report],
    settings: &[String],
    comparison: Option<&Comparison>,
) -> String {
    let attempts = reports.iter().filter(|report| matches!(report, Report::Round(_)));
    let end = reports.iter().rfind(|report| matches!(report, Report::Finished { .. }));
    let story = json!({
        "name": study.keys().name,
        "outcome": end.and_then(|end| words::lines(study, end).into_iter().next()),
        "settings": settings,
        "attempts": attempts.filter_map(|report| Event::of(1, report)).collect::<Vec<_>>(),
        "finished": end.and_then(|end| Event::of(1, end)),
        "planned": study.keys().train.rounds,
        "budget": study.budget().map(|budget| budget.epsilon),
        "baselines": comparison,
        "trains": study.graph().has_model(),
    });
    let script: Vec<_> = MODULES.lines().filter(|line| !line.starts_with("import ")).collect();
    include_str!("plots.html")
        .replace("{icon}", www!("favicon.svg"))
        .replace("{styles}", STYLES)
        .replace("{script}", &script.join("\n"))
        // The study's words go in last, so that nothing in them is replaced, and cannot close their element.
        .replacen("{story}", &story.to_string().replace('<', "\\u003c"), 1)
}

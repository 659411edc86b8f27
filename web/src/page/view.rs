//! What the page is given to draw. `types/pkg/tabswarm_web.d.ts` declares the same shapes.

use std::collections::BTreeMap;

use data::{Column, Schema, Value};
use js_sys::Uint8Array;
use learn::Preset;
use protocol::{
    Study,
    graph::{Side, Vertex},
    manifest::Score,
    study::{
        Term,
        keys::{Data, Level},
    },
    volunteer::{State, Status},
    worker::Comparison,
};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::browser::to_js;

/// A plot is no wider than this, in points.
const PLOT_POINTS: usize = 400;

#[wasm_bindgen]
extern "C" {
    /// The script that draws.
    pub type Page;

    #[wasm_bindgen(method, js_name = showStudy)]
    fn draw_study(this: &Page, study: JsValue);
    #[wasm_bindgen(method, js_name = showProgress)]
    fn draw_progress(this: &Page, progress: JsValue);
    #[wasm_bindgen(method, js_name = showScores)]
    fn draw_scores(this: &Page, scores: JsValue, rounds: u32);
    #[wasm_bindgen(method, js_name = showComparison)]
    fn draw_comparison(this: &Page, comparison: JsValue);
    /// Shows the share of the worker's job that is done, or that no job is under way.
    #[wasm_bindgen(method, js_name = showWork)]
    pub fn show_work(this: &Page, share: Option<f64>);
    /// Offers the final model's safetensors file.
    #[wasm_bindgen(method, js_name = showModel)]
    pub fn show_model(this: &Page, file: Uint8Array);
    /// Shows what the model said of an example.
    #[wasm_bindgen(method, js_name = showAnswer)]
    pub fn show_answer(this: &Page, answer: JsValue);
}

#[derive(Serialize)]
struct StudyView<'a> {
    /// The same for all studies that read their files alike.
    schema: String,
    name: &'a str,
    description: &'a str,
    contact: &'a str,
    /// There is none if the page trains nothing.
    model: Option<&'static str>,
    parameters: usize,
    /// The names of the volunteers' tasks.
    tasks: Vec<&'a str>,
    /// Whether it needs code that the page does not have.
    foreign: bool,
    /// Whether the page reads data for it.
    reads: bool,
    rounds: u32,
    /// What a volunteer's file must hold.
    wanted: String,
    kind: Option<&'static str>,
    /// Whether the first column of a preview is the label.
    labelled: bool,
    /// The classes' names. A regression has none.
    classes: Vec<String>,
    /// The columns that the model reads.
    fields: Vec<Field<'a>>,
    terms: Vec<Term>,
    budget: Option<BudgetView>,
    /// Whether the node hands out public data, as in the demo.
    public: bool,
}

#[derive(Serialize)]
struct Field<'a> {
    name: &'a str,
    categories: Vec<&'a str>,
}

impl<'a> Field<'a> {
    fn of(column: &'a Column) -> Self {
        Self { name: &column.name, categories: column.categories.iter().map(Value::as_str).collect() }
    }
}

#[derive(Serialize)]
struct BudgetView {
    epsilon: f64,
    delta: f64,
    protects: &'static str,
}

/// The volunteer's status, and what only its host knows.
#[derive(Serialize)]
pub struct Progress<'a> {
    pub status: &'a Status,
    /// The start of this tab's key.
    pub key: &'a str,
    pub joined: bool,
    /// Whether the run is over, and the tab would join the next on the same terms.
    pub staying: bool,
    /// The name of the volunteer's own file or folder.
    pub file: Option<&'a str>,
}

impl<'a> Progress<'a> {
    /// For a tab that is nobody yet.
    pub fn bare(status: &'a Status) -> Self {
        Self { status, key: "", joined: false, staying: false, file: None }
    }
}

fn volunteers_tasks(study: &Study) -> impl Iterator<Item = &Vertex> {
    study.graph().tasks().iter().filter(|task| task.on == Side::Volunteers)
}

/// Whether a study has nothing for the page to do.
pub fn is_foreign(study: &Study) -> bool {
    volunteers_tasks(study).all(|task| task.external)
}

/// What is shown for such a study, in place of a Join that could not work.
pub fn foreign_status(study: &Study) -> Status {
    let needs = match study.keys().data {
        Data::Vector { .. } => "adds up numbers that only the organiser's own page or program works out",
        Data::Tensors { .. } => "trains a model that only the organiser's own page or program knows",
        Data::Rows(_) => "runs tasks that only the organiser's own page or program has",
    };
    Status {
        state: State::Error,
        words: "This page cannot take part in this study.".to_owned(),
        problem: Some(format!("The study {needs}. Ask the organiser for it, and give it this link.")),
        ..Status::default()
    }
}

impl Page {
    pub(crate) fn show_study(&self, study: &Study, public: bool) {
        let keys = study.keys();
        let schema = study.schema();
        let model = match keys.model.preset {
            _ if keys.model.layers.is_some() => "Custom network",
            Some(Preset::Linear) => "Linear",
            Some(Preset::Lenet) => "LeNet",
            Some(Preset::Mlp) | None => "One hidden layer",
        };
        let (kind, fields) = match schema {
            None => (None, Vec::new()),
            Some(Schema::Images(_)) => (Some("images"), Vec::new()),
            Some(table @ Schema::Table(_)) => {
                (Some("table"), table.input_columns().into_iter().map(Field::of).collect())
            }
            Some(Schema::Text(it)) => (Some("text"), vec![Field { name: &it.text, categories: Vec::new() }]),
        };
        let classes =
            |schema: &Schema| (0..schema.class_count()).map(|class| schema.class_name(class)).collect();
        let budget = study.budget().map(|budget| BudgetView {
            epsilon: budget.epsilon,
            delta: budget.delta,
            protects: if budget.level == Level::Example { "each of your examples" } else { "all your data" },
        });
        self.draw_study(to_js(&StudyView {
            schema: serde_json::json!(schema).to_string(),
            name: &keys.name,
            description: keys.description.trim(),
            contact: keys.contact.trim(),
            model: study.architecture().map(|_| model),
            parameters: study.length(),
            tasks: volunteers_tasks(study).map(|task| task.name.as_str()).collect(),
            foreign: is_foreign(study),
            reads: study.local_schema().is_some() && !is_foreign(study),
            rounds: keys.train.rounds,
            wanted: schema.map(Schema::wanted).unwrap_or_default(),
            kind,
            labelled: schema.is_some_and(Schema::has_label),
            classes: schema.map(classes).unwrap_or_default(),
            fields,
            terms: study.terms(),
            budget,
            public,
        }));
    }

    pub(crate) fn show_progress(&self, progress: &Progress) {
        self.draw_progress(to_js(progress));
    }

    pub(crate) fn show_comparison(&self, comparison: Option<Comparison>) {
        self.draw_comparison(to_js(&comparison));
    }

    pub(crate) fn show_plot(&self, plot: &Plot) {
        // Counted from the end, so that the latest score is always among them.
        let stride = plot.scores.len().div_ceil(PLOT_POINTS).max(1);
        let mut points: Vec<_> = plot.scores.values().rev().step_by(stride).collect();
        points.reverse();
        self.draw_scores(to_js(&points), plot.rounds);
    }
}

/// The scores of a run.
#[derive(Default)]
pub struct Plot {
    rounds: u32,
    scores: BTreeMap<u32, Score>,
}

impl Plot {
    pub fn new(study: &Study) -> Self {
        Self { rounds: study.keys().train.rounds, scores: BTreeMap::new() }
    }

    /// Keeps the scores that could be true, which also bounds their number.
    pub fn add(&mut self, scores: Vec<Score>) {
        let possible = |score: &Score| {
            score.round <= self.rounds
                && (0.0..=1.0).contains(&score.accuracy)
                && score.rmse.is_none_or(|rmse| (0.0..=f32::MAX.into()).contains(&rmse))
        };
        self.scores.extend(scores.into_iter().filter(possible).map(|score| (score.round, score)));
    }
}

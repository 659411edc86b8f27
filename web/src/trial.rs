//! Trying the final model on one example, in the worker.

use data::{Dataset, Reading, Schema};
use js_sys::Function;
use protocol::{Model, Prediction};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::files;

/// How many of the likeliest classes are shown.
const CLASSES_SHOWN: usize = 5;

/// What the model says.
#[derive(Default, Serialize)]
pub struct Answer {
    /// The likeliest classes first, each with its probability.
    classes: Vec<(String, f32)>,
    /// The number, in a regression.
    value: Option<f64>,
    /// What could not be read.
    problems: Vec<String>,
}

impl Answer {
    /// No answer, and why.
    pub fn refusal(why: impl ToString) -> Self {
        Self { problems: vec![why.to_string()], ..Self::default() }
    }
}

/// `example` is a photo's file, or pairs of a column's name and its cell.
pub async fn answer(file: &[u8], example: JsValue, decode: &Function) -> Answer {
    let Ok(model) = Model::from_safetensors(file) else { return Answer::refusal("the model cannot be read") };
    let schema = model.schema();
    let (row, reading) = match read(schema, example, decode).await {
        Ok(read) => read,
        Err(error) => return Answer::refusal(error),
    };
    let problems =
        reading.problems.into_iter().map(|problem| data::Problem { row: None, ..problem }.to_string());
    let mut answer = Answer { problems: problems.collect(), ..Answer::default() };
    model.predict(&row, |_, prediction| match prediction {
        Prediction::Value(value) => answer.value = Some(value),
        Prediction::Class(_, shares) => {
            answer.classes = (0..).map(|class| schema.class_name(class)).zip(shares).collect();
        }
    });
    answer.classes.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    answer.classes.truncate(CLASSES_SHOWN);
    answer
}

async fn read(
    schema: &Schema,
    example: JsValue,
    decode: &Function,
) -> Result<(Dataset, Reading), data::Error> {
    if let Some(file) = example.dyn_ref() {
        return files::load_photo(schema, file, decode).await;
    }
    let cells: Vec<(String, String)> = serde_wasm_bindgen::from_value(example).unwrap_throw();
    schema.read_row(&cells.iter().map(|(name, cell)| (name.as_str(), cell.as_str())).collect::<Vec<_>>())
}

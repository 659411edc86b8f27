//! A model's predictions for the organiser's rows, which are shared out among the volunteers.

use data::{Scaling, Schema, Sheet};

use super::{
    Call, Reply, Setting, Signature,
    builtin::{check_keys, csv},
};
use crate::{
    Model, Prediction, Study,
    graph::{Mode, Shape, Side},
    value::{Table, Value},
};

const ROWS: &str = "rows";
const FILE: &str = "model_file";
const SCALING: &str = "scaling";
const PREDICTIONS: &str = "predictions";

fn labelled(schema: Option<&Schema>) -> Result<&Schema, String> {
    schema
        .filter(|schema| schema.has_label())
        .ok_or("needs the `[data]` of the model's study, with its label".into())
}

/// The class's position and each class's probability, or else the one number.
fn columns(schema: &Schema) -> usize {
    1 + schema.class_count()
}

pub(super) fn predicting(setting: &Setting) -> Result<Signature, String> {
    check_keys(setting.config, &[])?;
    let schema = labelled(setting.schema)?;
    let rows = match setting.shapes.get(ROWS) {
        Some(&Shape::Table { rows, columns }) if columns == schema.plain_len() => rows,
        _ => return Err("needs the global `rows = { file = \"…\", as = \"rows\" }`".into()),
    };
    let mut inputs = vec![(ROWS, Mode::Scatter)];
    match setting.shapes.get(FILE) {
        Some(Shape::Bytes) => inputs.push((FILE, Mode::Broadcast)),
        None if setting.shapes.contains_key("model") => {
            inputs.extend([("model", Mode::Broadcast), (SCALING, Mode::Broadcast)]);
        }
        _ => {
            return Err(
                "needs the global `model_file = { file = \"…\" }`, or tasks that train a model".into()
            );
        }
    }
    let outputs = vec![(PREDICTIONS, Mode::Gather, Shape::Table { rows, columns: columns(schema) }, None)];
    Ok(Signature { on: Side::Volunteers, inputs, outputs, reveals: "" })
}

pub(super) fn predict(study: &Study, call: &Call) -> Result<Reply, String> {
    let schema = labelled(study.schema())?;
    let model = match (call.inputs.get(FILE), call.inputs.get(SCALING)) {
        (Some(Value::Bytes(file)), _) => from_file(schema, file)?,
        (_, Some(Value::Bytes(scaling)))
            if study.architecture().is_some() && call.model.len() == study.length() =>
        {
            let scaling = serde_json::from_slice::<Scaling>(scaling).ok();
            let scaling = scaling.filter(|it| it.validate(schema).is_ok()).ok_or("the scaling is damaged")?;
            Model::new(study, call.model.clone(), scaling).ok_or("it has no model")?
        }
        _ => return Err("it has no model".into()),
    };
    let rows = Some(call.table(ROWS)?).filter(|rows| rows.columns() == schema.plain_len());
    let rows = schema.read_plain(rows.ok_or("the rows do not fit the study's columns")?.values());
    let mut numbers = Vec::new();
    model.predict(&rows.map_err(|error| error.to_string())?, |_, prediction| match prediction {
        Prediction::Value(value) => numbers.push(value),
        Prediction::Class(class, probabilities) => {
            numbers.push(class as f64);
            numbers.extend(probabilities.into_iter().map(f64::from));
        }
    });
    Ok(Reply::with(PREDICTIONS, Table::new(columns(schema), numbers)?))
}

/// Tells the organiser before the run what would otherwise fail on every volunteer, where the reason stays.
pub(crate) fn check_model_file(study: &Study, tag: &str, value: &Value) -> Result<(), String> {
    let is_used = tag == FILE && study.graph().tasks().iter().any(|task| task.run == "predict");
    match (study.schema(), value) {
        (Some(schema), Value::Bytes(file)) if is_used => from_file(schema, file).map(drop),
        _ => Ok(()),
    }
}

/// The model in a file, if it reads the same columns and gives the same classes as the study.
fn from_file(schema: &Schema, file: &[u8]) -> Result<Model, String> {
    let model = Model::from_safetensors(file).map_err(|error| error.to_string())?;
    if model.schema() != schema {
        return Err("the model was trained on other data; copy the `[data]` of its study unchanged".into());
    }
    Ok(model)
}

pub(super) fn finishing(setting: &Setting) -> Result<Signature, String> {
    check_keys(setting.config, &[])?;
    let wanted = columns(labelled(setting.schema)?);
    if !matches!(setting.shapes.get(PREDICTIONS), Some(&Shape::Table { columns, .. }) if columns == wanted) {
        return Err("needs the `predictions` of a predict task before it".into());
    }
    Ok(Signature {
        on: Side::Root,
        inputs: vec![(PREDICTIONS, Mode::Broadcast)],
        outputs: vec![("predictions_csv", Mode::Broadcast, Shape::Bytes, None)],
        reveals: "",
    })
}

pub(super) fn finish(study: &Study, call: &Call) -> Result<Reply, String> {
    let schema = labelled(study.schema())?;
    let mut sheet = Sheet::default();
    Prediction::write_headings(schema, &mut sheet);
    let predictions = Some(call.table(PREDICTIONS)?).filter(|table| table.columns() == columns(schema));
    for row in predictions.ok_or("the predictions do not fit the study's label")?.rows() {
        let prediction = match row.split_at(1) {
            (first, []) => Prediction::Value(first[0]),
            (first, rest) => Prediction::Class(first[0] as usize, rest.iter().map(|&it| it as f32).collect()),
        };
        prediction.write(schema, &mut sheet);
    }
    Ok(Reply { outputs: [csv("predictions_csv", sheet)].into(), ..Reply::default() })
}

impl Prediction {
    /// Ends a sheet's first row with the headings of [`write`](Self::write).
    pub fn write_headings(schema: &Schema, sheet: &mut Sheet) {
        let classes = (0..schema.class_count()).map(|class| format!("p({})", schema.class_name(class)));
        classes.fold(sheet.text("prediction"), |sheet, heading| sheet.text(&heading)).end_row();
    }

    /// Ends a sheet's row with the number, or with the class's name and each class's probability.
    pub fn write(&self, schema: &Schema, sheet: &mut Sheet) {
        match self {
            Self::Value(value) => sheet.number(*value),
            Self::Class(class, probabilities) => {
                probabilities.iter().copied().fold(sheet.text(&schema.class_name(*class)), Sheet::number)
            }
        }
        .end_row();
    }
}

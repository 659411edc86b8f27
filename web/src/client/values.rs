//! Values between Rust and a caller's script. `www/tabswarm.d.ts` declares their shapes.
//!
//! An error is a clause about what a callback gave.

use js_sys::{Array, BigInt, Float32Array, Float64Array, Number, Object, Uint8Array};
use protocol::{
    Study,
    graph::{MODEL, Mode},
    study::keys::Data,
    tasks::{Call, Instruction},
    value::{Config, Metrics, Scalar, Table, Value, Values},
};
use wasm_bindgen::prelude::*;

use crate::browser::{field, object, to_js};

pub fn shapes(study: &Study) -> Option<&[Vec<usize>]> {
    if let Data::Tensors { shapes } = &study.keys().data { Some(shapes) } else { None }
}

/// The length of each tensor. A vector, or a model of our own, is one.
fn lengths(study: &Study) -> Vec<usize> {
    shapes(study).map_or(vec![study.length()], |shapes| shapes.iter().map(|it| it.iter().product()).collect())
}

pub fn of_study(study: &Study) -> JsValue {
    let keys = study.keys();
    let facts = [
        ("name", keys.name.as_str().into()),
        ("description", keys.description.trim().into()),
        ("contact", keys.contact.trim().into()),
        ("terms", to_js(&study.terms())),
        ("length", study.length().into()),
        ("shapes", to_js(&shapes(study))),
    ];
    object(facts).into()
}

pub fn of_config(config: &Config) -> Object {
    object(config.iter().map(|(name, scalar)| {
        let scalar = match scalar {
            Scalar::Bool(value) => (*value).into(),
            Scalar::Bytes(bytes) => Uint8Array::from(&bytes[..]).into(),
            Scalar::Float(number) => (*number).into(),
            Scalar::Int(number) if number.unsigned_abs() > Number::MAX_SAFE_INTEGER as u64 => {
                (*number).into()
            }
            Scalar::Int(number) => (*number as f64).into(),
            Scalar::Text(text) => text.into(),
        };
        (name.as_str(), scalar)
    }))
}

pub fn of_tensors(study: &Study, mut parameters: &[f32]) -> Array {
    let tensor = |length| Float32Array::from(parameters.split_off(..length).unwrap_or_default());
    lengths(study).into_iter().map(tensor).collect()
}

/// What `fit` is given in a `vector` study.
pub fn of_start(study: &Study, call: &Call) -> Array {
    let start = match call.table(MODEL) {
        Ok(table) => table.values().iter().map(|value| *value as f32).collect(),
        Err(_) if call.model.is_empty() => vec![0.0; study.length()],
        Err(_) => call.model.clone(),
    };
    Array::of1(&Float32Array::from(&start[..]))
}

fn of_table(table: &Table) -> JsValue {
    object([("columns", table.columns().into()), ("values", Float64Array::from(table.values()).into())])
        .into()
}

fn of_value(value: &Value) -> JsValue {
    match value {
        Value::Table(table) => of_table(table),
        Value::Bytes(bytes) => Uint8Array::from(&bytes[..]).into(),
    }
}

/// The tags that the task of this call takes in this mode.
fn tags<'a>(study: &'a Study, call: &'a Call, mode: Mode) -> impl Iterator<Item = &'a str> {
    let tasks = study.graph().tasks().iter();
    let called = tasks.filter(|task| matches!(&call.instruction, Instruction::Task(run) if *run == task.run));
    called.flat_map(|task| &task.inputs).filter(move |(_, it)| **it == mode).map(|(tag, _)| tag.as_str())
}

/// The inputs that a call has whole.
pub fn of_globals(study: &Study, call: &Call) -> Object {
    let whole = call.inputs.iter().filter(|(tag, _)| tags(study, call, Mode::Scatter).all(|it| it != *tag));
    object(whole.map(|(tag, value)| (tag.as_str(), of_value(value))))
}

/// All of a task's inputs: `globals`, and what is this volunteer's alone.
pub fn of_inputs(study: &Study, call: &Call, globals: &Object) -> Object {
    let parts =
        tags(study, call, Mode::Scatter).filter_map(|tag| Some((tag, of_value(call.inputs.get(tag)?))));
    let local = tags(study, call, Mode::Local).filter_map(|tag| Some((tag, of_table(call.local.as_ref()?))));
    let model = (!call.model.is_empty()).then(|| (MODEL, of_tensors(study, &call.model).into()));
    Object::assign(&object(parts.chain(local).chain(model)), globals)
}

/// An object's own fields. `undefined` has none.
pub fn entries(given: &JsValue) -> Option<Vec<(String, JsValue)>> {
    if given.is_undefined() {
        return Some(Vec::new());
    }
    let fields = (given.is_object() && !given.is_array()).then(|| Object::keys(given.unchecked_ref()))?;
    Some(
        fields
            .iter()
            .filter_map(|name| name.as_string())
            .map(|name| (name.clone(), field(given, &name)))
            .collect(),
    )
}

fn to_map<T, M: FromIterator<(String, T)>>(
    given: &JsValue,
    what: &str,
    read: impl Fn(JsValue) -> Result<T, String>,
) -> Result<M, String> {
    let entries = entries(given).ok_or(format!("its {what}s are not an object"))?;
    let entry = |(name, value)| match read(value) {
        Ok(value) => Ok((name, value)),
        Err(why) => Err(format!("its {what} `{name}` does not fit: {why}")),
    };
    entries.into_iter().map(entry).collect()
}

pub fn to_metrics(given: &JsValue) -> Result<Metrics, String> {
    to_map(given, "metric", |value| value.as_f64().ok_or("it is not a number".to_owned()))
}

pub fn to_config(given: &JsValue) -> Result<Config, String> {
    to_map(given, "value", |value| {
        let number = |number: f64| match Number::is_safe_integer(&value) {
            true => Scalar::Int(number as i64),
            false => Scalar::Float(number),
        };
        let big = || i64::try_from(value.dyn_ref::<BigInt>()?.clone()).ok().map(Scalar::Int);
        (value.as_bool().map(Scalar::Bool))
            .or_else(|| value.as_f64().map(number))
            .or_else(big)
            .or_else(|| value.as_string().map(Scalar::Text))
            .or_else(|| value.dyn_ref().map(Uint8Array::to_vec).map(Scalar::Bytes))
            .ok_or("it is not a boolean, a number, a string or a Uint8Array".to_owned())
    })
}

/// Tensors of the study's lengths, one after another.
pub fn to_parameters(study: &Study, given: &JsValue) -> Result<Vec<f32>, String> {
    const WRONG: &str = "its tensors are not an array of Float32Array";
    let (tensors, lengths) = (given.dyn_ref::<Array>().ok_or(WRONG)?, lengths(study));
    if tensors.length() as usize != lengths.len() {
        return Err(format!("it gave {} tensors, and the study has {}", tensors.length(), lengths.len()));
    }
    let mut parameters = Vec::with_capacity(study.length());
    for (index, (tensor, wanted)) in tensors.iter().zip(lengths).enumerate() {
        let tensor = tensor.dyn_into::<Float32Array>().map_err(|_| WRONG)?;
        if tensor.length() as usize != wanted {
            return Err(format!(
                "its tensor {index} has {} numbers, and the study's has {wanted}",
                tensor.length()
            ));
        }
        parameters.extend(tensor.to_vec());
    }
    Ok(parameters)
}

pub fn to_outputs(given: &JsValue) -> Result<Values, String> {
    to_map(given, "output", |value| match value.dyn_ref::<Uint8Array>() {
        Some(bytes) => Ok(Value::Bytes(bytes.to_vec().into())),
        None => to_table(&value).map(Value::Table),
    })
}

/// `{ columns, values }`, a list of numbers or a list of rows.
fn to_table(given: &JsValue) -> Result<Table, String> {
    const WRONG: &str = "it is not a list of numbers, a list of rows, { columns, values } or a Uint8Array";
    if let Some(columns) = field(given, "columns").as_f64() {
        return Table::new(columns as usize, to_numbers(&field(given, "values")).ok_or(WRONG)?);
    }
    if let Some(numbers) = to_numbers(given) {
        return Ok(Table::column(numbers));
    }
    let rows = given.dyn_ref::<Array>().ok_or(WRONG)?.iter().map(|row| to_numbers(&row));
    let rows = rows.collect::<Option<Vec<_>>>().ok_or(WRONG)?;
    let columns = rows.first().map_or(1, Vec::len);
    if let Some(odd) = rows.iter().find(|row| row.len() != columns) {
        return Err(format!("it has a row of {columns} numbers and one of {}", odd.len()));
    }
    Table::new(columns, rows.concat())
}

fn to_numbers(given: &JsValue) -> Option<Vec<f64>> {
    let singles = |floats: &Float32Array| floats.to_vec().into_iter().map(f64::from).collect();
    (given.dyn_ref().map(Float64Array::to_vec))
        .or_else(|| given.dyn_ref().map(singles))
        .or_else(|| given.dyn_ref::<Array>()?.iter().map(|number| number.as_f64()).collect())
}

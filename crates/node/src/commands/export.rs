//! `tabswarm export`: a run's model or one of its globals, in a format for other tools.

use std::path::PathBuf;

use anyhow::{Context, Error, Result, bail, ensure};
use protocol::{Model, value::Value};
use serde_json::json;

use super::Trained;
use crate::{
    Shared,
    files::{self, Readers},
};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write. Its extension says how: .safetensors, .npz or .onnx, and for a table .csv or .npy
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Writes the global with this tag, in place of the model
    #[arg(long, value_name = "TAG", conflicts_with = "model")]
    global: Option<String>,
    #[command(flatten)]
    trained: Trained,
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let extension = args.out.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let out = args.out.display().to_string();
    let (what, bytes) = match &args.global {
        None => ("model", model(&args.trained, shared, &extension, &out)?),
        Some(tag) => ("global", convert(global(&args.trained, shared, tag)?, &extension, &out)?),
    };
    files::write_durably(&args.out, &bytes, Readers::Usual)?;
    shared.console().event(&json!({ "event": "written", what: out }));
    shared.console().say(format!("Wrote {out}."));
    Ok(())
}

fn model(trained: &Trained, shared: &Shared, extension: &str, out: &str) -> Result<Vec<u8>> {
    let convert: fn(Model) -> Result<Vec<u8>> = match extension {
        // A run's own file needs no layers, which a study of tensors does not have.
        "safetensors" if trained.model.is_none() => return trained.stored(shared),
        "safetensors" => |model| Ok(model.to_safetensors()?),
        "npz" => |model| Ok(model.architecture().to_npz(&model.parameters)?),
        "onnx" => |model| Ok(model.to_onnx()?),
        _ => bail!("{out} must end in .safetensors, .npz or .onnx"),
    };
    convert(trained.open(shared)?)
}

fn global(trained: &Trained, shared: &Shared, tag: &str) -> Result<Value> {
    let (store, run) = trained.find(shared)?;
    let Some(round) = trained.round else { return store.global(run.id, tag)?.map_err(Error::msg) };
    ensure!(
        run.facts.has_sum && tag == "sum",
        "only a vector study's `sum` is kept for each round; leave out --round"
    );
    store
        .sum(run.id, round)?
        .with_context(|| format!("run {} no longer keeps the sum of round {round}", run.id))
}

fn convert(value: Value, extension: &str, out: &str) -> Result<Vec<u8>> {
    Ok(match (value, extension) {
        (Value::Bytes(bytes), _) => bytes.into(),
        (Value::Table(table), "npy") => files::table_as_npy(&table),
        (Value::Table(table), "csv") => {
            let cell = |number: &f64| if number.is_nan() { String::new() } else { number.to_string() };
            let mut lines = csv::Writer::from_writer(Vec::new());
            table.rows().try_for_each(|row| lines.write_record(row.iter().map(cell)))?;
            lines.into_inner()?
        }
        _ => bail!("the global is a table, so {out} must end in .csv or .npy"),
    })
}

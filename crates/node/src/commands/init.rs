//! `tabswarm init`: a study that fits a sample of the data.

mod size;

use std::{
    fs::File,
    io::{ErrorKind, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use data::{Draft, Hints, Schema};
use protocol::{Study, study::keys::FORMAT};
use serde_json::json;

use self::size::{Size, USUAL_HOLDOUT};
use crate::{Shared, report};

/// About how many examples a volunteer should pass through in a round. A small file gets more epochs.
const EXAMPLES_A_ROUND: usize = 2000;
const EPOCH_LIMIT: usize = 10;
/// With fewer rows than this, full batches would give a volunteer few steps in an epoch.
const ROWS_FOR_FULL_BATCHES: usize = 5000;

#[derive(clap::Args)]
pub struct Args {
    /// Data like the volunteers', with every class in it: CSV, TSV, xlsx, .npz, or a folder or zip of photos
    sample: PathBuf,
    /// The column to predict, by name or by number from 1. For an .npz, the array of labels
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// Learns from this column as text
    #[arg(long, value_name = "COLUMN")]
    text: Option<String>,
    /// Predicts the label as a number, whatever it looks like
    #[arg(long, conflicts_with = "classes")]
    regression: bool,
    /// Predicts the label as a class, whatever it looks like
    #[arg(long)]
    classes: bool,
    /// The encoding of files that are not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Where to write the study. An existing file is never replaced
    #[arg(long, value_name = "FILE", default_value = "study.toml")]
    out: PathBuf,
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let hints = Hints {
        label: args.label.unwrap_or_default(),
        encoding: args.encoding,
        regression: (args.regression || args.classes).then_some(args.regression),
        text: args.text,
    };
    let draft = Draft::infer_path(&args.sample, &hints).with_context(|| args.sample.display().to_string())?;
    let (text, study) = compose(&draft)?;
    let out = args.out.display();
    match File::create_new(&args.out).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{out} exists; remove it, or name another file with --out")
        }
        written => written.with_context(|| format!("cannot write {out}"))?,
    }
    let console = shared.console();
    console.event(&json!({ "event": "written", "study": out.to_string(), "notes": draft.notes }));
    report::describe(&study, console);
    console.say("");
    draft.notes.iter().for_each(|note| console.paragraph("  ", note));
    console.say(format!("Wrote {out}. Give it a name and a contact, then run: tabswarm serve {out}"));
    Ok(())
}

/// The study with the best preset that fits the data.
fn compose(draft: &Draft) -> Result<(String, Study)> {
    let rows = round_coarsely(draft.rows);
    let table = table_size(&draft.schema, rows);
    let presets = match draft.schema {
        Schema::Images(_) => &["lenet", "mlp", "linear"][..],
        _ if table.is_some_and(Size::bears_a_hidden_layer) => &["mlp", "linear"],
        _ => &["linear"],
    };
    let with = |preset: &&str| {
        let text = write_study(draft, preset, rows, table);
        Study::load(&text, &[]).ok().map(|study| (text, study))
    };
    presets.iter().find_map(with).context("no model fits; use smaller images or fewer columns")
}

/// To one significant digit, because volunteers can read the study.
fn round_coarsely(rows: usize) -> usize {
    let unit = 10_usize.pow(rows.max(10).ilog10());
    ((rows + unit / 2) / unit).max(1) * unit
}

/// None for text and images.
fn table_size(schema: &Schema, rows: usize) -> Option<Size> {
    matches!(schema, Schema::Table(_)).then(|| Size {
        rows,
        // Each column also has an "is missing", which is mostly zero and so costs nothing to learn.
        features: schema.input_shape()[2] - schema.input_columns().len(),
        classes: (!schema.is_regression()).then(|| schema.class_count()),
    })
}

fn write_study(draft: &Draft, preset: &str, rows: usize, table: Option<Size>) -> String {
    let is_linear = preset == "linear";
    let (name, optimiser) = match draft.schema {
        Schema::Images(_) => ("Image classification", "lr = 0.02"),
        Schema::Text(_) => ("Learning from text", "optimizer = \"adamw\"\nlr = 0.01"),
        // A squared error is steeper than a cross-entropy, and steepest with many columns that move together.
        Schema::Table(_) if draft.schema.is_regression() => {
            ("Predicting a number", "optimizer = \"adamw\"\nlr = 0.01")
        }
        Schema::Table(_) => ("Classifying rows", if is_linear { "lr = 0.06" } else { "lr = 0.03" }),
    };
    let decay = table.map(|size| format!("\nweight_decay = {:.4}", size.weight_decay(!is_linear)));
    let (decay, holdout) = (decay.unwrap_or_default(), table.map_or(USUAL_HOLDOUT, Size::holdout));
    let small = !matches!(draft.schema, Schema::Images(_)) && rows < ROWS_FOR_FULL_BATCHES;
    let batch = if small { 8 } else { 32 };
    // A table's rounds are cheap, and with shorter ones unlike sites drift apart less. A small table has few steps in
    // a round, and needs more rounds to tell apart columns that move together.
    let (rounds, examples) = match table {
        Some(_) => (if small { 100 } else { 50 }, EXAMPLES_A_ROUND / 4),
        None => (20, EXAMPLES_A_ROUND),
    };
    let (data, epochs) = (draft.toml.trim_end(), examples.div_ceil(rows).min(EPOCH_LIMIT));
    format!(
        r#"# Volunteers can read every key of this study, but not its comments.
format = {FORMAT}
name = "{name}"
description = ""  # what the model is for
contact = ""      # who runs the study, and how to reach them

{data}

[model]
preset = "{preset}"  # linear, mlp or lenet

[train]
rounds = {rounds}
epochs = {epochs}  # passes over a volunteer's examples in each round
batch = {batch}
{optimiser}{decay}
schedule = "cosine"
holdout = {holdout}  # the share of each volunteer's examples that is kept to measure the model

[start]
# volunteers = 4  # start once this many have joined, and not when you press Enter

[aggregate]
# cap = {rows}  # the usual count of examples at one volunteer; noise on examples needs it

[privacy]
# level = "example"  # differential privacy, for each "example" or each "volunteer"
# epsilon = 8
"#
    )
}

#[cfg(test)]
mod tests {
    use learn::Preset;

    use super::*;

    fn study_of(sample: &[u8], label: &str) -> (String, Study) {
        compose(&Draft::infer(sample, &Hints { label: label.into(), ..Hints::default() }).unwrap()).unwrap()
    }

    #[test]
    fn the_exact_count_is_hidden() {
        assert_eq!([1, 7, 14, 96, 303, 1499, 5500].map(round_coarsely), [10, 10, 10, 100, 300, 1000, 6000]);
    }

    #[test]
    fn a_sample_gives_a_study_that_reads_it() {
        let sample = include_bytes!("../../demo/test.npz");
        let (_, study) = study_of(sample, "y");
        assert_eq!(study.keys().model.preset, Some(Preset::Lenet));
        assert_eq!(study.schema().unwrap().read(sample).unwrap().class_counts(), [100; 10]);
    }

    #[test]
    fn a_wide_table_holds_fewer_rows_out() {
        for (columns, holdout) in [(5, 0.2), (20, 0.15), (100, 0.05)] {
            let header = (0..columns).map(|column| format!("x{column},")).collect::<String>() + "label\n";
            let line = |row: usize| {
                let cells = (0..columns).map(|column| format!("{}.5,", (row * 7 + column) % 31));
                format!("{}{}\n", cells.collect::<String>(), row % 2)
            };
            let sample: String = [header].into_iter().chain((0..300).map(line)).collect();
            let (text, _) = study_of(sample.as_bytes(), "label");
            assert!(text.contains(&format!("\nholdout = {holdout} ")), "{text}");
            assert!(text.contains("\nweight_decay = 0.0033\n"), "{text}");
        }
    }

    #[test]
    fn the_commented_keys_and_an_odd_label_are_valid() {
        let rows = (0..300).map(|row| format!("{}.5,{}\n", row * 7 % 31, row % 2));
        let sample: String = ["dose,a 'b' \\\n".to_owned()].into_iter().chain(rows).collect();
        let (mut text, _) = study_of(sample.as_bytes(), "2");
        for key in ["volunteers =", "cap", "level", "epsilon"] {
            text = text.replace(&format!("\n# {key}"), &format!("\n{key}"));
        }
        let study = Study::load(&text, &[]).unwrap();
        assert!(study.budget().is_some() && study.keys().start.volunteers == Some(4));
        assert_eq!((study.schema().unwrap().label(), study.keys().aggregate.cap), ("a 'b' \\", Some(300)));
    }
}

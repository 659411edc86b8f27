//! `tabswarm check`: a study, and a volunteer's file against it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use data::{Labels, Schema};
use protocol::{
    Study,
    graph::Side,
    worker::{Done, Worker},
};
use serde_json::json;

use crate::{Overrides, Shared, files, report, system};

#[derive(clap::Args)]
pub struct Args {
    /// The study, as `tabswarm init` writes it
    study: PathBuf,
    /// A file, or a folder of photos, to read exactly as a tab would
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let console = shared.console();
    let study = files::read_bundle(&args.study, &args.overrides.set)?.study;
    report::describe(&study, console);
    console.say("");
    study.graph().to_string().lines().for_each(|line| console.say(line));
    console.say("");
    own_code(&study, shared).iter().for_each(|line| console.paragraph("", line));
    let Some(path) = args.data else {
        let budget = study.budget();
        console.event(&json!({
            "event": "study",
            "name": study.keys().name,
            "hash": hex::encode(study.hash()),
            "parameters": study.length(),
            "rounds": study.keys().train.rounds,
            "epsilon": budget.map(|budget| budget.epsilon),
            "delta": budget.map(|budget| budget.delta),
            "noise": budget.map(|budget| budget.noise),
            "graph": study.graph(),
            "volunteers_supply": report::own_tasks(&study, Side::Volunteers),
            "node_supplies": report::own_tasks(&study, Side::Root),
        }));
        return Ok(());
    };

    files::schema_of(&study)?;
    let read =
        |schema: &Schema, progress: &mut dyn FnMut(f32)| schema.load_path(&path, Labels::Required, progress);
    let mut summary = match Worker::new(system::secrets()?).load(study.text(), read) {
        Done::Loaded(Ok(summary)) => summary,
        Done::Loaded(Err(problem)) => bail!("{}: {problem}", path.display()),
        _ => unreachable!("a worker answers a load with what it loaded"),
    };
    let batch = study.keys().train.batch;
    if study.architecture().is_some() && summary.training < batch {
        summary
            .reading
            .warnings
            .push(format!("the file has fewer examples to train on than one batch of {batch}"));
    }
    console.event(&summary.reading.summary());
    console.say("");
    report::describe_data(&summary, console);
    summary.classes.iter().for_each(|(name, rows)| console.say(format!("{rows:>10}  {name}")));
    summary.reading.problems.iter().for_each(|problem| console.say(format!("  {problem}")));
    Ok(())
}

/// Says whose code the tasks need.
fn own_code(study: &Study, shared: &Shared) -> Vec<String> {
    let listed = |names: Vec<&str>| (!names.is_empty()).then(|| format!("`{}`", names.join("`, `")));
    // A run goes on without these two, if no volunteer has them.
    let (optional, needed) = report::own_tasks(study, Side::Volunteers)
        .into_iter()
        .partition(|name| ["evaluate", "parameters"].contains(name));
    let mut lines = vec![
        listed(needed)
            .map_or("Volunteers need no code of their own, so the page is enough.".to_owned(), |names| {
                format!("Volunteers must supply {names} in their own code, so the page is not enough.")
            }),
    ];
    lines.extend(listed(optional).map(|names| format!("They may also supply {names}.")));
    lines.extend(listed(report::own_tasks(study, Side::Root)).map(
        |names| match study.lacking(&shared.tasks) {
            Some(task) => format!(
                "The node must supply {names}. This program lacks `{task}`, so it cannot serve the study."
            ),
            None => format!("The node must supply {names}, and this program does."),
        },
    ));
    lines
}

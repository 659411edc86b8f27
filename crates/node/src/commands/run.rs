//! `tabswarm run`: adds a run to a node's queue.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    Overrides, Shared, files,
    state::{Origin, USUAL_FOLDER},
};

/// The most bytes of a test file, which the store holds until the run is over.
const TEST_LIMIT: usize = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The study, as `tabswarm init` writes it
    study: PathBuf,
    /// Data to measure the model on after each round [default: that of `serve`, if it fits]
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    #[command(flatten)]
    start: super::Start,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let mut run = args.start.new_run(&args.study, args.overrides)?;
    if let Some(path) = &args.test {
        let test = files::read_as_one_file(path, &run.bundle.study)?;
        ensure!(
            test.len() <= TEST_LIMIT,
            "{} is too large: a queued run's test data has at most {} MiB; give it to `tabswarm serve` instead",
            path.display(),
            TEST_LIMIT >> 20
        );
        run.test = Some(test);
    }
    let (folder, console) = (shared.folder(USUAL_FOLDER)?, shared.console());
    let store = folder.used_store()?;
    let run = store.named_run(Some(store.add_run(run, Origin::Submitted)?))?;
    let join_url = folder.owner()?.and_then(|owner| owner.link).map(|link| link.to_string());
    console.event(&json!({ "event": "submitted", "run": run.id, "study": run.study, "join_url": join_url }));
    console.say(format!("Run {} is {}. {}", run.id, run.status, run.details).trim_end());
    if super::warn_if_down(&folder)? {
        console.say(format!(
            "To watch it: tabswarm log {} --follow --state {}",
            run.id,
            folder.path().display()
        ));
    }
    Ok(())
}

//! One module for each command.

pub mod check;
pub mod demo;
pub mod export;
pub mod helper;
pub mod init;
pub mod invite;
pub mod join;
pub mod log;
pub mod page;
pub mod predict;
pub mod relay;
pub mod run;
pub mod runs;
pub mod serve;
pub mod simulate;
pub mod status;
pub mod stop;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use protocol::{Model, Study, node::Checkpoint, simulator::Attack};
use serde::Serialize;

use crate::{
    Overrides, Shared, console, files,
    state::{Folder, NewRun, Run, Store, USUAL_FOLDER},
};

/// Reads the value of `--hostile`.
fn hostile(text: &str) -> Result<(usize, Attack), &'static str> {
    const FORM: &str = "write a count and an attack, as in 3:scale";
    let (count, attack) = text.split_once(':').ok_or(FORM)?;
    Ok((count.parse().or(Err(FORM))?, attack.parse()?))
}

/// Which run a command is about.
#[derive(clap::Args)]
pub struct Named {
    /// The run [default: the one under way, or else the last]
    id: Option<u32>,
}

/// A run, as `--json` prints it.
#[derive(Serialize)]
#[serde(tag = "event", rename = "run")]
struct RunEvent<'a> {
    #[serde(flatten)]
    run: &'a Run,
}

/// A stored time, for a person.
fn to_the_second(time: &str) -> String {
    time.split('.').next().unwrap_or(time).replace('T', " ")
}

/// Says so if no node is using the folder, and gives whether one is.
fn warn_if_down(folder: &Folder) -> Result<bool> {
    let up = folder.try_occupy()?.is_none();
    if !up {
        console::note(format!(
            "The node is down. Start it with: tabswarm serve --state {}",
            folder.path().display()
        ));
    }
    Ok(up)
}

/// Which model a command uses.
#[derive(clap::Args)]
struct Trained {
    /// The run to use [default: the last that has begun]
    #[arg(long, value_name = "ID")]
    run: Option<u32>,
    /// Uses the run as it was after this round [default: the last]
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    /// A model file that tabswarm wrote, such as one that a volunteer downloaded
    #[arg(long, value_name = "FILE", conflicts_with_all = ["run", "round"])]
    model: Option<PathBuf>,
}

impl Trained {
    fn find(&self, shared: &Shared) -> Result<(Store, Run)> {
        let store = shared.folder(USUAL_FOLDER)?.used_store()?;
        let run = store.named_run(self.run.or(store.last_begun()?))?;
        let (id, done) = (run.id, console::count(run.rounds_done, "round"));
        let missing = self.round.filter(|round| !(1..=run.rounds_done).contains(round));
        ensure!(missing.is_none(), "run {id} has no round {}; it has done {done}", missing.unwrap_or(0));
        Ok((store, run))
    }

    /// The run's model, as a safetensors file.
    fn stored(&self, shared: &Shared) -> Result<Vec<u8>> {
        let (store, Run { id, facts, rounds_done, .. }) = self.find(shared)?;
        ensure!(
            facts.has_model,
            "the study of run {id} has no model; `export --global TAG` writes its results"
        );
        ensure!(rounds_done > 0, "run {id} has done no round, so its model is untrained");
        store
            .model(id, self.round)?
            .with_context(|| format!("run {id} no longer keeps the model of that round"))
    }

    fn open(&self, shared: &Shared) -> Result<Model> {
        match &self.model {
            Some(path) => Model::from_safetensors(&files::read_model_file(path)?)
                .with_context(|| path.display().to_string()),
            None => Model::from_safetensors(&self.stored(shared)?)
                .context("the run's model can only be exported as .safetensors"),
        }
    }
}

/// `--start`, for the commands that begin a run.
#[derive(clap::Args, Default)]
pub struct Start {
    /// Starts a new run from this .safetensors file, in place of random weights
    #[arg(long, value_name = "FILE")]
    start: Option<PathBuf>,
}

impl Start {
    /// Puts the file's parameters into a run that has not begun.
    pub fn apply(&self, study: &Study, checkpoint: &mut Checkpoint) -> Result<()> {
        let Some(path) = &self.start else { return Ok(()) };
        let notes = checkpoint.start_from(study, &files::read_model_file(path)?);
        notes.with_context(|| path.display().to_string())?.into_iter().for_each(console::note);
        Ok(())
    }

    /// A run of the study in a file.
    fn new_run(&self, study: &Path, overrides: Overrides) -> Result<NewRun> {
        let mut run = NewRun::new(files::read_bundle(study, &overrides.set)?, overrides.set)?;
        self.apply(&run.bundle.study, &mut run.checkpoint)?;
        Ok(run)
    }
}

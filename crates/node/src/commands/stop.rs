//! `tabswarm stop`: ends a run, whether or not its node is up.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{Named, RunEvent};
use crate::{
    Shared,
    console::count,
    state::{Status, USUAL_FOLDER},
};

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(Named { id }: Named, shared: &Shared) -> Result<()> {
    let (folder, console) = (shared.folder(USUAL_FOLDER)?, shared.console());
    let store = folder.used_store()?;
    let mut run = store.named_run(id)?;
    ensure!(run.status != Status::Finished, "run {} is {} already", run.id, run.standing());
    store.order_stop(run.id)?;
    let asked = Instant::now();
    while run.status != Status::Finished {
        ensure!(
            asked.elapsed() < PATIENCE,
            "the node does not answer; it will stop run {} when it does",
            run.id
        );
        match folder.try_occupy()? {
            Some(_occupied) => drop(store.stop_waiting_runs(None)?),
            None => thread::sleep(LOOK_INTERVAL),
        }
        run = store.named_run(Some(run.id))?;
    }
    console.event(&RunEvent { run: &run });
    console.say(format!("Run {} is {}, after {}.", run.id, run.standing(), count(run.rounds_done, "round")));
    Ok(())
}

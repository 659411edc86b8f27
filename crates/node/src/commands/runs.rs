//! `tabswarm runs`: a line for each run in a state folder.

use anyhow::Result;

use crate::{
    Shared, console,
    state::{Status, USUAL_FOLDER},
};

pub fn run(shared: &Shared) -> Result<()> {
    let (folder, console) = (shared.folder(USUAL_FOLDER)?, shared.console());
    let runs = folder.used_store()?.runs()?;
    let line = |[id, status, rounds, added, study]: [&str; 5]| {
        console.say(format!("{id:>4}  {status:<25}  {rounds:>9}  {added:<19}  {study}"));
    };
    match runs.is_empty() {
        true => console::note("There are no runs yet."),
        false => line(["RUN", "STATUS", "ROUNDS", "ADDED (UTC)", "STUDY"]),
    }
    for run in &runs {
        console.event(&super::RunEvent { run });
        let (rounds, added) =
            (format!("{}/{}", run.rounds_done, run.facts.rounds), super::to_the_second(&run.pending_at));
        let study = [std::slice::from_ref(&run.facts.name), &run.overrides].concat().join("  ");
        line([&run.id.to_string(), &run.standing(), &rounds, &added, &study]);
    }
    if runs.iter().any(|run| run.status != Status::Finished) {
        super::warn_if_down(&folder)?;
    }
    Ok(())
}

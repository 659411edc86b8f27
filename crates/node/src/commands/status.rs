//! `tabswarm status`: how one run stands.

use anyhow::Result;

use super::{Named, RunEvent, to_the_second};
use crate::{
    Shared,
    state::{Status, USUAL_FOLDER},
};

pub fn run(Named { id }: Named, shared: &Shared) -> Result<()> {
    let (folder, console) = (shared.folder(USUAL_FOLDER)?, shared.console());
    let store = folder.used_store()?;
    let mut run = store.named_run(id)?;
    let over = run.status == Status::Finished;
    if !over && !super::warn_if_down(&folder)? {
        run.volunteers = 0;
    }
    console.event(&RunEvent { run: &run });

    let last = store.latest_scores(run.id)?;
    let score = |name: &str| last[name].as_f64().map(|score| format!("{score:.4}"));
    let time = |time: Option<&String>| time.map(|time| format!("{} UTC", to_the_second(time)));
    let facts = [
        ("Status", Some(run.standing())),
        ("Details", Some(run.details.clone())),
        ("Rounds", Some(format!("{} of {}", run.rounds_done, run.facts.rounds))),
        ("Volunteers", (!over).then(|| run.volunteers.to_string())),
        ("Accuracy", score("accuracy")),
        ("RMSE", score("rmse")),
        ("Loss", score("loss")),
        ("ε spent", run.epsilon.map(|epsilon| format!("{epsilon:.2}"))),
        ("Study", Some(run.study.clone())),
        ("Overrides", Some(run.overrides.join("  "))),
        ("Pending", time(Some(&run.pending_at))),
        ("Starting", time(run.starting_at.as_ref())),
        ("Running", time(run.running_at.as_ref())),
        ("Finished", time(run.finished_at.as_ref())),
        ("Model", (over && run.facts.has_model).then(|| store.model_path(run.id).display().to_string())),
    ];
    console.say(format!("Run {}: {}", run.id, run.facts.name));
    for (name, fact) in facts {
        fact.iter()
            .filter(|fact| !fact.is_empty())
            .for_each(|fact| console.say(format!("  {name:<11} {fact}")));
    }
    Ok(())
}

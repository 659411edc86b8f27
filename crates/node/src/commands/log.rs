//! `tabswarm log`: what has happened in a run.

use std::{thread, time::Duration};

use anyhow::Result;
use serde_json::json;

use crate::{
    Shared,
    state::{Status, USUAL_FOLDER},
};

const LOOK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: super::Named,
    /// Goes on printing until the run is over
    #[arg(long, short)]
    follow: bool,
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let (folder, console) = (shared.folder(USUAL_FOLDER)?, shared.console());
    let store = folder.used_store()?;
    let (run, mut seq) = (store.named_run(args.named.id)?, 0);
    if args.follow && run.status != Status::Finished {
        super::warn_if_down(&folder)?;
    }
    loop {
        // A run's last line is stored with its end, so this order of reading misses none.
        let last = !args.follow || store.named_run(Some(run.id))?.status == Status::Finished;
        let page = store.log(run.id, seq)?;
        match page.last() {
            Some(logged) => seq = logged.seq,
            None if last => return Ok(()),
            None => thread::sleep(LOOK_INTERVAL),
        }
        for logged in page {
            let time = super::to_the_second(&logged.time);
            let lines = logged.line.text.iter().flat_map(|text| text.lines()).filter(|line| !line.is_empty());
            lines.for_each(|line| console.say(format!("{time}  {line}")));
            let note = || json!({ "event": "note", "run": run.id, "text": logged.line.text });
            let mut event = logged.line.event.unwrap_or_else(note);
            event["time"] = logged.time.into();
            console.event(&event);
        }
    }
}

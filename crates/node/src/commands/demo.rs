//! `tabswarm demo`: an embedded study, its public data, and volunteers of its own.

use std::{env, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use data::Schema;
use protocol::{
    Bundle, Identity, Invite, Millis,
    node::Admission,
    simulator::Attack,
    volunteer::{Input, Role},
    worker::Worker,
};

use crate::{
    Overrides, Shared, console, files,
    host::{
        node::{self, Manner, Served},
        volunteer::{self, News},
    },
    link::Link,
    site::Hosting,
    state::{self, Folder, NewRun},
    system,
};

const STUDY: &str = include_str!("../../demo/study.toml");
const TRAIN: &[u8] = include_bytes!("../../demo/train.npz");
const TEST: &[u8] = include_bytes!("../../demo/test.npz");
const SLICE_ROWS: usize = 1000;
const USUAL_VOLUNTEERS: usize = 3;
/// Each built-in volunteer has a thread.
const VOLUNTEER_LIMIT: usize = 256;
/// At a terminal, the least time for a round, so that a person can watch and open more tabs.
const PACE: Millis = 3000;
const START_AFTER_TAB: Duration = Duration::from_secs(3);

#[derive(clap::Args, Default, PartialEq)]
pub struct Args {
    /// How many built-in native volunteers take part [default: 3]
    #[arg(long, value_name = "N")]
    volunteers: Option<usize>,
    /// Adds N built-in volunteers that are hostile, as in 1:scale, 1:flip or 1:garbage
    #[arg(long, value_name = "N:ATTACK", value_parser = super::hostile)]
    hostile: Option<(usize, Attack)>,
    /// Does not open the browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    overrides: Overrides,
}

pub async fn run(args: Args, shared: &Shared) -> Result<()> {
    let workers = built_in_workers(&args)?;
    let no_files = |_: &str| Err("the demo reads no files".to_owned());
    let bundle = Bundle::load(STUDY, &args.overrides.set, no_files)?;
    let study = bundle.study.clone();
    let schema = files::schema_of(&study)?;
    let test = schema.read(TEST).context("the demo's images do not fit the study")?;
    let slices = cut_slices(schema)?;
    let folder = Folder::at(&shared.state.clone().map_or_else(fresh_folder, Ok)?)?;
    let host = node::Host::open(folder, shared, Hosting::default(), false).await?;
    let run = host.serve(NewRun::new(bundle, args.overrides.set)?)?;

    let mut secrets = system::secrets()?;
    let mut guests = Vec::new();
    for (name, worker) in workers {
        let link = Link::new(host.site.address, Invite::generate(host.identity.key(), &mut secrets));
        guests.push(Admission {
            invite: link.invite.key(),
            name: Some(name.clone()),
            once: false,
            claimed_by: None,
        });
        let volunteer =
            volunteer::Host::start(link, Identity::generate(&mut secrets), Role::Native, worker, None)?;
        tokio::spawn(take_part(volunteer, name, slices.clone()));
    }

    let (attended, keys) = (system::at_terminal(), study.keys());
    if let Some(link) = host.link.as_ref().filter(|_| attended && !args.no_open) {
        open_browser(link.to_string());
    }
    let served = run.map(|run| Served {
        run,
        start_at: keys.start.volunteers.or((!attended).then_some(guests.len().max(keys.cohort.min))),
        start_after_tab: (attended && keys.start.volunteers.is_none()).then_some(START_AFTER_TAB),
    });
    let manner = Manner {
        attended,
        served,
        pace: if attended { PACE } else { 0 },
        once: !attended,
        test: Some(test),
        slices: Some((schema.clone(), slices)),
        guests,
        tasks: shared.tasks.clone(),
    };
    host.hold(manner, shared.console()).await
}

/// The name and the worker of each built-in volunteer.
fn built_in_workers(args: &Args) -> Result<Vec<(String, Worker)>> {
    let honest = args.volunteers.unwrap_or(USUAL_VOLUNTEERS);
    let all = honest.saturating_add(args.hostile.map_or(0, |(hostile, _)| hostile));
    ensure!(
        all <= VOLUNTEER_LIMIT,
        "the demo has at most {VOLUNTEER_LIMIT} built-in volunteers; `tabswarm simulate` holds more"
    );
    let mut secrets = system::secrets()?;
    let worker = |number| match (Worker::new(secrets.split()), args.hostile.filter(|_| number > honest)) {
        (worker, None) => (format!("built-in {number}"), worker),
        (worker, Some((_, attack))) => {
            (format!("hostile built-in {number}"), worker.dealing_with(attack.dealing()))
        }
    };
    Ok((1..=all).map(worker).collect())
}

fn cut_slices(schema: &Schema) -> Result<Vec<Bytes>> {
    let images = schema.read(TRAIN)?;
    let rows: Vec<_> = (0..images.len()).collect();
    rows.chunks(SLICE_ROWS).map(|rows| Ok(images.select(rows).to_npz(schema)?.into())).collect()
}

/// A new folder among the user's data, or else among the temporary files.
fn fresh_folder() -> Result<PathBuf> {
    let inside = |parent: PathBuf, prefix| -> Result<_> {
        files::make_folder(&parent)?;
        Ok(tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?.keep())
    };
    let own = state::user_folder().and_then(|folder| inside(folder.join("demos"), "").ok());
    own.map_or_else(|| inside(env::temp_dir(), "tabswarm-demo-"), Ok)
        .context("found no folder for the demo's model; name one with --state")
}

async fn take_part(mut volunteer: volunteer::Host, name: String, slices: Vec<Bytes>) {
    loop {
        match volunteer.next().await {
            Ok(Some(News::Offer(_, Some(slice)))) => {
                slices
                    .get(slice as usize)
                    .into_iter()
                    .for_each(|file| volunteer.tell(Input::Data(file.clone())));
                volunteer.tell(Input::Join);
            }
            Ok(Some(_)) => {}
            Ok(None) => return,
            Err(error) => return tracing::warn!("{name} stopped: {error:#}"),
        }
    }
}

fn open_browser(link: String) {
    // Some launchers return only when the browser is closed.
    thread::spawn(move || {
        if open::that(link).is_err() {
            console::note("No browser could be opened. Open the link yourself.");
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slices_are_six_even_thousands() {
        let study = protocol::Study::load(STUDY, &[]).unwrap();
        let schema = study.schema().unwrap();
        let slices = cut_slices(schema).unwrap();
        assert_eq!(std::collections::BTreeSet::from_iter(&slices).len(), 6);
        for slice in &slices {
            assert_eq!(schema.read(slice).unwrap().class_counts(), [100; 10]);
        }
    }
}

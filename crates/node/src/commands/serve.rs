//! `tabswarm serve`: the node of the organiser's own study.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use data::{Labels, Schema, Split};
use protocol::Study;

use crate::{
    Overrides, Shared, files,
    host::node::{Host, Manner, Served},
    site::Hosting,
    state::USUAL_FOLDER,
    system,
};

/// A class, as the slices of --share.
const USUAL_PEERS: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// The study, as `tabswarm init` writes it. Without one, the node takes its runs from `tabswarm run` or the API
    study: Option<PathBuf>,
    /// Data to measure the model on after each round. It stays on this machine
    #[arg(long, value_name = "FILE", requires = "study")]
    test: Option<PathBuf>,
    /// Gives each tab a slice of this public data, as for a class. Anybody who reaches the node can fetch it
    #[arg(long, value_name = "FILE", requires = "study")]
    share: Option<PathBuf>,
    /// How to cut it: iid, dirichlet:0.5 or labels:2 [default: iid]
    #[arg(long, value_name = "HOW", requires = "share")]
    split: Option<Split>,
    /// How many slices to cut [default: start.volunteers, or 30]
    #[arg(long, value_name = "N", requires = "share")]
    peers: Option<usize>,
    #[command(flatten)]
    start: super::Start,
    /// Exits when a run is over
    #[arg(long)]
    once: bool,
    /// Makes no open link, and revokes an earlier one. Only links from `tabswarm invite` admit
    #[arg(long)]
    invite_only: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    hosting: Hosting,
}

pub async fn run(mut args: Args, shared: &Shared) -> Result<()> {
    let (attended, overrides) = (system::at_terminal(), std::mem::take(&mut args.overrides));
    let bare = overrides.set.is_empty() && args.start.start.is_none();
    ensure!(args.study.is_some() || bare, "--set and --start need a study");
    let run = args.study.as_ref().map(|study| args.start.new_run(study, overrides)).transpose()?;
    let mut manner = Manner { attended, once: args.once, tasks: shared.tasks.clone(), ..Manner::default() };
    if let Some(run) = &run {
        run.check_tasks(&shared.tasks)?;
        let study = &run.bundle.study;
        crate::turn::Logins::of(study)?;
        manner.slices = cut_slices(&args, study)?;
        manner.test = args.test.map(|path| files::read_rows(&path, study, Labels::Required)).transpose()?;
    }
    let host = Host::open(shared.folder(USUAL_FOLDER)?, shared, args.hosting, args.invite_only).await?;
    if let Some(run) = run {
        let keys = run.bundle.study.keys();
        // A controller gives its own word to start.
        let asks = attended && !run.bundle.study.graph().has_controller();
        let start_at = keys.start.volunteers.or((!asks).then_some(keys.cohort.min));
        manner.served = host.serve(run)?.map(|run| Served { run, start_at, start_after_tab: None });
    }
    host.hold(manner, shared.console()).await
}

fn cut_slices(args: &Args, study: &Study) -> Result<Option<(Schema, Vec<Bytes>)>> {
    let Some(path) = &args.share else { return Ok(None) };
    let (schema, file) = (files::schema_of(study)?, files::read_as_one_file(path, study)?);
    let peers = args.peers.or(study.keys().start.volunteers).unwrap_or(USUAL_PEERS);
    let slices = schema.cut(&file, peers, args.split.unwrap_or(Split::Iid), &mut system::secrets()?);
    let slices = slices.with_context(|| path.display().to_string())?;
    Ok(Some((schema.clone(), slices.into_iter().map(Bytes::from).collect())))
}

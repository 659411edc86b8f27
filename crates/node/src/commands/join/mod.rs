//! `tabswarm join`: a volunteer at a terminal, or one that another program feeds with vectors.

mod terms;
mod vectors;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures::{FutureExt, future::OptionFuture};
use protocol::{
    Study,
    volunteer::{Input, Role, State},
    worker::{Comparison, Worker},
};
use serde_json::json;

use self::{terms::Terms, vectors::Vectors};
use crate::{
    Shared,
    console::{self, Console},
    files,
    host::volunteer::{Host, News, Own},
    link::Link,
    report::{Progress, score_words},
    state::Home,
    system,
};

/// How long to try a node that has never answered. Once it has, it is tried for ever.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The link from the organiser
    url: String,
    /// The file, or the folder of photos, to train on. It stays on this machine
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Submits one .npy vector a round from standard input, and tells of each round and outcome in JSON
    #[arg(long, conflicts_with_all = ["data", "out"])]
    vectors: bool,
    /// Saves the final model here, as safetensors
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Trains on up to this many threads, where a batch has enough work for them
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    threads: u8,
    /// Takes the node's later runs too, and asks again if their terms differ
    #[arg(long)]
    stay: bool,
    /// Agrees to the study's terms without being asked, but not to other terms of a later run
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args, shared: &Shared) -> Result<()> {
    let link: Link = args.url.parse()?;
    if let Some(data) = &args.data {
        data.metadata().with_context(|| format!("cannot read {}", data.display()))?;
    }
    let console = Console { json: shared.json || args.vectors };
    ensure!(
        !args.vectors || !io::stdin().is_terminal(),
        "--vectors reads .npy arrays from standard input; pipe them in"
    );
    let mut vectors = args.vectors.then(|| Vectors::new(console));
    let home = Home::open(shared.state.as_deref())?;
    let (identity, _reserved) = home.identity(&link.invite)?;
    let mut interruption = pin!(system::interruption()?.fuse());
    let worker =
        Worker::new(system::secrets()?).with_tasks(shared.tasks.clone()).with_threads(args.threads.into());
    let own = Own { data: args.data.clone(), home, stays: args.stay, submits: args.vectors };
    let mut host = Host::start(link.clone(), identity, Role::Native, worker, Some(own))?;

    let mut terms = Terms::new(args.yes, args.vectors, console);
    let mut progress = Progress::new(console);
    let mut patience = pin!(tokio::time::sleep(PATIENCE));
    let mut answered = false;
    loop {
        let input = tokio::select! {
            news = host.next() => match news.transpose() {
                Some(Ok(News::Offer(study, _))) => {
                    let study = args.take(study)?;
                    terms.offer(study.as_ref())?;
                    vectors.iter_mut().for_each(|vectors| vectors.offer(study.clone()));
                    study.as_ref().and_then(Study::local_schema).map(|_| Input::Data(Bytes::new()))
                }
                Some(Ok(News::Status(status))) => {
                    answered |= status.state != State::Reconnecting;
                    if let (State::NeedsData, Some(problem), Some(data)) = (status.state, &status.problem, &args.data) {
                        bail!("{}: {problem}", data.display());
                    }
                    progress.show(&status);
                    vectors.iter_mut().for_each(|vectors| vectors.run = status.run);
                    if status.state == State::Ready { terms.ask() } else { None }
                }
                Some(Ok(News::Model(model, comparison))) => {
                    comparison.into_iter().for_each(|comparison| show_comparison(comparison, console));
                    if let Some(out) = &args.out {
                        files::write_durably(out, &model, files::Readers::Usual)?;
                        console.say(format!("The model is in {}", out.display()));
                    }
                    None
                }
                Some(Ok(News::Submission(news))) => vectors.as_mut().and_then(|vectors| vectors.hear(news)),
                last => {
                    let refusal = vectors.map_or(Ok(()), Vectors::finish);
                    return last.transpose().and(refusal);
                }
            },
            Some(input) = OptionFuture::from(vectors.as_mut().map(Vectors::read)) => input,
            input = terms.answer() => input,
            () = &mut interruption => Some(Input::Leave),
            () = &mut patience, if !answered => {
                bail!("no node answers at {}; check the link, and that the node is running", link.origin);
            }
        };
        input.into_iter().for_each(|input| host.tell(input));
    }
}

impl Args {
    /// The study, or none if the volunteer cannot take part and stays for the next.
    fn take(&self, study: Study) -> Result<Option<Study>> {
        match self.check(&study) {
            Err(why) if self.stay => {
                console::note(format!("warning: waiting for another run, because {why}"));
                Ok(None)
            }
            checked => checked.map(|()| Some(study)),
        }
    }

    /// Whether the command line brings what the study needs.
    fn check(&self, study: &Study) -> Result<()> {
        let sums_vectors = study.graph().tasks().iter().any(|task| task.run == "submit");
        ensure!(sums_vectors || !self.vectors, "this study takes no vectors; join without --vectors");
        ensure!(
            self.vectors || !sums_vectors,
            "this study sums vectors that another program computes; give them with --vectors"
        );
        match (study.local_schema(), &self.data) {
            (Some(_), None) => bail!("this study needs your data; name the file with --data"),
            (None, Some(data)) => {
                console::note(format!("warning: this study reads no file, so {} is not used", data.display()))
            }
            _ => {}
        }
        Ok(())
    }
}

fn show_comparison(Comparison { shared, alone }: Comparison, console: Console) {
    console.event(&json!({ "event": "compared", "shared": shared, "alone": alone }));
    console.say(format!(
        "On your held-out examples the shared model has {}, and one trained on your data alone {}.",
        score_words(&shared),
        score_words(&alone)
    ));
}

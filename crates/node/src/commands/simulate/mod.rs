//! `tabswarm simulate`: the real protocol on a virtual network, in one process.

mod plots;

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow, bail, ensure};
use data::{Dataset, Labels, Split};
use protocol::{
    Bundle, Secrets, Study,
    graph::Side,
    node::{Checkpoint, MEMBER_LIMIT, Report, Waiting},
    simulator::{self, Attack, Order, Recruit, Seen, Setup, Simulation, Stuck},
    tasks::Tasks,
};

use self::plots::Outset;
use crate::{
    Overrides, Shared,
    console::{self, count},
    files,
    report::{self, Reporter},
    state::{NewRun, Origin, Store, USUAL_FOLDER},
};

#[derive(clap::Args)]
pub struct Args {
    /// The study, as `tabswarm init` writes it
    study: PathBuf,
    /// One file for each volunteer, or one file to cut with --peers
    #[arg(long, value_name = "FILE", num_args = 1..)]
    data: Vec<PathBuf>,
    /// Data to measure the model on after each round
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Cuts the file among this many volunteers
    #[arg(long, value_name = "N")]
    peers: Option<usize>,
    /// How to cut it: iid, dirichlet:0.5 or labels:2 [default: iid]
    #[arg(long, value_name = "HOW", requires = "peers")]
    split: Option<Split>,
    /// One seed gives one model, bit for bit
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The chance that a volunteer leaves during a round. It is back for the next
    #[arg(long, value_name = "CHANCE", default_value_t = 0.0, value_parser = chance)]
    dropout: f64,
    /// Makes the last N volunteers hostile, as in 3:scale, 3:flip or 3:garbage
    #[arg(long, value_name = "N:ATTACK", value_parser = super::hostile)]
    hostile: Option<(usize, Attack)>,
    /// Makes the last N volunteers FACTOR times slower than the usual device, as in 2:10
    #[arg(long, value_name = "N:FACTOR", value_parser = slow)]
    slow: Option<(usize, f64)>,
    /// Where to write the plots, as one HTML file [default: plots.html beside the model]
    #[arg(long, value_name = "FILE")]
    plots: Option<PathBuf>,
    /// Writes no plots, and so trains no models alone or on pooled data to compare with
    #[arg(long, conflicts_with = "plots")]
    no_plots: bool,
    #[command(flatten)]
    start: super::Start,
    #[command(flatten)]
    overrides: Overrides,
}

fn chance(text: &str) -> Result<f64, &'static str> {
    let chance = text.parse().ok().filter(|chance| (0.0..1.0).contains(chance));
    chance.ok_or("a chance is at least 0 and below 1, as in 0.1")
}

fn slow(text: &str) -> Result<(usize, f64), &'static str> {
    let both = text.split_once(':').and_then(|(count, factor)| count.parse().ok().zip(factor.parse().ok()));
    both.filter(|(_, factor)| (1.0..=1000.0).contains(factor))
        .ok_or("write a count and a factor from 1 to 1000, as in 2:10")
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let mut bundle = files::read_bundle(&args.study, &args.overrides.set)?;
    bundle.study = simulator::as_simulated(&bundle.study)?;
    let (study, console) = (&bundle.study, shared.console());
    check_can_run(study, &shared.tasks)?;
    args.plots.as_deref().map_or(Ok(()), plots::check_path)?;
    let parts = read_parts(&args, study)?;
    let recruits = recruit(&args, &parts)?;
    let test = args.test.as_ref().map(|path| files::read_rows(path, study, Labels::Required)).transpose()?;

    // Apart from real runs by default, so that `export` and `predict` do not take its model for a real one.
    let folder = shared.folder(Path::new(USUAL_FOLDER).join("simulated"))?;
    let _occupied = folder.occupy()?;
    let store = folder.store()?;
    // It is stored once it is over, since nothing could resume it.
    let expected = store.runs()?.last().map_or(1, |run| run.id + 1);

    // Every simulation is run 1 inside, so that the folder's past does not change the model.
    let (dropout, tasks) = (args.dropout, shared.tasks.clone());
    let setup = Setup { test: test.clone(), dropout, tasks, ..Setup::new(args.seed, parts.len()) };
    let mut simulation = Simulation::of_bundle(&bundle, setup).map_err(Error::msg)?;
    let mut first = simulation.checkpoint().clone();
    args.start.apply(study, &mut first)?;
    let outset = Outset { model: first.model.clone(), parts, test };

    report::describe(study, console);
    let (volunteers, seed) = (count(recruits.len(), "volunteer"), args.seed);
    console.say(format!(
        "  Run       {expected}, simulated with {volunteers} and seed {seed}; times are virtual"
    ));
    console.say("");
    let progress = Reporter::new(console, study, expected, None);
    simulation.watch(move |_, seen| match seen {
        // The end is told once the model is on disk.
        Seen::Report(Report::Finished { .. }) => progress.put_bar_away(),
        Seen::Report(report) => progress.report(report),
        Seen::Dropped { peer, reason, .. } => console::note(format!("dropped {}: {reason}", peer.short())),
        _ => {}
    });
    simulation.order(Order::RestoreNode(first));
    for recruit in recruits {
        simulation.add(recruit);
    }
    let ending = simulation.run().map_err(explain)?;

    let run = keep(&store, &bundle, &args, &simulation)?;
    let model = store.model_path(run);
    let path =
        (!args.no_plots).then(|| args.plots.clone().unwrap_or_else(|| model.with_file_name("plots.html")));
    let written =
        path.map(|path| plots::write(&path, &simulation, &outset, &args, console).map(|()| path)).transpose();
    let mut reporter = Reporter::new(console, study, run, study.graph().has_model().then_some(model));
    reporter.plots = written.as_ref().ok().cloned().flatten();
    let finished = simulation.reports().iter().filter(|report| matches!(report, Report::Finished { .. }));
    finished.for_each(|report| reporter.report(report));
    let globals: Vec<_> = simulation.checkpoint().globals.keys().map(String::as_str).collect();
    if !globals.is_empty() {
        let (globals, state) = (globals.join(", "), folder.path().display());
        console.say(format!("Its globals are {globals}. To get one:"));
        console.say(format!("  tabswarm export --state {state} --run {run} --global TAG --out TAG.csv"));
    }
    written?;
    report::outcome(ending)
}

/// Simulated volunteers have files and this program's tasks, and no other code.
fn check_can_run(study: &Study, tasks: &Tasks) -> Result<()> {
    ensure!(
        study.schema().is_some(),
        "this study cannot be simulated: in a `vector` or `tensors` study the volunteers' own code does the \
         computing, and a simulation has none of it; try it with `tabswarm serve` and a few volunteers on this machine"
    );
    ensure!(
        !study.graph().has_controller(),
        "this study cannot be simulated: a controller starts its rounds; try it with `tabswarm serve`"
    );
    let mut own = [Side::Root, Side::Volunteers].into_iter().flat_map(|side| report::own_tasks(study, side));
    if let Some(task) = own.find(|task| tasks.get(task).is_none()) {
        bail!(
            "this study cannot be simulated: `{task}` is not built in; simulate it with a program that has that \
             task in Rust, or try it with `tabswarm serve`"
        );
    }
    Ok(())
}

/// Stores the run that is over, and gives its id.
fn keep(store: &Store, bundle: &Bundle, args: &Args, simulation: &Simulation) -> Result<u32> {
    let (overrides, end) = (args.overrides.set.clone(), simulation.checkpoint());
    let new = NewRun { bundle: bundle.clone(), overrides, checkpoint: end.clone(), test: None };
    let run = store.add_run(new, Origin::Simulated)?;
    let attempt =
        |report: &Report| if let Report::Round(round) = report { Some(round.clone()) } else { None };
    let attempts: Vec<_> = simulation.reports().iter().filter_map(attempt).collect();
    store.commit(&bundle.study, &Checkpoint { run, ..end.clone() }, &attempts)?;
    Ok(run)
}

/// Each volunteer's rows.
fn read_parts(args: &Args, study: &Study) -> Result<Vec<Dataset>> {
    ensure!(
        !args.data.is_empty() || study.local_schema().is_none(),
        "give --data with a file for each volunteer, or with one file and --peers N"
    );
    let (keys, volunteers) = (study.keys(), args.peers.unwrap_or(args.data.len()));
    let (key, least) =
        keys.start.volunteers.map_or(("cohort.min", keys.cohort.min), |it| ("start.volunteers", it));
    ensure!(
        volunteers >= least,
        "the run would never start: `{key}` is {least}, and there would be {}; give a --data file for each, or \
         cut one file with --peers {least}",
        count(volunteers, "volunteer")
    );
    ensure!(volunteers < MEMBER_LIMIT, "a simulation holds fewer than {MEMBER_LIMIT} volunteers");
    if let (Some(schema), None) = (study.schema(), study.local_schema()) {
        // They work on the organiser's rows, and have none of their own.
        return Ok(vec![schema.read_plain(&[])?; volunteers]);
    }
    let read = |path: &PathBuf| files::read_rows(path, study, Labels::Required);
    match (&args.data[..], args.peers) {
        ([path], Some(peers)) => Ok(read(path)?.split(
            peers,
            args.split.unwrap_or(Split::Iid),
            &mut Secrets::seeded(!args.seed),
        )?),
        (_, Some(_)) => bail!("--peers cuts one --data file; with several, each is one volunteer"),
        (paths, None) => paths.iter().map(read).collect(),
    }
}

fn recruit(args: &Args, parts: &[Dataset]) -> Result<Vec<Recruit>> {
    let attacks = for_the_last("--hostile", args.hostile, parts.len())?;
    let factors = for_the_last("--slow", args.slow, parts.len())?;
    let recruit = |((rows, attack), factor): ((&Dataset, _), Option<f64>)| Recruit {
        rows: Some(rows.clone()).filter(|rows| !rows.is_empty()),
        attack,
        slowness: factor.map(|factor| factor * simulator::USUAL_SLOWNESS),
        ..Recruit::tab(Vec::new())
    };
    Ok(parts.iter().zip(attacks).zip(factors).map(recruit).collect())
}

/// What a flag of the form N:WHAT gives each volunteer.
fn for_the_last<T: Copy>(flag: &str, given: Option<(usize, T)>, volunteers: usize) -> Result<Vec<Option<T>>> {
    let (some, what) = given.map_or((0, None), |(some, what)| (some, Some(what)));
    ensure!(some <= volunteers, "{flag} names {some} volunteers, and there are only {volunteers}");
    Ok([vec![None; volunteers - some], vec![what; some]].concat())
}

fn explain(stuck: Stuck) -> anyhow::Error {
    match stuck {
        Stuck::Waiting(Waiting::Volunteers { joined, needed }) => anyhow!(
            "the run cannot finish: a round needs {needed} volunteers, and has {joined} left; use more \
             volunteers, or fewer hostile ones"
        ),
        Stuck::Failing => anyhow!("the run cannot finish: {stuck}; lower --dropout, or use more volunteers"),
        _ => anyhow!("the run cannot finish: {stuck}"),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::Cli;

    /// Simulates a short run on the demo's test images, and gives the model file.
    fn simulate(state: &Path, flags: &str) -> Result<Vec<u8>> {
        let demo = |name| Path::new(env!("CARGO_MANIFEST_DIR")).join("demo").join(name);
        let words = format!("--set model.preset=linear --set train.rounds=2 {flags}");
        let paths = [demo("study.toml"), "--data".into(), demo("test.npz"), "--state".into(), state.into()];
        let start = ["tabswarm", "simulate"].map(PathBuf::from).into_iter().chain(paths);
        crate::run(Cli::try_parse_from(start.chain(words.split_whitespace().map(PathBuf::from)))?)?;
        let last = std::fs::read_dir(state.join("runs"))?.count();
        Ok(std::fs::read(state.join(format!("runs/{last}/model.safetensors")))?)
    }

    #[test]
    fn one_seed_gives_one_model_file() {
        let state = tempfile::tempdir().unwrap();
        let flags = "--peers 6 --split dirichlet:0.5 --dropout 0.1 --hostile 1:flip --seed";
        let [first, again, other] =
            [7, 7, 8].map(|seed| simulate(state.path(), &format!("{flags} {seed}")).unwrap());
        assert!(first == again && first != other);
    }

    #[test]
    fn a_study_with_a_helper_and_noise_runs() {
        let helper = format!("--set aggregate.helper={}", "ab".repeat(32));
        let flags = format!("--peers 3 {helper} --set privacy.level=volunteer --set privacy.epsilon=8");
        simulate(tempfile::tempdir().unwrap().path(), &flags).unwrap();
    }

    #[test]
    fn a_run_that_cannot_finish_says_why() {
        for (flags, words) in [
            ("", "`cohort.min` is 3, and there would be 1 volunteer"),
            ("--peers 4 --set start.volunteers=5", "`start.volunteers` is 5"),
            ("--peers 3 --hostile 4:scale", "there are only 3"),
            ("--peers 3 --hostile 1:scale", "needs 3 volunteers, and has 2 left"),
            ("--peers 3 --dropout 0.99 --set train.epochs=1", "lower --dropout"),
            ("--peers 3 --dropout NaN", "a chance is"),
            ("--peers 3 --slow 4:10", "--slow names 4 volunteers"),
            ("--peers 3 --slow 1:0.5", "a factor from 1 to 1000"),
            ("--peers 3 --plots no/such/folder/plots.html", "there is no folder no/such/folder"),
            ("--peers 3 --hostile 1:rude", "an attack is"),
        ] {
            let state = tempfile::tempdir().unwrap();
            let error = simulate(state.path(), flags).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
            assert!(!state.path().join("runs").exists());
        }
    }
}

//! The `tabswarm` command, as a library. A program that calls [`main_with`] has every command, and can run
//! studies that name tasks of its own.

mod api;
mod commands;
mod console;
mod files;
mod host;
mod http;
mod link;
mod npy;
mod release;
mod report;
mod site;
mod state;
mod stun;
mod system;
mod turn;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};
pub use protocol;
use protocol::tasks::Tasks;

use crate::{
    commands::{
        check, demo, export, helper, init, invite, join, log, page, predict, relay, run, runs, serve,
        simulate, status, stop,
    },
    console::Console,
};

/// Federated learning that anyone joins by opening a link. With no command, it runs the demo.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    demo: demo::Args,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Subcommand)]
enum Command {
    /// Trains on Fashion-MNIST with built-in volunteers, and with any tab that opens the link
    Demo(demo::Args),
    /// Writes a study from a sample of the data
    Init(init::Args),
    /// Checks a study, and reads a data file exactly as a tab would
    Check(check::Args),
    /// Runs the node. With the same --state it resumes, and with no study it waits for runs
    Serve(serve::Args),
    /// Adds a run to the node's queue. Its volunteers need no new link
    Run(run::Args),
    /// Lists the runs
    Runs,
    /// Says how a run stands
    Status(commands::Named),
    /// Prints what has happened in a run
    Log(log::Args),
    /// Ends a run, and keeps what it has done
    Stop(commands::Named),
    /// Joins a study as a native volunteer
    Join(join::Args),
    /// Makes, lists and revokes links
    Invite(invite::Args),
    /// Runs the second aggregator of helper mode
    Helper(helper::Args),
    /// Runs a relay, which carries shares in a node's place
    Relay(relay::Args),
    /// Runs a study with simulated volunteers, on a virtual network
    Simulate(simulate::Args),
    /// Writes a run's model as .safetensors, .npz or .onnx, or one of its globals
    Export(export::Args),
    /// Prints a run's predictions for a file, as CSV
    Predict(predict::Args),
    /// Writes the volunteer's page as files, to host apart from the node
    Page(page::Args),
}

/// The flags that go with any command.
#[derive(Args)]
#[command(next_help_heading = "Shared options")]
struct Shared {
    /// The folder for keys, invites and runs [default for the organiser: .tabswarm]
    #[arg(long, global = true, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Where the node listens. Port 0 picks one [default: 127.0.0.1:8080, or a free port]
    #[arg(long, global = true, value_name = "ADDR:PORT", value_parser = link::listen_address)]
    listen: Option<SocketAddr>,
    /// Lets others on this network join: links name this machine's address there, and a QR code is printed
    #[arg(long, global = true)]
    lan: bool,
    /// The address that links name, as that of a reverse proxy in front of the node
    #[arg(long, global = true, value_name = "URL", value_parser = link::origin_url)]
    public_url: Option<String>,
    /// Prints one JSON object a line, and everything else on standard error
    #[arg(long, global = true)]
    json: bool,
    /// The tasks that this program adds to the built-in ones.
    #[arg(skip)]
    tasks: Tasks,
}

impl Shared {
    /// The state folder, or `usual` if none is named.
    fn folder(&self, usual: impl Into<PathBuf>) -> Result<state::Folder> {
        state::Folder::at(&self.state.clone().unwrap_or_else(|| usual.into()))
    }

    fn console(&self) -> Console {
        Console { json: self.json }
    }
}

/// `--set`, for the commands that read a study.
#[derive(Args, Default, PartialEq)]
struct Overrides {
    /// Overrides a key of the study, as in train.rounds=5
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

/// Runs the command that the process was started with. Studies may name `tasks` beside the built-in ones.
pub fn main_with(tasks: Tasks) -> ExitCode {
    let mut cli = Cli::parse();
    cli.shared.tasks = tasks;
    console::start_log();
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<system::Interrupted>() => ExitCode::from(130),
        Err(error) => {
            console::note(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, demo, shared }: Cli) -> Result<()> {
    ensure!(command.is_none() || demo == Default::default(), "put the command before its flags");
    match command.unwrap_or(Command::Demo(demo)) {
        Command::Demo(args) => system::block_on(demo::run(args, &shared)),
        Command::Init(args) => init::run(args, &shared),
        Command::Check(args) => check::run(args, &shared),
        Command::Serve(args) => system::block_on(serve::run(args, &shared)),
        Command::Run(args) => run::run(args, &shared),
        Command::Runs => runs::run(&shared),
        Command::Status(named) => status::run(named, &shared),
        Command::Log(args) => log::run(args, &shared),
        Command::Stop(named) => stop::run(named, &shared),
        Command::Join(args) => system::block_on(join::run(args, &shared)),
        Command::Invite(args) => invite::run(args, &shared),
        Command::Simulate(args) => simulate::run(args, &shared),
        Command::Export(args) => export::run(args, &shared),
        Command::Predict(args) => predict::run(args, &shared),
        Command::Page(args) => page::run(args, &shared),
        Command::Relay(args) => system::block_on(relay::run(args, &shared)),
        Command::Helper(args) => system::block_on(helper::run(args, &shared)),
    }
}

//! A program with tasks of its own. It has every command of `tabswarm`, and `study`, which prints a study
//! that uses them. Only the volunteers need it: the node can be a plain `tabswarm`.
//!
//! Greenhouses count, under the mask, how many of their trays sprouted in each band of temperature. Then they
//! share out the organiser's planned temperatures, and give each its chance.
//!
//! ```sh
//! cargo run --release --example sprouts study > sprouts.toml
//! tabswarm serve sprouts.toml
//! cargo run --release --example sprouts join LINK --data examples/table/north.csv
//! ```
//!
//! With `SPROUTS_DELAY=30` a volunteer takes that many seconds over its part. End it meanwhile, and another does it.

use std::{env, process::ExitCode, thread, time::Duration};

use tabswarm::protocol::{
    Study,
    graph::{Builder, GlobalKeys, Mode, OutputKeys, TaskKeys},
    tasks::{Call, Reply, Task, Tasks},
    value::Table,
};

const KEYS: &str = r#"name = "How warm should a tray be?"
train.rounds = 1
start.volunteers = 3

[data]
kind = "table"
label = "sprouted"
classes = ["no", "yes"]
columns = [{ name = "temperature", centre = 17, scale = 3 }, { name = "sprouted" }]"#;

/// The temperatures at which one band ends and the next begins.
const EDGES: [f64; 3] = [14.0, 17.0, 20.0];
/// The L2 bound on one greenhouse's counts.
const BOUND: f64 = 10_000.0;

fn study() -> String {
    let column = |values: &[f64]| GlobalKeys::rows(values.iter().map(|&value| vec![value]).collect());
    let plans: Vec<_> = (24..=46).map(|halves| f64::from(halves) / 2.0).collect();
    let tally = TaskKeys::on_volunteers("tally", "sprouts.tally")
        .input("edges", Mode::Broadcast)
        .input("rows", Mode::Local)
        .output("bands", OutputKeys { columns: Some(2), ..OutputKeys::sum(2 * (EDGES.len() + 1), BOUND) });
    let forecast = TaskKeys::on_volunteers("forecast", "sprouts.forecast")
        .after("tally")
        .input("edges", Mode::Broadcast)
        .input("bands", Mode::Broadcast)
        .input("plans", Mode::Scatter)
        .output("chances", OutputKeys::gather(2));
    let globals = Builder::default().global("edges", column(&EDGES)).global("plans", column(&plans));
    globals.task(tally).task(forecast).after(KEYS)
}

fn band_of(temperature: f64, edges: &Table) -> usize {
    edges.values().partition_point(|&edge| edge <= temperature)
}

/// For each band: the trays, and those of them that sprouted.
struct Tally;

impl Task for Tally {
    fn run(&self, _: &Study, call: &Call) -> Result<Reply, String> {
        let edges = call.table("edges")?;
        let mut bands = vec![[0.0; 2]; edges.values().len() + 1];
        for row in call.local.as_ref().ok_or("it needs the volunteer's rows")?.rows() {
            let &[temperature, sprouted] = row else { return Err("it needs one column and a label".into()) };
            // NaN is a missing cell.
            if !temperature.is_nan() {
                let band = &mut bands[band_of(temperature, edges)];
                *band = [band[0] + 1.0, band[1] + sprouted];
            }
        }
        Ok(Reply::with("bands", Table::new(2, bands.concat())?))
    }
}

/// For each plan in this volunteer's part: its temperature, and the chance that it sprouts.
struct Forecast;

impl Task for Forecast {
    fn run(&self, _: &Study, call: &Call) -> Result<Reply, String> {
        let (edges, bands, plans) = (call.table("edges")?, call.table("bands")?, call.table("plans")?);
        eprintln!("Forecasting {} plans.", plans.values().len());
        if let Some(seconds) = env::var("SPROUTS_DELAY").ok().and_then(|text| text.parse().ok()) {
            thread::sleep(Duration::from_secs(seconds));
        }
        let forecast = |&temperature: &f64| match bands.rows().nth(band_of(temperature, edges)) {
            // Laplace's rule, so that a band with no trays has an even chance.
            Some(&[trays, sprouted]) => Ok([temperature, (sprouted + 1.0) / (trays + 2.0)]),
            _ => Err("the bands do not fit the edges"),
        };
        let chances: Vec<_> = plans.values().iter().map(forecast).collect::<Result<_, _>>()?;
        Ok(Reply::with("chances", Table::new(2, chances.concat())?))
    }

    /// It reads nothing of the volunteer's, so its answers may go to the node unmasked.
    fn is_public(&self) -> bool {
        true
    }
}

fn main() -> ExitCode {
    if env::args_os().skip(1).eq(["study"]) {
        print!("{}", study());
        return ExitCode::SUCCESS;
    }
    tabswarm::main_with(Tasks::default().with("sprouts.tally", Tally).with("sprouts.forecast", Forecast))
}

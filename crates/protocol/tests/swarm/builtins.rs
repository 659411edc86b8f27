//! The built-in tasks in whole runs. `builtins/reference.py` made the rows and the numbers to expect.

mod guards;
mod kmeans;
mod predict;
mod summary;

use serde::de::DeserializeOwned;
use tabswarm_protocol::{
    Bundle,
    manifest::Ending,
    simulator::{Recruit, Setup, Simulation},
    value::{Table, Value},
};

const ROWS: &str = include_str!("builtins/rows.csv");
const THREE_COLUMNS: &str = "{ name = 'tiny', centre = 1e-9, scale = 2e-9 }, \
    { name = 'huge', centre = 1e12, scale = 3e9 }, { name = 'whole', centre = 50, scale = 10 }";

fn expected<T: DeserializeOwned>(pointer: &str) -> T {
    let all: serde_json::Value = serde_json::from_str(include_str!("builtins/expected.json")).unwrap();
    T::deserialize(all.pointer(pointer).unwrap()).unwrap()
}

/// The rows, at four sites of very different sizes.
fn sites() -> Vec<String> {
    let lines: Vec<_> = ROWS.lines().collect();
    [1..4, 4..30, 30..90, 90..241].map(|rows| format!("{}\n{}\n", lines[0], lines[rows].join("\n"))).into()
}

/// A study of a table with these columns, and the files that it names.
fn bundle(columns: &str, rest: &str, files: &[(&str, &[u8])]) -> Result<Bundle, String> {
    let text = format!("name = 'Built in'\ndata.kind = 'table'\ndata.columns = [{columns}]\n{rest}");
    let read = |name: &str| Ok(files.iter().find(|file| file.0 == name).unwrap().1.to_vec().into());
    Bundle::load(&text, &[], read).map_err(|error| error.to_string())
}

/// Runs a study to its end, with a tab for each file.
fn run(bundle: &Bundle, files: &[String]) -> Simulation {
    let mut simulation = Simulation::of_bundle(bundle, Setup::new(1, files.len())).unwrap();
    for file in files {
        simulation.add(Recruit::tab(file.clone().into_bytes()));
    }
    let ending = simulation.run();
    assert!(matches!(ending, Ok(Ending::Completed | Ending::NoProgress)), "{:#?}", simulation.reports());
    simulation
}

fn table<'a>(simulation: &'a Simulation, tag: &str) -> &'a Table {
    simulation.checkpoint().globals[tag].table().unwrap()
}

fn text<'a>(simulation: &'a Simulation, tag: &str) -> &'a str {
    let Value::Bytes(bytes) = &simulation.checkpoint().globals[tag] else { panic!("{tag} is a table") };
    str::from_utf8(bytes).unwrap()
}

#[track_caller]
fn assert_near(found: f64, wanted: f64, within: f64) {
    assert!((found - wanted).abs() <= within, "{found:e} is not within {within:e} of {wanted:e}");
}

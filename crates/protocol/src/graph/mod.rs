//! The task graph of a study: what runs where, what it follows, and how its values travel.
//!
//! `keys` has the graph as it is written, `defaults` what is added to it, and `order` and `ports` the checks
//! that turn it into a [`Graph`]. The node runs any graph, the default one too, in `node::executor`.

mod core;
mod declared;
mod defaults;
mod display;
mod keys;
mod order;
mod ports;

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
};

use serde::{Deserialize, Serialize};

pub(crate) use self::defaults::with_defaults;
pub use self::keys::{Builder, FileForm, GlobalKeys, OutputKeys, TaskKeys, Written};
use crate::{
    manifest::Task,
    value::{Config, Table, Value, Values, plain_config},
};

/// The tag of the model, in a graph that trains one.
pub const MODEL: &str = "model";
/// The tag of that model's scaling, as JSON.
pub const SCALING: &str = "scaling";
/// The L2 bounds that a plain sum may have.
pub(crate) const SUM_BOUNDS: RangeInclusive<f64> = 1e-30..=1e30;
/// The most numbers in one part of scattered work, going out or coming back.
pub(crate) const PART_LIMIT: usize = 1 << 17;

/// Where a task runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// On the node.
    Root,
    /// On the volunteers.
    Volunteers,
}

/// How a value reaches a task, or leaves it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Whole, to everybody.
    Broadcast,
    /// An input that is cut into parts, by rows.
    Scatter,
    /// An input that is the volunteer's own data.
    Local,
    /// An output that is added up under a mask.
    Sum,
    /// An output whose parts are put back in order, unmasked.
    Gather,
}

/// When a task runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Once, before the rounds.
    Before,
    /// In every round.
    Round,
    /// Once, after them.
    After,
}

/// How the shares of a sum travel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    /// From tab to tab.
    Mesh,
    /// Through the node, so that tabs need not learn each other's addresses.
    Relay,
    /// To the helper.
    Helper,
}

/// One `[[network]]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    /// What tasks call it.
    pub name: String,
    /// How its shares travel.
    pub driver: Driver,
}

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Shape {
    /// A table, with any count of rows unless it is given.
    Table { rows: Option<usize>, columns: usize },
    /// Bytes.
    Bytes,
}

impl Shape {
    pub(crate) fn of(value: &Value) -> Self {
        value
            .table()
            .map_or(Self::Bytes, |it| Self::Table { rows: Some(it.rows().len()), columns: it.columns() })
    }

    fn admits(self, other: Self) -> bool {
        match (self, other) {
            (Self::Table { rows: None, columns }, Self::Table { columns: others, .. }) => columns == others,
            _ => self == other,
        }
    }

    /// Whether a value is of this type.
    pub(crate) fn check(self, tag: &str, value: &Value) -> Result<(), String> {
        let found = Self::of(value);
        if self.admits(found) { Ok(()) } else { Err(format!("`{tag}` is {found}, and must be {self}")) }
    }

    /// The numbers in a row.
    pub(crate) fn columns(self) -> usize {
        if let Self::Table { columns, .. } = self { columns } else { 0 }
    }

    /// The numbers in all, where that is fixed.
    pub(crate) fn length(self) -> usize {
        if let Self::Table { rows: Some(rows), columns } = self { rows.saturating_mul(columns) } else { 0 }
    }
}

/// An output of a task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Port {
    /// How it is collected.
    pub mode: Mode,
    /// Its type.
    pub shape: Shape,
    /// The L2 bound on one volunteer's part of a plain sum.
    pub bound: Option<f64>,
}

/// What the executor does at a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Work {
    Volunteers(Task),
    Root(Root),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Root {
    /// Makes the next model from the sums of the updates.
    Aggregate,
    /// Ends the round, and goes back for another until a stop rule holds.
    Schedule,
    /// Waits until the controller allows the round.
    Controller,
    /// Calls a [`Task`](crate::tasks::Task).
    Other,
}

/// A task in a checked graph.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Vertex {
    /// What other tasks call it.
    pub name: String,
    /// Where it runs.
    pub on: Side,
    /// The name of its body.
    pub run: String,
    /// Whether only a volunteer's or a node's own code can be that body.
    pub external: bool,
    /// When it runs.
    pub phase: Phase,
    /// The tasks that it follows.
    pub after: Vec<String>,
    /// The network of its sum.
    pub network: Option<Network>,
    /// By tag.
    pub inputs: BTreeMap<String, Mode>,
    /// By tag.
    pub outputs: BTreeMap<String, Port>,
    /// Its settings.
    #[serde(with = "plain_config")]
    pub config: Config,
    #[serde(skip)]
    pub(crate) work: Work,
    #[serde(skip)]
    pub(crate) reveals: &'static str,
}

impl Vertex {
    /// Whether its outputs are masked sums. Then all of them are.
    pub fn is_summed(&self) -> bool {
        self.outputs.values().any(|port| port.mode == Mode::Sum)
    }

    /// The numbers in its plain sums.
    pub(crate) fn sum_length(&self) -> usize {
        let plain = self.outputs.values().filter(|port| port.bound.is_some());
        plain.map(|port| port.shape.length()).fold(0, usize::saturating_add)
    }

    /// The tags of the inputs that reach it in this way.
    pub(crate) fn tags(&self, mode: Mode) -> impl Iterator<Item = &str> {
        self.inputs.iter().filter(move |(_, its)| **its == mode).map(|(tag, _)| &tag[..])
    }

    /// Its outputs among what a body gave, if all are there and of the right type. `items` is the size of a
    /// scattered part. A sum may come in any shape with the right count of numbers.
    pub(crate) fn outputs_of(&self, mut given: Values, items: Option<usize>) -> Result<Values, String> {
        let take = |(tag, port): (&String, &Port)| {
            let mut value = given.remove(tag).ok_or(format!("it gave no `{tag}`"))?;
            let (columns, fixed) = (port.shape.columns(), port.shape.length());
            let length = items.map_or(fixed, |items| items * columns);
            if let Some(table) = value.table().filter(|_| length > 0) {
                if table.values().len() != length {
                    return Err(format!(
                        "its `{tag}` has {} numbers, and the study takes {length}",
                        table.values().len()
                    ));
                }
                value = Table::new(columns, table.values().to_vec())?.into();
            }
            items.map_or(port.shape, |rows| Shape::Table { rows: Some(rows), columns }).check(tag, &value)?;
            Ok((tag.clone(), value))
        };
        self.outputs.iter().map(take).collect()
    }

    pub(crate) fn reads_local(&self) -> bool {
        self.tags(Mode::Local).next().is_some()
    }

    pub(crate) fn driver(&self) -> Option<Driver> {
        self.network.as_ref().map(|network| network.driver)
    }
}

/// A graph that has been checked.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Graph {
    tasks: Vec<Vertex>,
    networks: Vec<Network>,
    globals: BTreeMap<String, Shape>,
    #[serde(skip)]
    has_model: bool,
}

impl Graph {
    /// The tasks, in the order that they run.
    pub fn tasks(&self) -> &[Vertex] {
        &self.tasks
    }

    /// The networks.
    pub fn networks(&self) -> &[Network] {
        &self.networks
    }

    /// The type of each global, whether it is declared or is a task's output.
    pub fn globals(&self) -> &BTreeMap<String, Shape> {
        &self.globals
    }

    /// The task that a manifest names.
    pub fn task(&self, task: Task) -> Option<&Vertex> {
        self.tasks.iter().find(|vertex| vertex.work == Work::Volunteers(task))
    }

    /// Whether volunteers are asked for this.
    pub fn has(&self, task: Task) -> bool {
        self.task(task).is_some()
    }

    /// Whether a round waits for the controller.
    pub fn has_controller(&self) -> bool {
        self.tasks.iter().any(|task| task.work == Work::Root(Root::Controller))
    }

    /// Whether the run has a model.
    pub fn has_model(&self) -> bool {
        self.has_model
    }

    /// Whether tabs make direct links.
    pub fn has_mesh(&self) -> bool {
        self.tasks.iter().any(|task| task.driver() == Some(Driver::Mesh))
    }

    /// Whether it has a plain sum that is taken only once. To deal that again needs consent again.
    pub fn has_single_sum(&self) -> bool {
        self.tasks.iter().any(|task| task.phase != Phase::Round && task.sum_length() > 0)
    }

    /// Whether a task is given the run's model.
    pub(crate) fn takes_model(&self, task: &Vertex) -> bool {
        self.has_model && task.inputs.get(MODEL) == Some(&Mode::Broadcast)
    }

    /// The places of the tasks of a round. The last is the scheduler.
    pub(crate) fn round(&self) -> Range<usize> {
        let end_of = |phase| self.tasks.partition_point(|task| task.phase <= phase);
        end_of(Phase::Before)..end_of(Phase::Round)
    }

    pub(crate) fn longest_sum(&self) -> usize {
        self.tasks.iter().map(Vertex::sum_length).max().unwrap_or(0)
    }

    /// How often a run with this many rounds turns to the volunteers, if no attempt fails.
    pub(crate) fn requests(&self, rounds: u32) -> u32 {
        let tasks = self.tasks.iter().filter(|task| task.on == Side::Volunteers);
        tasks.map(|task| if task.phase == Phase::Round { rounds } else { 1 }).sum::<u32>().max(1)
    }
}

/// Names and tags appear in terms, addresses and file names, so they are kept plain.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    if (1..=48).contains(&name.len()) && name.chars().all(plain) {
        return Ok(());
    }
    Err(format!("{name:?} must be 1 to 48 letters, digits, dots, dashes or underscores"))
}

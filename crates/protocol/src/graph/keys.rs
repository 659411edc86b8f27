//! A graph as a study writes it. The same types, with their methods, build one in Rust.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Driver, Mode, Network, Side};
use crate::value::{Config, GLOBALS_LIMIT, Scalar, Table, Value, plain_config};

/// Builds the `[[task]]`, `[[network]]` and `[globals]` of a study.
///
/// ```
/// use tabswarm_protocol::{Study, graph::{Builder, GlobalKeys, Mode, OutputKeys, TaskKeys}};
///
/// let graph = Builder::default().global("limits", GlobalKeys::rows(vec![vec![0.0], vec![10.0]])).task(
///     TaskKeys::on_volunteers("count", "my.count")
///         .input("limits", Mode::Broadcast)
///         .input("rows", Mode::Local)
///         .output("counts", OutputKeys::sum(2, 1000.0)),
/// );
/// let study = Study::parse(&graph.after("name = 'Counts'\ndata.kind = 'vector'")).unwrap();
/// assert_eq!(study.graph().tasks()[0].name, "count");
/// ```
#[derive(Clone, Default, Serialize)]
pub struct Builder {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) globals: BTreeMap<String, GlobalKeys>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) network: Vec<Network>,
    pub(super) task: Vec<TaskKeys>,
}

impl Builder {
    /// Adds a task.
    pub fn task(mut self, task: TaskKeys) -> Self {
        self.task.push(task);
        self
    }

    /// Adds a network.
    pub fn network(mut self, name: &str, driver: Driver) -> Self {
        self.network.push(Network { name: name.to_owned(), driver });
        self
    }

    /// Declares a global.
    pub fn global(mut self, tag: &str, global: GlobalKeys) -> Self {
        self.globals.insert(tag.to_owned(), global);
        self
    }

    /// The text of a study with these other keys, and then this graph.
    pub fn after(&self, keys: &str) -> String {
        format!("{keys}\n\n{}", toml::to_string(self).expect("TOML holds any graph"))
    }
}

/// One `[[task]]`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskKeys {
    pub(super) name: String,
    /// A built-in task knows where it runs.
    pub(super) on: Option<Side>,
    pub(super) run: String,
    pub(super) network: Option<String>,
    #[serde(default)]
    pub(super) after: Vec<String>,
    #[serde(default)]
    pub(super) once: bool,
    #[serde(default, with = "plain_config", skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) config: Config,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) inputs: BTreeMap<String, Mode>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) outputs: BTreeMap<String, Output>,
}

impl TaskKeys {
    /// A task of the volunteers, whose body is the one named `run`.
    pub fn on_volunteers(name: &str, run: &str) -> Self {
        let (name, run, on) = (name.to_owned(), run.to_owned(), Some(Side::Volunteers));
        let (network, after, once, config, inputs, outputs) = Default::default();
        Self { name, on, run, network, after, once, config, inputs, outputs }
    }

    /// A task of the node.
    pub fn on_root(name: &str, run: &str) -> Self {
        Self { on: Some(Side::Root), ..Self::on_volunteers(name, run) }
    }

    /// Has it follow another task.
    pub fn after(mut self, task: &str) -> Self {
        self.after.push(task.to_owned());
        self
    }

    /// Has it run one time, and not in every round.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    /// Has it use this network, and not the first.
    pub fn network(self, name: &str) -> Self {
        Self { network: Some(name.to_owned()), ..self }
    }

    /// Gives it a setting.
    pub fn config(mut self, name: &str, value: Scalar) -> Self {
        self.config.insert(name.to_owned(), value);
        self
    }

    /// Gives it an input.
    pub fn input(mut self, tag: &str, mode: Mode) -> Self {
        self.inputs.insert(tag.to_owned(), mode);
        self
    }

    /// Gives it an output.
    pub fn output(mut self, tag: &str, output: OutputKeys) -> Self {
        self.outputs.insert(tag.to_owned(), Output::Full(output));
        self
    }
}

/// An output, as a mode alone or with its size.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "\"sum\", \"gather\", \"broadcast\", or a table with `mode` and any of `length`, `columns` and `bound`"
)]
pub(super) enum Output {
    Mode(Mode),
    Full(OutputKeys),
}

impl Output {
    pub fn keys(&self) -> OutputKeys {
        match *self {
            Self::Mode(mode) => OutputKeys { mode, length: None, columns: None, bound: None },
            Self::Full(keys) => keys,
        }
    }
}

/// One of a task's `outputs`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutputKeys {
    /// How it is collected.
    pub mode: Mode,
    /// How many numbers it has in all. A sum needs it.
    pub length: Option<usize>,
    /// How many numbers each row has. It is 1 if left out.
    pub columns: Option<usize>,
    /// The L2 bound on one volunteer's part of a sum.
    pub bound: Option<f64>,
}

impl OutputKeys {
    /// A masked sum of vectors.
    pub fn sum(length: usize, bound: f64) -> Self {
        Self { mode: Mode::Sum, length: Some(length), columns: None, bound: Some(bound) }
    }

    /// A row for each item that was scattered.
    pub fn gather(columns: usize) -> Self {
        Self { mode: Mode::Gather, length: None, columns: Some(columns), bound: None }
    }

    /// One value for everybody, in the shape of the global with its tag.
    pub fn broadcast() -> Self {
        Output::Mode(Mode::Broadcast).keys()
    }
}

/// One of the `[globals]`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GlobalKeys {
    /// A table, written out.
    pub values: Option<Written>,
    /// Bytes, written out as text.
    pub text: Option<String>,
    /// The rows of a table of zeros. Without it the table starts empty, and may have any count of rows.
    pub rows: Option<usize>,
    /// The columns of such a table.
    pub columns: Option<usize>,
    /// A file beside the study.
    pub file: Option<String>,
    /// How the file is read.
    #[serde(rename = "as")]
    pub form: Option<FileForm>,
    /// The hash of what was read. A [`Bundle`](crate::Bundle) fills it in.
    pub hash: Option<String>,
}

/// The numbers of a table.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a list of numbers, or a list of rows of numbers")]
pub enum Written {
    /// One in each row.
    Column(Vec<f64>),
    /// Row after row.
    Rows(Vec<Vec<f64>>),
}

/// How a global's file is read.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileForm {
    /// As it is.
    Bytes,
    /// By the study's schema, into a table of raw features.
    Rows,
}

impl GlobalKeys {
    /// A table that starts with these rows.
    pub fn rows(rows: Vec<Vec<f64>>) -> Self {
        Self { values: Some(Written::Rows(rows)), ..Self::default() }
    }

    /// The first value of a global that is not a file.
    pub(crate) fn written(&self) -> Result<Value, String> {
        let table = match (&self.values, &self.text) {
            (Some(Written::Column(values)), _) => Table::column(values.clone()),
            (Some(Written::Rows(rows)), _) if rows.iter().all(|row| row.len() == rows[0].len()) => {
                Table::new(rows.first().map_or(1, Vec::len), rows.concat())?
            }
            (Some(_), _) => return Err("its rows differ in length".into()),
            (None, Some(text)) => return Ok(Value::Bytes(text.clone().into())),
            (None, None) => Table::new(self.columns.unwrap_or(1), vec![0.0; self.zeros()?])?,
        };
        Ok(table.into())
    }

    pub(super) fn zeros(&self) -> Result<usize, String> {
        let count = self.rows.unwrap_or(0).saturating_mul(self.columns.unwrap_or(1));
        if count > GLOBALS_LIMIT / 8 {
            Err(format!("it takes more than {GLOBALS_LIMIT} bytes"))
        } else {
            Ok(count)
        }
    }
}

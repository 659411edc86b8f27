//! A graph in words, as `check` prints it.

use std::fmt::{self, Display, Formatter};

use super::{Graph, Phase, Shape, Side, Vertex};

impl Display for Shape {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes => out.write_str("bytes"),
            Self::Table { rows: Some(rows), columns } => write!(out, "a table of {rows} × {columns}"),
            Self::Table { rows: None, columns } => write!(out, "a table of any × {columns}"),
        }
    }
}

/// A mode or a driver, as a study writes it.
fn word(value: impl fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

impl Vertex {
    /// As in `fit(model: broadcast, rows: local) → update: sum, on the volunteers`.
    pub(super) fn signature(&self) -> String {
        let inputs: Vec<_> = self.inputs.iter().map(|(tag, mode)| format!("{tag}: {}", word(mode))).collect();
        let outputs: Vec<_> =
            self.outputs.iter().map(|(tag, port)| format!("{tag}: {}", word(port.mode))).collect();
        let arrow = if outputs.is_empty() { "" } else { " → " };
        let side = if self.on == Side::Root { "the root" } else { "the volunteers" };
        format!("{}({}){arrow}{}, on {side}", self.run, inputs.join(", "), outputs.join(", "))
    }
}

impl Display for Graph {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let names = self.tasks.iter().map(|task| &task.name).chain(self.globals.keys());
        let width = names.chain(self.networks.iter().map(|it| &it.name)).map(String::len).max().unwrap_or(0);
        for tasks in self.tasks.chunk_by(|one, next| one.phase == next.phase) {
            out.write_str(match tasks[0].phase {
                Phase::Before => "Once, first\n",
                Phase::Round => "In each round\n",
                Phase::After => "Once, at the end\n",
            })?;
            for task in tasks {
                write!(out, "  {:width$}  {}", task.name, task.signature())?;
                task.network.iter().try_for_each(|network| write!(out, ", over {}", network.name))?;
                if !task.after.is_empty() {
                    write!(out, ", after {}", task.after.join(" and "))?;
                }
                writeln!(out)?;
            }
        }
        out.write_str("Networks")?;
        self.networks.iter().try_for_each(|it| write!(out, "\n  {:width$}  {}", it.name, word(it.driver)))?;
        out.write_str(if self.globals.is_empty() { "" } else { "\nGlobals" })?;
        self.globals.iter().try_for_each(|(tag, shape)| write!(out, "\n  {tag:width$}  {shape}"))
    }
}

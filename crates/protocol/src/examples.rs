//! Joins `data` to `learn` and to the tasks, which know nothing of each other.

use data::{Dataset, Schema};

use crate::{
    graph::{Vertex, Work},
    manifest::Task,
    value::Table,
};

/// The most numbers in a task's `local` input: half a gibibyte.
const LOCAL_LIMIT: usize = 1 << 26;

/// The rows [as they were read](Dataset::plain), without labels: a global with `as = "rows"`.
pub(crate) fn table(rows: &Dataset) -> Table {
    plain(rows, false)
}

/// A volunteer's own rows, for a task's `local` input. If the study has a label, it is the last column.
pub(crate) fn local_table(rows: &Dataset) -> Table {
    plain(rows, rows.schema().has_label())
}

/// Refuses rows that are too many to hand to one of the study's tasks as a table.
pub(crate) fn check_local(study: &crate::Study, rows: &Dataset) -> Result<(), String> {
    let handed = |task: &Vertex| task.reads_local() && matches!(task.work, Work::Volunteers(Task::Other(_)));
    let numbers = rows.len().saturating_mul(table_columns(rows.schema()));
    if numbers > LOCAL_LIMIT && study.graph().tasks().iter().any(handed) {
        return Err(format!("it has {numbers} numbers, and this study's tasks take at most {LOCAL_LIMIT}"));
    }
    Ok(())
}

/// How many columns [`table`] gives.
pub(crate) fn table_columns(schema: &Schema) -> usize {
    schema.plain_len()
}

fn plain(rows: &Dataset, labelled: bool) -> Table {
    let columns = table_columns(rows.schema()) + usize::from(labelled);
    Table::new(columns, rows.plain(labelled)).expect("a valid schema has a column, and each row has them all")
}

/// A data set as examples to learn from.
pub struct Rows<'a>(pub &'a Dataset);

impl learn::Examples for Rows<'_> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn label(&self, row: usize) -> usize {
        self.0.label(row)
    }

    fn target(&self, row: usize) -> f32 {
        self.0.target(row)
    }

    fn features(&self, row: usize, out: &mut [f32]) {
        self.0.features(row, out);
    }
}

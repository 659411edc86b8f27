//! The bodies that the default graphs are made of. The executor and the worker carry them out themselves.

use super::{MODEL, Mode, Root, Shape, Side, Work};
use crate::{
    manifest::Task,
    study::keys::{Data, Keys, Level},
    tasks::Signature,
};

pub(super) const CORE: [(&str, Work); 9] = [
    ("statistics", Work::Volunteers(Task::Statistics)),
    ("parameters", Work::Volunteers(Task::Parameters)),
    ("fit", Work::Volunteers(Task::Train)),
    ("evaluate", Work::Volunteers(Task::Evaluate)),
    ("report", Work::Volunteers(Task::Report)),
    ("submit", Work::Volunteers(Task::Submit)),
    ("aggregate", Work::Root(Root::Aggregate)),
    ("schedule", Work::Root(Root::Schedule)),
    ("controller", Work::Root(Root::Controller)),
];

pub(super) fn work_of(run: &str) -> Option<Work> {
    CORE.iter().find(|(name, _)| *name == run).map(|(_, work)| *work)
}

/// `length` is the model's, or the vector's.
pub(super) fn signature(work: Work, keys: &Keys, length: usize) -> Result<Signature, String> {
    let vector = Shape::Table { rows: Some(length), columns: 1 };
    let (model, rows) = ((MODEL, Mode::Broadcast), ("rows", Mode::Local));
    let sum = |tag| vec![(tag, Mode::Sum, Shape::Bytes, None)];
    let new_model = vec![(MODEL, Mode::Broadcast, vector, None)];
    let (inputs, outputs) = match (work, &keys.data) {
        (Work::Volunteers(Task::Statistics | Task::Evaluate | Task::Report), _)
            if keys.privacy.level != Level::None =>
        {
            return Err("has no noise, so it cannot run under differential privacy".into());
        }
        (Work::Volunteers(Task::Statistics), Data::Rows(_)) => (vec![rows], sum("statistics")),
        (Work::Volunteers(Task::Report), Data::Rows(_)) => (vec![model, rows], sum("report")),
        (Work::Volunteers(Task::Parameters), Data::Tensors { .. }) => (vec![], new_model),
        (Work::Volunteers(Task::Train), Data::Rows(_) | Data::Tensors { .. }) => {
            (vec![model, rows], sum("update"))
        }
        (Work::Volunteers(Task::Evaluate), Data::Rows(_) | Data::Tensors { .. }) => {
            (vec![model, rows], sum("scores"))
        }
        (Work::Volunteers(Task::Submit), Data::Vector { .. }) => {
            let bound = keys.aggregate.bound.filter(|_| length > 0);
            let bound =
                bound.ok_or("needs `data.length`, and `aggregate.bound` for the L2 norm of one vector")?;
            (vec![rows], vec![("sum", Mode::Sum, vector, Some(bound))])
        }
        (Work::Volunteers(_), _) => return Err("does not go with this `data.kind`".into()),
        (Work::Root(Root::Aggregate), _) => (vec![("update", Mode::Broadcast)], new_model),
        (Work::Root(_), _) => (vec![], vec![]),
    };
    let on = if matches!(work, Work::Root(_)) { Side::Root } else { Side::Volunteers };
    Ok(Signature { on, inputs, outputs, reveals: "" })
}

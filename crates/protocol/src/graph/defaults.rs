//! The default graphs, and what any graph gets without asking.

use super::{Builder, Driver, TaskKeys};
use crate::study::keys::{ClassWeights, Data, Keys, Level};

/// The study's own tasks, or else the default ones, and then those that `[measure]` asks for.
pub(crate) fn with_defaults(keys: &Keys) -> Builder {
    let mut graph =
        Builder { task: keys.task.clone(), network: keys.network.clone(), globals: keys.globals.clone() };
    let exact = keys.privacy.level == Level::None;
    if graph.task.is_empty() {
        graph = match keys.data {
            Data::Vector { .. } => graph
                .task(TaskKeys::on_root("controller", "controller"))
                .task(TaskKeys::on_volunteers("worker", "submit").after("controller")),
            _ => graph
                .task(TaskKeys::on_volunteers("worker", "fit"))
                .task(TaskKeys::on_root("aggregator", "aggregate").after("worker")),
        };
        let buffered = keys.aggregate.buffer.is_some();
        if matches!(keys.data, Data::Tensors { .. }) && keys.measure.evaluate && exact && !buffered {
            graph = graph.task(TaskKeys::on_volunteers("evaluator", "evaluate").after("aggregator"));
        }
    }
    if graph.network.is_empty() {
        graph = graph
            .network("cohorts", if keys.aggregate.helper.is_some() { Driver::Helper } else { Driver::Mesh });
    }
    let Some(fit) = graph.task.iter().find(|task| task.run == "fit").map(|task| task.name.clone()) else {
        return graph;
    };
    // Nothing is asked for that the run has no use for.
    let useful = |schema: &data::Schema| {
        keys.aggregate.cap.is_none()
            || keys.train.class_weights == ClassWeights::Balanced
            || schema.statistics_len() > schema.class_count()
    };
    let measured = keys.data.schema().filter(|_| exact);
    let last = graph.task.iter().find(|task| task.run == "schedule").map_or(fit, |task| task.name.clone());
    for (run, wanted) in [
        ("statistics", keys.measure.statistics && measured.is_some_and(useful)),
        ("parameters", keys.data.schema().is_none()),
        ("report", keys.measure.report && measured.is_some() && keys.train.holdout > 0.0),
    ] {
        if wanted && !graph.task.iter().any(|task| task.run == run) {
            let task = TaskKeys::on_volunteers(&graph.unused_name(run), run).once();
            graph = graph.task(if run == "report" { task.after(&last) } else { task });
        }
    }
    graph
}

impl Builder {
    pub(crate) fn has_model(&self) -> bool {
        self.task.iter().any(|task| task.run == "fit")
    }

    pub(super) fn unused_name(&self, name: &str) -> String {
        let mut name = name.to_owned();
        while self.task.iter().any(|task| task.name == name) {
            name.push('_');
        }
        name
    }
}

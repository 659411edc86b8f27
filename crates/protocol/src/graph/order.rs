//! From the tasks as they are listed to the order that they run in.

use std::collections::BTreeSet;

use super::{Builder, Phase, Root, Side, TaskKeys, Work, check_name, core::work_of};
use crate::{manifest::Task, study::Problem, tasks::built_in};

const TASK_LIMIT: usize = 64;

/// A task with its place in the graph.
pub(super) struct Placed {
    pub keys: TaskKeys,
    /// Its place in the study's list.
    pub item: usize,
    pub phase: Phase,
    /// The names of all that it follows, directly or not.
    pub ancestors: BTreeSet<String>,
}

impl Placed {
    pub fn problem(&self, what: impl std::fmt::Display) -> Problem {
        problem(self.item, &self.keys, what)
    }
}

fn problem(item: usize, task: &TaskKeys, what: impl std::fmt::Display) -> Problem {
    Problem::in_item("task", item, format!("{:?} {what}", task.name))
}

/// The tasks by phase, each after those that it follows. A round ends with a scheduler, listed or not.
pub(super) fn order(graph: &Builder) -> Result<Vec<Placed>, Problem> {
    check_names(&graph.task)?;
    let mut placed: Vec<Placed> = Vec::new();
    let mut waiting: Vec<_> = graph.task.iter().enumerate().collect();
    while let Some(&(item, first)) = waiting.first() {
        let find = |name: &String| placed.iter().find(|it| it.keys.name == *name);
        // The node's own tasks go as early as they can, so the sums of updates are never stored.
        let urgency = |task: &TaskKeys| {
            (
                task.run != "aggregate",
                task.on != Some(Side::Root)
                    && work_of(&task.run).is_none_or(|work| matches!(work, Work::Volunteers(_))),
            )
        };
        let ready =
            (0..waiting.len()).filter(|&at| waiting[at].1.after.iter().all(|name| find(name).is_some()));
        let Some(next) = ready.min_by_key(|&at| urgency(waiting[at].1)) else {
            let names: Vec<_> = waiting.iter().map(|(_, task)| &task.name[..]).collect();
            let why = format!("waits on a cycle among {}; only the scheduler goes back", names.join(", "));
            return Err(problem(item, first, why));
        };
        let (item, task) = waiting.remove(next);
        let before: Vec<_> = task.after.iter().filter_map(find).collect();
        let ancestors =
            before.iter().flat_map(|it| it.ancestors.iter().chain([&it.keys.name])).cloned().collect();
        let phase = phase_of(task, &before).map_err(|why| problem(item, task, why))?;
        placed.push(Placed { keys: task.clone(), item, phase, ancestors });
    }

    let in_round = || placed.iter().filter(|task| task.phase == Phase::Round);
    if in_round().next().is_some() && !in_round().any(|task| task.keys.run == "schedule") {
        let ends =
            in_round().filter(|task| !in_round().any(|other| other.ancestors.contains(&task.keys.name)));
        let scheduler = TaskKeys::on_root(&graph.unused_name("scheduler"), "schedule");
        let keys = ends.fold(scheduler, |scheduler, end| scheduler.after(&end.keys.name));
        placed.push(Placed { keys, item: graph.task.len(), phase: Phase::Round, ancestors: BTreeSet::new() });
    }
    placed.sort_by_key(|task| (task.phase, task.keys.run == "schedule"));
    Ok(placed)
}

fn phase_of(task: &TaskKeys, before: &[&Placed]) -> Result<Phase, &'static str> {
    let work = work_of(&task.run);
    let first = matches!(work, Some(Work::Volunteers(Task::Statistics | Task::Parameters)));
    let last = work == Some(Work::Volunteers(Task::Report));
    let phase = if last || before.iter().any(|it| it.phase == Phase::After || it.keys.run == "schedule") {
        Phase::After
    } else if !(task.once || first) {
        Phase::Round
    } else if before.iter().any(|it| it.phase == Phase::Round) {
        Phase::After
    } else {
        Phase::Before
    };
    match work {
        _ if first && phase != Phase::Before => Err("must come before any round"),
        Some(
            Work::Volunteers(Task::Train | Task::Submit)
            | Work::Root(Root::Aggregate | Root::Schedule | Root::Controller),
        ) if phase != Phase::Round => {
            Err("runs in every round, so it can neither be `once` nor follow the scheduler")
        }
        _ => Ok(phase),
    }
}

fn check_names(tasks: &[TaskKeys]) -> Result<(), Problem> {
    if tasks.len() > TASK_LIMIT {
        return Err(Problem::new("task", format!("lists more than {TASK_LIMIT} tasks")));
    }
    for (item, task) in tasks.iter().enumerate() {
        let names = [&task.name, &task.run].into_iter().chain(task.inputs.keys()).chain(task.outputs.keys());
        let unknown = task.after.iter().find(|name| !tasks.iter().any(|task| task.name == **name));
        let fault = if let Err(why) = names.into_iter().try_for_each(|name| check_name(name)) {
            format!("has a name that is not plain: {why}")
        } else if tasks[..item].iter().any(|earlier| earlier.name == task.name) {
            "is a duplicate: an earlier task has that name".to_owned()
        } else if work_of(&task.run).is_some() && tasks[..item].iter().any(|earlier| earlier.run == task.run)
        {
            format!("runs `{}`, which a graph can run in only one task", task.run)
        } else if let Some(name) = unknown {
            format!("follows {name:?}, and no task has that name")
        } else if let Some(known) = misspelt(&task.run) {
            format!("runs `{}`, which is not built in; did you mean `{known}`?", task.run)
        } else {
            continue;
        };
        return Err(problem(item, task, fault));
    }
    Ok(())
}

/// The names that begin like a built-in task's, up to its dot, are kept for such tasks.
fn misspelt(run: &str) -> Option<&'static str> {
    let (family, _) = run.split_once('.').filter(|_| built_in(run).is_none())?;
    let names = crate::tasks::BUILT_IN.iter().map(|task| task.name);
    let kin = names.filter(|name| name.split_once('.').is_some_and(|(its, _)| its == family));
    kin.min_by_key(|name| strsim::levenshtein(name, run))
}

//! Scatter and gather: work that reads no local data is cut into parts, and each goes to one volunteer.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::{Node, cohort::Garbled, executor::Stage, gathering::REMINDER, report::Report};
use crate::{
    Body, Message, Millis, PeerKey,
    graph::{Mode, PART_LIMIT, Vertex},
    manifest::Task,
    tasks::Code,
    value::{GLOBALS_LIMIT, Table, Value, Values},
    wire::{self, Element, Tensor},
};

/// A part that has failed on this many volunteers is at fault itself.
const FAILURE_LIMIT: usize = 3;
/// What a part is allowed beside the task's own time, for the way there and back.
const TRAVEL_TIME: Millis = 10_000;

pub struct Parts {
    task: Task,
    attempt: u32,
    inputs: BTreeMap<String, Table>,
    parts: Vec<Part>,
    /// Those who have asked for a part and wait for one.
    idle: BTreeSet<PeerKey>,
    /// Those who get no more.
    unable: BTreeSet<PeerKey>,
    allowance: Millis,
    reminder: Option<Millis>,
    /// A run can start without a volunteer's parameters, so it does not wait for them for ever.
    give_up_at: Option<Millis>,
}

struct Part {
    items: Range<usize>,
    /// Who was last given it, and until when.
    holder: Option<(PeerKey, Millis)>,
    /// All who were given it. A late answer is as good as any.
    given: BTreeSet<PeerKey>,
    /// Those on whom it has failed. They are not given it again.
    failures: BTreeSet<PeerKey>,
    outputs: Option<Values>,
}

/// Cuts `items` into `count` parts that differ by at most one, the larger first.
pub(super) fn cut(items: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let start = move |part: usize| part * (items / count) + part.min(items % count);
    (0..count).map(move |part| start(part)..start(part + 1))
}

impl Parts {
    /// A volunteer is gone, and its part is handed out again.
    pub fn forget(&mut self, peer: PeerKey) {
        self.idle.remove(&peer);
        self.unable.remove(&peer);
        for part in &mut self.parts {
            part.holder.take_if(|(holder, _)| *holder == peer);
        }
    }

    pub fn want(&mut self, peer: PeerKey, attempt: u32) {
        let busy = self.parts.iter().any(|part| part.holder.is_some_and(|(holder, _)| holder == peer));
        if attempt == self.attempt && !busy && !self.unable.contains(&peer) {
            self.idle.insert(peer);
        }
    }

    pub fn wake_at(&self, now: Millis) -> Option<Millis> {
        let own = self.reminder.into_iter().chain(self.give_up_at.filter(|&at| at > now));
        self.parts.iter().filter_map(|part| Some(part.holder?.1)).chain(own).min()
    }

    /// The outputs of all the parts, in order.
    fn join(self, task: &Vertex) -> Result<Values, String> {
        let mut parts: Vec<_> = self.parts.into_iter().filter_map(|part| part.outputs).collect();
        if self.inputs.is_empty() {
            return Ok(parts.pop().unwrap_or_default());
        }
        let join = |(tag, port): (&String, &crate::graph::Port)| {
            let tables = parts.iter().filter_map(|part| part.get(tag)?.table());
            Ok((
                tag.clone(),
                Table::new(port.shape.columns(), tables.flat_map(Table::values).copied().collect())?.into(),
            ))
        };
        task.outputs.iter().map(join).collect()
    }
}

impl Node {
    /// A task with no scattered input is one part, and the first answer to it stands.
    pub(super) fn start_scattering(&mut self, task: &Vertex, time: Millis) {
        let table = |(tag, value)| if let Value::Table(table) = value { Some((tag, table)) } else { None };
        let inputs = self.checkpoint.inputs(&self.study, task, Mode::Scatter).into_iter().filter_map(table);
        let inputs: BTreeMap<_, _> = inputs.collect();
        let items = inputs.values().next().map_or(1, |table| table.rows().len());
        let gathered: usize = task.outputs.values().map(|port| port.shape.columns()).sum();
        if inputs.values().any(|table| table.rows().len() != items) {
            return self.fail("scatters tables with different counts of rows", None);
        } else if items.saturating_mul(8 * gathered) > GLOBALS_LIMIT {
            return self.fail(&format!("would gather more than {GLOBALS_LIMIT} bytes"), None);
        }
        let most = PART_LIMIT / gathered.max(inputs.values().map(Table::columns).sum()).clamp(1, PART_LIMIT);
        let count = self.members.joined().max(items.div_ceil(most)).min(items);
        let part = |items| Part {
            items,
            holder: None,
            given: BTreeSet::new(),
            failures: BTreeSet::new(),
            outputs: None,
        };
        let Some(manifest) = self.announced.last().map(|it| &it.manifest.value) else { return };
        self.stage = Stage::Scattering(Parts {
            task: manifest.task,
            attempt: manifest.attempt,
            inputs,
            parts: cut(items, count).map(part).collect(),
            idle: BTreeSet::new(),
            unable: BTreeSet::new(),
            allowance: time + TRAVEL_TIME,
            reminder: Some(self.now + REMINDER),
            give_up_at: (manifest.task == Task::Parameters).then_some(self.now + time + TRAVEL_TIME),
        });
    }

    /// Takes a volunteer's answer for a part.
    pub(super) fn gathered(&mut self, from: PeerKey, message: &Message) -> Result<(), Garbled> {
        let (&Body::Gathered { attempt, part, code }, Stage::Scattering(parts)) =
            (&message.body, &mut self.stage)
        else {
            return Ok(());
        };
        let (kind, scattered) = (parts.task, !parts.inputs.is_empty());
        let given = |part: &&mut Part| attempt == parts.attempt && part.given.contains(&from);
        let (Some(part), Some(task)) =
            (parts.parts.get_mut(part as usize).filter(given), self.study.graph().task(kind))
        else {
            return Ok(());
        };
        part.given.remove(&from);
        part.holder.take_if(|(holder, _)| *holder == from);
        if code != Code::Ok {
            part.failures.extend((code != Code::NotImplemented).then_some(from));
            parts.unable.insert(from);
            self.report_refusal(from, kind, code);
            return Ok(());
        }
        let values = message.tensor("values").and_then(|bytes| wire::from_bytes(&bytes));
        let fits = |values: Values| task.outputs_of(values, scattered.then(|| part.items.len())).ok();
        let outputs = values.and_then(fits).ok_or("its part of a gather has the wrong shape")?;
        if outputs.iter().any(|(tag, value)| !scattered && self.study.check_global(tag, value).is_err()) {
            return Err("it gave a value that the study does not allow");
        }
        part.outputs.get_or_insert(outputs);
        part.holder = None;
        if self.members.all.get(&from).is_some_and(|member| member.joined.is_some()) {
            parts.want(from, attempt);
        }
        Ok(())
    }

    /// Hands out the parts that nobody has, and moves on once all are back.
    pub(super) fn scatter(&mut self) {
        let Stage::Scattering(parts) = &mut self.stage else { return };
        for (number, part) in (0..).zip(&mut parts.parts).filter(|(_, part)| part.outputs.is_none()) {
            part.holder.take_if(|(_, until)| *until <= self.now);
            if part.holder.is_none()
                && let Some(peer) = parts.idle.extract_if(.., |peer| !part.failures.contains(peer)).next()
            {
                part.holder = Some((peer, self.now + parts.allowance));
                part.given.insert(peer);
                let own = parts
                    .inputs
                    .iter()
                    .map(|(tag, table)| (tag.clone(), table.part(part.items.clone()).into()));
                let values = Tensor::flat("values", Element::U8, wire::to_bytes(&own.collect::<Values>()));
                self.out.send_with(peer, Body::Part { attempt: parts.attempt, part: number }, values);
            }
        }
        let joined: Vec<_> = self.members.volunteers().map(|member| member.who.peer).collect();
        let remind = parts.reminder.take_if(|at| *at <= self.now).is_some();
        let undone = || parts.parts.iter().filter(|part| part.outputs.is_none());
        let cannot =
            |peer: &PeerKey| parts.unable.contains(peer) || undone().all(|it| it.failures.contains(peer));
        let overdue =
            parts.give_up_at.is_some_and(|at| at <= self.now) && undone().all(|part| part.holder.is_none());
        let nobody = overdue || !joined.is_empty() && joined.iter().all(cannot);
        if undone().next().is_none() {
            self.take_gathered();
        } else if !nobody && undone().all(|part| part.failures.len() < FAILURE_LIMIT) {
            joined.into_iter().filter(|_| remind).for_each(|peer| self.send_manifest(peer));
        } else if parts.task == Task::Parameters {
            let refused = undone().any(|part| !part.failures.is_empty());
            self.start_without_parameters(refused);
        } else if undone().any(|part| !part.failures.is_empty()) {
            self.fail("failed on the volunteers that it was given to; each has the cause", None);
        }
    }

    /// Volunteers that have trained give no start, as in a second run. Zeros would not do for their model.
    fn start_without_parameters(&mut self, refused: bool) {
        let words = match &self.given_start {
            Some(start) => {
                self.checkpoint.model.clone_from(start);
                "No volunteer gave a starting model, so the run starts as the one before it did."
            }
            None if refused => {
                return self.fail(
                    "failed on the volunteers, or they have trained already; give a model with --start",
                    None,
                );
            }
            None => "No volunteer gave a starting model, so the run starts from zeros.",
        };
        self.report(Report::Notice(words.to_owned()));
        self.next_task();
    }

    fn take_gathered(&mut self) {
        let (Stage::Scattering(parts), Some(task)) =
            (std::mem::replace(&mut self.stage, Stage::Working), self.task())
        else {
            return;
        };
        let outputs = parts.join(task);
        match outputs
            .and_then(|values| values.into_iter().try_for_each(|(tag, value)| self.set_global(tag, value)))
        {
            Ok(()) => self.next_task(),
            Err(why) => self.fail(&format!("gave what cannot be kept: {why}"), None),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn parts_differ_by_at_most_one_and_the_larger_come_first() {
        assert_eq!(super::cut(11, 4).collect::<Vec<_>>(), [0..3, 3..6, 6..9, 9..11]);
        for (items, count) in (1..40).flat_map(|items| (1..=items).map(move |count| (items, count))) {
            let sizes: Vec<_> = super::cut(items, count).map(|part| part.len()).collect();
            assert!(sizes.is_sorted_by(|a, b| a >= b) && sizes[0] - sizes[count - 1] <= 1);
            assert!(super::cut(items, count).flatten().eq(0..items));
        }
    }
}

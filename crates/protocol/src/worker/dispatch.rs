//! Finds the body of a manifest's task: the trainer, a task of this program, or the host's own code.

use bytes::Bytes;

use super::{
    Done, Worker,
    calls::{self, Asked},
    training::{Slice, Watch},
};
use crate::{
    Millis, examples,
    graph::Mode,
    identity::Statement,
    manifest::{Manifest, Task},
    tasks::{Instruction, Reply},
    value::{Value, Values},
    wire,
};

const NOT_FINITE: &str = "Training gave numbers that are not finite, so this round's update counts as zero.";

impl Worker {
    /// Does the task of a manifest, or one part of it. Gives nothing if the inputs do not fit the study.
    pub(super) fn start(
        &mut self,
        manifest: Manifest,
        chunks: &[Bytes],
        part: Option<(u32, Bytes)>,
        clock: &mut dyn FnMut() -> Millis,
    ) -> Option<Done> {
        (self.vault, self.update, self.asked) = (None, None, None);
        let study = self.study.clone()?;
        let task = study.graph().task(manifest.task)?;
        if let Some(site) = self.site.as_mut().filter(|_| !matches!(manifest.task, Task::Other(_))) {
            let watch = Watch { clock, progress: &mut self.progress };
            let correction = self.controls.correction(&study, &manifest, chunks)?;
            let slice = site.run(&manifest, manifest.model_in(chunks), &correction, watch, &mut self.secrets);
            return Some(self.sliced(&manifest, slice));
        }
        let mut call = calls::prepare(&study, task, &manifest, chunks)?;
        let part = match part {
            Some((number, values)) => {
                let own: Values = wire::from_bytes(&values)?;
                let items = own.values().next().and_then(Value::table).map(|table| table.rows().len());
                let fits = |(tag, value): (&String, &Value)| {
                    let shape = value.table().map(|table| (Some(table.rows().len()), table.columns()));
                    shape == study.graph().globals().get(tag).map(|shape| (items, shape.columns()))
                };
                (own.keys().map(String::as_str).eq(task.tags(Mode::Scatter)) && own.iter().all(fits))
                    .then_some(())?;
                call.inputs.extend(own);
                Some((number, items))
            }
            None => None,
        };
        // This is the only way to the rows, and the study's check has made sure that it leads to sums alone.
        if task.reads_local() && task.is_summed() && part.is_none() {
            call.local = self.rows.as_ref().map(examples::local_table);
        }
        let model = if manifest.task == Task::Train { call.model.clone() } else { Vec::new() };
        let asked = Asked { manifest, part, model };
        let reply = matches!(call.instruction, Instruction::Task(_))
            .then(|| self.tasks.call(&task.run, &study, &call));
        match reply.flatten() {
            Some(reply) => self.finish(asked, reply),
            None => {
                Some(Done::Call { inputs: self.asked.insert(asked).manifest.digest(), call: Box::new(call) })
            }
        }
    }

    pub(super) fn resume(&mut self, stop: bool, clock: &mut dyn FnMut() -> Millis) -> Option<Done> {
        let watch = Watch { clock, progress: &mut self.progress };
        let (manifest, slice) = self.site.as_mut()?.resume(stop, watch, &mut self.secrets)?;
        Some(self.sliced(&manifest, slice))
    }

    fn sliced(&mut self, manifest: &Manifest, slice: Slice) -> Done {
        let update = match slice {
            Slice::Paused(share) => return Done::Paused { inputs: manifest.digest(), share },
            Slice::Last(update) => self.update.insert(update),
        };
        let problem = update.failed().then(|| NOT_FINITE.to_owned());
        let known = self.checked.replace(manifest.statistics.clone()).as_ref() == Some(&manifest.statistics);
        let oddities =
            self.rows.as_ref().filter(|_| !known).map(|rows| rows.oddities(&manifest.statistics.scaling));
        self.trained(manifest.digest(), problem, oddities)
    }

    pub(super) fn finish(&mut self, asked: Asked, reply: Reply) -> Option<Done> {
        let study = self.study.clone()?;
        let task = study.graph().task(asked.manifest.task)?;
        if let Some((part, _)) = asked.part {
            return Some(Done::Part {
                inputs: asked.manifest.digest(),
                part,
                outputs: asked.to_part(&study, task, reply),
            });
        }
        let (update, problem) = asked.to_update(&study, task, reply);
        self.update = Some(update);
        Some(self.trained(asked.manifest.digest(), problem, None))
    }
}

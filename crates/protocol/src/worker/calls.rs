//! Tasks whose bodies are not the trainer's: from a manifest to a call, and from its reply to what is sent.

use bytes::Bytes;

use super::update::Update;
use crate::{
    Study,
    graph::{MODEL, Vertex},
    manifest::{Manifest, Task},
    metrics::Extras,
    study::{PROXIMAL_MU, norm},
    tally::{self, Tally},
    tasks::{Call, Code, Instruction, Reply},
    value::{Scalar, Table, Value, Values},
    wire,
};

/// The most bytes that come back for one part, beside a model.
const OUTPUT_LIMIT: usize = 3 << 19;

/// A call that has been made, and what is needed to use its reply.
pub struct Asked {
    pub manifest: Manifest,
    /// The number of a scattered part, and its count of items if it has any.
    pub part: Option<(u32, Option<usize>)>,
    /// The model that a fit starts from.
    pub model: Vec<f32>,
}

/// The call for a manifest, with its broadcast inputs, unless the node has sent ones that the study does not allow.
pub fn prepare(study: &Study, task: &Vertex, manifest: &Manifest, chunks: &[Bytes]) -> Option<Call> {
    let instruction = match manifest.task {
        Task::Train => Instruction::Fit,
        Task::Evaluate => Instruction::Evaluate,
        Task::Parameters => Instruction::Parameters,
        Task::Submit => Instruction::Submit,
        _ => Instruction::Task(task.run.clone()),
    };
    let (model, inputs) = (manifest.model_in(chunks), manifest.globals_in(chunks)?);
    let fits = |(tag, value): (&String, _)| {
        study.graph().globals().get(tag).is_none_or(|it| it.check(tag, value).is_ok())
    };
    let mut call = Call::new(task, instruction, manifest.round);
    if let Some(mu) = study.strategy().proximal().filter(|_| manifest.task == Task::Train) {
        call.config.insert(PROXIMAL_MU.to_owned(), Scalar::Float(mu));
    }
    inputs.iter().all(fits).then_some(Call { model, inputs, ..call })
}

impl Asked {
    /// What to deal, and why it counts as failed if it does. A failure is dealt as zeros, like any other
    /// value: staying silent would let the node ask this one volunteer a question about its data.
    pub fn to_update(&self, study: &Study, task: &Vertex, mut reply: Reply) -> (Update, Option<String>) {
        let (kind, level) = (self.manifest.task, study.level());
        let plain = matches!(kind, Task::Submit | Task::Other(_));
        let cap = study.keys().aggregate.cap.or(self.manifest.statistics.cap);
        let weight = tally::weight(reply.examples, cap.filter(|_| !plain && study.budget().is_none()));
        let values = match (reply.code, kind) {
            (Code::Ok, Task::Train) => self.change(&reply.model),
            (Code::Ok, Task::Evaluate) => Ok(Vec::new()),
            (Code::Ok, Task::Submit) => submitted(study, &reply.model),
            (Code::Ok, _) => summed(task, std::mem::take(&mut reply.outputs)),
            _ => Err(std::mem::take(&mut reply.message)),
        };
        let problem =
            values.as_ref().err().map(|why| failure(task, why, "so it counts as zero in this round"));
        let (tally, extras) = match problem {
            None => (Tally { weight, ..Tally::default() }, Extras::of(study, kind).scalars(&reply, weight)),
            Some(_) => {
                let nothing = Reply::refusal(reply.code, "");
                (Tally { failed: 1.0, ..Tally::default() }, Extras::of(study, kind).scalars(&nothing, 0.0))
            }
        };
        let values =
            values.unwrap_or_else(|_| vec![0.0; if plain { task.sum_length() } else { self.model.len() }]);
        let update = if plain {
            Update::Plain { values, tally, level, extras }
        } else {
            Update::Weighted {
                values: values.into_iter().map(|value| value as f32).collect(),
                tally,
                level,
                extras,
            }
        };
        (update, problem)
    }

    fn change(&self, trained: &[f32]) -> Result<Vec<f64>, String> {
        check_model(trained, self.model.len())?;
        let change = trained.iter().zip(&self.model).map(|(after, before)| after - before);
        // Two finite numbers can be too far apart.
        Ok(change.map(|change| change.clamp(f32::MIN, f32::MAX).into()).collect())
    }

    /// What goes back unmasked for a part, or the code for the node and the words for the volunteer.
    pub fn to_part(&self, study: &Study, task: &Vertex, reply: Reply) -> Result<Bytes, (Code, String)> {
        let failed = |code, why: &str| (code, failure(task, why, "so its part goes to somebody else"));
        let outputs = match (reply.code, self.manifest.task) {
            (Code::Ok, Task::Parameters) => check_model(&reply.model, study.length()).map(|()| {
                let model = Table::column(reply.model.iter().map(|&value| value.into()).collect());
                Values::from([(MODEL.to_owned(), model.into())])
            }),
            (Code::Ok, _) => {
                task.outputs_of(reply.outputs, self.part.and_then(|(_, items)| items)).and_then(|outputs| {
                    let small = outputs.values().map(Value::size).sum::<usize>() <= OUTPUT_LIMIT;
                    small.then_some(outputs).ok_or(format!("it gave more than {OUTPUT_LIMIT} bytes"))
                })
            }
            (code, _) => return Err(failed(code, &reply.message)),
        };
        outputs.map(|outputs| wire::to_bytes(&outputs).into()).map_err(|why| failed(Code::Error, &why))
    }
}

fn failure(task: &Vertex, why: &str, outcome: &str) -> String {
    format!("The task \"{}\" failed here, {outcome}: {}.", task.run, why.trim_end_matches('.'))
}

fn check_model(model: &[f32], length: usize) -> Result<(), String> {
    if model.len() != length {
        return Err(format!("its tensors have {} numbers, and the study's have {length}", model.len()));
    }
    model
        .iter()
        .all(|value| value.is_finite())
        .then_some(())
        .ok_or("it gave numbers that are not finite".into())
}

fn submitted(study: &Study, vector: &[f32]) -> Result<Vec<f64>, String> {
    study.check_vector(vector)?;
    let values = || vector.iter().map(|&value| f64::from(value));
    // It is longer only if the study asks for clipping.
    let factor = study.keys().aggregate.bound.map_or(1.0, |bound| (bound / norm(values())).min(1.0));
    Ok(values().map(|value| value * factor).collect())
}

/// A task's sums, one after another.
fn summed(task: &Vertex, outputs: Values) -> Result<Vec<f64>, String> {
    let mut all = Vec::new();
    for (tag, value) in task.outputs_of(outputs, None)? {
        let values = value.table().map_or(&[][..], Table::values);
        let (norm, bound) = (norm(values.iter().copied()), task.outputs[&tag].bound.unwrap_or(0.0));
        if norm.is_nan() || norm > bound {
            return Err(format!("its `{tag}` has a norm of {norm}, and the study's bound is {bound}"));
        }
        all.extend(values);
    }
    Ok(all)
}

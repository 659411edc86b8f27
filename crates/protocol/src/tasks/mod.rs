//! The bodies of tasks: the trait that they implement, and those that are built in.

mod bins;
mod builtin;
mod call;
mod kmeans;
mod moments;
mod predict;
mod summary;

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

pub(crate) use self::builtin::{BUILT_IN, BuiltIn};
pub use self::call::{Call, Code, Instruction, Reply};
pub(crate) use self::predict::check_model_file;
use crate::{
    Study,
    graph::{Mode, Shape, Side},
    value::Config,
};

/// The body of a task. It keeps nothing from one call to the next.
pub trait Task: Send + Sync {
    /// Does the work. On a volunteer the text of an error stays there; on the root it ends the run.
    ///
    /// A root task that reads a sum finds the number of volunteers in it under `counted` in the config.
    fn run(&self, study: &Study, call: &Call) -> Result<Reply, String>;

    /// Whether it uses nothing but its call, so that its outputs may be gathered unmasked. A volunteer
    /// refuses to run any other task that way, whatever the study says.
    fn is_public(&self) -> bool {
        false
    }
}

/// Tasks by the names that a study's `run` keys use. The built-in ones are always there.
#[derive(Clone, Default)]
pub struct Tasks(BTreeMap<String, Arc<dyn Task>>);

impl Tasks {
    /// Adds a task.
    pub fn with(mut self, name: &str, task: impl Task + 'static) -> Self {
        self.0.insert(name.to_owned(), Arc::new(task));
        self
    }

    /// The task of this name.
    pub fn get(&self, name: &str) -> Option<&dyn Task> {
        built_in(name).map(|it| it.task).or_else(|| self.0.get(name).map(Arc::as_ref))
    }

    /// Runs the task of this name, if there is one.
    pub(crate) fn call(&self, name: &str, study: &Study, call: &Call) -> Option<Reply> {
        let task = self.get(name)?;
        let reply = if call.unmasked && !task.is_public() {
            Err("the study would send its result unmasked, and its code is not marked as public".to_owned())
        } else {
            catch_unwind(AssertUnwindSafe(|| task.run(study, call)))
                .unwrap_or_else(|_| Err("it panicked".to_owned()))
        };
        Some(reply.unwrap_or_else(|why| Reply::refusal(Code::Error, why)))
    }
}

pub(crate) fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|it| it.name == name)
}

/// What a built-in task may look at to work out its [`Signature`].
pub(crate) struct Setting<'a> {
    pub schema: Option<&'a data::Schema>,
    pub config: &'a Config,
    /// The shape of each global, and of each output of the tasks before this one.
    pub shapes: &'a BTreeMap<String, Shape>,
}

/// What a built-in task takes and gives. A study may repeat it, and must then agree with it.
pub(crate) struct Signature {
    pub on: Side,
    /// By tag. A root task's are all `Broadcast`, which there means that it reads the whole value.
    pub inputs: Vec<(&'static str, Mode)>,
    /// By tag. A sum needs its `bound`.
    pub outputs: Vec<(&'static str, Mode, Shape, Option<f64>)>,
    /// What a volunteer's part reveals in a sum, for the terms: "the totals of your rows in each cluster".
    pub reveals: &'static str,
}

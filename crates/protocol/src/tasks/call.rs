//! An instruction to the body of a task, and its answer.

use serde::{Deserialize, Serialize};

use crate::{
    graph::{Side, Vertex},
    value::{Config, Metrics, Scalar, Table, Value, Values},
};

/// What is asked of a volunteer's own code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Instruction {
    /// Train [`Call::model`]. The reply has the trained model, the count of examples and any metrics.
    Fit,
    /// Measure [`Call::model`]. The reply has the count of examples, and metrics with `loss` among them.
    Evaluate,
    /// Give a starting model. It leaves the device unmasked, and is never asked for after a fit.
    Parameters,
    /// Give the next vector of a `vector` study, as the reply's model. There is no hurry.
    Submit,
    /// Run the task whose `run` key is this.
    Task(String),
}

/// One instruction, with all that it works on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    /// Pairs it with its reply. A later call takes the place of one that has no reply yet.
    pub id: u32,
    /// What is asked.
    pub instruction: Instruction,
    /// The round, from 1, or 0 before the first.
    pub round: u32,
    /// The task's `config`, and `round`.
    pub config: Config,
    /// The model's parameters, tensor after tensor, if `model` is an input.
    pub model: Vec<f32>,
    /// The other inputs: whole if they are broadcast, and this volunteer's part if they are scattered.
    pub inputs: Values,
    /// The volunteer's own rows as they were read, if an input is `local` and the study has a schema.
    pub local: Option<Table>,
    /// Whether the reply is gathered, and so reaches the node as it is.
    pub unmasked: bool,
}

impl Call {
    /// A call with no inputs yet.
    pub(crate) fn new(task: &Vertex, instruction: Instruction, round: u32) -> Self {
        let mut config = task.config.clone();
        config.insert("round".to_owned(), Scalar::Int(round.into()));
        let unmasked = task.on == Side::Volunteers && !task.is_summed();
        Self {
            id: 0,
            instruction,
            round,
            config,
            model: Vec::new(),
            inputs: Values::new(),
            local: None,
            unmasked,
        }
    }
    /// The input with this tag, which must be a table.
    pub fn table(&self, tag: &str) -> Result<&Table, String> {
        self.inputs.get(tag).and_then(Value::table).ok_or(format!("it has no table `{tag}`"))
    }
}

/// How an instruction went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// It was done.
    #[default]
    Ok,
    /// The volunteer has no code for it.
    NotImplemented,
    /// Its code failed, or gave something that does not fit the study.
    Error,
    /// Its code ran out of time.
    Deadline,
}

/// The answer to a [`Call`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    /// How it went. Unless it is `Ok`, only the message is used.
    pub code: Code,
    /// What went wrong. It never leaves the device.
    pub message: String,
    /// A model or a vector, where the instruction asks for one.
    pub model: Vec<f32>,
    /// How many examples were used, which sets the weight of a fit or an evaluation.
    pub examples: usize,
    /// What was measured. A volunteer's count only if the study declares them.
    pub metrics: Metrics,
    /// The task's outputs, by their tags.
    pub outputs: Values,
}

impl Reply {
    /// A task's one output.
    pub fn with(tag: &str, value: impl Into<Value>) -> Self {
        Self { outputs: [(tag.to_owned(), value.into())].into(), ..Self::default() }
    }

    /// An instruction that was not done, and why.
    pub fn refusal(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), ..Self::default() }
    }

    /// The answer of a volunteer that has no code for a call.
    pub fn not_implemented(call: &Call) -> Self {
        let name = match &call.instruction {
            Instruction::Fit => "fit",
            Instruction::Evaluate => "evaluate",
            Instruction::Parameters => "parameters",
            Instruction::Submit => "submit",
            Instruction::Task(name) => name,
        };
        Self::refusal(Code::NotImplemented, format!("this program does not implement \"{name}\""))
    }
}

// Both may hold a volunteer's data, so their content stays out of logs.
impl std::fmt::Debug for Call {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Call {} to {:?}", self.id, self.instruction)
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Reply {:?}", self.code)
    }
}

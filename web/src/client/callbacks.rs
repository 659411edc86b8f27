//! The caller's own functions, as answers to instructions.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use js_sys::{Array, Function, Object, Promise};
use protocol::{
    Study,
    tasks::{Call, Code, Instruction, Reply},
    value::Config,
};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::values;
use crate::browser::{explain, field, object, within};

const OPTIONS: [&str; 9] =
    ["fit", "evaluate", "parameters", "properties", "tasks", "data", "wait", "signal", "onStatus"];
/// No round has begun when the properties are asked for, so the machine has no deadline for them.
const PROPERTIES_TIME: Duration = Duration::from_secs(10);

#[wasm_bindgen]
extern "C" {
    type AbortController;
    #[wasm_bindgen(constructor)]
    fn new() -> AbortController;
    #[wasm_bindgen(method, getter)]
    fn signal(this: &AbortController) -> JsValue;
    #[wasm_bindgen(method)]
    fn abort(this: &AbortController);
}

/// A callback that is at work. Dropping this tells it that its reply is no longer wanted.
pub struct Running {
    pub id: u32,
    /// The name that the caller gave it.
    pub name: String,
    controller: Option<AbortController>,
}

impl Running {
    pub fn new(call: &Call) -> Self {
        let name = match &call.instruction {
            Instruction::Fit | Instruction::Submit => "fit",
            Instruction::Evaluate => "evaluate",
            Instruction::Parameters => "parameters",
            Instruction::Task(name) => name,
        };
        Self { id: call.id, name: name.to_owned(), controller: Some(AbortController::new()) }
    }

    pub fn signal(&self) -> JsValue {
        self.controller.as_ref().map(AbortController::signal).into()
    }

    /// It has replied in time. Gives its name.
    pub fn finish(mut self) -> String {
        self.controller = None;
        std::mem::take(&mut self.name)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.controller.iter().for_each(AbortController::abort);
    }
}

struct OwnTask {
    run: Function,
    /// Whether its owner says that it reads nothing private.
    public: bool,
}

pub struct Callbacks {
    fit: Option<Function>,
    evaluate: Option<Function>,
    parameters: Option<Function>,
    properties: Option<Function>,
    tasks: BTreeMap<String, OwnTask>,
}

impl Callbacks {
    /// Takes them from the options of `join`.
    pub fn read(options: &JsValue) -> Result<Self, String> {
        let names = values::entries(options).ok_or("The options of join must be an object.")?;
        if let Some((name, _)) = names.iter().find(|(name, _)| !OPTIONS.contains(&name.as_str())) {
            return Err(format!("join has no option `{name}`. It has {}.", OPTIONS.join(", ")));
        }
        let function = |name: &str| match field(options, name) {
            given if given.is_undefined() => Ok(None),
            given => {
                given.dyn_into().map(Some).map_err(|_| format!("The option `{name}` must be a function."))
            }
        };
        let task = |(name, given): (String, JsValue)| {
            let public = !given.is_function() && field(&given, "public") == JsValue::TRUE;
            let run = given.dyn_into().or_else(|given| field(&given, "run").dyn_into());
            let run =
                run.map_err(|_| format!("The task `{name}` must be a function, or {{ run, public }}."))?;
            Ok::<_, String>((name, OwnTask { run, public }))
        };
        let tasks =
            values::entries(&field(options, "tasks")).ok_or("The option `tasks` must be an object.")?;
        Ok(Self {
            fit: function("fit")?,
            evaluate: function("evaluate")?,
            parameters: function("parameters")?,
            properties: function("properties")?,
            tasks: tasks.into_iter().map(task).collect::<Result<_, _>>()?,
        })
    }

    pub fn has_fit(&self) -> bool {
        self.fit.is_some()
    }

    /// What the caller adds to the device's own facts.
    pub async fn properties(&self, select: &Config) -> Result<Config, Reply> {
        let Some(properties) = &self.properties else { return Ok(Config::new()) };
        let given = within(PROPERTIES_TIME, invoke(properties, [values::of_config(select).into()])).await;
        let given = given.ok_or_else(|| Reply::refusal(Code::Deadline, "it ran out of time"))?;
        given.and_then(|given| values::to_config(&given)).map_err(|why| Reply::refusal(Code::Error, why))
    }

    /// Runs the callback that `call` asks for.
    pub async fn answer(&self, study: &Study, call: &Call, globals: &Object, signal: JsValue) -> Reply {
        let function = match &call.instruction {
            Instruction::Fit | Instruction::Submit => self.fit.as_ref(),
            Instruction::Evaluate => self.evaluate.as_ref(),
            Instruction::Parameters if HAS_FITTED.load(Ordering::Relaxed) && self.parameters.is_some() => {
                return Reply::refusal(Code::Error, "this page has trained, so its model is no starting one");
            }
            Instruction::Parameters => self.parameters.as_ref(),
            Instruction::Task(name) => match self.tasks.get(name) {
                Some(task) if call.unmasked && !task.public => {
                    return Reply::refusal(Code::Error, private(name));
                }
                task => task.map(|task| &task.run),
            },
        };
        let Some(function) = function else { return Reply::not_implemented(call) };
        HAS_FITTED
            .fetch_or(matches!(call.instruction, Instruction::Fit | Instruction::Submit), Ordering::Relaxed);
        let context = object([("signal", signal), ("globals", globals.into())]).into();
        let reply = run(function, study, call, globals, context).await;
        reply.unwrap_or_else(|why| Reply::refusal(Code::Error, why))
    }
}

/// Whether any volunteer of this page has trained. Its model may outlive a `join`, and must not then leave
/// unmasked as somebody's starting parameters.
static HAS_FITTED: AtomicBool = AtomicBool::new(false);

fn private(name: &str) -> String {
    format!(
        "the study gathers its output, which the organiser would see unmasked. If it reads nothing but its inputs, \
         pass it as tasks: {{ {name:?}: {{ run, public: true }} }}"
    )
}

async fn run(
    function: &Function,
    study: &Study,
    call: &Call,
    globals: &Object,
    context: JsValue,
) -> Result<Reply, String> {
    let config = values::of_config(&call.config).into();
    let mut reply = Reply::default();
    match &call.instruction {
        Instruction::Parameters => {
            reply.model = values::to_parameters(study, &invoke(function, [config, context]).await?)?;
        }
        Instruction::Task(_) => {
            let inputs = values::of_inputs(study, call, globals).into();
            reply.outputs = values::to_outputs(&invoke(function, [inputs, config, context]).await?)?;
        }
        Instruction::Submit => {
            let given = invoke(function, [values::of_start(study, call).into(), config, context]).await?;
            (reply.model, reply.examples) = (values::to_parameters(study, &field(&given, "tensors"))?, 1);
            study.check_vector(&reply.model)?;
        }
        Instruction::Fit | Instruction::Evaluate => {
            let given =
                invoke(function, [values::of_tensors(study, &call.model).into(), config, context]).await?;
            reply.metrics = values::to_metrics(&field(&given, "metrics"))?;
            if call.instruction == Instruction::Fit {
                reply.model = values::to_parameters(study, &field(&given, "tensors"))?;
            } else {
                let loss = field(&given, "loss").as_f64().ok_or("its `loss` is not a number")?;
                reply.metrics.insert("loss".to_owned(), loss);
            }
            let examples =
                field(&given, "examples").as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0);
            reply.examples = examples.ok_or("its `examples` is not a whole number")? as usize;
        }
    }
    Ok(reply)
}

/// What a function returns or resolves to, or the words of what it throws.
async fn invoke<const N: usize>(function: &Function, arguments: [JsValue; N]) -> Result<JsValue, String> {
    let given = function.apply(&JsValue::UNDEFINED, &Array::from_iter(arguments)).map_err(explain)?;
    JsFuture::from(Promise::resolve(&given)).await.map_err(explain)
}

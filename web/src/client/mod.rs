//! The JavaScript client: one volunteer in one run, for a caller's own script. `www/tabswarm.js` wraps it.

mod callbacks;
mod submissions;
mod values;

use std::{rc::Rc, time::Duration};

use bytes::Bytes;
use futures::channel::oneshot;
use futures_timer::Delay;
use js_sys::{Float32Array, Promise, Uint8Array};
use protocol::{
    Model, Study,
    tasks::{Call, Code, Instruction, Reply},
    value::Config,
    volunteer::{Input, Output, State, Status},
};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{future_to_promise, spawn_local};
use web_sys::Blob;

use self::{
    callbacks::{Callbacks, Running},
    submissions::{Submission, Submissions},
};
use crate::{
    browser::{field, object, to_js},
    device,
    host::{self, Errand, Heard, Host, Remote},
};

/// How long a node may stay out of reach before the first contact, unless the caller asked to wait.
const PATIENCE: Duration = Duration::from_secs(15);

#[wasm_bindgen]
extern "C" {
    /// The script's side of a [`Client`].
    pub type Listener;

    #[wasm_bindgen(method)]
    fn joined(this: &Listener, study: JsValue);
    #[wasm_bindgen(method)]
    fn status(this: &Listener, status: JsValue);
    /// Something is asked of the caller, with these globals.
    #[wasm_bindgen(method)]
    fn round(this: &Listener, round: JsValue);
    /// A callback failed or was refused. The volunteer goes on.
    #[wasm_bindgen(method)]
    fn problem(this: &Listener, problem: JsValue);
    #[wasm_bindgen(method)]
    fn ended(this: &Listener, outcome: JsValue);
    #[wasm_bindgen(method)]
    fn failed(this: &Listener, why: &str);
}

/// A volunteer whose owner is a script.
#[wasm_bindgen]
pub struct Client(Remote<Command>);

#[wasm_bindgen]
impl Client {
    /// Joins the node at `origin` as a new volunteer. `worker` is the address of the worker's script.
    #[wasm_bindgen(constructor)]
    pub fn new(
        origin: String,
        invite: &str,
        worker: String,
        options: JsValue,
        listener: Listener,
    ) -> Result<Self, JsError> {
        let start = || {
            let (invite, waits) = (invite.parse()?, field(&options, "wait").is_truthy());
            let errand = Errand { origin, invite, identity: host::new_identity()?, worker, staying: waits };
            let (remote, mailbox) = Remote::new();
            let agent = Agent {
                callbacks: Rc::new(Callbacks::read(&options)?),
                data: data_of(&options)?,
                host: Host::new(errand, mailbox),
                listener,
                waits,
                study: None,
                joined: false,
                status: Status::default(),
                running: None,
                submissions: Submissions::default(),
                model: None,
            };
            spawn_local(agent.run());
            Ok(Self(remote))
        };
        start().map_err(|why: String| JsError::new(&why))
    }

    /// Adds a copy of a vector to the next round that has none from this volunteer. Gives that round.
    pub fn submit(&self, vector: JsValue) -> Promise {
        let Some(vector) = vector.dyn_ref().map(Float32Array::to_vec) else {
            return Promise::reject(&js_sys::TypeError::new("submit takes a Float32Array."));
        };
        let (outcome, settled) = oneshot::channel();
        self.0.send(Command::Submit(Submission { vector, outcome }));
        future_to_promise(async move {
            let gone =
                |_| Err("The vector was not counted: this volunteer is no longer in the run.".to_owned());
            let round = settled.await.unwrap_or_else(gone).map_err(|why| JsError::new(&why))?;
            Ok(object([("round", round.into())]).into())
        })
    }

    /// Leaves the run.
    pub fn leave(&self) {
        self.0.send(Command::Leave);
    }
}

fn data_of(options: &JsValue) -> Result<Option<JsValue>, String> {
    match field(options, "data") {
        data if data.is_undefined() => Ok(None),
        data if data.is_instance_of::<Blob>() => Ok(Some(data)),
        _ => Err("The option `data` must be a File or a Blob.".to_owned()),
    }
}

enum Command {
    Submit(Submission),
    Leave,
    /// The caller's properties, for the offer of the study with this hash.
    Described {
        study: protocol::Digest,
        slice: Option<u32>,
        properties: Result<Config, Reply>,
    },
    Replied {
        id: u32,
        reply: Reply,
    },
    OutOfPatience,
}

/// Stands between a script and its host.
struct Agent {
    host: Host<Command>,
    listener: Listener,
    callbacks: Rc<Callbacks>,
    data: Option<JsValue>,
    /// Whether to wait for a node that is out of reach, or whose run is over.
    waits: bool,
    study: Option<Rc<Study>>,
    joined: bool,
    status: Status,
    /// The callback whose reply is awaited.
    running: Option<Running>,
    submissions: Submissions,
    model: Option<Bytes>,
}

impl Agent {
    async fn run(mut self) {
        self.host.visit();
        let remote = self.host.remote();
        spawn_local(async move {
            Delay::new(PATIENCE).await;
            remote.send(Command::OutOfPatience);
        });
        let ending = loop {
            match self.host.next().await.and_then(|heard| self.take(heard)) {
                Ok(()) if !self.is_over() => {}
                ending => break ending,
            }
        };
        // A machine that has stopped by itself no longer listens.
        self.host.input(Input::Leave);
        self.submissions.refuse_all(ending.as_ref().err().unwrap_or(&self.status.words));
        match ending {
            Ok(()) => self.listener.ended(self.outcome()),
            Err(why) => self.listener.failed(&why),
        }
    }

    fn is_over(&self) -> bool {
        self.status.state == State::Left || self.status.state == State::Finished && self.joined
    }

    fn take(&mut self, heard: Heard<Command>) -> Result<(), String> {
        match heard {
            Heard::Command(command) => self.obey(command)?,
            Heard::Output(output) => self.carry_out(output)?,
            Heard::Worker(_) => {}
            Heard::Ended => return Err(self.status.words.clone()),
        }
        if let Some((id, reply)) = self.submissions.next_reply() {
            self.host.input(Input::Reply { id, reply });
        }
        Ok(())
    }

    fn obey(&mut self, command: Command) -> Result<(), String> {
        match command {
            Command::Submit(submission) => match &self.study {
                Some(study) if !self.callbacks.has_fit() => self.submissions.add(study, submission),
                _ => submission
                    .refuse("This volunteer's `fit` gives its vectors, so it takes none from submit."),
            },
            Command::Leave => self.host.input(Input::Leave),
            Command::Described { study, slice, properties } => {
                if let Some(study) = self.study.clone().filter(|offered| offered.hash() == study) {
                    self.agree(&study, slice, properties)?;
                }
            }
            Command::Replied { id, reply } => {
                if let Some(running) = self.running.take_if(|running| running.id == id) {
                    self.tell_problem(&running.finish(), &reply);
                    self.host.input(Input::Reply { id, reply });
                }
            }
            Command::OutOfPatience => {
                if self.status.state == State::Reconnecting && !self.joined && !self.waits {
                    return Err(format!("The node at {} cannot be reached.", self.host.errand.origin));
                }
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, output: Output) -> Result<(), String> {
        match output {
            Output::Offer { .. } if self.joined => return Err("The run has given way to another.".to_owned()),
            Output::Offer { study, slice } => {
                let study = self.study.insert(Rc::new(study)).clone();
                let (callbacks, remote) = (self.callbacks.clone(), self.host.remote());
                spawn_local(async move {
                    let properties = callbacks.properties(&study.keys().select).await;
                    remote.send(Command::Described { study: study.hash(), slice, properties });
                });
            }
            Output::Agreed(_) => {
                self.joined = true;
                self.study.iter().for_each(|study| self.listener.joined(values::of_study(study)));
            }
            Output::Status(status) => self.update(status)?,
            Output::Model(model) => self.model = Some(model),
            Output::Call(call) => self.called(call),
            Output::Settled { id, counted } => self.submissions.settled(id, counted),
            Output::Lapsed { id } => {
                self.submissions.lapsed(id);
                if let Some(running) = self.running.take_if(|running| running.id == id) {
                    self.tell_problem(&running.name, &Reply::refusal(Code::Deadline, "it ran out of time"));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn agree(&mut self, study: &Study, slice: Option<u32>, own: Result<Config, Reply>) -> Result<(), String> {
        let mut properties = device::properties();
        match own {
            Ok(own) => properties.extend(own),
            Err(reply) => self.tell_problem("properties", &reply),
        }
        self.host.input(Input::Properties(properties));
        match (study.local_schema(), &self.data, slice) {
            (None, ..) => {}
            (_, Some(data), _) => self.host.supply(data.clone()),
            (_, None, Some(slice)) => self.host.supply_slice(slice),
            (Some(schema), None, None) => {
                return Err(format!(
                    "This study reads a file. Pass it as the option `data`. {}",
                    schema.wanted()
                ));
            }
        }
        self.host.input(Input::Join);
        Ok(())
    }

    fn update(&mut self, status: Status) -> Result<(), String> {
        self.listener.status(to_js(&status));
        self.status = status;
        let Status { state, words, problem, .. } = &self.status;
        match (state, problem) {
            (State::Error | State::NeedsData | State::Left, Some(problem)) => Err(problem.clone()),
            (State::Finished, _) if !self.joined && !self.waits => {
                Err(format!("Nothing was joined. {words}"))
            }
            _ => Ok(()),
        }
    }

    fn called(&mut self, call: Call) {
        let Some(study) = self.study.clone() else { return };
        let (config, globals) = (values::of_config(&call.config), values::of_globals(&study, &call));
        let round =
            [("round", call.round.into()), ("config", config.into()), ("globals", globals.clone().into())];
        self.listener.round(object(round).into());
        self.running = None;
        if call.instruction == Instruction::Submit && !self.callbacks.has_fit() {
            return self.submissions.called(&call);
        }
        let running = self.running.insert(Running::new(&call));
        let (callbacks, remote, signal) = (self.callbacks.clone(), self.host.remote(), running.signal());
        spawn_local(async move {
            let reply = callbacks.answer(&study, &call, &globals, signal).await;
            remote.send(Command::Replied { id: call.id, reply });
        });
    }

    fn tell_problem(&self, callback: &str, reply: &Reply) {
        if reply.code != Code::Ok {
            let message = reply.message.as_str().into();
            let problem = [("callback", callback.into()), ("code", to_js(&reply.code)), ("message", message)];
            self.listener.problem(object(problem).into());
        }
    }

    fn outcome(&self) -> JsValue {
        let file = self.model.as_deref();
        let tensors = self.study.as_ref().zip(file).and_then(|(study, file)| {
            let parameters = match values::shapes(study) {
                Some(shapes) => learn::tensors_from_safetensors(shapes, file).ok()?,
                None => Model::from_safetensors(file).ok()?.parameters,
            };
            Some(values::of_tensors(study, &parameters))
        });
        let outcome = [
            ("left", (self.status.state == State::Left).into()),
            ("words", self.status.words.as_str().into()),
            ("model", file.map(Uint8Array::from).into()),
            ("tensors", tensors.into()),
        ];
        object(outcome).into()
    }
}

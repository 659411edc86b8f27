//! The page's end of the Web Worker.

use js_sys::{Array, Function, Uint8Array};
use protocol::worker::{Done, Job};
use wasm_bindgen::prelude::*;
use web_sys::{MessageEvent, Worker, WorkerOptions, WorkerType};

use crate::browser::{explain, object};

/// Why a worker says no more.
pub const CRASHED: &str = "the browser's worker crashed or did not start, perhaps for lack of memory";
/// The photos in one message. The browser looks at each file as it is first sent, on the page's thread.
const BATCH: u32 = 50;

#[wasm_bindgen]
extern "C" {
    type MessageChannel;
    #[wasm_bindgen(constructor)]
    fn new() -> MessageChannel;
    #[wasm_bindgen(method, getter)]
    fn port1(this: &MessageChannel) -> Port;
    #[wasm_bindgen(method, getter)]
    fn port2(this: &MessageChannel) -> JsValue;

    type Port;
    #[wasm_bindgen(method, setter)]
    fn set_onmessage(this: &Port, listener: JsValue);
    #[wasm_bindgen(method, js_name = postMessage)]
    fn post(this: &Port, message: &Array);
}

/// What a worker says.
pub enum Word {
    /// A job's result.
    Done(Done),
    /// The share of the present job that is done.
    Progress(f64),
    /// A [`trial::Answer`](crate::trial::Answer), ready to draw.
    Answer(JsValue),
}

/// A running worker. Dropping it ends the worker, and with it the data, the update and the shares.
pub struct Pipe {
    worker: Worker,
    _on_event: Closure<dyn FnMut(JsValue)>,
}

impl Pipe {
    /// Starts a worker on the module that this page has already compiled.
    pub fn open(script: &str, hear: impl Fn(Word) + 'static) -> Result<Self, String> {
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        let worker = Worker::new_with_options(script, &options).map_err(explain)?;
        let on_event = Closure::<dyn FnMut(JsValue)>::new(move |event| {
            hear(word_of(event).unwrap_or_else(|| Word::Done(Done::Broken(CRASHED.to_owned()))));
        });
        let pipe = Self { worker, _on_event: on_event };
        pipe.listen(Some(pipe._on_event.as_ref().unchecked_ref()));
        pipe.worker.post_message(&wasm_bindgen::module()).map_err(explain)?;
        Ok(pipe)
    }

    /// Queues a job. Files go by reference, so their content never enters the page's memory.
    pub fn send(&self, job: &Job, source: Option<&JsValue>, rest: Option<u8>) -> Result<(), String> {
        let job = Uint8Array::from(&postcard::to_stdvec(job).map_err(|error| error.to_string())?[..]);
        let port = source.and_then(JsValue::dyn_ref).map(lend);
        let transfer: Array = port.iter().cloned().chain([job.buffer().into()]).collect();
        let source = port.or(source.cloned()).into();
        let message = object([("job", job.into()), ("source", source), ("rest", rest.into())]);
        self.worker.post_message_with_transfer(&message, &transfer).map_err(explain)
    }

    /// Queues an example for the model in this file.
    pub fn ask(&self, model: &[u8], example: &JsValue) -> Result<(), String> {
        let message = object([("model", Uint8Array::from(model).into()), ("example", example.clone())]);
        self.worker.post_message(&message).map_err(explain)
    }

    fn listen(&self, listener: Option<&Function>) {
        self.worker.set_onmessage(listener);
        self.worker.set_onmessageerror(listener);
        self.worker.set_onerror(listener);
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.listen(None);
        self.worker.terminate();
    }
}

/// A port that answers a number with the next batch of photos from there on.
fn lend(photos: &Array) -> JsValue {
    let (channel, photos) = (MessageChannel::new(), photos.clone());
    let port = channel.port1();
    let answer = Closure::<dyn Fn(MessageEvent)>::new(move |asked: MessageEvent| {
        let from = asked.data().as_f64().unwrap_or_default() as u32;
        port.post(&photos.slice(from, from + BATCH));
    });
    channel.port1().set_onmessage(answer.into_js_value());
    channel.port2()
}

/// An error event says nothing.
fn word_of(event: JsValue) -> Option<Word> {
    let data = event.dyn_into::<MessageEvent>().ok()?.data();
    match (data.dyn_ref::<Uint8Array>(), data.as_f64()) {
        (Some(bytes), _) => postcard::from_bytes(&bytes.to_vec()).ok().map(Word::Done),
        (_, Some(share)) => Some(Word::Progress(share)),
        _ => data.is_object().then_some(Word::Answer(data)),
    }
}

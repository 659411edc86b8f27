//! The worker's side: jobs in, results out.

use std::time::Duration;

use futures_timer::Delay;
use js_sys::Function;
use protocol::{
    Millis, Secrets, Study,
    worker::{Done, Job, Worker},
};
use wasm_bindgen::prelude::*;
use web_time::Instant;

use crate::{browser::to_js, files, readers, trial};

/// The least time between two reports of progress.
const REPORT_GAP: Duration = Duration::from_millis(200);

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = postMessage)]
    fn report(share: f32);
}

/// Does a volunteer's jobs, in a Web Worker. Each call must end before the next is made.
#[wasm_bindgen]
pub struct JobRunner {
    worker: Worker,
    decode: Function,
}

#[wasm_bindgen]
impl JobRunner {
    /// A runner with no data yet. `decode` turns a photo's file into upright pixels.
    #[wasm_bindgen(constructor)]
    pub fn new(decode: Function) -> Result<Self, JsError> {
        readers::lend();
        let secrets = Secrets::from_system().map_err(|error| JsError::new(&error.to_string()))?;
        Ok(Self { worker: Worker::new(secrets).telling(reporter()), decode })
    }

    /// Takes a [`Job`] and gives a [`Done`], both in postcard. `source` holds the data of a [`Job::Load`].
    /// After a slice of training it is given `rest`, and rests for that many times as long.
    pub async fn run(&mut self, job: Vec<u8>, source: JsValue, rest: Option<u8>) -> Result<Vec<u8>, JsError> {
        let started = Instant::now();
        let job = postcard::from_bytes(&{ job })?;
        let done = match job {
            Job::Load { study, .. } if source.is_object() => self.load(&study, source).await?,
            job => self.worker.run(job, &mut || started.elapsed().as_millis() as Millis),
        };
        let pause = started.elapsed() * rest.unwrap_or(0).into();
        if !pause.is_zero() {
            Delay::new(pause).await;
        }
        Ok(postcard::to_stdvec(&done)?)
    }

    /// Does a [`Job::Train`] with all its slices, and fails unless it trains. The benchmark times this.
    pub fn train(&mut self, job: Vec<u8>) -> Result<(), JsError> {
        let (started, mut job) = (Instant::now(), postcard::from_bytes(&job)?);
        loop {
            match self.worker.run(job, &mut || started.elapsed().as_millis() as Millis) {
                Done::Paused { .. } => job = Job::Resume { stop: false },
                Done::Trained { problem: None, .. } => return Ok(()),
                _ => return Err(JsError::new("training failed")),
            }
        }
    }

    /// What the model in this safetensors file says of a row's cells, a text or a photo.
    pub async fn predict(&self, model: Vec<u8>, example: JsValue) -> JsValue {
        to_js(&trial::answer(&model, example, &self.decode).await)
    }
}

impl JobRunner {
    async fn load(&mut self, text: &str, source: JsValue) -> Result<Done, JsError> {
        let study = Study::parse(text).map_err(|error| JsError::new(&error.to_string()))?;
        let schema = study.schema().ok_or_else(|| JsError::new("the study reads no file"))?;
        // Dropping the last file's rows first leaves their memory for this one.
        self.worker.load(text, |_, _| Err(data::Error::Memory));
        let loaded = files::load(schema, source, &self.decode, &mut reporter()).await;
        Ok(self.worker.load(text, |_, _| loaded))
    }
}

/// Tells the page what share of a job is done, a few times a second.
fn reporter() -> impl FnMut(f32) + Send {
    let mut last = Instant::now();
    move |share| {
        if last.elapsed() >= REPORT_GAP {
            last = Instant::now();
            report(share);
        }
    }
}

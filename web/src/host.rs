//! Hosts a volunteer's state machine on the page's thread: its network, its worker, its ledger and its data.
//!
//! The volunteer's page and the JavaScript client each own one, and add their own commands `C` to its news.

use bytes::Bytes;
use futures::{
    StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
};
use protocol::{
    Identity, Invite, Secrets,
    volunteer::{Input, LedgerRequest, Output, Role, Volunteer},
    worker::{Done, Job},
};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::Blob;

use crate::{
    browser::field,
    ledger,
    pipe::{Pipe, Word},
    slice::download,
};

/// Where a volunteer goes, and as whom.
pub struct Errand {
    /// The node's, as in `http://127.0.0.1:8080`.
    pub origin: String,
    pub invite: Invite,
    pub identity: Identity,
    /// The address of the worker's script.
    pub worker: String,
    /// Whether to stay for the node's next run.
    pub staying: bool,
}

/// A new volunteer.
pub fn new_identity() -> Result<Identity, String> {
    let no_randomness = |error| format!("This browser gives no secure random numbers: {error}.");
    Ok(Identity::generate(&mut Secrets::from_system().map_err(no_randomness)?))
}

/// What a host leaves to its owner.
#[allow(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Heard<C> {
    Command(C),
    /// Anything but work and the ledger.
    Output(Output),
    Worker(Word),
    /// The machine has stopped, and its connections are closed.
    Ended,
}

#[allow(clippy::large_enum_variant, reason = "it is taken apart at once")]
enum News<C> {
    Heard(Heard<C>),
    Downloaded(Result<Blob, String>),
    Failed(net::Error),
}

/// Sends commands to a host's owner. Those sent once it has gone are dropped.
pub struct Remote<C>(UnboundedSender<News<C>>);

/// The other end of a [`Remote`].
pub struct Mailbox<C> {
    tell: UnboundedSender<News<C>>,
    news: UnboundedReceiver<News<C>>,
}

impl<C> Remote<C> {
    pub fn new() -> (Self, Mailbox<C>) {
        let (tell, news) = mpsc::unbounded();
        (Self(tell.clone()), Mailbox { tell, news })
    }

    pub fn send(&self, command: C) {
        send(&self.0, News::Heard(Heard::Command(command)));
    }
}

/// One state machine's life. Leaving ends it, and joining again starts another.
struct Visit {
    inputs: UnboundedSender<Input>,
    ledger: UnboundedSender<LedgerRequest>,
}

pub struct Host<C> {
    pub errand: Errand,
    /// The volunteer's file or photos, or the node's public slice. Only the worker looks into it.
    source: Option<JsValue>,
    /// After training, the worker rests for this many times as long.
    pub rest: u8,
    mailbox: Mailbox<C>,
    visit: Option<Visit>,
    pipe: Option<Pipe>,
    downloading: bool,
}

impl<C: 'static> Host<C> {
    pub fn new(errand: Errand, mailbox: Mailbox<C>) -> Self {
        Self { errand, source: None, rest: 0, mailbox, visit: None, pipe: None, downloading: false }
    }

    /// Starts a machine, with a worker of its own. The one before must have ended: two would take turns to
    /// replace each other's connection.
    pub fn visit(&mut self) {
        let (inputs, inbox) = mpsc::unbounded();
        let (ledger, mut requests) = mpsc::unbounded();
        let answers = inputs.clone();
        spawn_local(async move {
            while let Some(request) = requests.next().await {
                send(&answers, Input::Ledger(ledger::answer(request).await));
            }
        });
        let Errand { origin, invite, identity, staying, .. } = &self.errand;
        // Without WebRTC, its shares go through the node as a native volunteer's do.
        let links = field(&js_sys::global(), "RTCPeerConnection").is_function();
        let machine = Volunteer::new(identity.clone(), invite, if links { Role::Tab } else { Role::Native });
        let machine = if *staying { machine.staying() } else { machine };
        let (identity, origin, node) = (identity.clone(), origin.clone(), invite.node);
        let tell = self.mailbox.tell.clone();
        spawn_local(async move {
            let outputs = |output| send(&tell, News::Heard(Heard::Output(output)));
            let ending = net::run_volunteer(&identity, &origin, node, machine, inbox, outputs).await;
            send(&tell, ending.map_or_else(News::Failed, |()| News::Heard(Heard::Ended)));
        });
        (self.visit, self.pipe) = (Some(Visit { inputs, ledger }), None);
    }

    /// Does the host's own chores until there is something for its owner. After an error nothing can go on.
    pub async fn next(&mut self) -> Result<Heard<C>, String> {
        loop {
            match self.mailbox.news.select_next_some().await {
                News::Heard(Heard::Output(Output::Work(job))) => self.work(&job)?,
                News::Heard(Heard::Output(Output::Ledger(request))) => {
                    self.visit.iter().for_each(|visit| send(&visit.ledger, request));
                }
                News::Heard(heard) => {
                    self.visit.take_if(|_| matches!(heard, Heard::Ended));
                    return Ok(heard);
                }
                News::Downloaded(slice) if self.downloading => self.supply(slice?.into()),
                News::Downloaded(_) => {}
                News::Failed(error) => return Err(error.to_string()),
            }
        }
    }

    pub fn remote(&self) -> Remote<C> {
        Remote(self.mailbox.tell.clone())
    }

    pub fn is_visiting(&self) -> bool {
        self.visit.is_some()
    }

    pub fn is_downloading(&self) -> bool {
        self.downloading
    }

    pub fn input(&self, input: Input) {
        if let Some(visit) = &self.visit {
            send(&visit.inputs, input);
        }
    }

    /// Has a file or photos read. The machine only passes a file on, so it is given an empty one, and the
    /// worker gets the real one.
    pub fn supply(&mut self, source: JsValue) {
        (self.source, self.downloading) = (Some(source), false);
        self.input(Input::Data(Bytes::new()));
    }

    /// Has this part of the node's public data fetched and read.
    pub fn supply_slice(&mut self, slice: u32) {
        self.downloading = true;
        let (origin, tell) = (self.errand.origin.clone(), self.mailbox.tell.clone());
        spawn_local(async move { send(&tell, News::Downloaded(download(&origin, slice).await)) });
    }

    pub fn work(&mut self, job: &Job) -> Result<(), String> {
        let Some(visit) = &self.visit else { return Ok(()) };
        let failed = |why| format!("No worker can run here: {why}.");
        let pipe = match &self.pipe {
            Some(pipe) => pipe,
            None => {
                let (inputs, tell) = (visit.inputs.clone(), self.mailbox.tell.clone());
                // A job's result goes straight to the visit that asked for it, so that no later one can get it.
                let hear = move |word| {
                    if let Word::Done(done) = &word {
                        send(&inputs, Input::Done(as_sentence(done.clone())));
                    }
                    send(&tell, News::Heard(Heard::Worker(word)));
                };
                self.pipe.insert(Pipe::open(&self.errand.worker, hear).map_err(failed)?)
            }
        };
        let source = self.source.as_ref().filter(|_| matches!(job, Job::Load { file: Some(_), .. }));
        let trains = matches!(job, Job::Train { .. } | Job::Resume { stop: false });
        pipe.send(job, source, trains.then_some(self.rest)).map_err(failed)
    }

    pub fn pipe(&self) -> Option<&Pipe> {
        self.pipe.as_ref()
    }

    /// Ends the worker, and with it the data, the update and the shares.
    pub fn end_worker(&mut self) {
        self.pipe = None;
    }

    /// Ends the machine, if it has not stopped by itself.
    pub fn hang_up(&self) {
        self.visit.iter().for_each(|visit| visit.inputs.close_channel());
    }
}

impl<C> Drop for Host<C> {
    fn drop(&mut self) {
        self.visit.iter().for_each(|visit| visit.inputs.close_channel());
    }
}

/// A receiver that has gone belongs to a visit that is over, and needs nothing more.
fn send<T>(channel: &UnboundedSender<T>, item: T) {
    let _ = channel.unbounded_send(item);
}

/// A reader's complaint is a clause, and a volunteer is shown sentences.
fn as_sentence(done: Done) -> Done {
    match done {
        Done::Loaded(Err(why)) => Done::Loaded(Err(format!("This file cannot be used: {why}."))),
        done => done,
    }
}

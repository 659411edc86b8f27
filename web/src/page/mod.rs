//! The volunteer's page: what its buttons do, and what it is shown, from one run to the next.

mod session;
mod view;

use bytes::Bytes;
use protocol::{
    Millis, Study,
    tasks::Reply,
    volunteer::{Consent, Input, Output, State, Status},
    worker::{Done, Job},
};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;

use self::view::{Page, Plot, Progress};
use crate::{
    browser::{explain, to_js, window},
    device,
    host::{Errand, Heard, Host, Remote},
    pipe::{CRASHED, Word},
    trial::Answer,
};

/// How long a model may train on this tab's data alone, to be set beside the shared one.
const COMPARISON_TIME: Millis = 10_000;

/// The volunteer in this tab.
#[wasm_bindgen]
pub struct Tab(Remote<Command>);

#[wasm_bindgen]
impl Tab {
    /// Reaches the node at `origin`, with the invite in the page's address. `worker` is the address of the
    /// worker's script.
    #[wasm_bindgen(constructor)]
    pub fn new(origin: String, worker: String, page: Page) -> Self {
        let (remote, mailbox) = Remote::new();
        spawn_local(async move {
            match errand(origin, worker).await {
                Ok(errand) => Desk::new(page, Host::new(errand, mailbox)).run().await,
                Err(why) => page.show_progress(&Progress::bare(&failure(why))),
            }
        });
        Self(remote)
    }

    /// Agrees to the study that is shown.
    pub fn join(&self) {
        self.0.send(Command::Join);
    }

    /// Leaves, and withdraws the agreement.
    pub fn leave(&self) {
        self.0.send(Command::Leave);
    }

    /// Sits out from the end of the present round, or comes back.
    pub fn pause(&self, paused: bool) {
        self.0.send(Command::Pause(paused));
    }

    /// Has the worker rest after training, for this many times as long as it trained.
    pub fn rest(&self, times: u8) {
        self.0.send(Command::Rest(times));
    }

    /// Trains on this file or these photos, unless the tab has already joined. If they are what it had joined
    /// with before a reload, `resume` joins again on the same terms.
    pub fn choose(&self, name: String, source: JsValue, resume: bool) {
        self.0.send(Command::Chosen { data: OwnData { name, source }, resume });
    }

    /// Tries the final model on a photo's file, or on pairs of a column's name and its cell.
    pub fn ask(&self, example: JsValue) {
        self.0.send(Command::Ask(example));
    }
}

async fn errand(origin: String, worker: String) -> Result<Errand, String> {
    let invite = window().location().hash().map_err(explain)?.trim_start_matches('#').parse()?;
    Ok(Errand { origin, invite, identity: session::identity().await?, worker, staying: true })
}

enum Command {
    Join,
    Leave,
    Pause(bool),
    Rest(u8),
    Chosen { data: OwnData, resume: bool },
    Ask(JsValue),
}

/// What the volunteer chose to train on.
struct OwnData {
    name: String,
    source: JsValue,
}

/// Stands between the page and its host.
struct Desk {
    page: Page,
    host: Host<Command>,
    /// The study on the page.
    study: Option<Study>,
    /// Whether that study needs code that the page does not have.
    foreign: bool,
    /// The study whose terms were agreed to, before a reload or since, until the volunteer leaves.
    agreed: Option<Study>,
    /// Whether Join was pressed after leaving, and the offer is yet to come again.
    rejoining: bool,
    own_data: Option<OwnData>,
    joined: bool,
    /// The finished run's model file.
    model: Option<Bytes>,
    status: Status,
    plot: Plot,
}

impl Desk {
    fn new(page: Page, host: Host<Command>) -> Self {
        let consent = session::consent().filter(|consent| consent.node == host.errand.invite.node);
        Self {
            page,
            host,
            study: None,
            foreign: false,
            agreed: consent.and_then(|Consent { study, .. }| Study::parse(&study).ok()),
            rejoining: false,
            own_data: None,
            joined: false,
            model: None,
            status: Status::default(),
            plot: Plot::default(),
        }
    }

    /// Runs until an error, after which only a reload helps.
    async fn run(mut self) {
        self.visit();
        while self.status.state != State::Error || self.model.is_some() {
            if let Err(why) = self.host.next().await.and_then(|heard| self.take(heard)) {
                self.update(failure(why));
            }
        }
    }

    fn visit(&mut self) {
        self.host.visit();
        self.update(Status { words: "Reaching the node…".to_owned(), ..Status::default() });
    }

    fn take(&mut self, heard: Heard<Command>) -> Result<(), String> {
        match heard {
            Heard::Command(command) => self.obey(command)?,
            Heard::Worker(word) => self.hear(word),
            Heard::Output(_) if self.status.state == State::Error => {}
            Heard::Output(output) => self.carry_out(output)?,
            Heard::Ended => self.update(self.status.clone()),
        }
        if !self.host.is_visiting() && self.status.state == State::Left && self.agreed.is_some() {
            self.rejoining = true;
            self.visit();
        }
        Ok(())
    }

    fn obey(&mut self, command: Command) -> Result<(), String> {
        match command {
            Command::Join => {
                self.agreed = self.study.clone();
                self.host.input(Input::Join);
            }
            Command::Leave => self.host.input(Input::Leave),
            Command::Pause(paused) => self.host.input(Input::Pause(paused)),
            Command::Rest(times) => self.host.rest = times,
            Command::Chosen { .. } if self.joined || self.foreign => {}
            Command::Chosen { data, resume } => {
                self.host.supply(data.source.clone());
                self.own_data = Some(data);
                // Choosing a file is not agreeing to train on it.
                if resume && self.agreed.is_some() {
                    self.host.input(Input::Join);
                } else {
                    self.forget_agreement();
                }
            }
            Command::Ask(example) => match self.host.pipe().zip(self.model.as_ref()) {
                Some((pipe, model)) => pipe.ask(model, &example)?,
                None => self.page.show_answer(to_js(&Answer::refusal(CRASHED))),
            },
        }
        Ok(())
    }

    fn hear(&mut self, word: Word) {
        match word {
            Word::Progress(share) => self.page.show_work(Some(share)),
            Word::Done(Done::Paused { share, .. }) => self.page.show_work(Some(share.into())),
            // Without a model, these two are of a run that has given way to the next.
            Word::Answer(answer) if self.model.is_some() => self.page.show_answer(answer),
            Word::Done(Done::Compared(it)) if self.model.is_some() => self.page.show_comparison(it),
            // The model can still be downloaded.
            Word::Done(Done::Broken(why)) if self.model.is_some() => {
                self.host.end_worker();
                self.page.show_comparison(None);
                self.page.show_answer(to_js(&Answer::refusal(why)));
            }
            Word::Answer(_) | Word::Done(_) => self.page.show_work(None),
        }
    }

    fn carry_out(&mut self, output: Output) -> Result<(), String> {
        match output {
            Output::Offer { study, slice } => self.offered(study, slice),
            // The terms changed while a Join was on its way to the machine.
            Output::Agreed(_) if self.agreed.is_none() => self.host.input(Input::Leave),
            Output::Agreed(consent) => {
                session::record_consent(Some(&consent));
                self.joined = true;
            }
            Output::Status(status) => self.update(status),
            Output::Model(model) => {
                self.page.show_model(model[..].into());
                self.model = Some(model.clone());
                self.host.work(&Job::Compare { model, time: COMPARISON_TIME })?;
            }
            Output::Scores(scores) => {
                self.plot.add(scores);
                self.page.show_plot(&self.plot);
            }
            Output::Call(call) => {
                self.host.input(Input::Reply { id: call.id, reply: Reply::not_implemented(&call) });
            }
            _ => {}
        }
        Ok(())
    }

    fn offered(&mut self, study: Study, slice: Option<u32>) {
        // Photos that were added class by class would take the names of other classes.
        self.own_data.take_if(|_| self.study.as_ref().is_some_and(|old| old.schema() != study.schema()));
        // A sum that is taken once may be dealt again in another run, which only a press of Join agrees to.
        let pressed = std::mem::take(&mut self.rejoining);
        let holds =
            |agreed: &Study| agreed.has_terms_of(&study) && (pressed || !study.graph().has_single_sum());
        if !self.agreed.as_ref().is_some_and(holds) {
            self.forget_agreement();
        }
        (self.foreign, self.joined, self.model) = (view::is_foreign(&study), false, None);
        self.plot = Plot::new(&study);
        self.page.show_study(&study, slice.is_some());
        self.page.show_plot(&self.plot);
        let reads = self.study.insert(study).local_schema().is_some();

        self.host.input(Input::Properties(device::properties()));
        match (&self.own_data, slice) {
            _ if self.foreign => return,
            _ if !reads => {}
            (Some(data), _) => self.host.supply(data.source.clone()),
            (None, Some(slice)) => self.host.supply_slice(slice),
            (None, None) => return,
        }
        if self.agreed.is_some() {
            self.host.input(Input::Join);
        }
    }

    fn forget_agreement(&mut self) {
        self.agreed = None;
        session::record_consent(None);
    }

    fn update(&mut self, status: Status) {
        let state = status.state;
        self.joined &= !matches!(state, State::Left | State::Error | State::Finished);
        // After an error, which may have been a breach, a reload must not join again unasked.
        if matches!(state, State::Left | State::Error) && state != self.status.state {
            self.forget_agreement();
            self.host.hang_up();
        }
        if self.model.is_none() && (matches!(state, State::Left | State::Error) || !self.host.is_visiting()) {
            self.host.end_worker();
        }
        self.status = status.clone();

        let shown = match (state, &self.study) {
            (State::NeedsData | State::Ready, Some(study)) if self.foreign => view::foreign_status(study),
            (State::NeedsData, _) if self.host.is_downloading() => {
                Status { state: State::Loading, words: "Fetching this tab's data…".to_owned(), ..status }
            }
            _ => status,
        };
        self.page.show_progress(&Progress {
            status: &shown,
            key: &self.host.errand.identity.key().short(),
            joined: self.joined,
            staying: state == State::Finished && self.agreed.is_some() && self.host.is_visiting(),
            file: self.own_data.as_ref().map(|data| data.name.as_str()),
        });
    }
}

fn failure(why: String) -> Status {
    Status { state: State::Error, words: "Stopped.".to_owned(), problem: Some(why), ..Status::default() }
}

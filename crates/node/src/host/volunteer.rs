//! Runs a native volunteer or a helper: the machine on the network, and its chores in order on a thread.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    thread,
    time::Instant,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use data::Labels;
use futures::{StreamExt, channel::mpsc};
use protocol::{
    Digest, Identity, Millis, Study,
    tasks::{Call, Instruction, Reply},
    value::{Config, Scalar},
    volunteer::{Balance, Input, LedgerRequest, Output, Role, State, Status, Volunteer},
    worker::{Comparison, Done, Job, Worker},
};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use tokio::task::JoinHandle;

use crate::{link::Link, state::Home};

/// What a volunteer's owner hears of.
pub enum News {
    /// The study of the node's present run, and the slice of its public data to use.
    Offer(Study, Option<u32>),
    Status(Box<Status>),
    /// The final model as a safetensors file, and how it compares with one trained here alone.
    Model(Bytes, Option<Comparison>),
    Submission(Submission),
}

/// What the owner of a volunteer that submits vectors hears of them.
pub enum Submission {
    /// A round wants a vector, by [`Input::Reply`].
    Wanted(Box<Call>),
    /// The call was over before its reply came, so nothing of that was dealt.
    Lapsed {
        id: u32,
    },
    Settled {
        id: u32,
        counted: bool,
    },
}

/// How long to train a model on the volunteer's data alone, to set beside the shared one.
const COMPARISON_TIME: Millis = 10_000;

/// A volunteer's own data, and the folder for its consent and its ledger.
pub struct Own {
    /// A file or a folder. It is read in place of whatever [`Input::Data`] holds.
    pub data: Option<PathBuf>,
    pub home: Home,
    /// Whether it takes the node's later runs.
    pub stays: bool,
    /// Whether its owner answers calls for a vector.
    pub submits: bool,
}

/// A running volunteer. Dropping it disconnects it.
pub struct Host {
    inputs: mpsc::UnboundedSender<Input>,
    news: mpsc::UnboundedReceiver<News>,
    network: JoinHandle<Result<(), net::Error>>,
    failure: Option<String>,
}

impl Host {
    /// Starts a volunteer. One with nothing of its `own` stores nothing, which suits only public data or none,
    /// and takes every run.
    pub fn start(
        link: Link,
        identity: Identity,
        role: Role,
        worker: Worker,
        own: Option<Own>,
    ) -> Result<Self> {
        let (inputs, received) = mpsc::unbounded();
        let (tell, news) = mpsc::unbounded();
        let (assign, assigned) = std::sync::mpsc::channel();
        let (stays, submits) = own.as_ref().map_or((true, false), |own| (own.stays, own.submits));
        let mut chores =
            Chores { worker, own, tell: tell.clone(), unstored: HashMap::new(), started: Instant::now() };
        let answers = inputs.clone();
        let work = move || {
            let answered = assigned.into_iter().filter_map(|chore| chores.answer(chore));
            answered.for_each(|input| drop(answers.unbounded_send(input)));
        };
        thread::Builder::new().name("worker".into()).spawn(work).context("cannot start a thread")?;

        let answers = inputs.clone();
        let answer = move |input| drop(answers.unbounded_send(input));
        let tell = move |news| drop(tell.unbounded_send(news));
        let properties = properties();
        let outputs = move |output| match output {
            Output::Offer { study, slice } => {
                answer(Input::Properties(properties.clone()));
                tell(News::Offer(study, slice));
            }
            Output::Status(status) => tell(News::Status(Box::new(status))),
            Output::Call(call) if submits && call.instruction == Instruction::Submit => {
                tell(News::Submission(Submission::Wanted(Box::new(call))));
            }
            Output::Call(call) => answer(Input::Reply { id: call.id, reply: Reply::not_implemented(&call) }),
            Output::Lapsed { id } => tell(News::Submission(Submission::Lapsed { id })),
            Output::Settled { id, counted } => tell(News::Submission(Submission::Settled { id, counted })),
            Output::Scores(_) => {}
            chore => drop(assign.send(chore)),
        };
        let network = tokio::spawn(async move {
            let machine = Volunteer::new(identity.clone(), &link.invite, role);
            let machine = if stays { machine.staying() } else { machine };
            net::run_volunteer(&identity, &link.origin, link.invite.node, machine, received, outputs).await
        });
        Ok(Self { inputs, news, network, failure: None })
    }

    /// A volunteer that has stopped takes no notice.
    pub fn tell(&self, input: Input) {
        let _ = self.inputs.unbounded_send(input);
    }

    /// The next news. After the last comes none if the volunteer finished or left, and an error if it failed
    /// or was sent away.
    pub async fn next(&mut self) -> Result<Option<News>> {
        let news = self.news.next().await;
        match &news {
            Some(News::Status(status)) if matches!(status.state, State::Error | State::Left) => {
                self.failure = status.problem.clone();
                // Whatever the worker is still doing is of no use now.
                self.news.close();
            }
            Some(_) => {}
            None => {
                (&mut self.network).await??;
                self.failure.take().map_or(Ok(()), |why| Err(anyhow::Error::msg(why)))?;
            }
        }
        Ok(news)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.inputs.close_channel();
    }
}

/// What a study may select on. Memory is in GB, to the nearest power of two, as browsers give it.
fn properties() -> Config {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let gigabytes = System::new_with_specifics(ram).map(|it| it.total_memory() as f64 / f64::from(1 << 30));
    let memory = gigabytes.map(|exact| ("memory".into(), Scalar::Float(exact.log2().round().exp2())));
    [("cores".into(), Scalar::Int(cores as i64))].into_iter().chain(memory).collect()
}

struct Chores {
    worker: Worker,
    own: Option<Own>,
    tell: mpsc::UnboundedSender<News>,
    /// The ledger of a volunteer without a home.
    unstored: HashMap<Digest, Vec<u8>>,
    started: Instant,
}

impl Chores {
    fn answer(&mut self, chore: Output) -> Option<Input> {
        let broken = |why: String| Input::Done(Done::Broken(why));
        match chore {
            Output::Work(job) => Some(Input::Done(self.work(job))),
            Output::Model(model) => {
                self.own.as_ref()?;
                let compared = self.work(Job::Compare { model: model.clone(), time: COMPARISON_TIME });
                let comparison = if let Done::Compared(comparison) = compared { comparison } else { None };
                drop(self.tell.unbounded_send(News::Model(model, comparison)));
                None
            }
            Output::Ledger(request) => {
                Some(Input::Ledger(self.account(request).map_err(|why| format!("{why:#}"))))
            }
            Output::Agreed(consent) => {
                self.own.as_ref()?.home.record(&consent).err().map(|why| broken(format!("{why:#}")))
            }
            _ => None,
        }
    }

    fn work(&mut self, job: Job) -> Done {
        let work = || match (job, self.own.as_ref().and_then(|own| own.data.as_ref())) {
            (Job::Load { study, file: Some(_) }, Some(path)) => self
                .worker
                .load(&study, |schema, progress| schema.load_path(path, Labels::Required, progress)),
            (job, _) => self.worker.run(job, &mut || self.started.elapsed().as_millis() as Millis),
        };
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Done::Broken("its worker crashed".to_owned()))
    }

    fn account(&mut self, request: LedgerRequest) -> Result<Balance> {
        if let Some(Own { home, .. }) = &self.own {
            return home.account(request);
        }
        let (balance, changed) = request.apply(self.unstored.get(&request.account).map(Vec::as_slice))?;
        self.unstored.extend(changed.map(|bytes| (request.account, bytes)));
        Ok(balance)
    }
}

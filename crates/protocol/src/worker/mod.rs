//! A volunteer's heavy work: reading data, training and cryptography.
//!
//! The data, the update and the opened shares live here and nowhere else. Only sealed or summed bytes go
//! back to the state machine, so nothing that the network side holds can give them away.

mod calls;
mod controls;
mod dispatch;
mod summary;
pub(crate) mod training;
mod update;
mod vault;

use bytes::Bytes;
use data::{Dataset, Labels, Reading, Schema};
use secagg::{Deal, Encoded, Scheme};
use serde::{Deserialize, Serialize};

use self::{
    calls::Asked,
    controls::Controls,
    training::{Site, Watch},
    update::Update,
    vault::Vault,
};
use crate::{
    Digest, Millis, Model, Secrets, Study, examples,
    identity::Statement,
    manifest::{Manifest, Score},
    plan::{DealHeader, Plan},
    seal::{OpeningKey, SealKey},
    statistics::Statistics,
    tasks::{Call, Code, Reply, Tasks},
};

/// Work for a [`Worker`], which must do its jobs one at a time, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Job {
    /// Takes the study's text, and the volunteer's file. A helper has none, and nor has a caller.
    Load { study: String, file: Option<Bytes> },
    /// Forgets the last round, does the manifest's task with the inputs in `chunks`, and makes a new key.
    Train { manifest: Box<Manifest>, chunks: Vec<Bytes> },
    /// From the host, at any time: sets the model of this safetensors file beside one that is trained here
    /// alone for at most `time`.
    Compare { model: Bytes, time: Millis },
    /// Enters the cohort of this plan.
    Enter { plan: Box<Plan>, holder: Option<usize> },
    /// Proves, masks, shares and seals the update, and forgets it.
    Deal { dealer: usize },
    /// Opens a share, and keeps it if it is the first to match that dealer's header.
    Open { header: DealHeader, sealed: Bytes },
    /// Runs the proof's query on these dealers' shares.
    Query { dealers: Vec<u16>, key: Digest },
    /// Adds up these dealers' shares, once, and hands the sum over if `fetch` is set.
    Sum { dealers: Vec<u16>, fetch: bool },
    /// Multiplies the sum by a challenge.
    Products { challenge: Digest },
    /// Does the manifest's task on one scattered part, whose inputs are in `values`.
    Part { manifest: Box<Manifest>, chunks: Vec<Bytes>, part: u32, values: Bytes },
    /// Carries on from a [`Done::Call`] with its reply.
    Answer { inputs: Digest, reply: Box<Reply> },
    /// For a helper, which deals nothing: makes a new key for the manifest with this hash.
    Hold { inputs: Digest },
    /// Notes, for the strategy, that what was dealt in this plan was counted.
    Counted { plan: Digest },
    /// Carries on from a [`Done::Paused`], or ends the training with the steps that it has done.
    Resume { stop: bool },
    /// Ends it there too, because the others have done all of theirs.
    Abridge,
}

/// What a job gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Done {
    /// What the file holds, or why it cannot be read. This is for the volunteer's eyes only.
    Loaded(Result<DataSummary, String>),
    /// Training is over. A `problem`, and any new `oddities` of the data, are for the volunteer's eyes only.
    Trained { inputs: Digest, seal_key: SealKey, problem: Option<String>, oddities: Option<Vec<String>> },
    /// For the host: the comparison, unless no rows are held out.
    Compared(Option<Comparison>),
    /// A step of the plan with this hash.
    Cohort { plan: Digest, result: CohortResult },
    /// The job gave nothing to pass on.
    Nothing,
    /// The worker cannot go on.
    Broken(String),
    /// The task's body is the host's own code. The job goes on with [`Job::Answer`].
    Call { inputs: Digest, call: Box<Call> },
    /// The outputs for a part, or a code for the node and words for the volunteer.
    Part { inputs: Digest, part: u32, outputs: Result<Bytes, (Code, String)> },
    /// A slice of training is over, with this share of it done. It goes on with [`Job::Resume`].
    Paused { inputs: Digest, share: f32 },
}

/// What a job of a cohort gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum CohortResult {
    /// The header, and each holder's sealed share. A holder with an unusable key gets none.
    Dealt { header: DealHeader, sealed: Vec<Option<Bytes>> },
    /// A share was tried. `kept` is the hash of its header if it was kept.
    Opened { dealer: u16, kept: Option<Digest> },
    /// One row of answers for each of these dealers.
    Answers { dealers: Vec<u16>, answers: Bytes },
    /// The sum, in elements of `element_bytes` each.
    Sum { sum: Bytes, element_bytes: usize },
    /// The products for this challenge.
    Products { challenge: Digest, products: Bytes },
}

/// What a volunteer's file holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataSummary {
    /// The examples to train on.
    pub training: usize,
    /// The examples kept for evaluation.
    pub held_out: usize,
    /// Each class's name, and its count of examples.
    pub classes: Vec<(String, usize)>,
    /// The first rows as they were read, and every problem.
    pub reading: Reading,
    /// Tells this data set from others in the device's own ledger.
    pub fingerprint: Digest,
}

/// The shared model beside one trained on this volunteer's data alone, both on its held-out rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The shared model's score.
    pub shared: Score,
    /// The other's, with the rounds that it had time for.
    pub alone: Score,
}

/// Turns a dealer's key, encoded update and scalars into a deal.
pub type Dealing =
    dyn FnMut(&Scheme, &Digest, Encoded, Vec<u32>, &mut Secrets) -> Result<Deal, secagg::Error> + Send;

/// Does a volunteer's jobs.
pub struct Worker {
    secrets: Secrets,
    dealing: Box<Dealing>,
    progress: Box<dyn FnMut(f32) + Send>,
    study: Option<Study>,
    /// The statistics that the data was last held against.
    checked: Option<Statistics>,
    tasks: Tasks,
    threads: usize,
    rows: Option<Dataset>,
    /// There is one if the study trains a model on those rows.
    site: Option<Site>,
    controls: Controls,
    asked: Option<Asked>,
    update: Option<Update>,
    key: Option<OpeningKey>,
    vault: Option<Vault>,
}

impl Worker {
    /// A worker with no data yet.
    pub fn new(secrets: Secrets) -> Self {
        let dealing: Box<Dealing> = Box::new(|scheme, dealer, encoded, scalars, secrets| {
            scheme.deal(dealer, &encoded, &scalars, secrets)
        });
        Self {
            secrets,
            dealing,
            progress: Box::new(|_| ()),
            checked: None,
            study: None,
            tasks: Tasks::default(),
            threads: 1,
            rows: None,
            site: None,
            controls: Controls::default(),
            asked: None,
            update: None,
            key: None,
            vault: None,
        }
    }

    /// Deals in another way, to play a hostile volunteer or to watch an honest one.
    #[cfg(feature = "simulator")]
    pub fn dealing_with(self, dealing: Box<Dealing>) -> Self {
        Self { dealing, ..self }
    }

    /// Runs these tasks too, beside the built-in ones.
    pub fn with_tasks(self, tasks: Tasks) -> Self {
        Self { tasks, ..self }
    }

    /// Trains on up to this many threads, rather than one.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Calls `progress` often during a long job, with the share that is done.
    pub fn telling(self, progress: impl FnMut(f32) + Send + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Does one job. The clock tells training when its time is up.
    pub fn run(&mut self, job: Job, clock: &mut dyn FnMut() -> Millis) -> Done {
        let misfit = || Done::Broken("the node sent inputs that do not fit the study".to_owned());
        let result = match job {
            Job::Load { study, file: Some(file) } => {
                return self.load(&study, |schema, progress| schema.load(&file, Labels::Required, progress));
            }
            Job::Load { study, file: None } => {
                (self.study, self.rows, self.site) = (Study::parse(&study).ok(), None, None);
                return Done::Loaded(Ok(DataSummary::default()));
            }
            Job::Train { manifest, chunks } => {
                return self.start(*manifest, &chunks, None, clock).unwrap_or_else(misfit);
            }
            Job::Part { manifest, chunks, part, values } => {
                return self.start(*manifest, &chunks, Some((part, values)), clock).unwrap_or_else(misfit);
            }
            Job::Answer { inputs, reply } => {
                let asked = self.asked.take().filter(|asked| asked.manifest.digest() == inputs);
                return asked.and_then(|asked| self.finish(asked, *reply)).unwrap_or_else(misfit);
            }
            Job::Hold { inputs } => {
                self.vault = None;
                return self.trained(inputs, None, None);
            }
            Job::Resume { stop } => return self.resume(stop, clock).unwrap_or(Done::Nothing),
            Job::Abridge => {
                self.site.iter_mut().for_each(Site::fall_behind);
                return self.resume(true, clock).unwrap_or(Done::Nothing);
            }
            Job::Counted { plan } => {
                self.controls.counted(plan);
                Ok(None)
            }
            Job::Compare { model, time } => {
                let watch = Watch { clock, progress: &mut self.progress };
                let both = self.site.as_mut().zip(Model::from_safetensors(&model).ok());
                return Done::Compared(
                    both.and_then(|(site, model)| site.compare(&model, time, watch, &mut self.secrets)),
                );
            }
            Job::Enter { plan, holder } => self.enter(*plan, holder).map(|()| None),
            Job::Deal { dealer } => self.deal(dealer),
            Job::Open { header, sealed } => Ok(self.vault.as_mut().map(|vault| vault.open(&header, sealed))),
            Job::Query { dealers, key } => Ok(self.vault.as_ref().map(|vault| vault.query(dealers, &key))),
            Job::Sum { dealers, fetch } => {
                Ok(self.vault.as_mut().map(|vault| vault.sum(&dealers, &mut self.secrets)).filter(|_| fetch))
            }
            Job::Products { challenge } => {
                Ok(self.vault.as_ref().and_then(|vault| vault.products(challenge)))
            }
        };
        match (result, &self.vault) {
            (Ok(Some(result)), Some(vault)) => Done::Cohort { plan: vault.hash, result },
            (Ok(_), _) => Done::Nothing,
            (Err(error), _) => Done::Broken(error.to_string()),
        }
    }

    /// Does a [`Job::Load`] with rows that the host reads itself, such as a folder of photos.
    pub fn load(
        &mut self,
        study: &str,
        read: impl FnOnce(&Schema, &mut dyn FnMut(f32)) -> Result<(Dataset, Reading), data::Error>,
    ) -> Done {
        (self.rows, self.site, self.checked, self.controls) = Default::default();
        Done::Loaded(Study::parse(study).map_err(|error| error.to_string()).and_then(|study| {
            let schema = study
                .schema()
                .ok_or("this study takes no file, because its volunteers' own code gives the numbers")?;
            let (data, reading) = read(schema, &mut self.progress).map_err(|error| error.to_string())?;
            examples::check_local(&study, &data)?;
            self.site = Site::new(&study, &data, self.threads);
            let summary = summary::of(&data, self.site.as_ref().map_or(0, Site::held_out), reading);
            (self.study, self.rows) = (Some(study), Some(data));
            Ok(summary)
        }))
    }

    fn trained(&mut self, inputs: Digest, problem: Option<String>, oddities: Option<Vec<String>>) -> Done {
        let (key, seal_key) = OpeningKey::generate(&mut self.secrets);
        self.key = Some(key);
        Done::Trained { inputs, seal_key, problem, oddities }
    }

    fn enter(&mut self, plan: Plan, holder: Option<usize>) -> Result<(), secagg::Error> {
        if let (Some(study), Some(key)) = (&self.study, self.key.take()) {
            self.vault = Some(Vault::new(study, plan, holder, key)?);
        }
        Ok(())
    }

    fn deal(&mut self, dealer: usize) -> Result<Option<CohortResult>, secagg::Error> {
        // Taking the update is what makes sure that a value is dealt once.
        let (Some(update), Some(vault)) = (self.update.take(), &mut self.vault) else { return Ok(None) };
        let weight = update.weight();
        let (encoded, scalars) = update.encode(&vault.scheme)?;
        self.controls.deal(vault.hash, &encoded, vault.scheme.unit(), weight);
        let key = vault.plan.roster[dealer].peer();
        let deal = (self.dealing)(&vault.scheme, &key.0, encoded, scalars, &mut self.secrets)?;
        Ok(vault.seal(dealer, deal, &mut self.secrets))
    }
}

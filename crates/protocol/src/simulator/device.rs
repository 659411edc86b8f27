//! A volunteer's host: its machine, its worker and its ledger.

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
};

use bytes::Bytes;
use data::{Dataset, Reading};
use rand::RngExt;

use super::{Attack, Due, Moment, Plain, Seen, Simulation, cost, mischief};
use crate::{
    Digest, Event, Identity, Invite, Machine, Millis, PeerKey,
    tasks::{Call, Reply},
    value::Config,
    volunteer::{Input, Output, Role, Status, Volunteer},
    worker::{CohortResult, Dealing, Done, Job, Worker},
};

/// Below this many parameters a job is shorter than starting a thread.
const PARALLEL_FROM: usize = 5000;

/// A volunteer's own code: its reply to a call and how long that takes, unless it never answers.
pub type Caller = dyn Fn(&Call) -> Option<(Reply, Millis)>;

/// A volunteer to simulate.
#[derive(Clone)]
pub struct Recruit {
    /// What kind of peer it is.
    pub role: Role,
    /// Its data file.
    pub file: Bytes,
    /// Rows that are already read, in place of the file.
    pub rows: Option<Dataset>,
    /// What it does wrong.
    pub attack: Option<Attack>,
    /// Makes a way to deal that no attack covers.
    pub dealing: Option<Rc<dyn Fn() -> Box<Dealing>>>,
    /// Its invite, if not the open one.
    pub invite: Option<Invite>,
    /// How much slower than the quickest its device is. The seed decides if this is left out.
    pub slowness: Option<f64>,
    /// Its own code.
    pub caller: Option<Rc<Caller>>,
    /// What it says of its device.
    pub properties: Config,
    /// Whether it stays for later runs. It then agrees only to the first.
    pub stays: bool,
}

impl Recruit {
    /// An honest tab.
    pub fn tab(file: impl Into<Bytes>) -> Self {
        let file = file.into();
        let (rows, attack, dealing, invite, slowness, caller, properties, stays) = Default::default();
        Self { role: Role::Tab, file, rows, attack, dealing, invite, slowness, caller, properties, stays }
    }
}

/// What outlives a reload.
pub struct Device {
    identity: Identity,
    recruit: Recruit,
    slowness: f64,
    steps_left: usize,
    ledger: BTreeMap<Digest, Vec<u8>>,
    pub status: Status,
    pub running: Option<Running>,
    /// Counts the times that it has been switched off, so that what was due before is not done after.
    pub life: u32,
    /// When it drops out of this round, and whether it has.
    pub leaves_at: Option<Moment>,
    pub away: bool,
}

pub struct Running {
    machine: Volunteer,
    pub alarm: Option<Millis>,
    bench: Bench,
}

/// A worker with its queue. The first job may be run at any time before it is due, on any thread.
struct Bench {
    worker: Worker,
    rows: Option<Dataset>,
    step: f64,
    jobs: VecDeque<Job>,
    done: Option<Done>,
    dealt: Arc<Mutex<Option<Plain>>>,
}

impl Bench {
    fn work(&mut self) {
        if self.done.is_some() {
            return;
        }
        let mut elapsed = 0.0;
        let mut clock = || {
            elapsed += self.step;
            elapsed as Millis
        };
        self.done = self.jobs.pop_front().map(|job| match (job, &self.rows) {
            (Job::Load { study, .. }, Some(rows)) => {
                self.worker.load(&study, |_, _| Ok((rows.clone(), Reading::default())))
            }
            (job, _) => self.worker.run(job, &mut clock),
        });
    }
}

/// The recruit's way to deal, which also notes what went in.
fn noting(recruit: &Recruit, dealt: Arc<Mutex<Option<Plain>>>) -> Box<Dealing> {
    let (attack, mut own) = (recruit.attack, recruit.dealing.as_ref().map(|make| make()));
    Box::new(move |scheme, dealer, mut encoded, mut scalars, secrets| {
        attack.map_or(Ok(()), |attack| attack.distort(scheme, &mut encoded, &mut scalars, secrets))?;
        let plain = Plain { values: encoded.values.clone(), scalars: scalars.clone() };
        *dealt.lock().unwrap_or_else(PoisonError::into_inner) = Some(plain);
        match (&mut own, attack) {
            (Some(own), _) => own(scheme, dealer, encoded, scalars, secrets),
            (None, Some(attack)) => attack.deal(scheme, dealer, &encoded, &scalars, secrets),
            (None, None) => scheme.deal(dealer, &encoded, &scalars, secrets),
        }
    })
}

impl Simulation {
    /// A volunteer opens its link now, and joins as soon as it can.
    pub fn add(&mut self, recruit: Recruit) -> PeerKey {
        let identity = Identity::generate(&mut self.secrets);
        self.add_as(identity, recruit)
    }

    pub(super) fn add_as(&mut self, identity: Identity, recruit: Recruit) -> PeerKey {
        let peer = identity.key();
        if let Some(attack) = recruit.attack {
            let (study, secrets) = (self.study.clone(), self.secrets.split());
            self.mischief.extend(mischief::tap(attack, identity.clone(), self.node_key, study, secrets));
        }
        let device = Device {
            identity,
            slowness: recruit.slowness.unwrap_or_else(|| self.chance.random_range(cost::SLOWNESS)),
            recruit,
            steps_left: 0,
            ledger: BTreeMap::new(),
            status: Status::default(),
            running: None,
            life: 0,
            leaves_at: None,
            away: false,
        };
        self.devices.insert(peer, device);
        self.switch_on(peer);
        peer
    }

    /// A volunteer's secret key.
    pub fn identity(&self, peer: PeerKey) -> &Identity {
        &self.devices[&peer].identity
    }

    pub(super) fn is_running(&self, peer: PeerKey) -> bool {
        self.devices.get(&peer).is_some_and(|device| device.running.is_some())
    }

    pub(super) fn switch_on(&mut self, peer: PeerKey) {
        let Some(device) = self.devices.get_mut(&peer) else { return };
        let (recruit, dealt) = (&device.recruit, Arc::default());
        let invite = recruit.invite.as_ref().unwrap_or(&self.invite);
        let machine = Volunteer::new(device.identity.clone(), invite, recruit.role);
        let machine = if recruit.stays { machine.staying() } else { machine };
        let worker = Worker::new(self.secrets.split())
            .with_tasks(self.setup.tasks.clone())
            .dealing_with(noting(recruit, Arc::clone(&dealt)));
        let step = cost::step(&self.study, device.slowness);
        let bench =
            Bench { worker, rows: recruit.rows.clone(), step, jobs: VecDeque::new(), done: None, dealt };
        device.status.run = 0;
        (device.running, device.away) = (Some(Running { machine, alarm: None, bench }), false);
        if let (Role::Helper, Some(invites)) = (recruit.role, self.helper_invites.clone()) {
            self.input(peer, Input::Invites(invites));
        }
        self.dial((peer, self.node_key), 0);
    }

    pub(super) fn switch_off(&mut self, peer: PeerKey, silently: bool) {
        if let Some(device) = self.devices.get_mut(&peer) {
            (device.running, device.leaves_at) = (None, None);
            device.life += 1;
            self.unplug(peer, silently);
        }
    }

    /// Brings back those who dropped out of the last round, and picks those who drop out of this one.
    pub(super) fn plan_dropouts(&mut self) {
        for peer in self.devices.keys().copied().collect::<Vec<_>>() {
            self.bring_back(peer);
            let leaves = self.chance.random_bool(self.setup.dropout) && Some(peer) != self.study.helper();
            // In helper mode a volunteer's part ends with its deal.
            let last = if self.study.helper().is_some() { Moment::Dealt } else { Moment::Products };
            let moment = leaves.then(|| Moment::ALL[self.chance.random_range(0..=last as usize)]);
            self.devices.entry(peer).and_modify(|device| device.leaves_at = moment);
        }
    }

    pub(super) fn bring_back(&mut self, peer: PeerKey) {
        if self.devices[&peer].away {
            self.switch_on(peer);
        }
    }

    pub(super) fn input(&mut self, peer: PeerKey, input: Input) {
        self.schedule(0, Due::Input(peer, self.devices[&peer].life, input));
    }

    pub(super) fn handle_at_volunteer(&mut self, peer: PeerKey, event: Event<Input>) {
        let Some(Device { running: Some(running), life, .. }) = self.devices.get_mut(&peer) else { return };
        let (life, effects) = (*life, running.machine.handle(self.now, event));
        let (wake_at, alarm) = (running.machine.wake_at(), running.alarm);
        running.alarm = wake_at;
        self.set_alarm(peer, alarm, wake_at);
        for effect in effects {
            if self.devices[&peer].life != life {
                return;
            }
            if let Some(output) = self.carry_out(peer, effect) {
                self.serve_volunteer(peer, output);
            }
        }
    }

    fn serve_volunteer(&mut self, peer: PeerKey, output: Output) {
        if let Output::Work(job) = &output {
            self.show(Seen::Job { peer, job });
        }
        let Some(device) = self.devices.get_mut(&peer) else { return };
        match output {
            Output::Offer { .. } if device.recruit.role != Role::Helper => {
                let Recruit { file, properties, stays, .. } = device.recruit.clone();
                let agrees = !stays || device.status.run == 0;
                let inputs = [Input::Properties(properties), Input::Data(file)];
                inputs
                    .into_iter()
                    .chain(agrees.then_some(Input::Join))
                    .for_each(|input| self.input(peer, input));
            }
            Output::Call(call) => {
                let (life, caller) = (device.life, device.recruit.caller.as_ref());
                let answer =
                    caller.map_or_else(|| Some((Reply::not_implemented(&call), 0)), |caller| caller(&call));
                if let Some((reply, time)) = answer {
                    self.schedule(time, Due::Input(peer, life, Input::Reply { id: call.id, reply }));
                }
            }
            Output::Settled { id, counted } => self.show(Seen::Settled { peer, id, counted: Some(counted) }),
            Output::Lapsed { id } => self.show(Seen::Settled { peer, id, counted: None }),
            Output::Work(job) => {
                let Some(Running { bench, .. }) = &mut device.running else { return };
                bench.jobs.push_back(job);
                if bench.jobs.len() == 1 && bench.done.is_none() {
                    self.start_job(peer);
                }
            }
            Output::Ledger(request) => {
                let stored = device.ledger.get(&request.account).map(Vec::as_slice);
                let answer = request.apply(stored).map_err(|error| error.to_string());
                let answer = answer.map(|(balance, changed)| {
                    device.ledger.extend(changed.map(|account| (request.account, account)));
                    balance
                });
                let life = device.life;
                self.schedule(cost::DISK, Due::Input(peer, life, Input::Ledger(answer)));
            }
            Output::Status(status) => device.status = status,
            Output::Offer { .. } | Output::Agreed(_) | Output::Scores(_) | Output::Model(_) => {}
        }
    }

    fn start_job(&mut self, peer: PeerKey) {
        let Some(device) = self.devices.get_mut(&peer) else { return };
        let Some(job) = device.running.as_ref().and_then(|running| running.bench.jobs.front()) else {
            return;
        };
        let examples = device.status.data.as_ref().map_or(0, |data| data.training);
        let time = cost::volunteer_job(&self.study, job, examples, device.slowness, &mut device.steps_left);
        let life = device.life;
        self.schedule(time, Due::Worked(peer, life));
    }

    pub(super) fn finish_job(&mut self, peer: PeerKey) {
        let pending = |running: &Running| running.bench.done.is_none();
        let large = self.study.length() >= PARALLEL_FROM;
        if large && self.devices[&peer].running.as_ref().is_some_and(pending) {
            self.work_ahead();
        }
        let Some(Device { running: Some(Running { bench, .. }), .. }) = self.devices.get_mut(&peer) else {
            return;
        };
        bench.work();
        let Some(done) = bench.done.take() else { return };
        let plain = bench.dealt.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let (Done::Cohort { plan, result: CohortResult::Dealt { .. } }, Some(plain)) = (&done, &plain) {
            self.show(Seen::Dealt { peer, plan: *plan, plain });
        }
        self.start_job(peer);
        self.handle_at_volunteer(peer, Event::Host(Input::Done(done)));
    }

    /// Runs every job that is under way, on all cores. Workers share nothing, so the order does not show.
    fn work_ahead(&mut self) {
        let running = self.devices.values_mut().filter_map(|device| device.running.as_mut());
        let busy = |bench: &&mut Bench| bench.done.is_none() && !bench.jobs.is_empty();
        let benches: Vec<_> = running.map(|running| &mut running.bench).filter(busy).collect();
        let threads = self.threads.min(benches.len());
        let queue = Mutex::new(benches);
        let work = || {
            std::iter::from_fn(|| queue.lock().unwrap_or_else(PoisonError::into_inner).pop())
                .for_each(Bench::work);
        };
        std::thread::scope(|scope| {
            (1..threads).for_each(|_| drop(scope.spawn(work)));
            work();
        });
    }
}

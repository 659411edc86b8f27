//! The shipped node, volunteers and workers on a virtual network, in one process.
//!
//! Everything follows from one seed: keys, masks, the order of messages and the time that each job takes. A
//! [`Tap`] can watch or change any message, and an [`Order`] closes tabs, cuts links or restarts the node.

mod attack;
pub mod baselines;
mod calendar;
mod cost;
mod device;
mod mischief;
mod network;
mod organiser;
mod tap;

use std::{collections::BTreeMap, num::NonZero, ops::RangeInclusive};

use data::Dataset;
use rand::{SeedableRng, rngs::ChaCha8Rng};

pub use self::{
    attack::{Attack, Moment},
    cost::USUAL_SLOWNESS,
    device::{Caller, Recruit},
    tap::{Control, Order, Packet, Plain, Seen, Tap},
};
use self::{calendar::Due, device::Device, network::Network};
use crate::{
    Bundle, Event, Identity, Invite, Millis, PeerKey, Secrets, Study,
    manifest::Ending,
    node::{self, Admission, Checkpoint, Node, Report, Station, Waiting},
    study::StudyError,
    tasks::Tasks,
    volunteer::{self, Role, Status},
};

/// Longer than any attempt at a round takes, apart from a training deadline that the study sets.
const PATIENCE: Millis = 3 * 3_600_000;
/// The failed attempts in a row after which a run is given up.
const ATTEMPT_LIMIT: u32 = 50;

/// The world that a study is simulated in.
#[derive(Clone)]
pub struct Setup {
    /// Decides everything that is random.
    pub seed: u64,
    /// The run's number.
    pub run: u32,
    /// How the node holds the run.
    pub options: node::Options,
    /// The organiser's test file.
    pub test: Option<Dataset>,
    /// The chance, from 0 to 1, that a volunteer leaves during a round. It is back for the next.
    pub dropout: f64,
    /// The chance that two tabs cannot make a direct link.
    pub link_failure: f64,
    /// The chance that gossip misses a peer.
    pub gossip_loss: f64,
    /// The time that a message takes, apart from its size. A wide range reorders messages.
    pub latency: RangeInclusive<Millis>,
    /// The bytes that a connection carries in a millisecond.
    pub bandwidth: usize,
    /// The tasks that the node and every volunteer have, beside the built-in ones.
    pub tasks: Tasks,
}

impl Setup {
    /// A good network, on which the run starts once this many volunteers have joined.
    pub fn new(seed: u64, volunteers: usize) -> Self {
        let options = node::Options { start_at: Some(volunteers), ..Default::default() };
        let (dropout, link_failure, gossip_loss) = Default::default();
        Self {
            seed,
            run: 1,
            options,
            test: None,
            dropout,
            link_failure,
            gossip_loss,
            latency: 10..=60,
            bandwidth: 2500,
            tasks: Tasks::default(),
        }
    }
}

/// Why a simulation goes no further.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Stuck {
    #[error("the node waits for volunteers that will never come")]
    Waiting(Waiting),
    #[error("the last {ATTEMPT_LIMIT} attempts at a round all failed")]
    Failing,
    #[error("nothing more happens, though the node waits for nobody")]
    Hung,
    #[error("peer {0:?} asks to be woken at a time that has passed")]
    Spinning(PeerKey),
}

type Watcher = dyn FnMut(Millis, Seen);

/// One run of a study.
pub struct Simulation {
    study: Study,
    setup: Setup,
    threads: usize,
    secrets: Secrets,
    chance: ChaCha8Rng,
    now: Millis,
    /// By time, then in the order that they were put there.
    calendar: BTreeMap<(Millis, u64), Due>,
    entries: u64,
    network: Network,
    devices: BTreeMap<PeerKey, Device>,
    mischief: Vec<Box<Tap>>,
    taps: Vec<Box<Tap>>,
    watchers: Vec<Box<Watcher>>,
    node: Station,
    node_identity: Identity,
    node_key: PeerKey,
    node_life: u32,
    node_alarm: Option<Millis>,
    invite: Invite,
    admissions: Vec<Admission>,
    helper_invites: Option<Vec<PeerKey>>,
    checkpoint: Checkpoint,
    reports: Vec<Report>,
    /// When the last round was reported, and how many attempts have failed since one was done.
    progress: (Millis, u32),
    ending: Option<Ending>,
}

/// The study as it is simulated. The secret of a real helper is not ours, so another takes its place.
pub fn as_simulated(study: &Study) -> Result<Study, StudyError> {
    match study.helper() {
        Some(_) => Study::load(study.text(), &[format!("aggregate.helper=\"{}\"", helper().key())]),
        None => Ok(study.clone()),
    }
}

fn helper() -> Identity {
    Identity::generate(&mut Secrets::seeded(u64::MAX))
}

impl Simulation {
    /// A node with no volunteers yet, and the helper if the study, [`as_simulated`], has one.
    ///
    /// # Panics
    ///
    /// If the study names files. Use [`of_bundle`](Self::of_bundle) for those.
    pub fn new(study: Study, setup: Setup) -> Self {
        Self::of_bundle(&study.into(), setup).expect("the study names no files")
    }

    /// The same for a study with files.
    pub fn of_bundle(bundle: &Bundle, mut setup: Setup) -> Result<Self, String> {
        setup.options.tested = setup.test.is_some();
        let (study, mut secrets) = (bundle.study.clone(), Secrets::seeded(setup.seed));
        let identity = Identity::generate(&mut secrets);
        let checkpoint = bundle.checkpoint(setup.run, &mut secrets)?;
        let invite = Invite::generate(identity.key(), &mut secrets);
        let mut simulation = Self {
            node: Station::new(identity.clone(), secrets.split()),
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            chance: ChaCha8Rng::from_seed(secrets.bytes()),
            now: 0,
            calendar: BTreeMap::new(),
            entries: 0,
            network: Network::default(),
            devices: BTreeMap::new(),
            mischief: Vec::new(),
            taps: Vec::new(),
            watchers: Vec::new(),
            node_key: identity.key(),
            node_identity: identity,
            node_life: 0,
            node_alarm: None,
            admissions: vec![Admission { invite: invite.key(), name: None, once: false, claimed_by: None }],
            helper_invites: None,
            reports: Vec::new(),
            progress: (0, 0),
            ending: None,
            study,
            setup,
            secrets,
            invite,
            checkpoint,
        };
        simulation.open_run();
        if simulation.study.helper().is_some() {
            simulation.add_as(helper(), Recruit { role: Role::Helper, ..Recruit::tab(Vec::new()) });
        }
        Ok(simulation)
    }

    /// The study.
    pub fn study(&self) -> &Study {
        &self.study
    }

    /// The virtual time.
    pub fn now(&self) -> Millis {
        self.now
    }

    /// The node's secret key.
    pub fn node(&self) -> &Identity {
        &self.node_identity
    }

    /// What a volunteer or the helper last showed.
    pub fn status(&self, peer: PeerKey) -> &Status {
        &self.devices[&peer].status
    }

    /// All that the node has reported.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }

    /// What is on the node's disk.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Adds a tap, after those that are there.
    pub fn tap(&mut self, tap: impl FnMut(Packet, &mut Control) -> Vec<Packet> + 'static) {
        self.taps.push(Box::new(tap));
    }

    /// Shows what happens off the network, with its time.
    pub fn watch(&mut self, watcher: impl FnMut(Millis, Seen) + 'static) {
        self.watchers.push(Box::new(watcher));
    }

    /// Carries out an order now.
    pub fn order(&mut self, order: Order) {
        match order {
            Order::Inject(packet) => self.transmit(packet),
            Order::InjectBytes(from, to, bytes) => self.transmit_bytes((from, to), bytes, 0),
            Order::Leave(peer) => self.input(peer, volunteer::Input::Leave),
            Order::Pause(peer, paused) => self.input(peer, volunteer::Input::Pause(paused)),
            Order::Close(peer) => self.switch_off(peer, false),
            Order::Freeze(peer) => self.switch_off(peer, true),
            Order::Reload(peer) => {
                self.switch_off(peer, false);
                self.switch_on(peer);
            }
            Order::Disconnect(peer) => self.hang_up((peer, self.node_key)),
            Order::Cut(one, other) => self.cut((one, other)),
            Order::RestartNode => self.restart_node(),
            Order::RestoreNode(checkpoint) => {
                self.checkpoint = checkpoint;
                self.restart_node();
            }
            Order::Node(input) => {
                if let node::Input::Admissions(admissions) = &input {
                    self.admissions.clone_from(admissions);
                }
                if let node::Input::Open(opening) = &input {
                    (self.study, self.checkpoint, self.ending) =
                        (opening.study.clone(), opening.checkpoint.clone(), None);
                }
                self.handle_at_node(Event::Host(input));
            }
            Order::HelperInvites(invites) => {
                self.helper_invites = Some(invites.clone());
                self.input(helper().key(), volunteer::Input::Invites(invites));
            }
        }
    }

    /// Carries out an order after this much virtual time.
    pub fn order_after(&mut self, delay: Millis, order: Order) {
        match order {
            // The node may be in the middle of its effects, which must stay in order.
            Order::Node(_) => self.schedule(delay, Due::Order(order)),
            _ if delay > 0 => self.schedule(delay, Due::Order(order)),
            _ => self.order(order),
        }
    }

    /// Runs to the end, and on until the volunteers have heard of it.
    pub fn run(&mut self) -> Result<Ending, Stuck> {
        self.run_until(|simulation| simulation.ending.is_some())?;
        let until = self.now + 60_000;
        while self.calendar.first_key_value().is_some_and(|((at, _), _)| *at <= until) {
            self.step()?;
        }
        self.ending.ok_or(Stuck::Hung)
    }

    /// Runs until something holds. It is asked after every event.
    pub fn run_until(&mut self, mut holds: impl FnMut(&Self) -> bool) -> Result<(), Stuck> {
        let deadline = self.study.keys().train.deadline.map_or(0, |seconds| (seconds * 1000.0) as Millis);
        self.progress.0 = self.now;
        while !holds(self) {
            if self.progress.1 >= ATTEMPT_LIMIT {
                return Err(Stuck::Failing);
            }
            if self.calendar.is_empty() || self.now > self.progress.0 + PATIENCE + 2 * deadline {
                return Err(self
                    .node
                    .run()
                    .and_then(Node::reason_to_wait)
                    .map_or(Stuck::Hung, Stuck::Waiting));
            }
            self.step()?;
        }
        Ok(())
    }
}

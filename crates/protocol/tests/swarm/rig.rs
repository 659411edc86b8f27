//! A tiny study, data for it, and a simulation that audits every sum as it runs.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    io::{Cursor, Write},
    ops::{Deref, DerefMut},
    rc::Rc,
};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use secagg::Total;
use tabswarm_protocol::{
    Body, Digest, Millis, PeerKey, Study,
    manifest::Ending,
    message::Step,
    node::{Done, Fault, Report, RoundReport},
    simulator::{Attack, Order, Packet, Plain, Recruit, Seen, Setup, Simulation, as_simulated},
    volunteer::State,
    worker::Job,
};

const STUDY: &str = r#"
name = "Left or right"
data = { kind = "images", height = 2, width = 4, classes = [0, 1] }
model = { preset = "linear" }
measure = { statistics = false, report = false }
train = { rounds = 2, epochs = 1, batch = 8, lr = 0.1 }
"#;
/// The pixels of an image.
pub const PIXELS: usize = 8;
/// Makes the model large enough for the small field.
pub const WIDE: &str = "model.preset=mlp";
/// Turns on helper mode. The simulator puts its own helper in this one's place.
pub const HELPER: &str =
    "aggregate.helper='0000000000000000000000000000000000000000000000000000000000000000'";

/// The attacks that the proof must catch.
pub const FALSE_PROOFS: [Attack; 6] = {
    use Attack::*;
    [Scale, Garbage, WrappingNorm, NegativeWeight, HeavyWeight, FalseProof]
};
/// Those in which the seed that is sealed to the node is not the dealer's.
pub const FALSE_SEEDS: [Attack; 2] = [Attack::WrongSeed, Attack::CopiedDeal];

/// The tiny study, with some keys set.
pub fn study(overrides: &[&str]) -> Study {
    let overrides: Vec<_> = overrides.iter().map(ToString::to_string).collect();
    as_simulated(&Study::load(STUDY, &overrides).unwrap()).unwrap()
}

/// Images that are brighter on the left in class 0, and on the right in class 1.
pub fn file(seed: u64, rows: usize) -> Vec<u8> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let labels: Vec<u8> = (0..rows).map(|row| (row % 2) as u8).collect();
    let bright = labels.iter().flat_map(|&label| (0..PIXELS).map(move |at| (at % 4 / 2) as u8 == label));
    npz(&bright.map(|bright| rng.random_range(0..150) + 100 * u8::from(bright)).collect::<Vec<_>>(), &labels)
}

/// A good network, and an organiser with a test file.
pub fn tested(seed: u64, tabs: usize) -> Setup {
    Setup {
        test: Some(study(&[]).schema().unwrap().read(&file(u64::MAX, 400)).unwrap()),
        ..Setup::new(seed, tabs)
    }
}

/// A file of the study's images.
pub fn npz(pixels: &[u8], labels: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, shape, values) in [("x.npy", "2, 4", pixels), ("y.npy", "", labels)] {
        let header =
            format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({}, {shape})}}", labels.len());
        let stored =
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(name, stored).unwrap();
        zip.write_all(&[b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), values].concat())
            .unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A value that both a test and its tap hold.
pub fn shared<T: Default>() -> (Rc<RefCell<T>>, Rc<RefCell<T>>) {
    let value = Rc::default();
    (Rc::clone(&value), value)
}

/// The step that a packet carries, if it carries one.
pub fn step(packet: &Packet) -> Option<&Step> {
    if let Body::Step { step, .. } = &packet.message.body { Some(step) } else { None }
}

/// A sum that the node unmasked.
pub struct Sum {
    pub dealers: Vec<PeerKey>,
    pub total: Total,
    /// What it has beyond the plain sum of its dealers' values.
    pub noise: Vec<i64>,
}

/// What went into every deal, and what came out of every sum.
#[derive(Default)]
pub struct Audit {
    pub deals: BTreeMap<(Digest, PeerKey), Plain>,
    pub sums: Vec<Sum>,
    /// Who dropped whom, and why.
    pub drops: Vec<(PeerKey, PeerKey, String)>,
    /// Those who have trained since they last dealt.
    fresh: BTreeSet<PeerKey>,
    /// Those whose every deal is out of bounds or has no good proof.
    false_dealers: BTreeSet<PeerKey>,
    noised: bool,
}

impl Audit {
    fn see(&mut self, seen: Seen) {
        match seen {
            Seen::Job { peer, job: Job::Train { .. } } => drop(self.fresh.insert(peer)),
            Seen::Job { peer, job: Job::Deal { .. } } => {
                assert!(self.fresh.remove(&peer), "{peer:?} deals one update twice");
            }
            Seen::Dealt { peer, plan, plain } => drop(self.deals.insert((plan, peer), plain.clone())),
            Seen::NodeDone(Done::Unmasked { plan, dealers, total: Ok(total) }) => {
                self.check(plan, dealers, total)
            }
            Seen::Dropped { by, peer, reason } => self.drops.push((by, peer, reason.to_owned())),
            _ => {}
        }
    }

    fn check(&mut self, plan: &Digest, dealers: &[PeerKey], total: &Total) {
        assert!(!dealers.iter().any(|dealer| self.false_dealers.contains(dealer)), "a false deal is counted");
        let (mut noise, mut scalars) = (total.integers.clone(), vec![0; total.scalars.len()]);
        for plain in dealers.iter().map(|dealer| &self.deals[&(*plan, *dealer)]) {
            noise.iter_mut().zip(&plain.values).for_each(|(rest, value)| *rest -= value);
            scalars.iter_mut().zip(&plain.scalars).for_each(|(sum, value)| *sum += u64::from(*value));
        }
        assert_eq!(scalars, total.scalars, "a wrong sum of scalars");
        assert!(self.noised || noise.iter().all(|&rest| rest == 0), "a wrong sum");
        self.sums.push(Sum { dealers: dealers.to_vec(), total: total.clone(), noise });
    }
}

/// A simulation that panics at a wrong sum, or at an update that is dealt twice.
pub struct Swarm {
    simulation: Simulation,
    seed: u64,
    /// The volunteers, in the order that they were added.
    pub tabs: Vec<PeerKey>,
    pub hostile: BTreeSet<PeerKey>,
    pub audit: Rc<RefCell<Audit>>,
}

impl Swarm {
    /// A node with nobody yet.
    pub fn empty(study: Study, setup: Setup) -> Self {
        let (audit, watching) = shared::<Audit>();
        audit.borrow_mut().noised =
            study.keys().privacy.level == tabswarm_protocol::study::keys::Level::Volunteer;
        let seed = setup.seed;
        let mut simulation = Simulation::new(study, setup);
        simulation.watch(move |_, seen| watching.borrow_mut().see(seen));
        Self { simulation, seed, tabs: Vec::new(), hostile: BTreeSet::new(), audit }
    }

    /// This many honest tabs on a good network.
    pub fn new(seed: u64, tabs: usize, overrides: &[&str]) -> Self {
        Self::empty(study(overrides), Setup::new(seed, tabs)).with(tabs, None)
    }

    /// Adds tabs.
    pub fn with(mut self, tabs: usize, attack: Option<Attack>) -> Self {
        for _ in 0..tabs {
            self.enlist(Recruit { attack, ..self.recruit() });
        }
        self
    }

    /// Keeps every packet that is sent from now on, with its time.
    pub fn record(&mut self) -> Rc<RefCell<Vec<(Millis, Packet)>>> {
        let (packets, keeping) = shared::<Vec<_>>();
        self.tap(move |packet, control| {
            keeping.borrow_mut().push((control.now, packet.clone()));
            vec![packet]
        });
        packets
    }

    /// Keeps every job that is given from now on, with the volunteer that gave it.
    pub fn record_jobs(&mut self) -> Rc<RefCell<Vec<(PeerKey, Job)>>> {
        let (jobs, keeping) = shared::<Vec<_>>();
        self.watch(move |_, seen| {
            if let Seen::Job { peer, job } = seen {
                keeping.borrow_mut().push((peer, job.clone()));
            }
        });
        jobs
    }

    /// Loses the first packet that is chosen, and gives an order in its place.
    pub fn instead_of(&mut self, mut chosen: impl FnMut(&Packet) -> bool + 'static, order: Order) {
        let mut order = Some(order);
        self.tap(move |packet, control| match order.take_if(|_| chosen(&packet)) {
            Some(order) => {
                control.order(order);
                Vec::new()
            }
            None => vec![packet],
        });
    }

    /// An honest tab with data of its own.
    pub fn recruit(&self) -> Recruit {
        Recruit::tab(file(self.seed.wrapping_mul(1000) + self.tabs.len() as u64, 20))
    }

    pub fn enlist(&mut self, recruit: Recruit) -> PeerKey {
        let attack = recruit.attack;
        let peer = self.simulation.add(recruit);
        self.tabs.push(peer);
        self.hostile.extend(attack.map(|_| peer));
        if attack.is_some_and(|attack| FALSE_PROOFS.contains(&attack) || FALSE_SEEDS.contains(&attack)) {
            self.audit.borrow_mut().false_dealers.insert(peer);
        }
        peer
    }

    /// Every attempt so far.
    pub fn rounds(&self) -> Vec<&RoundReport> {
        rounds(self)
    }

    /// Runs until this many attempts have been reported.
    pub fn run_attempts(&mut self, attempts: usize) {
        self.run_until(|simulation| rounds(simulation).len() >= attempts).unwrap();
    }

    /// Runs to the last round, and checks that nobody honest was wronged.
    pub fn complete(&mut self) {
        assert_eq!(self.run(), Ok(Ending::Completed), "seed {}: {:#?}", self.seed, self.rounds().last());
        self.assert_fair();
    }

    /// Whose faults were of this kind, in every attempt so far.
    pub fn faulted(&self, kind: impl Fn(Fault) -> bool) -> Vec<PeerKey> {
        let faults = self.rounds().into_iter().flat_map(|round| &round.faults);
        faults.filter(|(_, fault)| kind(*fault)).map(|(who, _)| who.peer).collect()
    }

    /// How many updates each attempt counted.
    pub fn counted(&self) -> Vec<usize> {
        self.rounds().iter().map(|round| round.counted).collect()
    }

    /// Nobody honest was blamed, and nobody honest had an update rejected.
    pub fn assert_fair(&self) {
        self.assert_no_false_blame();
        let rejected = self.faulted(Fault::is_rejection);
        assert!(rejected.iter().all(|peer| self.hostile.contains(peer)), "seed {}: rejected", self.seed);
    }

    /// No honest volunteer was dropped, barred, accused of a lie or stopped by an error.
    pub fn assert_no_false_blame(&self) {
        let honest = |peer| !self.hostile.contains(&peer);
        for (by, peer, reason) in &self.audit.borrow().drops {
            assert!(!honest(*peer), "seed {}: {by:?} dropped honest {peer:?}: {reason}", self.seed);
        }
        for (who, fault) in self.rounds().iter().flat_map(|round| &round.faults) {
            let blame = matches!(fault, Fault::FalseProof | Fault::FalseSeed | Fault::FalseSum);
            assert!(!(blame && honest(who.peer)), "seed {}: honest {:?} {fault}", self.seed, who.peer);
        }
        for status in self.tabs.iter().filter(|&&tab| honest(tab)).map(|&tab| self.status(tab)) {
            assert_ne!(status.state, State::Error, "seed {}: {:?}", self.seed, status.problem);
        }
    }
}

fn rounds(simulation: &Simulation) -> Vec<&RoundReport> {
    let reports = simulation.reports().iter();
    reports.filter_map(|report| if let Report::Round(round) = report { Some(round) } else { None }).collect()
}

impl Deref for Swarm {
    type Target = Simulation;

    fn deref(&self) -> &Simulation {
        &self.simulation
    }
}

impl DerefMut for Swarm {
    fn deref_mut(&mut self) -> &mut Simulation {
        &mut self.simulation
    }
}

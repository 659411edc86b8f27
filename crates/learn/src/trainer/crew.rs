//! Shares a step's examples among threads. Each has its own network and gradient, and the gradients are added up in a
//! fixed order, so the result depends on the count of threads and never on their timing.

use std::{
    sync::{Mutex, PoisonError},
    thread,
};

use fearless_simd::Level;
use rand::{Rng, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{
    Architecture, Input,
    kernels::{self, Buffer, tile_width},
    network::{Lesson, Network},
};

/// What a thread's examples must come to, in multiplications of the forward pass, to pay for starting it, and to pay for
/// moving each parameter and its gradient between cores.
const TO_START: usize = 2_500_000;
const FOR_A_PARAMETER: usize = 40;

pub struct Crew {
    architecture: Architecture,
    level: Level,
    /// The most threads, and the fewest examples that are worth one.
    threads: usize,
    least: usize,
    /// One for each thread but the caller's. They are made when first needed.
    hands: Vec<Hand>,
}

struct Hand {
    network: Network,
    /// Zeros, between steps.
    gradient: Buffer,
}

impl Crew {
    /// There is none for one thread, nor for text, where a step is little but looking up rows.
    pub fn new(architecture: &Architecture, level: Level, threads: usize) -> Option<Self> {
        let cost = TO_START + FOR_A_PARAMETER * architecture.parameter_count();
        let products: usize = architecture.stages.iter().map(|stage| stage.operator.products()).sum();
        let least = cost.div_ceil(products).next_multiple_of(tile_width(level));
        (threads > 1 && matches!(architecture.input(), Input::Values(_))).then(|| Self {
            architecture: architecture.clone(),
            level,
            threads,
            least,
            hands: Vec::new(),
        })
    }

    /// The examples that each thread takes of so many, if more than one is worth it.
    pub fn share(&self, examples: usize) -> Option<usize> {
        let threads = self.threads.min(examples / self.least);
        (threads > 1).then(|| examples.div_ceil(threads).next_multiple_of(tile_width(self.level)))
    }

    /// Adds the gradient of the rows in `parts` to `gradient`. The first part goes through the caller's `network`.
    pub fn accumulate(
        &mut self,
        network: &mut Network,
        lesson: Lesson,
        parameters: &[f32],
        parts: std::slice::Chunks<usize>,
        rng: &mut dyn Rng,
        gradient: &mut [f32],
    ) {
        let (level, others) = (self.level, parts.len() - 1);
        while self.hands.len() < others {
            let network = Network::new(&self.architecture, level);
            self.hands.push(Hand { network, gradient: Buffer::new(gradient.len()) });
        }
        let hands = self.hands.iter_mut().map(|hand| (&mut hand.network, &mut *hand.gradient));
        let places = [(network, &mut *gradient)].into_iter().chain(hands);
        // The generators are for dropout alone.
        let jobs: Vec<_> = parts.zip(places).map(|job| (job, Xoshiro256PlusPlus::from_rng(rng))).collect();
        let jobs = Mutex::new(jobs.into_iter());
        let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = || {
            while let Some(((rows, (network, gradient)), mut rng)) = next() {
                for rows in rows.chunks(network.capacity()) {
                    network.load(lesson.examples, rows);
                    network.learn(lesson, parameters, rows, &mut rng, gradient);
                }
            }
        };
        thread::scope(|scope| {
            // The others take the part of a thread that starts late, or not at all.
            (0..others).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
        drop(jobs);
        for hand in &mut self.hands[..others] {
            kernels::add(level, gradient, &hand.gradient);
            hand.gradient.fill(0.0);
        }
    }
}

//! The node's heavy work. Each job stands alone, so a host may run many at once, and a cohort's jobs
//! spread themselves over the cores.

use std::collections::BTreeMap;

use bytes::Bytes;
use data::Dataset;
use learn::strategies::Memory;
use secagg::{Agreement, Check, Scheme, Total, Verdict, spread};
use zeroize::Zeroizing;

pub(super) use super::aggregate::Apply;
use crate::{
    Digest, PeerKey, Secrets, Study,
    manifest::Score,
    plan::DealHeader,
    seal::{Binding, OpeningKey},
    tasks::{Call, Code, Instruction, Reply, Tasks},
};

/// Work for any thread.
pub struct Job(pub(super) Task);

impl std::fmt::Debug for Job {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Job").finish_non_exhaustive()
    }
}

pub(super) enum Task {
    Decide(Box<Decide>),
    Unmask(Box<Unmask>),
    Apply(Box<Apply>),
    Call(Box<RootCall>),
}

/// What a job gave.
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Done {
    /// The verdict on each dealer that dealt in this plan, and whom to count if enough passed.
    Decided { plan: Digest, verdicts: BTreeMap<u16, Verdict>, agreement: Option<Agreement> },
    /// The sum over these dealers, or why the fetched sums are doubted.
    Unmasked { plan: Digest, dealers: Vec<PeerKey>, total: Result<Total, Check> },
    /// The next model, the strategy's memory, and the score on the test file.
    Applied { run: u32, model: Vec<f32>, memory: Memory, score: Option<Score>, rolled_back: bool },
    /// What a task of the node gave, or why it failed.
    Called { run: u32, reply: Result<Reply, String> },
}

impl Job {
    /// Does the work. `test` is the organiser's test file.
    pub fn run(self, test: Option<&Dataset>, tasks: &Tasks) -> Done {
        match self.0 {
            Task::Decide(decide) => decide.run(),
            Task::Unmask(unmask) => unmask.run(),
            Task::Apply(apply) => apply.run(test),
            Task::Call(call) => call.run(tasks),
        }
    }
}

/// What every job of a cohort needs.
#[derive(Clone)]
pub(super) struct Context {
    pub plan: Digest,
    pub scheme: Scheme,
    pub opening_key: OpeningKey,
}

impl Context {
    fn seed(&self, dealer: PeerKey, header: &DealHeader) -> Option<Zeroizing<Vec<u8>>> {
        let binding = Binding { plan: self.plan, dealer, holder: None };
        self.opening_key.open(binding, &header.sealed_seed).map(Zeroizing::new)
    }
}

/// Steps 3 and 4: which dealers passed, and whom to count.
pub(super) struct Decide {
    pub context: Context,
    pub quorums: secagg::Quorums,
    pub least_dealers: usize,
    pub key: Digest,
    /// By dealer.
    pub deals: Vec<Option<(PeerKey, DealHeader)>>,
    /// By holder, then by dealer.
    pub answers: Vec<BTreeMap<u16, Bytes>>,
}

impl Decide {
    fn run(self) -> Done {
        let decide = |(dealer, header): &(PeerKey, DealHeader)| {
            let answers: Vec<_> =
                self.answers.iter().map(|rows| rows.get(&header.dealer).map(|row| &row[..])).collect();
            let verdict = self.context.seed(*dealer, header).map_or(Verdict::BadSeed, |seed| {
                self.context.scheme.decide(&dealer.0, &header.commitments, &seed, &self.key, &answers)
            });
            (header.dealer, verdict)
        };
        let verdicts: BTreeMap<_, _> = spread(self.deals.iter().flatten(), decide).into_iter().collect();
        let good = |dealer| match verdicts.get(&(dealer as u16)) {
            Some(Verdict::Passed { holders }) => Some(holders.clone()),
            _ => None,
        };
        let good: Vec<_> = (0..self.deals.len()).map(good).collect();
        let agreement = secagg::agree(self.quorums, self.least_dealers, &good);
        Done::Decided { plan: self.context.plan, verdicts, agreement }
    }
}

/// Step 6: the final check, then the sum without its masks.
pub(super) struct Unmask {
    pub context: Context,
    pub deals: Vec<(PeerKey, DealHeader)>,
    pub sums: BTreeMap<usize, Bytes>,
    /// By holder.
    pub products: Vec<Option<Bytes>>,
    pub challenge: Digest,
    pub secrets: Secrets,
}

impl Unmask {
    fn run(mut self) -> Done {
        let sums: Vec<_> = self.sums.iter().map(|(&holder, sum)| (holder, &sum[..])).collect();
        let products: Vec<_> = self.products.iter().map(Option::as_deref).collect();
        let mut unmask = || {
            let seed = |(dealer, header): &(PeerKey, DealHeader)| self.context.seed(*dealer, header);
            let seeds: Vec<_> = spread(&self.deals, seed).into_iter().collect::<Option<_>>()?;
            let dealers: Vec<_> =
                self.deals.iter().zip(&seeds).map(|(deal, seed)| (&deal.0.0, &seed[..])).collect();
            self.context.scheme.unmask(&sums, &dealers, &mut self.secrets).ok()
        };
        let total = match self.context.scheme.check(&sums, &products, &self.challenge) {
            Check::Sound => unmask().ok_or(Check::Doubtful { false_sums: Vec::new(), agreeing: Vec::new() }),
            doubtful => Err(doubtful),
        };
        Done::Unmasked {
            plan: self.context.plan,
            dealers: self.deals.iter().map(|deal| deal.0).collect(),
            total,
        }
    }
}

/// A task of the node with a body of its own.
pub(super) struct RootCall {
    pub study: Study,
    pub run: u32,
    pub call: Call,
}

impl RootCall {
    fn run(self, tasks: &Tasks) -> Done {
        let Instruction::Task(name) = &self.call.instruction else {
            unreachable!("the root only calls tasks")
        };
        let reply =
            tasks.call(name, &self.study, &self.call).unwrap_or_else(|| Reply::not_implemented(&self.call));
        Done::Called {
            run: self.run,
            reply: if reply.code == Code::Ok { Ok(reply) } else { Err(reply.message) },
        }
    }
}

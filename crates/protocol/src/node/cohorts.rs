//! The cohorts of one attempt: those that wait for room in the node's memory, and those under way.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use super::{
    Node, Out,
    cohort::Cohort,
    executor::Stage,
    report::{Failure, Fault, RoundReport, Who},
    speed::Speed,
    summing::Sum,
};
use crate::{
    Digest, Millis, PeerKey, Signed,
    manifest::{Manifest, Task},
    plan::CheckIn,
};

/// No further cohort starts while those under way may bring this many bytes to the node.
pub const LOAD_LIMIT: usize = 96 << 20;

/// A cohort that has no plan yet.
pub struct Queued {
    pub manifest: Arc<Manifest>,
    pub roster: Vec<Signed<CheckIn>>,
    pub helper: Option<Signed<CheckIn>>,
}

pub struct Cohorts {
    pub task: Task,
    pub queue: VecDeque<Queued>,
    pub running: BTreeMap<Digest, Cohort>,
    /// Everybody in them, for naming those who are gone by the end, and whether each is still there.
    pub seated: BTreeMap<PeerKey, (Who, bool)>,
    /// What those that are over have given.
    pub sums: Vec<Sum>,
    pub report: RoundReport,
    /// When the first of them could have started.
    pub since: Millis,
}

impl Cohorts {
    pub fn new(task: Task, round: u32, since: Millis) -> Self {
        let (queue, running, seated, sums) = Default::default();
        Self {
            task,
            queue,
            running,
            seated,
            sums,
            report: RoundReport { round, ..Default::default() },
            since,
        }
    }

    /// Takes a member out of its cohort.
    pub fn lose(&mut self, member: PeerKey, out: &mut Out) {
        if let Some((_, there)) = self.seated.get_mut(&member) {
            *there = false;
            self.running.values_mut().for_each(|cohort| cohort.lose(member, Fault::Left, out));
        }
    }

    pub fn wake_at(&self, now: Millis) -> Option<Millis> {
        let room = self.running.values().map(Cohort::lighter_at);
        let room = room.filter(|&at| at > now && !self.queue.is_empty());
        self.running.values().filter_map(Cohort::wake_at).chain(room).min()
    }
}

impl Stage {
    pub fn cohort(&mut self, plan: &Digest) -> Option<&mut Cohort> {
        if let Self::Summing(cohorts) = self { cohorts.running.get_mut(plan) } else { None }
    }
}

impl Node {
    /// Gives a plan to each waiting cohort that there is room for. Those who left meanwhile are not in it.
    pub(super) fn start_cohorts(&mut self, cohorts: &mut Cohorts) {
        let mut load: usize = cohorts.running.values().map(|cohort| cohort.load(self.now)).sum();
        while load < LOAD_LIMIT
            && let Some(Queued { manifest, mut roster, helper }) = cohorts.queue.pop_front()
        {
            roster.retain(|member| cohorts.seated[&member.peer()].1);
            if roster.len() < self.study.keys().cohort.min {
                cohorts.report.cohorts += 1;
                cohorts.report.failures.push(Failure::NoQuorum);
                continue;
            }
            let members = || roster.iter().chain(&helper).filter_map(|it| self.members.all.get(&it.peer()));
            let speed = Speed::of_cohort(members().map(|member| member.speed));
            let relayed = members().map(|member| member.relayed).sum();
            let (inputs, secrets) = ((&self.study, &*manifest), self.secrets.split());
            let (members, links) = ((roster, helper), (speed, relayed));
            let cohort =
                Cohort::start(self.now, inputs, members, links, &self.identity, secrets, &mut self.out);
            if let Some(cohort) = cohort {
                load += cohort.load(self.now);
                cohorts.report.cohorts += 1;
                cohorts.running.insert(cohort.hash(), cohort);
            }
        }
    }
}

//! From a manifest to cohorts: whom to ask, who has checked in, and who sits with whom.

use std::sync::Arc;

use rand::seq::SliceRandom;

use super::{
    Node,
    announcing::Announced,
    cohort::Garbled,
    cohorts::{Cohorts, Queued},
    executor::Stage,
    gathering::Gathering,
    report::{Report, RoundReport},
    seating::Seating,
};
use crate::{Body, Digest, PeerKey, Signed, graph::Phase, manifest::Task, plan::CheckIn, tasks::Code};

/// How many models may be trained on at once in the asynchronous mode. Those on the oldest start again.
const OPEN_LIMIT: usize = 32;

impl Node {
    pub(super) fn gatherings(&self) -> impl Iterator<Item = &Gathering> {
        self.announced.iter().filter_map(|announced| announced.gathering.as_ref())
    }

    pub(super) fn check_in(&mut self, from: PeerKey, check_in: &Signed<CheckIn>) -> Result<(), Garbled> {
        let Some(member) = self.members.all.get_mut(&from) else { return Ok(()) };
        member.lagging = false;
        if let Some(Announced { manifest, gathering: Some(gathering), .. }) =
            self.announced.iter_mut().find(|it| it.inputs == check_in.value.inputs)
            && let Some(joined) = member.joined
            && (gathering.asks(&from) || Some(from) == self.study.helper())
            && !gathering.check_ins.contains_key(&from)
        {
            // Honest tabs stop at a plan with a false entry, so none may get into one.
            if check_in.value.pass != member.pass || !check_in.is_by(&from) {
                return Err("its check-in is not its own");
            }
            // Callers take their own time, so the wait for the rest starts with the first.
            if manifest.value.task == Task::Submit && gathering.check_ins.is_empty() {
                gathering.restart(self.now);
            }
            gathering.check_in(self.now, joined, check_in.clone());
        }
        Ok(())
    }

    pub(super) fn decline(&mut self, from: PeerKey, inputs: &Digest, code: Code) {
        let Some(announced) = self.announced.iter_mut().find(|it| it.inputs == *inputs) else { return };
        let task = announced.manifest.value.task;
        match (&mut announced.gathering, &mut self.stage) {
            (Some(gathering), _) if gathering.asks(&from) => drop(gathering.declined.insert(from, code)),
            (_, Stage::Summing(cohorts)) => cohorts.lose(from, &mut self.out),
            _ => {}
        }
        self.report_refusal(from, task, code);
    }

    /// Tells the organiser, once for each volunteer and task, that an instruction was not done.
    pub(super) fn report_refusal(&mut self, peer: PeerKey, task: Task, code: Code) {
        if let (Some(member), Some(vertex)) = (self.members.all.get_mut(&peer), self.study.graph().task(task))
            && code != Code::Ok
            && !member.refused.contains(&task)
        {
            member.refused.push(task);
            let report = Report::Declined { who: member.who.clone(), task: vertex.name.clone(), code };
            self.report(report);
        }
    }

    /// Sends the latest manifest to a sample of the volunteers, or in the asynchronous mode to all who are free.
    fn choose(&mut self) {
        let (keys, now) = (self.study.keys(), self.now);
        let (latest, surplus) = (self.announced.len() - 1, self.announced.len().saturating_sub(OPEN_LIMIT));
        let mut places = 0..;
        // Those who can no longer make a cohort among themselves are free again.
        self.announced.retain(|it| {
            let viable = it.gathering.as_ref().is_some_and(|it| it.is_viable(now, keys.cohort.min));
            places.next().is_some_and(|place| place == latest || viable && place >= surplus)
        });
        let joined = self.members.joined();
        let mut free: Vec<_> = self.members.volunteers().map(|member| member.who.peer).collect();
        free.retain(|peer| !self.gatherings().any(|gathering| gathering.asks(peer)));
        let Some(gathering) = self.announced.last_mut().and_then(|it| it.gathering.as_mut()) else { return };
        let wanted = match keys.aggregate.sample {
            Some(_) if gathering.is_viable(now, keys.cohort.min) => 0,
            Some(share) => ((share * joined as f64).round() as usize).max(keys.cohort.min),
            None => joined,
        };
        if wanted == 0 || free.is_empty() {
            return;
        }
        free.shuffle(&mut self.secrets);
        free.sort_by_key(|peer| self.members.all[peer].lagging || self.members.all[peer].rest > 0);
        free.truncate(wanted);
        gathering.ask(now, &free);
        free.into_iter().chain(self.study.helper()).for_each(|peer| self.send_manifest(peer));
    }

    /// Cuts those who are ready into cohorts, once the wait is over.
    pub(super) fn gather(&mut self) {
        let Some(Announced { manifest, gathering: Some(latest), .. }) = self.announced.last() else { return };
        let task = manifest.value.task;
        if latest.is_chosen() {
            self.choose();
        }
        let study = self.study.clone();
        let (keys, helper) = (study.keys(), study.helper());
        let optional = task == Task::Evaluate || self.task().is_some_and(|task| task.phase != Phase::Round);
        let buffer = keys.aggregate.buffer.filter(|_| task == Task::Train);
        let mut summing = Cohorts::new(task, self.checkpoint.rounds + 1, self.now);
        let mut seating = Seating::default();
        for place in 0..self.announced.len() {
            let Announced { manifest, gathering: Some(gathering), .. } = &mut self.announced[place] else {
                continue;
            };
            for peer in gathering.remind(self.now, &self.members) {
                self.out.send(peer, Body::Manifest(manifest.clone()));
            }
            let adaptive = task == Task::Train && keys.train.deadline.is_none() && buffer.is_none();
            if let Some((slow, within)) = adaptive.then(|| gathering.hurry(self.now, &self.members)).flatten()
            {
                let attempt = manifest.value.attempt;
                slow.into_iter().for_each(|peer| self.out.send(peer, Body::Hurry { attempt, within }));
            }
            let Some(mut ready) = gathering.ready(self.now, &self.members, (keys.cohort.min, buffer), helper)
            else {
                continue;
            };
            // A plain sum that is taken once is the point of its run, so it waits for volunteers to come.
            let waits =
                matches!(task, Task::Other(_)) && !gathering.declined.values().any(|&code| code == Code::Ok);
            if ready.len() >= keys.cohort.min {
                // A helper's key lasts for one plan.
                ready.truncate(if helper.is_some() { keys.largest_cohort() } else { usize::MAX });
                let cohorts = self.seating.reseat(&ready, keys.cohort.min, keys.largest_cohort());
                self.seat(place, &cohorts, &mut summing);
                seating.0.extend(cohorts.0);
            } else if optional && !waits && gathering.is_hopeless(self.now) {
                self.announced[place].gathering = None;
                return self.without_sum(task, RoundReport::default());
            }
        }
        self.start_cohorts(&mut summing);
        if !seating.0.is_empty()
            && summing.running.is_empty()
            && !matches!(task, Task::Statistics | Task::Report)
        {
            self.fail("has a sum that is too large to take", None);
        } else if !seating.0.is_empty() {
            self.report(Report::Seated(seating.0.clone()));
            (self.seating, self.stage) = (seating, Stage::Summing(Box::new(summing)));
        }
    }

    /// Queues these cohorts, from the check-ins of the announcement at `place`.
    fn seat(&mut self, place: usize, cohorts: &Seating, summing: &mut Cohorts) {
        let latest = self.announced.last().and_then(|it| it.gathering.as_ref()).map(Gathering::since);
        let Announced { manifest, gathering: open, .. } = &mut self.announced[place];
        let Some(mut gathering) = open.take() else { return };
        let (helper, task) = (self.study.helper(), summing.task);
        let buffered = self.study.keys().aggregate.buffer.is_some() && task == Task::Train;
        summing.report.phases.training =
            latest.map_or(summing.report.phases.training, |since| self.now - since);
        let manifest = Arc::new(manifest.value.clone());

        let mut late = 0;
        for (peer, member) in self.members.all.iter_mut().filter(|(_, member)| member.joined.is_some()) {
            let missed = gathering.has_missed(self.now, peer) && !member.lagging && member.rest == 0;
            late += usize::from(missed);
            // A caller with no vector in one round may well have one in the next.
            member.lagging |= missed && task != Task::Submit;
            member.left_over += 1;
            member.rest = member.rest.saturating_sub(1);
        }
        if matches!(task, Task::Train | Task::Submit) {
            // Nobody waits for a slow cohort in the asynchronous mode, so it need not be cut short.
            let least = if buffered { self.training_time } else { 0 };
            self.training_time = gathering.next_training_time(late).max(least);
        }
        for peers in &cohorts.0 {
            for peer in peers.iter().chain(&helper) {
                let Some(member) = self.members.all.get_mut(peer) else { continue };
                (member.left_over, member.told_cohort) =
                    (0, if helper.is_some() { Vec::new() } else { peers.clone() });
                summing.seated.insert(*peer, (member.who.clone(), true));
            }
            let check_in = |peer: &PeerKey| gathering.check_ins[peer].clone();
            let (roster, helper) = (peers.iter().map(check_in).collect(), helper.as_ref().map(check_in));
            summing.queue.push_back(Queued { manifest: Arc::clone(&manifest), roster, helper });
        }
        cohorts.0.iter().flatten().for_each(|peer| gathering.forget(peer));
        *open = buffered.then_some(gathering);
    }
}

//! What becomes of the cohorts' sums.

use learn::Combine;
use secagg::Total;

use super::{
    Node,
    checkpoint::Counted,
    cohort::Cohort,
    cohorts::Cohorts,
    executor::Stage,
    measures::add_up,
    report::{Failure, Fault, Phases, RoundReport},
};
use crate::{
    Body, Digest, Millis, PeerKey, Signed,
    graph::Phase,
    manifest::{Ending, Score, Task},
    message::{Refusal, Step},
    metrics::Extras,
    tally::Tally,
    value::Table,
};

/// After this many attempts in a row that failed on the volunteers, more would only do the same.
const FAILING_LIMIT: u32 = 3;

/// The good sum of one cohort, or of several.
pub struct Sum {
    pub dealers: usize,
    pub total: Total,
    /// It means nothing in the statistics, whose numbers are others.
    pub tally: Tally,
    /// How many rounds have been done since the model that it started from.
    pub staleness: u32,
}

impl Sum {
    /// Adds another's to this one, which is exact, or gives it back if they are not of a kind.
    fn absorb(&mut self, other: Self) -> Option<Self> {
        if (self.total.unit, self.staleness) != (other.total.unit, other.staleness) {
            return Some(other);
        }
        self.dealers += other.dealers;
        self.tally.add(other.tally);
        self.total.integers.iter_mut().zip(other.total.integers).for_each(|(sum, more)| *sum += more);
        self.total.scalars.iter_mut().zip(other.total.scalars).for_each(|(sum, more)| *sum += more);
        None
    }
}

impl Node {
    /// Runs the cohorts, and settles with the members of each that is over. Once all are, takes the good sums.
    pub(super) fn sum(&mut self) {
        let Stage::Summing(mut cohorts) = std::mem::replace(&mut self.stage, Stage::Working) else { return };
        cohorts.running.values_mut().for_each(|cohort| cohort.advance(self.now, &mut self.out));
        let over: Vec<_> = cohorts.running.extract_if(.., |_, cohort| cohort.result.is_some()).collect();
        over.into_iter().for_each(|(_, cohort)| self.close(cohort, &mut cohorts));
        self.start_cohorts(&mut cohorts);
        if !cohorts.running.is_empty() {
            self.stage = Stage::Summing(cohorts);
            return;
        }
        let Cohorts { task, sums, mut report, since, .. } = *cohorts;
        // Waiting for room counts as sharing.
        let phases = &mut report.phases;
        phases.sharing = (self.now - since).saturating_sub(phases.verifying + phases.releasing);
        match task {
            Task::Statistics | Task::Report => self.measured(task, &sums),
            _ if sums.is_empty() => self.without_sum(task, report),
            _ => self.take_sums(task, sums, report),
        }
    }

    fn close(&mut self, mut cohort: Cohort, Cohorts { task, seated, sums, report, .. }: &mut Cohorts) {
        let result = self.judge(&mut cohort, report);
        let phases = Phases { training: report.phases.training, ..cohort.phases };
        self.settle(&cohort, result.is_err(), phases.total());
        if phases.total() >= report.phases.total() {
            report.phases = phases;
        }
        (report.bound, report.volunteers) = (cohort.plan.bound, report.volunteers + cohort.plan.roster.len());
        report.faults.extend(cohort.faults.iter().map(|(peer, fault)| (seated[peer].0.clone(), *fault)));
        match result {
            Ok(sum) => {
                report.counted += sum.dealers;
                report.staleness = report.staleness.max(sum.staleness);
                // Only a median or a trimmed mean needs each cohort's own.
                let apart = *task == Task::Train && self.study.keys().aggregate.combine != Combine::Mean;
                let rest =
                    sums.iter_mut().filter(|_| !apart).try_fold(sum, |sum, earlier| earlier.absorb(sum));
                sums.extend(rest);
            }
            Err(failure) => report.failures.push(failure),
        }
    }

    /// A sum with too few good parts is discarded, as it could be nearly one volunteer's.
    fn judge(&mut self, cohort: &mut Cohort, report: &mut RoundReport) -> Result<Sum, Failure> {
        let (dealers, total) = cohort.result.take().unwrap_or(Err(Failure::NoQuorum))?;
        let quorums = cohort.plan.quorums;
        let tally = Tally::from_sums(&total.scalars, dealers.len());
        if !matches!(cohort.plan.task, Task::Statistics | Task::Report) {
            let least_good = self.study.least_dealers(quorums) - quorums.collusion();
            report.not_finite += tally.failed as usize;
            report.overran += Extras::of(&self.study, cohort.plan.task).means(&total.scalars, 0).overran;
            if dealers.len() as f64 - tally.failed < least_good as f64 || tally.weight <= 0.0 {
                self.tell_over(cohort.hash(), &dealers, false);
                return Err(Failure::NotFinite);
            }
        }
        let staleness = (self.checkpoint.rounds + 1).saturating_sub(cohort.round);
        let sum = Sum { dealers: dealers.len(), total, tally, staleness };
        self.unstored.push(Counted { plan: cohort.hash(), dealers });
        Ok(sum)
    }

    /// Bars the guilty, rests those who held the cohort up, and breaks up a cohort that went badly.
    fn settle(&mut self, cohort: &Cohort, failed: bool, time: Millis) {
        let adaptive = cohort.plan.task == Task::Train && self.study.keys().train.deadline.is_none();
        for peer in cohort.plan.roster.iter().chain(&cohort.plan.helper).map(Signed::peer) {
            self.members.all.entry(peer).and_modify(|member| {
                cohort.carriage(peer).into_iter().for_each(|carriage| member.speed.learn(carriage));
                member.relayed = cohort.relayed_from(peer).unwrap_or(member.relayed);
            });
        }
        for peer in cohort.plan.roster.iter().map(Signed::peer) {
            let held_up = matches!(cohort.faults.get(&peer), Some(Fault::Silent | Fault::FalseSum));
            self.members.all.entry(peer).and_modify(|member| {
                member.judge(held_up);
                member.pace(cohort.lag_of(peer).filter(|_| adaptive), time);
            });
        }
        if failed || cohort.faults.values().any(|&fault| fault == Fault::Disputed) {
            self.seating.reshuffle(cohort.plan.roster[0].peer(), &mut self.secrets);
        }
        for &peer in &cohort.guilty {
            self.members.bar(peer);
            self.turn_away(peer, Refusal::Barred);
        }
    }

    /// No cohort gave a sum. A task of the rounds is tried again with new values.
    pub(super) fn without_sum(&mut self, task: Task, report: RoundReport) {
        let on_volunteers = report.failures.contains(&Failure::NotFinite);
        match task {
            Task::Statistics | Task::Report => return self.measured(task, &[]),
            Task::Evaluate => return self.next_task(),
            _ if self.task().is_some_and(|task| task.phase != Phase::Round) => {
                let why = report
                    .failures
                    .first()
                    .map_or("too few volunteers could take part".into(), Failure::to_string);
                return self.fail(&format!("gave no sum, and is never dealt twice in a run: {why}"), None);
            }
            _ => self.failing = if on_volunteers { self.failing + 1 } else { 0 },
        }
        if self.failing < FAILING_LIMIT {
            self.commit(Some(report));
        } else if task == Task::Train && self.study.architecture().is_some() {
            self.end(Ending::Diverged, String::new(), Some(report));
        } else {
            let why =
                format!("failed on too many volunteers, {FAILING_LIMIT} times in a row; each has the cause");
            self.fail(&why, Some(report));
        }
    }

    fn take_sums(&mut self, task: Task, sums: Vec<Sum>, mut report: RoundReport) {
        self.failing = 0;
        let scalars = add_up(sums.iter().map(|sum| sum.total.scalars.clone())).unwrap_or_default();
        let all = Tally::from_sums(&scalars, report.counted);
        let good = report.counted - all.failed as usize;
        let means = Extras::of(&self.study, task).means(&scalars, good);
        let (accuracy, loss) = (means.metrics.get("accuracy"), means.metrics.get("loss"));
        let own = accuracy.zip(loss).map(|(&accuracy, &loss)| Score {
            round: report.round,
            accuracy,
            loss,
            rmse: None,
        });
        report.score = self.score_of(all, report.round).or(own).filter(|_| !self.options.tested);
        report.metrics = means.metrics;
        if let Some(cap) = means.cap {
            self.checkpoint.statistics.get_or_insert_default().cap = Some(cap);
        }
        if task == Task::Train {
            self.checkpoint.bound.steer(all.clipped / good as f64);
            self.updates = sums;
        } else if task != Task::Evaluate {
            report.precision = sums.iter().map(|sum| sum.total.unit).reduce(f64::max);
            let values = add_up(sums.iter().map(|sum| sum.total.values().collect())).unwrap_or_default();
            if let Err(why) = self.store_plain_sum(&values, good) {
                return self.fail(&format!("gave a sum that cannot be kept: {why}"), None);
            }
            // No round's report will say that somebody is missing from this sum.
            if let Some(once) = self.task().filter(|task| task.phase != Phase::Round) {
                let (name, all) = (&once.name, report.volunteers);
                self.report(super::Report::Notice(format!(
                    "The sum of \"{name}\" has {good} of {all} volunteers."
                )));
            }
        }
        if self.task().is_some_and(|task| task.phase == Phase::Round) {
            self.round.take_in(report);
        } else {
            self.checkpoint.metrics.extend(report.metrics);
        }
        self.next_task();
    }

    /// Cuts a task's sum into its outputs.
    fn store_plain_sum(&mut self, mut values: &[f64], volunteers: usize) -> Result<(), String> {
        for (tag, port) in self.task().map(|task| task.outputs.clone()).unwrap_or_default() {
            let own = values.split_off(..port.shape.length()).unwrap_or_default();
            self.checkpoint.summed.insert(tag.clone(), volunteers);
            self.set_global(tag, Table::new(port.shape.columns(), own.to_vec())?.into())?;
        }
        Ok(())
    }

    /// A dealer hears that it was counted only now that the sum is on disk.
    pub(super) fn tell_counted(&mut self) {
        for Counted { plan, dealers } in std::mem::take(&mut self.unstored) {
            self.tell_over(plan, &dealers, true);
        }
    }

    /// Answers a dealer that missed the end of its cohort, unless that is still to come.
    pub(super) fn tell_outcome(&mut self, dealer: PeerKey, plan: Digest) {
        let counts = |it: &Counted| it.plan == plan && it.dealers.contains(&dealer);
        let open = |cohort: &mut Cohort| match &cohort.result {
            Some(result) => result.as_ref().is_ok_and(|(dealers, _)| dealers.contains(&dealer)),
            None => true,
        };
        if !self.stage.cohort(&plan).is_some_and(open) && !self.unstored.iter().any(counts) {
            self.tell_over(plan, &[dealer], self.checkpoint.counted.iter().any(counts));
        }
    }

    fn tell_over(&mut self, plan: Digest, dealers: &[PeerKey], counted: bool) {
        dealers
            .iter()
            .for_each(|&dealer| self.out.send(dealer, Body::Step { plan, step: Step::Over { counted } }));
    }
}

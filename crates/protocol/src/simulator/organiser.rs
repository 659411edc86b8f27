//! The node's host: its jobs, its disk and its reports.

use super::{Due, Seen, Simulation, cost};
use crate::{
    Effect, Event, Machine,
    node::{self, Opening, Report, Station},
};

impl Simulation {
    pub(super) fn restart_node(&mut self) {
        self.unplug(self.node_key, false);
        self.node = Station::new(self.node_identity.clone(), self.secrets.split());
        self.node_life += 1;
        self.open_run();
    }

    pub(super) fn open_run(&mut self) {
        let (study, checkpoint, options) = (self.study.clone(), self.checkpoint.clone(), self.setup.options);
        self.handle_at_node(Event::Host(node::Input::Admissions(self.admissions.clone())));
        self.handle_at_node(Event::Host(node::Input::Open(Box::new(Opening { study, checkpoint, options }))));
    }

    pub(super) fn handle_at_node(&mut self, event: Event<node::Input>) {
        let (life, effects) = (self.node_life, self.node.handle(self.now, event));
        let before = std::mem::replace(&mut self.node_alarm, self.node.wake_at());
        self.set_alarm(self.node_key, before, self.node_alarm);
        for effect in effects {
            if self.node_life != life {
                return;
            }
            if matches!(effect, Effect::Host(node::Output::Report(Report::Task { .. }))) {
                self.plan_dropouts();
            }
            match self.carry_out(self.node_key, effect) {
                Some(node::Output::Work(job)) => {
                    self.schedule(cost::node_job(&self.study), Due::NodeJob(life, job))
                }
                Some(node::Output::Commit(commit)) => {
                    self.schedule(cost::DISK, Due::Commit(life, Box::new(commit.checkpoint)))
                }
                Some(node::Output::Claimed { invite, peer }) => {
                    let claimed = self.admissions.iter_mut().filter(|admission| admission.invite == invite);
                    claimed.for_each(|admission| admission.claimed_by = Some(peer));
                }
                Some(node::Output::Report(report)) => self.note(report),
                Some(node::Output::Deserted) | None => {}
            }
        }
    }

    fn note(&mut self, report: Report) {
        self.show(Seen::Report(&report));
        match &report {
            Report::Round(round) => {
                self.progress = (self.now, if round.done { 0 } else { self.progress.1 + 1 })
            }
            Report::Finished { ending, .. } => self.ending = Some(*ending),
            _ => {}
        }
        self.reports.push(report);
    }
}

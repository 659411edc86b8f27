//! What the API sees of the run in hand, and how it reaches the host.

use std::{collections::BTreeMap, sync::Arc};

use futures::channel::mpsc;
use protocol::{
    PeerKey, Study,
    node::{Input, Report, Waiting, Who},
};
use tokio::sync::{Notify, watch};

use crate::report;

/// The part of a run that ends with the process, and so is not stored.
#[derive(Default)]
pub struct Live {
    pub run: Option<u32>,
    pub volunteers: BTreeMap<PeerKey, Who>,
    /// Each seated volunteer's cohort, from 1.
    pub cohorts: BTreeMap<PeerKey, usize>,
    /// The task that is under way.
    pub task: Option<String>,
    /// Why nothing is.
    pub waiting: Option<String>,
    /// The relays that the run's study names.
    pub relays: Vec<protocol::relays::Address>,
    /// How many volunteers would end that wait, if any would.
    needed: Option<usize>,
}

impl Live {
    pub(super) fn of(run: u32, study: &Study) -> Self {
        Self { run: Some(run), relays: study.keys().relays.addresses(), ..Self::default() }
    }

    pub(super) fn follow(&mut self, study: &Study, report: &Report) {
        match report {
            Report::Joined { who, joined } => {
                self.volunteers.insert(who.peer, who.clone());
                self.waiting.take_if(|_| self.needed.is_some_and(|needed| *joined >= needed));
            }
            Report::Left { who, .. } | Report::Dropped { who, .. } => {
                self.volunteers.remove(&who.peer);
                self.cohorts.remove(&who.peer);
            }
            Report::Waiting(waiting) => {
                self.waiting = report::words_of(study, report);
                self.needed =
                    if let Waiting::Volunteers { needed, .. } = waiting { Some(*needed) } else { None };
            }
            Report::Task { name, .. } => (self.task, self.waiting) = (Some(name.clone()), None),
            Report::Seated(cohorts) => {
                let seats =
                    cohorts.iter().zip(1..).flat_map(|(peers, seat)| peers.iter().map(move |&it| (it, seat)));
                (self.cohorts, self.waiting) = (seats.collect(), None);
            }
            Report::Finished { .. } => (self.task, self.waiting) = (None, None),
            _ => {}
        }
    }
}

/// The host, as seen from the API.
pub struct Remote {
    /// It changes whenever the host has stored or learnt something.
    pub live: watch::Receiver<Live>,
    pub(super) ordered: Arc<Notify>,
    pub(super) inputs: mpsc::UnboundedSender<Input>,
}

impl Remote {
    /// Has the host look at the store now, rather than at its next look.
    pub fn nudge(&self) {
        self.ordered.notify_one();
    }

    /// Sends a volunteer away, for good or for some seconds.
    pub fn dismiss(&self, peer: PeerKey, reason: String, back_after: Option<u32>) {
        drop(self.inputs.unbounded_send(Input::Dismiss { peer, reason, back_after }));
    }
}

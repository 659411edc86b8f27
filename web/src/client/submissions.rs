//! The vectors that a caller has submitted, each on its way into one round's sum.

use std::collections::VecDeque;

use futures::channel::oneshot;
use protocol::{
    Study,
    study::keys::Data,
    tasks::{Call, Reply},
};

/// The most vectors that may wait for their rounds.
const WAITING_LIMIT: usize = 64;

pub struct Submission {
    pub vector: Vec<f32>,
    /// Gets the round that counted it, or why none did.
    pub outcome: oneshot::Sender<Result<u32, String>>,
}

impl Submission {
    pub fn refuse(self, why: impl Into<String>) {
        let _ = self.outcome.send(Err(why.into()));
    }
}

/// A call for a vector.
#[derive(Clone, Copy)]
struct Turn {
    id: u32,
    round: u32,
}

#[derive(Default)]
pub struct Submissions {
    waiting: VecDeque<Submission>,
    /// The call that has no vector yet.
    open: Option<Turn>,
    /// The vector that the machine has. One at a time, so that they are counted in order.
    given: Option<(Turn, Submission)>,
}

impl Submissions {
    pub fn add(&mut self, study: &Study, submission: Submission) {
        if !matches!(study.keys().data, Data::Vector { .. }) {
            submission.refuse("Only a study whose `data.kind` is \"vector\" takes submit.");
        } else if let Err(why) = study.check_vector(&submission.vector) {
            submission.refuse(format!("The vector was refused: {why}."));
        } else if self.waiting.len() >= WAITING_LIMIT {
            submission.refuse(format!("{WAITING_LIMIT} vectors are waiting already, and a round takes one."));
        } else {
            self.waiting.push_back(submission);
        }
    }

    pub fn called(&mut self, call: &Call) {
        self.open = Some(Turn { id: call.id, round: call.round });
    }

    /// The answer to the open call, once there is a vector for it.
    pub fn next_reply(&mut self) -> Option<(u32, Reply)> {
        let turn = self.open.take_if(|_| self.given.is_none() && !self.waiting.is_empty())?;
        let (_, submission) = self.given.insert((turn, self.waiting.pop_front()?));
        Some((turn.id, Reply { model: submission.vector.clone(), examples: 1, ..Reply::default() }))
    }

    /// Nothing was dealt for this call, so its vector is the next one's.
    pub fn lapsed(&mut self, id: u32) {
        self.open.take_if(|turn| turn.id == id);
        if let Some((_, submission)) = self.given.take_if(|(turn, _)| turn.id == id) {
            self.waiting.push_front(submission);
        }
    }

    pub fn settled(&mut self, id: u32, counted: bool) {
        match self.given.take_if(|(turn, _)| turn.id == id) {
            Some((turn, submission)) if counted => drop(submission.outcome.send(Ok(turn.round))),
            Some((Turn { round, .. }, submission)) => submission.refuse(format!(
                "The vector was not counted in round {round}, as far as this tab has heard: its cohort failed, \
                 or the tab lost the node. It is never dealt twice, as two sums that held it could give it away."
            )),
            None => {}
        }
    }

    /// `why` is a sentence.
    pub fn refuse_all(&mut self, why: &str) {
        if let Some((_, submission)) = self.given.take() {
            submission.refuse(format!("The vector was not reported as counted. {why}"));
        }
        self.waiting.drain(..).for_each(|it| it.refuse(format!("The vector was not counted. {why}")));
    }
}

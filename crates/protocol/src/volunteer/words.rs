//! From a volunteer's state to what its owner is shown.

use super::{Out, Peer, State, Status, Stop, Volunteer};

impl Volunteer {
    fn state(&self) -> (State, String) {
        let (state, words) = match (self.stop.as_ref().or(self.over.as_ref()), &self.rounds) {
            (Some(Stop::Left), _) => (State::Left, "You have left. Nothing more is sent."),
            (Some(Stop::Dismissed(_)), _) => {
                (State::Left, "The node has sent this device away. Nothing more is sent.")
            }
            (Some(Stop::Failed(_)), _) => (State::Error, "Stopped."),
            (Some(Stop::OwnBudgetSpent), _) => {
                (State::Finished, "Your privacy budget for this study is spent.")
            }
            (Some(Stop::Ended(ending)), _) => (State::Finished, ending.words()),
            _ if let Some((state, words)) = &self.note => return (*state, words.clone()),
            _ if self.unreachable => (State::Reconnecting, "The node cannot be reached. Trying again…"),
            _ if self.study.is_none() => (State::Loading, "Reaching the node…"),
            (None, Some(rounds)) => return rounds.state(self.lobby),
            _ if self.loading > 0 && self.study.as_ref().is_some_and(|it| it.local_schema().is_none()) => {
                (State::Loading, "Reading the study…")
            }
            _ if self.loading > 0 => (State::Loading, "Reading the data…"),
            _ if self.data.is_none() => (State::NeedsData, "Choose your file. It stays on this device."),
            _ => (State::Ready, "Ready. Nothing about your data is sent until you join."),
        };
        (state, words.to_owned())
    }

    pub(super) fn status(&self) -> Status {
        let (state, words) = self.state();

        let (problem, links) = match &self.stop {
            Some(Stop::Failed(why) | Stop::Dismissed(why)) => (Some(why.clone()), Vec::new()),
            Some(Stop::Left) => (None, Vec::new()),
            _ => (self.peer.problem.clone(), self.peer.mesh.links()),
        };
        let Peer { epsilon_spent, counted, traffic, out: Out { run, round, .. }, .. } = self.peer;
        Status {
            state,
            words,
            problem,
            oddities: self.peer.oddities.clone(),
            paused: self.peer.paused,
            unreachable: self.unreachable,
            run,
            round,
            counted,
            data: self.data.clone(),
            links,
            traffic,
            epsilon_spent,
        }
    }
}

//! From one run to the next: the node's welcome, and the end of a volunteer's part in a run.

use bytes::Bytes;

use super::{
    Consent, Debit, Output, Role, State, Stop, Volunteer,
    breach::{Breach, require},
    rounds::Rounds,
};
use crate::{Body, Effect, Study, worker::Job};

/// An honest node never offers runs faster than this many can be read for.
const LOADING_LIMIT: usize = 16;

impl Volunteer {
    pub(super) fn welcome(&mut self, text: Bytes, slice: Option<u32>, run: u32) -> Result<(), Stop> {
        let unreadable = |why: String| Stop::Failed(format!("The node's study cannot be read: {why}."));
        let text = str::from_utf8(&text).map_err(|error| unreadable(error.to_string()))?;
        if std::mem::replace(&mut self.welcomed, true) && run <= self.peer.out.run {
            return Ok(());
        }
        let same_run = std::mem::replace(&mut self.peer.out.run, run) == run;
        (self.unreachable, self.note) = (false, None);
        self.tell_invites();
        if same_run && self.study.as_ref().is_some_and(|study| study.text() == text) {
            self.rounds.iter_mut().for_each(|rounds| rounds.join(&mut self.peer));
            return Ok(());
        }
        let study = Study::parse(text);
        let same_terms = match (&study, &self.study) {
            (Ok(study), Some(last)) => study.has_terms_of(last),
            _ => false,
        };
        let follows = self.stays || same_terms && !same_run;
        require(self.study.is_none() || follows && self.loading < LOADING_LIMIT, Breach::OtherTerms)?;
        let study = study.map_err(|error| unreadable(error.to_string()))?;
        self.agreed &= same_terms && !study.graph().has_single_sum();
        self.offer(study, slice)
    }

    fn offer(&mut self, study: Study, slice: Option<u32>) -> Result<(), Stop> {
        let helps = self.peer.role == Role::Helper;
        let pinned = study.helper() == Some(self.peer.identity.key());
        if helps && !pinned && self.study.is_none() {
            return Err(Stop::Failed(
                "The study does not pin this helper's key in `aggregate.helper`.".to_owned(),
            ));
        }
        self.drop_rounds();
        let peer = &mut self.peer;
        (self.over, self.data, self.lobby, self.stale_loads) = (None, None, None, self.loading);
        (peer.problem, peer.epsilon_spent, peer.out.round) = (None, None, 0);
        (peer.counted, peer.traffic, peer.oddities) = Default::default();
        peer.debits.iter_mut().for_each(|debit| *debit = Debit::Stale);
        peer.mesh.allow(peer.role == Role::Tab && study.graph().has_mesh(), &mut peer.out);
        if self.study.as_ref().is_some_and(|last| last.keys().turn != study.keys().turn) {
            peer.out.effects.push(Effect::Turn(None));
        }
        peer.mesh.circuits.use_relays(Vec::new(), &mut peer.out);
        peer.out.effects.push(Effect::Limit(study.message_limit()));
        peer.out.host(Output::Offer { study: study.clone(), slice });
        if study.budget().is_some() && !helps {
            peer.ask_ledger(Debit::Nothing, study.hash(), None);
        }
        let needs_file = study.local_schema().is_some() && !helps;
        (self.study, self.agreed) = (Some(study), if helps { pinned } else { self.agreed });
        if helps && !pinned {
            let words = "This run does not pin this helper's key. Waiting for one that does…";
            self.note = Some((State::Waiting, words.to_owned()));
        }
        if !needs_file {
            self.load(None);
        }
        Ok(())
    }

    pub(super) fn load(&mut self, file: Option<Bytes>) {
        let Some(study) = &self.study else { return };
        self.loading += 1;
        self.peer.out.host(Output::Work(Job::Load { study: study.text().to_owned(), file }));
    }

    pub(super) fn tell_invites(&mut self) {
        if let (true, Some(invites)) = (self.welcomed, &self.peer.invites) {
            self.peer.out.send(self.peer.node, Body::Invites(invites.iter().copied().collect()));
        }
    }

    pub(super) fn join_when_ready(&mut self) {
        let free = self.loading == 0 && self.rounds.is_none() && self.over.is_none();
        let (true, Some(study), Some(data)) = (free && self.agreed && self.welcomed, &self.study, &self.data)
        else {
            return;
        };
        self.peer.out.host(Output::Agreed(Consent { node: self.peer.node, study: study.text().to_owned() }));
        self.peer.mesh.circuits.use_relays(study.keys().relays.addresses(), &mut self.peer.out);
        self.rounds.insert(Rounds::new(study.clone(), data.fingerprint)).join(&mut self.peer);
    }

    /// The run is over for this volunteer, which stays connected for the next.
    pub(super) fn stay(&mut self, stop: Stop) {
        self.drop_rounds();
        self.peer.mesh.circuits.use_relays(Vec::new(), &mut self.peer.out);
        self.peer.out.send(self.peer.node, Body::Pause);
        (self.over, self.peer.reported) = (Some(stop), false);
    }

    pub(super) fn drop_rounds(&mut self) {
        self.rounds.take().into_iter().for_each(|rounds| rounds.close(&mut self.peer));
    }
}

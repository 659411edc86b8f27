//! Letting peers in and out, and keeping them told of their company.

use super::{
    Node, Output,
    executor::Stage,
    members::Member,
    report::{Report, Waiting, Who},
};
use crate::{
    Body, Effect, Millis, PeerKey, Signed,
    identity::Pass,
    message::{REASON_LIMIT, Refusal},
    turn::Login,
    value::{Config, Scalar},
    wire::{Element, Tensor},
};

/// How many strangers are each reported as they are turned away. Later ones are, ever more rarely.
const STRANGERS_TOLD: u32 = 1000;
/// News goes to everybody, so the more there are, the more changes are folded into it.
const NEWS_DELAY: Millis = 100;
const TOLD_A_MILLISECOND: usize = 4;

impl Node {
    pub(super) fn hello(&mut self, peer: PeerKey, pass: Signed<Pass>, tab: bool) {
        let slice = match self.members.admit(peer, pass.clone(), tab, self.options.slices) {
            Ok(slice) => slice,
            Err(Refusal::UnknownInvite) if self.members.keep_for_helper(peer, pass, tab) => return,
            Err(refusal) => return self.turn_away(peer, refusal),
        };
        self.out.effects.push(Effect::Admit(peer));
        let scores = self.checkpoint.scores.clone();
        let study = Tensor::flat("study", Element::U8, self.study.text().to_owned());
        self.out.send_with(peer, Body::Welcome { slice, scores }, study);
        if matches!(self.stage, Stage::Finished) {
            self.send_manifest(peer);
        }
    }

    pub(super) fn join(&mut self, peer: PeerKey) {
        let select = &self.study.keys().select;
        let unfit = |it: &&Member| !it.selected && !select.is_empty() && Some(peer) != self.study.helper();
        if let Some(who) = self.members.all.get(&peer).filter(unfit).map(|member| member.who.clone()) {
            let needs: Vec<_> = select.iter().map(|(name, value)| format!("{name} = {value}")).collect();
            let reason = format!("the study needs a device with {}", needs.join(", "));
            self.dismiss(peer, &reason, None);
            return self.report(Report::Dropped { who, reason });
        }
        match self.members.claim(peer) {
            Ok(claimed) => {
                claimed.into_iter().for_each(|invite| self.out.host(Output::Claimed { invite, peer }))
            }
            Err(refusal) => return self.turn_away(peer, refusal),
        }
        let was_stuck = self.reason_to_wait().is_some();
        let Some(member) = self.members.set_joined(peer, Some(self.now)) else { return };
        member.fetched = 0;
        let who = member.who.clone();
        if let Some(login) = self.turn.as_ref().filter(|_| who.tab) {
            self.out.send(peer, Body::Turn(login.clone()));
        }
        self.report(Report::Joined { who, joined: self.members.joined() });
        self.plan_news();
        let gathering = self.announced.last_mut().and_then(|latest| latest.gathering.as_mut());
        match (&self.stage, gathering) {
            (Stage::Gathering, Some(gathering)) => {
                if was_stuck {
                    gathering.restart(self.now);
                }
                if !gathering.is_chosen() || Some(peer) == self.study.helper() {
                    self.send_manifest(peer);
                }
            }
            (Stage::Scattering(_), _) => self.send_manifest(peer),
            _ => {}
        }
        // A helper sends its invites before it joins.
        if Some(peer) == self.study.helper() {
            for (peer, (pass, tab)) in std::mem::take(&mut self.members.before_helper) {
                self.hello(peer, pass, tab);
            }
        }
    }

    pub(super) fn renew_turn(&mut self, login: Login) {
        for tab in self.members.volunteers().filter(|member| member.who.tab) {
            self.out.send(tab.who.peer, Body::Turn(login.clone()));
        }
        self.turn = Some(login);
    }

    /// Takes a device's properties, and notes whether they are what the study asks for.
    pub(super) fn select(&mut self, peer: PeerKey, properties: &Config) {
        let meets = |(name, wanted): (&String, &Scalar)| {
            let has = properties.get(name);
            wanted.number().map_or(has == Some(wanted), |least| has.and_then(Scalar::number) >= Some(least))
        };
        self.members
            .all
            .entry(peer)
            .and_modify(|it| it.selected = self.study.keys().select.iter().all(meets));
    }

    pub(super) fn dismiss(&mut self, peer: PeerKey, reason: &str, back_after: Option<u32>) {
        if self.members.all.contains_key(&peer) {
            self.out.send(
                peer,
                Body::Dismiss { reason: reason.chars().take(REASON_LIMIT).collect(), back_after },
            );
            self.part_with(peer);
        }
    }

    /// Forgets a peer that has gone, or is being sent away.
    pub(super) fn part_with(&mut self, peer: PeerKey) {
        self.pause(peer);
        self.members.before_helper.remove(&peer);
        self.members.all.remove(&peer);
    }

    /// Takes a member out of the run until it joins again.
    pub(super) fn pause(&mut self, peer: PeerKey) {
        let Some(member) = self.members.set_joined(peer, None) else { return };
        member.told_lobby = None;
        let who = member.who.clone();
        self.announced.iter_mut().filter_map(|it| it.gathering.as_mut()).for_each(|it| it.forget(&peer));
        match &mut self.stage {
            Stage::Scattering(parts) => parts.forget(peer),
            Stage::Summing(cohorts) => cohorts.lose(peer, &mut self.out),
            Stage::Finished => return self.tell_if_deserted(),
            _ => {}
        }
        self.report(Report::Left { who, joined: self.members.joined() });
        self.plan_news();
    }

    pub(super) fn tell_if_deserted(&mut self) {
        if self.members.joined() == 0 {
            self.out.host(Output::Deserted);
        }
    }

    pub(super) fn drop_peer(&mut self, peer: PeerKey, reason: String) {
        let stranger = Who { peer, name: None, tab: false };
        let member = self.members.all.get(&peer).map(|member| member.who.clone());
        // Anybody can knock, and must not be able to fill the run's log by it.
        self.strangers = self.strangers.saturating_add(u32::from(member.is_none()));
        if member.is_some() || self.strangers <= STRANGERS_TOLD || self.strangers.is_power_of_two() {
            self.report(Report::Dropped { who: member.unwrap_or(stranger), reason: reason.clone() });
        }
        self.part_with(peer);
        self.out.effects.push(Effect::Drop { peer, reason });
    }

    pub(super) fn turn_away(&mut self, peer: PeerKey, refusal: Refusal) {
        self.out.send(peer, Body::Refused(refusal));
        let reason = match refusal {
            Refusal::UnknownInvite => "its link is unknown or revoked",
            Refusal::UsedInvite => "its link is for one volunteer, and has been used",
            Refusal::Barred => "it is barred for a deal that was certainly false",
            Refusal::Full => "the node is full",
        };
        self.drop_peer(peer, reason.to_owned());
    }

    pub(super) fn turn_away_lapsed(&mut self) {
        self.members.lapsed().into_iter().for_each(|(peer, refusal)| self.turn_away(peer, refusal));
    }

    /// What no round can start without, if anything is lacking.
    pub fn reason_to_wait(&self) -> Option<Waiting> {
        let joined = self.members.joined();
        let least = if matches!(self.stage, Stage::Scattering(_)) { 1 } else { self.study.keys().cohort.min };
        match if self.started { Some(least) } else { self.options.start_at.map(|count| count.max(least)) } {
            None => Some(Waiting::Organiser { joined }),
            Some(needed) if joined < needed => Some(Waiting::Volunteers { joined, needed }),
            Some(_) if self.members.lacks_helper() => Some(Waiting::Helper),
            Some(_) => matches!(self.stage, Stage::Awaiting).then_some(Waiting::Controller),
        }
    }

    pub(super) fn plan_news(&mut self) {
        let delay = NEWS_DELAY.max((self.members.joined() / TOLD_A_MILLISECOND) as Millis);
        self.news_at.get_or_insert(self.now + delay);
    }

    /// Tells the organiser and the members what is waited for, and members whom to link up with.
    pub(super) fn tell_news(&mut self) {
        let due = self.news_at.take_if(|at| *at <= self.now).is_some();
        if !matches!(self.stage, Stage::Lobby | Stage::Gathering | Stage::Scattering(_) | Stage::Awaiting) {
            return;
        }
        let waiting = self.reason_to_wait();
        if std::mem::replace(&mut self.waiting, waiting) != waiting {
            waiting.into_iter().for_each(|waiting| self.report(Report::Waiting(waiting)));
            self.plan_news();
        }
        if !due {
            return;
        }
        let lobby = match waiting {
            Some(Waiting::Volunteers { joined, needed }) => (joined as u32, Some(needed as u32)),
            Some(Waiting::Organiser { joined }) => (joined as u32, None),
            _ => (0, Some(0)),
        };
        for (&peer, member) in self.members.all.iter_mut().filter(|(_, member)| member.joined.is_some()) {
            if member.told_lobby.replace(lobby) != Some(lobby) {
                self.out.send(peer, Body::Lobby { joined: lobby.0, needed: lobby.1 });
            }
        }
        if self.study.graph().has_mesh() || !self.study.keys().relays.servers.is_empty() {
            self.introduce_neighbours();
        }
    }

    fn introduce_neighbours(&mut self) {
        let cohort = &self.study.keys().cohort;
        let sample = self.gatherings().last().filter(|_| self.study.keys().aggregate.sample.is_some());
        let joined = self.members.volunteers().map(|member| member.who.peer);
        let joined = joined.filter(|peer| sample.is_none_or(|sample| sample.asks(peer))).collect();
        let likely = self.members.to_seat(&joined, cohort.min);
        self.seating = self.seating.reseat(&likely, cohort.min.min(likely.len()).max(1), cohort.size);
        for cohort in &self.seating.0 {
            let neighbours: Vec<_> =
                cohort.iter().map(|peer| (*peer, self.members.all[peer].who.tab)).collect();
            for peer in cohort {
                if let Some(member) =
                    self.members.all.get_mut(peer).filter(|member| member.told_cohort != *cohort)
                {
                    member.told_cohort = cohort.clone();
                    self.out.send(*peer, Body::Neighbours(neighbours.clone()));
                }
            }
        }
    }
}

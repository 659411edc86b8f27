//! A volunteer's seat in one cohort, where it is a dealer, a holder or both.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::{Out, Output, breach::Breach, dealer::Dealer, holder::Holder, mesh::Mesh, status::Traffic};
use crate::{
    Body, Digest, Effect, Identity, Message, Millis, PeerKey, Signed,
    identity::Statement,
    message::Step,
    plan::{DealHeader, Plan},
    wire::{Element, Tensor},
    worker::{CohortResult, Job},
};

/// More sums and challenges than the node's final check ever needs.
const REQUEST_LIMIT: u32 = 64;

pub struct Seat {
    pub plan: Plan,
    pub hash: Digest,
    node: PeerKey,
    dealer: Option<Dealer>,
    holder: Option<Holder>,
    gone: BTreeSet<PeerKey>,
    /// The pairs of dealer and holder whose share has been passed on.
    passed_on: BTreeSet<(PeerKey, PeerKey)>,
    requests: u32,
}

impl Seat {
    pub fn new(plan: Plan, node: PeerKey, holder: Option<Holder>) -> Self {
        let (gone, passed_on) = Default::default();
        Self { hash: plan.digest(), plan, node, dealer: None, holder, gone, passed_on, requests: 0 }
    }

    fn step(&self, step: Step) -> Body {
        Body::Step { plan: self.hash, step }
    }

    /// A share of this plan, for this volunteer or to pass on. One that is not genuine is ignored: the
    /// peer that handed it over may only be passing it on.
    pub fn share(&mut self, from: PeerKey, message: Message, mesh: &Mesh, out: &mut Out) {
        let (Body::Share(header), Some(receiver)) = (&message.body, message.receiver) else { return };
        // Those who pass a share on vouch for its sender, so nobody can use up the routes of another's.
        if self.plan.dealer_index(message.sender) != Some(header.value.dealer.into()) {
            return;
        }
        if receiver == out.sender {
            if let Some(sealed) =
                message.tensor("sealed").filter(|_| self.plan.has_header(&self.hash, header))
            {
                self.open(from, header.value.clone(), sealed, out);
            }
        } else if from == message.sender
            && self.plan.holder_index(receiver).is_some()
            && mesh.is_linked(receiver)
            && self.passed_on.insert((from, receiver))
        {
            out.effects.push(Effect::Send { to: receiver, message: message.passed_on() });
        }
    }

    fn open(&mut self, from: PeerKey, header: DealHeader, sealed: Bytes, out: &mut Out) {
        if self.holder.as_mut().is_some_and(|holder| holder.takes(header.dealer, from)) {
            out.host(Output::Work(Job::Open { header, sealed }));
        }
    }

    /// A step from the node.
    pub fn told(
        &mut self,
        now: Millis,
        step: Step,
        identity: &Identity,
        mesh: &mut Mesh,
        out: &mut Out,
    ) -> Result<(), Breach> {
        match (step, &mut self.holder) {
            (Step::Gone(peer), holder) => {
                if let Some(dealer) = self.plan.dealer_index(peer) {
                    self.gone.insert(peer);
                    mesh.give_up(peer);
                    holder.iter_mut().for_each(|holder| holder.give_up(dealer));
                    self.dealer.iter_mut().for_each(|dealer| dealer.forget(peer));
                }
            }
            (Step::Resend { holder }, _) => {
                self.dealer.iter_mut().for_each(|dealer| dealer.resend(holder, mesh, out))
            }
            (Step::Dealers(dealers), Some(holder)) => holder.expect(now, dealers),
            (Step::Verify { headers, key }, Some(holder)) => {
                self.dealer = None;
                if let Some(dealers) = holder.verify((&self.plan, &self.hash), headers, key)? {
                    out.host(Output::Work(Job::Query { dealers, key }));
                }
            }
            (Step::Propose(dealers), Some(holder)) => {
                if let Some(survivors) = holder.agree(self.hash, dealers)? {
                    out.send(self.node, self.step(Step::Agreed(identity.sign(survivors))));
                }
            }
            (Step::Release { signatures, fetch }, Some(holder)) if self.requests < REQUEST_LIMIT => {
                self.requests += 1;
                out.host(Output::Work(Job::Sum { dealers: holder.release(&self.plan, &signatures)?, fetch }));
            }
            (Step::Challenge(challenge), Some(holder))
                if holder.has_released() && self.requests < REQUEST_LIMIT =>
            {
                self.requests += 1;
                out.host(Output::Work(Job::Products { challenge }));
            }
            _ => {}
        }
        Ok(())
    }

    /// The worker has finished a job of this plan.
    pub fn worked(&mut self, result: CohortResult, identity: &Identity, out: &mut Out) {
        let (step, tensor) = match result {
            CohortResult::Dealt { header, sealed } => return self.dealt(identity.sign(header), sealed, out),
            CohortResult::Opened { dealer, kept } => {
                return self.holder.iter_mut().for_each(|holder| holder.opened(dealer, kept));
            }
            CohortResult::Answers { dealers, answers } => {
                let shape = [dealers.len(), answers.len() / dealers.len().max(1)].map(|side| side as u32);
                let Some(rows) = Tensor::flat("answers", Element::U8, answers).reshaped(&shape) else {
                    return;
                };
                (Step::Answers(dealers), rows)
            }
            CohortResult::Sum { sum, element_bytes } => (
                Step::Sum,
                Tensor::flat("sum", if element_bytes == 4 { Element::U32 } else { Element::U64 }, sum),
            ),
            CohortResult::Products { challenge, products } => {
                (Step::Products(challenge), Tensor::flat("products", Element::U8, products))
            }
        };
        out.send_with(self.node, self.step(step), tensor);
    }

    fn dealt(&mut self, header: Signed<DealHeader>, mut sealed: Vec<Option<Bytes>>, out: &mut Out) {
        if let Some(own) = self.plan.holder_index(out.sender).and_then(|own| sealed[own].take()) {
            self.open(out.sender, header.value.clone(), own, out);
        }
        let holders =
            self.plan.holders().iter().map(|holder| Some(holder.peer()).filter(|it| !self.gone.contains(it)));
        let direct = self.plan.roster[usize::from(header.value.dealer)].value.mesh;
        self.dealer =
            Some(Dealer::new(header, direct, holders.zip(sealed).map(|(holder, sealed)| holder.zip(sealed))));
    }

    /// Does whatever the links and the time now allow.
    pub fn advance(&mut self, now: Millis, mesh: &Mesh, traffic: &mut Traffic, out: &mut Out) {
        if let Some(header) = self.dealer.as_mut().and_then(|dealer| dealer.dispatch(mesh, traffic, out)) {
            out.send(self.node, self.step(Step::Dealt(header)));
        }
        if let Some(step) = self.holder.as_mut().and_then(|holder| holder.report(now)) {
            out.send(self.node, self.step(step));
        }
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.holder.as_ref()?.wake_at()
    }
}

//! The attacks that are in a volunteer's messages. The attacker sees every packet, and knows only its own key.

use bytes::Bytes;
use rand::RngExt;
use secagg::Encoded;

use super::{Attack, Control, Moment, Order, Packet, Tap};
use crate::{
    Body, Identity, Message, PeerKey, Secrets, Signed, Study,
    identity::Statement,
    message::Step,
    plan::{DealHeader, Plan},
    seal::Binding,
    tally,
    wire::{Element, Tensor},
};

/// Where the sender and the receiver end, in a message's bytes.
const KEYS_END: usize = 68;

/// A header, and each holder's sealed share.
type SealedDeal = (Signed<DealHeader>, Vec<Option<Vec<u8>>>);

struct Mischief {
    attack: Attack,
    identity: Identity,
    me: PeerKey,
    node: PeerKey,
    study: Study,
    secrets: Secrets,
    /// The plan that it was last given.
    plan: Option<Plan>,
    /// Its second deal in that plan.
    second: Option<SealedDeal>,
    withheld: Vec<Packet>,
}

/// The tap that plays an attack, unless the attack is all in the deal.
pub fn tap(
    attack: Attack,
    identity: Identity,
    node: PeerKey,
    study: Study,
    secrets: Secrets,
) -> Option<Box<Tap>> {
    use Attack::*;
    let play = match attack {
        TwoHeaders => Mischief::deal_twice,
        CopiedDeal => Mischief::copy,
        LateDeal => Mischief::withhold,
        FalseAnswers | FalseSum | FalseProducts => Mischief::lie,
        DropsForwarded | CorruptsForwarded => Mischief::forward,
        Scrambled | Garbled(_) | Oversized(_) | Silent(_) => Mischief::misspeak,
        _ => return None,
    };
    let (me, plan, second, withheld) = (identity.key(), None, None, Vec::new());
    let mut mischief = Mischief { attack, identity, me, node, study, secrets, plan, second, withheld };
    Some(Box::new(move |packet, control| {
        if let (true, Body::Plan(plan)) = (packet.to == me, &packet.message.body) {
            (mischief.plan, mischief.second) = (Some(plan.value.clone()), None);
            mischief.withheld.clear();
        }
        play(&mut mischief, packet, control).into_iter().collect()
    }))
}

/// Changes the lowest bit of every eighth byte, which keeps nearly any field element in its field.
fn corrupt(message: &mut Message) {
    for tensor in &mut message.tensors {
        let mut data = tensor.data().to_vec();
        data.iter_mut().step_by(8).for_each(|byte| *byte ^= 1);
        let slice = tensor.slice();
        *tensor = Tensor::flat(&slice.name, slice.element, data);
    }
}

impl Mischief {
    /// The moment of a packet that the attacker wrote and sends itself.
    fn own(&self, packet: &Packet) -> Option<Moment> {
        Moment::of(&packet.message.body)
            .filter(|_| packet.from == self.me && packet.message.sender == self.me)
    }

    fn deal_twice(&mut self, mut packet: Packet, _: &mut Control) -> Option<Packet> {
        if self.own(&packet) == Some(Moment::Share) && self.secrets.random_ratio(1, 4) {
            self.second = self.second.take().or_else(|| self.second_deal());
            let (header, shares) = self.second.as_ref()?;
            let sealed = shares[self.plan.as_ref()?.holder_index(packet.message.receiver?)?].clone()?;
            packet.message.body = Body::Share(header.clone());
            packet.message.tensors = vec![Tensor::flat("sealed", Element::U8, sealed)];
        }
        Some(packet)
    }

    /// A good deal of nothing.
    fn second_deal(&mut self) -> Option<SealedDeal> {
        let (plan, secrets) = (self.plan.as_ref()?, &mut self.secrets);
        let zero = Encoded { values: vec![0; self.study.trainable_count()], clipped: false };
        let scalars = vec![0; tally::ranges(self.study.level()).len()];
        let deal = self.study.scheme(plan).ok()?.deal(&self.me.0, &zero, &scalars, secrets).ok()?;
        let hash = plan.digest();
        let binding = |holder| Binding { plan: hash, dealer: self.me, holder };
        let header = DealHeader {
            plan: hash,
            dealer: plan.dealer_index(self.me)? as u16,
            commitments: deal.commitments,
            sealed_seed: plan.node_key.seal(binding(None), &deal.seed, secrets)?,
        };
        let shares = (plan.holders().iter().zip(&deal.shares).enumerate())
            .map(|(index, (holder, share))| holder.value.seal_key.seal(binding(Some(index)), share, secrets));
        Some((self.identity.sign(header), shares.collect()))
    }

    /// Sends all that the next dealer of the roster deals, signed anew, in place of its own deal.
    fn copy(&mut self, packet: Packet, control: &mut Control) -> Option<Packet> {
        if matches!(self.own(&packet), Some(Moment::Share | Moment::Dealt)) {
            return None;
        }
        let mut message = packet.message.clone();
        if let Body::Share(header) | Body::Step { step: Step::Dealt(header), .. } = &mut message.body
            && let Some(plan) = &self.plan
            && let Some(dealer) = plan.dealer_index(self.me)
            && plan.roster[(dealer + 1) % plan.roster.len()].peer() == packet.from
            && packet.from == message.sender
        {
            *header = self.identity.sign(DealHeader { dealer: dealer as u16, ..header.value.clone() });
            message.sender = self.me;
            control.order(Order::Inject(Packet::new(self.me, self.node, message)));
        }
        Some(packet)
    }

    fn withhold(&mut self, packet: Packet, control: &mut Control) -> Option<Packet> {
        let late = match self.own(&packet) {
            Some(Moment::Share) => true,
            Some(Moment::Dealt) => self.secrets.random(),
            _ => false,
        };
        if late {
            self.withheld.push(packet);
            return None;
        }
        // Each holder's first answer shows that the key is out.
        if let Body::Step { plan, step: Step::Answers(_) } = &packet.message.body
            && self.plan.as_ref().is_some_and(|own| own.digest() == *plan)
        {
            let due = |it: &mut Packet| [Some(packet.from), Some(self.node)].contains(&it.message.receiver);
            self.withheld.extract_if(.., due).for_each(|late| control.order(Order::Inject(late)));
        }
        Some(packet)
    }

    fn lie(&mut self, mut packet: Packet, _: &mut Control) -> Option<Packet> {
        if let (Attack::FalseAnswers, Some(Moment::Answers))
        | (Attack::FalseSum, Some(Moment::Sum))
        | (Attack::FalseProducts, Some(Moment::Products)) = (self.attack, self.own(&packet))
        {
            let honest = packet.message.tensor("answers");
            corrupt(&mut packet.message);
            self.spare_some(&mut packet.message, honest);
        }
        Some(packet)
    }

    /// Puts back a random half of the true answers, so that different dealers are lied about each time.
    fn spare_some(&mut self, message: &mut Message, honest: Option<Bytes>) {
        if let (Body::Step { step: Step::Answers(dealers), .. }, Some(honest)) = (&message.body, honest) {
            let length = (honest.len() / dealers.len().max(1)).max(1);
            let rows = honest.chunks(length).zip(message.tensors[0].data().chunks(length));
            let rows: Vec<_> =
                rows.map(|(truth, lie)| if self.secrets.random() { truth } else { lie }).collect();
            message.tensors = vec![Tensor::flat("answers", Element::U8, rows.concat())];
        }
    }

    fn forward(&mut self, mut packet: Packet, _: &mut Control) -> Option<Packet> {
        let passed_on = packet.message.sender != self.me || matches!(packet.message.body, Body::Chunk { .. });
        if packet.from == self.me && passed_on {
            corrupt(&mut packet.message);
            return (self.attack == Attack::CorruptsForwarded).then_some(packet);
        }
        Some(packet)
    }

    fn misspeak(&mut self, mut packet: Packet, control: &mut Control) -> Option<Packet> {
        let bytes = match (self.attack, self.own(&packet)) {
            (Attack::Silent(from), Some(moment)) if moment >= from => return None,
            (Attack::Scrambled, _) if packet.from == self.me && self.secrets.random_ratio(1, 8) => {
                let mut whole = packet.message.encode().concat();
                // A change to a key or to the bulk says little, so it goes between them.
                let at = self.secrets.random_range(KEYS_END..whole.len().min(KEYS_END + 64));
                whole[at] ^= 1 << self.secrets.random_range(0..8);
                whole.into()
            }
            (Attack::Garbled(at), Some(moment)) if moment == at => {
                let whole = packet.message.encode().concat();
                Bytes::from(whole[..self.secrets.random_range(0..whole.len())].to_vec())
            }
            (Attack::Oversized(at), Some(moment)) if moment == at => {
                let bulk = vec![0; self.study.message_limit() + 1];
                packet.message.tensors = vec![Tensor::flat("bulk", Element::U8, bulk)];
                // The head alone must get it refused.
                packet.message.encode().swap_remove(0)
            }
            _ => return Some(packet),
        };
        control.order(Order::InjectBytes(self.me, packet.to, bytes));
        None
    }
}

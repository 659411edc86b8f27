//! Hostile volunteers under an honest node.

use std::collections::BTreeSet;

use tabswarm_protocol::{
    Body, Message, PeerKey,
    message::{Refusal, Step},
    node::{Fault, Report},
    seal::SealKey,
    simulator::{Attack, Moment, Order, Packet, Recruit, Setup},
    volunteer::Role,
    wire::{Element, Tensor},
    worker::Job,
};

use crate::rig::{FALSE_PROOFS, FALSE_SEEDS, HELPER, Swarm, WIDE, shared, step, study};

/// A run that has been completed with no honest tab wronged.
fn attacked(attack: Attack, (hostile, tabs): (usize, usize), overrides: &[&str]) -> Swarm {
    println!("{attack:?} by {hostile} of {tabs}, with {overrides:?}");
    let setup = Setup { link_failure: 0.2, ..Setup::new(tabs as u64, tabs) };
    let mut swarm =
        Swarm::empty(study(overrides), setup).with(tabs - hostile, None).with(hostile, Some(attack));
    swarm.complete();
    swarm
}

fn counted(swarm: &Swarm) -> BTreeSet<PeerKey> {
    swarm.audit.borrow().sums.iter().flat_map(|sum| sum.dealers.clone()).collect()
}

#[test]
fn no_attack_by_t_tabs_fails_a_round() {
    for attack in Attack::all() {
        let cohort =
            if matches!(attack, Attack::Garbled(_) | Attack::Oversized(_)) { (1, 5) } else { (2, 9) };
        let swarm = attacked(attack, cohort, &[]);
        assert_eq!(swarm.rounds().len(), 2, "{:#?}", swarm.rounds());
    }
}

#[test]
fn three_different_attacks_at_once_fail_no_round_of_sixteen() {
    use Attack::*;
    for attacks in [[OffPolynomial, FalseAnswers, FalseSum], [TwoHeaders, FalseProducts, Silent(Moment::Sum)]]
    {
        let swarm = Swarm::empty(study(&[]), Setup::new(1, 16)).with(13, None);
        let mut swarm = attacks.into_iter().fold(swarm, |swarm, attack| swarm.with(1, Some(attack)));
        swarm.complete();
        assert_eq!(swarm.rounds().len(), 2, "{:#?}", swarm.rounds());
    }
}

#[test]
fn a_deal_that_is_certainly_false_is_never_counted_and_bars_its_dealer() {
    let seeds = FALSE_SEEDS.map(|attack| (attack, Fault::FalseSeed));
    for (attack, fault) in FALSE_PROOFS.map(|attack| (attack, Fault::FalseProof)).into_iter().chain(seeds) {
        for overrides in [&[][..], &[WIDE], &[HELPER]] {
            let swarm = attacked(attack, (1, 5), overrides);
            let liar = swarm.tabs[4];
            assert_eq!(swarm.counted(), [4, 4]);
            assert_eq!(swarm.faulted(|it| it == fault), [liar]);
            assert_eq!(swarm.status(liar).problem, Some(Refusal::Barred.to_string()));
        }
    }
}

#[test]
fn a_holder_opens_no_share_that_was_copied_under_another_name() {
    let mut swarm =
        Swarm::empty(study(&[]), Setup::new(1, 5)).with(4, None).with(1, Some(Attack::CopiedDeal));
    let jobs = swarm.record_jobs();
    swarm.run_attempts(1);
    let copier = swarm.tabs.iter().filter(|&&tab| tab < swarm.tabs[4]).count() as u16;
    let (mut offered, mut queried) = (0, 0);
    for (_, job) in jobs.borrow().iter().filter(|(peer, _)| *peer != swarm.tabs[4]) {
        offered += usize::from(matches!(job, Job::Open { header, .. } if header.dealer == copier));
        queried += usize::from(matches!(job, Job::Query { dealers, .. } if dealers.contains(&copier)));
    }
    assert_eq!((offered, queried), (3, 0));
}

#[test]
fn a_deal_made_after_the_key_is_out_is_never_opened() {
    let study = study(&["train.rounds=6"]);
    let mut swarm = Swarm::empty(study, Setup::new(1, 5)).with(4, None).with(1, Some(Attack::LateDeal));
    let jobs = swarm.record_jobs();
    swarm.complete();
    assert!(counted(&swarm).is_disjoint(&swarm.hostile));
    let mut key_is_out = BTreeSet::new();
    for (peer, job) in jobs.borrow().iter() {
        match job {
            Job::Enter { .. } => drop(key_is_out.remove(peer)),
            Job::Query { .. } => drop(key_is_out.insert(*peer)),
            Job::Open { .. } => assert!(!key_is_out.contains(peer)),
            _ => {}
        }
    }
}

#[test]
fn a_dispute_over_a_share_bars_nobody() {
    for attack in [Attack::OffPolynomial, Attack::TwoHeaders, Attack::FalseAnswers] {
        let swarm = attacked(attack, (1, 8), &["train.rounds=3"]);
        assert!(!swarm.faulted(|fault| matches!(fault, Fault::Disputed | Fault::Unconfirmed)).is_empty());
        assert!(swarm.audit.borrow().drops.is_empty());
        assert!(swarm.counted().iter().all(|&counted| counted >= 7));
    }
}

#[test]
fn a_holder_does_not_answer_for_a_share_under_another_header() {
    let study = study(&["train.rounds=1"]);
    let mut swarm = Swarm::empty(study, Setup::new(1, 12)).with(11, None).with(1, Some(Attack::TwoHeaders));
    let (packets, jobs, liar) = (swarm.record(), swarm.record_jobs(), swarm.tabs[11]);
    swarm.complete();
    let told_node = |(_, it): &(_, Packet)| match step(it) {
        Some(Step::Dealt(header)) if it.from == liar => Some(header.value.clone()),
        _ => None,
    };
    let listed = packets.borrow().iter().find_map(told_node).unwrap();
    let (mut misled, mut unanswered) = (BTreeSet::new(), BTreeSet::new());
    for (peer, job) in jobs.take() {
        match job {
            Job::Open { header, .. } if header.dealer == listed.dealer && header != listed => {
                misled.insert(peer)
            }
            Job::Query { dealers, .. } if !dealers.contains(&listed.dealer) => unanswered.insert(peer),
            _ => continue,
        };
    }
    assert!(!misled.is_empty() && misled == unanswered);
}

#[test]
fn a_false_sum_is_caught_and_another_fetched() {
    for overrides in [&["train.rounds=3"][..], &["train.rounds=3", WIDE]] {
        let swarm = attacked(Attack::FalseSum, (2, 9), overrides);
        assert!(!swarm.faulted(|fault| fault == Fault::FalseSum).is_empty());
        assert_eq!(swarm.rounds().len(), 3);
    }
}

#[test]
fn garbled_and_oversized_messages_drop_their_sender_with_a_reason() {
    for (attack, words) in
        [(Attack::Garbled(Moment::Dealt), "garbled"), (Attack::Oversized(Moment::Answers), "over the limit")]
    {
        let swarm = attacked(attack, (1, 5), &[]);
        let told = |it: &Report| matches!(it, Report::Dropped { who, reason } if who.peer == swarm.tabs[4] && reason.contains(words));
        assert!(swarm.reports().iter().any(told));
    }
    let swarm = attacked(Attack::Garbled(Moment::Share), (1, 5), &[]);
    assert!(swarm.audit.borrow().drops.iter().any(|(by, _, _)| swarm.tabs.contains(by)));
}

#[test]
fn a_tab_that_keeps_falling_silent_sits_rounds_out() {
    let swarm = attacked(Attack::Silent(Moment::Answers), (1, 5), &["train.rounds=12"]);
    assert!((2..=4).contains(&swarm.faulted(|fault| fault == Fault::Silent).len()));
}

#[test]
fn three_tabs_that_always_claim_clipping_cannot_run_the_bound_away() {
    let bounds = |attack| {
        // With a rate this low the model hardly moves, so the honest norms stay as they are.
        let study = study(&["train.rounds=30", "train.lr=0.001", "cohort.size=4"]);
        let mut swarm = Swarm::empty(study, Setup::new(1, 16)).with(13, None).with(3, attack);
        swarm.complete();
        swarm.rounds()[15..].iter().map(|round| round.bound).sum::<f64>() / 15.0
    };
    let (honest, lied_to) = (bounds(None), bounds(Some(Attack::AlwaysClipped)));
    assert!(honest < lied_to && lied_to < 1.5 * honest, "{lied_to} against {honest}");
}

#[test]
fn nothing_is_sealed_to_a_key_of_low_order() {
    let mut swarm = Swarm::new(1, 5, &["train.rounds=1"]);
    let (tab, identity) = (swarm.tabs[0], swarm.identity(swarm.tabs[0]).clone());
    swarm.tap(move |mut packet, _| {
        if let (true, Body::CheckIn(check_in)) = (packet.from == tab, &mut packet.message.body) {
            check_in.value.seal_key = SealKey([0; 32]);
            *check_in = identity.sign(check_in.value.clone());
        }
        vec![packet]
    });
    let packets = swarm.record();
    swarm.complete();
    assert_eq!(swarm.counted(), [4]);
    let for_it = |it: &Message| matches!(it.body, Body::Share(_)) && it.receiver == Some(tab);
    assert!(!packets.borrow().iter().any(|(_, packet)| for_it(&packet.message)));
}

#[test]
fn a_forged_share_under_an_honest_header_does_not_use_up_its_route() {
    let mut swarm = Swarm::empty(study(&["train.rounds=1"]), Setup::new(1, 5));
    for _ in 0..5 {
        swarm.enlist(Recruit { role: Role::Native, ..swarm.recruit() });
    }
    let (node, victim, forger) = (swarm.node().key(), swarm.tabs[0], swarm.tabs[1]);
    swarm.hostile.insert(forger);
    let (forged, counting) = shared::<usize>();
    swarm.tap(move |packet, control| {
        if !matches!(packet.message.body, Body::Share(_)) || packet.from != victim {
            // The node passes on one share for each pair, so the forgeries take the place of the forger's own.
            let own = packet.from == forger && matches!(packet.message.body, Body::Share(_));
            return if own { Vec::new() } else { vec![packet] };
        }
        let tensors = vec![Tensor::flat("sealed", Element::U8, vec![0; 80])];
        let message = Message { sender: forger, tensors, ..packet.message.clone() };
        control.order(Order::Inject(Packet::new(forger, node, message)));
        *counting.borrow_mut() += 1;
        vec![Packet { delay: 500, ..packet }]
    });
    swarm.complete();
    let counted: Vec<_> = swarm.tabs.iter().map(|&tab| swarm.status(tab).counted).collect();
    assert_eq!((counted, forged.take()), (vec![1, 0, 1, 1, 1], 4));
}

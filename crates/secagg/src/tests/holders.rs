//! Hostile holders: false answers, false sums, and whom to leave out.

use rand::seq::SliceRandom;

use super::*;
use crate::{Agreement, Check, Fault, agree};

/// Changes one element, and keeps it in the field.
fn spoil(scheme: &Scheme, message: &mut [u8], rng: &mut ChaCha20Rng) {
    let element = rng.random_range(0..message.len() / scheme.element_bytes());
    message[element * scheme.element_bytes()] ^= rng.random_range(1..=255);
}

fn shuffled(holders: usize, rng: &mut ChaCha20Rng) -> Vec<usize> {
    let mut order: Vec<usize> = (0..holders).collect();
    order.shuffle(rng);
    order
}

fn sorted(holders: &[usize]) -> Vec<usize> {
    let mut holders = holders.to_vec();
    holders.sort_unstable();
    holders
}

#[test]
fn false_answers_do_not_harm_an_honest_dealer() {
    let rng = &mut rng(1);
    for (holders, lane_len) in (4..=32).map(|holders| (holders, SHORT)).chain([(16, LONG)]) {
        let scheme = scheme(cohort(holders), lane_len);
        let dealt = Dealt::of(&scheme, 0, &update(&scheme, rng), rng);
        let (true_answers, quorum) = (dealt.answers(), scheme.quorums.quorum());
        for liars in 1..=scheme.quorums.collusion().min(holders - quorum) {
            // Just a quorum is honest. The liars differ in one place each, or everywhere, and the rest are silent.
            let (order, mut answers) = (shuffled(holders, rng), true_answers.clone());
            let places = if rng.random() { 1 } else { 1000 };
            for &liar in &order[quorum..quorum + liars] {
                (0..places).for_each(|_| spoil(&scheme, &mut answers[liar], rng));
            }
            order[quorum + liars..].iter().for_each(|&silent| answers[silent].clear());
            assert_eq!(
                dealt.decide(&present(&answers)),
                Verdict::Passed { holders: sorted(&order[..quorum]) }
            );
        }
    }
}

#[test]
fn liars_on_a_polynomial_of_their_own_cannot_frame_a_dealer() {
    let (scheme, rng) = (scheme(cohort(16), SHORT), &mut rng(2));
    let encoded = update(&scheme, rng);
    let dealt = Dealt::of(&scheme, 0, &encoded, rng);
    let other = Dealt::of(&scheme, 0, &encoded, rng).answers();
    let mut answers = dealt.answers();
    answers[..3].clone_from_slice(&other[..3]);
    assert_eq!(dealt.decide(&present(&answers)), Verdict::Passed { holders: (3..16).collect() });
    assert_eq!(dealt.decide(&present(&answers[..14])), Verdict::Undecided);
}

#[test]
fn a_false_proof_with_a_dissenter_is_not_unanimous() {
    let (scheme, rng) = (scheme(cohort(8), SHORT), &mut rng(3));
    let deal = scheme.deal_with_fault(&name(0), &update(&scheme, rng), &SCALARS, rng, Fault::FalseProof);
    let dealt = Dealt::new(&scheme, name(0), deal.unwrap());
    let mut answers = dealt.answers();
    spoil(&scheme, &mut answers[2], rng);
    assert_eq!(dealt.decide(&present(&answers)), Verdict::FalseProof { unanimous: false });
}

#[test]
fn false_sums_are_named_whatever_their_holders_claim() {
    let rng = &mut rng(4);
    for scheme in [4, 8, 16].into_iter().flat_map(|holders| schemes(cohort(holders))) {
        let quorums = scheme.quorums;
        let true_sums = sums(&[Dealt::of(&scheme, 0, &update(&scheme, rng), rng)], rng);
        let order = shuffled(quorums.holders(), rng);
        let (liars, honest) = order.split_at(quorums.collusion());
        let mut sums = true_sums.clone();
        liars.iter().for_each(|&liar| spoil(&scheme, &mut sums[liar], rng));

        let doubtful = Check::Doubtful { false_sums: sorted(liars), agreeing: sorted(honest) };
        for products in [products(&scheme, &sums), products(&scheme, &true_sums)] {
            let check = |holders: &[usize]| {
                scheme.check(&fetch(&sums, &holders[..quorums.threshold()]), &present(&products), &CHALLENGE)
            };
            assert_eq!(check(&order), doubtful);
            assert_eq!(check(honest), Check::Sound);
        }
    }
}

/// Three liars pick the polynomial through one false sum and eight true ones, and claim products to fit.
#[test]
fn fewer_than_t_witnesses_do_not_make_a_sum_sound() {
    use crate::field::Small;
    use crate::polynomial::{Curve, holder_point};

    let (scheme, rng) = (scheme(cohort(16), LONG), &mut rng(5));
    let mut sums = sums(&[Dealt::of(&scheme, 0, &update(&scheme, rng), rng)], rng);
    spoil(&scheme, &mut sums[0], rng);
    let claims = scheme.claims::<Small>(&present(&sums[..9]), scheme.sum_len());
    for liar in [9, 10] {
        sums[liar] = to_bytes(&Curve::through(&claims).at(holder_point(liar)));
    }
    let (fetched, products) = (fetch(&sums, &Vec::from_iter(0..9)), products(&scheme, &sums));
    let check = |holders: usize| scheme.check(&fetched, &present(&products[..holders]), &CHALLENGE);
    assert_eq!(check(11), Check::Doubtful { false_sums: vec![], agreeing: vec![] });
    assert!(matches!(check(16), Check::Doubtful { false_sums, .. } if false_sums == [0]));
}

#[test]
fn agreement_is_the_best_of_all_choices() {
    let rng = &mut rng(6);
    for _ in 0..2000 {
        let quorums = cohort(rng.random_range(3..=12));
        let (holders, conflicts) = (quorums.holders(), rng.random_range(0.0..0.1));
        let min_dealers = rng.random_range(1..=quorums.quorum());
        let mut good = |_| {
            let holders = (0..holders).filter(|_| !rng.random_bool(conflicts)).collect();
            rng.random_bool(0.95).then_some(holders)
        };
        let good: Vec<Option<Vec<usize>>> = (0..holders).map(&mut good).collect();
        let served = |kept: &[usize]| -> Vec<usize> {
            let serves =
                |&d: &usize| good[d].as_ref().is_some_and(|good| kept.iter().all(|h| good.contains(h)));
            (0..holders).filter(serves).collect()
        };
        let best = (0u32..1 << holders)
            .filter(|set| set.count_ones() as usize >= quorums.quorum())
            .map(|set| (0..holders).filter(|holder| set >> holder & 1 == 1).collect::<Vec<_>>())
            .map(|kept| (served(&kept).len(), kept.len()))
            .filter(|&(dealers, _)| dealers >= min_dealers)
            .map(|(dealers, kept)| (dealers + kept, kept))
            .max();
        let found = agree(quorums, min_dealers, &good).map(|Agreement { dealers, holders }| {
            assert_eq!(dealers, served(&holders));
            (dealers.len() + holders.len(), holders.len())
        });
        assert_eq!(found, best);
    }
}

#[test]
fn agreement_copes_with_the_largest_cases() {
    // Each dealer is in conflict with a different holder, so that no choice can be ruled out early.
    let each_lacks_one = |conflicts: usize| -> Vec<_> {
        (0..32)
            .map(|dealer| Some((0..32).filter(|&h| h != dealer || dealer >= conflicts).collect()))
            .collect()
    };
    let agreement = agree(cohort(32), 24, &each_lacks_one(16)).unwrap();
    assert_eq!((agreement.dealers.len(), agreement.holders.len()), (24, 24));
    assert_eq!(agree(cohort(32), 24, &each_lacks_one(32)), None);

    let good: Vec<_> = (0..1024).map(|dealer| Some(vec![0; dealer % 2])).collect();
    assert_eq!(agree(Quorums::helper(), 512, &good).unwrap().dealers.len(), 512);
    assert_eq!(agree(Quorums::helper(), 513, &good), None);
}

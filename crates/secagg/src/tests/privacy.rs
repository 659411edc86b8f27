//! What the node and t holders see. Each of these faults would leave every sum right.

use std::cell::RefCell;
use std::collections::HashSet;

use rand::Rng;

use super::*;
use crate::binding::Stage;
use crate::deal::Conduct;
use crate::field::{Field, Large, Small};
use crate::polynomial::{Basis, Claim, Curve, holder_point, lane_point, null_vector};
use crate::proof::squares::Squares;

/// Pearson's test on 64 cells. A uniform source fails it once in a million times.
fn assert_uniform(cells: impl Iterator<Item = u64>) {
    let mut counts = [0.0; 64];
    cells.for_each(|cell| counts[cell as usize] += 1.0);
    let expected = counts.iter().sum::<f64>() / 64.0;
    let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    assert!(expected >= 10.0 && statistic < 132.0, "χ² = {statistic}, with {expected} a cell");
}

/// Tests the top digits of some values, and their bottom digits.
fn assert_uniform_values<F: Field>(values: &[F]) {
    assert_uniform(values.iter().map(|value| value.residue() / F::MODULUS.div_ceil(64)));
    assert_uniform(values.iter().map(|value| value.residue() % 64));
}

fn all_differ<T: Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    items.into_iter().all(|item| seen.insert(item))
}

fn shares<F: Field>(dealt: &Dealt) -> Vec<Claim<F>> {
    dealt.shares.iter().map(|share| share.values(dealt.scheme).into_owned()).enumerate().collect()
}

/// The lanes as all holders together see them.
fn masked_lanes<F: Field>(dealt: &Dealt) -> Vec<Vec<F>> {
    let shares = shares(dealt);
    let curve = Curve::through(&shares);
    (0..dealt.scheme.quorums.lanes()).map(|lane| curve.at(lane_point(lane))).collect()
}

#[test]
fn the_node_with_t_holders_sees_uniform_values() {
    let scheme = scheme(cohort(16), LONG);
    for encoded in [last_lane(&scheme, &[]), update(&scheme, &mut rng(1))] {
        let dealt = Dealt::of(&scheme, 0, &encoded, &mut rng(2));
        assert!(dealt.passes());
        let (shares, key) = (shares::<Small>(&dealt), scheme.key.dealer(&dealt.dealer));
        let mask = |lane| samples::<Small>(&mut key.mask(&dealt.deal.seed, lane), scheme.dealt_len());
        let (masks, masked): (Vec<_>, _) = ((0..6).map(mask).collect(), masked_lanes::<Small>(&dealt));
        let lanes = Basis::new((0..6).map(lane_point::<Small>));
        // What is left of a share once the node takes away the part that it can work out from the masks.
        let left = |holder: usize| {
            let known = lanes.evaluate(holder_point(holder), &masks);
            combine(&[Small::ONE, Small::signed(-1)], &[&shares[holder].1, &known])
        };
        for holders in (0..16).map(|first| [first, (first + 1) % 16, (first + 5) % 16]) {
            let view = holders.map(left);
            view.iter().for_each(|values| assert_uniform_values(values));
            let quarters = |i: usize| view.iter().fold(0, |cell, row| 4 * cell + (row[i].residue() >> 30));
            assert_uniform((0..scheme.dealt_len()).map(quarters));

            // No combination of the t shares depends on the lanes alone.
            let rows: Vec<_> = masked.iter().chain(holders.map(|holder| &shares[holder].1)).collect();
            let columns = (0..9).map(|i| rows.iter().map(|row| row[i]).collect()).collect();
            assert_eq!(null_vector(columns, 9), None);
        }
    }
}

#[test]
fn all_holders_without_the_node_see_uniform_values() {
    for quorums in [Quorums::helper(), cohort(8)] {
        let [_, small, large] = schemes(quorums);
        let dealt = |scheme| Dealt::of(scheme, 0, &last_lane(scheme, &[]), &mut rng(3));
        masked_lanes::<Small>(&dealt(&small)).iter().for_each(|lane| assert_uniform_values(lane));
        masked_lanes::<Large>(&dealt(&large)).iter().for_each(|lane| assert_uniform_values(lane));
    }
}

#[test]
fn the_unmasked_answers_are_uniform_wires_and_a_zero() {
    let scheme = scheme(cohort(16), LONG);
    let dealt = Dealt::of(&scheme, 0, &last_lane(&scheme, &[]), &mut rng(4));
    let answers = scheme.claims::<Small>(&present(&dealt.answers()), scheme.answer_len());
    let key = scheme.key.dealer(&dealt.dealer);
    let mut wires = Vec::new();
    for lane in
        scheme.unmask_answers(key, &key.joint(&dealt.deal.commitments), &dealt.deal.seed, &KEY, &answers)
    {
        let mut lane = lane.into_iter();
        for squares in scheme.statement.proofs() {
            assert_eq!(lane.next(), Some(Small::ZERO));
            let these: Vec<Small> = lane.by_ref().take(squares.answer_len() - 2).collect();
            assert_eq!(lane.next(), Some(these.iter().map(|&wire| wire * wire).sum()));
            wires.extend(these);
        }
    }
    assert_uniform_values(&wires);
    // The lanes are all alike, so with shared seeds their answers would be too.
    assert!(all_differ(wires.iter().map(|wire| wire.residue())));
}

#[test]
fn every_lane_and_repetition_has_its_own_prover_randomness() {
    struct Spy(RefCell<Vec<u64>>);
    impl Conduct for Spy {
        fn lanes<F: Field>(&self, stage: Stage, lanes: &mut [Vec<F>]) {
            if stage == Stage::Proofs {
                self.0.replace(
                    lanes.iter().flat_map(|lane| lane.iter().map(|value| value.residue())).collect(),
                );
            }
        }
    }
    for scheme in schemes(cohort(8)) {
        let spy = Spy(RefCell::default());
        scheme.deal_as(&name(0), &last_lane(&scheme, &[]), &SCALARS, &spy, &mut rng(5)).unwrap();
        let mut proofs = spy.0.take().into_iter();
        let seeds = (0..4).flat_map(|_| scheme.statement.proofs()).flat_map(|squares| {
            let proof: Vec<u64> = proofs.by_ref().take(squares.proof_len()).collect();
            proof[..squares.answer_len() - 2].to_vec()
        });
        assert!(all_differ(seeds));
    }
}

#[test]
fn no_seed_or_stretch_of_a_stream_is_used_twice() {
    let (scheme, rng) = (scheme(cohort(16), SHORT), &mut rng(6));
    let deals = [(); 2].map(|()| Dealt::of(&scheme, 0, &last_lane(&scheme, &[]), rng));
    let secrets = deals.iter().flat_map(|dealt| dealt.deal.shares.iter().chain([&dealt.deal.seed]));
    assert!(all_differ(secrets.map(|secret| &secret[..32])));
    // Most of what is dealt is zero, so a repeated mask shows as a repeated value.
    let lanes = deals.iter().flat_map(masked_lanes::<Large>);
    let shares = deals.iter().flat_map(shares::<Large>).map(|share| share.1);
    assert!(all_differ(lanes.chain(shares).flatten().map(Field::residue)));
}

#[test]
fn one_seed_gives_other_streams_in_another_plan_or_name() {
    let keys = [PLAN, KEY].map(|plan| crate::binding::PlanKey::new(&plan));
    let keys = keys.iter().flat_map(|plan| [plan.dealer(&name(0)), plan.dealer(&name(1))]);
    let seed = [7; 32];
    let streams = keys
        .flat_map(|key| [key.mask(&seed, 0), key.mask(&seed, 1), key.share(&seed, 0), key.share(&seed, 1)]);
    assert!(all_differ(streams.map(|mut stream| stream.next_u64())));
}

#[test]
fn all_256_bits_of_a_seed_count() {
    let (scheme, rng) = (scheme(cohort(3), 1), &mut rng(7));
    let key = scheme.key.dealer(&name(0));
    // If a seed were cut short, or folded by XOR or by addition, two of these would give one stream.
    let seeds = (0..256).map(|bit| std::array::from_fn::<u8, 32, _>(|i| u8::from(i == bit / 8) << (bit % 8)));
    let streams = seeds.flat_map(|seed| [key.mask(&seed, 0), key.share(&seed, 0)]);
    assert!(all_differ(streams.map(|mut stream| stream.next_u64())));

    // And the dealer draws all of them.
    let deal = |_| scheme.deal(&name(0), &last_lane(&scheme, &[]), &SCALARS, rng).unwrap().seed;
    let seeds: Vec<Vec<u8>> = (0..16).map(deal).collect();
    assert!(all_differ((0..32).map(|i| seeds.iter().map(|seed| seed[i]).collect::<Vec<u8>>())));
}

#[test]
fn sampling_is_unbiased_because_words_past_the_modulus_are_dropped() {
    fn check<F: Field>() {
        let words = &mut Scripted(
            vec![F::MODULUS, u64::MAX, F::MODULUS - 1, F::MODULUS + 5, 0].into_iter(),
            F::BYTES,
        );
        assert_eq!(samples::<F>(words, 2), [F::signed(-1), F::ZERO]);
    }
    check::<Small>();
    check::<Large>();
}

#[test]
fn no_query_falls_on_a_point_that_holds_the_wires() {
    use prio::field::{FieldPrio2, NttFriendlyFieldElement};

    let squares = Squares::new(LONG);
    let roots =
        (0..squares.degree().ilog2()).map(|level| u32::from(FieldPrio2::root(level as usize).unwrap()));
    let words: Vec<u64> = roots.map(u64::from).chain([12_345]).collect();
    assert_eq!(squares.point::<Small>(&mut Scripted(words.into_iter(), 4)), Small::unsigned(12_345));
}

#[test]
fn a_commitment_cannot_be_tested_without_its_blind() {
    let scheme = scheme(Quorums::helper(), SHORT);
    let mut deal = Dealt::of(&scheme, 0, &last_lane(&scheme, &[]), &mut rng(8)).deal;
    deal.shares[0][31] ^= 1;
    assert!(scheme.open(&name(0), 0, &deal.commitments, &deal.shares[0]).is_err());
}

#[test]
fn secrets_do_not_print() {
    let scheme = scheme(cohort(3), SHORT);
    let encoded = update(&scheme, &mut rng(9));
    let dealt = Dealt::of(&scheme, 0, &encoded, &mut rng(9));
    assert_eq!(
        format!("{encoded:?} {:?} {:?}", dealt.deal, dealt.shares[0]),
        "Encoded { .. } Deal { .. } Share { .. }"
    );
}

//! Honest rounds: the numbers, the encoding, and the exact sum whoever leaves.

use rand::seq::SliceRandom;

use super::*;
use crate::{Check, Error, agree};

/// Runs a round in which each of `leavers` volunteers goes silent before a random step.
fn round_with_dropouts(quorums: Quorums, length: usize, leavers: usize, seed: u64) {
    let (rng, holders) = (&mut rng(seed), quorums.holders());
    let scheme = Scheme::new(quorums, layout(length), PLAN).unwrap();
    let mut leaves_before = vec![usize::MAX; holders];
    leaves_before[..leavers].fill_with(|| rng.random_range(0..4));
    leaves_before.shuffle(rng);
    let (deal, answer, release, check) = (0, 1, 2, 3);
    let reaches = |volunteer: usize, step| leaves_before[volunteer] > step;
    let sent = |messages, step| -> Vec<_> {
        present(messages)
            .into_iter()
            .enumerate()
            .map(|(h, message)| message.filter(|_| reaches(h, step)))
            .collect()
    };

    let dealers: Vec<usize> = (0..holders).filter(|&dealer| reaches(dealer, deal)).collect();
    let updates: Vec<_> = dealers.iter().map(|_| update(&scheme, rng)).collect();
    let deals: Vec<_> =
        dealers.iter().zip(&updates).map(|(&d, update)| Dealt::of(&scheme, d, update, rng)).collect();
    let answers: Vec<_> = deals.iter().map(Dealt::answers).collect();
    let good =
        deals.iter().zip(&answers).map(|(dealt, answers)| match dealt.decide(&sent(answers, answer)) {
            Verdict::Passed { holders } => Some(holders),
            other => panic!("an honest dealer got {other:?}"),
        });
    let mut agreement = agree(quorums, quorums.quorum(), &good.collect::<Vec<_>>()).unwrap();
    assert_eq!(agreement.dealers.len(), deals.len());

    agreement.holders.retain(|&holder| reaches(holder, release));
    agreement.holders.shuffle(rng);
    let sums = sums(&deals, rng);
    let products = products(&scheme, &sums);
    let fetched = fetch(&sums, &agreement.holders[..quorums.threshold()]);
    assert_eq!(scheme.check(&fetched, &sent(&products, check), &CHALLENGE), Check::Sound);
    let total = unmask(&deals, &fetched, rng);
    assert_eq!(total.integers, plain_sum(&updates), "{quorums:?}, seed {seed}");
    assert_eq!(total.scalars, SCALARS.map(|scalar| u64::from(scalar) * deals.len() as u64));
}

#[test]
fn every_cohort_sums_exactly_whoever_leaves() {
    for holders in 3..=32 {
        let quorums = cohort(holders);
        let spare = holders - quorums.quorum();
        round_with_dropouts(quorums, 41, spare, holders as u64);
        round_with_dropouts(quorums, 7, spare / 2, 100 + holders as u64);
    }
}

#[test]
fn long_vectors_and_raised_collusion_sum_exactly() {
    for (holders, collusion, length) in
        [(3, 1, 193), (4, 1, 9001), (8, 2, 1201), (16, 3, 2003), (16, 5, 999), (32, 7, 2000)]
    {
        let quorums = Quorums::cohort(holders, Some(collusion)).unwrap();
        round_with_dropouts(quorums, length, holders - quorums.quorum(), length as u64);
    }
}

#[test]
fn lengths_at_the_edges_sum_exactly() {
    for length in [0, 1, 2, 191, 192, 1024, 1025, 4093, 4097] {
        round_with_dropouts(cohort(3), length, 0, 1);
    }
}

#[test]
fn with_too_few_answers_no_dealer_passes() {
    for holders in 3..=32 {
        let scheme = scheme(cohort(holders), SHORT);
        let dealt = Dealt::of(&scheme, 0, &last_lane(&scheme, &[1]), &mut rng(1));
        let answers = dealt.answers();
        assert_eq!(dealt.decide(&present(&answers[..scheme.quorums.quorum() - 1])), Verdict::Undecided);
    }
}

#[test]
fn the_helper_sums_many_dealers_at_the_bound() {
    let (scheme, rng) = (scheme(Quorums::helper(), LONG), &mut rng(2));
    let update = last_lane(&scheme, &[-(scheme.bound as i64)]);
    let deals: Vec<_> = (0..1024).map(|dealer| Dealt::of(&scheme, dealer, &update, rng)).collect();
    assert!(deals[..20].iter().all(Dealt::passes));
    let total = total(&deals, rng);
    assert_eq!(total.integers[..2], [-1024 * scheme.bound as i64, 0]);
    assert_eq!(total.scalars[0], 1024 * 40_000);
}

/// Shares in floating point would lose the low digits of these.
#[test]
fn integers_add_exactly_in_the_large_field() {
    let scheme = Scheme::new(cohort(3), Layout { bound: 16e6, ..layout(3) }, PLAN).unwrap();
    let rng = &mut rng(3);
    let updates = [[15_999_999.0, 1.0, 0.0], [-3.0, 15_999_997.0, 7.0], [2.0, 1.0, -15_999_995.0]];
    let deal = |(d, update): (_, &[f32; 3])| Dealt::of(&scheme, d, &scheme.encode(update, 1.0).unwrap(), rng);
    let deals: Vec<_> = updates.iter().enumerate().map(deal).collect();
    let total = total(&deals, rng);
    let reals: Vec<f64> = total.integers.iter().map(|&integer| integer as f64 * total.unit).collect();
    assert_eq!(reals, [15_999_998.0, 15_999_999.0, -15_999_988.0]);
}

#[test]
fn quorums_follow_the_table() {
    let numbers = |q: Quorums| (q.holders(), q.collusion(), q.quorum(), q.lanes(), q.threshold());
    let table = [(3, 1, 3, 1, 2), (8, 1, 6, 4, 5), (16, 3, 12, 6, 9), (32, 7, 24, 10, 17)];
    assert_eq!([3, 8, 16, 32].map(cohort).map(numbers), table);
    assert_eq!(numbers(Quorums::helper()), (1, 0, 1, 1, 1));
    assert_eq!(Quorums::cohort(16, Some(0)), Ok(cohort(16)));
    assert_eq!(Quorums::cohort(16, Some(6)), Err(Error::Collusion { holders: 16, asked: 6, most: 5 }));
    assert!(Quorums::cohort(16, Some(usize::MAX)).is_err());
    assert!([0, 1, 2, 33].iter().all(|&holders| Quorums::cohort(holders, None).is_err()));
    assert!([(0, 0), (1, 1), (3, 2), (255, 0)].iter().all(|&numbers| Quorums::try_from(numbers).is_err()));
}

#[test]
fn encoding_clips_the_longest_lane_then_weighs_and_rounds_toward_zero() {
    // Four lanes, each held to 1.
    let scheme = Scheme::new(cohort(8), Layout { bound: 2.0, ..layout(4 * LONG) }, PLAN).unwrap();
    let encode = |start: &[f32], weight| {
        let mut update = vec![0.0; 4 * LONG];
        update[..start.len()].copy_from_slice(start);
        scheme.encode(&update, weight).map(|encoded| (encoded.values[..5].to_vec(), encoded.clipped))
    };
    assert_eq!(encode(&[0.50006, -0.50006, 0.00007, -0.00007], 1.0), Ok((vec![7000, -7000, 0, 0, 0], false)));
    assert_eq!(encode(&[0.0, 8.0, -1.0, 0.0, 4.0], 0.5), Ok((vec![0, 7000, -875, 0, 3500], true)));
    assert_eq!(encode(&[f32::MAX], 0.0), Ok((vec![0; 5], true)));
    assert!([f32::NAN, f32::INFINITY].iter().all(|&bad| encode(&[0.0, bad], 0.0) == Err(Error::NotFinite)));
    assert!([-0.1, 1.1, f64::NAN].iter().all(|&weight| encode(&[], weight) == Err(Error::Weight)));
    assert!(matches!(scheme.encode(&[1.0], 1.0), Err(Error::Length { .. })));
}

#[test]
fn honest_updates_of_any_shape_and_size_pass() {
    let rng = &mut rng(4);
    for scheme in schemes(cohort(5)) {
        assert!(scheme.proven_norm() <= 1.0 + 1e-12 && scheme.proven_norm() > 0.999);
        for size in [1e-40, 1e-3, 1.0, 1e38] {
            for used in [1, 2, 5, scheme.layout.length] {
                let update = (0..scheme.layout.length).map(|i| if i < used { size } else { 0.0 });
                let encoded = scheme.encode(&update.collect::<Vec<f32>>(), 1.0).unwrap();
                assert!(Dealt::of(&scheme, 0, &encoded, rng).passes());
            }
        }
    }
}

#[test]
fn a_million_values_keep_to_the_byte_budgets() {
    let layout = Layout { ranges: vec![65_535; 8], dealers: 16, ..layout(1_000_000) };
    let scheme = Scheme::new(cohort(16), layout, PLAN).unwrap();
    let reports = 16 * scheme.answer_len() + scheme.products_len();
    assert!(13 * scheme.share_len() + scheme.sum_len() + reports < 10_000_000);
    assert!(9 * scheme.sum_len() + 16 * reports < 8_000_000);
}

#[test]
fn seeded_shares_fall_evenly_on_the_holders() {
    let scheme = scheme(cohort(16), SHORT);
    let mut seeds = [0; 16];
    for dealer in 0..1600 {
        let seeded = scheme.key.dealer(&name(dealer)).seeded(16, 3);
        assert_eq!((0..16).filter(|&holder| seeded(holder)).inspect(|&holder| seeds[holder] += 1).count(), 3);
    }
    assert!(seeds.iter().all(|count| (230..370).contains(count)), "{seeds:?}");
}

/// A change here is a change of the wire format, and needs a new version in [`crate::binding::PlanKey::new`].
#[test]
fn the_format_is_pinned() {
    let hashes = schemes(cohort(8)).map(|scheme| {
        let dealt = Dealt::of(&scheme, 0, &last_lane(&scheme, &[3, -4]), &mut rng(5));
        let (commitments, answers) =
            (dealt.deal.commitments.shares.concat().concat(), dealt.answers().concat());
        let products = products(&scheme, &sums(&[dealt], &mut rng(5))).concat();
        blake3::hash(&[commitments, answers, products].concat()).to_hex()[..16].to_owned()
    });
    assert_eq!(hashes, ["e4fc67418f7839f7", "c0e69f92df0fca25", "f3c544839699a81f"]);
}

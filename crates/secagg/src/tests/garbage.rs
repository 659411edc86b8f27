//! Whatever bytes a peer sends, they are refused without a panic.

use rand::Rng;

use super::*;
use crate::binding::Stage;
use crate::deal::Conduct;
use crate::field::Field;
use crate::{Check, Error};

/// A message with one bit changed, cut short, made longer, or replaced.
fn garble(message: &[u8], rng: &mut ChaCha20Rng) -> Vec<u8> {
    let mut garbled = message.to_vec();
    match rng.random_range(0..5) {
        0 => garbled[rng.random_range(0..message.len())] ^= 1 << rng.random_range(0..8),
        1 => garbled.truncate(rng.random_range(0..message.len())),
        2 => garbled.resize(message.len() + rng.random_range(1..20), 0),
        3 => garbled.fill(0xff),
        _ => rng.fill_bytes(&mut garbled),
    }
    garbled
}

#[test]
fn garbled_messages_are_refused() {
    let rng = &mut rng(1);
    for scheme in schemes(cohort(8)) {
        let deals = [Dealt::of(&scheme, 0, &update(&scheme, rng), rng)];
        let (dealt, Deal { commitments, seed, shares }) = (&deals[0], &deals[0].deal);
        let (answers, sums) = (dealt.answers(), sums(&deals, rng));
        let products = products(&scheme, &sums);
        for holder in (0..8).cycle().take(64) {
            assert!(scheme.open(&name(0), holder, commitments, garble(&shares[holder], rng)).is_err());
            let verdict = scheme.decide(&name(0), commitments, &garble(seed, rng), &KEY, &present(&answers));
            assert_eq!(verdict, Verdict::BadSeed);

            let mut garbled = answers.clone();
            garbled[holder] = garble(&answers[holder], rng);
            let holders: Vec<usize> = (0..8).filter(|&other| other != holder).collect();
            assert_eq!(dealt.decide(&present(&garbled)), Verdict::Passed { holders: holders.clone() });
            let garbled: Vec<_> = answers.iter().map(|answer| garble(answer, rng)).collect();
            assert!(!matches!(dealt.decide(&present(&garbled)), Verdict::FalseProof { .. }));

            let sum = garble(&sums[holder], rng);
            let fetched = [fetch(&sums, &holders[..4]), vec![(holder, &sum)]].concat();
            let check = scheme.check(&fetched, &present(&products), &CHALLENGE);
            assert_eq!(check, Check::Doubtful { false_sums: vec![holder], agreeing: holders });
            let garbled: Vec<_> = products.iter().map(|products| garble(products, rng)).collect();
            assert_ne!(scheme.check(&fetched, &present(&garbled), &CHALLENGE), Check::Sound);
            let unmasked = scheme.unmask(&fetched, &[(&name(0), seed)], rng);
            assert_eq!(unmasked.is_ok(), scheme.products(&sum, &CHALLENGE).is_ok());
        }
    }
}

#[test]
fn lists_of_the_wrong_shape_are_refused() {
    let (scheme, rng) = (scheme(cohort(3), SHORT), &mut rng(2));
    let deals = [Dealt::of(&scheme, 0, &update(&scheme, rng), rng)];
    let (deal, answers, sums) = (&deals[0].deal, deals[0].answers(), sums(&deals, rng));
    assert_eq!(scheme.open(&name(0), 3, &deal.commitments, &deal.shares[0]).err(), Some(Error::Holder(3)));
    for len in [0, 2, 4] {
        let mut commitments = deal.commitments.clone();
        commitments.shares.resize(len, Default::default());
        assert!(scheme.open(&name(0), 0, &commitments, &deal.shares[0]).is_err());
        assert_eq!(
            scheme.decide(&name(0), &commitments, &deal.seed, &KEY, &present(&answers)),
            Verdict::BadSeed
        );
    }
    assert_eq!(deals[0].decide(&[]), Verdict::Undecided);
    assert_eq!(deals[0].decide(&present(&answers).repeat(2)), Verdict::Passed { holders: vec![0, 1, 2] });

    let (products, seed) = (products(&scheme, &sums), (&name(0), deal.seed.as_slice()));
    for holders in [&[][..], &[0], &[0, 0], &[0, usize::MAX], &[0, 1, 2]] {
        let fetched: Vec<_> =
            holders.iter().map(|&holder| (holder, sums[holder.min(2)].as_slice())).collect();
        assert_ne!(scheme.check(&fetched, &present(&products), &CHALLENGE), Check::Sound);
        assert!(scheme.unmask(&fetched, &[seed], rng).is_err());
    }
    let fetched = fetch(&sums, &[0, 1]);
    assert!(scheme.unmask(&fetched, &[(&name(0), &[0; 4])], rng).is_err());
    assert_eq!(scheme.unmask(&fetched, &[seed; 1025], rng), Err(Error::Dealers { most: 1024, found: 1025 }));
    assert!(scheme.deal(&name(0), &Encoded { values: vec![], clipped: false }, &SCALARS, rng).is_err());
    assert!(scheme.deal(&name(0), &last_lane(&scheme, &[]), &[], rng).is_err());
}

#[test]
fn a_committed_share_outside_the_field_is_refused() {
    struct Outside;
    impl Conduct for Outside {
        fn share<F: Field>(&self, stage: Stage, _: usize, share: &mut [u8]) {
            if let (Stage::Proofs, Some(last)) = (stage, share.rchunks_mut(F::BYTES).next()) {
                last.copy_from_slice(&F::MODULUS.to_le_bytes()[..F::BYTES]);
            }
        }
    }
    for scheme in schemes(Quorums::helper()) {
        let deal =
            scheme.deal_as(&name(0), &last_lane(&scheme, &[]), &SCALARS, &Outside, &mut rng(3)).unwrap();
        let opened = scheme.open(&name(0), 0, &deal.commitments, &deal.shares[0]);
        assert_eq!(opened.err(), Some(Error::OutsideField("the share")));
    }
}

#[test]
fn layouts_past_the_limits_are_refused() {
    let bounds = [0.0, -1.0, f64::NAN, f64::INFINITY, 1e-320].map(|bound| Layout { bound, ..layout(9) });
    let dealers = [0, usize::MAX].map(|dealers| Layout { dealers, ..layout(9) });
    let others = [layout(usize::MAX), Layout { ranges: vec![1; (1 << 14) + 1], ..layout(9) }];
    for layout in bounds.into_iter().chain(dealers).chain(others) {
        assert!(matches!(Scheme::new(cohort(3), layout, PLAN), Err(Error::Layout(_))));
    }
}

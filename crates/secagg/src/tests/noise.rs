//! The noise in a total is at least what the accountant assumes.

use super::*;
use crate::Error;
use crate::binding::Stage;
use crate::deal::Conduct;
use crate::field::Field;
use crate::proof::LARGE_BOUND;

const LENGTH: usize = 24_000;

/// Three standard errors of a variance measured on `LENGTH` values.
const MARGIN: f64 = 0.028;

fn noised(quorums: Quorums, length: usize, noise: Noise) -> Result<Scheme, Error> {
    Scheme::new(quorums, Layout { noise, bound: 2.5, ..layout(length) }, PLAN)
}

/// The variance of real values around zero, as a multiple of (zC)². Δ is at most C.
fn variance(integers: &[i64], scheme: &Scheme, multiplier: f64) -> f64 {
    let scale = multiplier * scheme.layout.bound / scheme.unit;
    integers.iter().map(|&integer| (integer as f64 / scale).powi(2)).sum::<f64>() / integers.len() as f64
}

/// Deals zeros in place of its vector and its noise.
struct Noiseless(usize);

impl Conduct for Noiseless {
    fn lanes<F: Field>(&self, stage: Stage, lanes: &mut [Vec<F>]) {
        if stage == Stage::Values {
            lanes.iter_mut().for_each(|lane| lane[..self.0].fill(F::ZERO));
        }
    }
}

#[test]
fn a_quorum_carries_the_full_noise_though_t_dealers_add_none() {
    for (quorums, multiplier) in [(cohort(3), 6.4), (cohort(16), 0.7)] {
        let (scheme, rng) = (noised(quorums, LENGTH, Noise::Dealer { multiplier }).unwrap(), &mut rng(1));
        let (zero, noiseless) = (last_lane(&scheme, &[]), Noiseless(scheme.lane_len));
        let mut deals: Vec<_> = (0..quorums.threshold()).map(|d| Dealt::of(&scheme, d, &zero, rng)).collect();
        for dealer in (quorums.threshold()..quorums.quorum()).map(name) {
            let deal = scheme.deal_as(&dealer, &zero, &SCALARS, &noiseless, rng).unwrap();
            deals.push(Dealt::new(&scheme, dealer, deal));
        }
        let total = total(&deals, rng);
        let variance = variance(&total.integers, &scheme, multiplier);
        assert!((variance - 1.0).abs() < MARGIN, "{variance}");
        assert_eq!(total.scalars[1], quorums.quorum() as u64);
    }
}

#[test]
fn the_node_and_the_helper_each_add_the_full_noise() {
    let scheme = noised(Quorums::helper(), LENGTH, Noise::Aggregator { multiplier: 3.0 }).unwrap();
    assert!(scheme.proven_norm() <= 2.5);
    let deals = [Dealt::of(&scheme, 0, &last_lane(&scheme, &[]), &mut rng(2))];
    assert!(deals[0].passes());
    let (noised, bare) = (sums(&deals, &mut rng(3)), &deals[0].deal.shares[0][32..][..scheme.sum_len()]);
    let both = unmask(&deals, &[(0, &noised[0])], &mut rng(4));
    let node = unmask(&deals, &[(0, bare)], &mut rng(4)).integers;
    let helper: Vec<i64> = both.integers.iter().zip(&node).map(|(both, node)| both - node).collect();
    for part in [node, helper] {
        assert!((variance(&part, &scheme, 3.0) - 1.0).abs() < MARGIN);
    }
    assert_eq!(both.scalars, SCALARS.map(u64::from));
}

/// Measuring can show a variance only to a few percent. The scale itself is checked in exact integers.
#[test]
fn scales_round_up() {
    for quorums in (3..=32).map(cohort).chain([Quorums::helper()]) {
        for (length, eighths) in [(1, 1), (50, 51), (44_426, 80), (1_000_000, 333)] {
            let scheme = noised(quorums, length, Noise::Dealer { multiplier: eighths as f64 / 8.0 }).unwrap();
            let honest = u128::from(8 * scheme.noise_scale).pow(2) * quorums.threshold() as u128;
            assert!(honest >= u128::from(eighths * scheme.bound).pow(2) * quorums.lanes() as u128);
            assert!(scheme.proven_bound <= LARGE_BOUND && scheme.bound >= 1024);
        }
    }
    assert_eq!(noised(cohort(3), 9, Noise::Dealer { multiplier: 1e-300 }).unwrap().noise_scale, 8);
}

#[test]
fn noised_dealers_at_the_bound_pass_and_larger_ones_do_not() {
    let rng = &mut rng(5);
    for (length, multiplier) in [(1, 1e-9), (3, 0.5), (384, 10.0), (386, 10.0), (3000, 100.0)] {
        let scheme = noised(cohort(5), length, Noise::Dealer { multiplier }).unwrap();
        assert!((0..10).all(|dealer| Dealt::of(&scheme, dealer, &update(&scheme, rng), rng).passes()));
        let large = Encoded { values: vec![2 * scheme.proven_bound as i64; length], clipped: false };
        assert_eq!(Dealt::of(&scheme, 0, &large, rng).verdict(), Verdict::FalseProof { unanimous: true });
    }
}

#[test]
fn impossible_noise_is_refused() {
    for multiplier in [0.0, -1.0, f64::NAN, f64::INFINITY, 1e9, f64::MAX] {
        assert!(noised(cohort(3), 100, Noise::Dealer { multiplier }).is_err());
        assert!(noised(Quorums::helper(), 100, Noise::Aggregator { multiplier }).is_err());
    }
    assert!(noised(cohort(3), 100, Noise::Aggregator { multiplier: 1.0 }).is_err());
}

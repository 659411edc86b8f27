//! Hostile dealers. Each cheat satisfies every check but one, so that each check is shown to be needed.

use super::*;
use crate::binding::Stage;
use crate::deal::Conduct;
use crate::field::{Field, Small};
use crate::proof::projection::ROWS;
use crate::{Error, Fault};

const REJECTED: Verdict = Verdict::FalseProof { unanimous: true };

fn verdict(scheme: &Scheme, encoded: &Encoded, scalars: &[u32], conduct: &impl Conduct) -> Verdict {
    let deal = scheme.deal_as(&name(0), encoded, scalars, conduct, &mut rng(1)).unwrap();
    Dealt::new(scheme, name(0), deal).verdict()
}

/// How a number that is out of its range gets its bits.
#[derive(Clone, Copy)]
enum Bits {
    /// They add up to it, but one is not a bit.
    AddUp,
    /// They are bits, of some other number.
    Clean,
}

impl Conduct for Bits {
    fn lanes<F: Field>(&self, stage: Stage, lanes: &mut [Vec<F>]) {
        if let (Stage::Bits, Self::Clean) = (stage, self) {
            lanes
                .iter_mut()
                .flat_map(|lane| lane.iter_mut())
                .filter(|bit| **bit != F::ONE)
                .for_each(|bit| *bit = F::ZERO);
        }
    }
}

fn assert_rejected(scheme: &Scheme, encoded: &Encoded, scalars: &[u32]) {
    for bits in [Bits::AddUp, Bits::Clean] {
        assert_eq!(verdict(scheme, encoded, scalars, &bits), REJECTED);
    }
}

/// Vectors whose squared norms are past the modulus, but in range modulo it.
fn wrapping(scheme: &Scheme) -> [Encoded; 3] {
    let modulus = if scheme.large { crate::field::Large::MODULUS } else { Small::MODULUS };
    [1, 4, scheme.lane_len].map(|count| {
        let value = (modulus / count as u64).isqrt() + 1;
        let excess = u128::from(value).pow(2) * count as u128 - u128::from(modulus);
        assert!(excess <= u128::from(scheme.bound).pow(2));
        last_lane(scheme, &vec![value as i64; count])
    })
}

#[test]
fn the_bound_is_exact() {
    for quorums in [Quorums::helper(), cohort(8)] {
        for scheme in schemes(quorums) {
            let bound = scheme.bound as i64;
            assert!(Dealt::of(&scheme, 0, &last_lane(&scheme, &[0, -bound]), &mut rng(1)).passes());
            assert_rejected(&scheme, &last_lane(&scheme, &[1, -bound]), &SCALARS);
        }
    }
}

#[test]
fn huge_values_are_rejected() {
    for scheme in schemes(cohort(5)) {
        for values in [&[i64::MAX][..], &[i64::MIN, 1 << 40], &[1 << 30; LONG]] {
            assert_rejected(&scheme, &last_lane(&scheme, values), &SCALARS);
        }
    }
}

#[test]
fn a_norm_that_wraps_is_rejected() {
    for scheme in schemes(cohort(8)) {
        wrapping(&scheme).iter().for_each(|encoded| assert_rejected(&scheme, encoded, &SCALARS));
    }
}

/// Why the length of the projection is bounded: ranges wide enough for honest values also let this one through.
#[test]
fn a_norm_that_wraps_keeps_every_projected_value_in_an_honest_range() {
    let scheme = scheme(Quorums::helper(), LONG);
    for encoded in wrapping(&scheme) {
        let lane: Vec<Small> = encoded.values.iter().map(|&value| Small::signed(value)).collect();
        let projection = crate::proof::matrix::project(&[&lane], KEY).concat();
        assert_eq!(projection.len(), ROWS);
        assert!(projection.iter().all(|value| (value.centred().abs() as f64) < 8.7 * 32_768.0));
    }
}

/// Deals the bits of a harmless lane that has the same squared norm modulo p.
struct BorrowedBits<'a>(&'a Scheme, Vec<i64>);

impl Conduct for BorrowedBits<'_> {
    fn lanes<F: Field>(&self, stage: Stage, lanes: &mut [Vec<F>]) {
        if stage == Stage::Bits {
            let mut lane: Vec<F> = self.1.iter().map(|&value| F::signed(value)).collect();
            lane.resize(self.0.lane_len, F::ZERO);
            lane.extend(SCALARS.map(|scalar| F::unsigned(scalar.into())));
            let (mut bits, fits) = self.0.statement.bits(&[lane], KEY);
            assert!(fits);
            lanes[0] = bits.remove(0);
        }
    }
}

#[test]
fn a_norm_that_wraps_is_rejected_with_the_bits_of_another_lane() {
    for scheme in schemes(Quorums::helper()) {
        // 2^64 = p + 65535² + 362² + 5² + 1², and 65528² = p + 7² + 3² + 2² + 1².
        let (value, twin) =
            if scheme.large { (1 << 32, [65_535, 362, 5, 1]) } else { (65_528, [7, 3, 2, 1]) };
        let conduct = BorrowedBits(&scheme, twin.to_vec());
        assert_eq!(verdict(&scheme, &last_lane(&scheme, &[value]), &SCALARS, &conduct), REJECTED);
    }
}

/// Makes the first scalar −1.
struct NegativeWeight(usize, Bits);

impl Conduct for NegativeWeight {
    fn lanes<F: Field>(&self, stage: Stage, lanes: &mut [Vec<F>]) {
        if stage == Stage::Values {
            lanes[0][self.0] = F::signed(-1);
        }
        self.1.lanes(stage, lanes);
    }
}

#[test]
fn a_negative_weight_is_rejected() {
    for scheme in schemes(cohort(8)) {
        for bits in [Bits::AddUp, Bits::Clean] {
            let conduct = NegativeWeight(scheme.lane_len, bits);
            assert_eq!(verdict(&scheme, &last_lane(&scheme, &[1]), &SCALARS, &conduct), REJECTED);
        }
    }
}

#[test]
fn a_scalar_past_its_range_is_rejected() {
    for scheme in schemes(cohort(3)) {
        for scalars in [[u32::MAX, 0, 0], [0, 2, 0], [0, 0, 1001]] {
            assert_rejected(&scheme, &last_lane(&scheme, &[1]), &scalars);
        }
    }
}

/// Adds 1 to one value of the last lane's proofs.
struct SpoiledProof(usize);

impl Conduct for SpoiledProof {
    fn lanes<F: Field>(&self, stage: Stage, lanes: &mut [Vec<F>]) {
        if let (Stage::Proofs, Some(lane)) = (stage, lanes.last_mut()) {
            lane[self.0] = lane[self.0] + F::ONE;
        }
    }
}

#[test]
fn every_repetition_of_every_proof_must_hold() {
    for scheme in schemes(cohort(8)) {
        let mut start = 0;
        for len in scheme.statement.proofs().map(|squares| squares.proof_len()) {
            for index in [start, start + len - 2, start + len - 1] {
                assert_eq!(
                    verdict(&scheme, &last_lane(&scheme, &[1]), &SCALARS, &SpoiledProof(index)),
                    REJECTED
                );
            }
            start += len;
        }
    }
}

/// Adds 1 to one value of one holder's share.
struct OffAt {
    holder: usize,
    stage: Stage,
    index: usize,
}

impl Conduct for OffAt {
    fn share<F: Field>(&self, stage: Stage, holder: usize, share: &mut [u8]) {
        if (stage, holder) == (self.stage, self.holder) {
            let bytes = &mut share[32 + self.index * F::BYTES..][..F::BYTES];
            bytes.copy_from_slice(&to_bytes(&[read::<F>(bytes).unwrap()[0] + F::ONE]));
        }
    }
}

#[test]
fn a_share_that_is_off_the_polynomial_anywhere_is_noticed() {
    for (scheme, step) in schemes(cohort(4)).into_iter().zip([1, 97, 331]) {
        let seeded = scheme.key.dealer(&name(0)).seeded(4, 1);
        let holder = usize::from(seeded(0));
        let others = Verdict::Passed { holders: (0..4).filter(|&other| other != holder).collect() };
        let mut start = 0;
        for stage in Stage::ALL {
            let end = start + scheme.statement.len(stage);
            for index in (start..end).step_by(step).chain(end - 3..end) {
                let conduct = OffAt { holder, stage, index };
                assert_eq!(
                    verdict(&scheme, &last_lane(&scheme, &[1]), &SCALARS, &conduct),
                    others,
                    "at {index}"
                );
            }
            start = end;
        }
    }
}

#[test]
fn the_simulated_faults_get_their_verdicts() {
    for scheme in schemes(cohort(16)) {
        let verdict = |fault| {
            let deal =
                scheme.deal_with_fault(&name(0), &last_lane(&scheme, &[1]), &SCALARS, &mut rng(1), fault);
            Dealt::new(&scheme, name(0), deal.unwrap()).verdict()
        };
        let off =
            |holders: std::ops::Range<usize>| verdict(Fault::OffPolynomial { holders: holders.collect() });
        assert_eq!(verdict(Fault::FalseProof), REJECTED);
        assert_eq!(verdict(Fault::WrongSeed), Verdict::BadSeed);
        assert_eq!(off(0..3), Verdict::Passed { holders: (3..16).collect() });
        assert_eq!(off(0..5), Verdict::Undecided);
        assert_eq!(off(0..16), Verdict::Undecided);
    }
}

#[test]
fn a_deal_copied_under_another_name_or_plan_is_refused() {
    let scheme = scheme(cohort(8), SHORT);
    let replayed = Scheme::new(cohort(8), scheme.layout.clone(), [0; 32]).unwrap();
    let dealt = Dealt::of(&scheme, 0, &last_lane(&scheme, &[1]), &mut rng(1));
    let Deal { commitments, seed, shares } = &dealt.deal;
    for (scheme, dealer) in [(&scheme, name(1)), (&replayed, name(0))] {
        assert!((0..8).all(|holder| scheme.open(&dealer, holder, commitments, &shares[holder]).is_err()));
        assert_eq!(
            scheme.decide(&dealer, commitments, seed, &KEY, &present(&dealt.answers())),
            Verdict::BadSeed
        );
    }
}

#[test]
fn a_share_is_bound_to_its_holder() {
    let scheme = scheme(cohort(8), SHORT);
    let Deal { mut commitments, shares, .. } =
        Dealt::of(&scheme, 0, &last_lane(&scheme, &[1]), &mut rng(1)).deal;
    let full: Vec<usize> = (0..8).filter(|&holder| shares[holder].len() > 32).collect();
    commitments.shares.swap(full[0], full[1]);
    assert_eq!(scheme.open(&name(0), full[0], &commitments, &shares[full[1]]).err(), Some(Error::Commitment));
}

#[test]
fn a_dealer_commits_before_it_learns_the_randomness() {
    let scheme = scheme(cohort(4), LONG);
    let commitments = Dealt::of(&scheme, 0, &last_lane(&scheme, &[1]), &mut rng(1)).deal.commitments;
    let key = scheme.key.dealer(&name(0));
    let changes = |change: &dyn Fn(&mut crate::Commitments)| {
        let mut changed = commitments.clone();
        change(&mut changed);
        let (old, new) = (key.joint(&commitments), key.joint(&changed));
        (old.projection != new.projection, old.coefficients != new.coefficients)
    };
    assert_eq!(changes(&|commitments| commitments.seed[0] ^= 1), (true, true));
    for holder in 0..4 {
        assert_eq!(changes(&|commitments| commitments.shares[holder][0][0] ^= 1), (true, true));
        assert_eq!(changes(&|commitments| commitments.shares[holder][1][0] ^= 1), (false, true));
    }
}

/// The sums of `docs/proof.md`, for every cohort.
#[test]
fn the_soundness_errors_are_within_their_targets() {
    let all =
        (3..=32).flat_map(|holders| (1..12).filter_map(move |t| Quorums::cohort(holders, Some(t)).ok()));
    for quorums in all.chain([Quorums::helper()]) {
        let (honest, threshold) = (quorums.holders() - quorums.collusion(), quorums.threshold());
        let candidates = (1..=threshold).fold(1, |c, i| c * (honest + 1 - i) / i) as f64;
        let chances = candidates * (1 + quorums.holders() - quorums.quorum()) as f64;
        for lane_len in [1, 192, 193, 10_000, 166_667, 1 << 20, 3 << 20] {
            let scheme = scheme(quorums, lane_len);
            let modulus = if scheme.large { crate::field::Large::MODULUS } else { Small::MODULUS } as f64;
            let error = |claim: crate::proof::Repeated| {
                let degree = claim.squares.degree() as f64;
                chances * (degree / (modulus - degree) + 2.0 / modulus).powi(claim.times as i32)
            };
            let projection = candidates * (3.0 * 10.5_f64).exp() * 0.5458_f64.powi(ROWS as i32);
            assert!(error(scheme.statement.norm_claim).log2() < -20.0);
            assert!((error(scheme.statement.bits_claim) + projection).log2() < -101.0);
        }
    }
}

//! The fast arithmetic against `prio`'s, or against the plain definition.

use chacha8rand::ChaCha8Rand;
use fearless_simd::Level;
use prio::field::{Field64, FieldElement, FieldElementWithInteger, FieldPrio2, NttFriendlyFieldElement};
use proptest::prelude::{ProptestConfig, any, prop_oneof, proptest};
use proptest::test_runner::RngSeed;

use super::*;
use crate::field::{Field, Large, Small};
use crate::limbs::{MOST_ROWS, STEP};
use crate::proof::matrix::{BAND, GROUPS, project_at};
use crate::proof::projection::ROWS;
use crate::proof::range::Range;
use crate::vector::{add_stream, add_terms, dot, factors, scale};

/// A field that `prio` has too.
pub(super) trait InPrio: Field {
    type Element: NttFriendlyFieldElement;

    fn element(self) -> Self::Element;
}

impl InPrio for Small {
    type Element = FieldPrio2;

    fn element(self) -> FieldPrio2 {
        (self.residue() as u32).into()
    }
}

impl InPrio for Large {
    type Element = Field64;

    fn element(self) -> Field64 {
        self.residue().into()
    }
}

fn matches_prio<F: InPrio>(a: i64, b: i64) {
    let modulus: Result<u64, _> = F::Element::modulus().try_into();
    assert_eq!(modulus.unwrap(), F::MODULUS);
    assert_eq!(u128::from(F::signed(a).residue()), i128::from(a).rem_euclid(F::MODULUS.into()) as u128);
    assert_eq!(F::unsigned(a as u64).residue(), a as u64 % F::MODULUS);
    let (a, b) = (F::signed(a), F::signed(b));
    assert_eq!(F::signed(a.centred()), a);
    assert_eq!((a + b).element(), a.element() + b.element());
    assert_eq!((a - b).element(), a.element() - b.element());
    assert_eq!((a * b).element(), a.element() * b.element());
    assert_eq!(a.inverse().element(), a.element().inv());
    assert_eq!(a.times(b.factor()), a * b);
    let many = a * b * F::unsigned(300);
    assert_eq!(dot(&[a; 300], &[b; 300]), many);
    assert_eq!(combine(&[a; 300], &[[b; 33]; 300]), [many; 33]);
}

/// Random values, with many of those that are likeliest to overflow.
fn awkward<F: Field>(len: usize, rng: &mut ChaCha20Rng) -> Vec<F> {
    let value = |_| if rng.random() { F::sample(rng) } else { F::signed(rng.random_range(-2..2)) };
    (0..len).map(value).collect()
}

#[test]
fn long_rows_give_what_one_value_at_a_time_gives() {
    fn check<F: Field>(seed: u64) {
        let rng = &mut rng(seed);
        let (len, count) = (rng.random_range(0..1200), rng.random_range(2..45));
        let (weights, rows) =
            (awkward::<F>(count, rng), Vec::from_iter((0..count).map(|_| awkward(len, rng))));
        let column = |i: usize| weights.iter().zip(&rows).map(|(&weight, row)| weight * row[i]).sum();
        assert_eq!(combine(&weights, &rows), (0..len).map(column).collect::<Vec<F>>());

        let products: Vec<F> = rows[0].iter().zip(&rows[1]).map(|(&a, &b)| a * b).collect();
        assert_eq!(dot(&rows[0], &rows[1]), products.iter().copied().sum());
        let mut scaled = rows[0].clone();
        scale(&mut scaled, &factors(&rows[1]));
        assert_eq!(scaled, products);
    }
    for seed in 0..60 {
        check::<Small>(seed);
        check::<Large>(seed);
    }
}

#[test]
fn the_largest_limbs_do_not_overflow() {
    // The weights are multiplied by 2^32 and by 2^48 before they are cut up.
    let undo = [32, 48].map(|bits| Small::unsigned(1 << bits).inverse());
    let extremes = [-(1 << 10) - (1 << 21), (1 << 10) + (1 << 21) - (1 << 11) - 1, Small::MODULUS as i64 / 2];
    for weight in extremes.into_iter().flat_map(|weight| undo.map(|undo| Small::signed(weight) * undo)) {
        let row = [0, 0xffff, 0xffef_ffff, 0xfff0_0000].map(Small::unsigned).repeat(2 * STEP);
        let expected: Vec<_> =
            row.iter().map(|&value| value * weight * Small::unsigned(MOST_ROWS as u64)).collect();
        for level in [Level::new(), Level::baseline()] {
            let mut sums = vec![Small::ZERO; row.len()];
            add_terms(level, &mut sums, &mut [(weight, &row[..]); MOST_ROWS]);
            assert_eq!(sums, expected);
        }
    }
}

#[test]
fn drawing_many_values_gives_what_drawing_each_gives() {
    fn check<F: Field>(dropped: f64) {
        let rng = &mut rng(1);
        let word = |_| if rng.random_bool(dropped) { F::MODULUS } else { F::sample(rng).residue() };
        let words: Vec<u64> = (0..40_000).map(word).collect();
        let [mut each, mut many] = [(); 2].map(|()| Scripted(words.clone().into_iter(), F::BYTES));
        for len in [0, 1, 63, 64, 513, 1500] {
            let expected: Vec<F> = (0..2 * len).map(|_| F::sample(&mut each)).collect();
            let mut sums = vec![F::ZERO; len];
            let drawn = samples(&mut many, len);
            add_stream(&mut sums, &mut many);
            assert_eq!([drawn, sums].concat(), expected);
        }
    }
    for dropped in [0.002, 0.1, 0.8] {
        check::<Small>(dropped);
        check::<Large>(dropped);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(3000) })]

    #[test]
    fn residues_behave_as_prios_elements(
        a in prop_oneof![-2..3_i64, (1_i64 << 32) - 2..(1 << 32) + 2, any::<i64>()],
        b in prop_oneof![-2..3_i64, (1_i64 << 32) - 2..(1 << 32) + 2, any::<i64>()],
    ) {
        matches_prio::<Small>(a, b);
        matches_prio::<Large>(a, b);
    }
}

#[test]
fn bits_reach_every_number_of_a_range_and_no_other() {
    for most in 0..70 {
        let range = Range::up_to(most);
        for pattern in 0..1 << range.bits() {
            let bits: Vec<Small> = (0..range.bits()).map(|i| Small::unsigned(pattern >> i & 1)).collect();
            assert!(range.decode(&bits, Small::ONE).residue() <= most);
        }
        let range = Range::within(most);
        for value in (-80..80).map(Small::signed) {
            let mut bits = Vec::new();
            let fits = range.encode(value, &mut bits);
            assert_eq!(fits, value.centred().unsigned_abs() <= most);
            assert!(
                !fits || range.decode(&bits, Small::ONE) == value && bits.iter().all(|bit| bit.residue() < 2)
            );
        }
    }
}

#[test]
fn the_projection_is_the_product_with_a_matrix_in_which_each_entry_has_its_own_two_bits() {
    fn check<F: Field>(lane: &[F]) {
        let mut stream = ChaCha8Rand::new(&KEY);
        let mut expected = vec![F::ZERO; ROWS];
        for block in lane.chunks(4 * GROUPS) {
            for band in expected.chunks_mut(BAND) {
                let mut bytes = [[0; BAND]; GROUPS];
                stream.read_bytes(bytes.as_flattened_mut());
                for (i, row) in band.iter_mut().enumerate() {
                    for (column, &value) in block.iter().enumerate() {
                        let pair = &bytes[column % GROUPS][2 * (i % 32)..][..2];
                        let bits =
                            pair.iter().map(|byte| i64::from(byte >> (i / 32 * 4 + column / GROUPS) & 1));
                        *row = *row + value * F::signed(bits.sum::<i64>() - 1);
                    }
                }
            }
        }
        for level in [Level::new(), Level::baseline()] {
            assert_eq!(project_at(level, &[lane, lane], KEY), [expected.clone(), expected.clone()]);
        }
    }
    for len in [1, 193, 512, 513, 2500] {
        check(&awkward::<Small>(len, &mut rng(1)));
        check(&awkward::<Large>(len, &mut rng(1)));
    }
    // Small negative sums have bytes of 255, which come nearest to overflowing.
    check(&[Small::signed(-1); 1024]);
    check(&[Large::signed(-1); 1024]);
}

//! `prio`'s two fields as plain residues.
//!
//! `prio` keeps its elements in Montgomery form and reduces after every step. Long vectors are faster as plain
//! integers, added up in a wider type and reduced once. They become `prio`'s elements only to enter a proof.

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};

use prio::field::{Field64, FieldElement, FieldPrio2, NttFriendlyFieldElement};
use rand::Rng;

/// A residue modulo a prime just below 2^32 or 2^64.
pub(crate) trait Field:
    Copy
    + Default
    + Eq
    + Debug
    + Send
    + Sync
    + Sum
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + 'static
{
    /// The same field in `prio`.
    type Element: NttFriendlyFieldElement;
    /// An integer twice as wide, which holds a product or a long sum.
    type Wide: Copy + Default + AddAssign + Mul<Output = Self::Wide>;

    const MODULUS: u64;
    const BYTES: usize;
    const ZERO: Self;
    const ONE: Self;

    fn wide(self) -> Self::Wide;
    fn reduce(wide: Self::Wide) -> Self;
    /// The low and the high half.
    fn halves(wide: Self::Wide) -> (Self::Wide, Self::Wide);
    /// Prepares a value that many others will be multiplied by.
    fn factor(self) -> Factor<Self>;
    fn times(self, factor: Factor<Self>) -> Self;
    fn unsigned(value: u64) -> Self;
    fn residue(self) -> u64;
    fn element(self) -> Self::Element;
    fn from_element(element: Self::Element) -> Self;
    /// A uniform value. Words past the modulus are drawn again, since reducing them would favour small values.
    fn sample(rng: &mut impl Rng) -> Self;
    /// Reads whole little-endian values, each below the modulus.
    fn read(bytes: &[u8]) -> Option<Vec<Self>>;
    fn write(values: &[Self], bytes: &mut Vec<u8>);

    fn signed(value: i64) -> Self {
        let magnitude = Self::unsigned(value.unsigned_abs());
        if value < 0 { Self::ZERO - magnitude } else { magnitude }
    }

    /// The representative nearest to zero.
    fn centred(self) -> i64 {
        let residue = self.residue();
        if residue > Self::MODULUS / 2 { residue.wrapping_sub(Self::MODULUS) as i64 } else { residue as i64 }
    }

    fn inverse(self) -> Self {
        Self::from_element(self.element().inv())
    }

    fn samples(rng: &mut impl Rng, count: usize) -> Vec<Self> {
        (0..count).map(|_| Self::sample(rng)).collect()
    }

    fn to_bytes(values: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::new();
        Self::write(values, &mut bytes);
        bytes
    }
}

/// A multiplier, scaled to suit [`Field::times`].
#[derive(Clone, Copy)]
pub(crate) struct Factor<F>(F);

macro_rules! field {
    ($name:ident, $element:ty, $word:ty, $wide:ty, $modulus:expr, $draw:ident, $reduce:expr, $radix:expr, $divide:expr) => {
        #[doc = concat!("The residues of [`", stringify!($element), "`].")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) struct $name($word);

        impl Field for $name {
            type Element = $element;
            type Wide = $wide;

            const MODULUS: u64 = $modulus;
            const BYTES: usize = size_of::<$word>();
            const ZERO: Self = Self(0);
            const ONE: Self = Self(1);

            #[inline]
            fn wide(self) -> $wide {
                self.0.into()
            }

            #[inline]
            fn reduce(wide: $wide) -> Self {
                $reduce(wide)
            }

            #[inline]
            fn halves(wide: $wide) -> ($wide, $wide) {
                ((wide as $word).into(), wide >> <$word>::BITS)
            }

            #[inline]
            fn factor(self) -> Factor<Self> {
                Factor(self * Self::unsigned($radix))
            }

            #[inline]
            fn times(self, factor: Factor<Self>) -> Self {
                $divide(self.wide() * factor.0.wide())
            }

            #[inline]
            fn unsigned(value: u64) -> Self {
                Self((value % Self::MODULUS) as $word)
            }

            #[inline]
            fn residue(self) -> u64 {
                self.0.into()
            }

            #[inline]
            fn element(self) -> $element {
                self.0.into()
            }

            #[inline]
            fn from_element(element: $element) -> Self {
                Self(element.into())
            }

            #[inline]
            fn sample(rng: &mut impl Rng) -> Self {
                loop {
                    let word = rng.$draw();
                    if word < $modulus {
                        return Self(word);
                    }
                }
            }

            fn read(bytes: &[u8]) -> Option<Vec<Self>> {
                let (words, rest) = bytes.as_chunks();
                let values: Vec<Self> =
                    words.iter().map(|&word| Self(<$word>::from_le_bytes(word))).collect();
                let largest = values.iter().fold(0, |largest, value| value.0.max(largest));
                (rest.is_empty() && largest < $modulus).then_some(values)
            }

            fn write(values: &[Self], bytes: &mut Vec<u8>) {
                bytes.extend(values.iter().flat_map(|value| value.0.to_le_bytes()));
            }
        }

        impl Sub for $name {
            type Output = Self;

            #[inline]
            fn sub(self, other: Self) -> Self {
                let borrow = if self.0 < other.0 { $modulus } else { 0 };
                Self(self.0.wrapping_sub(other.0).wrapping_add(borrow))
            }
        }

        impl Add for $name {
            type Output = Self;

            #[inline]
            fn add(self, other: Self) -> Self {
                // Subtracting the negative cannot overflow, though the modulus fills the word.
                self.sub(Self(<$word>::wrapping_sub($modulus, other.0)))
            }
        }

        impl Mul for $name {
            type Output = Self;

            #[inline]
            fn mul(self, other: Self) -> Self {
                Self::reduce(self.wide() * other.wide())
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
                Self::reduce(values.map(Self::wide).sum())
            }
        }
    };
}

field!(Small, FieldPrio2, u32, u64, 4_293_918_721, next_u32, Small::unsigned, 1 << 32, montgomery_small);
field!(Large, Field64, u64, u128, 0xffff_ffff_0000_0001, next_u64, reduce_large, 1, reduce_large);

/// Divides a product by 2^32, which unlike a remainder needs no division: modulo 2^32, 1/p is 1 + 2^20.
#[inline]
fn montgomery_small(product: u64) -> Small {
    let multiple = u64::from((product as u32).wrapping_mul(1 + (1 << 20))) * Small::MODULUS;
    Small((product >> 32) as u32) - Small((multiple >> 32) as u32)
}

/// Reduces without a division: in this field 2^64 is 2^32 − 1, and 2^96 is −1.
#[inline]
fn reduce_large(wide: u128) -> Large {
    let (low, middle, high) = (wide as u64, u64::from((wide >> 64) as u32), (wide >> 96) as u64);
    Large(low.min(low.wrapping_sub(Large::MODULUS))) + Large((middle << 32) - middle) - Large(high)
}

/// Adds a product to a sum that is kept in two halves, so that neither overflows.
#[inline]
fn accumulate<F: Field>(low: &mut F::Wide, high: &mut F::Wide, a: F, b: F) {
    let halves = F::halves(a.wide() * b.wide());
    *low += halves.0;
    *high += halves.1;
}

#[inline]
fn join<F: Field>(mut low: F::Wide, high: F::Wide) -> F {
    let word_size = (u64::MAX >> (64 - 8 * F::BYTES)) - F::MODULUS + 1;
    low += F::reduce(high).wide() * F::unsigned(word_size).wide();
    F::reduce(low)
}

/// The inner product.
pub(crate) fn dot<F: Field>(a: &[F], b: &[F]) -> F {
    let (mut low, mut high) = Default::default();
    for (&a, &b) in a.iter().zip(b) {
        accumulate(&mut low, &mut high, a, b);
    }
    join(low, high)
}

/// The weighted sum of equally long rows.
pub(crate) fn combine<F: Field>(weights: &[F], rows: &[impl AsRef<[F]>]) -> Vec<F> {
    const CHUNK: usize = 128;
    let len = rows.first().map_or(0, |row| row.as_ref().len());
    let mut sum = Vec::with_capacity(len);
    for start in (0..len).step_by(CHUNK) {
        let end = len.min(start + CHUNK);
        let (mut low, mut high) = ([F::Wide::default(); CHUNK], [F::Wide::default(); CHUNK]);
        for (&weight, row) in weights.iter().zip(rows) {
            for ((low, high), &value) in low.iter_mut().zip(&mut high).zip(&row.as_ref()[start..end]) {
                accumulate(low, high, weight, value);
            }
        }
        sum.extend(low[..end - start].iter().zip(&high).map(|(&low, &high)| join::<F>(low, high)));
    }
    sum
}

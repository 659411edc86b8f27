//! The two fields, which are `prio`'s `FieldPrio2` and `Field64`, as plain residues.
//!
//! A residue is laid out as it is sent, so a share's bytes are used where they lie. Long sums of products are
//! kept in wider integers and reduced once: see [`crate::vector`].

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use rand::Rng;

const _: () = assert!(cfg!(target_endian = "little"), "residues are sent as they lie in memory");

/// A residue modulo a prime just below 2^32 or 2^64.
pub(crate) trait Field:
    Pod + Eq + Debug + Send + Sync + Sum + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// An integer twice as wide. With a `u64` for what overflows it, it holds a long sum of products.
    type Wide: Copy + Default;

    const MODULUS: u64;
    const BYTES: usize = size_of::<Self>();
    const ZERO: Self;
    const ONE: Self;
    /// A root of unity, and the base-2 logarithm of its order.
    const ROOT: (u64, u32);
    /// What [`Self::times`] divides by, because that is quicker than taking a remainder.
    const RADIX: u64;

    /// The product, if the factor was made by [`Self::factor`].
    fn times(self, factor: Factor<Self>) -> Self;
    /// Adds a product to a sum of up to 2^31 of them.
    fn accumulate(low: &mut Self::Wide, high: &mut u64, a: Self, b: Self);
    /// Such a sum, divided by the square of the radix.
    fn settle(low: Self::Wide, high: u64) -> Self;
    fn unsigned(value: u64) -> Self;
    fn signed(value: i64) -> Self;
    fn residue(self) -> u64;
    /// Whether bytes that were taken for a residue are below the modulus.
    fn is_valid(self) -> bool;

    /// Prepares a value that many others will be multiplied by.
    #[inline(always)]
    fn factor(self) -> Factor<Self> {
        Factor(self.times(Factor(Self::unsigned(Self::RADIX).squared())))
    }

    /// Makes up for the division in [`Self::settle`].
    #[inline(always)]
    fn raised(self) -> Self {
        self.factor().0.factor().0
    }

    #[inline(always)]
    fn squared(self) -> Self {
        self * self
    }

    /// The representative nearest to zero.
    #[inline(always)]
    fn centred(self) -> i64 {
        let residue = self.residue();
        if residue > Self::MODULUS / 2 { residue.wrapping_sub(Self::MODULUS) as i64 } else { residue as i64 }
    }

    fn inverse(self) -> Self {
        let step = |power: Self, bit: u32| match (Self::MODULUS - 2) >> bit & 1 {
            0 => power.squared(),
            _ => power.squared() * self,
        };
        (0..8 * Self::BYTES as u32).rev().fold(Self::ONE, step)
    }

    /// The root of unity of this order, which is a power of two.
    fn root(order: usize) -> Self {
        assert!(order.ilog2() <= Self::ROOT.1, "the field has too few roots of unity");
        (order.ilog2()..Self::ROOT.1).fold(Self::unsigned(Self::ROOT.0), |root, _| root.squared())
    }

    /// One, this value, its square, and so on.
    fn powers(self) -> impl Iterator<Item = Self> {
        let factor = self.factor();
        std::iter::successors(Some(Self::ONE), move |power| Some(power.times(factor)))
    }

    /// A uniform value. Words past the modulus are drawn again, since reducing them would favour small values.
    fn sample(rng: &mut dyn Rng) -> Self {
        let mut value = Self::ZERO;
        loop {
            rng.fill_bytes(bytemuck::bytes_of_mut(&mut value));
            if value.is_valid() {
                return value;
            }
        }
    }
}

/// A multiplier, scaled to suit [`Field::times`].
#[derive(Clone, Copy)]
pub(crate) struct Factor<F>(F);

/// What is the same in both fields, but for the width.
macro_rules! residue {
    ($(#[$doc:meta])* $name:ident($word:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
        #[repr(C, packed)]
        pub(crate) struct $name($word);

        impl Sub for $name {
            type Output = Self;

            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                let borrow = if self.0 < other.0 { Self::MODULUS as $word } else { 0 };
                Self(self.0.wrapping_sub(other.0).wrapping_add(borrow))
            }
        }

        impl Add for $name {
            type Output = Self;

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                // Subtracting the negative cannot overflow, though the modulus fills the word.
                self.sub(Self((Self::MODULUS as $word).wrapping_sub(other.0)))
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
                values.fold(Self::ZERO, Self::add)
            }
        }
    };
}

residue! {
    /// The residues modulo 2^32 − 2^20 + 1.
    Small(u32)
}

residue! {
    /// The residues modulo 2^64 − 2^32 + 1.
    Large(u64)
}

impl Small {
    /// Divides a number below p · 2^32 by 2^32, as Montgomery does: modulo 2^32, 1/p is 1 + 2^20.
    #[inline(always)]
    fn divide(wide: u64) -> Self {
        Self::divide_words(wide as u32, (wide >> 32) as u32)
    }

    #[inline(always)]
    pub fn divide_words(low: u32, high: u32) -> Self {
        let multiple = low.wrapping_add(low << 20);
        // The high half of multiple · p, with no product that is wider than a word.
        let borrow = u32::from(multiple < multiple << 20);
        Self(high) - Self(multiple.wrapping_sub(multiple >> 12).wrapping_sub(borrow))
    }
}

impl Mul for Small {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self::unsigned(self.residue() * other.residue())
    }
}

impl Field for Small {
    type Wide = u64;

    const MODULUS: u64 = 4_293_918_721;
    const ZERO: Self = Self(0);
    const ONE: Self = Self(1);
    const ROOT: (u64, u32) = (3_925_978_153, 20);
    const RADIX: u64 = 1 << 32;

    #[inline(always)]
    fn times(self, factor: Factor<Self>) -> Self {
        Self::divide(self.residue().wrapping_mul(factor.0.residue()))
    }

    /// `low` takes whole products and wraps. `high` takes their high halves, and so tells how often.
    #[inline(always)]
    fn accumulate(low: &mut u64, high: &mut u64, a: Self, b: Self) {
        let product = a.residue().wrapping_mul(b.residue());
        *low = low.wrapping_add(product);
        *high = high.wrapping_add(product >> 32);
    }

    #[inline(always)]
    fn settle(low: u64, high: u64) -> Self {
        Self::divide(high.wrapping_add(Self::divide(low.wrapping_sub(high << 32)).residue()))
    }

    #[inline(always)]
    fn unsigned(value: u64) -> Self {
        Self((value % Self::MODULUS) as u32)
    }

    #[inline(always)]
    fn signed(value: i64) -> Self {
        // Every honest value is short, and so needs no division.
        match i32::try_from(value) {
            Ok(short) => Self((short as u32).wrapping_add((short >> 31) as u32 & Self::MODULUS as u32)),
            Err(_) => Self(value.rem_euclid(Self::MODULUS as i64) as u32),
        }
    }

    #[inline(always)]
    fn residue(self) -> u64 {
        self.0.into()
    }

    #[inline(always)]
    fn is_valid(self) -> bool {
        self.0 < Self::MODULUS as u32
    }
}

impl Large {
    /// Reduces without a division: in this field 2^64 is 2^32 − 1, and 2^96 is −1.
    #[inline(always)]
    fn reduce(wide: u128) -> Self {
        let (middle, high) = (u64::from((wide >> 64) as u32), (wide >> 96) as u64);
        Self::unsigned(wide as u64) + Self((middle << 32) - middle) - Self(high)
    }

    #[inline(always)]
    fn product(self, other: Self) -> u128 {
        if cfg!(target_pointer_width = "64") {
            return u128::from(self.0) * u128::from(other.0);
        }
        // In WebAssembly the line above would be a call that multiplies two 128-bit numbers.
        let halves = |word: u64| (word & 0xffff_ffff, word >> 32);
        let ((a, b), (c, d)) = (halves(self.0), halves(other.0));
        let first = b * c + ((a * c) >> 32);
        let second = a * d + halves(first).0;
        u128::from(b * d + (first >> 32) + (second >> 32)) << 64 | u128::from(self.0.wrapping_mul(other.0))
    }
}

impl Mul for Large {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self::reduce(self.product(other))
    }
}

impl Field for Large {
    type Wide = u128;

    const MODULUS: u64 = 0xffff_ffff_0000_0001;
    const ZERO: Self = Self(0);
    const ONE: Self = Self(1);
    const ROOT: (u64, u32) = (1_753_635_133_440_165_772, 32);
    const RADIX: u64 = 1;

    #[inline(always)]
    fn times(self, factor: Factor<Self>) -> Self {
        self * factor.0
    }

    /// `low` takes whole products, and `high` counts its carries.
    #[inline(always)]
    fn accumulate(low: &mut u128, high: &mut u64, a: Self, b: Self) {
        let (sum, carry) = low.overflowing_add(a.product(b));
        (*low, *high) = (sum, *high + u64::from(carry));
    }

    /// In this field 2^128 is −2^32.
    #[inline(always)]
    fn settle(low: u128, high: u64) -> Self {
        Self::reduce(low) - Self(high << 32)
    }

    #[inline(always)]
    fn unsigned(value: u64) -> Self {
        Self(value.min(value.wrapping_sub(Self::MODULUS)))
    }

    #[inline(always)]
    fn signed(value: i64) -> Self {
        Self((value as u64).wrapping_add(if value < 0 { Self::MODULUS } else { 0 }))
    }

    #[inline(always)]
    fn residue(self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn is_valid(self) -> bool {
        self.0 < Self::MODULUS
    }
}

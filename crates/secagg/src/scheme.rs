//! What is summed, and the field, precision and noise that follow from it.

use std::fmt;

use crate::binding::{PlanKey, SEED_LEN, Stage};
use crate::field::{Field, Large, Small};
use crate::proof::projection::SMALL_BOUND;
use crate::proof::{LARGE_BOUND, SHORT_LANE, Statement};
use crate::{Digest, Error, Quorums};

/// The longest lane in the small field. Past it, rounding would lose more than 4% of a vector.
const LONGEST_SMALL_LANE: usize = 1 << 20;

/// The integer bound in the large field, unless noise needs the room. It keeps all the digits of an `f32`.
const LARGE_PRECISION: f64 = (1 << 24) as f64;

/// The least integer bound that noise may leave for the update.
const LEAST_PRECISION: f64 = 1024.0;

/// From this scale up, a sum of discrete Gaussians is as private as one, to within 2^-900.
const LEAST_SCALE: u64 = 8;

/// A lane of m noise values is longer than (√m + this) scales with a chance below 2^-72.
const NOISE_TAIL: f64 = 10.0;

/// What every dealer deals.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The number of values in the vector, up to 2^26.
    pub length: usize,
    /// C, the bound on the vector's norm. Each of the k lanes is held to C/√k.
    pub bound: f64,
    /// For each of up to 16,384 scalars, the most that it may be. Each is proven to be an integer from 0 to that.
    /// Scalars are never noised.
    pub ranges: Vec<u32>,
    /// The noise on the vector.
    pub noise: Noise,
    /// The most dealers in one sum, up to 65,536. The field is chosen so that their sum cannot wrap around.
    pub dealers: usize,
}

/// Who adds discrete Gaussian noise. The multiplier is z, and Δ is the bound on the whole integer vector's norm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Noise {
    /// Nobody.
    None,
    /// Each dealer, at scale zΔ/√(W − t). The proven bound widens to make room for it.
    Dealer {
        /// z.
        multiplier: f64,
    },
    /// The node and the helper, each at scale zΔ. Only in helper mode.
    Aggregator {
        /// z.
        multiplier: f64,
    },
}

/// The mathematics of one plan, for its dealers, its holders and the node. It holds no secret.
#[derive(Clone)]
pub struct Scheme {
    pub(crate) quorums: Quorums,
    pub(crate) layout: Layout,
    pub(crate) key: PlanKey,
    pub(crate) large: bool,
    pub(crate) lane_len: usize,
    /// B, the bound on an encoded lane's norm.
    pub(crate) bound: u64,
    /// The bound that is proven: B, with room for the dealer's noise.
    pub(crate) proven_bound: u64,
    pub(crate) unit: f64,
    /// The scale of the noise, in units; 0 for none.
    pub(crate) noise_scale: u64,
    pub(crate) statement: Statement,
}

/// Calls a method that is generic over the field, with the scheme's own.
macro_rules! in_field {
    ($scheme:ident.$method:ident($($argument:expr),*)) => {
        if $scheme.large {
            $scheme.$method::<$crate::field::Large>($($argument),*)
        } else {
            $scheme.$method::<$crate::field::Small>($($argument),*)
        }
    };
}
pub(crate) use in_field;

impl Scheme {
    /// Works out the scheme. Every hash and random stream in it is bound to `plan`.
    pub fn new(quorums: Quorums, layout: Layout, plan: Digest) -> Result<Self, Error> {
        Self::build(quorums, layout, plan, false)
    }

    /// The scheme of a plain sum, in which a vector with a norm of at most C is never scaled, and integers add
    /// exactly while the unit is at most 1. Any lane may hold all of that norm, so a hostile dealer is held
    /// to √k·C. Noise is scaled to C, so an honest dealer must check its vector's whole norm.
    pub fn plain(quorums: Quorums, layout: Layout, plan: Digest) -> Result<Self, Error> {
        Self::build(quorums, layout, plan, true)
    }

    fn build(quorums: Quorums, layout: Layout, plan: Digest, plain: bool) -> Result<Self, Error> {
        layout.check(quorums)?;
        let lanes = quorums.lanes();
        let lane_len = layout.length.div_ceil(lanes).max(1);
        // How many lanes of an honest vector can be at their bound at once.
        let full_lanes = if plain { 1.0 } else { lanes as f64 };
        let lane_bound = layout.bound / full_lanes.sqrt();

        // The scale of the noise for each unit of B, and how many scales the proof must make room for.
        let (spread, reach) = match layout.noise {
            Noise::None => (0.0, 0.0),
            Noise::Dealer { multiplier } => (
                multiplier * (full_lanes / quorums.threshold() as f64).sqrt(),
                (lane_len as f64).sqrt() + NOISE_TAIL,
            ),
            Noise::Aggregator { multiplier } => (multiplier, 0.0),
        };

        let largest = layout.ranges.iter().map(|&most| u64::from(most)).fold(SMALL_BOUND, u64::max);
        let large = plain
            || layout.noise != Noise::None
            || !(SHORT_LANE + 1..=LONGEST_SMALL_LANE).contains(&lane_len)
            || largest * layout.dealers as u64 > Small::MODULUS / 2;
        let (bound, unit) = if large {
            let room = LARGE_BOUND as f64 - (LEAST_SCALE as f64 + 1.0) * reach - 1.0;
            let most = (room / (1.0 + spread * reach.max(1.0))).min(LARGE_PRECISION).floor();
            if most < 2.0 * LEAST_PRECISION {
                return Err(Error::Layout("its noise would drown it; use less noise or a smaller model"));
            }
            // A power of two keeps integers and short binary fractions exact.
            let unit = power_of_two_from(lane_bound / most);
            (if plain { (lane_bound / unit).ceil() } else { lane_bound / unit } as u64, unit)
        } else {
            (SMALL_BOUND, lane_bound / SMALL_BOUND as f64)
        };

        // The factor outweighs the rounding errors above, so that the scale is never short.
        let noise_scale = match layout.noise {
            Noise::None => 0,
            _ => ((spread * bound as f64 * (1.0 + 1e-12)).ceil() as u64).max(LEAST_SCALE),
        };
        let proven_bound = bound + (noise_scale as f64 * reach).ceil() as u64;
        let element_bytes = if large { Large::BYTES } else { Small::BYTES };
        let statement = Statement::new(quorums, element_bytes, lane_len, proven_bound, &layout.ranges);
        let key = PlanKey::new(&plan);
        Ok(Self { quorums, layout, key, large, lane_len, bound, proven_bound, unit, noise_scale, statement })
    }

    /// The real value of the integer 1.
    pub fn unit(&self) -> f64 {
        self.unit
    }

    /// The norm to which a hostile dealer's vector is held: C at most, unless dealers add noise.
    pub fn proven_norm(&self) -> f64 {
        self.proven_bound as f64 * self.unit * (self.quorums.lanes() as f64).sqrt()
    }

    /// The size of a field element: 4 or 8 bytes.
    pub fn element_bytes(&self) -> usize {
        if self.large { Large::BYTES } else { Small::BYTES }
    }

    /// The bytes of a share that is sent in full. The others are 32-byte seeds.
    pub fn share_len(&self) -> usize {
        SEED_LEN + self.dealt_len() * self.element_bytes()
    }

    /// The bytes that [`Self::sum`] returns.
    pub fn sum_len(&self) -> usize {
        self.statement.len(Stage::Values) * self.element_bytes()
    }

    /// The bytes that [`Self::query`] returns.
    pub fn answer_len(&self) -> usize {
        self.statement.answer_len() * self.element_bytes()
    }

    /// The bytes that [`Self::products`] returns: one product in the large field, or two in the small.
    pub fn products_len(&self) -> usize {
        8
    }

    /// The values in a lane or a share, over all stages.
    pub(crate) fn dealt_len(&self) -> usize {
        Stage::ALL.into_iter().map(|stage| self.statement.len(stage)).sum()
    }
}

impl fmt::Debug for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheme")
            .field("quorums", &self.quorums)
            .field("layout", &self.layout)
            .finish_non_exhaustive()
    }
}

impl Layout {
    fn check(&self, quorums: Quorums) -> Result<(), Error> {
        let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(Error::Layout(otherwise)) };
        require(self.length <= 1 << 26, "it has more than 67,108,864 values; use a smaller model")?;
        require((1e-100..=1e100).contains(&self.bound), "its bound must be between 1e-100 and 1e100")?;
        require(self.ranges.len() <= 1 << 14, "it has more than 16,384 scalars")?;
        require((1..=1 << 16).contains(&self.dealers), "a sum must have 1 to 65,536 dealers")?;
        if let Noise::Dealer { multiplier } | Noise::Aggregator { multiplier } = self.noise {
            require(
                multiplier > 0.0 && multiplier.is_finite(),
                "its noise multiplier must be a positive number",
            )?;
        }
        let aggregators = matches!(self.noise, Noise::Aggregator { .. });
        require(!aggregators || quorums == Quorums::helper(), "noise from the aggregators needs helper mode")
    }
}

/// The least power of two that is not below a positive number. Unlike `log2`, it is the same on every platform.
fn power_of_two_from(number: f64) -> f64 {
    const FRACTION: u64 = (1 << 52) - 1;
    f64::from_bits((number.to_bits() + FRACTION) & !FRACTION)
}

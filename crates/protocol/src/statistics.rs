//! The statistics before round one: what each volunteer deals for them, and what their sum yields.

use data::{Dataset, Scaling, Schema};
use serde::{Deserialize, Serialize};

use crate::tally;

/// The integer that stands for 1.
const WHOLE: u32 = (1 << 20) - 1;
/// Sizes are powers of √2, up to this one, which is above any data set's.
pub(crate) const SIZE_STEPS: usize = 48;

/// What all volunteers train with alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    /// The centre and scale of each number, and the share of each class.
    pub scaling: Scaling,
    /// The size that three quarters of the volunteers do not exceed. Without it weights are equal.
    pub cap: Option<usize>,
    /// How many volunteers they come from. With none, the scaling is the study's coarse one.
    pub volunteers: usize,
}

impl Statistics {
    /// What stands in when there is no sum.
    pub fn coarse(schema: &Schema) -> Self {
        Self { scaling: Scaling::coarse(schema), cap: None, volunteers: 0 }
    }

    /// The same for any study.
    pub(crate) fn none(study: &crate::Study) -> Self {
        study.schema().filter(|_| study.architecture().is_some()).map_or_else(Self::default, Self::coarse)
    }

    /// The range of each number that is dealt. The size is dealt as one bit for each step that it exceeds,
    /// so that a liar has one vote on each, whatever it deals.
    pub(crate) fn ranges(schema: &Schema) -> Vec<u32> {
        [vec![1; SIZE_STEPS], vec![WHOLE; schema.statistics_len()]].concat()
    }

    /// One volunteer's numbers.
    pub(crate) fn scalars(data: &Dataset) -> Vec<u32> {
        size_bits(data.len())
            .chain(data.statistics().iter().map(|share| (share * f64::from(WHOLE)).round() as u32))
            .collect()
    }

    /// From the sums of those numbers over some volunteers.
    pub(crate) fn from_sums(schema: &Schema, sums: &[u64], volunteers: usize) -> Self {
        let (larger, shares) = sums.split_at(SIZE_STEPS);

        let means: Vec<_> =
            shares.iter().map(|&sum| sum as f64 / f64::from(WHOLE) / volunteers as f64).collect();
        let cap = cap_of(larger, volunteers);
        Self { scaling: Scaling::from_means(schema, &means), cap, volunteers }
    }
}

/// For each step of size, whether a volunteer exceeds it.
pub(crate) fn size_bits(examples: usize) -> impl Iterator<Item = u32> {
    (0..SIZE_STEPS).map(move |step| u32::from(tally::size_step(examples) > step))
}

/// The size that three quarters of the volunteers do not exceed, from the sums of those bits.
pub(crate) fn cap_of(larger: &[u64], volunteers: usize) -> Option<usize> {
    let step = larger.iter().position(|&count| 4 * count <= volunteers as u64)?;
    Some(tally::size_at(step).ceil() as usize)
}

//! What a task gave, from the worker's memory to the integers of a deal.

use secagg::{Encoded, Scheme};

use crate::{study::keys::Level, tally::Tally};

/// What a task gave, ready to deal.
pub enum Update {
    /// The change to the model or the final report, and the numbers that go with it.
    Weighted { values: Vec<f32>, tally: Tally, level: Level, extras: Vec<u32> },
    /// The same for a sum that is never weighted or scaled.
    Plain { values: Vec<f64>, tally: Tally, level: Level, extras: Vec<u32> },
    /// The statistics.
    Scalars(Vec<u32>),
}

impl Update {
    pub fn failed(&self) -> bool {
        matches!(self, Self::Weighted { tally, .. } if tally.failed > 0.0)
    }

    /// What the values are multiplied by as they are encoded.
    pub fn weight(&self) -> f64 {
        if let Self::Weighted { tally, .. } = self { tally.weight } else { 1.0 }
    }

    /// The integers to deal.
    pub fn encode(self, scheme: &Scheme) -> Result<(Encoded, Vec<u32>), secagg::Error> {
        match self {
            Self::Scalars(scalars) => Ok((scheme.encode(&[], 1.0)?, scalars)),
            Self::Plain { values, tally, level, extras } => {
                Ok((scheme.encode_plain(&values)?, [tally.to_scalars(level), extras].concat()))
            }
            Self::Weighted { values, tally, level, extras } => {
                let encoded = scheme.encode(&values, tally.weight)?;
                let tally = Tally { clipped: encoded.clipped.into(), ..tally };
                Ok((encoded, [tally.to_scalars(level), extras].concat()))
            }
        }
    }
}

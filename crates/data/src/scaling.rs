//! The centre and scale that every volunteer gives each number.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::schema::{Input, Unit};
use crate::statistics::{self, Moments};
use crate::{Error, Schema};

/// How many scales from its centre a number may lie, in features and in statistics.
pub(crate) const CLAMP: f64 = 8.0;
/// How many coarse scales the statistics may move a centre. A liar gets no further, whatever the others hold.
const SHIFT: f64 = 1.0;
/// What the statistics may multiply a coarse scale by.
const STRETCH: RangeInclusive<f64> = 0.25..=2.0;
/// The version of the stored form.
const FORMAT: u32 = 1;

/// What the statistics before round one yield: the centre and scale of each number, and the share of each class.
///
/// It is sent to volunteers and stored with the model. [Validate](Self::validate) one that comes from elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    format: u32,
    /// For each numeric input.
    inputs: Vec<Unit>,
    target: Option<Unit>,
    class_shares: Vec<f64>,
}

/// How one [raw feature](crate::Dataset::raw_features) `x` becomes what the model reads:
/// `clamp((x − centre) / scale, −limit, limit)`, with `fill` in place of an `x` that is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeatureScale {
    /// What is subtracted.
    pub centre: f64,
    /// What the rest is divided by.
    pub scale: f64,
    /// The raw value that stands in for a missing one.
    pub fill: f64,
    /// The largest result, either way.
    pub limit: f64,
    /// For the indicator of a missing number, the position of that number: this feature is 1 when that one is NaN.
    pub indicates: Option<usize>,
}

/// Scales nothing, for a study that has no schema.
impl Default for Scaling {
    fn default() -> Self {
        Self { format: FORMAT, inputs: Vec::new(), target: None, class_shares: Vec::new() }
    }
}

impl Scaling {
    /// The study's own centres and scales, and equal class shares.
    pub fn coarse(schema: &Schema) -> Self {
        let classes = schema.class_count();
        let units = schema.numbers().into_iter().map(|(_, unit)| unit).collect();
        Self::new(schema, units, vec![1.0 / classes as f64; classes])
    }

    /// The scaling for `means`: the volunteers' [statistics](crate::Dataset::statistics), summed and divided by how
    /// many volunteers there were. It is always valid.
    ///
    /// A column or a list of class shares that no honest volunteers could give keeps its coarse value. Otherwise a
    /// centre moves by at most one coarse scale, and a scale stays between a quarter and twice the coarse one.
    pub fn from_means(schema: &Schema, means: &[f64]) -> Self {
        let coarse = Self::coarse(schema);
        if means.len() != schema.statistics_len() {
            return coarse;
        }
        let (shares, moments) = means.split_at(schema.class_count());
        let refine = |(coarse, means): (Unit, &[f64; 3])| {
            Moments::from_means(*means).map_or(coarse, |Moments { mean, deviation }| Unit {
                centre: coarse.restore(mean.clamp(-SHIFT, SHIFT)),
                scale: coarse.scale * deviation.clamp(*STRETCH.start(), *STRETCH.end()),
            })
        };
        let units = coarse.units().zip(moments.as_chunks().0).map(refine).collect();
        Self::new(schema, units, statistics::shares(shares).unwrap_or(coarse.class_shares))
    }

    /// Checks that [`from_means`](Self::from_means) could have given this for `schema`.
    pub fn validate(&self, schema: &Schema) -> Result<(), Error> {
        let coarse = Self::coarse(schema);
        let is_near = |(unit, coarse): (Unit, Unit)| {
            (coarse.restore(-SHIFT)..=coarse.restore(SHIFT)).contains(&unit.centre)
                && (coarse.scale * STRETCH.start()..=coarse.scale * STRETCH.end()).contains(&unit.scale)
        };
        let fits = self.format == FORMAT
            && self.inputs.len() == coarse.inputs.len()
            && self.target.is_some() == coarse.target.is_some()
            && self.class_shares.len() == coarse.class_shares.len()
            && self.units().zip(coarse.units()).all(is_near)
            && (self.class_shares.is_empty() || statistics::shares(&self.class_shares).is_some());
        if fits {
            Ok(())
        } else {
            Err(Error::Unusable("the scaling of the features does not fit the study".into()))
        }
    }

    /// Each class's share of the rows, as a mean over volunteers. They add up to 1, and some may be 0.
    pub fn class_shares(&self) -> &[f64] {
        &self.class_shares
    }

    /// A model's output in the label's own unit. With classes, the output is left as it is.
    pub fn unscale_target(&self, output: f32) -> f64 {
        self.target.map_or(output.into(), |unit| unit.restore(output.into()))
    }

    /// A regression's centre and scale: the prediction is `output × scale + centre`, and an error is `scale` times
    /// its standardised size.
    pub fn target(&self) -> Option<(f64, f64)> {
        self.target.map(|unit| (unit.centre, unit.scale))
    }

    /// How each of a table's [features](Schema::feature_names) is scaled. Empty for images and text.
    pub fn features(&self, schema: &Schema) -> Vec<FeatureScale> {
        let Schema::Table(table) = schema else { return Vec::new() };
        let plain = FeatureScale { centre: 0.0, scale: 1.0, fill: 0.0, limit: CLAMP, indicates: None };
        let mut units = self.inputs.iter();
        let mut features = Vec::new();
        for (_, input) in table.inputs() {
            if let Input::Number(coarse) = input {
                let Unit { centre, scale } = *units.next().unwrap_or(&coarse);
                let indicator = FeatureScale { indicates: Some(features.len()), ..plain };
                features.extend([FeatureScale { centre, scale, fill: centre, ..plain }, indicator]);
            } else {
                features.resize(features.len() + input.width(), plain);
            }
        }
        features
    }

    /// The unit of each of the schema's numbers, measured in its coarse one.
    pub(crate) fn relative_units(&self, schema: &Schema) -> Vec<Unit> {
        let coarse = Self::coarse(schema);
        let own = if self.validate(schema).is_ok() { self } else { &coarse };
        let relative = |(unit, coarse): (Unit, Unit)| Unit {
            centre: coarse.standardise(unit.centre),
            scale: unit.scale / coarse.scale,
        };
        own.units().zip(coarse.units()).map(relative).collect()
    }

    fn new(schema: &Schema, mut units: Vec<Unit>, class_shares: Vec<f64>) -> Self {
        let target = units.pop_if(|_| schema.is_regression());
        Self { format: FORMAT, inputs: units, target, class_shares }
    }

    fn units(&self) -> impl Iterator<Item = Unit> {
        self.inputs.iter().copied().chain(self.target)
    }
}

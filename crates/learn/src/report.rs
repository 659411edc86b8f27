//! A classifier's confusion matrix and AUC, in a form that can be summed over volunteers.

use crate::loss;

/// The most classes that a [`Report`] tells apart. In a model with more, the last stands for itself and all after it.
pub const REPORTED_CLASSES: usize = 100;
/// The bins of one histogram.
const BINS: usize = 96;
/// The log-odds, either side of chance, at which the histograms end.
const REACH: f64 = 16.0;
/// The log-odds within which bins are about equally wide. Beyond it, each is a seventh wider than the last.
const KNEE: f64 = 0.05;

/// How a classifier did on some rows: a confusion matrix, and for each class the histograms of that class's probability
/// among the rows outside the class and inside it.
///
/// One volunteer's [`values`](Self::values) are shares of its rows. Any weighted sum of such lists is a report too, and
/// with weights that follow the counts of rows it is the report of the pooled rows. Rows whose label is no class, or on
/// which the model overflows, are in no share.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    classes: usize,
    values: Vec<f64>,
}

/// The area under a ROC curve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Auc {
    /// From 0 to 1. Two rows in one bin count as a tie.
    pub value: f64,
    /// The most by which the AUC of the exact scores can differ. The usual difference is far smaller.
    pub margin: f64,
}

impl Report {
    /// The length of [`Self::values`] for a model with this many classes: 388 for two, and never over 29,200.
    pub fn length(classes: usize) -> usize {
        let classes = classes.min(REPORTED_CLASSES);
        classes * (classes + 2 * BINS)
    }

    /// Takes a sum of [`Self::values`] for a model with this many classes, unless its length is wrong. Values that are
    /// negative or not finite count as zero.
    pub fn from_sum(classes: usize, sum: &[f64]) -> Option<Self> {
        let values = sum.iter().map(|&value| if value.is_finite() { value.max(0.0) } else { 0.0 });
        (sum.len() == Self::length(classes))
            .then(|| Self { classes: classes.min(REPORTED_CLASSES), values: values.collect() })
    }

    pub(crate) fn empty(classes: usize) -> Self {
        Self { classes: classes.min(REPORTED_CLASSES), values: vec![0.0; Self::length(classes)] }
    }

    /// Adds a row that is this `share` of all. `chances` are the probabilities that a model which knew nothing would give.
    pub(crate) fn add(&mut self, probabilities: &[f32], chances: &[f64], label: usize, share: f64) {
        let usable = label < probabilities.len() && probabilities.iter().all(|value| value.is_finite());
        let Some(predicted) = loss::best(probabilities).filter(|_| usable) else { return };
        let last = self.classes - 1;
        self.values[label.min(last) * self.classes + predicted.min(last)] += share;
        for class in 0..self.classes {
            let own = class..if class == last { chances.len() } else { class + 1 };
            let bin = bin(probabilities[own.clone()].iter().sum(), chances[own].iter().sum());
            let at = self.histogram(class, label.min(last) == class) + bin;
            self.values[at] += share;
        }
    }

    /// The numbers to sum. For one volunteer each is from 0 to 1, and they add up to at most one more than
    /// [`Self::classes`].
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The classes told apart: the model's, or [`REPORTED_CLASSES`].
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// Shares of all rows, with a row for each true class and a column for each predicted one. Zeros if there are no rows.
    pub fn confusion(&self) -> Vec<Vec<f64>> {
        let cells = &self.values[..self.classes * self.classes];
        let total = cells.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        cells.chunks(self.classes.max(1)).map(|row| row.iter().map(|cell| cell / total).collect()).collect()
    }

    /// The AUC of one class against the rest, if there are rows on both sides.
    pub fn class_auc(&self, class: usize) -> Option<Auc> {
        if class >= self.classes {
            return None;
        }
        let [outside, inside] =
            [false, true].map(|inside| &self.values[self.histogram(class, inside)..][..BINS]);
        let (mut below, mut ordered, mut tied) = (0.0, 0.0, 0.0);
        for (outside, inside) in outside.iter().zip(inside) {
            ordered += inside * below;
            tied += inside * outside;
            below += outside;
        }
        let pairs = below * inside.iter().sum::<f64>();
        pairs.is_normal().then(|| Auc { value: (ordered + tied / 2.0) / pairs, margin: tied / 2.0 / pairs })
    }

    /// The mean of [`Self::class_auc`] over the classes that have one (macro, one against the rest). With two classes,
    /// this is the usual AUC.
    pub fn auc(&self) -> Option<Auc> {
        let each: Vec<_> = (0..self.classes).filter_map(|class| self.class_auc(class)).collect();
        let mean = |part: fn(&Auc) -> f64| each.iter().map(part).sum::<f64>() / each.len() as f64;
        (!each.is_empty()).then(|| Auc { value: mean(|auc| auc.value), margin: mean(|auc| auc.margin) })
    }

    /// Where a histogram starts in the values.
    fn histogram(&self, class: usize, inside: bool) -> usize {
        self.classes * self.classes + (2 * class + usize::from(inside)) * BINS
    }
}

/// The probabilities that a model would give if it had learnt only how common each class is, and how much it weighs.
pub(crate) fn chances(classes: usize, shares: &[f64], weights: &[f32]) -> Vec<f64> {
    let odds = |class| shares.get(class).unwrap_or(&1.0) * f64::from(*weights.get(class).unwrap_or(&1.0));
    let total: f64 = (0..classes).map(odds).sum();
    // The floor keeps the log-odds finite when a class is absent, or alone.
    (0..classes).map(|class| (odds(class) / total).max(0.0) * 0.999 + 0.001 / classes as f64).collect()
}

/// Bins are even in the inverse sinh of the log-odds, measured from `chance`. They are narrow where a timid model's scores
/// crowd, and still reach the scores of a confident one.
fn bin(probability: f32, chance: f64) -> usize {
    let log_odds = |p: f64| (p / (1.0 - p).max(0.0)).ln();
    let lead = (log_odds(probability.into()) - log_odds(chance)).clamp(-REACH, REACH);
    let place = ((lead / KNEE).asinh() / (REACH / KNEE).asinh() + 1.0) / 2.0;
    ((place * BINS as f64) as usize).min(BINS - 1)
}

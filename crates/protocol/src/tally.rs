//! The numbers that ride under the mask beside an update, each with a proven range.

use crate::study::keys::Level;

/// The integer that stands for a weight of 1.
pub(crate) const FULL: u32 = 65_535;
/// The integer that stands for an effort of 1 at that weight. Where an effort is dealt, it is the last number.
pub(crate) const FULL_EFFORT: u32 = 1 << 20;
/// Losses are cut off here, so that they have a range.
pub(crate) const LOSS_LIMIT: f64 = 16.0;
/// In the order of [`Tally`]'s fields.
const RANGES: [u32; 6] = [FULL, 1, 1, FULL, FULL, FULL];

/// The ranges of what is dealt. Noise on examples leaves only what follows from the noised update, and
/// noise on volunteers leaves nothing.
pub fn ranges(level: Level) -> Vec<u32> {
    let count = match level {
        Level::None => RANGES.len(),
        Level::Example => 3,
        Level::Volunteer => 0,
    };
    RANGES[..count].to_vec()
}

/// A count of examples, rounded to a power of √2 because comparing two sums reveals it: that power.
pub(crate) fn size_step(examples: usize) -> usize {
    ((examples.max(1) as f64).log2() * 2.0).round() as usize
}

pub(crate) fn size_at(step: usize) -> f64 {
    (step as f64 / 2.0).exp2()
}

/// A volunteer's weight, by its rounded size.
pub fn weight(examples: usize, cap: Option<usize>) -> f64 {
    let Some(cap) = cap else { return 1.0 };
    let size = size_at(size_step(examples));
    // The update is multiplied by exactly the weight that is dealt.
    ((size / cap as f64).min(1.0) * f64::from(FULL)).ceil() / f64::from(FULL)
}

/// The weight of a volunteer that did only a `share` of its steps. That is rounded like a size.
pub(crate) fn abridged(weight: f64, share: f32) -> f64 {
    let share = ((f64::from(share).log2() * 2.0).ceil() / 2.0).exp2().min(1.0);
    (weight * share * f64::from(FULL)).ceil().max(1.0) / f64::from(FULL)
}

/// One volunteer's numbers, or their sums over many.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// The weight of the update.
    pub weight: f64,
    /// 1 if the update was scaled down to the bound.
    pub clipped: f64,
    /// 1 if the task failed, as when training gave numbers that are not finite.
    pub failed: f64,
    /// The weight again, if the volunteer has held-out examples.
    pub evaluated: f64,
    /// The accuracy on them, times that weight.
    pub accuracy: f64,
    /// The loss on them, times that weight.
    pub loss: f64,
}

impl Tally {
    /// The integers to deal.
    pub fn to_scalars(self, level: Level) -> Vec<u32> {
        let loss = self.loss.min(self.evaluated * LOSS_LIMIT) / LOSS_LIMIT;
        let shares = [self.weight, self.clipped, self.failed, self.evaluated, self.accuracy, loss];
        ranges(level)
            .into_iter()
            .zip(shares)
            .map(|(range, share)| (share * f64::from(range)).round() as u32)
            .collect()
    }

    /// The sums over `dealers` volunteers. Where no weight is dealt, each weighs 1.
    pub fn from_sums(sums: &[u64], dealers: usize) -> Self {
        let at = |index: usize| sums.get(index).map(|&sum| sum as f64 / f64::from(RANGES[index]));
        let [clipped, failed, evaluated, accuracy, loss] =
            [1, 2, 3, 4, 5].map(|index| at(index).unwrap_or(0.0));
        Self {
            weight: at(0).unwrap_or(dealers as f64),
            clipped,
            failed,
            evaluated,
            accuracy,
            loss: loss * LOSS_LIMIT,
        }
    }

    /// Adds another cohort's sums.
    pub fn add(&mut self, other: Self) {
        self.weight += other.weight;
        self.clipped += other.clipped;
        self.failed += other.failed;
        self.evaluated += other.evaluated;
        self.accuracy += other.accuracy;
        self.loss += other.loss;
    }

    /// The mean accuracy and loss, if anybody evaluated.
    pub fn means(&self) -> Option<(f64, f64)> {
        (self.evaluated > 0.0)
            .then(|| ((self.accuracy / self.evaluated).min(1.0), self.loss / self.evaluated))
    }
}

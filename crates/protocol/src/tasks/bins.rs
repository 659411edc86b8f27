//! The bins of one column's histogram, and the quantiles that follow from their counts.
//!
//! Nobody knows the column's range beforehand. So equal bins cover four scales either side of the study's
//! centre, and further out each is twice as wide as the one before. For the quantiles a bin is cut into steps.
//! Numbers that lie on the edge of a step are counted apart, which makes a quantile exact where they are round.

/// Bins on either side of the equal ones. They reach over 10,000 times as far as one of those is wide.
const TAIL: usize = 14;
const STEPS: usize = 10;
/// The counts that one bin takes: of each step's lower edge, and of its inside.
pub(super) const PER_BIN: usize = 2 * STEPS;

/// The edges of the steps, rising.
pub(super) struct Bins(Vec<f64>);

impl Bins {
    /// How many counts there are with this many equal bins: also of what is below, on and above the last edges.
    pub fn length(equal: usize) -> usize {
        (equal + 2 * TAIL) * PER_BIN + 3
    }

    pub fn new(centre: f64, scale: f64, equal: usize) -> Self {
        // Parsing gives every device the same double, and the one that a file's cell would give.
        let decimal = |digits: f64, power: i32| format!("{digits}e{power}").parse().unwrap_or(f64::NAN);
        let mut widths = (-34..34).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| (digit, power)));
        let wide = widths.find(|&(digit, power)| decimal(digit, power) >= 8.0 * scale / equal as f64);
        let (digit, power) = wide.unwrap_or((1.0, 0));

        // From here on, lengths are in equal bins.
        let tail = (1..=TAIL).map(|doublings| f64::from(1 << doublings));
        let mut start =
            (centre / decimal(digit, power)).round() - (equal / 2) as f64 - tail.clone().sum::<f64>();
        let edge = |start: f64, steps: f64| decimal((start * STEPS as f64 + steps) * digit, power - 1);
        let mut edges = Vec::new();
        for width in tail.clone().rev().chain(std::iter::repeat_n(1.0, equal)).chain(tail) {
            edges.extend((0..STEPS).map(|step| edge(start, step as f64 * width)));
            start += width;
        }
        edges.push(edge(start, 0.0));
        Self(edges)
    }

    /// Which count a number belongs to.
    pub fn place(&self, number: f64) -> usize {
        let below = self.0.partition_point(|&edge| edge < number);
        2 * below + usize::from(self.0.get(below) == Some(&number))
    }

    /// Each bin's lower edge, which it includes, its upper edge and its count. The outermost are open.
    pub fn histogram(&self, counts: &[f64]) -> Vec<[f64; 3]> {
        let bins = counts[1..].chunks(PER_BIN).enumerate();
        let bins =
            bins.map(|(at, bin)| [self.edge(at * STEPS), self.edge((at + 1) * STEPS), bin.iter().sum()]);
        std::iter::once([f64::NAN, self.edge(0), counts[0]]).chain(bins).collect()
    }

    /// It lies between two neighbours in order, as NumPy's does. NaN if one of them is in an open bin.
    pub fn quantile(&self, counts: &[f64], share: f64) -> f64 {
        let rank = share * (counts.iter().sum::<f64>() - 1.0);
        let (low, high) = (self.ranked(counts, rank.floor()), self.ranked(counts, rank.ceil()));
        low + (high - low) * rank.fract()
    }

    /// The number that has this many before it, if those of a step are evenly spread.
    fn ranked(&self, counts: &[f64], mut rank: f64) -> f64 {
        for (at, &count) in counts.iter().enumerate() {
            if rank < count {
                let (low, high) = (self.edge(at.wrapping_sub(1) / 2), self.edge(at / 2));
                return low + (high - low) * (rank + 0.5) / count;
            }
            rank -= count;
        }
        f64::NAN
    }

    fn edge(&self, at: usize) -> f64 {
        self.0.get(at).copied().unwrap_or(f64::NAN)
    }
}

//! What rides under the mask, after the tally, when a task's body is not one of the trainer's.

use crate::{
    Study,
    manifest::Task,
    statistics::{SIZE_STEPS, cap_of, size_bits},
    tally::{self, FULL, LOSS_LIMIT},
    tasks::{Code, Reply},
    value::Metrics,
};

/// The layout of those numbers: a bit for running out of time, a weight and a value for each metric, and the
/// bits of a size.
pub(crate) struct Extras<'a> {
    /// How many numbers the tally has.
    start: usize,
    dealt: bool,
    metrics: Vec<(&'a str, [f64; 2])>,
    /// Callers tell their sizes only as they train, so each round's sizes give the next round's cap.
    sized: bool,
}

/// What their sums say.
#[derive(Default)]
pub(crate) struct Means {
    pub overran: usize,
    pub metrics: Metrics,
    pub cap: Option<usize>,
}

impl<'a> Extras<'a> {
    pub fn of(study: &'a Study, task: Task) -> Self {
        let (keys, own_model) = (study.keys(), matches!(task, Task::Train | Task::Evaluate));
        let trainer = study.architecture().is_some() && !matches!(task, Task::Other(_));
        let dealt = !trainer && study.budget().is_none();
        let mut metrics: Vec<_> = keys.metrics.iter().map(|(name, range)| (&name[..], *range)).collect();
        if own_model && !keys.metrics.contains_key("loss") {
            metrics.push(("loss", [0.0, LOSS_LIMIT]));
        }
        let sized = task == Task::Train && keys.aggregate.cap.is_none();
        Self { start: tally::ranges(study.level()).len(), dealt, metrics, sized }
    }

    pub fn ranges(&self) -> Vec<u32> {
        let sizes = vec![1; if self.sized { SIZE_STEPS } else { 0 }];
        if self.dealt { [vec![1], vec![FULL; 2 * self.metrics.len()], sizes].concat() } else { Vec::new() }
    }

    /// One volunteer's numbers. A metric outside its range counts as the nearer end.
    pub fn scalars(&self, reply: &Reply, weight: f64) -> Vec<u32> {
        let metric = |&(name, [least, most]): &(&str, [f64; 2])| {
            let value = reply.metrics.get(name).filter(|value| !value.is_nan());
            let shares = value.map_or([0.0; 2], |it| [1.0, (it.clamp(least, most) - least) / (most - least)]);
            shares.map(|share| (share * weight * f64::from(FULL)).round() as u32)
        };
        let overran = [u32::from(reply.code == Code::Deadline)].into_iter();
        let all = overran.chain(self.metrics.iter().flat_map(metric)).chain(size_bits(reply.examples));
        all.take(self.ranges().len()).collect()
    }

    /// From the sums of all the scalars that were dealt, of which `good` volunteers' did not fail.
    pub fn means(&self, sums: &[u64], good: usize) -> Means {
        let own = sums.get(self.start..).filter(|_| self.dealt);
        let Some((overran, sums)) = own.and_then(<[_]>::split_first) else { return Means::default() };
        let (pairs, sizes) = sums.split_at(2 * self.metrics.len());
        let mean = |(&(name, [least, most]), &[weight, sum]): (&(&str, [f64; 2]), &[u64; 2])| {
            (weight > 0)
                .then(|| (name.to_owned(), least + (most - least) * (sum as f64 / weight as f64).min(1.0)))
        };
        Means {
            overran: *overran as usize,
            metrics: self.metrics.iter().zip(pairs.as_chunks().0).filter_map(mean).collect(),
            cap: cap_of(&sizes[..if self.sized { SIZE_STEPS } else { 0 }], good),
        }
    }
}

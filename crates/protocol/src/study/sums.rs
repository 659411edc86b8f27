//! What each task deals: the length, the bound and the ranges of its masked sum.

use data::Schema;
use learn::{Architecture, Report};
use secagg::{Layout, Noise, Quorums, Scheme};

use super::{Problem, Study, keys::Level};
use crate::{
    Digest, graph::Work, identity::Statement, manifest::Task, metrics::Extras, plan::Plan,
    statistics::Statistics, tally, wire,
};

impl Study {
    /// The arithmetic of a plan's cohort.
    pub fn scheme(&self, plan: &Plan) -> Result<Scheme, secagg::Error> {
        self.scheme_of((plan.task, plan.bound), (plan.quorums, plan.roster.len()), plan.digest())
    }

    /// Refuses noise that leaves no room for a sum's numbers, in a cohort of any size that the study allows.
    pub(super) fn check_noise(&self) -> Result<(), Problem> {
        let cohort = &self.keys().cohort;
        let sizes = (cohort.min..=cohort.size.max(cohort.min)).filter(|_| self.level() == Level::Volunteer);
        for (quorums, dealers) in sizes.filter_map(|size| Some((self.quorums(size)?, size))) {
            for task in self.graph().tasks().iter().filter(|task| task.is_summed()) {
                let Work::Volunteers(kind) = task.work else { continue };
                self.scheme_of((kind, 1.0), (quorums, dealers), Digest::default()).map_err(|why| {
                    Problem::new("privacy", format!("does not suit the task {:?}: {why}", task.name))
                })?;
            }
        }
        Ok(())
    }

    fn scheme_of(
        &self,
        (kind, bound): (Task, f64),
        (quorums, dealers): (Quorums, usize),
        plan: Digest,
    ) -> Result<Scheme, secagg::Error> {
        let noise = match self.budget().filter(|budget| budget.level == Level::Volunteer) {
            None => Noise::None,
            Some(budget) if self.helper().is_some() => Noise::Aggregator { multiplier: budget.noise },
            Some(budget) => Noise::Dealer { multiplier: budget.noise },
        };
        let mut ranges = [tally::ranges(self.level()), Extras::of(self, kind).ranges()].concat();
        ranges.extend((kind == Task::Train && self.deals_effort()).then_some(tally::FULL_EFFORT));
        let layout = Layout { length: 0, bound: 1.0, ranges, noise, dealers };
        let task = self.graph().task(kind).filter(|task| task.is_summed());
        let task = task.ok_or(secagg::Error::Layout("the study has no such sum"))?;
        let layout = match (kind, self.schema()) {
            (Task::Statistics, Some(schema)) => Layout { ranges: Statistics::ranges(schema), ..layout },
            (Task::Train, _) => Layout { length: self.trainable_count(), bound, ..layout },
            // A report has a matrix, and histograms for each class, whose shares each add up to 1. Any lane
            // may hold all of that, and must not be clipped.
            (Task::Report, Some(schema)) => {
                let parts = schema.class_count().min(learn::REPORTED_CLASSES) + 1;
                let length = if schema.is_regression() { 0 } else { Report::length(schema.class_count()) };
                Layout { length, bound: 1.01 * ((parts * quorums.lanes()) as f64).sqrt(), ..layout }
            }
            (Task::Submit | Task::Other(_), _) => {
                let bound = norm(task.outputs.values().filter_map(|port| port.bound));
                let layout = Layout { length: task.sum_length(), bound, ..layout };
                return Scheme::plain(quorums, layout, plan);
            }
            _ => layout,
        };
        Scheme::new(quorums, layout, plan)
    }

    /// The numbers in an update.
    pub(crate) fn trainable_count(&self) -> usize {
        self.architecture().map_or(self.length(), Architecture::trainable_count)
    }

    /// Whether a vector can be submitted. The error is for the caller's eyes only.
    pub fn check_vector(&self, vector: &[f32]) -> Result<(), String> {
        let (found, length, aggregate) = (vector.len(), self.length(), &self.keys().aggregate);
        if found != length {
            return Err(format!("the vector has {found} numbers, and the study takes {length}"));
        }
        if let Some(place) = vector.iter().position(|value| !value.is_finite()) {
            return Err(format!(
                "the vector has {} at index {place}; every number must be finite",
                vector[place]
            ));
        }
        let norm = norm(vector.iter().map(|&value| value.into()));
        match aggregate.bound.filter(|&bound| norm > bound && !aggregate.clip) {
            Some(bound) => Err(format!("the vector has a norm of {norm}, and the study's bound is {bound}")),
            None => Ok(()),
        }
    }

    /// The most content in one message of this study: a share in the large field with its proof, or the
    /// lists of a plan.
    pub(crate) fn message_limit(&self) -> usize {
        let lists = if self.helper().is_some() { 8 * wire::FIRST_LIMIT } else { wire::FIRST_LIMIT };
        // A statistic is dealt with each of its bits.
        let statistics = 24 * self.schema().map_or(0, Schema::statistics_len);
        lists + 9 * self.length().max(statistics).max(self.graph().longest_sum())
    }
}

/// The L2 norm.
pub(crate) fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

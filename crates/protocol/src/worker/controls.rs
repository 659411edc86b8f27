//! A volunteer's control variate, which takes in exactly what the node has taken in.
//!
//! It lives in memory alone. Whatever puts it out of step with the node's, such as a reload, fades within a few rounds.

use bytes::Bytes;
use learn::strategies::{Control, ControlChange};
use secagg::Encoded;

use crate::{
    Digest, Study,
    control::{self, Shared},
    manifest::Manifest,
};

#[derive(Default)]
pub struct Controls {
    own: Control,
    /// What the update that is still to be dealt was trained from.
    basis: Option<Basis>,
    /// The last deal's plan, and its change.
    dealt: Option<(Digest, Change)>,
    /// These wait for the next manifest, which shows whether their rounds were undone.
    counted: Vec<Change>,
}

struct Basis {
    shared: Shared,
    reach: f64,
    undone: u32,
}

struct Change {
    change: ControlChange,
    undone: u32,
}

impl Controls {
    /// What to add to each gradient in a manifest's task. It is empty if there is nothing to add, and is not
    /// given if the node's control does not fit the study.
    pub fn correction(&mut self, study: &Study, manifest: &Manifest, chunks: &[Bytes]) -> Option<Vec<f32>> {
        self.basis = None;
        if !Shared::goes_to(study, manifest.task) {
            return Some(Vec::new());
        }
        let shared = Shared::read(study, manifest.globals_in(chunks)?.get(control::TAG)?)?;
        // This rises with each round that the node's control did not take in.
        let undone = manifest.round.wrapping_sub(shared.steps);
        for Change { change, .. } in self.counted.drain(..).filter(|it| it.undone == undone) {
            self.own.count(study.strategy(), &change);
        }
        let correction = self.own.correction(study.strategy(), &shared.values, shared.steps);
        let reach = study.efforts(manifest.round, &manifest.statistics)?.reach();
        self.basis = Some(Basis { shared, reach, undone });
        Some(correction)
    }

    /// Notes the integers that are dealt in a plan, each of which stands for `unit` times the weight.
    pub fn deal(&mut self, plan: Digest, encoded: &Encoded, unit: f64, weight: f64) {
        self.dealt = self.basis.take().filter(|_| weight > 0.0).map(|Basis { shared, reach, undone }| {
            let update = encoded.values.iter().map(|&value| (value as f64 * unit / weight) as f32);
            (plan, Change { change: ControlChange::new(update, &shared.values, shared.steps, reach), undone })
        });
    }

    /// The node has stored the sum of this plan, with this volunteer in it.
    pub fn counted(&mut self, plan: Digest) {
        self.counted.extend(self.dealt.take_if(|(dealt, _)| *dealt == plan).map(|(_, change)| change));
    }
}

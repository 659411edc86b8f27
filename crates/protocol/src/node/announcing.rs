//! Tells the volunteers of a task or of the run's end, and serves the inputs that a manifest names.

use bytes::Bytes;

use super::{
    Node,
    executor::Stage,
    gathering::{FIRST_TRAINING_TIME, Gathering},
    report::Report,
};
use crate::{
    Body, Digest, Effect, Millis, PeerKey, Signed,
    control::{self, Shared},
    graph::{Mode, Phase},
    identity::Statement,
    manifest::{Global, Manifest, Task, chunk_hash, cut_into_chunks, send_chunk},
};

/// A manifest that volunteers may be working on. Only the asynchronous mode has several.
pub struct Announced {
    pub manifest: Signed<Manifest>,
    pub inputs: Digest,
    chunks: Vec<Bytes>,
    /// Those who check in for it, while they may.
    pub gathering: Option<Gathering>,
}

impl Node {
    /// Starts an attempt at the task that the run has come to.
    pub(super) fn announce(&mut self, task: Task) {
        let Some(vertex) = self.study.graph().task(task).cloned() else { return };
        if task == Task::Train && self.checkpoint.rounds == 0 && self.study.graph().has(Task::Parameters) {
            self.given_start = Some(self.checkpoint.model.clone());
        }
        let deadline = self.study.keys().train.deadline.map(|seconds| (seconds * 1000.0) as Millis);
        let measured = matches!(task, Task::Train | Task::Submit).then_some(self.training_time);
        let training_time = deadline.or(measured).unwrap_or(FIRST_TRAINING_TIME);
        let (mut manifest, mut chunks) = self.manifest(self.study.graph().takes_model(&vertex));
        (manifest.task, manifest.training_time) = (task, training_time);
        (manifest.round, manifest.attempt) = (self.round_of(&vertex), self.checkpoint.attempts);
        let mut inputs = self.checkpoint.inputs(&self.study, &vertex, Mode::Broadcast);
        if Shared::goes_to(&self.study, task) {
            inputs.insert(control::TAG.to_owned(), Shared::write(&self.study, &self.checkpoint));
        }
        for (tag, value) in inputs {
            let (global, its) = Global::cut(&tag, &value);
            manifest.globals.push(global);
            chunks.extend(its);
        }
        self.report(Report::Task { name: vertex.name.clone(), round: manifest.round });
        if vertex.phase == Phase::Round {
            self.round_started.get_or_insert(self.now);
        } else {
            self.round_started = None;
        }

        let aggregate = &self.study.keys().aggregate;
        let chosen = task == Task::Train && (aggregate.sample.is_some() || aggregate.buffer.is_some());
        let pace = if task == Task::Train { self.options.pace } else { 0 };
        let gathering =
            Gathering::new(self.now, pace, training_time, chunks.iter().map(Bytes::len).sum(), chosen);
        self.announced.retain(|earlier| earlier.gathering.is_some() && chosen);
        let manifest = self.put_up(manifest, chunks, vertex.is_summed().then_some(gathering));
        if !chosen {
            self.out.effects.push(Effect::Publish(self.out.message(
                None,
                Body::Manifest(manifest),
                Vec::new(),
            )));
        }
        self.plan_news();
        self.stage = Stage::Gathering;
        if !vertex.is_summed() {
            self.start_scattering(&vertex, training_time);
        }
    }

    /// The last manifest is announced again after a restart, so it follows from the checkpoint alone.
    fn manifest(&self, with_model: bool) -> (Manifest, Vec<Bytes>) {
        let checkpoint = &self.checkpoint;
        let chunks = if with_model { cut_into_chunks(&checkpoint.model) } else { Vec::new() };
        let manifest = Manifest {
            study: self.study.hash(),
            run: checkpoint.run,
            round: checkpoint.rounds,
            attempt: checkpoint.attempts + 1,
            task: Task::Train,
            statistics: checkpoint.statistics(&self.study),
            chunks: chunks.iter().map(|chunk| chunk_hash(chunk)).collect(),
            globals: Vec::new(),
            bound: self.study.fixed_bound().unwrap_or(checkpoint.bound.value()),
            training_time: 0,
            score: checkpoint.scores.last().copied(),
            ending: checkpoint.ending,
        };
        (manifest, chunks)
    }

    fn put_up(
        &mut self,
        manifest: Manifest,
        chunks: Vec<Bytes>,
        gathering: Option<Gathering>,
    ) -> Signed<Manifest> {
        self.out.round = manifest.round;
        let (inputs, manifest) = (manifest.digest(), self.identity.sign(manifest));
        self.announced.push(Announced { manifest: manifest.clone(), inputs, chunks, gathering });
        self.members.all.values_mut().for_each(|member| member.fetched = 0);
        manifest
    }

    /// Announces the end of the run, with its model.
    pub(super) fn finish(&mut self) {
        let Some(finished) = self.checkpoint.report(&self.study) else { return };
        let (manifest, chunks) = self.manifest(self.study.graph().has_model());
        self.announced.clear();
        self.put_up(manifest, chunks, None);
        // Not gossip: the process may be about to exit, and gossip could overtake the last cohort's outcome.
        let members: Vec<_> = self.members.all.keys().copied().collect();
        members.into_iter().for_each(|peer| self.send_manifest(peer));
        self.report(finished);
        self.stage = Stage::Finished;
        self.tell_if_deserted();
    }

    /// Sends the latest manifest.
    pub(super) fn send_manifest(&mut self, peer: PeerKey) {
        if let Some(latest) = self.announced.last() {
            self.out.send(peer, Body::Manifest(latest.manifest.clone()));
        }
    }

    pub(super) fn serve_chunk(&mut self, to: PeerKey, attempt: u32, index: u32) {
        if let Some(Announced { chunks, .. }) =
            self.announced.iter().find(|it| it.manifest.value.attempt == attempt)
            && let (Some(chunk), Some(member)) = (chunks.get(index as usize), self.members.all.get_mut(&to))
            && member.fetched < 2 * chunks.len()
        {
            member.fetched += 1;
            send_chunk(to, attempt, index, chunk, &mut self.out);
        }
    }
}

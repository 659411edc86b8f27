//! An attempt up to its check-in or its last part: the inputs, the worker, and calls to the host's own code.

use super::{
    Debit, Output, Peer, Role, Stop,
    rounds::{Attempt, Rounds, Stage},
};
use crate::{
    Body, Digest, Message, Millis, Model,
    graph::{Driver, Phase},
    manifest::Task,
    plan::CheckIn,
    tasks::{Code, Reply},
    wire::{self, Element, Tensor},
    worker::{Done, Job},
};

impl Rounds {
    /// Takes the attempt as far as its inputs, the ledger and the worker allow.
    pub(super) fn work(&mut self, now: Millis, peer: &mut Peer) -> Result<(), Stop> {
        let account = self.once_only(peer);
        let Some(Attempt { manifest, inputs, fetch, stage, started, .. }) = &mut self.attempt else {
            return Ok(());
        };
        let chunks = || fetch.as_ref().and_then(|fetch| fetch.chunks());
        if matches!(stage, Stage::Fetching)
            && let Some(chunks) = chunks()
        {
            peer.cache.keep(manifest, self.study.parameter_count(), &chunks);
            let summed = self.study.graph().task(manifest.task).is_some_and(|task| task.is_summed());
            *stage = match (manifest.ending, account) {
                // A caller first hears whether its last vector was counted.
                (Some(_), _) if self.unsettled.is_some_and(|it| it.call.is_some()) => return Ok(()),
                (Some(ending), _) => {
                    let file = Model::file(
                        &self.study,
                        manifest.model_in(&chunks),
                        manifest.statistics.scaling.clone(),
                    );
                    file.into_iter().flatten().for_each(|file| peer.out.host(Output::Model(file.into())));
                    return Err(Stop::Ended(ending));
                }
                (None, Some(account)) => {
                    peer.ask_ledger(Debit::Unspent(*inputs), account, None);
                    Stage::Asking
                }
                (None, None) if summed => Stage::Allowed,
                (None, None) => {
                    peer.out.send(peer.node, Body::WantPart { attempt: manifest.attempt });
                    Stage::Free
                }
            };
        }
        let job = match stage {
            Stage::Calling { id, until: Some(until) } if *until <= now => {
                peer.out.host(Output::Lapsed { id: *id });
                Job::Answer {
                    inputs: *inputs,
                    reply: Box::new(Reply::refusal(Code::Deadline, "its time ran out")),
                }
            }
            _ if self.busy || self.sitting_out => return Ok(()),
            Stage::Allowed if peer.role == Role::Helper => Job::Hold { inputs: *inputs },
            Stage::Allowed => {
                peer.has_fitted |= manifest.task == Task::Train;
                Job::Train { manifest: Box::new(manifest.clone()), chunks: chunks().unwrap_or_default() }
            }
            Stage::Given(part, values) => {
                let (manifest, chunks) = (Box::new(manifest.clone()), chunks().unwrap_or_default());
                Job::Part { manifest, chunks, part: *part, values: std::mem::take(values) }
            }
            _ => return Ok(()),
        };
        peer.out.host(Output::Work(job));
        (self.busy, *stage, *started) = (true, Stage::Working, now);
        Ok(())
    }

    /// The ledger's account for a value that is dealt only once, because two sums over nearly the same set
    /// would reveal it. The statistics are the same in every run with that schema. Another node needs
    /// consent anew.
    pub(super) fn once_only(&self, peer: &Peer) -> Option<Digest> {
        let (study, manifest) = (&self.study, &self.attempt.as_ref()?.manifest);
        let once =
            study.graph().task(manifest.task).is_some_and(|it| it.is_summed() && it.phase != Phase::Round);
        let owner = (peer.node, self.fingerprint);
        let value = match manifest.task {
            _ if !once || study.budget().is_some() || peer.role == Role::Helper => return None,
            Task::Statistics => wire::to_bytes(&(owner, serde_json::json!(study.schema()).to_string())),
            Task::Report => wire::to_bytes(&(owner, manifest.task, &manifest.chunks)),
            // Without a file, only the volunteer's key tells its data from another's on the device.
            task => wire::to_bytes(&(
                owner,
                study.hash(),
                manifest.run,
                task,
                study.schema().is_none().then(|| peer.identity.key()),
            )),
        };
        Some(blake3::derive_key("tabswarm 1 dealt once", &value))
    }

    /// The ledger has said whether a value that is dealt only once is still to be dealt.
    pub fn may_deal(&mut self, inputs: &Digest, unspent: bool, peer: &mut Peer) {
        let Some(Attempt { stage: stage @ Stage::Asking, manifest, .. }) = self.current(inputs) else {
            return;
        };
        *stage = if unspent && !(manifest.task == Task::Report && peer.reported) {
            Stage::Allowed
        } else {
            peer.out.send(peer.node, Body::Decline { inputs: *inputs, code: Code::Ok });
            Stage::Over
        };
    }

    fn current(&mut self, inputs: &Digest) -> Option<&mut Attempt> {
        self.attempt.as_mut().filter(|attempt| attempt.inputs == *inputs)
    }

    /// The node hands out a part.
    pub(super) fn given(&mut self, (attempt, part): (u32, u32), message: &Message, peer: &mut Peer) {
        let Some(Attempt { stage: stage @ Stage::Free, manifest, .. }) = &mut self.attempt else { return };
        if attempt != manifest.attempt {
            return;
        }
        // After a fit, the caller's own model may have been trained on its data.
        *stage = if manifest.task == Task::Parameters && peer.has_fitted {
            let code = if peer.lacks_parameters { Code::NotImplemented } else { Code::Error };
            peer.out.send(peer.node, Body::Gathered { attempt, part, code });
            Stage::Over
        } else {
            Stage::Given(part, message.tensor("values").unwrap_or_default())
        };
    }

    /// The host's own code has answered.
    pub fn replied(&mut self, id: u32, reply: Reply, peer: &mut Peer) {
        let Some(Attempt { stage, inputs, call, manifest, .. }) = &mut self.attempt else { return };
        if !matches!(stage, Stage::Calling { id: asked, .. } if *asked == id) {
            return;
        }
        let task = self.study.graph().task(manifest.task);
        // That there is no code for a task says nothing about the data, so the node may hear it.
        if reply.code == Code::NotImplemented && task.is_some_and(|task| task.is_summed()) {
            peer.out.send(peer.node, Body::Decline { inputs: *inputs, code: reply.code });
            if manifest.task != Task::Evaluate {
                peer.problem = Some(format!("This device sits the task out: {}.", reply.message));
            }
            *stage = Stage::Over;
            return;
        }
        *call = (reply.code == Code::Ok).then_some(id);
        peer.out.host(Output::Work(Job::Answer { inputs: *inputs, reply: Box::new(reply) }));
        (self.busy, *stage) = (true, Stage::Working);
    }

    pub fn worked(&mut self, now: Millis, done: Done, peer: &mut Peer) {
        self.busy &= !matches!(done, Done::Trained { .. } | Done::Call { .. } | Done::Part { .. });
        let study = self.study.clone();
        let working = |attempt: &&mut Attempt| matches!(attempt.stage, Stage::Working);
        match done {
            Done::Trained { inputs, seal_key, problem, oddities } => {
                oddities.into_iter().for_each(|oddities| peer.oddities = oddities);
                let attempt = self.current(&inputs).filter(working);
                let task = attempt.as_ref().and_then(|attempt| study.graph().task(attempt.manifest.task));
                let mesh =
                    peer.role == Role::Tab && task.is_some_and(|task| task.driver() == Some(Driver::Mesh));
                let check_in =
                    peer.identity.sign(CheckIn { inputs, seal_key, mesh, pass: peer.pass.clone() });
                // Even a late one tells the node that this volunteer is worth waiting for.
                peer.out.send(peer.node, Body::CheckIn(check_in.clone()));
                if let Some(attempt) = attempt {
                    attempt.stage = Stage::CheckedIn(check_in);
                    attempt
                        .call
                        .take_if(|_| problem.is_some())
                        .into_iter()
                        .for_each(|id| peer.settle(id, false));
                }
                peer.problem = problem;
            }
            Done::Paused { inputs, share } => {
                let next = |attempt: &mut Attempt| {
                    let spent = now - attempt.started;
                    let needed = (spent as f32 * (1.0 - share) / share) as Millis;
                    if attempt.wanted_by.is_some_and(|by| now.saturating_add(needed) > by) {
                        Job::Abridge
                    } else {
                        Job::Resume { stop: spent >= attempt.manifest.training_time }
                    }
                };
                peer.out.host(Output::Work(self.current(&inputs).map_or(Job::Resume { stop: true }, next)));
            }
            Done::Call { inputs, mut call } => {
                let Some(Attempt { stage, manifest, .. }) = self.current(&inputs).filter(working) else {
                    return;
                };
                peer.calls += 1;
                call.id = peer.calls;
                let until =
                    (manifest.task != Task::Submit).then(|| now.saturating_add(manifest.training_time));
                *stage = Stage::Calling { id: call.id, until };
                peer.out.host(Output::Call(*call));
            }
            Done::Part { inputs, part, outputs } => {
                let Some(Attempt { stage, manifest, call, .. }) = self.current(&inputs).filter(working)
                else {
                    return;
                };
                let answer = |code| Body::Gathered { attempt: manifest.attempt, part, code };
                call.take().into_iter().for_each(|id| peer.settle(id, outputs.is_ok()));
                (*stage, peer.problem) = match outputs {
                    Ok(values) => {
                        peer.out.send_with(
                            peer.node,
                            answer(Code::Ok),
                            Tensor::flat("values", Element::U8, values),
                        );
                        (Stage::Free, None)
                    }
                    Err((code, problem)) => {
                        peer.out.send(peer.node, answer(code));
                        let expected = code == Code::NotImplemented && manifest.task == Task::Parameters;
                        peer.lacks_parameters |= expected;
                        (Stage::Over, (!expected).then_some(problem))
                    }
                };
            }
            Done::Cohort { plan, result } => {
                if let Some(seat) = self.seat(&plan) {
                    seat.worked(result, &peer.identity, &mut peer.out);
                }
            }
            _ => {}
        }
    }
}

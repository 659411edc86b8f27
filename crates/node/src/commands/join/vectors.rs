//! `join --vectors`: pairs the vectors on standard input with the rounds that want one.

use std::{collections::BTreeMap, io};

use anyhow::{Context, Result, anyhow, bail};
use protocol::{Study, tasks::Reply, volunteer::Input};
use serde::Serialize;
use serde_json::json;
use tokio::task::{self, JoinHandle};

use crate::{console::Console, host::volunteer::Submission, npy};

/// The longest vector of any study. An array up to this size is read even if it is wrong, to name its fault.
const LIMIT: usize = 1 << 24;

/// What became of a vector.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Counted,
    /// No sum is known to hold it. It is not sent again, since two sums could give it away.
    NotCounted,
    /// It does not fit the study.
    Refused,
    /// The volunteer stopped before a round took it.
    Unsent,
}

#[derive(Clone, Copy)]
struct Round {
    /// The id of its call.
    call: u32,
    run: u32,
    number: u32,
}

/// The vectors are numbered from 1, in the order that they come.
pub struct Vectors {
    console: Console,
    /// The node's present run.
    pub run: u32,
    study: Option<Study>,
    reading: Option<JoinHandle<Result<Option<npy::Numbers>>>>,
    /// How many have been read.
    count: u64,
    /// How the input ended. A vector that is refused ends it, or all later ones would be a round early.
    end: Option<Result<()>>,
    /// The round that has no vector yet.
    wanting: Option<Round>,
    /// Those that wait for a round. A vector is read only when there are none.
    held: BTreeMap<u64, Vec<f32>>,
    /// Those that went to a round. One comes back if its call had lapsed.
    sent: Vec<(Round, u64, Vec<f32>)>,
}

impl Vectors {
    pub fn new(console: Console) -> Self {
        let (run, study, reading, count, end, wanting, held, sent) = Default::default();
        Self { console, run, study, reading, count, end, wanting, held, sent }
    }

    pub fn offer(&mut self, study: Option<Study>) {
        (self.study, self.wanting) = (study, None);
    }

    /// Waits for the next vector, for ever while none is needed.
    pub async fn read(&mut self) -> Option<Input> {
        let needed = self.held.is_empty() && self.end.is_none();
        let Some(study) = self.study.as_ref().filter(|_| needed) else { return std::future::pending().await };
        let read = || Ok(npy::read(&mut io::stdin().lock(), LIMIT)?);
        let array = self.reading.get_or_insert_with(|| task::spawn_blocking(read)).await;
        self.reading = None;
        match array.context("the reader stopped").flatten().transpose() {
            None => self.end = Some(Ok(())),
            Some(array) => {
                self.count += 1;
                match array.and_then(flat).and_then(|vector| fitting(study, vector)) {
                    Ok(vector) => drop(self.held.insert(self.count, vector)),
                    Err(why) => self.refuse(self.count, why),
                }
            }
        }
        self.advance()
    }

    pub fn hear(&mut self, news: Submission) -> Option<Input> {
        match news {
            Submission::Wanted(call) => {
                self.wanting = Some(Round { call: call.id, run: self.run, number: call.round });
                let globals: BTreeMap<_, _> =
                    call.inputs.iter().map(|(tag, value)| (tag, crate::api::plain_value(value))).collect();
                self.console.event(&json!({
                    "event": "round_started",
                    "run": self.run,
                    "round": call.round,
                    "vector": self.held.keys().next().copied().unwrap_or(self.count + 1),
                    "length": self.study.as_ref().map(Study::length),
                    "globals": globals,
                }));
            }
            Submission::Lapsed { id } => {
                self.wanting.take_if(|round| round.call == id);
                let back = self.sent.extract_if(.., |(round, ..)| round.call == id);
                self.held.extend(back.map(|(_, number, vector)| (number, vector)));
            }
            Submission::Settled { id, counted } => {
                let (round, number, _) = self.sent.extract_if(.., |(round, ..)| round.call == id).next()?;
                self.tell(
                    number,
                    if counted { Outcome::Counted } else { Outcome::NotCounted },
                    Some(round),
                    None,
                );
            }
        }
        self.advance()
    }

    /// Gives a round its vector, or leaves if the last one is settled.
    fn advance(&mut self) -> Option<Input> {
        if let (Some(round), Some(study)) = (self.wanting, &self.study)
            && let Some((number, vector)) = self.held.pop_first()
        {
            // It may have been read for the run before.
            match fitting(study, vector) {
                Ok(vector) => {
                    self.wanting = None;
                    self.sent.push((round, number, vector.clone()));
                    return Some(Input::Reply {
                        id: round.call,
                        reply: Reply { model: vector, ..Reply::default() },
                    });
                }
                Err(why) => self.refuse(number, why),
            }
        }
        (self.end.is_some() && self.held.is_empty() && self.sent.is_empty()).then_some(Input::Leave)
    }

    fn refuse(&mut self, number: u64, why: anyhow::Error) {
        self.tell(number, Outcome::Refused, None, Some(format!("{why:#}")));
        self.end = Some(Err(why.context(format!("vector {number} is refused"))));
    }

    /// An error if a vector was refused.
    pub fn finish(mut self) -> Result<()> {
        self.end.take().unwrap_or(Ok(()))
    }

    fn tell(&self, number: u64, outcome: Outcome, round: Option<Round>, problem: Option<String>) {
        self.console.event(&json!({
            "event": "vector",
            "vector": number,
            "outcome": outcome,
            "run": round.map(|round| round.run),
            "round": round.map(|round| round.number),
            "problem": problem,
        }));
    }
}

/// However the command ends, each vector that was read has an outcome.
impl Drop for Vectors {
    fn drop(&mut self) {
        for (round, number, _) in &self.sent {
            self.tell(*number, Outcome::NotCounted, Some(*round), None);
        }
        self.held.keys().for_each(|number| self.tell(*number, Outcome::Unsent, None, None));
    }
}

fn flat((shape, values): npy::Numbers) -> Result<Vec<f32>> {
    if shape.len() != 1 {
        bail!(
            "it has {} dimensions, of sizes {shape:?}, and a vector has one; flatten it with ravel()",
            shape.len()
        );
    }
    Ok(values.into_iter().map(|value| value as f32).collect())
}

fn fitting(study: &Study, vector: Vec<f32>) -> Result<Vec<f32>> {
    study.check_vector(&vector).map(|()| vector).map_err(|why| anyhow!(why))
}

#[cfg(test)]
mod tests {
    use protocol::tasks::{Call, Instruction};

    use super::*;

    fn wanted(id: u32) -> Submission {
        let (config, model, inputs, local, unmasked) = Default::default();
        let instruction = Instruction::Submit;
        Submission::Wanted(Box::new(Call {
            id,
            instruction,
            round: id,
            config,
            model,
            inputs,
            local,
            unmasked,
        }))
    }

    #[test]
    fn a_vector_is_sent_again_only_if_its_call_lapsed_and_then_before_the_next() {
        let mut vectors = Vectors::new(Console { json: false });
        let study = "name = 'Sums'\ndata = { kind = 'vector', length = 1 }\naggregate.bound = 9";
        vectors.offer(Some(Study::parse(study).unwrap()));
        (vectors.held, vectors.end) = ([(1, vec![1.0]), (2, vec![2.0])].into(), Some(Ok(())));
        let mut hear = |news| match vectors.hear(news) {
            Some(Input::Reply { id, reply }) => format!("{id}: {:?}", reply.model),
            other => format!("{other:?}"),
        };
        assert_eq!(hear(wanted(1)), "1: [1.0]");
        assert_eq!(hear(Submission::Lapsed { id: 1 }), "None");
        assert_eq!(hear(wanted(2)), "2: [1.0]");
        assert_eq!(hear(wanted(3)), "3: [2.0]");
        assert_eq!(hear(Submission::Settled { id: 2, counted: false }), "None");
        assert_eq!(hear(wanted(4)), "None");
        assert_eq!(hear(Submission::Settled { id: 3, counted: true }), "Some(Leave)");
    }
}

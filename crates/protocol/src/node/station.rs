//! A node from one run to the next. Its members stay connected, and are offered each run in turn.

use super::{Input, Node, Opening, Out, Output, executor::Stage, members::Members};
use crate::{Body, Effect, Event, Identity, Machine, Millis, Secrets, machine::Outbox};

/// How long the next run waits for volunteers to fetch the last one's model.
const LAST_CALL: Millis = 15_000;

/// The machine of a node's whole life. It holds one run at a time.
pub struct Station {
    identity: Identity,
    secrets: Secrets,
    run: Option<Node>,
    /// Those who came before the first run.
    early: Members,
    /// The next run, when it starts at the latest, and what the host has said of it so far.
    next: Option<(Box<Opening>, Millis, Vec<Input>)>,
    out: Out,
}

impl Station {
    /// A node with no run yet.
    pub fn new(identity: Identity, secrets: Secrets) -> Self {
        let (early, out) = (Members::new(identity.key(), None), Outbox::new(identity.key()));
        Self { identity, secrets, run: None, early, next: None, out }
    }

    /// The present run.
    pub fn run(&self) -> Option<&Node> {
        self.run.as_ref()
    }

    fn take(&mut self, now: Millis, event: Event<Input>) {
        match (event, &mut self.next, &mut self.run) {
            (Event::Host(Input::Open(opening)), ..) => {
                self.next = Some((opening, now + LAST_CALL, Vec::new()))
            }
            (
                Event::Host(
                    input @ (Input::Start
                    | Input::Stop
                    | Input::Rounds(_)
                    | Input::Global { .. }
                    | Input::Turn(_)),
                ),
                Some((.., said)),
                _,
            ) => {
                said.push(input);
            }
            (event, next, Some(node)) => {
                // The host would take this for a word about the next run.
                let stale =
                    |effect: &Effect<_>| next.is_some() && matches!(effect, Effect::Host(Output::Deserted));
                self.out.effects.extend(node.handle(now, event).into_iter().filter(|effect| !stale(effect)));
            }
            (event, _, None) => self.wait(event),
        }
    }

    fn wait(&mut self, event: Event<Input>) {
        let mut refused = Vec::new();
        match event {
            Event::Host(Input::Admissions(admissions)) => {
                self.early.honour(admissions);
                refused = self.early.lapsed();
            }
            Event::Message { from, message } => match message.body {
                Body::Hello { pass, mesh } => match self.early.admit(from, pass, mesh, 0) {
                    Ok(_) => {
                        self.out.effects.push(Effect::Admit(from));
                        self.out.send(from, Body::Idle);
                    }
                    Err(refusal) => refused.push((from, refusal)),
                },
                Body::Leave => drop(self.early.all.remove(&from)),
                _ => {}
            },
            Event::Disconnected(peer) => drop(self.early.all.remove(&peer)),
            Event::Garbled { from, reason } => {
                self.early.all.remove(&from);
                self.out.effects.push(Effect::Drop { peer: from, reason });
            }
            _ => {}
        }
        for (peer, refusal) in refused {
            self.early.all.remove(&peer);
            self.out.send(peer, Body::Refused(refusal));
            self.out.effects.push(Effect::Drop { peer, reason: refusal.to_string() });
        }
    }

    fn open_when_due(&mut self, now: Millis) {
        let fetching =
            |node: &Node| matches!(node.stage, Stage::Finished) && node.members.volunteers().next().is_some();
        let waits = self.run.as_ref().is_some_and(fetching);
        let Some((opening, _, said)) = self.next.take_if(|(_, at, _)| !waits || *at <= now) else { return };
        let Opening { study, checkpoint, options } = *opening;
        let mut node = Node::new(self.identity.clone(), study, checkpoint, options, self.secrets.split());
        let alike = self.run.as_mut().filter(|last| last.study.keys().data == node.study.keys().data);
        node.given_start = alike.and_then(|last| last.given_start.take());
        let members = self.run.as_mut().map_or(&mut self.early, |last| &mut last.members);
        node.now = now;
        for (peer, pass, tab) in members.hand_over(&mut node.members) {
            node.hello(peer, pass, tab);
        }
        for event in said.into_iter().map(Event::Host).chain([Event::Wake]) {
            self.out.effects.extend(node.handle(now, event));
        }
        self.run = Some(node);
    }
}

impl Machine for Station {
    type Input = Input;
    type Output = Output;

    fn handle(&mut self, now: Millis, event: Event<Input>) -> Vec<Effect<Output>> {
        self.take(now, event);
        self.open_when_due(now);
        std::mem::take(&mut self.out.effects)
    }

    fn wake_at(&self) -> Option<Millis> {
        self.run
            .as_ref()
            .and_then(Node::wake_at)
            .into_iter()
            .chain(self.next.as_ref().map(|(_, at, _)| *at))
            .min()
    }
}

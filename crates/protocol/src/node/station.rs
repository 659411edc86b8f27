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
        let members = self.run.as_ref().map_or(&self.early, |node| &node.members);
        // Any answer shows a volunteer of another release which version this is. With none it would dial for ever.
        if let Event::Garbled { from, .. } = &event
            && !members.all.contains_key(from)
        {
            let reason = "it could not read this volunteer's greeting".to_owned();
            self.out.send(*from, Body::Dismiss { reason, back_after: Some(5) });
        }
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
        let fetching = |node: &Node| matches!(node.stage, Stage::Finished) && node.members.joined() > 0;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Invite, Message,
        volunteer::{self, Role, State, Volunteer},
    };

    /// The first message among these effects, as a peer of another version hears it.
    fn foreign<Said, Heard>(effects: Vec<Effect<Said>>) -> Event<Heard> {
        let Some(Effect::Send { message, .. }) = effects.into_iter().next() else {
            panic!("nothing is sent")
        };
        let mut bytes = message.encode().concat();
        bytes[2] += 1;
        let reason = Message::decode(bytes.into(), 1 << 10).unwrap_err().to_string();
        Event::Garbled { from: message.sender, reason }
    }

    #[test]
    fn a_volunteer_of_another_version_stops_and_says_why() {
        let (node, mut secrets) = (Identity::from_seed([1; 32]), Secrets::from_system().unwrap());
        let invite = Invite::generate(node.key(), &mut secrets);
        let mut volunteer = Volunteer::new(Identity::from_seed([2; 32]), &invite, Role::Native);
        let hello = foreign(volunteer.handle(0, Event::Connected(node.key())));
        let answer = foreign(Station::new(node, secrets).handle(0, hello));
        let Effect::Host(volunteer::Output::Status(status)) = volunteer.handle(0, answer).remove(0) else {
            panic!("nothing is shown")
        };
        assert_eq!(status.state, State::Error);
        assert!(status.problem.unwrap().contains("another release of tabswarm"));
    }
}

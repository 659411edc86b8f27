//! What a state machine asks of its host. Tabs, native processes and the simulator all speak this.

use crate::{Body, Message, PeerKey, relays, turn::Access, wire::Tensor};

/// Milliseconds on the host's monotonic clock.
pub type Millis = u64;

/// A party to a run. It does no I/O and reads no clock.
pub trait Machine {
    /// What the host tells it, apart from the network.
    type Input;
    /// What it asks of the host, apart from the network.
    type Output;

    /// Takes one event, and returns what must now be done, in order.
    fn handle(&mut self, now: Millis, event: Event<Self::Input>) -> Vec<Effect<Self::Output>>;

    /// When it next needs [`Event::Wake`]. Ask again after every event.
    fn wake_at(&self) -> Option<Millis>;
}

/// Something that happened.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is a message")]
pub enum Event<I> {
    /// Messages can now go straight to this peer: the node, or a tab at the end of a direct link.
    Connected(PeerKey),
    /// The connection ended, or an attempt to make one failed.
    Disconnected(PeerKey),
    /// The way to another volunteer by a third party has opened, or has ended or failed to open.
    Detour {
        /// The volunteer.
        peer: PeerKey,
        /// The kind of way.
        by: Detour,
        /// Whether it is open now.
        open: bool,
    },
    /// A message arrived.
    Message {
        /// The authenticated peer that handed it over. For gossip, its author.
        from: PeerKey,
        /// The message, whose header may name another sender.
        message: Message,
    },
    /// A peer sent bytes that are no message, or more than it may.
    Garbled {
        /// Who sent them.
        from: PeerKey,
        /// What was wrong.
        reason: String,
    },
    /// The time from [`Machine::wake_at`] has come.
    Wake,
    /// A word from the host.
    Host(I),
}

/// A third party between two volunteers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detour {
    /// A TURN server carries their direct link.
    Turn,
    /// A relay carries a circuit between them, beside any direct link.
    Relay,
}

/// Something to be done.
#[derive(Debug)]
pub enum Effect<O> {
    /// Sends over the connection to `to`, in order. Without a connection the message is lost.
    Send {
        /// The next hop, which need not be the header's receiver.
        to: PeerKey,
        /// What to send.
        message: Message,
    },
    /// Gossips to every admitted peer. Only the node does this.
    Publish(Message),
    /// The tabs to keep direct links with, in place of those named before.
    Neighbours(Vec<PeerKey>),
    /// The TURN servers that links made from now on may use, if any.
    Turn(Option<Access>),
    /// Something to do with the study's relays.
    Relay(relays::Order),
    /// The most content to accept in one message from an admitted peer, in place of
    /// [`FIRST_LIMIT`](crate::wire::FIRST_LIMIT).
    Limit(usize),
    /// Lets a connected peer use the relay, hear gossip and send more than
    /// [`STRANGER_LIMIT`](crate::wire::STRANGER_LIMIT), until it disconnects. Only the node does this:
    /// whoever reaches a volunteer came through the node.
    Admit(PeerKey),
    /// Delivers what is queued for a peer, disconnects it and logs why.
    Drop {
        /// Whom to drop.
        peer: PeerKey,
        /// Why, for the log.
        reason: String,
    },
    /// Closes the connection to the node, and makes it again only after this long.
    Away(Millis),
    /// Delivers what is queued, closes every connection and ends the machine.
    Stop,
    /// A request to the host.
    Host(O),
}

/// Gathers a machine's effects, and addresses its messages.
pub(crate) struct Outbox<O> {
    pub sender: PeerKey,
    pub run: u32,
    pub round: u32,
    pub effects: Vec<Effect<O>>,
}

impl<O> Outbox<O> {
    pub fn new(sender: PeerKey) -> Self {
        Self { sender, run: 0, round: 0, effects: Vec::new() }
    }

    pub fn message(&self, receiver: Option<PeerKey>, body: Body, tensors: Vec<Tensor>) -> Message {
        Message { sender: self.sender, receiver, run: self.run, round: self.round, body, tensors }
    }

    pub fn send(&mut self, to: PeerKey, body: Body) {
        self.effects.push(Effect::Send { to, message: self.message(Some(to), body, Vec::new()) });
    }

    pub fn send_with(&mut self, to: PeerKey, body: Body, tensor: Tensor) {
        self.effects.push(Effect::Send { to, message: self.message(Some(to), body, vec![tensor]) });
    }

    pub fn host(&mut self, output: O) {
        self.effects.push(Effect::Host(output));
    }
}

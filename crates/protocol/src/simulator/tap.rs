//! How a test watches a simulation, and meddles in it.

use bytes::Bytes;

use crate::{
    Digest, Message, Millis, PeerKey,
    node::{self, Checkpoint, Report},
    volunteer::Balance,
    worker,
};

/// A message on one hop, just sent.
#[derive(Clone, Debug)]
pub struct Packet {
    /// The peer that hands it over.
    pub from: PeerKey,
    /// The next hop.
    pub to: PeerKey,
    /// The message.
    pub message: Message,
    /// Holds it up, and with it whatever follows on its connection.
    pub delay: Millis,
    /// Whether it is gossip, which keeps no order.
    pub gossip: bool,
}

impl Packet {
    /// A message over the connection from one peer to another.
    pub fn new(from: PeerKey, to: PeerKey, message: Message) -> Self {
        Self { from, to, message, delay: 0, gossip: false }
    }
}

/// Something done to a simulation from outside its machines.
#[derive(Debug)]
pub enum Order {
    /// Sends a packet that no tap sees.
    Inject(Packet),
    /// Sends any bytes from the first peer to the second.
    InjectBytes(PeerKey, PeerKey, Bytes),
    /// The volunteer presses Leave.
    Leave(PeerKey),
    /// The volunteer sits out, or comes back.
    Pause(PeerKey, bool),
    /// The volunteer's tab is closed. What it has sent still arrives.
    Close(PeerKey),
    /// The volunteer's device sleeps, and its peers take many seconds to notice.
    Freeze(PeerKey),
    /// The volunteer starts afresh, with only its key, its file and its ledger.
    Reload(PeerKey),
    /// The volunteer's connection to the node breaks, and is made again.
    Disconnect(PeerKey),
    /// The direct link between two tabs loses everything from now on, and cannot be made again.
    Cut(PeerKey, PeerKey),
    /// The node dies, and starts again from its last checkpoint.
    RestartNode,
    /// The same, after this checkpoint has been put on its disk.
    RestoreNode(Checkpoint),
    /// A word from the node's host.
    Node(node::Input),
    /// Gives the helper its own invites.
    HelperInvites(Vec<PeerKey>),
}

/// What a tap can do apart from changing its packet.
pub struct Control {
    /// The virtual time.
    pub now: Millis,
    pub(super) orders: Vec<(Millis, Order)>,
}

impl Control {
    /// Gives an order, which takes effect before the sender's next message.
    pub fn order(&mut self, order: Order) {
        self.order_after(0, order);
    }

    /// Gives an order for later.
    pub fn order_after(&mut self, delay: Millis, order: Order) {
        self.orders.push((delay, order));
    }
}

/// Takes each packet as it is sent, and gives those that go in its place.
pub type Tap = dyn FnMut(Packet, &mut Control) -> Vec<Packet>;

/// The integers that went into a deal, before any noise.
#[derive(Clone, Debug)]
pub struct Plain {
    /// The update in fixed point.
    pub values: Vec<i64>,
    /// The numbers that ride with it.
    pub scalars: Vec<u32>,
}

/// What happens off the network.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Seen<'a> {
    /// The node tells its organiser something.
    Report(&'a Report),
    /// A checkpoint is on the node's disk.
    Committed(&'a Checkpoint),
    /// A job of the node is finished.
    NodeDone(&'a node::Done),
    /// A volunteer gives its worker a job.
    Job { peer: PeerKey, job: &'a worker::Job },
    /// A volunteer has made a deal for this plan.
    Dealt { peer: PeerKey, plan: Digest, plain: &'a Plain },
    /// A volunteer hears what became of a call: whether its reply was counted, or nothing if it lapsed.
    Settled { peer: PeerKey, id: u32, counted: Option<bool> },
    /// A volunteer's ledger has answered.
    Ledger { peer: PeerKey, balance: Balance },
    /// One peer drops another.
    Dropped { by: PeerKey, peer: PeerKey, reason: &'a str },
}

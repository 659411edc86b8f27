//! Everything that peers say to each other.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Millis, PeerKey, Signed,
    identity::Pass,
    manifest::{Manifest, Score},
    plan::{CheckIn, DealHeader, Plan, Survivors},
    tasks::Code,
    turn::Login,
    value::Config,
    wire::{Element, Tensor},
};

/// The most characters in the reason for a dismissal.
pub const REASON_LIMIT: usize = 500;

/// A message. [`wire`](crate::wire) turns it into bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Who wrote it. Only a share may be handed over by somebody else.
    pub sender: PeerKey,
    /// Whom it is for. Gossip names nobody.
    pub receiver: Option<PeerKey>,
    /// The run, or 0 before the sender knows it.
    pub run: u32,
    /// The round, or 0 before the first.
    pub round: u32,
    /// What it says.
    pub body: Body,
    /// The bulk that goes with it, if any.
    pub tensors: Vec<Tensor>,
}

impl Message {
    /// The content of the tensor of that name.
    pub fn tensor(&self, name: &str) -> Option<Bytes> {
        self.tensors.iter().find(|tensor| tensor.slice().name == name).map(|tensor| tensor.data().clone())
    }

    /// A share as it may be passed on. Other tensors could swell its head past the limit once it is written
    /// again, and the receiver would blame whoever passed it on.
    pub(crate) fn passed_on(self) -> Self {
        let sealed = self.tensor("sealed").map(|sealed| Tensor::flat("sealed", Element::U8, sealed));
        Self { tensors: sealed.into_iter().collect(), ..self }
    }
}

/// The kinds of message. A variant's position is its code on the wire, so new ones go last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant explains its fields")]
#[expect(clippy::large_enum_variant, reason = "a message is moved a few times, and never stored in bulk")]
pub enum Body {
    /// To the node, first of all. `mesh` is whether the sender can make direct links.
    Hello { pass: Signed<Pass>, mesh: bool },
    /// The answer to a hello, with the tensor `study`. `slice` is the sender's part of a public data set.
    Welcome { slice: Option<u32>, scores: Vec<Score> },
    /// The node turns a peer away.
    Refused(Refusal),
    /// The volunteer agrees to the study with this hash.
    Join { study: Digest },
    /// The volunteer goes.
    Leave,
    /// How many volunteers have joined, and how many the node waits for. It waits for the organiser
    /// if `needed` is empty.
    Lobby { joined: u32, needed: Option<u32> },
    /// A new round and its model, or the end of the run.
    Manifest(Signed<Manifest>),
    /// Who will probably be in the receiver's cohort, and which of them are tabs, so that links open early.
    Neighbours(Vec<(PeerKey, bool)>),
    /// Between tabs: the tabs that the sender has direct links with.
    Links(Vec<PeerKey>),
    /// Asks for a chunk of the model of this attempt.
    WantChunk { attempt: u32, chunk: u32 },
    /// The answer, with the tensor `chunk`.
    Chunk { attempt: u32, chunk: u32 },
    /// Step 0: ready to deal.
    CheckIn(Signed<CheckIn>),
    /// Step 1: the cohort.
    Plan(Signed<Plan>),
    /// Step 2: a dealer's share for the receiver, in the tensor `sealed`.
    Share(Signed<DealHeader>),
    /// The later steps of the plan with this hash.
    Step { plan: Digest, step: Step },
    /// From a helper: the invites that it has issued, for the node to let in.
    Invites(Vec<PeerKey>),
    /// To the node, in place of a check-in: the sender has no code for the task, or, with `Ok`, has dealt
    /// this once-only value before.
    Decline { inputs: Digest, code: Code },
    /// To the node: the volunteer sits out until it joins again.
    Pause,
    /// The answer to a hello while the node has no run. A welcome follows when it has one.
    Idle,
    /// To the node, before a join: the facts about the device that the study selects on.
    Properties(Config),
    /// From the node: go away, for good or for this many seconds.
    Dismiss { reason: String, back_after: Option<u32> },
    /// To the node, after a lost connection: was the sender's deal in this plan counted?
    Outcome { plan: Digest },
    /// To the node: the sender has the inputs of this attempt, and is free for a part of its work.
    WantPart { attempt: u32 },
    /// From the node: a part to work on, in the tensor `values`.
    Part { attempt: u32, part: u32 },
    /// To the node: how that went, and if it went well, the tensor `values`.
    Gathered { attempt: u32, part: u32, code: Code },
    /// From the node, to a tab that has joined: the login for the study's TURN servers, in place of the last.
    Turn(Login),
    /// From the node: most have checked in. Finish within this time, or else deal the steps done so far.
    Hurry { attempt: u32, within: Millis },
}

/// What the node and a cohort say after the plan. Dealers and holders go by their place in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Step {
    /// To the node: every share is on its way.
    Dealt(Signed<DealHeader>),
    /// From the node: this peer has left the cohort, so send it nothing and expect nothing.
    Gone(PeerKey),
    /// From the node: these have dealt.
    Dealers(Vec<u16>),
    /// To the node: these dealers' shares have not come.
    Missing(Vec<u16>),
    /// From the node: send this holder's share again, by the next route.
    Resend { holder: u16 },
    /// To the node: the holder waits for no more shares.
    Holding,
    /// Step 3, from the node: the final list of headers, and the verification key.
    Verify { headers: Vec<Signed<DealHeader>>, key: Digest },
    /// To the node: the dealers whose shares matched, with a row for each in the tensor `answers`.
    Answers(Vec<u16>),
    /// Step 4, from the node: the dealers to count.
    Propose(Vec<u16>),
    /// To the node: the one set that this holder will add up.
    Agreed(Signed<Survivors>),
    /// Step 5, from the node: a quorum's signatures. `fetch` asks for the sum itself.
    Release { signatures: Vec<(u16, Signed<Survivors>)>, fetch: bool },
    /// To the node, if it was asked for: the tensor `sum`.
    Sum,
    /// Step 6, from the node: what to multiply the sum by.
    Challenge(Digest),
    /// To the node: the tensor `products` for that challenge.
    Products(Digest),
    /// From the node: the cohort is over, and whether the receiver's update is in a sum that is on disk.
    Over { counted: bool },
}

/// Why the node turns a peer away.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Refusal {
    #[error("This link is not valid here, or has been revoked. Ask the organiser for a new one.")]
    UnknownInvite,
    #[error("This link is for one volunteer, and has been used. Ask the organiser for a new one.")]
    UsedInvite,
    #[error("The node has barred this volunteer, because it broke the protocol.")]
    Barred,
    #[error("The study has as many volunteers as the node can hold. Try again later.")]
    Full,
}

//! What a volunteer is shown. None of it is sent anywhere.

use serde::Serialize;

use crate::worker::DataSummary;

/// The state of a volunteer, as in the page's `data-state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Reaching the node, or reading the data.
    #[default]
    Loading,
    /// The study is known, and needs a file.
    NeedsData,
    /// Can join.
    Ready,
    /// Has joined, and waits for others or for the next round.
    Waiting,
    /// Fetching the model, or training it.
    Training,
    /// Dealing, checking or adding up shares.
    Sharing,
    /// Has lost the node, and is trying again.
    Reconnecting,
    /// The run is over, or the privacy budget is spent.
    Finished,
    /// The volunteer has left.
    Left,
    /// Has stopped, for the reason in [`Status::problem`].
    Error,
}

/// How a share reaches another volunteer.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    /// Over a direct link.
    Direct,
    /// Over a direct link that a TURN server carries.
    Turn,
    /// Passed on by another tab of the cohort.
    ViaTab,
    /// Over a circuit through one of the study's relays.
    ViaRelay,
    /// Passed on by the node.
    Relayed,
}

/// One other member of the cohort.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Link {
    /// The start of its key.
    pub peer: String,
    /// Whether it is a tab, rather than a native program.
    pub tab: bool,
    /// The route that a share would take now. There is none while a link is being opened.
    pub route: Option<Route>,
}

/// The bytes of this volunteer's own sealed shares, by the route that they took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "one for each route")]
pub struct Traffic {
    pub direct: u64,
    pub turn: u64,
    pub via_tab: u64,
    pub via_relay: u64,
    pub relayed: u64,
}

/// Everything that a page or a terminal shows of a volunteer.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Status {
    /// The state.
    pub state: State,
    /// The state in plain words.
    pub words: String,
    /// Something that went wrong. Outside [`State::Error`] the volunteer goes on.
    pub problem: Option<String>,
    /// What looks odd in this volunteer's data beside everybody's.
    pub oddities: Vec<String>,
    /// Whether the volunteer has asked to sit out. A round that it is in is finished first.
    pub paused: bool,
    /// Whether the connection to the node is lost. It is told in every state, even once a run is over.
    pub unreachable: bool,
    /// The run, or 0 before one is offered.
    pub run: u32,
    /// The round under way, or 0 before the first.
    pub round: u32,
    /// How many sums this volunteer's updates were counted in.
    pub counted: u32,
    /// The data, once it is read.
    pub data: Option<DataSummary>,
    /// The others in the cohort.
    pub links: Vec<Link>,
    /// What has been dealt.
    pub traffic: Traffic,
    /// The ε spent on this study, by this device's own ledger.
    pub epsilon_spent: Option<f64>,
}

//! Runs the node: the machine on the network, its jobs on threads, its runs on disk, and the web server.

mod duties;
mod held;
mod live;
mod welcome;

use std::{fs::File, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use data::{Dataset, Schema};
use futures::channel::mpsc;
use protocol::{
    Identity, Millis,
    node::{Admission, Station},
    tasks::Tasks,
};
use tokio::{net::TcpListener, time::timeout};

use self::duties::Duties;
pub use self::live::{Live, Remote};
use crate::{
    api,
    console::Console,
    http,
    link::Link,
    report,
    site::Site,
    state::{Folder, NewRun, Store},
    system,
};

/// How long the last messages may take to reach the volunteers.
const FAREWELL: Duration = Duration::from_secs(5);

/// How runs are held.
#[derive(Default)]
pub struct Manner {
    /// Whether the organiser is at a terminal, and so can start a run with Enter.
    pub attended: bool,
    /// The run that the node was started with, if it was.
    pub served: Option<Served>,
    /// The least time that a round takes.
    pub pace: Millis,
    /// Whether to exit when a run is over.
    pub once: bool,
    /// The organiser's test file, for every run of its schema that has none of its own.
    pub test: Option<Dataset>,
    /// Public files for volunteers who bring no data, for every run of their schema.
    pub slices: Option<(Schema, Vec<Bytes>)>,
    /// Invites that hold for this process only.
    pub guests: Vec<Admission>,
    /// The bodies of this program's own tasks.
    pub tasks: Tasks,
}

/// When the run that the node was started with begins. Others begin as soon as their study allows.
#[derive(Clone, Copy)]
pub struct Served {
    pub run: u32,
    /// Once this many have joined.
    pub start_at: Option<usize>,
    /// This long after the first tab joins.
    pub start_after_tab: Option<Duration>,
}

/// A node that has its folder and its port.
pub struct Host {
    pub identity: Identity,
    pub site: Site,
    /// The open link, unless the node admits by invite only.
    pub link: Option<Link>,
    token: String,
    folder: Folder,
    store: Store,
    listener: TcpListener,
    _occupied: File,
}

impl Host {
    /// Puts a study first, and gives its run, unless one of another study is to be resumed instead.
    pub fn serve(&self, run: NewRun) -> Result<Option<u32>> {
        self.store.serve(run)
    }

    /// Holds one run after another, until the manner or the organiser says to stop.
    pub async fn hold(self, manner: Manner, console: Console) -> Result<()> {
        system::allow_many_sockets();
        let interruption = system::interruption()?;
        crate::stun::start(self.site.address).await;
        let links = self.introduce(console)?;
        let Self { identity, site, link, token, folder, store, listener, _occupied } = self;
        let (inputs, received) = mpsc::unbounded();
        let (send, outputs) = mpsc::unbounded();
        let (acceptor, incoming) = net::acceptor();
        let slices = manner.slices.as_ref().map(|(_, slices)| slices.clone()).unwrap_or_default();
        let tasks = manner.tasks.clone();

        let mut duties = Duties::new(manner, console, folder.clone(), store, inputs.clone());
        // These come before the first socket, which would otherwise be turned away.
        let invites = folder.invites()?;
        duties.admit(&invites);
        duties.follow_orders()?;
        duties.repeat_ending()?;
        duties.greet(&links);

        let door = api::Door { token, address: site.address, origin: site.place.origin.clone(), link };
        let api = api::Api::new(&folder, duties.remote(), door, tasks)?;
        let live = duties.remote().live;
        let relays = move || http::relay_sources(&live.borrow().relays);
        tokio::spawn(http::serve(listener, site, acceptor, slices, api.routes(), relays));
        let machine = Station::new(identity.clone(), system::secrets()?);
        let mut network = tokio::spawn(async move {
            net::run_node(&identity, incoming, machine, received, move |output| {
                drop(send.unbounded_send(output))
            })
            .await
        });
        let result = tokio::select! {
            result = duties.attend(outputs, invites) => result,
            () = interruption => Ok(()),
            ended = &mut network => return Err(ended?.err().context("the network stopped")?.into()),
        };
        inputs.close_channel();
        if timeout(FAREWELL, network).await.is_err() {
            tracing::debug!("some volunteers did not take their last messages");
        }
        result?;
        match duties.held().map(|held| held.ending) {
            Some(Some(ending)) => report::outcome(ending),
            Some(None) => {
                let place = folder.path().display();
                console.say(format!("Stopped. To resume, run it again with --state {place}"));
                Err(system::Interrupted.into())
            }
            None => Ok(()),
        }
    }
}

//! `tabswarm helper`: the second aggregator of helper mode.

use std::{path::Path, pin::pin};

use anyhow::Result;
use futures::{FutureExt, StreamExt};
use protocol::{
    volunteer::{Input, Role, State},
    worker::Worker,
};
use serde_json::json;

use crate::{
    Shared,
    console::{Console, count},
    host::volunteer::{Host, News},
    link::Link,
    report::{self, Progress},
    state::{self, Folder, Invites},
    system,
};

const USUAL_FOLDER: &str = ".tabswarm-helper";

#[derive(clap::Args)]
pub struct Args {
    /// Any link to the node. Without one, the helper's key is printed
    url: Option<String>,
    /// Waits for the node even if it goes away when no run is under way
    #[arg(long, requires = "url")]
    stay: bool,
}

pub async fn run(args: Args, shared: &Shared) -> Result<()> {
    let console = shared.console();
    let link = args.url.as_deref().map(str::parse::<Link>).transpose()?;
    let folder = Folder::at(shared.state.as_deref().unwrap_or(Path::new(USUAL_FOLDER)))?;
    let _occupied = link.is_some().then(|| folder.occupy()).transpose()?;
    let owner =
        folder.update_owner(state::Role::Helper, |owner| owner.link = link.clone().or(owner.link.take()))?;
    let key = owner.identity().key();
    console.event(&json!({ "event": "helper", "key": key.to_string() }));
    let Some(link) = link else {
        // The key alone is on standard output, for `--set aggregate.helper=$(tabswarm helper)`.
        console.say(key);
        crate::console::note(
            "The organiser pins this key as `aggregate.helper`. Then run: tabswarm helper LINK",
        );
        return Ok(());
    };

    let invites = folder.invites()?;
    let mut interruption = pin!(system::interruption()?.fuse());
    let mut host = Host::start(link, owner.identity(), Role::Helper, Worker::new(system::secrets()?), None)?;
    admit(&host, &invites, console);
    let mut changes = pin!(folder.watch_invites(invites));
    let mut progress = Progress::new(console);
    loop {
        tokio::select! {
            news = host.next() => match news? {
                Some(News::Offer(study, _)) => report::describe(&study, console),
                Some(News::Status(status)) => {
                    progress.show(&status);
                    if status.state == State::Finished && status.unreachable && !args.stay {
                        return Ok(());
                    }
                }
                Some(News::Model(..) | News::Submission(_)) => {}
                None => return Ok(()),
            },
            Some(invites) = changes.next() => admit(&host, &invites, console),
            () = &mut interruption => host.tell(Input::Leave),
        }
    }
}

/// A helper that has ever issued an invite keeps to its own list, even when all on it are revoked.
fn admit(host: &Host, invites: &Invites, console: Console) {
    if !invites.entries.is_empty() {
        let keys: Vec<_> = invites.admissions().iter().map(|admission| admission.invite).collect();
        console.say(format!("Admitting volunteers only by this helper's {}.", count(keys.len(), "link")));
        host.tell(Input::Invites(keys));
    }
}

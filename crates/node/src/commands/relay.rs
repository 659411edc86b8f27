//! `tabswarm relay`: a libp2p circuit relay that takes shares off a node.

use anyhow::{Result, ensure};
use protocol::relays::Address;
use serde_json::json;

use crate::{
    Shared,
    console::count,
    http,
    site::{Hosting, Site},
    state::Role,
    system,
};

const USUAL_FOLDER: &str = ".tabswarm-relay";

#[derive(clap::Args)]
pub struct Args {
    /// Makes a new secret for its address, which shuts out everybody who has the old one
    #[arg(long)]
    new_secret: bool,
    #[command(flatten)]
    hosting: Hosting,
}

pub async fn run(args: Args, shared: &Shared) -> Result<()> {
    let (console, folder) = (shared.console(), shared.folder(USUAL_FOLDER)?);
    let _occupied = folder.occupy()?;
    let before = folder.update_owner(Role::Relay, |_| {})?;
    let (site, listener) =
        Site::open(shared, args.hosting, &folder, before.address.map(|it| it.port())).await?;
    ensure!(site.place.page.is_none(), "a relay has no page, so leave out --page-url");
    let fresh = hex::encode(&system::secrets()?.bytes()[..16]);
    let secret = before.token.clone().filter(|_| !args.new_secret).unwrap_or(fresh);
    folder.update_owner(Role::Relay, |owner| {
        (owner.address, owner.token) = (Some(site.address), Some(secret.clone()))
    })?;

    system::allow_many_sockets();
    let (identity, interruption) = (before.identity(), system::interruption()?);
    let address = Address { origin: site.place.origin.clone(), path: secret, id: net::relay_id(&identity) };
    console.event(&json!({ "event": "relay", "address": address.to_string() }));
    console.say(format!("Relaying at {}. Name it in a study:", site.address));
    console.say("");
    console.say("[relays]");
    console.say(format!("servers = [\"{address}\"]"));
    console.say("");
    console.say("Whoever has this address can use the relay, and a study goes only to those with a link.");
    if site.address.ip().is_loopback() && shared.public_url.is_none() {
        console.say(
            "Only this computer can reach it. Add --lan for this network, or --domain NAME for the internet.",
        );
    } else if !site.place.is_secure() {
        console.say(
            "This is plain HTTP, which a page that came over HTTPS may not use. For that, add --domain NAME.",
        );
    }

    let (acceptor, incoming) = net::acceptor();
    tokio::spawn(http::serve_socket(listener, site.tls, address.path, acceptor));
    let mut shown = 0;
    let relaying = net::run_relay(&identity, incoming, |net::Load { peers, bytes }| {
        console.event(&json!({ "event": "load", "peers": peers, "bytes": bytes }));
        if std::mem::replace(&mut shown, peers) != peers {
            console.say(format!(
                "{} connected, {:.1} MB so far.",
                count(peers, "volunteer"),
                bytes as f64 / 1e6
            ));
        }
    });
    tokio::select! {
        ended = relaying => Ok(ended?),
        () = interruption => Ok(()),
    }
}

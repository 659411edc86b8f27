//! `tabswarm invite`: makes, lists and revokes the links of a node or a helper, running or not.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use protocol::Invite;
use serde_json::json;

use crate::{
    Shared,
    console::{self, Console},
    link::{self, Link, Place},
    site,
    state::{Entry, Folder, Owner, Role, USUAL_FOLDER},
    system,
};

const NAME_LIMIT: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The site that the link is for, which is shown when it joins
    #[arg(long, value_name = "SITE", value_parser = site_name)]
    name: Option<String>,
    /// Admits only the first volunteer to join with the link
    #[arg(long)]
    once: bool,
    /// Revokes the link with this id or name, and disconnects whoever joined with it
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "once", "list"])]
    revoke: Option<String>,
    /// Lists the links
    #[arg(long, conflicts_with_all = ["name", "once"])]
    list: bool,
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let console = shared.console();
    let folder = Folder::at(shared.state.as_deref().unwrap_or(Path::new(USUAL_FOLDER)))?;
    let owner = match (folder.owner()?, shared.listen.filter(|address| address.port() != 0)) {
        (Some(owner), _) if owner.role == Role::Helper || owner.address.is_some() => owner,
        (_, Some(address)) => folder.update_owner(Role::Node, |owner| owner.address = Some(address))?,
        _ => bail!(
            "no node has used {}; start `tabswarm serve` first, name its folder with --state, or say where it \
             will listen with --listen",
            folder.path().display()
        ),
    };
    if let Some(which) = args.revoke {
        for entry in folder.publish_invites(|invites| invites.revoke(&which))? {
            console.event(&json!({ "event": "revoked", "id": entry.id(), "name": entry.name }));
            console.say(row(&entry, &owner));
        }
    } else if args.list {
        list(&folder, &owner, console)?;
    } else {
        ensure!(
            owner.role == Role::Node || !args.once,
            "a helper's link admits one volunteer at a time, and cannot be used up; leave out --once"
        );
        let link = new_link(&owner, shared)?;
        let entry = Entry::new(&link.invite, args.name, args.once);
        folder.publish_invites(|invites| {
            invites.entries.push(entry.clone());
            Ok(())
        })?;
        let (id, join_url) = (entry.id(), link.to_string());
        console.event(&json!({ "event": "invite", "id": id, "name": entry.name, "once": entry.once, "join_url": join_url }));
        console.say(join_url);
        console::note(format!(
            "This link is not stored, so copy it now. To revoke it: tabswarm invite --revoke {id} --state {}",
            folder.path().display()
        ));
    }
    Ok(())
}

fn new_link(owner: &Owner, shared: &Shared) -> Result<Link> {
    let (place, node) = match owner.address {
        Some(last) => {
            let given = shared.listen.filter(|address| address.port() != 0);
            let (address, known) = (given.unwrap_or(last), owner.place.clone());
            let origin = match (&shared.public_url, &known) {
                (Some(url), _) => url.clone(),
                // A certificate fits only the name that the node has chosen.
                (_, Some(known)) if known.is_secure() => known.origin.clone(),
                _ if shared.lan => site::lan_origin(address)?,
                (_, Some(known)) if given.is_none() => known.origin.clone(),
                _ => link::origin(address),
            };
            (Place::new(origin, known.and_then(|known| known.page))?, owner.identity().key())
        }
        None => {
            let link = owner
                .link
                .as_ref()
                .context("this helper knows no node yet; run `tabswarm helper LINK` first")?;
            (Place { origin: link.origin.clone(), page: link.page.clone() }, link.invite.node)
        }
    };
    Ok(place.link(Invite::generate(node, &mut system::secrets()?)))
}

fn list(folder: &Folder, owner: &Owner, console: Console) -> Result<()> {
    let entries = folder.invites()?.entries;
    if entries.is_empty() {
        console::note("There are no links yet.");
    }
    for entry in entries {
        console.event(&json!({
            "event": "invite",
            "id": entry.id(),
            "name": entry.name,
            "once": entry.once,
            "open": is_open(&entry, owner),
            "used": entry.claimed_by.is_some(),
            "revoked": entry.revoked,
        }));
        console.say(row(&entry, owner));
    }
    Ok(())
}

fn is_open(entry: &Entry, owner: &Owner) -> bool {
    owner.role == Role::Node && owner.link.as_ref().is_some_and(|link| link.invite.key() == entry.key)
}

fn row(entry: &Entry, owner: &Owner) -> String {
    let state = match entry {
        Entry { revoked: true, .. } => "revoked",
        Entry { claimed_by: Some(_), .. } => "used",
        Entry { once: true, .. } => "single use",
        _ => "valid",
    };
    let unnamed = if is_open(entry, owner) { "(the open link)" } else { "(no name)" };
    format!("{}  {state:<10}  {}", entry.id(), entry.name.as_deref().unwrap_or(unnamed))
}

fn site_name(text: &str) -> Result<String> {
    let name = text.trim();
    ensure!((1..=NAME_LIMIT).contains(&name.chars().count()), "a name has 1 to {NAME_LIMIT} characters");
    Ok(name.to_owned())
}

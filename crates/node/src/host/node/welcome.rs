//! Taking a folder and a port, and saying where the node is found.

use anyhow::Result;
use protocol::Invite;

use super::Host;
use crate::{
    Shared,
    console::{self, Console},
    link::Link,
    report::Event,
    site::{Hosting, Site},
    state::{Entry, Folder, Invites, Role},
    system,
};

impl Host {
    pub async fn open(folder: Folder, shared: &Shared, hosting: Hosting, invite_only: bool) -> Result<Self> {
        let _occupied = folder.occupy()?;
        let owner = folder.update_owner(Role::Node, |_| ())?;
        let store = folder.store()?;
        store.stop_waiting_runs(None)?;
        let before = owner.address.map(|address| address.port());
        let (site, listener) = Site::open(shared, hosting, &folder, before).await?;
        let address = site.address;
        if let Some(before) = before.filter(|&before| before != address.port()) {
            let now = address.port();
            console::note(format!(
                "warning: the port was {before} and is now {now}; change it in earlier links"
            ));
        }

        let (identity, mut secrets) = (owner.identity(), system::secrets()?);
        let token = owner.token.filter(|token| !token.is_empty());
        let token = token.unwrap_or_else(|| hex::encode::<[u8; 32]>(secrets.bytes()));
        let fresh = Invite::generate(identity.key(), &mut secrets);
        let earlier = owner.link.map(|link| link.invite);
        let open = folder.update_invites(|invites| Ok(open_invite(invites, earlier, fresh, invite_only)))?;
        let link = open.map(|invite| site.place.link(invite));
        folder.update_owner(Role::Node, |owner| {
            (owner.address, owner.link, owner.token) = (Some(address), link.clone(), Some(token.clone()));
            owner.place = Some(site.place.clone());
        })?;
        Ok(Self { identity, site, link, token, folder, store, listener, _occupied })
    }

    /// Tells programs where the node is. It gives the same in lines for a person, which follow the study's.
    pub(super) fn introduce(&self, console: Console) -> Result<Vec<String>> {
        let run = self.store.next_run()?.map(|run| self.store.named_run(Some(run))).transpose()?;
        let origin = &self.site.own_origin;
        let dashboard_url = format!("{origin}/dashboard.html#{}", self.token);
        console.event(&Event::Listening {
            join_url: self.link.as_ref().map(Link::to_string),
            dashboard_url: dashboard_url.clone(),
            api_url: format!("{origin}/api"),
            token: self.token.clone(),
            address: self.site.address,
            state: self.folder.path().display().to_string(),
            run: run.as_ref().map(|run| run.id),
            rounds_done: run.map(|run| run.rounds_done),
        });
        let mut lines = vec![match &self.link {
            Some(link) => format!("Join at {link}"),
            None => format!("Listening at {}. Make links with `tabswarm invite`.", self.site.address),
        }];
        lines.extend(self.site.advice(self.link.as_ref()));
        lines.push(format!("Your dashboard, for you alone: {dashboard_url}"));
        Ok(lines)
    }
}

/// Keeps the earlier open invite while it holds, or else adds the fresh one. Invite-only revokes it.
fn open_invite(
    invites: &mut Invites,
    earlier: Option<Invite>,
    fresh: Invite,
    invite_only: bool,
) -> Option<Invite> {
    match earlier.as_ref().and_then(|invite| invites.holding(invite.key())) {
        Some(entry) => {
            entry.revoked = invite_only;
            earlier.filter(|_| !invite_only)
        }
        None if invite_only => None,
        None => {
            invites.entries.push(Entry::new(&fresh, None, false));
            Some(fresh)
        }
    }
}

#[cfg(test)]
mod tests {
    use protocol::{PeerKey, Secrets};

    use super::*;

    #[test]
    fn an_open_link_lasts_until_it_is_revoked_and_never_returns() {
        let [first, second] =
            [1, 2].map(|seed| Invite::generate(PeerKey([1; 32]), &mut Secrets::seeded(seed)));
        let mut invites = Invites::default();
        let mut open = |earlier: Option<&Invite>, fresh: &Invite, invite_only| {
            let open =
                open_invite(&mut invites, earlier.cloned(), fresh.clone(), invite_only).map(|it| it.key());
            assert_eq!(
                invites.admissions().iter().map(|it| it.invite).collect::<Vec<_>>(),
                Vec::from_iter(open)
            );
            open
        };
        assert_eq!(open(None, &first, true), None);
        assert_eq!(open(None, &first, false), Some(first.key()));
        assert_eq!(open(Some(&first), &second, false), Some(first.key()));
        assert_eq!(open(Some(&first), &second, true), None);
        assert_eq!(open(Some(&first), &second, false), Some(second.key()));
    }
}

//! The invites that a node or a helper has issued. Only their public keys are kept here.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::{Stream, stream};
use protocol::{Invite, PeerKey, node::Admission};
use serde::{Deserialize, Serialize};

use super::{Folder, optional_text, read_record, text, write_record};

const FILE: &str = "invites.json";
/// How often a running node or helper looks for changes.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// Every invite that was ever issued from a folder.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Invites {
    #[serde(rename = "invites")]
    pub entries: Vec<Entry>,
}

/// One invite.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "text")]
    pub key: PeerKey,
    pub name: Option<String>,
    pub once: bool,
    #[serde(with = "optional_text")]
    pub claimed_by: Option<PeerKey>,
    pub revoked: bool,
}

impl Entry {
    pub fn new(invite: &Invite, name: Option<String>, once: bool) -> Self {
        Self { key: invite.key(), name, once, claimed_by: None, revoked: false }
    }

    /// What the organiser calls it by.
    pub fn id(&self) -> String {
        hex::encode(&self.key.0[..4])
    }
}

impl Invites {
    /// Those that still hold.
    pub fn admissions(&self) -> Vec<Admission> {
        let admission = |it: &Entry| Admission {
            invite: it.key,
            name: it.name.clone(),
            once: it.once,
            claimed_by: it.claimed_by,
        };
        self.entries.iter().filter(|entry| !entry.revoked).map(admission).collect()
    }

    /// The invite with this key, if it still holds.
    pub fn holding(&mut self, key: PeerKey) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.key == key && !entry.revoked)
    }

    /// Revokes the invite with this id, or every one with this name.
    pub fn revoke(&mut self, which: &str) -> Result<Vec<Entry>> {
        let mut revoked = Vec::new();
        for entry in
            self.entries.iter_mut().filter(|it| it.id() == which || it.name.as_deref() == Some(which))
        {
            entry.revoked = true;
            revoked.push(entry.clone());
        }
        if revoked.is_empty() {
            bail!("no link has the id or the name `{which}`; `tabswarm invite --list` shows them");
        }
        Ok(revoked)
    }
}

impl Folder {
    pub fn invites(&self) -> Result<Invites> {
        Ok(read_record(&self.0.join(FILE))?.unwrap_or_default())
    }

    /// Changes the invites under a lock, since `tabswarm invite` and a running node both write them.
    pub fn update_invites<T>(&self, change: impl FnOnce(&mut Invites) -> Result<T>) -> Result<T> {
        let _lock = self.lock_for_editing()?;
        let mut invites = self.invites()?;
        let result = change(&mut invites)?;
        write_record(&self.0.join(FILE), &invites)?;
        Ok(result)
    }

    /// Changes the invites, and gives a running node or helper the time to see it. A script may use a new link,
    /// or count on a revoked one being dead, at once.
    pub fn publish_invites<T>(&self, change: impl FnOnce(&mut Invites) -> Result<T>) -> Result<T> {
        self.update_invites(change).inspect(|_| std::thread::sleep(3 * LOOK_INTERVAL))
    }

    /// The invites, each time that they differ from those before. While the file is missing or cannot be
    /// read, the last ones stand.
    pub fn watch_invites(&self, known: Invites) -> impl Stream<Item = Invites> + use<> {
        stream::unfold((self.0.join(FILE), known), async |(path, known)| {
            let mut warned = false;
            loop {
                tokio::time::sleep(LOOK_INTERVAL).await;
                match read_record::<Invites>(&path) {
                    Ok(Some(invites)) if invites != known => return Some((invites.clone(), (path, invites))),
                    Err(error) if !std::mem::replace(&mut warned, true) => tracing::warn!("{error:#}"),
                    _ => {}
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use protocol::Secrets;

    use super::*;
    use crate::state::tests::new_folder;

    fn add(folder: &Folder, seed: u64, name: &str) -> Entry {
        let invite = Invite::generate(PeerKey([1; 32]), &mut Secrets::seeded(seed));
        let entry = Entry::new(&invite, Some(name.to_owned()), false);
        let push = |invites: &mut Invites| {
            invites.entries.push(entry.clone());
            Ok(())
        };
        folder.update_invites(push).unwrap();
        entry
    }

    #[test]
    fn a_revoked_invite_admits_nobody() {
        let (_root, folder) = new_folder();
        let [first, _, third] = [(1, "North"), (2, "South"), (3, "West")].map(|it| add(&folder, it.0, it.1));
        folder.update_invites(|invites| invites.revoke(&first.id())).unwrap();
        folder.update_invites(|invites| invites.revoke("South")).unwrap();
        assert!(folder.update_invites(|invites| invites.revoke("East")).is_err());
        let keys: Vec<_> = folder.invites().unwrap().admissions().iter().map(|it| it.invite).collect();
        assert_eq!(keys, [third.key]);
    }

    #[test]
    fn writers_at_the_same_time_lose_nothing() {
        let (_root, folder) = new_folder();
        let folder = &folder;
        std::thread::scope(|scope| {
            (0..8).for_each(|seed| drop(scope.spawn(move || add(folder, seed, "Site"))))
        });
        assert_eq!(folder.invites().unwrap().entries.len(), 8);
    }
}

//! What outlives a process. `docs/commands.md` describes the files.

mod home;
mod invites;
mod store;

use std::{
    fs::File,
    net::SocketAddr,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use protocol::{Identity, stored::StoredError};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    home::Home,
    invites::{Entry, Invites},
    store::{Line, NewRun, Orders, Origin, RESULTS_LIMIT, Run, Status, Store},
};
use crate::{
    files::{self, Readers},
    link::{Link, Place},
    system,
};

/// The state folder of a node, unless `--state` names another.
pub const USUAL_FOLDER: &str = ".tabswarm";
/// The version of the JSON files.
const VERSION: u8 = 1;

/// The state folder of a node, a helper or a relay.
#[derive(Clone)]
pub struct Folder(PathBuf);

/// Whose folder it is.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Node,
    Helper,
    Relay,
}

/// The secrets of a folder's owner, and where it was last found.
#[derive(Serialize, Deserialize)]
pub struct Owner {
    pub role: Role,
    #[serde(with = "hex")]
    seed: [u8; 32],
    /// Where a node last listened.
    pub address: Option<SocketAddr>,
    /// What a node's links last named.
    pub place: Option<Place>,
    /// A node's open link, or the link that a helper last joined by.
    #[serde(with = "optional_text")]
    pub link: Option<Link>,
    /// What a node's API asks for. A node that finds none makes one. A relay's is the secret in its address.
    #[serde(default)]
    pub token: Option<String>,
}

impl Owner {
    pub fn identity(&self) -> Identity {
        Identity::from_seed(self.seed)
    }
}

impl Folder {
    /// Names a folder, which need not exist.
    pub fn at(path: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(path).with_context(|| format!("cannot find {}", path.display()))?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Keeps any second node or helper out, for as long as the file is held.
    pub fn occupy(&self) -> Result<File> {
        files::make_folder(&self.0)?;
        // A command that asks whether a node is up holds the lock for a moment.
        for _ in 0..20 {
            if let Some(lock) = self.try_occupy()? {
                return Ok(lock);
            }
            thread::sleep(Duration::from_millis(25));
        }
        bail!(
            "another tabswarm is using {}; stop it, or choose another folder with --state",
            self.0.display()
        )
    }

    /// The same, unless a node is up.
    pub fn try_occupy(&self) -> Result<Option<File>> {
        files::try_lock(&self.0.join("running.lock"))
    }

    /// The owner, if the folder has been used.
    pub fn owner(&self) -> Result<Option<Owner>> {
        read_record(&self.0.join("owner.json"))
    }

    /// Changes the owner's record. A new folder gets a new key.
    pub fn update_owner(&self, role: Role, change: impl FnOnce(&mut Owner)) -> Result<Owner> {
        let _lock = self.lock_for_editing()?;
        let mut owner = match self.owner()? {
            Some(owner) => owner,
            None => {
                let seed = system::secrets()?.bytes();
                Owner { role, seed, address: None, place: None, link: None, token: None }
            }
        };
        ensure!(
            owner.role == role,
            "nodes, helpers and relays cannot share {}; choose another folder with --state",
            self.0.display()
        );
        change(&mut owner);
        write_record(&self.0.join("owner.json"), &owner)?;
        Ok(owner)
    }

    fn lock_for_editing(&self) -> Result<File> {
        files::make_folder(&self.0)?;
        files::lock(&self.0.join("editing.lock"))
    }
}

/// This user's own folder for tabswarm.
pub fn user_folder() -> Option<PathBuf> {
    dirs::data_local_dir().map(|data| data.join("tabswarm"))
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u8,
    #[serde(flatten)]
    record: T,
}

fn read_record<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = files::read_if_present(path)? else { return Ok(None) };
    let read = || match serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes) {
        Ok(Versioned { version: VERSION, record }) => T::deserialize(record).or(Err(StoredError::Damaged)),
        Ok(Versioned { version, .. }) if version > VERSION => Err(StoredError::Newer(version)),
        _ => Err(StoredError::Damaged),
    };
    read().map(Some).or_else(|why| unusable(path, why))
}

fn write_record(path: &Path, record: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(&Versioned { version: VERSION, record })? + "\n";
    files::write_durably(path, text.as_bytes(), Readers::Owner)
}

fn unusable<T>(path: &Path, why: StoredError) -> Result<T> {
    let remedy = if why == StoredError::Damaged { "restore it" } else { "upgrade tabswarm" };
    bail!("cannot use {}: {why}; {remedy}, or choose another folder with --state", path.display())
}

/// Stores a value as it is displayed.
mod text {
    use std::{fmt::Display, str::FromStr};

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(value: &impl Display, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(value)
    }

    pub fn deserialize<'a, D: Deserializer<'a>, T: FromStr<Err: Display>>(from: D) -> Result<T, D::Error> {
        String::deserialize(from)?.parse().map_err(Error::custom)
    }
}

mod optional_text {
    use std::{fmt::Display, str::FromStr};

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub fn serialize<S: Serializer>(value: &Option<impl Display>, out: S) -> Result<S::Ok, S::Error> {
        value.as_ref().map(ToString::to_string).serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>, T: FromStr<Err: Display>>(
        from: D,
    ) -> Result<Option<T>, D::Error> {
        Option::<String>::deserialize(from)?.map(|text| text.parse().map_err(Error::custom)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    pub fn new_folder() -> (tempfile::TempDir, Folder) {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::at(&root.path().join("state")).unwrap();
        (root, folder)
    }

    #[test]
    fn the_key_is_made_once_and_kept_from_others() {
        let (_root, folder) = new_folder();
        let key = || folder.update_owner(Role::Node, |_| ()).unwrap().identity().key();
        assert_eq!(key(), key());
        assert!(folder.update_owner(Role::Helper, |_| ()).is_err());
        #[cfg(unix)]
        {
            use std::os::unix::fs::PermissionsExt;
            assert_eq!(
                fs::metadata(folder.0.join("owner.json")).unwrap().permissions().mode() & 0o777,
                0o600
            );
        }
    }

    #[test]
    fn one_process_occupies_a_folder_at_a_time() {
        let (_root, folder) = new_folder();
        let first = folder.occupy().unwrap();
        assert!(folder.occupy().unwrap_err().to_string().contains("another tabswarm"));
        drop(first);
        folder.occupy().unwrap();
    }

    #[test]
    fn a_newer_or_damaged_record_is_refused_and_left_alone() {
        let (_root, folder) = new_folder();
        folder.occupy().unwrap();
        for (text, word) in
            [(r#"{"version":2}"#, "later release"), (r#"{"version":1}"#, "damaged"), ("", "damaged")]
        {
            fs::write(folder.0.join("owner.json"), text).unwrap();
            let error = folder.update_owner(Role::Node, |_| ()).err().unwrap();
            assert!(error.to_string().contains(word), "{error}");
            assert_eq!(fs::read_to_string(folder.0.join("owner.json")).unwrap(), text);
        }
    }
}

//! Keeps a page's files of one release together, whatever a cache has kept.
//!
//! An entry file has the same address in every release. It names the others in a folder whose name is a hash of
//! them all, so a file at such an address never changes.

use std::{io, sync::LazyLock};

use sha1::{Digest, Sha1};

use crate::http::{ASSETS, unpack};

/// In these, every `"./` leads into the release's folder.
const ENTRIES: [&str; 2] = ["/index.html", "/tabswarm.js"];
/// The entry files name these outside the folder. The script has to run even for a page whose folder is gone.
pub const OUTSIDE: [&str; 3] = ["/start.js", "/favicon.svg", "/tabswarm.d.ts"];

/// The name of this release's folder. It tells releases apart, and proves nothing.
pub static FOLDER: LazyLock<String> = LazyLock::new(|| {
    let hash = ASSETS.iter().fold(Sha1::new(), |hash, asset| hash.chain_update(asset.1));
    hex::encode(&hash.finalize()[..6])
});

/// The content of the entry file at this route, if it is one.
pub fn entry(route: &str) -> Option<io::Result<String>> {
    let asset = ASSETS.iter().find(|asset| asset.0 == route && ENTRIES.contains(&route))?;
    let folder = format!("\"./{}/", *FOLDER);
    Some(unpack(asset.1).map(|text| String::from_utf8_lossy(&text).replace("\"./", &folder)))
}

/// The route of the asset that this path names in the release's folder.
pub fn inside(path: &str) -> Option<&str> {
    path.strip_prefix('/')?.strip_prefix(FOLDER.as_str())
}

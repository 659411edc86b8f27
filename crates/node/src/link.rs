//! Join links, and the addresses in them.

use std::{
    fmt,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    str::FromStr,
};

use anyhow::{Context, Error, Result, ensure};
use protocol::Invite;
use serde::{Deserialize, Serialize};

/// A link to join by, as in `http://127.0.0.1:8080/#…`.
#[derive(Clone)]
pub struct Link {
    /// The node's.
    pub origin: String,
    /// The page that the link opens, if that is not the node's own.
    pub page: Option<String>,
    pub invite: Invite,
}

/// What all of a node's links have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub origin: String,
    pub page: Option<String>,
}

impl Place {
    pub fn new(origin: String, page: Option<String>) -> Result<Self> {
        let place = Self { origin, page };
        ensure!(
            place.is_secure() || !place.page.as_ref().is_some_and(|page| page.starts_with("https:")),
            "a page on https cannot reach a node on plain HTTP; add --domain, --cert or --public-url"
        );
        Ok(place)
    }

    pub fn is_secure(&self) -> bool {
        self.origin.starts_with("https:")
    }

    pub fn link(&self, invite: Invite) -> Link {
        Link { origin: self.origin.clone(), page: self.page.clone(), invite }
    }
}

impl Link {
    /// The link to a node that listens at `address`.
    pub fn new(address: SocketAddr, invite: Invite) -> Self {
        Self { origin: origin(address), page: None, invite }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.page {
            Some(page) => write!(out, "{page}?node={}#{}", self.origin, self.invite),
            None => write!(out, "{}/#{}", self.origin, self.invite),
        }
    }
}

impl FromStr for Link {
    type Err = Error;

    /// Errors do not quote the link, which holds a secret.
    fn from_str(text: &str) -> Result<Self> {
        let (page, fragment) = text.trim().split_once('#').unwrap_or((text, ""));
        let (scheme, rest) = page
            .split_once("://")
            .context("that is no join link; one starts with http:// and has a # in it")?;
        let authority = rest.split(['/', '?']).next().unwrap_or(rest);
        let invite = fragment.parse().map_err(Error::msg)?;
        let (page, query) = page.split_once('?').unwrap_or((page, ""));
        Ok(match query.split('&').find_map(|pair| pair.strip_prefix("node=")) {
            Some(node) => {
                // Some mail programs escape these.
                let origin = node.to_ascii_lowercase().replace("%3a", ":").replace("%2f", "/");
                Self { origin, page: Some(page.to_owned()), invite }
            }
            None => Self { origin: format!("{scheme}://{authority}"), page: None, invite },
        })
    }
}

/// Where a browser on this machine finds a node that listens at `address`.
pub fn origin(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}

/// Reads the address of a node.
pub fn origin_url(text: &str) -> Result<String> {
    net::plain_origin(text)
        .ok()
        .context("give a scheme and a host with no path, as in https://study.example.org")
}

/// Reads the value of `--page-url`.
pub fn page_url(text: &str) -> Result<String> {
    let path_at = text.match_indices('/').nth(2).map_or(text.len(), |(at, _)| at);
    let (origin, path) = text.split_at(path_at);
    let plain = path.chars().all(|letter| letter.is_ascii_graphic() && !"?#".contains(letter));
    let origin = net::plain_origin(origin).ok().filter(|_| plain);
    let origin =
        origin.context("give an address with no ? or #, as in https://pages.example.org/tabswarm/")?;
    // Without its slash, a folder's page would look for its files beside the folder.
    let slash = if path.ends_with('/') || path.ends_with(".html") { "" } else { "/" };
    Ok(format!("{origin}{path}{slash}"))
}

/// Reads the value of `--listen`.
pub fn listen_address(text: &str) -> Result<SocketAddr> {
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.context("give an address and a port, as in 127.0.0.1:8080")
}

#[cfg(test)]
mod tests {
    use protocol::{PeerKey, Secrets};

    use super::*;

    #[test]
    fn a_link_reads_back() {
        let invite = Invite::generate(PeerKey([7; 32]), &mut Secrets::seeded(1));
        let link = Link::new("0.0.0.0:81".parse().unwrap(), invite.clone());
        for text in [link.to_string(), format!(" http://127.0.0.1:81/index.html?a=b#{invite}\n")] {
            let read: Link = text.parse().unwrap();
            assert!(read.origin == "http://127.0.0.1:81" && read.invite == invite, "{text}");
        }
    }

    #[test]
    fn a_link_to_a_page_elsewhere_names_the_node() {
        let invite = Invite::generate(PeerKey([7; 32]), &mut Secrets::seeded(1));
        let page = page_url("https://Pages.example:443/Swarm").ok();
        assert!(Place::new("http://node.example".to_owned(), page.clone()).is_err());
        let place = Place::new(origin_url("https://node.example:8443/").unwrap(), page).unwrap();
        let text = place.link(invite.clone()).to_string();
        assert_eq!(text, format!("https://pages.example/Swarm/?node=https://node.example:8443#{invite}"));
        for given in [text.clone(), text.replace("=https://", "=https%3A%2F%2F")] {
            assert_eq!(given.parse::<Link>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_cut_link_is_refused_without_being_quoted() {
        for text in ["", "localhost#secret", "http://localhost/", "http://localhost/#secret"] {
            assert!(!text.parse::<Link>().err().unwrap().to_string().contains("secret"));
        }
    }
}

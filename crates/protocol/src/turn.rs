//! The TURN servers that a study names, and the login that its tabs get for them.

use std::{fmt, net::Ipv6Addr, num::NonZero};

use serde::{Deserialize, Serialize};

use crate::study::Problem;

/// A tab asks every server for an address on every link.
const SERVER_LIMIT: usize = 4;
/// The longest name in the DNS.
const HOST_LIMIT: usize = 253;

/// `[turn]`: servers that carry a link between two tabs that cannot reach each other.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Keys {
    /// Their addresses, as in `turn:example.org:3478`.
    pub servers: Vec<String>,
}

/// What the servers take as proof that the node sent a tab. It expires.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Login {
    pub username: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Login({:?})", self.username)
    }
}

/// All that a tab needs to use TURN.
#[derive(Debug, PartialEq)]
pub struct Access {
    /// From the study that the volunteer agreed to, so the node cannot add one.
    pub servers: Vec<String>,
    /// From the node.
    pub login: Login,
}

impl Keys {
    pub(crate) fn check(&self, has_mesh: bool) -> Result<(), Problem> {
        const KEY: &str = "turn.servers";
        if self.servers.len() > SERVER_LIMIT {
            return Err(Problem::new(KEY, format!("has more than {SERVER_LIMIT} servers")));
        }
        if !self.servers.is_empty() && !has_mesh {
            return Err(Problem::new(KEY, "has no use here, as no network has the driver `mesh`"));
        }
        let Some(item) = self.servers.iter().position(|server| host(server).is_none()) else { return Ok(()) };
        let what = "must hold addresses like turn:example.org:3478 or turns:example.org:443?transport=tcp";
        Err(Problem::in_item(KEY, item, what.to_owned()))
    }

    /// The servers' hosts, each once.
    pub(crate) fn hosts(&self) -> Vec<&str> {
        let mut hosts: Vec<_> = self.servers.iter().filter_map(|server| host(server)).collect();
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }
}

/// The host in a TURN address (RFC 7065). A browser makes no link at all if it is given a bad one.
fn host(server: &str) -> Option<&str> {
    let rest = server.strip_prefix("turn:").or(server.strip_prefix("turns:"))?;
    let udp = rest.strip_suffix("?transport=udp").filter(|_| server.starts_with("turn:"));
    let place = udp.or(rest.strip_suffix("?transport=tcp")).unwrap_or(rest);
    let host = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
        Some((host, port)) if !port.starts_with('+') => port.parse::<NonZero<u16>>().ok().map(|_| host)?,
        _ => place,
    };
    let good = match host.strip_prefix('[') {
        Some(inner) => inner.strip_suffix(']')?.parse::<Ipv6Addr>().is_ok(),
        None => is_host_name(host),
    };
    good.then_some(host)
}

pub(crate) fn is_host_name(host: &str) -> bool {
    let in_name = |letter: char| letter.is_ascii_alphanumeric() || "-.".contains(letter);
    (1..=HOST_LIMIT).contains(&host.len()) && host.chars().all(in_name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Study;

    fn study(more: &str) -> Result<Study, String> {
        let text = format!("name = 'a'\ndata = {{ kind = 'tensors', shapes = [[2]] }}\n{more}");
        Study::parse(&text).map_err(|error| error.to_string())
    }

    #[test]
    fn only_turn_addresses_are_taken() {
        assert_eq!(host("turn:example.org"), Some("example.org"));
        assert_eq!(host("turns:example.org:443?transport=tcp"), Some("example.org"));
        assert_eq!(host("turn:[2001:db8::1]:3478?transport=udp"), Some("[2001:db8::1]"));
        let bad = "turn: stun:a turn://a turn:me@a turn:a:0 turn:a:+1 turn:a:65536 turn:::1 turn:[a] \
                   turn:a?transport=sctp turns:a?transport=udp";
        bad.split(' ').for_each(|server| assert_eq!(host(server), None, "{server}"));
        let error = study("turn.servers = ['example.org']").unwrap_err();
        assert!(error.starts_with("line 3: `turn.servers` must hold addresses like"), "{error}");
    }

    #[test]
    fn the_terms_name_each_server_so_another_needs_consent_again() {
        let named = study("turn.servers = ['turn:a.example', 'turns:a.example', 'turn:b.example']").unwrap();
        assert!(named.terms().iter().any(|term| term.text.contains("through a.example or b.example,")));
        assert!(!named.has_terms_of(&study("turn.servers = ['turn:a.example']").unwrap()));
        assert!(!study("").unwrap().terms().iter().any(|term| term.text.contains("TURN")));
    }

    #[test]
    fn a_study_without_direct_links_takes_no_server() {
        let error = study("turn.servers = ['turn:a']\nnetwork = [{ name = 'n', driver = 'relay' }]");
        assert!(error.unwrap_err().contains("no network has the driver `mesh`"));
    }
}

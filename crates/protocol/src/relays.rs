//! The relays that a study names, and what a volunteer asks of its host about them.

use std::{
    fmt,
    net::{Ipv4Addr, Ipv6Addr},
    num::NonZero,
    str::FromStr,
};

use serde::Deserialize;

use crate::{Message, PeerKey, study::Problem, turn::is_host_name};

/// A volunteer keeps a socket to each.
const SERVER_LIMIT: usize = 8;
const PATH_LIMIT: usize = 128;
/// How a peer id starts that holds an Ed25519 key, and its length.
const ID_START: &str = "12D3KooW";
const ID_LENGTH: usize = 52;
const EXAMPLE: &str = "/dns/relay.example.org/tcp/443/tls/ws/p2p/12D3KooW…";

/// `[relays]`: libp2p circuit relays that carry shares in the node's place.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Keys {
    /// Their multiaddresses.
    pub servers: Vec<String>,
}

/// Where a relay listens for WebSockets, and its key.
#[derive(Clone, PartialEq)]
pub struct Address {
    /// The page that its socket would belong to, as in `https://relay.example.org:443`.
    pub origin: String,
    /// The socket's path, without its slash. It may be a secret, or empty.
    pub path: String,
    /// Its libp2p peer id.
    pub id: String,
}

/// What a volunteer's host is to do about relays.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "most are messages")]
pub enum Order {
    /// Ends every circuit, and keeps a place at each of these relays.
    Use(Vec<Address>),
    /// The peers to keep circuits with, in place of those named before. Nobody else may open one.
    Reach(Vec<PeerKey>),
    /// Sends over the circuit to this peer. Without one the message is lost.
    Send(PeerKey, Message),
    /// Ends the circuit to this peer, to be made anew.
    Renew(PeerKey),
}

impl Keys {
    pub(crate) fn check(&self, has_helper: bool) -> Result<(), Problem> {
        const KEY: &str = "relays.servers";
        if self.servers.len() > SERVER_LIMIT {
            return Err(Problem::new(KEY, format!("has more than {SERVER_LIMIT} relays")));
        }
        if !self.servers.is_empty() && has_helper {
            return Err(Problem::new(KEY, "has no use here, as every share goes to the helper"));
        }
        let mut ids = Vec::new();
        for (item, server) in self.servers.iter().enumerate() {
            let problem = |what| Problem::in_item(KEY, item, what);
            let Address { id, .. } =
                server.parse().map_err(|_| problem(format!("must hold addresses like {EXAMPLE}")))?;
            if ids.contains(&id) {
                return Err(problem("names one relay twice".to_owned()));
            }
            ids.push(id);
        }
        Ok(())
    }

    /// The relays of a study that has been checked.
    pub fn addresses(&self) -> Vec<Address> {
        self.servers.iter().filter_map(|server| server.parse().ok()).collect()
    }

    /// The relays' hosts, each once.
    pub(crate) fn hosts(&self) -> Vec<String> {
        let mut hosts: Vec<_> = self.addresses().iter().map(|it| it.place().1.to_owned()).collect();
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }
}

impl Address {
    /// Whether it speaks TLS, its host and its port.
    fn place(&self) -> (bool, &str, &str) {
        let (scheme, authority) = self.origin.split_once("://").unwrap_or_default();
        let secure = scheme == "https";
        let named = authority.rsplit_once(':').filter(|_| !authority.ends_with(']'));
        let (host, port) = named.unwrap_or((authority, if secure { "443" } else { "80" }));
        (secure, host, port)
    }

    fn read(text: &str) -> Option<Self> {
        let parts: Vec<_> = text.split('/').collect();
        let ["", kind, host, "tcp", port, ref middle @ .., "p2p", id] = parts[..] else { return None };
        let host = match kind {
            "ip4" => host.parse::<Ipv4Addr>().ok()?.to_string(),
            "ip6" => format!("[{}]", host.parse::<Ipv6Addr>().ok()?),
            "dns" | "dns4" | "dns6" if is_host_name(host) => host.to_owned(),
            _ => return None,
        };
        let (socket, path) = match middle {
            [socket @ .., "http-path", path] if (1..=PATH_LIMIT).contains(&path.len()) => (socket, *path),
            socket => (socket, ""),
        };
        let scheme = match socket {
            ["ws"] => "http",
            ["wss"] | ["tls", "ws"] => "https",
            _ => return None,
        };
        let port = port.parse::<NonZero<u16>>().ok()?;
        let in_base58 = |letter: char| letter.is_ascii_alphanumeric() && !"0OIl".contains(letter);
        let good = id.len() == ID_LENGTH
            && id.starts_with(ID_START)
            && id.chars().all(in_base58)
            && path.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        good.then(|| Self { origin: format!("{scheme}://{host}:{port}"), path: path.into(), id: id.into() })
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::read(text).ok_or_else(|| format!("give an address like {EXAMPLE}"))
    }
}

/// As a study names it.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (secure, host, port) = self.place();
        let (kind, host) = match host.strip_prefix('[') {
            Some(rest) => ("ip6", rest.trim_end_matches(']')),
            None if host.parse::<Ipv4Addr>().is_ok() => ("ip4", host),
            None => ("dns", host),
        };
        let tls = if secure { "/tls" } else { "" };
        let path = if self.path.is_empty() { "" } else { "/http-path/" };
        write!(out, "/{kind}/{host}/tcp/{port}{tls}/ws{path}{}/p2p/{}", self.path, self.id)
    }
}

/// Without the path.
impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Address({:?})", self.origin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Study;

    fn address(place: &str, last: char) -> String {
        format!("{place}/p2p/{ID_START}{}{last}", "a".repeat(43))
    }

    fn study(servers: &[String], more: &str) -> Result<Study, String> {
        let data = "data = { kind = 'tensors', shapes = [[2]] }";
        Study::parse(&format!("name = 'a'\n{data}\nrelays.servers = {servers:?}\n{more}"))
            .map_err(|it| it.to_string())
    }

    #[test]
    fn only_addresses_of_websockets_with_a_key_are_taken() {
        for (place, origin) in [
            ("/dns/a.example/tcp/443/tls/ws/http-path/x_1", "https://a.example:443"),
            ("/ip4/192.0.2.1/tcp/80/ws", "http://192.0.2.1:80"),
            ("/ip6/2001:db8::1/tcp/9/ws", "http://[2001:db8::1]:9"),
        ] {
            let read: Address = address(place, '1').parse().unwrap();
            assert_eq!((&read.origin[..], read.to_string()), (origin, address(place, '1')));
        }
        let bad = "/dns/a/tcp/1 /dns/a/udp/1/ws /dns/a;b/tcp/1/ws /dns//tcp/1/ws /ip4/a/tcp/1/ws /dns/a/tcp/0/ws \
                   /dns/a/tcp/1/ws/http-path/a?b /dns/a/tcp/1/ws/p2p-circuit";
        bad.split(' ').for_each(|place| assert_eq!(Address::read(&address(place, '1')), None, "{place}"));
        let error = study(&[address("/dns/a/tcp/1/ws", '0')], "").unwrap_err();
        assert!(error.starts_with("line 3: `relays.servers` must hold addresses like"), "{error}");
    }

    #[test]
    fn the_terms_name_each_relay_so_another_needs_consent_again() {
        let servers = [
            address("/dns/a.example/tcp/1/wss/http-path/secret", '1'),
            address("/dns/b.example/tcp/1/ws", '2'),
        ];
        let named = study(&servers, "").unwrap();
        assert!(named.terms().iter().any(|term| term.text.contains("through a.example or b.example,")));
        assert!(!named.terms().iter().any(|term| term.text.contains("secret")));
        assert!(!named.has_terms_of(&study(&servers[..1], "").unwrap()));
    }

    #[test]
    fn a_relay_that_is_of_no_use_is_refused() {
        let one = address("/dns/a/tcp/1/ws", '1');
        assert!(study(&[one.clone(), one.clone()], "").unwrap_err().contains("names one relay twice"));
        let helper = format!("aggregate.helper = '{}'", crate::Identity::from_seed([1; 32]).key());
        assert!(study(&[one], &helper).unwrap_err().contains("every share goes to the helper"));
    }
}

//! Where a node listens, from the origin of its page.

use std::net::IpAddr;

use libp2p::{Multiaddr, multiaddr::Protocol};

use crate::Error;

/// The path that the node upgrades to a WebSocket.
const PATH: &str = "/p2p";

/// Parsed by hand, because a URL parser's Unicode tables would add much to what a tab downloads.
#[derive(Clone)]
pub struct Origin {
    pub secure: bool,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
    /// Of the WebSocket.
    path: String,
}

impl Origin {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let read = || {
            let (scheme, authority) = text.trim_end_matches('/').split_once("://")?;
            let (secure, usual_port) = match scheme {
                "http" => (false, 80),
                "https" => (true, 443),
                _ => return None,
            };
            let (host, port) = match authority.rsplit_once(':') {
                Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()?),
                _ => (authority, usual_port),
            };
            let in_name = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
            let host = match host.strip_prefix('[') {
                Some(rest) => rest.strip_suffix(']')?.parse::<std::net::Ipv6Addr>().ok()?.to_string(),
                None if !host.is_empty() && host.chars().all(in_name) => host.to_owned(),
                None => return None,
            };
            Some(Self { secure, host, port, path: PATH.into() })
        };
        read().ok_or_else(|| Error::Origin(text.to_owned()))
    }

    /// The same, with its socket at another path than a node's.
    pub fn at(self, path: &str) -> Self {
        Self { path: format!("/{path}"), ..self }
    }

    pub fn socket_url(&self) -> String {
        format!("{}://{}{}", if self.secure { "wss" } else { "ws" }, self.authority(), self.path)
    }

    /// The node answers STUN at the same port, on UDP. On loopback it could tell a tab no useful address.
    #[cfg(any(test, target_arch = "wasm32"))]
    pub fn stun_url(&self) -> Option<String> {
        let local = self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        (!local).then(|| format!("stun:{}", self.authority()))
    }

    fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    pub fn multiaddr(&self) -> Multiaddr {
        let host = self.host.parse::<IpAddr>().map_or(Protocol::Dns(self.host.as_str().into()), Into::into);
        let socket = if self.secure { Protocol::Wss(PATH.into()) } else { Protocol::Ws(PATH.into()) };
        [host, Protocol::Tcp(self.port), socket].into_iter().collect()
    }
}

/// An origin as a browser writes it: in lower case, and without the usual port.
#[cfg(not(target_arch = "wasm32"))]
pub fn plain_origin(text: &str) -> Result<String, Error> {
    let Origin { secure, host, port, .. } = Origin::parse(&text.to_ascii_lowercase())?;
    let (scheme, usual_port) = if secure { ("https", 443) } else { ("http", 80) };
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    Ok(if port == usual_port { format!("{scheme}://{host}") } else { format!("{scheme}://{host}:{port}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origins_become_socket_urls() {
        for (origin, url) in [
            ("http://127.0.0.1:8080", "ws://127.0.0.1:8080/p2p"),
            ("http://lab-3.example/", "ws://lab-3.example:80/p2p"),
            ("https://study.example", "wss://study.example:443/p2p"),
            ("http://[::1]:9", "ws://[::1]:9/p2p"),
            ("https://[2001:db8::7]", "wss://[2001:db8::7]:443/p2p"),
        ] {
            assert_eq!(Origin::parse(origin).unwrap().socket_url(), url);
        }
    }

    #[test]
    fn stun_goes_to_the_node_unless_that_is_on_loopback() {
        let url = |origin| Origin::parse(origin).unwrap().stun_url();
        assert_eq!(url("https://study.example").unwrap(), "stun:study.example:443");
        assert_eq!(url("http://[2001:db8::7]:9").unwrap(), "stun:[2001:db8::7]:9");
        assert_eq!(["http://localhost", "http://127.0.0.1:9", "http://[::1]"].map(url), [None, None, None]);
    }

    #[test]
    fn anything_else_is_refused() {
        for text in
            ["", "host:80", "ftp://host", "http://", "http://a:b", "http://a@b", "http://a/b", "http://::1"]
        {
            assert!(Origin::parse(text).is_err(), "{text}");
        }
    }
}

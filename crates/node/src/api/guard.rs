//! Who may use the API.

use std::net::{IpAddr, SocketAddr};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, Uri, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use subtle::ConstantTimeEq;

use super::{Answer, Given, Problem};
use crate::link::Link;

/// How the node is reached.
pub struct Door {
    pub token: String,
    pub address: SocketAddr,
    /// What links name. A proxy may pass it on as the `Host`, or put the node's address there.
    pub origin: String,
    /// The open link, unless the node admits by invite only.
    pub link: Option<Link>,
}

pub async fn check(State(api): Given, request: Request, next: Next) -> Answer<Response> {
    api.door.admits(request.headers())?;
    Ok(next.run(request).await)
}

impl Door {
    /// The token is what protects the node: no browser sends it by itself. The rest stops a foreign page that
    /// has come by it.
    fn admits(&self, headers: &HeaderMap) -> Answer<()> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let given = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let token = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|it| it.1.trim());
        if !token.is_some_and(|token| token.as_bytes().ct_eq(self.token.as_bytes()).into()) {
            let why =
                "this needs the organiser's token, as `Authorization: Bearer TOKEN`; an invite is not it";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, why));
        }
        let host = text(header::HOST).unwrap_or_default();
        let is_own = |origin: &str| {
            origin == self.origin
                || origin.split_once("://").is_some_and(|it| it.1.eq_ignore_ascii_case(host))
        };
        if !text(header::ORIGIN).is_none_or(is_own) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "a page on another origin may not use the API"));
        }
        if self.address.ip().is_loopback() && !is_fixed(host) && !self.is_named(host) {
            let why = "this node listens on loopback, so its API answers only at `localhost`, an IP address, or \
                       the name in --public-url";
            return Err(Problem::new(StatusCode::FORBIDDEN, why));
        }
        Ok(())
    }

    fn is_named(&self, host: &str) -> bool {
        let (Ok(given), Ok(own)) = (host.parse::<Authority>(), self.origin.parse::<Uri>()) else {
            return false;
        };
        own.host().is_some_and(|name| name.eq_ignore_ascii_case(given.host()))
    }
}

/// Whether a host is one that nobody's DNS can point at this machine, to pass a foreign page off as ours.
fn is_fixed(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    #[test]
    fn only_the_token_from_our_own_origin_gets_in() {
        for (listens, token, host, origin, code) in [
            ("127.0.0.1:80", "Bearer secret", "127.0.0.1", None, 200),
            ("127.0.0.1:80", "bearer secret", "localhost:81", Some("http://localhost:81"), 200),
            ("[::1]:80", "Bearer secret", "[::1]:80", None, 200),
            ("0.0.0.0:80", "Bearer secret", "node.example", Some("https://node.example"), 200),
            ("127.0.0.1:80", "Bearer secre", "127.0.0.1", None, 401),
            ("127.0.0.1:80", "Bearer ", "127.0.0.1", None, 401),
            ("127.0.0.1:80", "Basic secret", "127.0.0.1", None, 401),
            ("127.0.0.1:80", "Bearer secret", "127.0.0.1:80", Some("http://127.0.0.1:81"), 403),
            ("127.0.0.1:80", "Bearer secret", "127.0.0.1", Some("null"), 403),
            ("127.0.0.1:80", "Bearer secret", "page.example", Some("http://page.example"), 403),
            ("127.0.0.1:80", "Bearer secret", "proxy.example", Some("https://proxy.example:8443"), 200),
            ("127.0.0.1:80", "Bearer secret", "127.0.0.1:80", Some("https://proxy.example:8443"), 200),
            ("127.0.0.1:80", "Bearer secret", "proxy.example", Some("https://proxy.example:444"), 403),
        ] {
            let (address, named) = (listens.parse().unwrap(), "https://proxy.example:8443".to_owned());
            let door = Door { token: "secret".to_owned(), address, origin: named, link: None };
            let given =
                [(header::AUTHORIZATION, Some(token)), (header::HOST, Some(host)), (header::ORIGIN, origin)];
            let headers = given.into_iter().filter_map(|(name, value)| Some((name, value?.parse().unwrap())));
            assert_eq!(door.admits(&headers.collect()).into_response().status(), code, "{token} {host}");
        }
    }
}

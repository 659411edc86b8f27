//! Who may use the API.

use std::net::{IpAddr, SocketAddr};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, uri::Authority},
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
        let is_own =
            |origin: &str| origin.split_once("://").is_some_and(|it| it.1.eq_ignore_ascii_case(host));
        if !text(header::ORIGIN).is_none_or(is_own) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "a page on another origin may not use the API"));
        }
        if self.address.ip().is_loopback() && !is_fixed(host) {
            let why =
                "this node listens on loopback, so its API answers only at `localhost` or an IP address";
            return Err(Problem::new(StatusCode::FORBIDDEN, why));
        }
        Ok(())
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
        ] {
            let door = Door { token: "secret".to_owned(), address: listens.parse().unwrap(), link: None };
            let given =
                [(header::AUTHORIZATION, Some(token)), (header::HOST, Some(host)), (header::ORIGIN, origin)];
            let headers = given.into_iter().filter_map(|(name, value)| Some((name, value?.parse().unwrap())));
            assert_eq!(door.admits(&headers.collect()).into_response().status(), code, "{token} {host}");
        }
    }
}

//! How volunteers reach the node: where it listens, what its links name, and whether it speaks TLS.

mod acme;
mod lan;
mod tls;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub use self::lan::lan_origin;
use crate::{
    Shared, http,
    link::{self, Link, Place},
    state::Folder,
};

const HTTPS_PORT: u16 = 443;

/// The flags of `serve` for a node on the internet.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "HTTPS")]
pub struct Hosting {
    /// Serves HTTPS at this name, on port 443, and gets and renews its certificate. This accepts the terms of the
    /// certificate authority
    #[arg(long, value_name = "NAME", value_parser = acme::domain, conflicts_with = "cert")]
    domain: Option<String>,
    /// The ACME directory of the certificate authority [default: Let's Encrypt]
    #[arg(long, value_name = "URL", value_parser = acme::directory, requires = "domain")]
    acme_directory: Option<String>,
    /// An address at which the certificate authority can reach you
    #[arg(long, value_name = "ADDRESS", requires = "domain")]
    acme_email: Option<String>,
    /// Serves HTTPS with this certificate and its chain, in PEM. It is read again when it changes
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Has links open the page that is hosted here, as `tabswarm page` wrote it, in place of the node's own
    #[arg(long, value_name = "URL", value_parser = link::page_url)]
    page_url: Option<String>,
}

/// Who can open the links.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// Whoever can reach the address that the node listens at.
    Listening,
    Lan,
    /// Whoever can reach `--public-url` or `--domain`.
    Named,
}

/// How a node that has its port is reached.
pub struct Site {
    pub address: SocketAddr,
    /// What links name.
    pub place: Place,
    /// Where the organiser finds the dashboard and the API.
    pub own_origin: String,
    pub tls: Option<TlsAcceptor>,
    reach: Reach,
}

impl Site {
    /// Takes a port, by preference the one used `before`. Certificates are kept fresh for the life of the runtime.
    pub async fn open(
        shared: &Shared,
        hosting: Hosting,
        folder: &Folder,
        before: Option<u16>,
    ) -> Result<(Self, TcpListener)> {
        let Hosting { domain, acme_directory, acme_email, cert, key, page_url } = hosting;
        ensure!(!shared.lan || domain.is_none(), "give --lan or --domain, not both");
        let own = cert.zip(key).map(|(cert, key)| tls::OwnCertificate::read(cert, key)).transpose()?;
        let everywhere = |port| Some(SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)));
        let listener = match shared.listen {
            None if domain.is_some() => http::listen(everywhere(HTTPS_PORT), None).await?,
            None if shared.lan => http::listen(everywhere(0), before.or(Some(http::USUAL_PORT))).await?,
            wanted => http::listen(wanted, before).await?,
        };
        let address = listener.local_addr()?;

        let direct = if shared.lan { lan_origin(address)? } else { link::origin(address) };
        let origin = match (&shared.public_url, &domain, &own) {
            (Some(url), ..) => url.clone(),
            (_, Some(name), _) => net::plain_origin(&format!("https://{name}:{}", address.port()))?,
            (.., Some(own)) => own.origin(&direct)?,
            _ => direct,
        };
        let reach = match shared.lan {
            true => Reach::Lan,
            false if shared.public_url.is_some() || domain.is_some() => Reach::Named,
            false => Reach::Listening,
        };
        let place = Place::new(origin, page_url)?;
        let tls = match (domain, own) {
            (Some(name), _) => Some(acme::start(name, acme_directory, acme_email, folder)?),
            (_, own) => own.map(tls::OwnCertificate::start),
        };
        // Over plain HTTP the token should not cross a network.
        let own_origin = if place.is_secure() { place.origin.clone() } else { link::origin(address) };
        Ok((Self { address, place, own_origin, tls, reach }, listener))
    }

    /// Lines that say who can open `link`, and how safely.
    pub fn advice(&self, link: Option<&Link>) -> Vec<String> {
        let mut lines = Vec::new();
        let (ip, plain) = (self.address.ip(), !self.place.is_secure());
        match self.reach {
            Reach::Lan => {
                lines.extend(link.into_iter().flat_map(|link| lan::qr_code(&link.to_string())));
                lines.extend(lan::other_addresses(self.address));
            }
            Reach::Named if self.tls.is_none() => {
                lines.push(format!("Have the proxy pass requests to {}", link::origin(self.address)));
            }
            Reach::Listening if ip.is_loopback() && plain => lines.push(
                "Only this computer can open the link. Add --lan for this network, or use `serve --domain NAME` \
                 for the internet."
                    .to_owned(),
            ),
            Reach::Listening if ip.is_loopback() => {
                lines.push("Only this computer can open the link. Add --lan, or --listen 0.0.0.0:443.".to_owned());
            }
            Reach::Listening if ip.is_unspecified() && plain => {
                lines.push("For a link that other machines can open, add --lan or --public-url.".to_owned());
            }
            _ => {}
        }
        if plain && (self.reach == Reach::Named || !ip.is_loopback()) {
            lines.extend(PLAIN_HTTP.map(str::to_owned));
        }
        lines
    }
}

const PLAIN_HTTP: [&str; 2] = [
    "This is plain HTTP. Updates are still masked and encrypted, but somebody on the network could alter",
    "the page, and so read a volunteer's data. For private data, use HTTPS: `serve --domain NAME`.",
];

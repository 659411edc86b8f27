//! A certificate from an ACME authority. The challenge is TLS-ALPN-01, so only the node's own port is needed.

use anyhow::{Result, ensure};
use axum::http::Uri;
use futures::StreamExt;
use rustls_acme::{
    AcmeConfig, EventOk,
    acme::{ACME_TLS_ALPN_NAME, LETS_ENCRYPT_PRODUCTION_DIRECTORY},
    caches::DirCache,
};
use tokio_rustls::{TlsAcceptor, rustls::pki_types::ServerName};

use super::tls;
use crate::{console, files, state::Folder};

/// Reads the value of `--domain`.
pub fn domain(text: &str) -> Result<String> {
    let name = text.trim_end_matches('.');
    ensure!(
        matches!(ServerName::try_from(name), Ok(ServerName::DnsName(_))),
        "give only a host's name, as in study.example.org"
    );
    Ok(name.to_ascii_lowercase())
}

/// Reads the value of `--acme-directory`.
pub fn directory(text: &str) -> Result<String> {
    ensure!(
        text.parse::<Uri>().is_ok_and(|url| url.scheme_str() == Some("https")),
        "give an https:// address"
    );
    Ok(text.to_owned())
}

/// Serves the certificate that `folder` keeps, and orders one whenever none has a third of its life left.
pub fn start(
    name: String,
    directory: Option<String>,
    email: Option<String>,
    folder: &Folder,
) -> Result<TlsAcceptor> {
    // The library writes keys with the usual permissions, so the folder is what guards them.
    let kept = folder.path().join("acme");
    files::make_folder(&kept)?;
    let mut orders = AcmeConfig::new_with_client_config([&name], net::client_config())
        .directory(directory.as_deref().unwrap_or(LETS_ENCRYPT_PRODUCTION_DIRECTORY))
        .contact(email.map(|email| format!("mailto:{email}")))
        .cache(DirCache::new(kept))
        .state();
    let acceptor = tls::acceptor(orders.resolver(), Some(ACME_TLS_ALPN_NAME));
    tokio::spawn(async move {
        while let Some(event) = orders.next().await {
            match event {
                Ok(EventOk::DeployedCachedCert) => {
                    console::note(format!("Using the kept certificate for {name}."))
                }
                Ok(EventOk::CertCacheStore) => console::note(format!("Got a certificate for {name}.")),
                Ok(_) => {}
                Err(why) => console::note(format!(
                    "warning: could not get or keep a certificate for {name}, whose port 443 must lead here from \
                     the internet: {why}"
                )),
            }
        }
    });
    Ok(acceptor)
}

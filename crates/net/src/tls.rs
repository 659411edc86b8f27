//! TLS to a node, outside a browser.

use std::{
    error::Error,
    io, iter,
    sync::{Arc, LazyLock},
};

use libp2p::{TransportError, swarm::DialError};
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{self, ClientConfig, RootCertStore, crypto::CryptoProvider, pki_types::ServerName},
};

/// The cryptography under TLS, for both of its ends.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds far sooner than AWS-LC")]
pub fn tls_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Trusts the system's authorities, or else those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names.
pub fn client_config() -> Arc<ClientConfig> {
    static CONFIG: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
        let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
        found.errors.iter().for_each(|error| tracing::warn!("warning: {error}"));
        roots.add_parsable_certificates(found.certs);
        let config = ClientConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()
            .expect("ring has the usual versions");
        config.with_root_certificates(roots).with_no_client_auth().into()
    });
    CONFIG.clone()
}

/// Keeps its cause as a `source`, which is all that shows through the layers of a transport's error.
#[derive(Debug, thiserror::Error)]
#[error("TLS failed: {0}")]
struct Failed(#[source] rustls::Error);

pub async fn connect(host: &str, tcp: TcpStream) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let opened = TlsConnector::from(client_config()).connect(name, tcp).await;
    opened.map_err(|error| error.downcast().map_or_else(|other| other, |why| io::Error::other(Failed(why))))
}

/// What is wrong with the node's certificate, if that is why a dial failed.
pub fn distrust(error: &DialError) -> Option<String> {
    let DialError::Transport(errors) = error else { return None };
    let (_, TransportError::Other(error)) = errors.first()? else { return None };
    let mut causes = iter::successors(error.source(), |&cause| cause.source());
    causes.find_map(|cause| match cause.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(why)) => Some(why.to_string()),
        _ => None,
    })
}

//! TLS with a certificate that the organiser brings, and what it shares with one from ACME.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::http::Uri;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
        server::{ClientHello, ResolvesServerCert},
        sign::CertifiedKey,
    },
};
use webpki::EndEntityCert;

use crate::console;

/// How often the files are read again, since whatever renews them tells nobody.
const REREAD: Duration = Duration::from_secs(5);

/// Speaks HTTP/1.1, and any `other` protocol, with whichever certificate `resolver` has at the time.
pub fn acceptor(resolver: Arc<dyn ResolvesServerCert>, other: Option<&[u8]>) -> TlsAcceptor {
    let mut config = ServerConfig::builder_with_provider(net::tls_provider())
        .with_safe_default_protocol_versions()
        .expect("ring has the usual versions")
        .with_no_client_auth()
        .with_cert_resolver(resolver);
    config.alpn_protocols = [b"http/1.1".as_slice()].into_iter().chain(other).map(Vec::from).collect();
    Arc::new(config).into()
}

/// The files of `--cert` and `--key`.
#[derive(Debug)]
pub struct OwnCertificate {
    cert: PathBuf,
    key: PathBuf,
    present: RwLock<Arc<CertifiedKey>>,
}

impl OwnCertificate {
    pub fn read(cert: PathBuf, key: PathBuf) -> Result<Self> {
        Ok(Self { present: RwLock::new(read_pair(&cert, &key)?), cert, key })
    }

    fn present(&self) -> Arc<CertifiedKey> {
        self.present.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The plain origin `direct` as HTTPS, under the certificate's first name unless it covers the address.
    pub fn origin(&self, direct: &str) -> Result<String> {
        let (direct, present): (Uri, _) = (direct.parse()?, self.present());
        let certificate = EndEntityCert::try_from(present.end_entity_cert()?)?;
        let covered = |host: &&str| {
            ServerName::try_from(host.trim_matches(['[', ']']))
                .is_ok_and(|name| certificate.verify_is_valid_for_subject_name(&name).is_ok())
        };
        let host = direct.host().into_iter().chain(certificate.valid_dns_names()).find(covered);
        let host = host.with_context(|| {
            format!("{} names no one host; say which the links name with --public-url", self.cert.display())
        })?;
        Ok(net::plain_origin(&format!("https://{host}:{}", direct.port_u16().unwrap_or_default()))?)
    }

    pub fn start(self) -> TlsAcceptor {
        let own = Arc::new(self);
        tokio::spawn(own.clone().follow());
        acceptor(own, None)
    }

    /// Takes up a renewed pair. One that is unusable, perhaps only half written, leaves the last in use.
    async fn follow(self: Arc<Self>) {
        let mut warned = false;
        loop {
            tokio::time::sleep(REREAD).await;
            let read = read_pair(&self.cert, &self.key);
            match &read {
                Ok(pair) if pair.cert != self.present().cert => {
                    *self.present.write().unwrap_or_else(PoisonError::into_inner) = pair.clone();
                    console::note(format!("Now serving the new certificate in {}", self.cert.display()));
                }
                Err(why) if !warned => {
                    console::note(format!("warning: keeping the earlier certificate: {why:#}"))
                }
                _ => {}
            }
            warned = read.is_err();
        }
    }
}

impl ResolvesServerCert for OwnCertificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.present())
    }
}

fn read_pair(cert: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let (cert_name, key_name) = (cert.display(), key.display());
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.with_context(|| format!("cannot read the certificate {cert_name}"))?;
    ensure!(!chain.is_empty(), "{cert_name} holds no certificate in PEM");
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| {
        format!("cannot read a private key in PEM, without a passphrase, from {key_name}")
    })?;
    let pair = CertifiedKey::from_der(chain, key, &net::tls_provider());
    Ok(pair.with_context(|| format!("{key_name} is not a usable key for {cert_name}"))?.into())
}

//! Dialling and listening: an address of the signalling transport, with `/webrtc` added.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use libp2p::{
    Multiaddr, PeerId, TransportError,
    core::{
        Endpoint,
        muxing::StreamMuxerBox,
        transport::{Boxed, DialOpts, ListenerId, TransportEvent},
    },
    multiaddr::Protocol,
};
use send_wrapper::SendWrapper;
use web_sys::RtcConfiguration;

use crate::{Connection, Routes, browser::within, signalling};

/// Why no direct link was made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The signalling transport did not reach the peer. No `RTCPeerConnection` was made.
    #[error("the peer was not reached for signalling: {0}")]
    Unreached(io::Error),
    /// The peer was reached, but signalling or ICE failed.
    #[error("no direct link to {peer}: {cause}")]
    Link {
        /// Who was reached.
        peer: PeerId,
        /// What went wrong.
        cause: io::Error,
    },
}

/// The `/webrtc` transport. Put it before the relay's in a list of transports.
pub struct Transport {
    signalling: Boxed<(PeerId, StreamMuxerBox)>,
    configuration: SendWrapper<RtcConfiguration>,
    timeout: Duration,
    routes: Routes,
}

type Linking = BoxFuture<'static, Result<(PeerId, Connection), Error>>;

impl Transport {
    /// Signals over `signalling`, which must authenticate peers: a link has no handshake of its own.
    ///
    /// It uses no ICE server, so it contacts nobody but the peer.
    pub fn new(signalling: Boxed<(PeerId, StreamMuxerBox)>) -> Self {
        let configuration = SendWrapper::new(RtcConfiguration::new());
        Self { signalling, configuration, timeout: Duration::from_secs(20), routes: Routes::default() }
    }

    /// Sets what each `RTCPeerConnection` is made with, such as STUN and TURN servers.
    pub fn with_configuration(self, configuration: RtcConfiguration) -> Self {
        Self { configuration: SendWrapper::new(configuration), ..self }
    }

    /// Sets how long signalling and ICE may take once the peer is reached. The default is 20 seconds.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// A handle that tells which links go through TURN. Take it before the transport goes into a swarm.
    pub fn routes(&self) -> Routes {
        self.routes.clone()
    }

    fn link(
        &self,
        reaching: impl Future<Output = io::Result<(PeerId, StreamMuxerBox)>> + 'static,
        side: Endpoint,
        expected: Option<PeerId>,
    ) -> Linking {
        let (configuration, timeout, routes) = ((*self.configuration).clone(), self.timeout, self.routes());
        SendWrapper::new(async move {
            let (peer, carrier) = reaching.await.map_err(Error::Unreached)?;
            // An offer shows this tab's addresses, so it goes to nobody else.
            if expected.is_some_and(|expected| expected != peer) {
                return Err(Error::Unreached(io::Error::other(format!("{peer} answered in its place"))));
            }
            let linking = within(timeout, async {
                Ok(signalling::link(carrier, side, &configuration).await?.list_in(routes, peer).await)
            });
            Ok((peer, linking.await.map_err(|cause| Error::Link { peer, cause })?))
        })
        .boxed()
    }
}

/// Takes the peer id off the end of an address, if it has one.
fn split_peer(mut address: Multiaddr) -> (Multiaddr, Option<PeerId>) {
    let Some(Protocol::P2p(peer)) = address.iter().last() else { return (address, None) };
    address.pop();
    (address, Some(peer))
}

fn with_webrtc(address: Multiaddr) -> Multiaddr {
    let (address, peer) = split_peer(address);
    address.iter().chain([Protocol::WebRTC]).chain(peer.map(Protocol::P2p)).collect()
}

fn without_webrtc(address: &Multiaddr) -> Result<(Multiaddr, Option<PeerId>), TransportError<Error>> {
    let (mut rest, peer) = split_peer(address.clone());
    if rest.pop() != Some(Protocol::WebRTC) {
        return Err(TransportError::MultiaddrNotSupported(address.clone()));
    }
    Ok((rest.iter().chain(peer.map(Protocol::P2p)).collect(), peer))
}

fn refused(error: TransportError<io::Error>, address: Multiaddr) -> TransportError<Error> {
    match error {
        TransportError::MultiaddrNotSupported(_) => TransportError::MultiaddrNotSupported(address),
        TransportError::Other(error) => TransportError::Other(Error::Unreached(error)),
    }
}

impl libp2p::Transport for Transport {
    type Output = (PeerId, Connection);
    type Error = Error;
    type ListenerUpgrade = Linking;
    type Dial = Linking;

    fn listen_on(&mut self, id: ListenerId, address: Multiaddr) -> Result<(), TransportError<Error>> {
        self.signalling.listen_on(id, without_webrtc(&address)?.0).map_err(|error| refused(error, address))
    }

    fn remove_listener(&mut self, id: ListenerId) -> bool {
        self.signalling.remove_listener(id)
    }

    fn dial(&mut self, address: Multiaddr, options: DialOpts) -> Result<Linking, TransportError<Error>> {
        let (carrier, peer) = without_webrtc(&address)?;
        let reaching = self.signalling.dial(carrier, options).map_err(|error| refused(error, address))?;
        Ok(self.link(reaching, Endpoint::Dialer, peer))
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<TransportEvent<Linking, Error>> {
        let mut event = ready!(Pin::new(&mut self.signalling).poll(cx));
        if let TransportEvent::NewAddress { listen_addr: address, .. }
        | TransportEvent::AddressExpired { listen_addr: address, .. }
        | TransportEvent::Incoming { local_addr: address, .. } = &mut event
        {
            *address = with_webrtc(address.clone());
        }
        let event = event.map_upgrade(|reaching| self.link(reaching, Endpoint::Listener, None));
        Poll::Ready(event.map_err(Error::Unreached))
    }
}

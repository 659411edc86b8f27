//! Dialling and listening: an address of the signalling transport, with `/webrtc` added.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{self, BoxFuture},
};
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

use crate::{
    Connection, Routes, UNREAD_LIMIT,
    browser::within,
    carrier::Signalling,
    signalling::{add_candidates, exchange},
};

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
    settings: Settings,
    /// Links that a peer began over a connection that this side had dialled: at most one for each dial.
    reversed: (mpsc::UnboundedSender<Event>, mpsc::UnboundedReceiver<Event>),
}

/// What each link is made with.
#[derive(Clone)]
pub struct Settings {
    pub configuration: SendWrapper<RtcConfiguration>,
    pub unread_limit: usize,
    timeout: Duration,
    routes: Routes,
}

type Linked = Result<(PeerId, Connection), Error>;
type Linking = BoxFuture<'static, Linked>;
type Event = TransportEvent<Linking, Error>;

impl Transport {
    /// Signals over `signalling`, which must authenticate peers: a link has no handshake of its own.
    ///
    /// It uses no ICE server, so it contacts nobody but the peer.
    pub fn new(signalling: Boxed<(PeerId, StreamMuxerBox)>) -> Self {
        let settings = Settings {
            configuration: SendWrapper::new(RtcConfiguration::new()),
            unread_limit: UNREAD_LIMIT,
            timeout: Duration::from_secs(20),
            routes: Routes::default(),
        };
        Self { signalling, settings, reversed: mpsc::unbounded() }
    }

    /// Sets what each `RTCPeerConnection` is made with, such as STUN and TURN servers.
    pub fn with_configuration(mut self, configuration: RtcConfiguration) -> Self {
        *self.settings.configuration = configuration;
        self
    }

    /// Sets how long signalling and ICE may take once the peer is reached. The default is 20 seconds.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Sets how far the readers of a connection's streams may fall behind, in bytes, over all of them. A
    /// stream that goes beyond it fails. The default is [`UNREAD_LIMIT`].
    pub fn with_unread_limit(mut self, bytes: usize) -> Self {
        self.settings.unread_limit = bytes;
        self
    }

    /// A handle that tells which links go through TURN. Take it before the transport goes into a swarm.
    pub fn routes(&self) -> Routes {
        self.settings.routes.clone()
    }
}

impl Settings {
    async fn link(
        self,
        peer: PeerId,
        signalling: impl Future<Output = io::Result<Signalling>>,
        side: Endpoint,
    ) -> Linked {
        let linking = within(self.timeout, async {
            let mut signalling = signalling.await?;
            let connection = exchange(&mut signalling.signals, side, &self).await?;
            // A late candidate may give a better route, or show that this one goes through TURN.
            let raw = connection.raw().clone();
            signalling.finish(async move |signals| Ok(add_candidates(&raw, signals).await?));
            Ok(connection.list_in(self.routes.clone(), peer).await)
        });
        Ok((peer, linking.await.map_err(|cause| Error::Link { peer, cause })?))
    }

    /// The specification lets either end of a carrier make an offer. js-libp2p does so if it dials a peer
    /// that has just dialled it.
    fn reverse(self, peer: PeerId, signalling: Signalling) -> Event {
        TransportEvent::Incoming {
            listener_id: ListenerId::next(),
            upgrade: boxed(self.link(peer, future::ok(signalling), Endpoint::Listener)),
            local_addr: Protocol::WebRTC.into(),
            send_back_addr: Protocol::P2p(peer).into(),
        }
    }
}

fn boxed(linking: impl Future<Output = Linked> + 'static) -> Linking {
    SendWrapper::new(linking).boxed()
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
        let (carrier, expected) = without_webrtc(&address)?;
        let reaching = self.signalling.dial(carrier, options).map_err(|error| refused(error, address))?;
        let (settings, reversed) = (self.settings.clone(), self.reversed.0.clone());
        Ok(boxed(async move {
            let (peer, carrier) = reaching.await.map_err(Error::Unreached)?;
            // An offer shows this tab's addresses, so it goes to nobody else.
            if expected.is_some_and(|expected| expected != peer) {
                return Err(Error::Unreached(io::Error::other(format!("{peer} answered in its place"))));
            }
            let answering = settings.clone();
            let on_inbound =
                move |signalling| drop(reversed.unbounded_send(answering.reverse(peer, signalling)));
            settings.link(peer, Signalling::open(carrier, on_inbound), Endpoint::Dialer).await
        }))
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Event> {
        if let Poll::Ready(Some(event)) = self.reversed.1.poll_next_unpin(cx) {
            return Poll::Ready(event);
        }
        let mut event = ready!(Pin::new(&mut self.signalling).poll(cx));
        if let TransportEvent::NewAddress { listen_addr: address, .. }
        | TransportEvent::AddressExpired { listen_addr: address, .. }
        | TransportEvent::Incoming { local_addr: address, .. } = &mut event
        {
            *address = with_webrtc(address.clone());
        }
        let settings = self.settings.clone();
        let event = event.map_upgrade(|reaching| {
            boxed(async move {
                let (peer, carrier) = reaching.await.map_err(Error::Unreached)?;
                settings.link(peer, Signalling::accept(carrier), Endpoint::Listener).await
            })
        });
        Poll::Ready(event.map_err(Error::Unreached))
    }
}

//! The exchange of offer, answer and ICE candidates.

use std::{io, pin::pin};

use futures::{FutureExt, SinkExt, Stream, StreamExt, TryStreamExt, channel::mpsc, future};
use js_sys::{JSON, Promise};
use libp2p::core::Endpoint;
use wasm_bindgen::JsCast;
use web_sys::{RtcPeerConnection, RtcPeerConnectionIceEvent, RtcSdpType, RtcSessionDescriptionInit};

use crate::{
    Connection,
    browser::{Listener, property, settled},
    carrier::Signals,
    transport::Settings,
    wire::{Kind, Signal},
};

/// The most ICE candidates that are sent, and the most that are taken.
const CANDIDATE_LIMIT: usize = 64;

/// Makes a direct link with the peer. The side that dials makes the offer.
pub async fn exchange(signals: &mut Signals, side: Endpoint, settings: &Settings) -> io::Result<Connection> {
    // No `RTCPeerConnection` is spent on a peer that sends no offer.
    let offer = if side.is_listener() { Some(expect(signals, Kind::Offer).await?) } else { None };
    let connection = Connection::new(settings, side)?;
    let raw = connection.raw();

    let (mut found, candidates) = mpsc::channel(CANDIDATE_LIMIT);
    let _gathering = Listener::new(raw, &["icecandidate"], move |event: RtcPeerConnectionIceEvent| {
        if let Some(Ok(json)) = event.candidate().map(|candidate| JSON::stringify(&candidate)) {
            let _ = found.try_send(Signal::new(Kind::Candidate, json.into()));
        }
    });
    if let Some(offer) = offer {
        set_remote(raw, RtcSdpType::Offer, &offer).await?;
        signals.send(Signal::new(Kind::Answer, set_local(raw, raw.create_answer()).await?)).await?;
    } else {
        signals.send(Signal::new(Kind::Offer, set_local(raw, raw.create_offer()).await?)).await?;
        set_remote(raw, RtcSdpType::Answer, &expect(signals, Kind::Answer).await?).await?;
    }

    // The peer may connect first and end the signalling, so from here on only ICE decides.
    let (outgoing, incoming) = signals.split();
    let sending = candidates.take(CANDIDATE_LIMIT).map(Ok).forward(outgoing);
    let trickle = future::join(sending, add_candidates(raw, incoming)).then(|_| future::pending());
    future::select(pin!(connection.connected()), pin!(trickle)).await.factor_first().0?;
    Ok(connection)
}

async fn expect(signals: &mut Signals, kind: Kind) -> io::Result<String> {
    match signals.try_next().await? {
        // Protobuf lets a writer leave out a zero.
        Some(Signal { kind: found, data: Some(data) }) if found.unwrap_or(0) == kind as i32 => Ok(data),
        _ => Err(io::Error::other(format!("the peer sent no {kind:?}"))),
    }
}

/// Adopts the description that `created` gives, and returns its SDP.
async fn set_local(raw: &RtcPeerConnection, created: Promise) -> io::Result<String> {
    let description = settled(created).await?;
    settled(raw.set_local_description(description.unchecked_ref())).await?;
    Ok(property(&description, "sdp").as_string().unwrap_or_default())
}

async fn set_remote(raw: &RtcPeerConnection, kind: RtcSdpType, sdp: &str) -> io::Result<()> {
    let description = RtcSessionDescriptionInit::new(kind);
    description.set_sdp(sdp);
    settled(raw.set_remote_description(&description)).await.map(drop)
}

pub async fn add_candidates<E>(
    raw: &RtcPeerConnection,
    signals: impl Stream<Item = Result<Signal, E>>,
) -> Result<(), E> {
    signals.take(CANDIDATE_LIMIT).try_for_each(|signal| add_candidate(raw, signal).map(Ok)).await
}

/// One candidate that this browser cannot use is no reason to give up on the others.
async fn add_candidate(raw: &RtcPeerConnection, signal: Signal) {
    if signal.kind() == Kind::Candidate
        && let Ok(candidate) = JSON::parse(signal.data())
        && candidate.is_object()
    {
        let adding = raw.add_ice_candidate_with_opt_rtc_ice_candidate_init(Some(candidate.unchecked_ref()));
        let _ = settled(adding).await;
    }
}

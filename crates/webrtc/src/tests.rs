//! Real `RTCPeerConnection`s in one page, which signal over an in-memory connection.

use std::{io::ErrorKind, pin::Pin, time::Duration};

use futures::{AsyncReadExt, AsyncWriteExt, FutureExt, StreamExt, future, join, stream};
use futures_timer::Delay;
use libp2p::{
    Multiaddr, PeerId, Swarm, Transport as _, TransportError,
    core::{
        Endpoint,
        muxing::{StreamMuxerBox, StreamMuxerExt},
        transport::{DialOpts, ListenerId, MemoryTransport, PortUse, TransportEvent},
        upgrade::Version,
    },
    identity::Keypair,
    multiaddr::Protocol,
    noise, ping,
    swarm::{self, SwarmEvent},
    yamux,
};
use prost::Message;
use wasm_bindgen_test::{wasm_bindgen_test, wasm_bindgen_test_configure};
use web_sys::{RtcConfiguration, RtcDataChannel, RtcDataChannelState, RtcPeerConnectionState};

use crate::{
    Connection, Error, Route, Stream, Transport, UNREAD_LIMIT,
    browser::property,
    connection::STREAM_LIMIT,
    route::selected_pair_uses_turn,
    wire::{DATA_LIMIT, FRAME_LIMIT, Flag, Frame, Kind, Signal},
};

wasm_bindgen_test_configure!(run_in_browser);

const DIAL: DialOpts = DialOpts { role: Endpoint::Dialer, port_use: PortUse::New };

fn any_address() -> Multiaddr {
    "/memory/0/webrtc".parse().unwrap()
}

fn tab() -> (PeerId, Transport) {
    let keypair = Keypair::generate_ed25519();
    let signalling = MemoryTransport::new()
        .upgrade(Version::V1)
        .authenticate(noise::Config::new(&keypair).unwrap())
        .multiplex(yamux::Config::default());
    (keypair.public().to_peer_id(), Transport::new(signalling.boxed()))
}

type Linked = Result<(PeerId, Connection), Error>;

/// What the dialler and the listener get when the one dials the other as `peer`.
async fn attempt(mut dialler: Transport, mut listener: Transport, peer: PeerId) -> (Linked, Linked) {
    listener.listen_on(ListenerId::next(), any_address()).unwrap();
    let mut events = stream::poll_fn(|cx| Pin::new(&mut listener).poll(cx).map(Some));
    let address = events.next().await.and_then(TransportEvent::into_new_address).unwrap();
    let dialling = dialler.dial(address.with(Protocol::P2p(peer)), DIAL).unwrap();
    join!(dialling, events.next().then(|event| event.unwrap().into_incoming().unwrap().0))
}

async fn link() -> (Connection, Connection) {
    let ((dialler_id, dialler), (listener_id, listener)) = (tab(), tab());
    let (dialled, accepted) = attempt(dialler, listener, listener_id).await;
    let (dialled, accepted) = (dialled.unwrap(), accepted.unwrap());
    assert_eq!((dialled.0, accepted.0), (listener_id, dialler_id));
    (dialled.1, accepted.1)
}

async fn open(connection: &mut Connection) -> Stream {
    future::poll_fn(|cx| connection.poll_outbound_unpin(cx)).await.unwrap()
}

async fn accept(connection: &mut Connection) -> Stream {
    future::poll_fn(|cx| connection.poll_inbound_unpin(cx)).await.unwrap()
}

async fn ended(connection: &mut Connection) {
    future::poll_fn(|cx| connection.poll_unpin(cx)).await.unwrap_err();
}

async fn read_all(stream: &mut (impl AsyncReadExt + Unpin)) -> Result<Vec<u8>, ErrorKind> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await.map(|_| bytes).map_err(|error| error.kind())
}

async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        Delay::new(Duration::from_millis(10)).await;
    }
}

/// A channel whose messages the test chooses, and the stream at its other end.
async fn raw_channel(from: &Connection, to: &mut Connection) -> (RtcDataChannel, Stream) {
    let raw = from.raw().create_data_channel("");
    let stream = accept(to).await;
    until(|| raw.ready_state() == RtcDataChannelState::Open).await;
    (raw, stream)
}

#[wasm_bindgen_test]
fn messages_are_encoded_as_the_specification_says() {
    let flags = [Flag::Fin, Flag::StopSending, Flag::Reset, Flag::FinAck];
    for (number, flag) in (0..).zip(flags) {
        assert_eq!(Frame::from(flag).encode_length_delimited_to_vec(), [2, 0x08, number]);
    }
    for (number, kind) in (0..).zip([Kind::Offer, Kind::Answer, Kind::Candidate]) {
        assert_eq!(Signal::new(kind, "v".into()).encode_to_vec(), [0x08, number, 0x12, 1, b'v']);
    }
    let full = Frame { data: Some(vec![0; DATA_LIMIT].into()), ..Flag::Fin.into() };
    assert_eq!(full.encode_length_delimited_to_vec().len(), FRAME_LIMIT);
}

#[wasm_bindgen_test]
async fn two_swarms_ping_each_other_over_a_data_channel() {
    let [mut one, mut other] = [tab(), tab()].map(|(id, transport)| {
        let transport = transport.map(|(peer, link), _| (peer, StreamMuxerBox::new(link))).boxed();
        Swarm::new(transport, ping::Behaviour::default(), id, swarm::Config::with_wasm_executor())
    });
    other.listen_on(any_address()).unwrap();
    let SwarmEvent::NewListenAddr { address, .. } = other.select_next_some().await else {
        panic!("no address")
    };
    assert_eq!(address.iter().last(), Some(Protocol::WebRTC));
    one.dial(address.with(Protocol::P2p(*other.local_peer_id()))).unwrap();

    let mut unanswered = vec![*one.local_peer_id(), *other.local_peer_id()];
    let mut events = stream::select(one, other);
    while !unanswered.is_empty() {
        match events.select_next_some().await {
            SwarmEvent::Behaviour(ping::Event { peer, result: Ok(_), .. }) => {
                unanswered.retain(|id| *id != peer)
            }
            SwarmEvent::IncomingConnection { .. } | SwarmEvent::ConnectionEstablished { .. } => {}
            other => panic!("{other:?}"),
        }
    }
}

#[wasm_bindgen_test]
async fn a_stream_closes_one_half_at_a_time() {
    let (mut one, mut other) = link().await;
    // The listener opens this one, and the other tests' streams come from the dialler.
    let mut asking = open(&mut other).await;
    asking.write_all(b"question").await.unwrap();
    asking.close().await.unwrap();
    assert_eq!(asking.write(b"more").await.unwrap_err().kind(), ErrorKind::BrokenPipe);

    let mut answering = accept(&mut one).await;
    assert_eq!(read_all(&mut answering).await.unwrap(), b"question");
    answering.write_all(b"answer").await.unwrap();
    answering.close().await.unwrap();
    drop(answering);
    assert_eq!(read_all(&mut asking).await.unwrap(), b"answer");
}

#[wasm_bindgen_test]
async fn megabytes_go_both_ways_at_once() {
    let (mut one, mut other) = link().await;
    let bytes: Vec<u8> = (0..UNREAD_LIMIT + 1_000_003).map(|at| (at % 251) as u8).collect();
    let exchange = async |stream: Stream| {
        let (mut reading, mut writing) = stream.split();
        let send = async {
            writing.write_all(&bytes).await.unwrap();
            writing.close().await.unwrap();
        };
        assert!(join!(read_all(&mut reading), send).0.unwrap() == bytes);
    };
    join!(exchange(open(&mut one).await), exchange(accept(&mut other).await));
}

#[wasm_bindgen_test]
async fn a_writer_waits_for_the_browser_and_a_reader_holds_only_so_much() {
    let (mut one, mut other) = link().await;
    let (mut writing, mut unread) = (open(&mut one).await, accept(&mut other).await);
    writing.write_all(b"x").await.unwrap();
    let flood = vec![0; UNREAD_LIMIT - 1];
    let mut flooding = writing.write_all(&flood);
    assert!((&mut flooding).now_or_never().is_none());
    flooding.await.unwrap();
    writing.close().await.unwrap();

    // The connection is now full, so one more byte is too many, on whichever stream.
    let (mut excess, mut refusing) = (open(&mut one).await, accept(&mut other).await);
    excess.write_all(b"x").await.unwrap();
    // The writer hears of it though nobody reads or drops the other end.
    assert_eq!(read_all(&mut excess).await, Err(ErrorKind::ConnectionReset));
    assert_eq!(read_all(&mut refusing).await, Err(ErrorKind::InvalidData));
    assert_eq!(refusing.write(b"x").await.unwrap_err().kind(), ErrorKind::InvalidData);
    assert_eq!(read_all(&mut unread).await.unwrap().len(), UNREAD_LIMIT);
}

#[wasm_bindgen_test]
async fn dropping_a_stream_resets_it_and_spares_the_others() {
    let (mut one, mut other) = link().await;
    let (mut dropped, mut bereft) = (open(&mut one).await, accept(&mut other).await);
    let (mut kept, mut keeping) = (open(&mut one).await, accept(&mut other).await);
    dropped.write_all(b"half a thought").await.unwrap();
    drop(dropped);
    assert_eq!(read_all(&mut bereft).await, Err(ErrorKind::ConnectionReset));

    kept.write_all(b"whole").await.unwrap();
    kept.close().await.unwrap();
    assert_eq!(read_all(&mut keeping).await.unwrap(), b"whole");
}

#[wasm_bindgen_test]
async fn frames_may_be_split_and_carry_a_flag_with_their_data() {
    let (one, mut other) = link().await;
    let (raw, mut stream) = raw_channel(&one, &mut other).await;
    let (stop_sending, unknown_flag, last_data) =
        ([2, 0x08, 1], [2, 0x08, 77], [0x08, 0, 0x12, 2, b'h', b'i']);
    for message in [&stop_sending[..], &unknown_flag, &[6], &last_data] {
        raw.send_with_u8_array(message).unwrap();
    }
    assert_eq!(read_all(&mut stream).await.unwrap(), b"hi");
    assert_eq!(stream.write(b"unwanted").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

#[wasm_bindgen_test]
async fn bad_frames_fail_their_stream() {
    let (one, mut other) = link().await;
    for message in [&[2, 0xff, 0xff][..], &[0xff, 0xff, 0x7f], &[0; FRAME_LIMIT + 1]] {
        let (raw, mut stream) = raw_channel(&one, &mut other).await;
        raw.send_with_u8_array(message).unwrap();
        assert_eq!(read_all(&mut stream).await, Err(ErrorKind::InvalidData));
    }
    let (raw, mut stream) = raw_channel(&one, &mut other).await;
    raw.send_with_str("text").unwrap();
    assert_eq!(read_all(&mut stream).await, Err(ErrorKind::InvalidData));
}

#[wasm_bindgen_test]
async fn a_peer_may_open_only_so_many_streams() {
    let (mut one, mut other) = link().await;
    let mut streams = Vec::new();
    for _ in 0..STREAM_LIMIT {
        streams.push((open(&mut one).await, accept(&mut other).await));
    }
    assert_eq!(read_all(&mut open(&mut one).await).await, Err(ErrorKind::ConnectionReset));
}

#[wasm_bindgen_test]
async fn both_sides_notice_a_connection_that_a_script_closes() {
    let (mut one, mut other) = link().await;
    let (mut here, mut there) = (open(&mut one).await, accept(&mut other).await);
    one.raw().close();
    join!(ended(&mut one), ended(&mut other));
    let raw = other.raw().clone();
    // It was the peer's word that ended it, and not the long wait for ICE to fail.
    assert_ne!(raw.connection_state(), RtcPeerConnectionState::Failed);
    drop((one, other));
    assert_eq!(raw.connection_state(), RtcPeerConnectionState::Closed);
    assert!(read_all(&mut here).await.is_err() && read_all(&mut there).await.is_err());
}

#[wasm_bindgen_test]
async fn no_ice_server_is_used_unless_one_is_given() {
    let (one, _other) = link().await;
    let servers = property(&one.raw().get_configuration(), "iceServers");
    assert_eq!(property(&servers, "length"), 0);
}

#[wasm_bindgen_test]
async fn with_no_route_both_sides_learn_whom_they_missed() {
    // Only relay candidates are allowed, and there is no TURN server to give any.
    let walled = |(id, transport): (PeerId, Transport)| {
        let configuration = RtcConfiguration::new();
        js_sys::Reflect::set(&configuration, &"iceTransportPolicy".into(), &"relay".into()).unwrap();
        (id, transport.with_configuration(configuration).with_timeout(Duration::from_millis(500)))
    };
    let ((dialler_id, dialler), (listener_id, listener)) = (walled(tab()), walled(tab()));
    let (dialled, accepted) = attempt(dialler, listener, listener_id).await;
    assert!(matches!(dialled, Err(Error::Link { peer, .. }) if peer == listener_id));
    assert!(matches!(accepted, Err(Error::Link { peer, .. }) if peer == dialler_id));
}

#[wasm_bindgen_test]
async fn no_offer_goes_to_the_wrong_peer_or_a_plain_address() {
    let (dialled, accepted) = attempt(tab().1, tab().1, tab().0).await;
    assert!(matches!(dialled, Err(Error::Unreached(_))) && accepted.is_err());
    let plain = tab().1.dial("/memory/7".parse().unwrap(), DIAL);
    assert!(matches!(plain, Err(TransportError::MultiaddrNotSupported(_))));
}

#[wasm_bindgen_test]
async fn a_link_has_a_route_for_as_long_as_it_lasts() {
    let ((_, dialler), (listener_id, listener)) = (tab(), tab());
    let routes = dialler.routes();
    assert_eq!(routes.get(&listener_id), None);
    let (dialled, _accepted) = attempt(dialler, listener, listener_id).await;
    assert_eq!((routes.get(&listener_id), routes.get(&tab().0)), (Some(Route::Direct), None));
    drop(dialled);
    assert_eq!(routes.get(&listener_id), None);
}

#[wasm_bindgen_test]
fn either_end_of_the_selected_pair_may_be_a_turn_server() {
    let uses_turn = |transport: &str, mark: &str, local: &str, remote: &str| {
        let report = format!(
            r#"{{"spare": {{"localCandidateId": "turn", "remoteCandidateId": "turn", "selected": false}},
                "pair": {{"localCandidateId": "{local}", "remoteCandidateId": "{remote}" {mark}}},
                "transport": {{{transport}}},
                "host": {{"candidateType": "host"}},
                "turn": {{"candidateType": "relay"}},
                "early": {{"candidateType": "prflx", "address": "192.0.2.7", "port": 5000}},
                "mapped": {{"candidateType": "prflx", "address": "192.0.2.7", "port": 500}},
                "hidden": {{"candidateType": "prflx", "relayProtocol": "tcp"}}}}"#
        );
        let map = js_sys::Map::new();
        for entry in js_sys::Object::entries(&js_sys::JSON::parse(&report).unwrap().into()) {
            map.set(&property(&entry, "0"), &property(&entry, "1"));
        }
        selected_pair_uses_turn(&map, "a=candidate:1 1 udp 9 192.0.2.7 5000 typ relay raddr 0.0.0.0 rport 0")
    };
    for (transport, mark) in [(r#""selectedCandidatePairId": "pair""#, ""), ("", r#", "selected": true"#)] {
        assert_eq!(uses_turn(transport, mark, "host", "mapped"), Some(false));
        for (local, remote) in [("turn", "host"), ("host", "turn"), ("hidden", "host"), ("host", "early")] {
            assert_eq!(uses_turn(transport, mark, local, remote), Some(true));
        }
    }
    assert_eq!(uses_turn("", "", "turn", "turn"), None);
}

//! What arrives on a link: messages, the stream that paces them, WebRTC's frames and signals, and invites.

#![no_main]

use std::{fmt::Debug, sync::Arc};

use asynchronous_codec::Decoder;
use bytes::{Bytes, BytesMut};
use futures::{FutureExt, StreamExt, io::Cursor};
use libfuzzer_sys::fuzz_target;
use prost::Message as _;
use protocol::{
    Body, Identity, Invite, Message, PeerKey, Secrets, Study,
    manifest::{Ending, Manifest, Score, Task},
    message::{Refusal, Step},
    plan::{CheckIn, DealHeader, Plan, Survivors},
    seal::SealKey,
    statistics::Statistics,
    wire::{Element, Tensor},
};
use secagg::Quorums;
use tabswarm_fuzz::{
    STUDY,
    flow::{self, Activity},
    webrtc::{FRAME_LIMIT, Flag, Frame, Kind, Signal},
};

const MESSAGE: u8 = 0;
const STREAM: u8 = 1;
const FRAMES: u8 = 2;
const SIGNALS: u8 = 3;
const INVITE: u8 = 4;

const LIMIT: usize = 64 << 10;

fuzz_target!(init: seed(), |input: &[u8]| match input {
    [MESSAGE, bytes @ ..] => message(bytes),
    [STREAM, bytes @ ..] => stream(bytes),
    [FRAMES, bytes @ ..] => protobuf::<Frame>(bytes),
    [SIGNALS, bytes @ ..] => protobuf::<Signal>(bytes),
    [INVITE, bytes @ ..] => invite(bytes),
    _ => {}
});

fn decode(bytes: &[u8]) -> Option<Message> {
    Message::decode(Bytes::copy_from_slice(bytes), LIMIT).ok()
}

/// Whatever is accepted is within the limit, and survives being passed on.
fn message(bytes: &[u8]) {
    let Some(message) = decode(bytes) else { return };
    assert!(message.tensors.iter().map(|tensor| tensor.data().len()).sum::<usize>() <= LIMIT);
    // Bytes are compared rather than messages, which may hold NaN.
    let encoded = message.encode().concat();
    assert_eq!(decode(&encoded).expect("an accepted message can be passed on").encode().concat(), encoded);
}

/// A stream gives messages until it ends, and its first is the one that its bytes alone decode to.
fn stream(bytes: &[u8]) {
    let mut activity = Box::pin(flow::receive(Cursor::new(bytes.to_vec()), Arc::new(LIMIT.into())));
    let mut messages = Vec::new();
    while let Activity::Received(message) = activity.next().now_or_never().flatten().expect("it never waits")
    {
        messages.push(message.encode());
    }
    if let Some(only) = decode(bytes) {
        assert_eq!(messages, [only.encode()]);
    }
}

fn protobuf<T: prost::Message + Default + PartialEq + Debug>(bytes: &[u8]) {
    let (mut codec, mut unread) = (prost_codec::Codec::<T>::new(FRAME_LIMIT), BytesMut::from(bytes));
    while let Ok(Some(value)) = codec.decode(&mut unread) {
        assert_eq!(T::decode(&value.encode_to_vec()[..]), Ok(value));
    }
}

fn invite(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    if let Ok(invite) = text.parse::<Invite>() {
        assert_eq!(invite.to_string(), text.trim());
    }
    if let Ok(key) = text.parse::<PeerKey>() {
        assert_eq!(key.to_string(), text.to_lowercase());
    }
}

fn seed() {
    let identity = Identity::from_seed([1; 32]);
    let invite = Invite::generate(identity.key(), &mut Secrets::seeded(1));
    let mut seeds = vec![
        ([INVITE], invite.to_string().into()),
        ([INVITE], identity.key().to_string().into()),
        ([FRAMES], Frame::from(Flag::Fin).encode_length_delimited_to_vec()),
        ([FRAMES], Frame { flag: None, data: Some("data".into()) }.encode_length_delimited_to_vec()),
        ([SIGNALS], Signal::new(Kind::Offer, "v=0".into()).encode_length_delimited_to_vec()),
    ];
    for (index, body) in bodies(&identity, &invite).into_iter().enumerate() {
        let tensors = [
            Tensor::flat("study", Element::U8, STUDY),
            Tensor::flat("chunk", Element::F32, vec![7; 24]).reshaped(&[2, 3]).unwrap(),
        ];
        let (sender, tensors) = (identity.key(), tensors[..index % 3].to_vec());
        let message = Message { sender, receiver: Some(sender), run: 1, round: 2, body, tensors };
        let bytes = message.encode().concat();
        seeds.extend([([STREAM], bytes.repeat(2)), ([MESSAGE], bytes)]);
    }
    tabswarm_fuzz::seed("messages", seeds);
}

/// One of each kind of message.
fn bodies(identity: &Identity, invite: &Invite) -> Vec<Body> {
    let (key, digest) = (identity.key(), [9; 32]);
    let (pass, seal_key) = (invite.pass(key), SealKey(digest));
    let score = Score { round: 1, accuracy: 0.5, loss: 1.0, rmse: Some(2.0) };
    let check_in = identity.sign(CheckIn { inputs: digest, seal_key, mesh: true, pass: pass.clone() });
    let commitments =
        postcard::from_bytes(&postcard::to_stdvec(&(digest, vec![[digest; 3]])).unwrap()).unwrap();
    let header = identity.sign(DealHeader { plan: digest, dealer: 1, commitments, sealed_seed: vec![3; 80] });
    let survivors = identity.sign(Survivors { plan: digest, deals: digest });
    let schema = &Study::parse(tabswarm_fuzz::STUDY).unwrap().schema().unwrap().clone();
    let manifest = Manifest {
        task: Task::Train,
        statistics: Statistics::coarse(schema),
        study: digest,
        run: 1,
        round: 2,
        attempt: 3,
        chunks: vec![digest],
        globals: Vec::new(),
        bound: 1.0,
        training_time: 1000,
        score: Some(score),
        ending: Some(Ending::Completed),
    };
    let plan = Plan {
        task: Task::Train,
        study: digest,
        inputs: digest,
        bound: 1.0,
        roster: vec![check_in.clone()],
        helper: Some(check_in.clone()),
        quorums: Quorums::cohort(8, None).unwrap(),
        node_key: seal_key,
        speed: 500,
        key_commitment: digest,
    };
    let steps = [
        Step::Dealt(header.clone()),
        Step::Gone(key),
        Step::Dealers(vec![0, 1]),
        Step::Missing(vec![2]),
        Step::Resend { holder: 1 },
        Step::Holding,
        Step::Verify { headers: vec![header.clone()], key: digest },
        Step::Answers(vec![0, 300]),
        Step::Propose(vec![0]),
        Step::Agreed(survivors.clone()),
        Step::Release { signatures: vec![(0, survivors)], fetch: true },
        Step::Sum,
        Step::Challenge(digest),
        Step::Products(digest),
        Step::Over { counted: true },
    ];
    let bodies = [
        Body::Hello { pass, mesh: true },
        Body::Welcome { slice: Some(1), scores: vec![score] },
        Body::Refused(Refusal::Full),
        Body::Join { study: digest },
        Body::Leave,
        Body::Lobby { joined: 2, needed: Some(3) },
        Body::Manifest(identity.sign(manifest)),
        Body::Neighbours(vec![(key, true)]),
        Body::Links(vec![key]),
        Body::WantChunk { attempt: 1, chunk: 0 },
        Body::Chunk { attempt: 1, chunk: 0 },
        Body::CheckIn(check_in),
        Body::Plan(identity.sign(plan)),
        Body::Share(header),
        Body::Invites(vec![key]),
    ];
    bodies.into_iter().chain(steps.map(|step| Body::Step { plan: digest, step })).collect()
}

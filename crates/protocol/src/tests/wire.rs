use bytes::Bytes;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::{
    Body, Message, PeerKey, Signed,
    identity::Pass,
    manifest::{Ending, Global, Manifest, Score, Task},
    message::{Refusal, Step},
    plan::{CheckIn, DealHeader, Plan, Survivors},
    seal::SealKey,
    statistics::Statistics,
    tasks::Code,
    value::Scalar,
    wire::{Element, Head, SLICE_LIMIT, Tensor, WireError, from_bytes, to_bytes},
};

const LIMIT: usize = 1 << 20;

fn message(body: Body, tensors: Vec<Tensor>) -> Message {
    Message {
        sender: PeerKey([0xaa; 32]),
        receiver: Some(PeerKey([0xbb; 32])),
        run: 2,
        round: 300,
        body,
        tensors,
    }
}

fn bytes(message: &Message) -> Bytes {
    message.encode().concat().into()
}

fn signed<T>(value: T) -> Signed<T> {
    Signed { value, signature: [[0x51; 32], [0x52; 32]] }
}

/// One message of every kind.
fn samples() -> Vec<(&'static str, Message)> {
    let key = |byte| PeerKey([byte; 32]);
    let pass = signed(Pass { invite: key(1), node: key(2), bearer: key(3) });
    let check_in =
        signed(CheckIn { inputs: [4; 32], seal_key: SealKey([5; 32]), mesh: true, pass: pass.clone() });
    // The hash of the seed, and the three hashes of one share.
    let commitments = from_bytes(&[&[0x61; 32][..], &[1], &[0x62; 96]].concat()).unwrap();
    let header = signed(DealHeader { plan: [6; 32], dealer: 2, commitments, sealed_seed: vec![7, 8] });
    let survivors = signed(Survivors { plan: [6; 32], deals: [9; 32] });
    let score = Score { round: 3, accuracy: 0.75, loss: 0.5, rmse: None };
    let schema = toml::from_str("kind = 'images'\nheight = 1\nwidth = 1\nclasses = [0, 1]").unwrap();
    let manifest = Manifest {
        study: [10; 32],
        run: 2,
        round: 4,
        attempt: 5,
        task: Task::Train,
        statistics: Statistics { cap: Some(100), ..Statistics::coarse(&schema) },
        chunks: vec![[11; 32]],
        globals: vec![Global { tag: "g".to_owned(), length: 9, chunks: vec![[16; 32]] }],
        bound: 1.5,
        training_time: 5000,
        score: Some(score),
        ending: Some(Ending::BudgetSpent),
    };
    let plan = Plan {
        study: [10; 32],
        inputs: [4; 32],
        task: Task::Train,
        bound: 1.5,
        roster: vec![check_in.clone()],
        helper: None,
        quorums: secagg::Quorums::cohort(16, None).unwrap(),
        node_key: SealKey([12; 32]),
        key_commitment: [13; 32],
        speed: 500,
    };
    let plain = |body| message(body, Vec::new());
    let with =
        |body, name, element| message(body, vec![Tensor::flat(name, element, vec![1, 2, 3, 4, 5, 6, 7, 8])]);
    let step = |step| Body::Step { plan: [6; 32], step };
    vec![
        ("hello", plain(Body::Hello { pass, mesh: true })),
        ("welcome", with(Body::Welcome { slice: Some(1), scores: vec![score] }, "study", Element::U8)),
        ("refused", plain(Body::Refused(Refusal::Barred))),
        ("join", plain(Body::Join { study: [10; 32] })),
        ("leave", plain(Body::Leave)),
        ("lobby", plain(Body::Lobby { joined: 2, needed: Some(3) })),
        ("manifest", Message { receiver: None, ..plain(Body::Manifest(signed(manifest))) }),
        ("neighbours", plain(Body::Neighbours(vec![(key(1), true)]))),
        ("links", plain(Body::Links(vec![key(1)]))),
        ("want-chunk", plain(Body::WantChunk { attempt: 5, chunk: 1 })),
        ("chunk", with(Body::Chunk { attempt: 5, chunk: 1 }, "chunk", Element::F32)),
        ("check-in", plain(Body::CheckIn(check_in))),
        ("plan", plain(Body::Plan(signed(plan)))),
        ("share", with(Body::Share(header.clone()), "sealed", Element::U8)),
        ("dealt", plain(step(Step::Dealt(header.clone())))),
        ("gone", plain(step(Step::Gone(key(1))))),
        ("dealers", plain(step(Step::Dealers(vec![0, 2])))),
        ("missing", plain(step(Step::Missing(vec![2])))),
        ("resend", plain(step(Step::Resend { holder: 1 }))),
        ("holding", plain(step(Step::Holding))),
        ("verify", plain(step(Step::Verify { headers: vec![header], key: [14; 32] }))),
        ("answers", with(step(Step::Answers(vec![2])), "answers", Element::U8)),
        ("propose", plain(step(Step::Propose(vec![0, 1, 2])))),
        ("agreed", plain(step(Step::Agreed(survivors.clone())))),
        ("release", plain(step(Step::Release { signatures: vec![(1, survivors)], fetch: true }))),
        ("sum", with(step(Step::Sum), "sum", Element::U32)),
        ("challenge", plain(step(Step::Challenge([15; 32])))),
        ("products", with(step(Step::Products([15; 32])), "products", Element::U8)),
        ("over", plain(step(Step::Over { counted: true }))),
        ("invites", plain(Body::Invites(vec![key(1)]))),
        ("decline", plain(Body::Decline { inputs: [4; 32], code: Code::NotImplemented })),
        ("pause", plain(Body::Pause)),
        ("idle", plain(Body::Idle)),
        ("properties", plain(Body::Properties([("cores".to_owned(), Scalar::Int(4))].into()))),
        ("dismiss", plain(Body::Dismiss { reason: "full".to_owned(), back_after: Some(60) })),
        ("outcome", plain(Body::Outcome { plan: [6; 32] })),
        ("want-part", plain(Body::WantPart { attempt: 5 })),
        ("part", with(Body::Part { attempt: 5, part: 1 }, "values", Element::U8)),
        ("gathered", with(Body::Gathered { attempt: 5, part: 1, code: Code::Ok }, "values", Element::U8)),
        ("turn", plain(Body::Turn(crate::turn::Login { username: "1:a".into(), password: "b".into() }))),
        ("hurry", plain(Body::Hurry { attempt: 5, within: 250 })),
    ]
}

#[test]
fn every_kind_of_message_matches_its_fixture() {
    let lines: Vec<_> =
        samples().iter().map(|(name, it)| format!("{name} {}", hex::encode(bytes(it)))).collect();
    let fixtures: Vec<_> = include_str!("messages.hex").lines().collect();
    assert_eq!(lines, fixtures, "the format has changed; it is now:\n{}\n", lines.join("\n"));
    for (fixture, (_, sample)) in fixtures.iter().zip(samples()) {
        let fixture = hex::decode(fixture.split_once(' ').unwrap().1).unwrap();
        assert_eq!(Message::decode(fixture.into(), LIMIT), Ok(sample));
    }
}

#[test]
fn the_layout_is_the_documented_one() {
    let weights = Tensor::flat("w", Element::F32, [1.0_f32, -2.0].map(f32::to_le_bytes).concat());
    let sample = message(Body::WantChunk { attempt: 5, chunk: 1 }, vec![weights.reshaped(&[1, 2]).unwrap()]);
    let header = ["01", &"aa".repeat(32), "01", &"bb".repeat(32), "09", "02", "ac02"].concat();
    let table =
        ["02", "06", &hex::encode("fields"), "00", "0102", "01", &hex::encode("w"), "03", "020102"].concat();
    assert_eq!(hex::encode(bytes(&sample)), ["5700", &header, &table, "0501", "0000803f000000c0"].concat());
}

#[test]
fn a_message_carries_many_tensors_or_none() {
    for count in [0, 1, SLICE_LIMIT] {
        let tensor = |index: usize| {
            Tensor::flat(&format!("layer.{index}"), Element::U64, vec![index as u8; 8 * index])
        };
        let sample = message(Body::Leave, (0..count).map(tensor).collect());
        assert_eq!(Message::decode(bytes(&sample), LIMIT), Ok(sample));
    }
}

/// A head for `Leave` with this table, as (name, element, shape).
fn head(table: &[(String, u8, Vec<u32>)]) -> Vec<u8> {
    to_bytes(&(1_u16, [0_u8; 32], None::<u8>, 4_u8, 0_u32, 0_u32, table))
}

#[test]
fn a_head_is_refused_past_each_limit_before_any_content_is_read() {
    let part = |table: &[_]| match Head::decode(&head(table), LIMIT) {
        Err(WireError::Oversized { part, .. }) => part,
        other => panic!("{other:?}"),
    };
    let slice = |name: &str, shape: &[u32]| (name.to_owned(), 0, shape.to_vec());
    let half = LIMIT as u32 / 2;
    let full = Head::decode(&head(&[slice("a", &[half]), slice("b", &[half])]), LIMIT).unwrap();
    assert_eq!(full.content_length(), LIMIT);
    assert_eq!(part(&[slice("a", &[half]), slice("b", &[half + 1])]), "content");
    // These sides multiply to 2^64, which would wrap to nothing.
    assert_eq!(part(&[slice("a", &[1 << 16; 4])]), "content");
    assert_eq!(part(&[slice("a", &[1; 9])]), "count of dimensions");
    assert_eq!(part(&[slice(&"a".repeat(65), &[1])]), "slice name");
    assert_eq!(part(&vec![slice("a", &[1]); SLICE_LIMIT + 1]), "count of slices");
    assert!(matches!(Head::length([0xff, 0xff]), Err(WireError::Oversized { part: "head", .. })));
    let twice = Head::decode(&head(&[slice("a", &[1]), slice("a", &[1])]), LIMIT);
    assert_eq!(twice.unwrap_err(), WireError::Garbled("table"));
}

#[test]
fn another_version_is_named() {
    let mut sample = bytes(&message(Body::Leave, Vec::new())).to_vec();
    sample[2] = 7;
    assert_eq!(Message::decode(sample.into(), LIMIT), Err(WireError::Version(7)));
}

#[test]
fn a_message_that_is_cut_or_padded_is_refused() {
    for (name, sample) in samples() {
        let whole = bytes(&sample);
        for length in 0..whole.len() {
            assert!(Message::decode(whole.slice(..length), LIMIT).is_err(), "{name} cut to {length}");
        }
        assert!(Message::decode([&whole[..], &[0]].concat().into(), LIMIT).is_err(), "{name} padded");
    }
}

#[test]
fn whatever_decodes_after_damage_encodes_again() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut refused = 0;
    for (_, sample) in samples().iter().cycle().take(20_000) {
        let mut damaged = bytes(sample).to_vec();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..damaged.len());
            damaged[at] = rng.random();
        }
        match Message::decode(damaged.into(), LIMIT) {
            // Compared as bytes, since damage can make a NaN.
            Ok(read) => assert_eq!(bytes(&Message::decode(bytes(&read), LIMIT).unwrap()), bytes(&read)),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 1000);
}

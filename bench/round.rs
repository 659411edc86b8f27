//! The processor time and the bytes of one cohort's round, as JSON: `round COHORT LENGTH [NOISE]`.
//!
//! Every volunteer and the node run in turn, through the calls that the worker and the node's jobs make, with every
//! key, seal and signature of a round. Nothing is framed or sent. A volunteer's times are means over the cohort.

use std::{cell::RefCell, collections::BTreeMap, error::Error};

use cpu_time::ProcessTime;
use protocol::{
    PeerKey, Secrets, Signed,
    identity::{Identity, Invite},
    plan::{CheckIn, DealHeader, Survivors},
    seal::{Binding, OpeningKey},
};
use secagg::{Check, Digest, Layout, Noise, Quorums, Scheme, Verdict};

const PLAN: Digest = [1; 32];
/// The weight, the clipped and the failed bit, and two metrics.
const RANGES: [u32; 5] = [65_535, 1, 1, 65_535, 65_535];
const SCALARS: [u32; 5] = [40_000, 1, 0, 123, 456];

/// Milliseconds by phase.
#[derive(Default)]
struct Clock(RefCell<BTreeMap<&'static str, f64>>);

impl Clock {
    /// Starts or stops a phase.
    fn mark(&self, phase: &'static str, starts: bool) {
        let now = ProcessTime::now().as_duration().as_secs_f64() * 1e3;
        *self.0.borrow_mut().entry(phase).or_default() += if starts { -now } else { now };
    }

    fn time<T>(&self, phase: &'static str, work: impl FnOnce() -> T) -> T {
        self.mark(phase, true);
        let result = work();
        self.mark(phase, false);
        result
    }

    fn json(&self, runs: usize) -> String {
        let field = |(phase, time)| format!("\"{phase}\": {:.3}", time / runs as f64);
        format!("{{{}}}", self.0.borrow().iter().map(field).collect::<Vec<_>>().join(", "))
    }
}

/// The figures of a round whose total came out right.
pub fn round(cohort: usize, length: usize, noise: Noise) -> Result<String, Box<dyn Error>> {
    let quorums = Quorums::cohort(cohort, None)?;
    let layout = Layout { length, bound: 1.0, ranges: RANGES.to_vec(), noise, dealers: cohort };
    let scheme = Scheme::new(quorums, layout, PLAN)?;
    let secrets = &mut Secrets::seeded(1);
    let (verification_key, challenge) = (secrets.bytes(), secrets.bytes());
    let (volunteer, node) = (Clock::default(), Clock::default());
    let binding = |dealer, holder| Binding { plan: PLAN, dealer, holder };
    // The node checks each signature, and so does each volunteer.
    let verify = |volunteers: usize, holds: &dyn Fn() -> bool| {
        assert!(node.time("keys", holds) && (0..volunteers).all(|_| volunteer.time("keys", holds)));
    };

    let identities: Vec<Identity> = (0..cohort).map(|_| Identity::generate(secrets)).collect();
    let (node_key, to_node) = node.time("keys", || OpeningKey::generate(secrets));
    let invite = Invite::generate(PeerKey(PLAN), secrets);
    let mut keys = Vec::new();
    for identity in &identities {
        let (key, seal_key) = volunteer.time("keys", || OpeningKey::generate(secrets));
        let check_in = CheckIn { inputs: PLAN, seal_key, mesh: true, pass: invite.pass(identity.key()) };
        let check_in = volunteer.time("keys", || identity.sign(check_in));
        verify(cohort, &|| check_in.is_by(&check_in.peer()));
        keys.push((key, seal_key));
    }

    let mut expected = vec![0; length];
    let mut held = vec![Vec::new(); cohort];
    let (mut deals, mut uploaded): (Vec<(PeerKey, Signed<DealHeader>)>, _) = (Vec::new(), 0);
    for (index, identity) in identities.iter().enumerate() {
        let dealer = identity.key();
        let update: Vec<f32> = (0..length).map(|i| ((i * 7919 + index) % 1999) as f32 - 999.0).collect();
        let encoded = volunteer.time("encode", || scheme.encode(&update, 1.0))?;
        expected.iter_mut().zip(&encoded.values).for_each(|(sum, value)| *sum += value);
        let proving = |starts: bool| {
            volunteer.mark("share", !starts);
            volunteer.mark("prove", starts);
        };
        let deal = volunteer
            .time("share", || scheme.deal_timed(&dealer.0, &encoded, &SCALARS, secrets, &proving))?;
        let sealed_seed = volunteer.time("seal", || to_node.seal(binding(dealer, None), deal.seed, secrets));
        let sealed_seed = sealed_seed.ok_or("the node's key is unusable")?;
        let header =
            DealHeader { plan: PLAN, dealer: index as u16, commitments: deal.commitments, sealed_seed };
        let header = volunteer.time("keys", || identity.sign(header));
        verify(cohort - 1, &|| header.is_by(&dealer));

        for (holder, (mut share, (key, seal_key))) in deal.shares.into_iter().zip(&keys).enumerate() {
            // A dealer's own share never leaves its worker.
            if holder != index {
                let binding = binding(dealer, Some(holder));
                let sealed = volunteer.time("seal", || seal_key.seal(binding, share, secrets));
                let sealed = sealed.ok_or("a holder's key is unusable")?;
                uploaded += sealed.len();
                // A holder copies the share out of the message that brought it.
                share = volunteer.time("open", || key.open(binding, &sealed)).ok_or("a seal did not open")?;
            }
            let open = || scheme.open(&dealer.0, holder, &header.value.commitments, share);
            held[holder].push(volunteer.time("open", open)?);
        }
        deals.push((dealer, header));
    }

    let open_seed = |(dealer, header): &(PeerKey, Signed<DealHeader>)| {
        node_key.open(binding(*dealer, None), &header.value.sealed_seed).ok_or("a seed did not open")
    };
    for (index, deal @ (dealer, header)) in deals.iter().enumerate() {
        let query =
            |shares: &Vec<_>| volunteer.time("query", || scheme.query(&shares[index], &verification_key));
        let answers: Vec<_> = held.iter().map(query).collect();
        let (commitments, answers) = (&header.value.commitments, present(&answers));
        let seed = node.time("decide", || open_seed(deal))?;
        let decide = || scheme.decide(&dealer.0, commitments, &seed, &verification_key, &answers);
        assert_eq!(node.time("decide", decide), Verdict::Passed { holders: (0..cohort).collect() });
    }
    for (index, identity) in identities.iter().enumerate() {
        let sign = || identity.sign(Survivors::of(PLAN, deals.iter().map(|deal| &deal.1.value)));
        let survivors = volunteer.time("keys", sign);
        verify(if index < quorums.quorum() { cohort } else { 0 }, &|| survivors.is_by(&identity.key()));
    }

    let sums: Vec<_> =
        held.iter().map(|shares| volunteer.time("sum", || scheme.sum(shares, secrets))).collect();
    let products = sums.iter().map(|sum| volunteer.time("products", || scheme.products(sum, &challenge)));
    let products = products.collect::<Result<Vec<_>, _>>()?;
    let fetched: Vec<_> = sums.iter().map(Vec::as_slice).enumerate().take(quorums.threshold()).collect();
    assert_eq!(node.time("check", || scheme.check(&fetched, &present(&products), &challenge)), Check::Sound);
    let seeds = node.time("unmask", || deals.iter().map(open_seed).collect::<Result<Vec<_>, _>>())?;
    let seeds: Vec<_> = deals.iter().zip(&seeds).map(|(deal, seed)| (&deal.0.0, &seed[..])).collect();
    let total = node.time("unmask", || scheme.unmask(&fetched, &seeds, secrets))?;
    assert!(total.scalars == SCALARS.map(|scalar| u64::from(scalar) * cohort as u64));
    assert!((total.integers == expected) == (noise == Noise::None));

    // Each volunteer sends the node its header, its answers and its products. R also send a sum.
    let header = 2 * 32 + 96 * cohort + deals[0].1.value.sealed_seed.len() + 64;
    let reports = header + cohort * scheme.answer_len() + scheme.products_len();
    let intake = cohort * reports + quorums.threshold() * scheme.sum_len();
    let (volunteer, node, upload) = (volunteer.json(cohort), node.json(1), (uploaded + intake) / cohort);
    Ok(format!(r#"{{"volunteer": {volunteer}, "node": {node}, "upload": {upload}, "intake": {intake}}}"#))
}

fn present(messages: &[Vec<u8>]) -> Vec<Option<&[u8]>> {
    messages.iter().map(|message| Some(message.as_slice())).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let (cohort, length, noise) = match &words[..] {
        [cohort, length] => (cohort, length, Noise::None),
        [cohort, length, noise] => (cohort, length, Noise::Dealer { multiplier: noise.parse()? }),
        _ => return Err("usage: round COHORT LENGTH [NOISE]".into()),
    };
    println!("{}", round(cohort.parse()?, length.parse()?, noise)?);
    Ok(())
}

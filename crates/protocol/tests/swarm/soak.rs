//! Seeded runs in which everything goes wrong at once.
//!
//! `TABSWARM_SOAK_ROUNDS` sets how many rounds are done, and `TABSWARM_SOAK_SEED` the seed of the first run.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use tabswarm_protocol::{
    Body, PeerKey,
    manifest::Ending,
    simulator::{Attack, Control, Order, Packet, Recruit, Setup},
    volunteer::Role,
    wire::STRANGER_LIMIT,
};

use crate::rig::{HELPER, Swarm, WIDE, study};

/// A run in which no cohort can hold more than its t hostile tabs.
fn scenario(seed: u64) -> Swarm {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (hostile, least, most) = match rng.random_range(0..200) {
        0 => (rng.random_range(4..=7), 29, 32),
        1..=6 => (3, 13, 16),
        7..=26 => (2, 9, 12),
        27..=159 => (1, 4, rng.random_range(4..=8)),
        _ => (0, 3, rng.random_range(3..=8)),
    };
    let honest = least + rng.random_range(0..=if least < 9 { 5 } else { 1 });
    let sizes = [format!("cohort.min={least}"), format!("cohort.size={most}")];
    let mut keys = vec![&*sizes[0], &*sizes[1], "train.rounds=5"];
    keys.extend([HELPER, WIDE].into_iter().filter(|_| rng.random_ratio(1, 8)));
    let setup = Setup {
        dropout: *[0.0, 0.05, 0.15].choose(&mut rng).unwrap(),
        link_failure: *[0.0, 0.0, 0.3, 1.0].choose(&mut rng).unwrap(),
        gossip_loss: 0.1,
        latency: 1..=*[20, 300, 2000].choose(&mut rng).unwrap(),
        ..Setup::new(seed, rng.random_range(least..=honest))
    };
    let mut swarm = Swarm::empty(study(&keys), setup);
    let attacks = Attack::all();
    // Half of the list is three attacks at each of eight moments.
    let untimed = attacks.iter().position(|attack| matches!(attack, Attack::Garbled(_))).unwrap();
    for tab in 0..honest + hostile {
        let among = &attacks[..if rng.random() { untimed } else { attacks.len() }];
        let attack = among.choose(&mut rng).copied().filter(|_| tab >= honest);
        let role = if rng.random_ratio(1, 6) { Role::Native } else { Role::Tab };
        swarm.enlist(Recruit { role, attack, ..swarm.recruit() });
    }
    let (node, rarity) = (swarm.node().key(), 60 * (honest + hostile).pow(2) as u32);
    swarm.tap(move |packet, control| mishap(packet, control, node, rarity, &mut rng));
    swarm
}

/// Now and then, something happens to a packet or to a peer at either end of it.
fn mishap(
    packet: Packet,
    control: &mut Control,
    node: PeerKey,
    rarity: u32,
    rng: &mut ChaCha8Rng,
) -> Vec<Packet> {
    let tab = if packet.from == node { packet.to } else { packet.from };
    match rng.random_range(0..rarity) {
        0 => control.order(Order::RestartNode),
        1 => control.order(Order::Reload(tab)),
        2 => control.order(Order::Disconnect(tab)),
        3 => {
            control.order(Order::Freeze(tab));
            control.order_after(rng.random_range(1..60_000), Order::Reload(tab));
        }
        4..=6 if ![packet.from, packet.to].contains(&node) => {
            control.order(Order::Cut(packet.from, packet.to))
        }
        7..=9 => return vec![Packet { delay: rng.random_range(0..30_000), ..packet }],
        // A connection never carries an earlier connection's greeting or farewell.
        10..=40 if !matches!(packet.message.body, Body::Leave | Body::Welcome { .. }) => {
            let delay = rng.random_range(1..10_000);
            // Nor its bulk, which on a new connection would rightly be refused as a stranger's.
            if packet.to == node && packet.message.wire_length() > STRANGER_LIMIT {
                return vec![packet.clone(), packet];
            }
            control.order_after(delay, Order::Inject(packet.clone()));
        }
        _ => {}
    }
    vec![packet]
}

#[test]
fn no_wrong_sum_no_false_blame_and_no_hang() {
    let setting =
        |name, default: u64| std::env::var(name).map_or(default, |it| it.parse().expect("a number"));
    let (first, rounds) = (setting("TABSWARM_SOAK_SEED", 0), setting("TABSWARM_SOAK_ROUNDS", 150));
    let mut counts = BTreeMap::<String, usize>::new();
    let mut count = |what: &str, more| *counts.entry(what.to_owned()).or_default() += more;
    for seed in (first..).take(rounds.div_ceil(5) as usize) {
        let mut swarm = scenario(seed);
        assert_eq!(swarm.run(), Ok(Ending::Completed), "seed {seed}: {:#?}", swarm.rounds().last());
        swarm.assert_no_false_blame();
        count("runs", 1);
        count("rounds", swarm.checkpoint().rounds as usize);
        count("attempts", swarm.checkpoint().attempts as usize);
        count("sums checked", swarm.audit.borrow().sums.len());
        for round in swarm.rounds() {
            count("updates counted", round.counted);
            round.failures.iter().for_each(|failure| count(&format!("cohorts: {failure:?}"), 1));
            for (who, fault) in &round.faults {
                let side = if swarm.hostile.contains(&who.peer) { "hostile" } else { "honest" };
                count(&format!("{side}: {fault:?}"), 1);
            }
        }
    }
    println!("{counts:#?}");
}

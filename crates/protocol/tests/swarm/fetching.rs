//! How a model spreads when tabs or the node are slow, or dead.

use tabswarm_protocol::{
    Body, Millis, PeerKey,
    simulator::{Order, Packet},
};

use crate::rig::Swarm;

const TABS: usize = 4;
/// The chunks of the model, which has 1.1 MB.
const CHUNKS: usize = 64;

/// Tabs that have linked in a first round, with this pair left unlinked.
fn linked(cut: Option<(usize, usize)>) -> Swarm {
    let mut swarm = Swarm::new(1, TABS, &["model={layers=[{kind='dense',units=25000}]}"]);
    if let Some((one, other)) = cut {
        let cut = Order::Cut(swarm.tabs[one], swarm.tabs[other]);
        swarm.order(cut);
    }
    swarm.run_attempts(1);
    swarm
}

fn is_chunk(packet: &Packet) -> bool {
    matches!(packet.message.body, Body::Chunk { attempt: 2, .. })
}

/// Runs the second round. Gives how many chunks the node sent, and the time from its first to anybody's last.
fn second_round(swarm: &mut Swarm) -> (usize, Millis) {
    let (node, packets) = (swarm.node().key(), swarm.record());
    swarm.run_attempts(2);
    let packets = packets.borrow();
    let chunks: Vec<_> = packets.iter().filter(|(_, it)| is_chunk(it)).collect();
    (chunks.iter().filter(|(_, it)| it.from == node).count(), chunks[chunks.len() - 1].0 - chunks[0].0)
}

fn delay_chunks(swarm: &mut Swarm, from: PeerKey, delay: Millis) {
    swarm.tap(move |packet, _| {
        vec![if packet.from == from && is_chunk(&packet) { Packet { delay, ..packet } } else { packet }]
    });
}

#[test]
fn a_slow_tab_or_node_is_waited_for() {
    for (slow_tab, delay) in [(true, 3000), (false, 8000)] {
        let mut swarm = linked(None);
        let slow = if slow_tab { swarm.tabs[0] } else { swarm.node().key() };
        delay_chunks(&mut swarm, slow, delay);
        assert_eq!(second_round(&mut swarm).0, CHUNKS);
        assert_eq!(swarm.counted(), [TABS, TABS]);
    }
}

#[test]
fn a_dead_tab_is_soon_given_up_on_and_only_its_part_comes_again() {
    let mut swarm = linked(None);
    let freeze = Order::Freeze(swarm.tabs[0]);
    swarm.order(freeze);
    let (from_node, time) = second_round(&mut swarm);
    assert_eq!(from_node, 2 * (TABS - 1) * CHUNKS / TABS);
    assert!(time < 2700, "{time}");
    assert_eq!(swarm.counted(), [TABS, TABS - 1]);
}

#[test]
fn a_tab_that_takes_and_never_gives_costs_nobody_their_place() {
    let mut swarm = linked(None);
    let mean = swarm.tabs[0];
    swarm.tap(move |packet, _| if packet.from == mean && is_chunk(&packet) { vec![] } else { vec![packet] });
    let (from_node, time) = second_round(&mut swarm);
    assert_eq!(from_node, CHUNKS + (TABS - 1) * CHUNKS / TABS);
    assert!(time < 4500, "{time}");
    assert_eq!(swarm.counted(), [TABS, TABS]);
}

#[test]
fn tabs_with_different_links_do_not_wait_for_each_other() {
    let mut swarm = linked(Some((0, 1)));
    let (from_node, time) = second_round(&mut swarm);
    assert!(from_node < 2 * CHUNKS && time < 1500, "{from_node} chunks in {time} ms");
}

#[test]
fn where_every_link_is_slow_the_slowest_tab_gets_longer() {
    let mut swarm = linked(None);
    for (tab, delay) in swarm.tabs.clone().into_iter().zip([3000, 3000, 3000, 7000]) {
        delay_chunks(&mut swarm, tab, delay);
    }
    assert_eq!(second_round(&mut swarm).0, CHUNKS);
}

//! What honest peers can rely on.

use super::*;

#[tokio::test]
async fn messages_of_every_size_arrive_in_order_both_ways() {
    let mut site = Site::new().await;
    let mut member = site.member(1).await;
    let sizes = [0, 1, 9 << 20, 8_191, 256 << 10, 3, 2 << 20, 0].into_iter().chain(0..300);
    let messages: Vec<_> = (0..).zip(sizes).map(|(round, size)| message(round, size)).collect();
    site.node.act([Effect::Limit(9 << 20)]);
    member.act([Effect::Limit(9 << 20)]);
    for message in &messages {
        site.node.send(member.key, message.clone());
        member.send(site.node.key, message.clone());
    }
    for message in messages {
        assert_eq!(member.next().await, Seen::Message(site.node.key, message.clone()));
        assert_eq!(site.node.next().await, Seen::Message(member.key, message));
    }
}

#[tokio::test]
async fn a_limit_or_an_admission_holds_for_the_very_next_message() {
    let mut site = Site::new().await;
    let mut stranger = site.stranger(1).await;
    site.node.order(Order::OnNextMessage(vec![Effect::Admit(stranger.key)]));
    stranger.order(Order::OnNextMessage(vec![Effect::Limit(3 << 20)]));
    let both = |to, size| [1, size].map(|size| Effect::Send { to, message: message(1, size) });
    stranger.act(both(site.node.key, 1 << 20));
    site.node.act(both(stranger.key, 3 << 20));
    for (party, size) in [(&mut site.node, 1 << 20), (&mut stranger, 3 << 20)] {
        party.next().await;
        assert!(matches!(party.next().await, Seen::Message(_, big) if big == message(1, size)));
    }
}

#[tokio::test]
async fn stopping_delivers_what_is_queued() {
    let mut site = Site::new().await;
    let mut member = site.member(1).await;
    let last = (0..4).map(|round| Effect::Send { to: site.node.key, message: message(round, 2 << 20) });
    member.act(last.chain([Effect::Stop]));
    soon(&mut member.running).await.unwrap().unwrap();
    for round in 0..4 {
        assert_eq!(site.node.next().await, Seen::Message(member.key, message(round, 2 << 20)));
    }
    assert_eq!(site.node.next().await, Seen::Disconnected(member.key));
}

#[tokio::test]
async fn a_dropped_peer_gets_the_last_word_and_is_then_refused() {
    let mut site = Site::new().await;
    let mut member = site.member(1).await;
    let (node, peer) = (site.node.key, member.key);
    site.node.act([
        Effect::Send { to: peer, message: message(7, 500_000) },
        Effect::Drop { peer, reason: "test".into() },
    ]);
    assert_eq!(site.node.next().await, Seen::Disconnected(peer));
    assert_eq!(member.next().await, Seen::Message(node, message(7, 500_000)));
    // The end of the connection, and then an attempt that was refused.
    assert_eq!(member.next().await, Seen::Disconnected(node));
    assert_eq!(member.next().await, Seen::Disconnected(node));
    assert_eq!(site.node.next().await, Seen::Connected(peer));
}

#[tokio::test]
async fn a_volunteer_dials_until_the_node_is_back() {
    let mut site = Site::new().await;
    let mut member = site.member(1).await;
    site.server.abort();
    site.server.await.unwrap_err();
    site.node.orders.close_channel();
    soon(site.node.running).await.unwrap().unwrap();
    for _ in 0..3 {
        assert_eq!(member.next().await, Seen::Disconnected(site.node.key));
    }
    let mut site = Site::at(site.address).await;
    assert_eq!(site.node.next().await, Seen::Connected(member.key));
    site.node.send(member.key, message(2, 2));
    while member.next().await != Seen::Connected(site.node.key) {}
    assert_eq!(member.next().await, Seen::Message(site.node.key, message(2, 2)));
}

#[tokio::test]
async fn a_volunteer_that_goes_away_has_its_last_word_and_is_back_no_sooner_than_it_said() {
    let mut site = Site::new().await;
    let mut member = site.member(1).await;
    let (node, left) = (site.node.key, std::time::Instant::now());
    member.act([Effect::Send { to: node, message: message(7, 500_000) }, Effect::Away(1_500)]);
    assert_eq!(site.node.next().await, Seen::Message(member.key, message(7, 500_000)));
    assert_eq!(site.node.next().await, Seen::Disconnected(member.key));
    assert_eq!(site.node.next().await, Seen::Connected(member.key));
    // The driver's clock counts whole milliseconds.
    assert!(left.elapsed() >= Duration::from_millis(1_499));
    // No attempt was made in between.
    assert_eq!(member.next().await, Seen::Disconnected(node));
    assert_eq!(member.next().await, Seen::Connected(node));
}

#[tokio::test]
async fn a_smaller_run_takes_a_late_message_of_a_larger_one_but_not_on_a_new_link() {
    let mut site = Site::new().await;
    let early = site.member(1).await;
    site.node.act([Effect::Limit(4 << 20), Effect::Limit(3 << 20)]);
    let late = site.member(2).await;
    early.send(site.node.key, message(1, 4 << 20));
    assert_eq!(site.node.next().await, Seen::Message(early.key, message(1, 4 << 20)));
    late.send(site.node.key, message(1, 4 << 20));
    assert!(matches!(site.node.next().await, Seen::Garbled(peer, _) if peer == late.key));
}

#[tokio::test]
async fn a_node_is_found_by_its_host_name() {
    let site = Site::new().await;
    let mut member = volunteer(1, format!("http://localhost:{}", site.address.port()), site.node.key);
    assert_eq!(member.next().await, Seen::Connected(site.node.key));
}

#[tokio::test]
async fn a_volunteer_that_cannot_start_says_why() {
    let site = Site::new().await;
    for (origin, node, words) in [
        (site.origin(), identity(9).key(), "has a different key"),
        ("nowhere".into(), site.node.key, "is not the address of a node"),
    ] {
        let mut volunteer = volunteer(1, origin, node);
        let error = soon(&mut volunteer.running).await.unwrap().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(volunteer.seen.next().await, None);
    }
}

#[tokio::test]
async fn a_machine_is_woken_when_it_asks() {
    let mut site = Site::new().await;
    for wait in [0, 30, 5] {
        site.node.order(Order::WakeIn(wait));
        assert_eq!(site.node.next().await, Seen::Wake);
    }
}

#[tokio::test]
async fn gossip_reaches_every_admitted_peer_and_no_stranger() {
    let mut site = Site::new().await;
    site.node.act([Effect::Publish(message(1, 1))]);
    let mut stranger = site.stranger(9).await;
    let mut members = [site.member(1).await, site.member(2).await, site.member(3).await];
    let node = site.node.key;

    // The largest that may be gossiped, with the node stopping right after it.
    let size = protocol::wire::GOSSIP_LIMIT - 100;
    site.node.act([Effect::Publish(message(2, size)), Effect::Stop]);
    for member in &mut members {
        assert_eq!(member.next().await, Seen::Message(node, message(2, size)));
    }
    assert_eq!(stranger.next().await, Seen::Disconnected(node));
}

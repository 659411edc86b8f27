//! Circuits through relays that stand alone.

use protocol::relays::{Address, Order as Relay};

use super::*;
use crate::{keys::peer_id, mesh::dials, relay_id, run_relay};

/// A relay on a runtime of its own, so that dropping it closes every socket at once.
struct Server {
    address: Address,
    runtime: Option<tokio::runtime::Runtime>,
    bytes: mpsc::UnboundedReceiver<u64>,
}

impl Server {
    fn start(seed: u8) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let ((acceptor, incoming), (report, bytes)) = (acceptor(), mpsc::unbounded());
        runtime.spawn(async move { serve(TcpListener::from_std(listener).unwrap(), acceptor).await });
        runtime.spawn(async move {
            run_relay(&identity(seed), incoming, |load| drop(report.unbounded_send(load.bytes))).await
        });
        let address = Address { origin, path: "word".into(), id: relay_id(&identity(seed)) };
        Self { address, runtime: Some(runtime), bytes }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

impl Party {
    fn reach(&self, relays: &[&Address], peer: PeerKey) {
        let relays = relays.iter().copied().cloned().collect();
        self.act([Relay::Use(relays), Relay::Reach(vec![peer])].map(Effect::Relay));
    }

    async fn until(&mut self, wanted: Seen) {
        while self.next().await != wanted {}
    }
}

async fn both(pair: &mut [Party; 2], open: bool) {
    let keys = [pair[1].key, pair[0].key];
    for (party, other) in pair.iter_mut().zip(keys) {
        party.until(Seen::Circuit(other, open)).await;
    }
}

#[tokio::test]
async fn a_pair_talks_through_a_relay_and_moves_to_another_when_it_dies() {
    let mut site = Site::new().await;
    let mut pair = [site.member(1).await, site.member(2).await];
    let (keys, mut servers) = ([pair[0].key, pair[1].key], vec![Server::start(8), Server::start(9)]);
    let addresses = [&servers[0].address, &servers[1].address];
    pair[0].reach(&addresses, keys[1]);
    pair[1].reach(&addresses, keys[0]);
    while !servers.is_empty() {
        both(&mut pair, true).await;
        for (from, to) in [(0, 1), (1, 0)] {
            pair[from].act([Effect::Relay(Relay::Send(keys[to], message(1, 1 << 20)))]);
            pair[to].until(Seen::Message(keys[from], message(1, 1 << 20))).await;
        }
        let carried = servers
            .iter_mut()
            .map(|server| Box::pin(async { while server.bytes.next().await.unwrap() < 2 << 20 {} }));
        let (_, carrier, _) = soon(future::select_all(carried)).await;
        servers.remove(carrier);
        both(&mut pair, false).await;
    }
}

#[tokio::test]
async fn a_machine_hears_that_no_relay_answers_or_that_its_peer_will_not_have_it() {
    let mut site = Site::new().await;
    let (server, mut one, mut other) = (Server::start(8), site.member(1).await, site.member(2).await);
    if !dials(peer_id(one.key).unwrap(), peer_id(other.key).unwrap()) {
        std::mem::swap(&mut one, &mut other);
    }
    other.reach(&[&Address { id: relay_id(&identity(9)), ..server.address.clone() }], one.key);
    assert_eq!(other.next().await, Seen::Circuit(one.key, false));

    other.reach(&[&server.address], identity(3).key());
    one.reach(&[&server.address], other.key);
    one.until(Seen::Circuit(other.key, false)).await;
    other.order(Order::WakeIn(0));
    loop {
        match other.next().await {
            Seen::Wake => break,
            seen => assert!(matches!(seen, Seen::Circuit(_, false)), "{seen:?}"),
        }
    }
}

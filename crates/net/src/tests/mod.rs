//! Real swarms on loopback sockets, run by machines that do what a test tells them.

mod crowds;
mod guards;
mod messages;
mod relays;

use std::{net::SocketAddr, time::Duration};

use futures::{SinkExt, StreamExt, TryStreamExt, channel::mpsc, future};
use protocol::{
    Body, Effect, Event, Identity, Machine, Message, Millis, PeerKey,
    wire::{Element, Tensor},
};
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_tungstenite::tungstenite::{self, protocol::WebSocketConfig};

use crate::{Acceptor, Error, FRAME_LIMIT, acceptor, byte_stream, run_node, run_volunteer};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "most are messages")]
enum Seen {
    Connected(PeerKey),
    Disconnected(PeerKey),
    Message(PeerKey, Message),
    Garbled(PeerKey, String),
    Circuit(PeerKey, bool),
    Wake,
}

enum Order {
    Now(Vec<Effect<Seen>>),
    OnNextMessage(Vec<Effect<Seen>>),
    WakeIn(Millis),
}

/// Reports every event, and returns the effects that it is handed.
#[derive(Default)]
struct Puppet {
    on_message: Vec<Effect<Seen>>,
    wake_at: Option<Millis>,
}

impl Machine for Puppet {
    type Input = Order;
    type Output = Seen;

    fn handle(&mut self, now: Millis, event: Event<Order>) -> Vec<Effect<Seen>> {
        let mut effects = Vec::new();
        match event {
            Event::Host(Order::Now(ordered)) => effects = ordered,
            Event::Host(Order::OnNextMessage(ordered)) => self.on_message = ordered,
            Event::Host(Order::WakeIn(wait)) => self.wake_at = Some(now + wait),
            Event::Connected(peer) => effects.push(Effect::Host(Seen::Connected(peer))),
            Event::Disconnected(peer) => effects.push(Effect::Host(Seen::Disconnected(peer))),
            Event::Detour { peer, open, .. } => effects.push(Effect::Host(Seen::Circuit(peer, open))),
            Event::Garbled { from, reason } => effects.push(Effect::Host(Seen::Garbled(from, reason))),
            Event::Message { from, message } => {
                effects.push(Effect::Host(Seen::Message(from, message)));
                effects.append(&mut self.on_message);
            }
            Event::Wake => {
                assert!(self.wake_at.take().is_some_and(|due| due <= now), "woken early");
                effects.push(Effect::Host(Seen::Wake));
            }
        }
        effects
    }

    fn wake_at(&self) -> Option<Millis> {
        self.wake_at
    }
}

fn identity(seed: u8) -> Identity {
    Identity::from_seed([seed; 32])
}

/// A message with `size` bytes of content that depend on `round`.
fn message(round: u32, size: usize) -> Message {
    let content: Vec<u8> = (0..size).map(|at| (at % 251) as u8 ^ round as u8).collect();
    let tensors = vec![Tensor::flat("bulk", Element::U8, content)];
    Message { sender: PeerKey([0; 32]), receiver: None, run: 1, round, body: Body::Leave, tensors }
}

/// A test's hold on one running machine.
struct Party {
    key: PeerKey,
    orders: mpsc::UnboundedSender<Order>,
    seen: mpsc::UnboundedReceiver<Seen>,
    running: JoinHandle<Result<(), Error>>,
}

impl Party {
    fn start<F: Future<Output = Result<(), Error>> + Send + 'static>(
        identity: Identity,
        run: impl FnOnce(Identity, mpsc::UnboundedReceiver<Order>, Box<dyn FnMut(Seen) + Send>) -> F,
    ) -> Self {
        let ((orders, inputs), (outputs, seen)) = (mpsc::unbounded(), mpsc::unbounded());
        let key = identity.key();
        let running = run(identity, inputs, Box::new(move |event| drop(outputs.unbounded_send(event))));
        Self { key, orders, seen, running: tokio::spawn(running) }
    }

    fn order(&self, order: Order) {
        self.orders.unbounded_send(order).unwrap();
    }

    fn act(&self, effects: impl IntoIterator<Item = Effect<Seen>>) {
        self.order(Order::Now(effects.into_iter().collect()));
    }

    fn send(&self, to: PeerKey, message: Message) {
        self.act([Effect::Send { to, message }]);
    }

    async fn next(&mut self) -> Seen {
        soon(self.seen.next()).await.expect("the machine has ended")
    }
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("nothing happened")
}

/// A web server that upgrades every request.
async fn serve(listener: TcpListener, acceptor: Acceptor) {
    while let Ok((tcp, remote)) = listener.accept().await {
        tcp.set_nodelay(true).unwrap();
        let config = WebSocketConfig::default().max_frame_size(Some(FRAME_LIMIT)).read_buffer_size(16 << 10);
        let Ok(socket) = tokio_tungstenite::accept_async_with_config(tcp, Some(config)).await else {
            continue;
        };
        let frames = socket.map_ok(tungstenite::Message::into_data);
        let frames = frames.with(|bytes| future::ok(tungstenite::Message::Binary(bytes)));
        acceptor.accept(byte_stream::<_, tungstenite::Error>(frames), remote);
    }
}

/// A node behind a web server.
struct Site {
    address: SocketAddr,
    node: Party,
    server: JoinHandle<()>,
}

impl Site {
    async fn new() -> Self {
        Self::at(([127, 0, 0, 1], 0).into()).await
    }

    async fn at(address: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap();
        let (acceptor, incoming) = acceptor();
        let server = tokio::spawn(serve(listener, acceptor));
        let node = Party::start(identity(0), |identity, inputs, outputs| async move {
            run_node(&identity, incoming, Puppet::default(), inputs, outputs).await
        });
        Self { address, node, server }
    }

    fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A volunteer that both sides have seen connect.
    async fn stranger(&mut self, seed: u8) -> Party {
        let mut stranger = volunteer(seed, self.origin(), self.node.key);
        assert_eq!(stranger.next().await, Seen::Connected(self.node.key));
        assert_eq!(self.node.next().await, Seen::Connected(stranger.key));
        stranger
    }

    /// A volunteer that knows that it has been admitted.
    async fn member(&mut self, seed: u8) -> Party {
        let mut member = self.stranger(seed).await;
        self.node.act([Effect::Admit(member.key), Effect::Send { to: member.key, message: message(0, 0) }]);
        assert_eq!(member.next().await, Seen::Message(self.node.key, message(0, 0)));
        member
    }
}

fn volunteer(seed: u8, origin: String, node: PeerKey) -> Party {
    volunteer_as(identity(seed), origin, node)
}

fn volunteer_as(identity: Identity, origin: String, node: PeerKey) -> Party {
    Party::start(identity, |identity, inputs, outputs| async move {
        run_volunteer(&identity, &origin, node, Puppet::default(), inputs, outputs).await
    })
}

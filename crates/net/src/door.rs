//! Who is admitted to a server, and the few places and bytes that there are for those who are not.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::IpAddr,
    pin::Pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use futures::{AsyncRead, AsyncWrite, task::AtomicWaker};
use libp2p::{Multiaddr, PeerId, multiaddr::Protocol};

use crate::{sources::source, transport::Socket};

/// All that a stranger may send. An honest one stays below it even if it sends on without waiting, as it has
/// only one stream to fill.
pub const RATION: usize = 512 << 10;
/// The most sockets that are not admitted, with or without a finished handshake.
pub const STRANGERS: usize = 512;
/// For this long a stranger keeps its place against others from its own address. Or else a crowd would push
/// out those who are nearly in.
const GRACE: Duration = Duration::from_secs(5);

/// The sockets and their peers. Shared by the driver, the relay and every socket.
#[derive(Clone, Default)]
pub struct Door {
    hall: Arc<Mutex<Hall>>,
    received: Arc<AtomicU64>,
}

#[derive(Default)]
struct Hall {
    /// How many sockets have come.
    arrivals: u64,
    /// The strangers of each address, by their numbers and so oldest first.
    strangers: HashMap<IpAddr, BTreeMap<u64, Arc<Standing>>>,
    places_taken: usize,
    /// Each peer's newest socket, and whether it is admitted.
    peers: HashMap<PeerId, (Ticket, bool)>,
}

#[derive(Clone, Copy)]
struct Ticket {
    source: IpAddr,
    number: u64,
}

struct Standing {
    since: Instant,
    admitted: AtomicBool,
    displaced: AtomicBool,
    reader: AtomicWaker,
}

impl Ticket {
    /// The swarm hands this back once it knows the socket's peer.
    fn address(self) -> Multiaddr {
        Multiaddr::from(self.source).with(Protocol::Memory(self.number))
    }

    fn read(address: &Multiaddr) -> Option<Self> {
        let (source, number) = match address.iter().collect::<Vec<_>>()[..] {
            [Protocol::Ip4(ip), Protocol::Memory(number)] => (ip.into(), number),
            [Protocol::Ip6(ip), Protocol::Memory(number)] => (ip.into(), number),
            _ => return None,
        };
        Some(Self { source, number })
    }
}

impl Hall {
    fn vacate(&mut self, Ticket { source, number }: Ticket) -> Option<Arc<Standing>> {
        let places = self.strangers.get_mut(&source)?;
        let standing = places.remove(&number)?;
        if places.is_empty() {
            self.strangers.remove(&source);
        }
        self.places_taken -= 1;
        Some(standing)
    }

    /// Turns out the oldest stranger of the address that has the most, if that is fair to it.
    fn make_room(&mut self, newcomer: IpAddr) -> Option<()> {
        let oldest = self.strangers.iter().filter_map(|(&source, places)| {
            let (&number, standing) = places.first_key_value()?;
            Some((places.len(), Ticket { source, number }, standing.since))
        });
        let (most, ticket, since) = oldest.max_by_key(|(count, ticket, _)| (*count, !ticket.number))?;
        let own = self.strangers.get(&newcomer).map_or(0, BTreeMap::len);
        let displaced = (own < most || since.elapsed() >= GRACE).then(|| self.vacate(ticket))??;
        displaced.displaced.store(true, Relaxed);
        displaced.reader.wake();
        Some(())
    }
}

impl Door {
    fn hall(&self) -> MutexGuard<'_, Hall> {
        self.hall.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a socket a stranger's place, if there is one for it, and the address by which [`Self::enter`] knows it.
    /// Until its peer is admitted, it breaks if it loses the place or more than [`RATION`] comes from it.
    pub fn arrive(&self, socket: Socket, from: IpAddr) -> Option<(Socket, Multiaddr)> {
        let mut hall = self.hall();
        let ticket = Ticket { source: source(from), number: hall.arrivals };
        if hall.places_taken >= STRANGERS {
            hall.make_room(ticket.source)?;
        }
        let (admitted, displaced, reader) = Default::default();
        let standing = Arc::new(Standing { since: Instant::now(), admitted, displaced, reader });
        hall.strangers.entry(ticket.source).or_default().insert(ticket.number, standing.clone());
        hall.arrivals += 1;
        hall.places_taken += 1;
        let socket = Rationed { socket, door: self.clone(), ticket, standing, left: RATION };
        Some((Box::new(socket), ticket.address()))
    }

    pub fn enter(&self, peer: PeerId, address: &Multiaddr) {
        self.hall().peers.extend(Ticket::read(address).map(|ticket| (peer, (ticket, false))));
    }

    pub fn admit(&self, peer: PeerId) {
        let mut hall = self.hall();
        let Some((ticket, admitted)) = hall.peers.get_mut(&peer) else { return };
        *admitted = true;
        let ticket = *ticket;
        hall.vacate(ticket).inspect(|standing| standing.admitted.store(true, Relaxed));
    }

    pub fn leave(&self, peer: PeerId) {
        self.hall().peers.remove(&peer);
    }

    /// The bytes that all sockets have brought.
    pub fn received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    pub fn has_admitted(&self, peer: PeerId) -> bool {
        self.hall().peers.get(&peer).is_some_and(|(_, admitted)| *admitted)
    }
}

struct Rationed {
    socket: Socket,
    door: Door,
    ticket: Ticket,
    standing: Arc<Standing>,
    left: usize,
}

impl Rationed {
    fn check_place(&self, cx: &Context) -> io::Result<()> {
        if !self.standing.admitted.load(Relaxed) {
            self.standing.reader.register(cx.waker());
            if self.standing.displaced.load(Relaxed) {
                return Err(io::Error::other("another stranger took its place"));
            }
        }
        Ok(())
    }
}

impl Drop for Rationed {
    fn drop(&mut self) {
        self.door.hall().vacate(self.ticket);
    }
}

impl AsyncRead for Rationed {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, out: &mut [u8]) -> Poll<io::Result<usize>> {
        self.check_place(cx)?;
        if self.left == 0 && !self.standing.admitted.load(Relaxed) {
            return Poll::Ready(Err(io::Error::other("a stranger sent too much")));
        }
        let count = ready!(Pin::new(&mut self.socket).poll_read(cx, out))?;
        self.left = self.left.saturating_sub(count);
        self.door.received.fetch_add(count as u64, Relaxed);
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for Rationed {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.check_place(cx)?;
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.check_place(cx)?;
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.check_place(cx)?;
        Pin::new(&mut self.socket).poll_close(cx)
    }
}

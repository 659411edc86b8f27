//! Answers STUN binding requests (RFC 8489), which is how a tab behind a NAT learns its public address.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    time::{Duration, Instant},
};

use stun_types::{
    attribute::XorMappedAddress,
    message::{BINDING, Message, MessageClass, MessageWriteVec},
    prelude::*,
};
use tokio::net::UdpSocket;

use crate::console;

/// The longest request. A browser's has 20 to 28 bytes.
const REQUEST_LIMIT: usize = 548;
/// Answers in a second to one address. A tab asks once for each link, and then every ten seconds, and a few
/// hundred tabs may share an address.
const ADDRESS_RATE: u32 = 1_000;
/// Answers in a second to everybody, which also bounds how many addresses are remembered.
const TOTAL_RATE: u32 = 20_000;

/// Starts to answer on UDP at the web server's address. A node can do without, so it only warns if it cannot.
pub async fn start(address: SocketAddr) {
    match UdpSocket::bind(address).await {
        Ok(socket) => drop(tokio::spawn(serve(socket))),
        Err(error) => console::note(format!(
            "warning: cannot answer STUN on UDP at {address} ({error}), so the shares of tabs behind \
             different routers will go through the node"
        )),
    }
}

async fn serve(socket: UdpSocket) {
    let (mut request, mut allowance) = ([0; REQUEST_LIMIT], Allowance::new(Instant::now()));
    loop {
        // An error is about one datagram, such as an earlier answer that found nobody.
        let Ok((length, sender)) = socket.recv_from(&mut request).await else { continue };
        if let Some(answer) = answer(&request[..length], sender)
            && allowance.take(sender.ip(), Instant::now())
        {
            drop(socket.send_to(&answer, sender).await);
        }
    }
}

/// A sender's address can be forged, so an answer holds that address alone, and all else gets no answer.
fn answer(request: &[u8], sender: SocketAddr) -> Option<Vec<u8>> {
    let request = Message::from_bytes(request).ok()?;
    let understood = request.iter_attributes().all(|(_, it)| !it.get_type().comprehension_required());
    if !(request.has_class(MessageClass::Request) && request.has_method(BINDING) && understood) {
        return None;
    }
    // A socket for both families gives IPv4 senders in IPv6 form.
    let sender = SocketAddr::new(sender.ip().to_canonical(), sender.port());
    let mut answer = Message::builder_success(&request, MessageWriteVec::new());
    answer.add_attribute(&XorMappedAddress::new(sender, request.transaction_id())).ok()?;
    Some(answer.finish())
}

/// The answers of the present second.
struct Allowance {
    since: Instant,
    total: u32,
    by_address: HashMap<IpAddr, u32>,
}

impl Allowance {
    fn new(since: Instant) -> Self {
        Self { since, total: 0, by_address: HashMap::new() }
    }

    fn take(&mut self, address: IpAddr, now: Instant) -> bool {
        if now >= self.since + Duration::from_secs(1) {
            *self = Self::new(now);
        }
        if self.total == TOTAL_RATE {
            return false;
        }
        let count = self.by_address.entry(address).or_default();
        let allowed = *count < ADDRESS_RATE;
        *count += u32::from(allowed);
        self.total += u32::from(allowed);
        allowed
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    /// The cookie and the transaction of the samples in RFC 5769, whose answers give the expected addresses.
    const ID: &str = "2112a442b7e7a701bc34d686fa87dfae";

    fn ask(request: &str, sender: &str) -> Option<String> {
        answer(&hex::decode(request).unwrap(), sender.parse().unwrap()).map(hex::encode)
    }

    #[test]
    fn an_answer_holds_the_senders_address_and_nothing_else() {
        let (request, short) = (format!("00010000{ID}"), format!("0101000c{ID}002000080001a147e112a643"));
        assert_eq!(ask(&request, "192.0.2.1:32853"), Some(short.clone()));
        assert_eq!(ask(&request, "[::ffff:192.0.2.1]:32853"), Some(short));
        assert_eq!(
            ask(&request, "[2001:db8:1234:5678:11:2233:4455:6677]:32853"),
            Some(format!("01010018{ID}002000140002a1470113a9faa5d3f179bc25f4b5bed2b9d9"))
        );
    }

    #[test]
    fn only_a_plain_binding_request_is_answered() {
        // An answer, an indication, an allocation, a request to answer from elsewhere, and wrong lengths.
        let others =
            ["01010000@", "00110000@", "00030000@", "00010008@0003000400000006", "00010008@", "0001"];
        for other in others.into_iter().chain(["00010004@8022ffff", "00010001@00", ""]) {
            assert_eq!(ask(&other.replace('@', ID), "192.0.2.1:9"), None, "{other}");
        }
    }

    #[test]
    fn no_request_makes_it_panic() {
        let mut secrets = protocol::Secrets::seeded(1);
        let kinds = [0x0008_u16, 0x001c, 0x8022, 0x8028];
        for _ in 0..100_000 {
            let [words, first, length, second, other, ..] = secrets.bytes();
            let mut request = hex::decode(format!("000100{:02x}{ID}", words % 48)).unwrap();
            for (kind, length) in [(first, length % 33), (second, other % 33)] {
                request.extend(kinds[usize::from(kind % 4)].to_be_bytes().into_iter().chain([0, length]));
                request.extend(&secrets.bytes()[..usize::from(length).next_multiple_of(4)]);
            }
            request.resize(20 + usize::from(words % 48), 0);
            assert!(answer(&request, (Ipv4Addr::LOCALHOST, 9).into()).is_none_or(|it| it.len() == 32));
        }
    }

    #[test]
    fn one_address_cannot_use_up_the_answers_and_many_cannot_fill_the_memory() {
        let (now, address) = (Instant::now(), |number| IpAddr::from(Ipv4Addr::from_bits(number)));
        let mut allowance = Allowance::new(now);
        assert_eq!((0..50_000).filter(|_| allowance.take(address(0), now)).count(), 1_000);
        assert_eq!((1..50_000).filter(|&number| allowance.take(address(number), now)).count(), 19_000);
        assert_eq!(allowance.by_address.len(), 19_001);
        assert!(allowance.take(address(0), now + Duration::from_secs(1)));
    }
}

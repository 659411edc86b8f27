//! Where sockets come from, and how many one place may hold before they have reached the door.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
};

/// 300 tabs that load the page at once open six each.
const SOCKETS: usize = 4_096;

/// One subscriber has a whole /64 of IPv6.
pub fn source(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}

/// Keeps one address from using up a web server's open files.
#[derive(Default)]
pub struct Sources {
    /// Each socket holds a copy.
    open: HashMap<IpAddr, Arc<()>>,
    prune_at: usize,
}

impl Sources {
    /// Counts a socket for as long as the result is kept. None if its address has too many.
    pub fn count(&mut self, from: IpAddr) -> Option<Arc<()>> {
        if self.open.len() >= self.prune_at {
            self.open.retain(|_, sockets| Arc::strong_count(sockets) > 1);
            self.prune_at = 2 * self.open.len() + 64;
        }
        let sockets = self.open.entry(source(from)).or_default();
        (Arc::strong_count(sockets) <= SOCKETS).then(|| sockets.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_holds_only_so_many_and_is_forgotten_with_its_last() {
        let (mut sources, one) = (Sources::default(), [192, 0, 2, 1].into());
        let mut held: Vec<_> = std::iter::from_fn(|| sources.count(one)).take(2 * SOCKETS).collect();
        assert_eq!(held.len(), SOCKETS);
        assert!((0..1000_u32).all(|other| sources.count(other.to_be_bytes().into()).is_some()));
        assert!(sources.open.len() < 100 && sources.count(one).is_none());
        held.pop();
        assert!(sources.count(one).is_some());
    }
}

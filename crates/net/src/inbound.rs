//! The limits on inbound connections. libp2p's own keep an entry for every peer that has ever connected.

use std::{
    collections::HashSet,
    convert::Infallible,
    task::{Context, Poll},
};

use libp2p::{
    Multiaddr, PeerId,
    core::{Endpoint, transport::PortUse},
    swarm::{ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, ToSwarm, dummy},
};

/// Refuses a connection when too many are in their handshake, or too many are open.
pub struct Inbound {
    opening: Places,
    open: Places,
}

struct Places {
    taken: HashSet<ConnectionId>,
    limit: usize,
}

impl Places {
    fn take(&mut self, id: ConnectionId) -> Result<(), ConnectionDenied> {
        if self.taken.len() >= self.limit {
            return Err(ConnectionDenied::new(format!("there are {} already", self.limit)));
        }
        self.taken.insert(id);
        Ok(())
    }
}

impl Inbound {
    pub fn at_most(opening: usize, open: usize) -> Self {
        let [opening, open] = [opening, open].map(|limit| Places { taken: HashSet::new(), limit });
        Self { opening, open }
    }

    pub fn allow_opening(&mut self, limit: usize) {
        self.opening.limit = limit;
    }
}

impl NetworkBehaviour for Inbound {
    type ConnectionHandler = dummy::ConnectionHandler;
    type ToSwarm = Infallible;

    fn handle_pending_inbound_connection(
        &mut self,
        id: ConnectionId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<(), ConnectionDenied> {
        self.opening.take(id)
    }

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<dummy::ConnectionHandler, ConnectionDenied> {
        self.opening.taken.remove(&id);
        self.open.take(id).map(|()| dummy::ConnectionHandler)
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<dummy::ConnectionHandler, ConnectionDenied> {
        Ok(dummy::ConnectionHandler)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        let id = match event {
            // This also follows a refusal by any other behaviour.
            FromSwarm::ListenFailure(failure) => failure.connection_id,
            FromSwarm::ConnectionClosed(closed) => closed.connection_id,
            _ => return,
        };
        self.opening.taken.remove(&id);
        self.open.taken.remove(&id);
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, never: Infallible) {
        match never {}
    }

    fn poll(&mut self, _: &mut Context) -> Poll<ToSwarm<Infallible, Infallible>> {
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use libp2p::{
        core::ConnectedPoint,
        swarm::{ConnectionClosed, ListenError, ListenFailure},
    };

    use super::*;

    #[test]
    fn a_place_is_free_again_once_its_connection_fails_or_ends() {
        let peer_id = crate::keys::peer_id(protocol::Identity::from_seed([1; 32]).key()).unwrap();
        let (mut inbound, at) = (Inbound::at_most(1, 1), &Multiaddr::empty());
        let id = ConnectionId::new_unchecked;
        let knock =
            |it: &mut Inbound, number| it.handle_pending_inbound_connection(id(number), at, at).is_ok();
        let enter = |it: &mut Inbound, number| {
            it.handle_established_inbound_connection(id(number), peer_id, at, at).is_ok()
        };
        assert!(knock(&mut inbound, 1) && !knock(&mut inbound, 2));
        inbound.on_swarm_event(FromSwarm::ListenFailure(ListenFailure {
            local_addr: at,
            send_back_addr: at,
            error: &ListenError::Aborted,
            connection_id: id(1),
            peer_id: None,
        }));
        assert!(knock(&mut inbound, 3) && enter(&mut inbound, 3));
        assert!(knock(&mut inbound, 4) && !enter(&mut inbound, 4));
        inbound.on_swarm_event(FromSwarm::ConnectionClosed(ConnectionClosed {
            peer_id,
            connection_id: id(3),
            endpoint: &ConnectedPoint::Listener { local_addr: at.clone(), send_back_addr: at.clone() },
            cause: None,
            remaining_established: 0,
        }));
        assert!(knock(&mut inbound, 5) && enter(&mut inbound, 5));
    }
}

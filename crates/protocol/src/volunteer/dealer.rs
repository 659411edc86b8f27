//! The dealer's part in a cohort: getting each sealed share to its holder.

use bytes::Bytes;

use super::{
    Out,
    mesh::Mesh,
    status::{Route, Traffic},
};
use crate::{
    Body, Effect, PeerKey, Signed,
    plan::DealHeader,
    relays::Order,
    wire::{Element, Tensor},
};

/// A deal on its way.
pub struct Dealer {
    header: Signed<DealHeader>,
    /// By holder. There is none for this volunteer itself, or for a holder that has gone.
    parcels: Vec<Option<Parcel>>,
    /// Whether shares may take links between tabs, and not only a relay or the node.
    direct: bool,
    reported: bool,
}

struct Parcel {
    holder: PeerKey,
    sealed: Bytes,
    /// The route that it last took.
    taken: Option<Route>,
    due: bool,
}

impl Dealer {
    pub fn new(
        header: Signed<DealHeader>,
        direct: bool,
        shares: impl Iterator<Item = Option<(PeerKey, Bytes)>>,
    ) -> Self {
        let parcel = |(holder, sealed)| Parcel { holder, sealed, taken: None, due: true };
        Self { header, parcels: shares.map(|share| share.map(parcel)).collect(), direct, reported: false }
    }

    /// Sends every share that has a route. Gives the header for the node once all are on their way.
    pub fn dispatch(
        &mut self,
        mesh: &Mesh,
        traffic: &mut Traffic,
        out: &mut Out,
    ) -> Option<Signed<DealHeader>> {
        for parcel in self.parcels.iter_mut().flatten().filter(|parcel| parcel.due) {
            let route =
                if self.direct { Mesh::route } else { Mesh::detour }(mesh, parcel.holder, parcel.taken);
            let Some((route, hop)) = route else { continue };
            (parcel.taken, parcel.due) = (Some(route), false);
            *match route {
                Route::Direct => &mut traffic.direct,
                Route::Turn => &mut traffic.turn,
                Route::ViaTab => &mut traffic.via_tab,
                Route::ViaRelay => &mut traffic.via_relay,
                Route::Relayed => &mut traffic.relayed,
            } += parcel.sealed.len() as u64;
            let sealed = Tensor::flat("sealed", Element::U8, parcel.sealed.clone());
            let message = out.message(Some(parcel.holder), Body::Share(self.header.clone()), vec![sealed]);
            out.effects.push(match route {
                Route::ViaRelay => Effect::Relay(Order::Send(hop, message)),
                _ => Effect::Send { to: hop, message },
            });
        }
        let all_sent = self.parcels.iter().flatten().all(|parcel| !parcel.due);
        (all_sent && !std::mem::replace(&mut self.reported, true)).then(|| self.header.clone())
    }

    /// A share did not arrive, so it goes again by the next route. The node loses nothing.
    pub fn resend(&mut self, holder: u16, mesh: &mut Mesh, out: &mut Out) {
        let Some(Some(parcel)) = self.parcels.get_mut(usize::from(holder)) else { return };
        match parcel.taken {
            Some(Route::Direct | Route::Turn) => mesh.doubt(parcel.holder),
            Some(Route::ViaRelay) => mesh.circuits.renew(parcel.holder, out),
            _ => {}
        }
        parcel.due = parcel.taken != Some(Route::Relayed);
    }

    pub fn forget(&mut self, holder: PeerKey) {
        for parcel in &mut self.parcels {
            parcel.take_if(|parcel| parcel.holder == holder);
        }
    }
}

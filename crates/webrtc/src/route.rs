//! Whether a link goes straight to its peer, or through a TURN server.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_timer::Delay;
use js_sys::Map;
use libp2p::PeerId;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::RtcPeerConnection;

use crate::browser::{property, settled};

/// ICE mostly changes its mind just after it connects, so the waits between looks double up to the second.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(32);

/// The way that a link's packets take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// From one browser to the other.
    Direct,
    /// Through a TURN server, of either side.
    Turn,
}

/// Tells the route of a transport's links, even once a swarm owns them. See
/// [`Transport::routes`](crate::Transport::routes).
#[derive(Clone, Default)]
pub struct Routes(Arc<Mutex<Links>>);

/// Each link's peer and whether it goes through TURN, oldest first.
type Links = Vec<(PeerId, Weak<AtomicBool>)>;

impl Routes {
    /// The route of the newest link to `peer`, if there is one.
    ///
    /// It is known by the time that the swarm reports the connection. If ICE later takes another route,
    /// that shows within 32 seconds.
    pub fn get(&self, peer: &PeerId) -> Option<Route> {
        let links = self.links();
        let turn = links.iter().rev().filter(|(id, _)| id == peer).find_map(|(_, turn)| turn.upgrade())?;
        Some(if turn.load(Relaxed) { Route::Turn } else { Route::Direct })
    }

    /// Lists a connected link, until the returned work of watching it is dropped.
    pub(crate) async fn watch(self, peer: PeerId, raw: RtcPeerConnection) -> impl Future<Output = ()> {
        let turn = Arc::new(AtomicBool::new(uses_turn(&raw).await.unwrap_or(false)));
        let mut links = self.links();
        links.retain(|(_, turn)| turn.strong_count() > 0);
        links.push((peer, Arc::downgrade(&turn)));
        async move {
            let mut wait = FIRST_WAIT;
            loop {
                Delay::new(wait).await;
                wait = LONGEST_WAIT.min(2 * wait);
                if let Some(found) = uses_turn(&raw).await {
                    turn.store(found, Relaxed);
                }
            }
        }
    }

    fn links(&self) -> MutexGuard<'_, Links> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn uses_turn(raw: &RtcPeerConnection) -> Option<bool> {
    let report = settled(raw.get_stats()).await.ok()?;
    let sdp = property(&property(raw, "remoteDescription"), "sdp").as_string().unwrap_or_default();
    selected_pair_uses_turn(report.unchecked_ref(), &sdp)
}

/// Reads an `RTCStatsReport`, which has the methods of a map. None if no pair of candidates is selected.
pub fn selected_pair_uses_turn(report: &Map, remote_sdp: &str) -> Option<bool> {
    let named = |entry: &JsValue, field| report.get(&property(entry, field));
    // The standard has the transport name the pair. Firefox marks the pair itself.
    let pair = report.values().into_iter().flatten().find_map(|entry| {
        let marked = property(&entry, "selected").is_truthy();
        Some(if marked { entry } else { named(&entry, "selectedCandidatePairId") }).filter(JsValue::is_object)
    })?;
    Some(["localCandidateId", "remoteCandidateId"].into_iter().any(|side| {
        let candidate = named(&pair, side);
        // Behind a TURN server that has a NAT of its own, only the protocol gives the candidate away.
        property(&candidate, "candidateType") == "relay"
            || property(&candidate, "relayProtocol").is_truthy()
            || offered_as_relay(&candidate, remote_sdp)
    }))
}

/// Firefox goes on calling a candidate peer-reflexive if its packets came before the peer's word of it.
fn offered_as_relay(candidate: &JsValue, sdp: &str) -> bool {
    let address = property(candidate, "address").as_string();
    let port = property(candidate, "port").as_f64().map(|port| port as u16);
    address.zip(port).is_some_and(|(address, port)| sdp.contains(&format!(" {address} {port} typ relay")))
}

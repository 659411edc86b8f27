//! The servers that help a tab's links through NATs: the node for STUN, and the study's for TURN.

use std::cell::OnceCell;

use js_sys::{Array, Object, Reflect};
use libp2p::PeerId;
use protocol::turn::Access;
use wasm_bindgen::JsValue;
use web_sys::RtcConfiguration;

use crate::origin::Origin;

pub struct Ice {
    /// The transport holds this same object, and reads it for each new link.
    pub configuration: RtcConfiguration,
    /// From the transport, once there is one.
    pub routes: OnceCell<webrtc::Routes>,
    stun: Option<String>,
}

impl Ice {
    pub fn new(node: &Origin) -> Self {
        let ice =
            Self { configuration: RtcConfiguration::new(), routes: OnceCell::new(), stun: node.stun_url() };
        ice.set_turn(None);
        ice
    }

    /// Whether the link to this peer goes through TURN, if there is one.
    pub fn uses_turn(&self, peer: &PeerId) -> Option<bool> {
        Some(self.routes.get()?.get(peer)? == webrtc::Route::Turn)
    }

    pub fn set_turn(&self, turn: Option<Access>) {
        let stun = self.stun.iter().map(|url| object([("urls", url)]));
        let turn = turn.iter().flat_map(|Access { servers, login }| {
            let (username, password) = (("username", &login.username), ("credential", &login.password));
            servers.iter().map(move |url| object([("urls", url), username, password]))
        });
        self.configuration.set_ice_servers(&stun.chain(turn).collect::<Array>());
    }
}

fn object<const N: usize>(fields: [(&str, &String); N]) -> Object {
    let object = Object::new();
    for (name, value) in fields {
        // Nothing can refuse a field of a plain object.
        let _ = Reflect::set(&object, &name.into(), &JsValue::from_str(value));
    }
    object
}

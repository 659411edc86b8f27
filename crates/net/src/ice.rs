//! The servers that help a tab's links through NATs: the node for STUN, and the study's for TURN.

use js_sys::{Array, Object, Reflect};
use protocol::turn::Access;
use wasm_bindgen::JsValue;
use web_sys::RtcConfiguration;

use crate::origin::Origin;

pub struct Ice {
    /// The transport holds this same object, and reads it for each new link.
    pub configuration: RtcConfiguration,
    stun: Option<String>,
}

impl Ice {
    pub fn new(node: &Origin) -> Self {
        let ice = Self { configuration: RtcConfiguration::new(), stun: node.stun_url() };
        ice.set_turn(None);
        ice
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

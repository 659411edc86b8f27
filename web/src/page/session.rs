//! What a tab keeps across a reload, in `sessionStorage`: its identity and its consent.
//!
//! A tab that may not store anything still works, and is a new volunteer after each reload.

use std::time::Duration;

use futures::{StreamExt, channel::mpsc};
use protocol::{Identity, PeerKey, stored::Stored, volunteer::Consent};
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;
use web_sys::{BroadcastChannel, MessageEvent, Storage};

use crate::{
    browser::{window, within},
    host::new_identity,
};

const IDENTITY: &str = "tabswarm.identity";
const CONSENT: &str = "tabswarm.consent";
/// Present while a page uses the identity. Finding it means a duplicated tab, or one that crashed.
const IN_USE: &str = "tabswarm.in-use";
/// How long the tab that has an identity gets to say so.
const OBJECTION_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Seed([u8; 32]);

impl Stored for Seed {
    const VERSION: u8 = 1;
}

/// The identity from before the reload, or a new one if there is none or a live tab has it.
pub async fn identity() -> Result<Identity, String> {
    let in_use = storage().is_some_and(|storage| matches!(storage.get_item(IN_USE), Ok(Some(_))));
    track_use();
    if let Some(Seed(seed)) = load(IDENTITY) {
        let identity = Identity::from_seed(seed);
        if claim(identity.key(), if in_use { OBJECTION_TIME } else { Duration::ZERO }).await {
            return Ok(identity);
        }
    }
    let identity = new_identity()?;
    store(IDENTITY, Some(&Seed(identity.seed())));
    record_consent(None);
    claim(identity.key(), Duration::ZERO).await;
    Ok(identity)
}

/// What this tab agreed to, and has not left since.
pub fn consent() -> Option<Consent> {
    load(CONSENT)
}

/// Records an agreement, or erases it.
pub fn record_consent(consent: Option<&Consent>) {
    store(CONSENT, consent);
}

/// Tells this origin's other tabs that `key` is ours, and objects from then on when another claims it.
/// False if one objects within `patience`.
async fn claim(key: PeerKey, patience: Duration) -> bool {
    let Ok(channel) = BroadcastChannel::new(&format!("{IDENTITY}.{key}")) else { return patience.is_zero() };
    let (hear, mut heard) = mpsc::unbounded();
    let listener = Closure::<dyn FnMut(MessageEvent)>::new(move |event: MessageEvent| {
        let _ = hear.unbounded_send(event.data());
    });
    channel.set_onmessage(Some(listener.into_js_value().unchecked_ref()));
    let _ = channel.post_message(&"claim".into());
    if !patience.is_zero() && within(patience, heard.next()).await.is_some() {
        channel.close();
        return false;
    }
    wasm_bindgen_futures::spawn_local(async move {
        while heard.next().await.is_some_and(|word| word == "claim") {
            let _ = channel.post_message(&"taken".into());
        }
        // The older tab was frozen or busy, and has objected late. It keeps the key.
        store::<Seed>(IDENTITY, None);
        let _ = window().location().reload();
    });
    true
}

fn track_use() {
    let mark = |in_use: bool| put(IN_USE, in_use.then_some("1"));
    mark(true);
    for (event, in_use) in [("pageshow", true), ("pagehide", false)] {
        let listener = Closure::<dyn Fn()>::new(move || mark(in_use)).into_js_value();
        let _ = window().add_event_listener_with_callback(event, listener.unchecked_ref());
    }
}

fn storage() -> Option<Storage> {
    window().session_storage().ok()?
}

fn load<T: Stored>(name: &str) -> Option<T> {
    T::from_stored(&hex::decode(storage()?.get_item(name).ok()??).ok()?).ok()
}

fn store<T: Stored>(name: &str, record: Option<&T>) {
    put(name, record.map(|record| hex::encode(record.to_stored())).as_deref());
}

fn put(name: &str, text: Option<&str>) {
    let Some(storage) = storage() else { return };
    if text.is_none_or(|text| storage.set_item(name, text).is_err()) {
        let _ = storage.remove_item(name);
    }
}

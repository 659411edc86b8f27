//! Listens for the browser's events that tell of sleep and of other networks.

use std::{cell::Cell, rc::Rc};

use protocol::Millis;
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;
use web_sys::{Event, EventTarget};

use crate::waking::Signs;

/// The last two are the document's, and pass the window on their way there.
const EVENTS: [&str; 3] = ["online", "resume", "visibilitychange"];

pub struct Senses {
    signs: SendWrapper<Rc<Cell<Signs>>>,
    listener: SendWrapper<Closure<dyn Fn(Event)>>,
}

fn window() -> EventTarget {
    js_sys::global().unchecked_into()
}

impl Default for Senses {
    fn default() -> Self {
        let signs = Rc::<Cell<Signs>>::default();
        let seen = signs.clone();
        let listener = Closure::<dyn Fn(Event)>::new(move |event: Event| {
            seen.set(Signs {
                online: seen.get().online || event.type_() == "online",
                stirred: true,
                date: 0,
            });
        });
        for name in EVENTS {
            let _ = window().add_event_listener_with_callback_and_bool(
                name,
                listener.as_ref().unchecked_ref(),
                true,
            );
        }
        Self { signs: SendWrapper::new(signs), listener: SendWrapper::new(listener) }
    }
}

impl Senses {
    /// What has happened since the last call.
    pub fn take(&self) -> Option<Signs> {
        Some(Signs { date: js_sys::Date::now() as Millis, ..Cell::take(&self.signs) })
    }
}

impl Drop for Senses {
    fn drop(&mut self) {
        let listener: &Closure<_> = &self.listener;
        for name in EVENTS {
            let _ = window().remove_event_listener_with_callback_and_bool(
                name,
                listener.as_ref().unchecked_ref(),
                true,
            );
        }
    }
}

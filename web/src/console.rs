//! Sends panics, and the log of this project's crates, to the browser's console.

use std::fmt::Debug;

use tracing::{Event, Level, Metadata, Subscriber, field::Field, level_filters::LevelFilter, span};
use wasm_bindgen::prelude::*;
use web_sys::console;

#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| console::error_1(&panic.to_string().into())));
    let _ = tracing::subscriber::set_global_default(Console);
}

struct Console;

impl Subscriber for Console {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && metadata.target().starts_with("tabswarm")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event) {
        let write = if *event.metadata().level() <= Level::WARN { console::warn_1 } else { console::debug_1 };
        event.record(&mut |_: &Field, value: &dyn Debug| write(&format!("{value:?}").into()));
    }

    // No span is enabled.
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

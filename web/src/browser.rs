//! Small helpers around the browser's interfaces.

use std::{pin::pin, time::Duration};

use futures::future::{Either, select};
use futures_timer::Delay;
use js_sys::{Array, Object, Reflect};
use serde::Serialize;
use wasm_bindgen::prelude::*;

/// The page's window.
pub fn window() -> web_sys::Window {
    js_sys::global().unchecked_into()
}

/// Plain data as JavaScript has it.
pub fn to_js(value: &impl Serialize) -> JsValue {
    serde_wasm_bindgen::to_value(value).unwrap_throw()
}

/// An object with these fields. A name such as `__proto__` is a field like any other.
pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, JsValue)>) -> Object {
    let pairs: Array = fields.into_iter().map(|(name, value)| Array::of2(&name.into(), &value)).collect();
    Object::from_entries(&pairs).unwrap_throw()
}

/// A field of anything, or `undefined` if it has no such field to read.
pub fn field(of: &JsValue, name: &str) -> JsValue {
    Reflect::get(of, &name.into()).unwrap_or(JsValue::UNDEFINED)
}

/// The message of something that JavaScript threw, as a clause to build a sentence with.
pub fn explain(thrown: JsValue) -> String {
    let message = thrown.as_string().or_else(|| thrown.dyn_ref::<js_sys::Error>()?.message().as_string());
    message.as_deref().unwrap_or("the browser gave no reason").trim_end_matches('.').to_owned()
}

/// What `work` gives, unless it takes longer than `time`.
pub async fn within<T>(time: Duration, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), Delay::new(time)).await {
        Either::Left((result, _)) => Some(result),
        Either::Right(_) => None,
    }
}

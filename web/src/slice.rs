//! Fetches this tab's slice of the node's public data.

use std::time::Duration;

use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, Response};

use crate::browser::{explain, window, within};

/// How long the node gets to send it.
const DOWNLOAD_TIME: Duration = Duration::from_secs(180);

pub async fn download(origin: &str, slice: u32) -> Result<Blob, String> {
    let fetch = async {
        let response = JsFuture::from(window().fetch_with_str(&format!("{origin}/data/{slice}"))).await?;
        let response: Response = response.unchecked_into();
        if !response.ok() {
            return Err(format!("it answered with status {}", response.status()).into());
        }
        Ok(JsFuture::from(response.blob()?).await?.unchecked_into())
    };
    let fetched = within(DOWNLOAD_TIME, fetch).await.unwrap_or_else(|| Err("it took too long".into()));
    fetched.map_err(|why| format!("The data could not be fetched from the node: {}.", explain(why)))
}

//! The node itself.

use axum::{Json, extract::State, http::header, response::IntoResponse};
use qrcode::{Color, QrCode};
use serde_json::{Value, json};

use super::{Answer, Api, Given};

pub const DESCRIPTION: &str = include_str!("openapi.json");
/// The blank modules that a reader needs on each side of a QR code.
const QUIET_ZONE: usize = 4;

pub async fn description() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], DESCRIPTION)
}

pub async fn show(State(api): Given) -> Answer<Json<Value>> {
    let join_url = api.join_url()?;
    let (qr, qr_size) = join_url.as_deref().and_then(qr_path).unzip();
    Ok(Json(json!({ "join_url": join_url, "qr": qr, "qr_size": qr_size, "run": api.host.live.borrow().run })))
}

impl Api {
    /// The open link, unless there is none or it has been revoked.
    pub(super) fn join_url(&self) -> Answer<Option<String>> {
        let mut invites = self.with_store(|store| Ok(store.folder().invites()?))?;
        let link = self.door.link.as_ref().filter(|link| invites.holding(link.invite.key()).is_some());
        Ok(link.map(ToString::to_string))
    }
}

/// SVG path data with a unit square for each dark module, and the side of the picture with its margin.
fn qr_path(text: &str) -> Option<(String, usize)> {
    let code = QrCode::new(text).ok()?;
    let (side, modules) = (code.width(), code.into_colors());
    let dark = modules.iter().enumerate().filter(|(_, module)| **module == Color::Dark);
    let squares =
        dark.map(|(at, _)| format!("M{} {}h1v1h-1z", at % side + QUIET_ZONE, at / side + QUIET_ZONE));
    Some((squares.collect(), side + 2 * QUIET_ZONE))
}

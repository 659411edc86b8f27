//! Logins for a study's TURN servers, made from the secret that the node shares with them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, Mac};
use protocol::{Study, turn::Login};
use sha1::Sha1;

/// Not a flag, which every user of the machine could read, and not in the study, which every volunteer does.
const SECRET_VARIABLE: &str = "TABSWARM_TURN_SECRET";
const LIFETIME: Duration = Duration::from_secs(3600);
/// Well within the lifetime, so that clocks need not agree closely.
const RENEWAL: Duration = Duration::from_secs(600);

/// Makes the logins of one run.
pub struct Logins {
    key: Hmac<Sha1>,
    /// By the wall clock, as the servers judge, and which goes on while a machine sleeps.
    made: Option<SystemTime>,
}

impl Logins {
    /// None if the study names no server.
    pub fn of(study: &Study) -> Result<Option<Self>> {
        if study.keys().turn.servers.is_empty() {
            return Ok(None);
        }
        let secret = std::env::var(SECRET_VARIABLE).ok().filter(|secret| !secret.is_empty());
        let secret = secret.with_context(|| {
            format!("the study names TURN servers, so start the node with their secret in {SECRET_VARIABLE}")
        })?;
        Self::new(&secret).map(Some)
    }

    fn new(secret: &str) -> Result<Self> {
        let key = Hmac::new_from_slice(secret.as_bytes()).ok().context("the TURN secret is no key")?;
        Ok(Self { key, made: None })
    }

    /// A new login, if one is due. It is in the form that coturn takes with `use-auth-secret`.
    pub fn renew(&mut self, now: SystemTime) -> Option<Login> {
        if self.made.is_some_and(|made| now.duration_since(made).is_ok_and(|age| age < RENEWAL)) {
            return None;
        }
        self.made = Some(now);
        let expiry = now.duration_since(UNIX_EPOCH).unwrap_or_default() + LIFETIME;
        let username = format!("{}:tabswarm", expiry.as_secs());
        let password = STANDARD.encode(self.key.clone().chain_update(&username).finalize().into_bytes());
        Some(Login { username, password })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_lasts_an_hour_and_is_renewed_long_before() {
        let mut logins = Logins::new("secret").unwrap();
        let mut at = |seconds| logins.renew(UNIX_EPOCH + Duration::from_secs(seconds));
        // The password is from Python's `hmac` module.
        let first =
            Login { username: "4600:tabswarm".into(), password: "qWXw7HSgT6RUwUa/ZmmmaHUjmKI=".into() };
        assert_eq!(at(1000), Some(first));
        assert_eq!(at(1599), None);
        assert_eq!(at(1600).unwrap().username, "5200:tabswarm");
    }
}

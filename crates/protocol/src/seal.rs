//! Sealing a share or a seed to one receiver, with HPKE (X25519, HKDF-SHA256, ChaCha20-Poly1305).

use std::borrow::Cow;

use hpke::{
    Deserializable, Kem as _, OpModeR, OpModeS, Serializable,
    aead::{AeadTag, ChaCha20Poly1305},
    kdf::HkdfSha256,
    kem::X25519HkdfSha256 as Kem,
};
use serde::{Deserialize, Serialize};

use crate::{Digest, PeerKey, Secrets, wire};

const TAG: usize = 16;
const ENCAPSULATED_KEY: usize = 32;

/// What a seal is for. It opens for nothing else, so a deal cannot be copied under another name.
#[derive(Clone, Copy, Serialize)]
pub struct Binding {
    /// The hash of the plan.
    pub plan: Digest,
    /// Who sealed it.
    pub dealer: PeerKey,
    /// The holder's place, or nothing for the seed that goes to the node.
    pub holder: Option<usize>,
}

/// The public half of a key that lasts for one plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SealKey(pub [u8; 32]);

impl SealKey {
    /// Seals `plain`, in place if it is handed over. Gives nothing for a key of low order, to which anybody
    /// could open it.
    pub fn seal<'a>(
        &self,
        binding: Binding,
        plain: impl Into<Cow<'a, [u8]>>,
        secrets: &mut Secrets,
    ) -> Option<Vec<u8>> {
        let mut bytes = plain.into().into_owned();
        let (encapsulated, tag) =
            hpke::single_shot_seal_inout_detached_with_rng::<ChaCha20Poly1305, HkdfSha256, Kem>(
                &OpModeS::Base,
                &Deserializable::from_bytes(&self.0).ok()?,
                &wire::to_bytes(&binding),
                bytes.as_mut_slice().into(),
                &[],
                secrets,
            )
            .ok()?;
        bytes.reserve_exact(TAG + ENCAPSULATED_KEY);
        bytes.extend(tag.to_bytes().into_iter().chain(encapsulated.to_bytes()));
        Some(bytes)
    }
}

/// The secret half.
#[derive(Clone)]
pub struct OpeningKey(<Kem as hpke::Kem>::PrivateKey);

impl OpeningKey {
    /// A new pair.
    pub fn generate(secrets: &mut Secrets) -> (Self, SealKey) {
        let (secret, public) = Kem::derive_keypair(&secrets.bytes());
        (Self(secret), SealKey(public.to_bytes().into()))
    }

    /// What was sealed to this key with this binding, if anything was. What is handed over is opened in place.
    pub fn open<'a>(&self, binding: Binding, sealed: impl Into<Cow<'a, [u8]>>) -> Option<Vec<u8>> {
        let mut bytes = sealed.into().into_owned();
        let (rest, encapsulated) = bytes.split_last_chunk_mut::<ENCAPSULATED_KEY>()?;
        let (body, tag) = rest.split_last_chunk_mut::<TAG>()?;
        hpke::single_shot_open_inout_detached::<ChaCha20Poly1305, HkdfSha256, Kem>(
            &OpModeR::Base,
            &self.0,
            &Deserializable::from_bytes(encapsulated).ok()?,
            &wire::to_bytes(&binding),
            body.into(),
            &[],
            &AeadTag::from_bytes(tag).ok()?,
        )
        .ok()?;
        bytes.truncate(bytes.len() - TAG - ENCAPSULATED_KEY);
        Some(bytes)
    }
}

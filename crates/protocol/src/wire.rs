//! A message as bytes: two bytes of length, a header, a table of slices, then the content.
//!
//! The first three make the [`Head`]. A receiver checks it against its limits, and only then makes
//! room for the content.

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Body, Message, PeerKey};

/// The version of the wire format.
pub const VERSION: u16 = 1;
/// The longest head, without its two bytes of length.
pub const HEAD_LIMIT: usize = 8 << 10;
/// The most slices in one message.
pub const SLICE_LIMIT: usize = 128;
/// The most content that the node takes from a peer that has shown no invite.
pub const STRANGER_LIMIT: usize = 1 << 10;
/// The most content that a volunteer takes before it knows the study.
pub const FIRST_LIMIT: usize = 2 << 20;
/// The longest gossiped message, head and all.
pub const GOSSIP_LIMIT: usize = 128 << 10;

const NAME_LIMIT: usize = 64;
const RANK_LIMIT: usize = 8;
/// The slice that holds the fields of a message's body.
const FIELDS: &str = "fields";

/// Why some bytes are no message.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum WireError {
    /// The peer runs another release.
    #[error(
        "it runs another release of tabswarm, with version {0} of the protocol where this one has version \
         {VERSION}, so the older of the two needs an upgrade"
    )]
    Version(u16),
    /// A stated size is past a limit.
    #[error("its {part} of {size} is over the limit of {limit}")]
    Oversized {
        /// What is too large.
        part: &'static str,
        /// The size that the peer stated.
        size: u64,
        /// The most that is accepted.
        limit: usize,
    },
    /// Some part does not parse.
    #[error("its {0} is garbled")]
    Garbled(&'static str),
}

/// The type of a tensor's elements, which are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "named as in Rust")]
pub enum Element {
    U8,
    U32,
    U64,
    F32,
}

impl Element {
    fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U32 | Self::F32 => 4,
            Self::U64 => 8,
        }
    }
}

/// A row of the table: what one stretch of the content is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// What the receiver looks it up by.
    pub name: String,
    /// The type of its elements.
    pub element: Element,
    /// Its dimensions, outermost first.
    pub shape: Vec<u32>,
}

impl Slice {
    fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.element.bytes() as u64, |size, &side| size.saturating_mul(side.into()))
    }
}

/// A slice with its content.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    slice: Slice,
    data: Bytes,
}

impl Tensor {
    /// A tensor of one dimension. A last element that is not whole is left out.
    pub fn flat(name: &str, element: Element, data: impl Into<Bytes>) -> Self {
        let mut data = data.into();
        let count = data.len() / element.bytes();
        data.truncate(count * element.bytes());
        Self { slice: Slice { name: name.to_owned(), element, shape: vec![count as u32] }, data }
    }

    /// The same content in another shape, if that has as many elements.
    pub fn reshaped(mut self, shape: &[u32]) -> Option<Self> {
        self.slice.shape = shape.to_vec();
        (self.slice.bytes() == self.data.len() as u64).then_some(self)
    }

    /// Its name, element type and shape.
    pub fn slice(&self) -> &Slice {
        &self.slice
    }

    /// Its content.
    pub fn data(&self) -> &Bytes {
        &self.data
    }
}

impl std::fmt::Debug for Tensor {
    // The content may be a share, so it stays out of logs.
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.slice.fmt(out)
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    version: u16,
    sender: PeerKey,
    receiver: Option<PeerKey>,
    code: u8,
    run: u32,
    round: u32,
}

/// A header and a table that are within the limits.
#[derive(Debug)]
pub struct Head {
    header: Header,
    table: Vec<Slice>,
    content_length: usize,
}

impl Head {
    /// The length of the head that follows a message's first two bytes.
    pub fn length(prefix: [u8; 2]) -> Result<usize, WireError> {
        within("head", u16::from_le_bytes(prefix).into(), HEAD_LIMIT)
    }

    /// Reads a head, and refuses it if it announces more than `limit` bytes of content.
    pub fn decode(bytes: &[u8], limit: usize) -> Result<Self, WireError> {
        let (version, _) = take(bytes, "header")?;
        if version != VERSION {
            return Err(WireError::Version(version));
        }
        let (header, bytes) = take(bytes, "header")?;
        let (rows, _) = take(bytes, "table")?;
        within("count of slices", rows, SLICE_LIMIT)?;
        let table: Vec<Slice> = from_bytes(bytes).ok_or(WireError::Garbled("table"))?;
        for (row, slice) in table.iter().enumerate() {
            within("slice name", slice.name.len() as u64, NAME_LIMIT)?;
            within("count of dimensions", slice.shape.len() as u64, RANK_LIMIT)?;
            if table[..row].iter().any(|earlier| earlier.name == slice.name) {
                return Err(WireError::Garbled("table"));
            }
        }
        let size = table.iter().map(Slice::bytes).fold(0, u64::saturating_add);
        Ok(Self { header, table, content_length: within("content", size, limit)? })
    }

    /// How many bytes of content follow.
    pub fn content_length(&self) -> usize {
        self.content_length
    }

    /// Joins the head to its content, which is not copied.
    pub fn into_message(self, mut content: Bytes) -> Result<Message, WireError> {
        if content.len() != self.content_length {
            return Err(WireError::Garbled("content"));
        }
        let Header { sender, receiver, code, run, round, .. } = self.header;
        let mut body = vec![code];
        let mut tensors = Vec::new();
        for slice in self.table {
            let data = content.split_to(slice.bytes() as usize);
            if slice.name == FIELDS {
                body.extend_from_slice(&data);
            } else {
                tensors.push(Tensor { slice, data });
            }
        }
        // From 128 up, postcard would read the first byte of the fields as part of the code.
        let body: Body = from_bytes(&body).filter(|_| code < 128).ok_or(WireError::Garbled("body"))?;
        Ok(Message { sender, receiver, run, round, body, tensors })
    }
}

impl Message {
    /// The message as pieces to write one after another, so that no tensor is copied.
    pub fn encode(&self) -> Vec<Bytes> {
        // Postcard starts an enum with the number of its variant, which is the message code.
        let mut fields = Bytes::from(to_bytes(&self.body));
        let code = fields.split_to(1)[0];
        let fields = (!fields.is_empty()).then(|| Tensor::flat(FIELDS, Element::U8, fields));
        let tensors = || fields.iter().chain(&self.tensors);

        let Self { sender, receiver, run, round, .. } = *self;
        let header = Header { version: VERSION, sender, receiver, code, run, round };
        let head = to_bytes(&(header, tensors().map(Tensor::slice).collect::<Vec<_>>()));
        let head = [&(head.len() as u16).to_le_bytes()[..], &head].concat();
        [head.into()].into_iter().chain(tensors().map(|tensor| tensor.data.clone())).collect()
    }

    /// How many bytes it takes on the wire.
    pub fn wire_length(&self) -> usize {
        self.encode().iter().map(Bytes::len).sum()
    }

    /// Reads a whole message with at most `limit` bytes of content.
    pub fn decode(bytes: Bytes, limit: usize) -> Result<Self, WireError> {
        let cut = WireError::Garbled("head");
        let Some((prefix, rest)) = bytes.split_first_chunk() else { return Err(cut) };
        let head = rest.get(..Head::length(*prefix)?).ok_or(cut)?;
        Head::decode(head, limit)?.into_message(bytes.slice(prefix.len() + head.len()..))
    }
}

fn within(part: &'static str, size: u64, limit: usize) -> Result<usize, WireError> {
    if size > limit as u64 { Err(WireError::Oversized { part, size, limit }) } else { Ok(size as usize) }
}

fn take<'a, T: DeserializeOwned>(bytes: &'a [u8], part: &'static str) -> Result<(T, &'a [u8]), WireError> {
    postcard::take_from_bytes(bytes).map_err(|_| WireError::Garbled(part))
}

/// Postcard, with no byte left over.
pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().and_then(|(value, rest)| rest.is_empty().then_some(value))
}

pub(crate) fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("postcard writes any of our types to memory")
}

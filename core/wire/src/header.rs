//! The handshake, and the headers of everything after it.

use serde::{Deserialize, Serialize};

use crate::{Blob, Container, ErrorCode, Malformed, Put, Raw, Reader, Zxid};

/// The xids that have a meaning of their own.
pub mod xid {
    pub const EVENT: i32 = -1;
    pub const PING: i32 = -2;
    pub const AUTH: i32 = -4;
    pub const SET_WATCHES: i32 = -8;
}

const PROTOCOL_VERSION: i32 = 0;

/// A client's first frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConnectRequest<B = Blob> {
    pub last_zxid_seen: Zxid,
    pub timeout_ms: i32,
    /// Zero asks for a new session.
    pub session_id: i64,
    pub password: B,
    /// Whether a read-only server will do. Old clients leave the byte out.
    pub read_only: Option<bool>,
}

impl<'a> ConnectRequest<Raw<'a>> {
    pub fn decode(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(payload);
        let _protocol_version = reader.int()?;
        Ok(ConnectRequest {
            last_zxid_seen: reader.zxid()?,
            timeout_ms: reader.int()?,
            session_id: reader.long()?,
            password: reader.buf()?,
            read_only: reader.bool().ok(),
        })
    }
}

impl<B: Container> ConnectRequest<B> {
    /// Appends the payload.
    pub fn encode(&self, out: &mut impl Put) {
        out.write_int(PROTOCOL_VERSION);
        out.write_zxid(self.last_zxid_seen);
        out.write_int(self.timeout_ms);
        out.write_long(self.session_id);
        out.write_buf(self.password.raw());
        if let Some(read_only) = self.read_only {
            out.write_bool(read_only);
        }
    }
}

/// A server's first frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConnectResponse<B = Blob> {
    pub timeout_ms: i32,
    pub session_id: i64,
    pub password: B,
    /// The server's mode, present if the request had the byte.
    pub read_only: Option<bool>,
}

impl<'a> ConnectResponse<Raw<'a>> {
    /// The answer for a session that is over, or a wrong password.
    pub fn expired(read_only: Option<bool>) -> Self {
        ConnectResponse { timeout_ms: 0, session_id: 0, password: Some(&[0; 16]), read_only }
    }

    pub fn decode(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(payload);
        let _protocol_version = reader.int()?;
        Ok(ConnectResponse {
            timeout_ms: reader.int()?,
            session_id: reader.long()?,
            password: reader.buf()?,
            read_only: reader.bool().ok(),
        })
    }
}

impl<B: Container> ConnectResponse<B> {
    pub fn is_expired(&self) -> bool {
        self.timeout_ms <= 0
    }

    pub fn copied(&self) -> ConnectResponse {
        let ConnectResponse { timeout_ms, session_id, read_only, .. } = *self;
        let password = Blob::copy(self.password.raw());
        ConnectResponse { timeout_ms, session_id, password, read_only }
    }

    /// Appends the payload.
    pub fn encode(&self, out: &mut impl Put) {
        out.write_int(PROTOCOL_VERSION);
        out.write_int(self.timeout_ms);
        out.write_long(self.session_id);
        out.write_buf(self.password.raw());
        if let Some(read_only) = self.read_only {
            out.write_bool(read_only);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    pub xid: i32,
    /// Perhaps no known [`OpCode`](crate::OpCode).
    pub opcode: i32,
}

impl RequestHeader {
    pub const SIZE: usize = 8;

    #[inline]
    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(RequestHeader { xid: reader.int()?, opcode: reader.int()? })
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Put) {
        out.write_int(self.xid);
        out.write_int(self.opcode);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyHeader {
    pub xid: i32,
    pub zxid: Zxid,
    /// A body follows only if this is [`ErrorCode::Ok`].
    pub err: ErrorCode,
}

impl ReplyHeader {
    pub const SIZE: usize = 16;

    #[inline]
    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(ReplyHeader {
            xid: reader.int()?,
            zxid: reader.zxid()?,
            err: ErrorCode::decode(reader)?,
        })
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Put) {
        let mut bytes = [0; ReplyHeader::SIZE];
        bytes[0..4].copy_from_slice(&self.xid.to_be_bytes());
        bytes[4..12].copy_from_slice(&self.zxid.0.to_be_bytes());
        bytes[12..16].copy_from_slice(&(self.err as i32).to_be_bytes());
        out.write_raw(&bytes);
    }
}

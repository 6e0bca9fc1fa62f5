//! Versioned registers that can be created and deleted: a second, tiny model that makes histories.

use zoosim_wire::{Blob, Create, CreateMode, ErrorCode, Request, Response, Stat, Zxid};

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Create(u32),
    Set(u32, i32),
    Delete(i32),
    Get,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Register {
    pub value: u32,
    pub version: i32,
}

/// The register as the call left it; a delete tells nothing.
pub type Outcome = Result<Register, ErrorCode>;

/// A register that may be absent, with its czxid and mzxid.
#[derive(Clone, Copy, Default)]
pub struct Node(pub Option<Register>, Zxid, Zxid);

fn data(value: u32) -> Blob {
    value.to_string().into()
}

impl Call {
    pub fn apply(self, slot: &mut Option<Register>) -> Outcome {
        match (self, *slot) {
            (Call::Create(value), None) => Ok(*slot.insert(Register { value, version: 0 })),
            (Call::Create(_), Some(_)) => Err(ErrorCode::NodeExists),
            (_, None) => Err(ErrorCode::NoNode),
            (Call::Set(_, asked) | Call::Delete(asked), Some(old))
                if ![-1, old.version].contains(&asked) =>
            {
                Err(ErrorCode::BadVersion)
            }
            (Call::Set(value, _), Some(old)) => {
                Ok(*slot.insert(Register { value, version: old.version + 1 }))
            }
            (Call::Delete(_), Some(_)) => {
                *slot = None;
                Ok(Register::default())
            }
            (Call::Get, Some(register)) => Ok(register),
        }
    }

    pub fn is_write(self) -> bool {
        !matches!(self, Call::Get)
    }

    pub fn request(self, key: usize) -> Request {
        let path = Blob::from(format!("/{key}"));
        match self {
            Call::Create(value) => {
                Request::Create(Create::new(path, data(value), CreateMode::Persistent))
            }
            Call::Set(value, version) => Request::SetData { path, data: data(value), version },
            Call::Delete(version) => Request::Delete { path, version },
            Call::Get => Request::GetData { path, watch: false },
        }
    }
}

impl Node {
    pub fn apply(&mut self, call: Call, zxid: Zxid) -> Outcome {
        let outcome = call.apply(&mut self.0);
        match (call, outcome) {
            (Call::Create(_), Ok(_)) => (self.1, self.2) = (zxid, zxid),
            (Call::Set(..), Ok(_)) => self.2 = zxid,
            _ => {}
        }
        outcome
    }

    /// A reply that claims `outcome`, with this node's zxids.
    pub fn reply(&self, key: usize, call: Call, outcome: Outcome) -> Result<Response, ErrorCode> {
        let Register { value, version } = outcome?;
        let (czxid, mzxid, data_length) = (self.1, self.2, value.to_string().len() as i32);
        let stat = Stat { czxid, mzxid, pzxid: czxid, version, data_length, ..Stat::default() };
        Ok(match call {
            Call::Create(_) => Response::Created { path: format!("/{key}").into(), stat },
            Call::Set(..) => Response::Stat(stat),
            Call::Delete(_) => Response::Empty,
            Call::Get => Response::Data { data: data(value), stat },
        })
    }
}

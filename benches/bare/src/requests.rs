use bytes::Bytes;
use zoosim_wire::{Blob, Create, CreateMode, Request};

/// Requests, encoded ahead of the measurement.
pub struct Requests {
    pub frames: Bytes,
    pub count: usize,
}

impl Requests {
    pub fn new(count: usize, request: impl Fn(usize) -> Request) -> Requests {
        let mut frames = Vec::new();
        (0..count).for_each(|n| request(n).encode_frame(n as i32 + 1, &mut frames));
        Requests { frames: frames.into(), count }
    }

    pub fn creates(count: usize) -> Requests {
        let create = |n| Create::new(format!("/node-{n}"), value(), CreateMode::Persistent);
        Requests::new(count, |n| Request::Create(create(n)))
    }

    pub fn sets(count: usize) -> Requests {
        let path = |n| format!("/node-{n}").into();
        Requests::new(count, |n| Request::SetData { path: path(n), data: value(), version: -1 })
    }
}

fn value() -> Blob {
    vec![b'v'; 100].into()
}

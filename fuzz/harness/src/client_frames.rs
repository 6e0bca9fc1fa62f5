//! The client protocol, both ways. What decodes must encode to bytes that decode the same.

use std::time::Duration;

use zoosim_client::{Event, Session, Settings};
use zoosim_wire::{ConnectRequest, ConnectResponse, OpCode, Reader, Request, Response, path};

pub fn run(input: &[u8]) {
    let mut reader = Reader::new(input);
    let Some(opcode) = reader.int().ok().and_then(OpCode::from_repr) else {
        _ = (ConnectRequest::decode(input), ConnectResponse::decode(input), path::validate(input));
        return feed_a_session(input);
    };
    if let Ok(request) = Request::decode(opcode, reader.rest()) {
        let mut again = Vec::new();
        request.encode(&mut again);
        assert_eq!(Request::decode(request.opcode(), &again), Ok(request.clone()), "{request}");
    }
    if let Ok(response) = Response::decode(opcode, reader.rest()) {
        let mut again = Vec::new();
        response.encode(&mut again);
        assert_eq!(Response::decode(opcode, &again), Ok(response.clone()), "{response}");
    }
}

/// As if from a server, in pieces, while requests wait for replies.
fn feed_a_session(input: &[u8]) {
    let mut session = Session::new(Settings::default());
    let emit = &mut |event: Event<'_, ()>| {
        if let Event::Reply { answer, .. } = event {
            _ = answer.decode();
        }
    };
    for (second, piece) in (0..).zip(input.chunks(41)) {
        let now = Duration::from_secs(second);
        let watch: Request = Request::GetData { path: "/a".into(), watch: true };
        _ = session.submit(&watch, ());
        session.poll(now, emit);
        session.handle_bytes(now, piece, emit);
    }
}

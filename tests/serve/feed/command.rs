//! `zoosim feed`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use zoosim_client::{CreateMode, CreateOptions, Op};
use zoosim_wire::{ErrorCode, OpCode, Put, Reader, ReplyHeader, Zxid, write_frame};

use super::{ALICE, connect, private, standalone, write_past_snapshots};
use crate::{ZOOSIM, started};

fn command(hosts: impl ToString, args: &[&str]) -> Command {
    let mut command = Command::new(ZOOSIM);
    command.args(["feed", "--hosts", &hosts.to_string()]).args(args);
    command
}

/// The lines, or else the message.
fn feed(hosts: impl ToString, args: &[&str]) -> Result<Vec<Value>, String> {
    let output = command(hosts, args).output().unwrap();
    match output.status.code() {
        Some(0) => Ok(output.stdout.lines().map(|line| line.unwrap().parse().unwrap()).collect()),
        Some(2) => Err(String::from_utf8(output.stderr).unwrap()),
        other => panic!("exit status {other:?}"),
    }
}

fn kinds(line: &Value) -> Vec<&str> {
    line["events"].as_array().unwrap().iter().map(|it| it["type"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn it_prints_a_line_for_each_transaction_and_resumes_from_any() {
    let (server, zk) = standalone("").await;
    let host = server.host(0);
    let open = CreateMode::Persistent;
    zk.multi([Op::create("/a", "", open), Op::create("/a/b", [0xff], open)]).await.unwrap();
    zk.create("/ab", "s3cret", CreateOptions::new(open).acl(private())).await.unwrap();
    let set = zk.set("/a", "two\nlines", None).await.unwrap();
    zk.set_acl("/a", private(), None).await.unwrap();

    let lines = feed(host, &["--since", "0", "/a"]).unwrap();
    let expected = [vec!["created", "created"], vec!["data_changed"], vec!["acl_changed"]];
    assert_eq!(lines.iter().map(kinds).collect::<Vec<_>>(), expected);
    assert_eq!(lines[0]["events"][1]["data"], json!([255]));
    assert_eq!(lines[1]["zxid"], set.mzxid.0);
    let event = json!({"type": "data_changed", "path": "/a", "data": "two\nlines", "version": 1});
    assert_eq!(lines[1]["events"][0], event);
    let position = format!("{}@{}", lines[0]["zxid"], lines[0]["history"].as_str().unwrap());
    assert_eq!(feed(host, &["--since", &position, "/a"]).unwrap(), lines[1..]);

    let copy = |args| feed(host, args).unwrap()[0]["events"][0]["data"].clone();
    assert_eq!(copy(&["--copy", "/ab"]), Value::Null);
    assert_eq!(copy(&["--copy", "/ab", "--auth", ALICE.0]), "s3cret");
    assert!(feed(host, &["--since", "0", "a"]).unwrap_err().contains("must start with '/'"));
}

#[tokio::test]
async fn it_names_the_oldest_position_when_one_is_purged() {
    let (server, zk) = standalone("snapCount=100").await;
    write_past_snapshots(&zk, &server, 0, 4).await;
    // A snapshot that is still being written moves the oldest position on again.
    let mut tried = vec!["0".to_owned()];
    let lines = loop {
        let message = match feed(server.host(0), &["--since", &tried[tried.len() - 1], "/quiet"]) {
            Ok(lines) => break lines,
            Err(message) => message,
        };
        let (_, oldest) = message.split_once("has been purged; the oldest available is ").unwrap();
        assert!(!tried.iter().any(|earlier| earlier == oldest), "{message}");
        tried.push(oldest.into());
    };
    assert!(tried.len() > 1, "nothing was purged");
    assert!(!lines.is_empty() && lines.iter().all(|line| kinds(line).is_empty()));
}

#[tokio::test]
async fn it_follows_across_a_crash() {
    let (mut server, zk) = standalone("").await;
    zk.ensure_path("/a").await.unwrap();
    let mut command = command(server.host(0), &["--copy", "--follow", "/a"]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = || lines.next().unwrap().unwrap().parse::<Value>().unwrap();
    let copy = next();
    server.kill_all();
    let (server, _) = started(server);
    connect(server.host(0)).await.delete("/a", None).await.unwrap();
    let change = next();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!((&copy["copy"], kinds(&copy)), (&json!(true), vec!["created"]));
    assert_eq!(change["events"], json!([{"type": "deleted", "path": "/a"}]));
}

/// Answers as Apache ZooKeeper does: an opcode that it does not know ends the connection.
fn serve_without_a_feed(listener: TcpListener) {
    for mut socket in listener.incoming().flatten() {
        let (mut length, mut greeted, mut open) = ([0; 4], false, true);
        while open && socket.read_exact(&mut length).is_ok() {
            let (mut frame, mut reply) = (vec![0; i32::from_be_bytes(length) as usize], Vec::new());
            socket.read_exact(&mut frame).unwrap();
            let mut request = Reader::new(&frame);
            let (xid, opcode) = (request.int().unwrap(), request.int().unwrap());
            write_frame(&mut reply, |out| {
                if !std::mem::replace(&mut greeted, true) {
                    [0, 10_000, 0, 1].into_iter().for_each(|int| out.write_int(int));
                    return out.write_bytes(&[0; 16]);
                }
                open = opcode != OpCode::Feed as i32;
                let err = if open { ErrorCode::Ok } else { ErrorCode::Unimplemented };
                ReplyHeader { xid, zxid: Zxid::ZERO, err }.encode(out);
                out.write_raw(request.rest());
            });
            _ = socket.write_all(&reply);
        }
    }
}

#[test]
fn it_says_so_when_the_server_has_no_feed() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    std::thread::spawn(|| serve_without_a_feed(listener));
    assert!(feed(host, &["--since", "0"]).unwrap_err().contains("has no change feed"));
}

use proptest::collection::vec;
use proptest::prelude::*;
use zoosim_wire::{BadLength, Framer, Put, write_frame};

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn frames_survive_any_cuts_and_pauses(
        payloads in vec(vec(any::<u8>(), 0..40), 0..12),
        // How many bytes arrive, and how many frames are read before a pause.
        turns in vec((0..70usize, 0..3usize), 0..30),
    ) {
        let mut stream = Vec::new();
        for payload in &payloads {
            write_frame(&mut stream, |out| out.write_raw(payload));
        }
        let (mut framer, mut rest, mut read) = (Framer::new(40), &stream[..], Vec::new());
        for (arriving, wanted) in turns.into_iter().chain([(usize::MAX, payloads.len() + 1)]) {
            let mut frames = framer.feed(rest.split_off(..arriving.min(rest.len())).unwrap());
            for _ in 0..wanted {
                read.extend(frames.next_frame().unwrap().map(<[u8]>::to_vec));
            }
        }
        prop_assert_eq!(read, payloads);
        prop_assert_eq!(framer.held(), 0);
    }
}

#[test]
fn a_whole_frame_is_not_copied_even_behind_a_split_one() {
    let mut framer = Framer::default();
    drop(framer.feed(b"\0\0\0\x02a"));
    let input = b"b\0\0\0\x01c";
    let mut frames = framer.feed(input);
    assert_eq!(frames.next_frame(), Ok(Some(&b"ab"[..])));
    assert!(std::ptr::eq(frames.next_frame().unwrap().unwrap(), &input[5..]));
}

#[test]
fn a_bad_length_is_refused_before_its_payload_arrives() {
    for length in [9i32, -1, i32::MIN, i32::MAX] {
        let error = Framer::new(8).feed(&length.to_be_bytes()).next_frame().unwrap_err();
        assert_eq!(error, BadLength { length, limit: 8 });
    }
    assert_eq!(Framer::new(8).feed(&8i32.to_be_bytes()).next_frame(), Ok(None));
}

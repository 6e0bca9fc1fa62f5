#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| zoosim_fuzz_harness::client_frames::run(input));

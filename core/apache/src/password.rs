//! Apache stores no session passwords: each is drawn from `java.util.Random`, seeded by the id.

const SECRET: i64 = 0xb341_5c00;
const MULTIPLIER: i64 = 0x5_deec_e66d;

pub fn of(session: i64) -> [u8; 16] {
    let mut seed = session ^ SECRET ^ MULTIPLIER;
    let mut password = [0; 16];
    for part in password.as_chunks_mut().0 {
        // The generator has 48 bits, and those above them never reach its output.
        seed = seed.wrapping_mul(MULTIPLIER).wrapping_add(0xb);
        *part = ((seed >> 16) as u32).to_le_bytes();
    }
    password
}

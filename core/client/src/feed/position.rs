//! Where a reader stands.

use std::fmt;
use std::str::FromStr;

use zoosim_wire::Zxid;

/// A place in the write order: all up to this zxid has been read. As text it is `ZXID@HISTORY`, or
/// the zxid alone, in decimal or as `0x` and hex. The default is before the first transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position {
    pub zxid: Zxid,
    /// Names the ensemble, so that another one refuses the position. 0 if it is not known.
    pub history: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a zxid such as 0, 4294967301 or 0x100000005, perhaps with @HISTORY after it")]
pub struct BadPosition;

impl From<Zxid> for Position {
    fn from(zxid: Zxid) -> Position {
        Position { zxid, history: 0 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.history {
            0 => self.zxid.fmt(f),
            history => write!(f, "{}@{history:016x}", self.zxid),
        }
    }
}

impl FromStr for Position {
    type Err = BadPosition;

    fn from_str(text: &str) -> Result<Position, BadPosition> {
        let text = text.trim_start_matches('\u{feff}').trim().to_ascii_lowercase();
        let (zxid, history) = text.split_once('@').unwrap_or((&text, "0"));
        let zxid = zxid.strip_prefix("0x").map_or(zxid.parse(), |hex| i64::from_str_radix(hex, 16));
        Ok(Position {
            zxid: Zxid(zxid.ok().filter(|&zxid| zxid >= 0).ok_or(BadPosition)?),
            history: u64::from_str_radix(history, 16).map_err(|_| BadPosition)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_reads_back_from_text() {
        let position = Position { zxid: Zxid::new(1, 10), history: 0xab };
        for text in [&position.to_string(), "4294967306@ab", "\u{feff} 0X10000000A@AB\r\n"] {
            assert_eq!(text.parse(), Ok(position));
        }
        assert_eq!("0".parse(), Ok(Position::default()));
        for text in ["", "-1", "0x", "0x-1", "ten", "1@", "1@x", "@1", "0x8000000000000000"] {
            assert_eq!(text.parse::<Position>(), Err(BadPosition), "{text}");
        }
    }
}

//! What each server has vouched for, against what its files hold: I2, I10, I12 and the half of I9
//! that is about truncation.

use std::collections::BTreeMap;

use super::{At, Ledger};
use crate::Property::{self, *};
use crate::{Disk, ServerEvent, ServerId, Violation};

#[derive(Default)]
pub struct Disks(BTreeMap<ServerId, Promises>);

#[derive(Default)]
struct Promises {
    /// The least that its files must hold.
    owed: Disk,
    /// The epochs that it last reported as stored.
    stored: (u32, u32),
    /// Whether its files are yet to be compared with its latest ack.
    just_acked: bool,
    /// Damage may lie unnoticed for any time, so this never clears.
    tampered: bool,
}

impl Disks {
    pub fn observe(
        &mut self,
        at: At,
        event: ServerEvent,
        ledger: &Ledger,
    ) -> Result<(), Violation> {
        let server = self.0.entry(at.server).or_default();
        let owed = &mut server.owed;
        match event {
            ServerEvent::Wiped => *server = Promises { tampered: true, ..Promises::default() },
            ServerEvent::Rotted => server.tampered = true,
            ServerEvent::Stopped => server.just_acked = false,
            ServerEvent::EpochChosen { epoch, accepted } => {
                if let Some((other, taken)) = accepted.iter().find(|(_, taken)| *taken >= epoch) {
                    let what =
                        format!("chose epoch {epoch}, though server {other} had accepted {taken}");
                    return at.broke(I2, what);
                }
            }
            ServerEvent::EpochsStored { accepted, current } => {
                let (was_accepted, was_current) = server.stored;
                if accepted < was_accepted || current < was_current || current > accepted {
                    let what = format!(
                        "stored accepted epoch {accepted} and current epoch {current} over \
                         {was_accepted} and {was_current}"
                    );
                    return at.broke(I2, what);
                }
                server.stored = (accepted, current);
            }
            ServerEvent::AckedEpoch { epoch } => {
                owed.accepted = owed.accepted.max(epoch);
                server.just_acked = true;
            }
            ServerEvent::AckedNewLeader { epoch, last } => {
                *owed = Disk { accepted: epoch, current: epoch, last, damaged: false };
                server.just_acked = true;
            }
            ServerEvent::Acked { zxid } => {
                owed.last = zxid;
                server.just_acked = true;
            }
            // A snapshot may take the place of entries that were never committed.
            ServerEvent::SnapStarted => owed.last = ledger.common(owed.last, ledger.committed()),
            ServerEvent::Truncated { to } => {
                // A leader that is already deposed may drop what its successor has adopted.
                let safe = ledger.common(owed.last, ledger.delivered_before(owed.accepted));
                let needed = safe.max(ledger.zxid_at(ledger.position(at.server)));
                if to < needed {
                    let what = format!("truncated its log to {to}, though {needed} was delivered");
                    return at.broke(I9, what);
                }
                if to < owed.last {
                    owed.last = ledger.common(owed.last, to);
                }
            }
            ServerEvent::Durable(disk) => {
                let property = if std::mem::take(&mut server.just_acked) { I10 } else { I12 };
                server.compare(at, disk, property, ledger)?;
            }
            ServerEvent::Recovered(disk) => server.compare(at, Ok(disk), I12, ledger)?,
            _ => {}
        }
        Ok(())
    }
}

impl Promises {
    fn compare(
        &mut self,
        at: At,
        disk: Result<Disk, &str>,
        property: Property,
        ledger: &Ledger,
    ) -> Result<(), Violation> {
        let disk = match disk {
            Ok(disk) if !disk.damaged => disk,
            _ if self.tampered => {
                *self = Promises { tampered: true, ..Promises::default() };
                return Ok(());
            }
            Ok(_) => return at.broke(I12, "finds its files damaged, though none was".into()),
            Err(why) => return at.broke(I12, format!("could not recover from its files: {why}")),
        };
        let (Disk { accepted, current, last, .. }, owed) = (disk, self.owed);
        if !ledger.covers(last, owed.last) {
            let what = format!(
                "acknowledged {}, but the history on its disk ends at {last} and lacks it",
                owed.last
            );
            return at.broke(property, what);
        }
        if accepted < owed.accepted || current < owed.current {
            let what = format!(
                "acknowledged accepted epoch {} and current epoch {}, but its disk holds \
                 {accepted} and {current}",
                owed.accepted, owed.current
            );
            return at.broke(property, what);
        }
        if accepted < self.stored.0 || current < self.stored.1 || current > accepted {
            let what = format!(
                "has accepted epoch {accepted} and current epoch {current} on disk, after it \
                 stored {} and {}",
                self.stored.0, self.stored.1
            );
            return at.broke(I2, what);
        }
        Ok(())
    }
}

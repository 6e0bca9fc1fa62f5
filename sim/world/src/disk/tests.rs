use bytes::Bytes;
use zoosim_server::io::Dir;

use super::content::SECTOR;
use super::*;
use crate::agenda::Next;
use crate::clock::NEVER;

const LOG: File = File::Log(1);

struct Bench {
    agenda: Agenda,
    disk: Disk,
}

impl Bench {
    fn new(seed: u64) -> Bench {
        let mut agenda = Agenda::default();
        let disk = Disk::new(agenda.add_node(), &DiskPlan::default(), seed, 1);
        Bench { agenda, disk }
    }

    /// Has `file`, with one sector for each of `fills`, safely on disk.
    fn with(seed: u64, file: File, fills: &[u8]) -> Bench {
        let mut bench = Bench::new(seed);
        let store = [write(file, 0, fills), DiskOp::Sync(file), DiskOp::SyncDir(file.dir())];
        bench.succeed([DiskOp::Create { file, len: 0 }]);
        bench.succeed(store);
        bench
    }

    fn run(&mut self, ops: impl Into<Vec<DiskOp>>) -> Option<DiskResult> {
        self.disk.submit(&mut self.agenda, Lane::Log, ops.into());
        self.finish()
    }

    fn succeed(&mut self, ops: impl Into<Vec<DiskOp>>) -> DiskOutput {
        self.run(ops).expect("not stalled").expect("no error")
    }

    fn finish(&mut self) -> Option<DiskResult> {
        while let Next::Due(_) = self.agenda.advance()? {
            self.disk.step(&mut self.agenda, Lane::Log);
        }
        let Some(Input::Disk(_, result)) = self.agenda.take_input(0) else { panic!("no result") };
        self.agenda.rest(0, 0, NEVER);
        Some(result)
    }

    fn read(&mut self, file: File) -> Option<Bytes> {
        match self.run([DiskOp::Read { file, offset: 0, len: 1 << 20 }])?.ok()? {
            DiskOutput::Data(bytes) => Some(bytes),
            other => panic!("{other:?} is no data"),
        }
    }

    /// What each sector is filled with. None may be a mixture.
    fn sectors(&mut self, file: File) -> Option<Vec<u8>> {
        let fill = |sector: &[u8]| {
            assert_eq!(sector, [sector[0]; SECTOR]);
            sector[0]
        };
        Some(self.read(file)?.chunks(SECTOR).map(fill).collect())
    }
}

fn write(file: File, sector: usize, fills: &[u8]) -> DiskOp {
    let bytes = fills.iter().flat_map(|&fill| [fill; SECTOR]).collect();
    DiskOp::Write { file, offset: (sector * SECTOR) as u64, bytes }
}

/// Every state in which many seeds leave the disk.
fn outcomes<T: Ord>(story: impl Fn(u64) -> T) -> Vec<T> {
    (0..600).map(story).collect::<BTreeSet<_>>().into_iter().collect()
}

fn after_power_loss(before: &[u8], ops: &[DiskOp]) -> Vec<Option<Vec<u8>>> {
    outcomes(|seed| {
        let mut bench = Bench::with(seed, LOG, before);
        bench.succeed(ops);
        bench.disk.lose_power();
        bench.sectors(LOG)
    })
}

fn states<const N: usize>(states: [&[u8]; N]) -> Vec<Option<Vec<u8>>> {
    states.iter().map(|state| Some(state.to_vec())).collect()
}

#[test]
fn synced_data_survives() {
    assert_eq!(
        after_power_loss(&[1, 1], &[write(LOG, 1, &[2]), DiskOp::Sync(LOG)]),
        states([&[1, 2]])
    );
}

#[test]
fn each_unsynced_sector_keeps_any_of_its_contents() {
    let found = after_power_loss(&[1, 1], &[write(LOG, 0, &[2, 2]), write(LOG, 1, &[3])]);
    assert_eq!(found, states([&[1, 1], &[1, 2], &[1, 3], &[2, 1], &[2, 2], &[2, 3]]));
}

#[test]
fn the_length_and_the_data_survive_apart() {
    assert_eq!(after_power_loss(&[1], &[write(LOG, 1, &[2])]), states([&[1], &[1, 0], &[1, 2]]));
    let emptied = after_power_loss(&[1], &[DiskOp::Create { file: LOG, len: 0 }]);
    assert_eq!(emptied, states([&[], &[0], &[1]]));
}

#[test]
fn a_name_needs_its_own_folder_synced() {
    let removed = |dir| after_power_loss(&[1], &[DiskOp::Remove(LOG), DiskOp::SyncDir(dir)]);
    assert_eq!(removed(Dir::Log), [None]);
    assert_eq!(removed(Dir::Data), [None, Some(vec![1])]);
}

#[test]
fn a_rename_is_atomic_but_does_not_sync_the_content() {
    let replaced = |synced: bool| {
        outcomes(|seed| {
            let (from, to) = (File::ManifestDraft, File::Manifest);
            let mut bench = Bench::with(seed, to, &[1]);
            bench.succeed([DiskOp::Create { file: from, len: 0 }, write(from, 0, &[2])]);
            bench.succeed(Vec::from_iter(synced.then_some(DiskOp::Sync(from))));
            bench.succeed([DiskOp::Rename { from, to }]);
            bench.disk.lose_power();
            bench.sectors(to)
        })
    };
    assert_eq!(replaced(true), states([&[1], &[2]]));
    assert_eq!(replaced(false), states([&[], &[0], &[1], &[2]]));
}

#[test]
fn a_crash_keeps_the_page_cache_and_cuts_the_running_write_short() {
    let found = outcomes(|seed| {
        let mut bench = Bench::with(seed, LOG, &[1, 1, 1]);
        bench.succeed([write(LOG, 0, &[2])]);
        bench.disk.submit(&mut bench.agenda, Lane::Log, vec![write(LOG, 1, &[3, 3])]);
        bench.disk.abandon_jobs();
        assert!(bench.finish().is_none());
        assert_eq!(bench.disk.files.durable(LOG).unwrap()[..], [1; 3 * SECTOR]);
        bench.sectors(LOG)
    });
    assert_eq!(found, states([&[2, 1, 1], &[2, 3, 1]]));
}

#[test]
fn a_second_sync_does_not_bring_back_what_a_failed_one_lost() {
    let found = outcomes(|seed| {
        let mut bench = Bench::with(seed, LOG, &[1]);
        bench.succeed([write(LOG, 0, &[2])]);
        bench.disk.afflict(0, Trouble::Failing);
        bench.disk.relieve(&mut bench.agenda, 0);
        let error = bench.run([DiskOp::Sync(LOG), DiskOp::Remove(LOG)]).unwrap().unwrap_err();
        assert_eq!(error.0, "sync log.0000000001: Input/output error");
        bench.succeed([DiskOp::Sync(LOG)]);
        let cached = bench.sectors(LOG).unwrap()[0];
        bench.disk.lose_power();
        (cached, bench.sectors(LOG).unwrap()[0])
    });
    assert_eq!(found, [(1, 1), (2, 1), (2, 2)]);
}

#[test]
fn a_full_disk_counts_only_once_something_needs_room() {
    let mut bench = Bench::with(1, LOG, &[1]);
    bench.disk.afflict(4, Trouble::Full);
    bench.succeed([DiskOp::Sync(LOG), DiskOp::List]);
    assert!(bench.disk.felt.is_empty());
    assert!(bench.run([write(LOG, 1, &[2])]).unwrap().is_err());
    assert!(bench.disk.felt.contains(&4));
}

#[test]
fn a_stalled_job_goes_on_when_the_stall_ends() {
    let mut bench = Bench::with(1, LOG, &[1]);
    bench.disk.afflict(0, Trouble::Stalled);
    assert!(bench.run([write(LOG, 0, &[2])]).is_none());
    bench.disk.relieve(&mut bench.agenda, 0);
    assert!(bench.finish().unwrap().is_ok());
    assert_eq!(bench.sectors(LOG), Some(vec![2]));
}

#[test]
fn rot_flips_one_bit_and_goes_with_its_file() {
    assert!(Bench::new(1).disk.rot().is_none());
    let mut bench = Bench::with(1, LOG, &[0, 0]);
    bench.disk.rot().unwrap();
    assert_eq!(bench.read(LOG).unwrap().iter().map(|byte| byte.count_ones()).sum::<u32>(), 1);
    bench.succeed([DiskOp::Remove(LOG)]);
    assert!(bench.disk.files.has_rot());
    bench.succeed([DiskOp::SyncDir(Dir::Log)]);
    assert!(!bench.disk.files.has_rot());
}

#[test]
fn a_sparse_file_takes_room_only_for_what_was_written() {
    let mut bench = Bench::with(1, LOG, &[]);
    bench.succeed([
        DiskOp::Create { file: LOG, len: 1 << 40 },
        write(LOG, 0, &[2]),
        DiskOp::Sync(LOG),
    ]);
    assert_eq!(bench.disk.files.durable(LOG).unwrap().len(), SECTOR);
    let tail = bench.succeed([DiskOp::Read { file: LOG, offset: (1 << 40) - 3, len: 8 }]);
    assert!(matches!(tail, DiskOutput::Data(bytes) if bytes[..] == [0; 3]));
}

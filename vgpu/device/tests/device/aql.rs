//! AQL rings: doorbells, ordering, barriers, timestamps and PM4.

use std::sync::atomic::Ordering;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavehost_device::{Doorbells, ReportKind, Settings, Strictness};
use wavehost_engine::Progress;
use wavehost_kfd::uapi::{self, queue_type};

use crate::client::{
    Client, GTT, eventually, impatient, read, settle, strict, stricter, word, write,
};
use crate::rings::{BARRIER, Packet, RING_SIZE, SAFE, high, low};

#[test]
#[expect(clippy::disallowed_methods, reason = "the threads are a client's")]
fn producers_share_a_ring_through_many_laps() {
    const PACKETS: u64 = 2000;
    for doorbells in [Doorbells::Rung, Doorbells::Polled] {
        let client = Client::new(Settings { doorbells, ..strict("gfx1100") });
        let (queue, signal, counter) = (client.aql_queue(), client.signal(), client.page(GTT));
        let kernel = client.kernel(move |wave| wave.store(counter, wave.load(counter)? + 1));
        signal.set(4 * PACKETS);
        let produce = || {
            let index = queue.advance_write_pointer(1);
            eventually(|| index < queue.read_pointer() + RING_SIZE / 64);
            queue.fill(index, Packet::dispatch(kernel, SAFE).with_pair(14, signal.handle));
            match doorbells {
                Doorbells::Rung => queue.ring(index),
                Doorbells::Polled => word(queue.doorbell).store(index, Ordering::Release),
            }
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| (0..PACKETS).for_each(|_| produce()))))
        });
        signal.completes();
        assert_eq!((read::<u32>(counter).into(), queue.read_pointer()), (4 * PACKETS, 4 * PACKETS));
    }
}

#[test]
fn a_packet_beyond_the_doorbell_does_not_run() {
    let client = Client::new(impatient("gfx1100"));
    let (queue, signal) = (client.aql_queue(), client.signal());
    let first = queue.append(Packet::of_type(3, SAFE));
    queue.append(Packet::of_type(3, SAFE).with_pair(14, signal.handle));
    queue.ring(first);
    client.is_told(ReportKind::Warning, &["the doorbell has not been given its index"]);
    signal.stays_pending();
    queue.ring(first + 1);
    signal.completes();
}

#[test]
fn the_doorbell_takes_the_last_index_not_the_count() {
    let client = Client::new(strict("gfx1100"));
    let queue = client.aql_queue();
    queue.ring(queue.append(Packet::of_type(3, SAFE)) + 1);
    client.is_reset("it takes the index of the last packet");
}

#[test]
fn an_eager_device_catches_a_header_before_its_body() {
    let eager = || Client::new(stricter("gfx1100", Strictness::EAGER));
    let client = eager();
    let queue = client.aql_queue();
    write(queue.slot(queue.advance_write_pointer(1)), Packet::dispatch(0, SAFE).0[0]);
    client.is_told(ReportKind::Fault, &["bad dispatch", "packet 0"]);

    let client = eager();
    let queue = client.aql_queue();
    write(queue.slot(0), 0u32);
    queue.advance_write_pointer(1);
    client.is_told(ReportKind::Fault, &["filled with zeros"]);
}

#[test]
fn packets_without_the_barrier_bit_overlap() {
    for (bits, expected) in [(SAFE, 5), (SAFE & !BARRIER, 0)] {
        let client = Client::new(strict("gfx1100"));
        let (queue, middle, result) = (client.aql_queue(), client.page(GTT), client.page(GTT));
        queue.append(Packet::dispatch(client.kernel(move |wave| wave.store(middle, 5)), SAFE));
        queue.submit(Packet::dispatch(client.copying_kernel(middle, result), bits)).completes();
        assert_eq!(read::<u32>(result), expected);
        if bits != SAFE {
            client.is_told(ReportKind::Warning, &["lacks the barrier bit"]);
        }
    }
}

#[test]
fn a_waiting_kernel_holds_up_only_its_own_queue() {
    let client = Client::new(strict("gfx1100"));
    let flag = client.page(GTT);
    let waiter = client.kernel(move |wave| {
        Ok(if wave.load(flag)? == 0 { Progress::Polling } else { Progress::Finished })
    });
    let waiting = client.aql_queue().submit(Packet::dispatch(waiter, SAFE));
    waiting.stays_pending();
    client.store_one(flag, SAFE);
    waiting.completes();
}

#[test]
fn barriers_wait_for_all_or_any_of_their_signals() {
    let client = Client::new(strict("gfx90a"));
    let (queue, first, second) = (client.aql_queue(), client.signal(), client.signal());
    let barrier =
        |kind| Packet::of_type(kind, SAFE).with_pair(2, first.handle).with_pair(10, second.handle);
    let (any, all) = (queue.submit(barrier(5)), queue.submit(barrier(3)));
    let follower = queue.submit(Packet::dispatch(client.empty_kernel(), 0));
    any.stays_pending();
    second.set(0);
    any.completes();
    all.stays_pending();
    assert_eq!(follower.value(), 1);
    first.set(0);
    follower.completes();

    // Until the masked value is at least 2.
    first.set(0x11);
    let at_least = queue.submit(
        Packet::vendor(2).with_pair(2, first.handle).with_pair(4, 2).with_pair(6, 0xf).with(8, 3),
    );
    at_least.stays_pending();
    first.set(0x12);
    at_least.completes();
}

#[test]
fn profiling_is_latched_until_the_queue_is_updated() {
    let client = Client::new(strict("gfx1100"));
    let queue = client.aql_queue();
    let times = || {
        let signal = queue.submit(Packet::dispatch(client.empty_kernel(), SAFE));
        signal.completes();
        read::<[u64; 2]>(signal.handle + 32)
    };
    assert_eq!(times(), [0, 0]);
    write(queue.field(180), 1u32 << 3);
    assert_eq!(times(), [0, 0]);
    client.is_told(ReportKind::Warning, &["until UPDATE_QUEUE"]);

    let update = |queue_percentage| {
        let uapi::CreateQueue { ring_base_address, ring_size, queue_id, .. } = queue.args;
        client.must(uapi::UpdateQueue {
            ring_base_address,
            ring_size,
            queue_id,
            queue_percentage,
            queue_priority: 7,
        })
    };
    update(0);
    let suspended = queue.submit(Packet::of_type(3, SAFE));
    suspended.stays_pending();
    update(100);
    suspended.completes();
    let now = || client.clocks().gpu_clock_counter;
    let (before, [start, end], after) = (now(), times(), now());
    assert!([before, start, end, after].is_sorted());
}

#[test]
fn a_pm4_ring_waits_writes_and_interrupts() {
    let client = Client::new(strict("gfx1100"));
    let (queue, data, event) =
        (client.queue(queue_type::COMPUTE), client.page(GTT), client.event().unwrap());
    let mailbox = client.event_page + 8 * u64::from(event);
    queue.append_dwords(&[0xc005_3c00, 0x13, low(data), high(data), 9, u32::MAX, 4], 4);
    queue.append_dwords(&[0xc004_3700, 5 << 8, low(data + 8), high(data), 10, 11], 4);
    queue.ring(queue.append_dwords(
        &[0xc006_4900, 0, 1 << 29 | 2 << 24, low(mailbox), high(mailbox), event, 0, event],
        4,
    ));
    settle();
    assert_eq!(read::<[u32; 4]>(data), [0; 4]);
    write(data, 9u32);
    client.wait_for(event);
    assert_eq!(read::<[u32; 4]>(data), [9, 0, 10, 11]);
    eventually(|| queue.read_pointer() == 21);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Small numbers and real addresses get much further into the decoders than noise would.
    #[test]
    fn no_ring_contents_crash_the_device(
        kind in 0..3usize,
        header in 0..19u32,
        picks in prop::collection::vec((0..5u8, any::<u32>()), 15),
    ) {
        let client = Client::new(strict("gfx1036"));
        let page = client.page(GTT);
        let mut dwords = vec![header];
        for (pick, noise) in picks {
            match pick {
                0 => dwords.push(noise),
                1 => dwords.push(noise % 8),
                2 => dwords.push(0),
                _ => dwords.extend([low(page + u64::from(noise % 4200)), high(page)]),
            }
        }
        dwords.truncate(16);
        let opcode = [0x10, 0x15, 0x37, 0x3c, 0x3f, 0x49, 0x58, 0x76][header as usize % 8];
        match kind {
            0 => client.queue(queue_type::SDMA).submit_sdma(&dwords),
            1 => drop(client.aql_queue().submit(Packet(dwords.try_into().unwrap()).with(0, (header % 6) | ((header % 3) << 16)))),
            _ => {
                dwords[0] = 3 << 30 | (2 + header % 5) << 16 | opcode << 8;
                client.aql_queue().submit(Packet::pm4(&client, &dwords));
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
        let reports = client.into_reports();
        prop_assert!(reports.iter().all(|report| !report.text.contains("panicked")), "{reports:?}");
    }
}

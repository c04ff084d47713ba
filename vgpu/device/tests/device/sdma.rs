//! SDMA rings.

use wavehost_device::{Profile, ReportKind};
use wavehost_kfd::uapi::queue_type::SDMA;

use crate::client::{Client, FAMILIES, GTT, VRAM, eventually, profile, read, strict, write};
use crate::rings::{Queue, high, low};

pub fn copy(from: u64, to: u64, size: u32) -> [u32; 7] {
    [1, size - 1, 0, low(from), high(from), low(to), high(to)]
}

pub fn write_back() -> [u32; 5] {
    [17 | 1 << 8, 0, 1 << 31, 0, 0]
}

fn fill(at: u64, value: u32, size: u32) -> [u32; 5] {
    [11 | 2 << 30, low(at), high(at), value, size - 4]
}

fn poll_for_zero(at: u64, retries: u32) -> [u32; 6] {
    [8 | 3 << 28 | 1 << 31, low(at), high(at), 0, u32::MAX, retries << 16 | 4]
}

fn decrement(at: u64) -> [u32; 8] {
    [10 | 47 << 25, low(at), high(at), u32::MAX, u32::MAX, 0, 0, 0]
}

fn run(queue: &Queue<'_>, dwords: &[u32]) {
    let end = queue.append_dwords(dwords, 1);
    queue.ring(end);
    eventually(|| queue.read_pointer() == end);
}

#[test]
fn a_whole_submission_runs_in_order_on_every_family() {
    const SIZE: u32 = 3 << 20;
    for gpu in FAMILIES {
        let client = Client::new(strict(gpu));
        let _uploads = client.queue(SDMA);
        let (queue, dependency, signal) = (client.queue(SDMA), client.signal(), client.signal());
        let [vram, host] = [VRAM, GTT].map(|flags| client.buffer(SIZE.into(), flags).address);
        let (mailbox, end_time) =
            (client.event_page + 8 * u64::from(signal.event), signal.handle + 64);
        let submission: [&[u32]; 9] = [
            &poll_for_zero(dependency.handle + 8, 0xfff),
            &[8, 0, 0x8000_0000, 0, 0, 0],
            &fill(vram, 0x0403_0201, SIZE),
            &copy(vram + 1, host, SIZE - 1),
            &[13 | 2 << 8, low(end_time), high(end_time)],
            &decrement(signal.handle + 8),
            &[5, low(mailbox), high(mailbox), signal.event],
            &[6, signal.event],
            &[0, 0],
        ];
        let mut submission = submission.map(<[u32]>::to_vec);
        if gpu == "gfx1250" {
            for (packet, dword, shift) in
                [(0, 5, 28), (2, 0, 24), (3, 2, 18), (3, 2, 26), (4, 0, 24), (5, 0, 20), (6, 0, 24)]
            {
                submission[packet][dword] |= 3 << shift;
            }
        }
        queue.submit_sdma(&submission.concat());
        signal.stays_pending();
        dependency.set(0);
        client.wait_for(signal.event);
        assert_eq!(signal.value(), 0);
        assert_ne!(read::<u64>(end_time), 0);
        assert!(
            (0..u64::from(SIZE) - 4)
                .step_by(4)
                .all(|offset| read::<u32>(host + offset) == 0x0104_0302)
        );
        assert_eq!(read::<u32>(host + u64::from(SIZE) - 4), 0x0004_0302);
    }
}

#[test]
fn a_gfx1250s_packets_need_system_scope() {
    let client = Client::new(strict("gfx1250"));
    let mut packet = copy(client.page(VRAM), client.page(GTT), 4);
    packet[2] = 3 << 26;
    client.queue(SDMA).submit_sdma(&packet);
    client.is_reset("does not ask for system scope");
}

#[test]
fn a_gfx1250s_copy_can_wait_and_signal() {
    let client = Client::new(strict("gfx1250"));
    let (dependency, signal) = (client.signal(), client.signal());
    let (from, to) = (client.page(GTT), client.page(GTT));
    let [awaited, lowered] = [&dependency, &signal].map(|signal| signal.handle + 8);
    let packet: [&[u32]; 4] = [
        &[1 | 3 << 30],
        &[3, low(awaited), high(awaited), 0, 0, u32::MAX, u32::MAX],
        &[3, 3 << 18 | 3 << 26, low(from), high(from), low(to), high(to)],
        &[112 | 3 << 18, low(lowered), high(lowered), 1, 0],
    ];
    let queue = client.queue(SDMA);
    dependency.set(1 << 32);
    queue.submit_sdma(&packet.concat());
    signal.stays_pending();
    write(from, 7u32);
    dependency.set(0);
    signal.completes();
    assert_eq!(read::<u32>(to), 7);
}

#[test]
fn a_copy_crosses_adjacent_mappings_and_faults_where_they_end() {
    let client = Client::new(strict("gfx1100"));
    let (queue, start, host) =
        (client.queue(SDMA), client.reserve(8192), client.buffer(16_384, GTT).address);
    for address in [start, start + 4096] {
        client.map(client.allocate(address, 4096, VRAM, 0).unwrap(), 0).unwrap();
    }
    run(&queue, &[&fill(start, 7, 8192)[..], &copy(start + 4092, host, 8)].concat());
    assert_eq!(read::<[u32; 3]>(host), [7, 7, 0]);
    queue.submit_sdma(&copy(host, start, 8193));
    client.is_told(
        ReportKind::Fault,
        &[&format!("write at {:#x}", start + 8192), "an SDMA transfer"],
    );
    client.wait_for(client.memory_event);
}

#[test]
fn a_large_copy_keeps_to_its_ragged_ends() {
    const SIZE: u64 = (16 << 20) + 8;
    let client = Client::new(strict("gfx1100"));
    let [from, to] = [(); 2].map(|()| client.buffer(17 << 20, GTT).address);
    let filled = fill(from, 0x0403_0201, 17 << 20);
    run(&client.queue(SDMA), &[&filled[..], &copy(from + 2, to + 5, SIZE as u32)].concat());
    let expected = |at: u64| if (5..5 + SIZE).contains(&at) { (at + 1) as u8 % 4 + 1 } else { 0 };
    for at in [0, 4 << 20, SIZE - 100].into_iter().flat_map(|start| start..start + 200) {
        assert_eq!(read::<u8>(to + at), expected(at), "byte {at}");
    }
}

#[test]
fn a_broadcast_has_two_destinations() {
    let client = Client::new(strict("gfx1100"));
    let page = client.page(GTT);
    write(page, 9u32);
    let mut packet = [&copy(page, page + 8, 4)[..], &[low(page + 16), high(page)]].concat();
    packet[0] |= 1 << 27;
    run(&client.queue(SDMA), &packet);
    assert_eq!(read::<[u64; 4]>(page), [9, 9, 9, 0]);
}

#[test]
fn a_rectangular_copy_uses_its_familys_fields() {
    for (gpu, pitch_shift) in [("gfx1100", 13), ("gfx1201", 16)] {
        let client = Client::new(strict(gpu));
        let (from, to) = (client.page(GTT), client.page(GTT));
        write(from, std::array::from_fn::<u16, 200, _>(|index| index as u16));
        // 3 x 2 x 2 elements of two bytes, from (1, 2, 0) of a 10 x 10 box to a packed one.
        let source = [low(from), high(from), 1 | 2 << 16, 9 << pitch_shift, 99];
        let destination = [low(to), high(to), 0, 2 << pitch_shift, 5];
        run(
            &client.queue(SDMA),
            &[&[1 | 4 << 8 | 1 << 29][..], &source, &destination, &[2 | 1 << 16, 1]].concat(),
        );
        assert_eq!(
            read::<[u16; 13]>(to),
            [21, 22, 23, 31, 32, 33, 121, 122, 123, 131, 132, 133, 0]
        );
    }
}

#[test]
fn a_copys_count_must_fit_its_familys_field() {
    for (gpu, fits) in [("gfx906", false), ("gfx90a", true), ("gfx1030", true)] {
        let client = Client::new(strict(gpu));
        let _uploads = client.queue(SDMA);
        let (queue, buffer) = (client.queue(SDMA), client.buffer(10 << 20, VRAM).address);
        let packet = copy(buffer, buffer + (5 << 20), 5 << 20);
        if fits {
            run(&queue, &packet);
        } else {
            queue.submit_sdma(&packet);
            client.is_reset("overflows its 22 bits");
        }
    }
}

#[test]
fn an_mi200s_first_engine_only_uploads() {
    let client = Client::new(strict("gfx90a"));
    let queue = client.queue(SDMA);
    let [vram, host] = [VRAM, GTT].map(|flags| client.buffer(4096, flags).address);
    run(&queue, &copy(host, vram, 64));
    queue.submit_sdma(&copy(vram, host, 64));
    client.is_reset("must not copy from VRAM");
}

#[test]
fn each_misuse_of_the_ring_is_caught() {
    type Misuse = fn(&Client, &Queue<'_>, u64);
    let misuses: [(Misuse, &str); 7] = [
        (
            |_, queue, page| queue.ring(queue.append_dwords(&decrement(page), 1) / 4),
            "it takes the write pointer, in bytes",
        ),
        (|_, queue, _| queue.ring(8), "before the write pointer"),
        (|_, queue, _| queue.submit_sdma(&[0; 1024]), "fills the ring"),
        (
            |_, queue, page| {
                run(queue, &[0; 1020]);
                queue.submit_sdma(&copy(page, page + 8, 4));
            },
            "wraps round",
        ),
        (
            |client, queue, _| queue.submit_sdma(&poll_for_zero(client.signal().handle + 8, 10)),
            "would give up",
        ),
        (
            |_, queue, page| queue.submit_sdma(&[13 | 2 << 8, low(page + 8), high(page)]),
            "32-byte aligned",
        ),
        (|_, queue, _| queue.submit_sdma(&write_back()), "17/1 is not modelled on gfx90a"),
    ];
    for (misuse, reason) in misuses {
        let client = Client::new(strict("gfx90a"));
        misuse(&client, &client.queue(SDMA), client.page(GTT));
        client.is_reset(reason);
    }
}

#[test]
fn an_atomic_needs_a_link_that_carries_it() {
    let client = Client::new(profile("gfx1100", Profile::NO_ATOMICS));
    let (queue, signal) = (client.queue(SDMA), client.signal());
    run(&queue, &decrement(client.page(VRAM)));
    queue.submit_sdma(&decrement(signal.handle + 8));
    client.is_reset("use fences");
    assert_eq!(signal.value(), 1);
}

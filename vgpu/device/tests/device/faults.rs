//! Page faults, traps and bad packets: who is told what, and that the packet never completes.

use wavehost_device::ReportKind;
use wavehost_engine::{FaultKind, Progress};
use wavehost_kfd::uapi::{self, AllocFlags};
use wavehost_kfd::{Driver, GpuAddress, Note};

use crate::client::{Client, GTT, USERPTR, VRAM, read, settle, strict, write};
use crate::rings::{Packet, SAFE};

/// Stores to `address` from a kernel, which must fault with these words.
#[track_caller]
fn store_faults(client: &Client, address: u64, words: &[&str]) -> uapi::MemoryException {
    let signal = client.store_one(address, SAFE);
    client.is_told(ReportKind::Fault, words);
    let exception = client.wait_for(client.memory_event).memory_exception();
    assert_eq!((exception.va, exception.gpu_id), (address & !4095, client.gpu_id(0)));
    signal.stays_pending();
    exception
}

#[test]
fn host_memory_that_was_never_mapped_faults() {
    let client = Client::new(strict("gfx1100"));
    let (bystander, host) = (client.aql_queue(), client.host_pages(4096));
    let words = [
        "not mapped on this GPU",
        "kernel `scale(float*)`",
        "`global_store_b32` (entry+0x1c",
        "workgroup [7, 0, 0]",
        "work-item [33, 0, 0]",
    ];
    assert_eq!(store_faults(&client, host + 8, &words).not_present, 1);
    assert_eq!(read::<u32>(host + 8), 0);
    bystander.submit(Packet::of_type(3, SAFE)).stays_pending();
}

#[test]
fn each_gpu_has_its_own_table_with_permissions() {
    let client = Client::new(strict("gfx1100,gfx1100"));
    let elsewhere = client.allocate(client.reserve(4096), 4096, GTT, 0).unwrap();
    client.map(elsewhere, 1).unwrap();
    store_faults(
        &client,
        elsewhere.address,
        &["not mapped on this GPU", "0 bytes inside the live 4096-byte buffer"],
    );

    let client = Client::new(strict("gfx1100"));
    assert_eq!(
        store_faults(&client, client.page(GTT - AllocFlags::WRITABLE), &["read-only"]).read_only,
        1
    );

    let client = Client::new(strict("gfx1100"));
    let descriptor = client.page(GTT - AllocFlags::EXECUTABLE);
    client.aql_queue().submit(Packet::dispatch(descriptor, SAFE));
    client.is_told(ReportKind::Fault, &["instruction fetch", "not executable"]);
    assert_eq!(client.wait_for(client.memory_event).memory_exception().no_execute, 1);
}

#[test]
fn locked_memory_is_reached_only_at_its_gpu_address() {
    let client = Client::new(strict("gfx1100"));
    let host = client.host_pages(4096);
    let locked = client.allocate(client.reserve(4096), 4096, USERPTR, host).unwrap();
    client.map(locked, 0).unwrap();
    let kernel = client.kernel(move |wave| wave.store(locked.address, 3));
    client.aql_queue().submit(Packet::dispatch(kernel, SAFE)).completes();
    assert_eq!(read::<u32>(host), 3);
    store_faults(&client, host, &["not mapped on this GPU"]);
}

#[test]
fn locked_memory_that_has_been_unmapped_faults() {
    // Far below where Linux places mappings, so that no other test's takes its place.
    let host = 0x70_0000_0000u64;
    let client = Client::new(strict("gfx1100"));
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: nothing is replaced.
    let mapped =
        unsafe { libc::mmap(host as _, 4096, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    let locked = client.allocate(client.reserve(4096), 4096, USERPTR, mapped as u64).unwrap();
    client.map(locked, 0).unwrap();
    // SAFETY: the page is ours, and we do not touch it again.
    unsafe { libc::munmap(mapped, 4096) };
    store_faults(&client, locked.address, &["unmapped while it was locked"]);
}

#[test]
fn a_fault_names_the_nearest_live_or_freed_allocation() {
    let client = Client::new(strict("gfx1100"));
    let start = client.page(VRAM) + 3000;
    client.device.note(Note::Allocated { start: GpuAddress(start), size: 1000, is_new: true });
    store_faults(
        &client,
        start + 1100,
        &[&format!("100 bytes past the end of the live 1000-byte allocation at {start:#x}")],
    );

    let client = Client::new(strict("gfx1100"));
    let buffer = client.buffer(8192, VRAM);
    client.unmap(buffer).and_then(|()| client.free(buffer)).unwrap();
    store_faults(&client, buffer.address + 12, &["12 bytes inside the freed 8192-byte buffer"]);

    store_faults(&Client::new(strict("gfx1100")), 16, &["null"]);
}

#[test]
fn a_wave_error_is_heard_only_with_a_trap_handler_and_runtime_enable() {
    for (has_handler, enabled, remark) in [
        (true, true, "packet 0"),
        (false, true, "no trap handler"),
        (true, false, "RUNTIME_ENABLE"),
    ] {
        let client = Client::new(strict("gfx1100"));
        let tba_addr = if has_handler { client.page(GTT) } else { 0 };
        client.must(uapi::SetTrapHandler {
            tba_addr,
            gpu_id: client.gpu_id(0),
            ..Default::default()
        });
        if !enabled {
            client.must(uapi::RuntimeEnable::default());
        }
        let queue = client.aql_queue();
        let signal = queue.submit(Packet::dispatch(
            client.kernel(|_| Err(FaultKind::IllegalInstruction("ff ff ff ff".into()))),
            SAFE,
        ));
        client.is_told(
            ReportKind::Fault,
            &["illegal instruction: ff ff ff ff", "scale(float*)", remark],
        );
        if has_handler && enabled {
            assert_eq!(queue.exceptions(), 1 << 3);
        } else {
            settle();
            assert_eq!(queue.error_word(), 0);
        }
        signal.stays_pending();
    }
}

#[test]
fn a_trap_handlers_interrupt_becomes_a_queue_exception() {
    let client = Client::new(strict("gfx1100"));
    let queue = client.aql_queue();
    let aborting = client.kernel(|wave| {
        wave.gpu.interrupt(&wave.id(), wave.dispatch.doorbell_id | 1 << 10);
        Ok(Progress::Polling)
    });
    let signal = queue.submit(Packet::dispatch(aborting, SAFE));
    client.is_told(ReportKind::Fault, &["kernel `scale(float*)` aborted"]);
    assert_eq!(queue.exceptions(), 1);
    signal.stays_pending();
    client.aql_queue().submit(Packet::of_type(3, SAFE)).completes();
}

#[test]
fn a_kernels_interrupt_is_no_trap_whatever_its_events_id() {
    let client = Client::new(strict("gfx1100"));
    let queue = client.aql_queue();
    let event = (queue.args.doorbell_offset as u32 & 0x1fff) / 8 + 1024;
    while client.event().unwrap() < event {}
    let mailbox = client.event_page + 8 * u64::from(event);
    let calling = client.kernel(move |wave| {
        wave.store(mailbox, event).inspect(|_| wave.gpu.interrupt(&wave.id(), event))
    });
    queue.submit(Packet::dispatch(calling, SAFE)).completes();
    client.wait_for(event);
}

#[test]
fn each_bad_packet_raises_its_exception() {
    let client = Client::new(strict("gfx906"));
    let (good, greedy) = (Packet::dispatch(client.empty_kernel(), SAFE), client.empty_kernel());
    write(greedy + 48, 0x3fu32); // 256 vector registers
    for (packet, code, reason) in [
        (good.with(0, 2), 16, "no dimensions"),
        (good.with(7, 65_537), 17, "65537 bytes of LDS"),
        (good.with_pair(8, 0), 18, "null"),
        (Packet::of_type(4, SAFE), 20, "type 4"),
        (good.with(1, 64 | 17 << 16), 21, "above 1024"),
        (Packet::dispatch(greedy, SAFE).with(1, 512 | 1 << 16), 22, "512 vector registers"),
        (Packet::vendor(9), 23, "format 9"),
        (Packet::pm4(&client, &[0xc000_7700, 0]), 23, "PM4 opcode 0x77"),
    ] {
        let queue = client.aql_queue();
        let signal = queue.submit(packet);
        client.is_told(ReportKind::Fault, &[reason]);
        assert_eq!((queue.exceptions(), signal.value()), (1 << (code - 1), 1));
    }
}

//! What CREATE_QUEUE demands, and what a live queue forbids.

use libc::{EBUSY, EINVAL, ENOMEM, EPERM};
use wavehost_device::{ReportKind, Settings, Strictness};
use wavehost_kfd::Errno;
use wavehost_kfd::uapi::{self, AllocFlags, CreateQueue, queue_type};

use crate::client::{COHERENT_GTT, Client, FAMILIES, GTT, USERPTR, read, strict, write};
use crate::rings::{Packet, SAFE};

#[test]
fn every_family_takes_a_correct_queue() {
    for gpu in FAMILIES {
        let client = Client::new(strict(gpu));
        let queue = client.aql_queue();
        queue.submit(Packet::dispatch(client.empty_kernel(), SAFE)).completes();
        client.must(uapi::DestroyQueue { queue_id: queue.args.queue_id, pad: 0 });
    }
}

#[test]
fn each_wrong_buffer_is_refused_with_its_reason() {
    let client = Client::new(strict("gfx1100"));
    let good = client.queue_arguments(queue_type::COMPUTE_AQL);
    let large = client.buffer(1 << 16, GTT).address;
    let blank_area =
        client.buffer(u64::from(good.ctx_save_restore_size) + 96 * 32 * 32, GTT).address;
    for (args, reason) in [
        (CreateQueue { ring_base_address: large + 4096, ..good }, "a mapping of its own"),
        (CreateQueue { ring_base_address: large, ..good }, "a mapping of its own"),
        (CreateQueue { ring_base_address: client.host_pages(4096), ..good }, "not mapped"),
        (
            CreateQueue { ring_base_address: client.page(GTT - AllocFlags::EXECUTABLE), ..good },
            "not executable",
        ),
        (CreateQueue { ring_size: 3072, ..good }, "power of two"),
        (CreateQueue { write_pointer_address: large, ..good }, "the write pointer at"),
        (
            CreateQueue { read_pointer_address: client.page(GTT) + 128, ..good },
            "not in an amd_queue_t",
        ),
        (CreateQueue { eop_buffer_address: 0, ..good }, "no EOP buffer"),
        (CreateQueue { eop_buffer_size: 8192, ..good }, "4096 bytes"),
        (CreateQueue { ctl_stack_size: good.ctl_stack_size + 4096, ..good }, "ctl_stack_size"),
        (
            CreateQueue { ctx_save_restore_size: good.ctx_save_restore_size - 4096, ..good },
            "this GPU needs",
        ),
        (CreateQueue { ctx_save_restore_address: large, ..good }, "the save area at"),
        (CreateQueue { ctx_save_restore_address: blank_area, ..good }, "header"),
        (CreateQueue { queue_percentage: 101, ..good }, "percentage"),
        (CreateQueue { queue_priority: 16, ..good }, "priority"),
    ] {
        client.is_refused(client.ioctl(args), EINVAL, reason);
    }
    client.must(good);
    client.is_refused(client.ioctl(good), EBUSY, "is the EOP buffer of queue 0");
}

#[test]
fn without_strict_checks_a_missing_descriptor_fails_only_at_the_first_packet() {
    let client = Client::new(Settings { strictness: Strictness::empty(), ..strict("gfx1100") });
    let args = client.queue_arguments(queue_type::COMPUTE_AQL);
    write(args.read_pointer_address + 8, 0u32);
    client.create_queue(args).unwrap().submit(Packet::of_type(3, SAFE));
    client.is_reset("not in an amd_queue_t");
}

#[test]
fn the_rules_that_differ_between_families() {
    for gpu in FAMILIES {
        let client = Client::new(strict(gpu));
        let check = |args: CreateQueue, allowed: bool, errno, reason| match client.ioctl(args) {
            Ok(_) => assert!(allowed, "{gpu} should complain: {reason}"),
            refused => client.is_refused(refused, if allowed { 0 } else { errno }, reason),
        };
        let (aql, sdma) = (
            client.queue_arguments(queue_type::COMPUTE_AQL),
            client.queue_arguments(queue_type::SDMA),
        );
        check(
            CreateQueue { eop_buffer_address: 0, eop_buffer_size: 0, ..aql },
            gpu == "gfx942",
            EINVAL,
            "no EOP",
        );
        let before_gfx11 = !["gfx1100", "gfx1151", "gfx1201", "gfx1250"].contains(&gpu);
        check(
            CreateQueue { write_pointer_address: client.page(USERPTR), ..sdma },
            before_gfx11,
            EPERM,
            "userptr",
        );
        check(
            CreateQueue { ring_base_address: client.page(COHERENT_GTT), ..sdma },
            !["gfx950", "gfx1201", "gfx1250"].contains(&gpu),
            EINVAL,
            "caches",
        );
    }
}

#[test]
fn a_live_queue_pins_its_buffers() {
    let client = Client::new(strict("gfx1100"));
    let ring = client.buffer(4096, GTT);
    let args =
        CreateQueue { ring_base_address: ring.address, ..client.queue_arguments(queue_type::SDMA) };
    let queue_id = client.must(args).queue_id;
    client.is_refused(client.unmap(ring), EBUSY, "the ring of queue 0");
    client.must(uapi::DestroyQueue { queue_id, pad: 0 });
    client.unmap(ring).unwrap();
}

#[test]
fn firmware_overwrites_the_save_area_and_notices_if_the_client_does() {
    let client = Client::new(strict("gfx942"));
    let args = client.queue_arguments(queue_type::COMPUTE_AQL);
    let last_word = args.ctx_save_restore_address + 8 * u64::from(args.ctx_save_restore_size) - 8;
    let header: [u64; 5] = read(args.ctx_save_restore_address);
    write(last_word, 7u64);
    let queue_id = client.must(args).queue_id;
    assert_ne!(read::<u64>(last_word), 7);
    assert_eq!(read::<[u64; 5]>(args.ctx_save_restore_address), header);
    write(last_word, 7u64);
    client.must(uapi::DestroyQueue { queue_id, pad: 0 });
    client.is_told(ReportKind::Warning, &["belongs to the firmware", &format!("{last_word:#x}")]);
}

#[test]
fn sdma_queues_run_out() {
    let client = Client::new(strict("gfx1100"));
    let args = client.queue_arguments(queue_type::SDMA);
    assert!((0..12).all(|_| client.ioctl(args).is_ok()));
    assert_eq!(client.ioctl(args), Err(Errno(ENOMEM)));
}

#[test]
fn one_queue_has_the_gws_and_cu_masks_come_in_pairs() {
    let client = Client::new(strict("gfx1100"));
    let [first, second] = [client.aql_queue(), client.aql_queue()].map(|queue| queue.args.queue_id);
    let gws = |queue_id, num_gws| {
        client.ioctl(uapi::AllocQueueGws { queue_id, num_gws, ..Default::default() })
    };
    gws(first, 1).unwrap();
    client.is_refused(gws(second, 1), EBUSY, "already has");
    gws(first, 0).and_then(|_| gws(second, 1)).unwrap();
    let mask = |mask: u32| {
        client.ioctl(uapi::SetCuMask {
            queue_id: first,
            num_cu_mask: 32,
            cu_mask_ptr: &raw const mask as u64,
        })
    };
    mask(0b1100).unwrap();
    client.is_refused(mask(0b0110), EINVAL, "in pairs");
}

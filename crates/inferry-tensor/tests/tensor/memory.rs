use inferry_tensor::{DType, Memory, Tensor};

#[test]
fn the_limit_counts_live_tensors() {
    let memory = Memory::new(100_000);
    let first = memory.uninit(DType::F32, [20_000]).unwrap().finish();
    assert!(memory.uninit(DType::F32, [20_000]).is_err_and(|error| error.is_limit()));
    drop(first);
    assert!(memory.uninit(DType::F32, [20_000]).is_ok());
}

#[test]
fn buffers_are_aligned_and_reused_up_to_the_cap() {
    let memory = Memory::with_pool_cap(usize::MAX, 4 << 20);
    let address =
        |bytes: usize| memory.uninit(DType::U8, [bytes]).unwrap().as_bytes_mut().as_ptr().addr();
    for bytes in [100_000, 3 << 20] {
        assert_eq!(address(bytes), address(bytes));
        assert_eq!(address(bytes) % 64, 0);
    }
    (1..50).for_each(|step| _ = address(step * 100_000));
    assert!(memory.pooled() <= 4 << 20 && memory.used() == 0);
}

#[test]
fn only_an_unshared_tensor_becomes_writable() {
    let tensor = Memory::default().zeroed(DType::F32, [100]).unwrap().finish();
    let clone = tensor.clone();
    let tensor = tensor.try_into_mut().err().unwrap();
    drop(clone);
    assert!(tensor.try_into_mut().is_ok());
}

#[test]
fn any_byte_becomes_a_valid_bool() {
    let mut flags = Memory::default().uninit(DType::Bool, [2]).unwrap();
    flags.as_bytes_mut().copy_from_slice(&[0, 200]);
    assert_eq!(flags.finish().as_slice::<bool>().unwrap(), [false, true]);
}

#[test]
fn a_buffer_from_one_huge_input_is_not_kept_for_good() {
    let memory = Memory::default();
    drop(memory.uninit(DType::U8, [100 << 20]).unwrap());
    (0..5000).for_each(|_| drop(memory.uninit(DType::U8, [1 << 16]).unwrap()));
    assert_eq!(memory.pooled(), 1 << 16);
}

#[test]
fn slowly_growing_sizes_share_a_block() {
    let memory = Memory::default();
    (1..100).for_each(|extra| drop(memory.uninit(DType::U8, [(1 << 20) + extra]).unwrap()));
    assert_eq!(memory.pooled(), 17 << 16);
}

#[test]
fn a_charge_is_made_once_and_passes_to_copied_parts() {
    let memory = Memory::new(1000);
    let mut strings = Tensor::from_strings([[b'a'; 300]; 2]);
    strings.charge_to(&memory).unwrap();
    strings.charge_to(&memory).unwrap();
    assert_eq!(memory.used(), strings.size_in_bytes());

    let part = strings.part(0, [1]).unwrap();
    assert_eq!(memory.used(), strings.size_in_bytes() + part.size_in_bytes());
    assert!(strings.part(1, [1]).unwrap_err().is_limit());
    assert!(Tensor::vector([0u8; 100]).charge_to(&memory).unwrap_err().is_limit());
    drop((strings, part));
    assert_eq!(memory.used(), 0);
}

#[test]
fn what_one_thread_pools_gives_way_to_another() {
    let memory = Memory::new(1 << 20);
    let fill = || drop(memory.uninit(DType::U8, [1 << 20]).unwrap());
    fill();
    assert_eq!(memory.pooled(), 1 << 20);
    std::thread::scope(|scope| _ = scope.spawn(fill));
    assert_eq!((memory.pooled(), memory.used()), (1 << 20, 0));
}

#[test]
fn threads_share_the_limit_and_the_cap() {
    let (memory, all_hold) = (Memory::with_pool_cap(8 << 20, 2 << 20), std::sync::Barrier::new(4));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let take = |bytes: usize| memory.uninit(DType::U8, [bytes]);
                let held = [(); 8].map(|()| take(256 << 10).unwrap());
                all_hold.wait();
                let own = memory.used_by_this_thread();
                let is_refused = take(100).is_err();
                all_hold.wait();
                drop(held);
                assert!(is_refused && own == 2 << 20);
            });
        }
    });
    assert!(memory.pooled() <= 2 << 20 && memory.used() == 0);
    assert!(memory.uninit(DType::U8, [8 << 20]).is_ok());
}

#[test]
fn a_tensor_may_be_dropped_by_another_thread_and_after_its_budget() {
    let memory = Memory::new(1 << 20);
    let [first, second] = [(); 2].map(|()| memory.zeroed(DType::U8, [1 << 18]).unwrap().finish());
    std::thread::spawn(move || drop(first)).join().unwrap();
    assert_eq!((memory.used(), memory.pooled()), (1 << 18, 1 << 18));
    drop(memory);
    assert_eq!(second.into_vec::<u8>().unwrap(), vec![0; 1 << 18]);
}

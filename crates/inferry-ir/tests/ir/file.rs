use inferry_ir::{ErrorKind, FileError, Graph, Node, Program};
use inferry_tensor::{Memory, Tensor};

const MARK: u8 = 0xab;

fn program(weights: &[Tensor]) -> Program {
    let mut graph = Graph::default();
    let inputs: Vec<_> = weights.iter().map(|one| graph.add_constant("w", one.clone())).collect();
    let y = graph.add_value("y");
    graph.nodes.push(Node::new("Op", inputs, [y]).with("own", weights[0].clone()));
    graph.add_output("y", y);
    graph.into()
}

fn sample() -> Program {
    let marked = Tensor::vector([MARK; 301]);
    let reshaped = marked.reshape([7, 43]).unwrap();
    let strings = Tensor::from_strings(["ferry"; 100]);
    program(&[marked, Tensor::vector([-0f32; 100]), reshaped, strings, Tensor::scalar(1i64)])
}

fn write(program: &Program) -> Vec<u8> {
    let mut bytes = Vec::new();
    program.write_to(&mut bytes).unwrap();
    bytes
}

fn read(bytes: &[u8]) -> Result<Program, FileError> {
    Program::read_from(bytes, bytes.len() as u64, &Memory::default())
}

/// Makes both checksums fit bytes that were changed.
fn reseal(bytes: &mut [u8]) {
    let body = crc32c::crc32c(&bytes[36..]);
    bytes[12..16].copy_from_slice(&body.to_le_bytes());
    let header = crc32c::crc32c(&bytes[..32]);
    bytes[32..36].copy_from_slice(&header.to_le_bytes());
}

#[test]
fn a_program_reads_back_and_writes_the_same_bytes() {
    let bytes = write(&sample());
    assert_eq!(read(&bytes).unwrap(), sample());
    assert_eq!(write(&read(&bytes).unwrap()), bytes);
}

#[test]
fn weights_are_aligned_and_equal_ones_are_stored_once() {
    let bytes = write(&sample());
    let is_start = |at: &usize| bytes[at - 1] != MARK && bytes[*at..].starts_with(&[MARK; 301]);
    let starts: Vec<usize> = (1..bytes.len()).filter(is_start).collect();
    // The attribute shares the first weight. The reshaped one is another tensor.
    assert!(matches!(starts[..], [a, b] if a % 64 == 0 && b % 64 == 0), "{starts:?}");
}

#[test]
fn every_cut_and_every_changed_byte_is_refused_as_such() {
    let bytes = write(&sample());
    for at in 0..bytes.len() {
        assert!(matches!(read(&bytes[..at]), Err(FileError::Truncated { .. })), "cut at {at}");
        let mut changed = bytes.clone();
        changed[at] ^= 1 << (at % 8);
        match read(&changed) {
            Err(FileError::Foreign) if at < 8 => {}
            Err(FileError::Damaged(_)) => {}
            other => panic!("byte {at}: {other:?}"),
        }
    }
    assert!(matches!(read(&[&bytes[..], b"\n"].concat()), Err(FileError::Damaged(_))));
}

#[test]
fn a_newer_file_is_refused_as_such() {
    let mut bytes = write(&sample());
    bytes[8] = 2;
    reseal(&mut bytes);
    let error = read(&bytes).unwrap_err();
    assert!(matches!(error, FileError::Newer(2)) && error.kind() == ErrorKind::Unsupported);
}

#[test]
fn a_forged_file_is_read_or_refused_without_a_panic() {
    let bytes = write(&sample());
    let forged = (8..bytes.len()).flat_map(|at| [0, 0x7f, 0xff].map(|byte| (at, byte)));
    let refused = forged.filter(|&(at, byte)| {
        let mut changed = bytes.clone();
        changed[at] = byte;
        reseal(&mut changed);
        read(&changed).is_err()
    });
    assert!(refused.count() > 0);
}

#[test]
fn weights_count_against_the_memory_limit() {
    let bytes = write(&program(&[Tensor::vector([1u8; 100_000])]));
    let error = Program::read_from(&*bytes, bytes.len() as u64, &Memory::new(50_000)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
}

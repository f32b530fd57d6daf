"""Records TensorFlow's three string hashes for every length up to 300.

Run it with TensorFlow installed; it writes text/generated/hashes.txt.
"""

from pathlib import Path

import tensorflow as tf

BUCKETS = 2**63 - 1
KEY = [0x0123456789ABCDEF, 42]


def sample(length: int) -> bytes:
    """The same bytes as `sample` in text/hash.rs."""
    return bytes((i * i * 7 + i * 131 + length) % 256 for i in range(length))


def main() -> None:
    texts = [sample(length) for length in range(301)]
    columns = [
        tf.strings.to_hash_bucket_fast(texts, BUCKETS),
        tf.strings.to_hash_bucket(texts, BUCKETS),
        tf.strings.to_hash_bucket_strong(texts, BUCKETS, KEY),
    ]
    lines = [" ".join(f"{int(bucket):016x}" for bucket in row) for row in zip(*columns)]
    target = Path(__file__).parent / "text" / "generated" / "hashes.txt"
    target.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()

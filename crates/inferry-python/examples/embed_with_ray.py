"""Add a column of vectors to a Parquet table, with Ray Data."""

import argparse

import inferry
import pyarrow as pa
import ray


class Embed:
    """Each actor unpickles the embedder, which loads on the first batch."""

    def __init__(self, embedder: inferry.Embedder) -> None:
        self.embedder = embedder

    def __call__(self, batch: pa.Table) -> pa.Table:
        vectors = self.embedder.embed(batch["text"])
        return batch.append_column("vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), self.embedder.dimension))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="Parquet with a column named text")
    parser.add_argument("destination", help="a new folder")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a Hub id, or a folder that every worker has")
    parser.add_argument("--cpus", type=int, help="for a cluster on this machine alone; by default, all its cores")
    args = parser.parse_args()
    ray.init(num_cpus=args.cpus)
    # Reading and writing need a core too, or the job would wait for ever.
    workers = max(1, int(ray.cluster_resources()["CPU"]) - 1)
    ray.data.read_parquet(args.source, override_num_blocks=8 * workers).map_batches(
        Embed,
        fn_constructor_args=[inferry.Embedder(args.model)],
        batch_format="pyarrow",
        batch_size=256,
        compute=ray.data.ActorPoolStrategy(size=workers),
        # Ray sets OMP_NUM_THREADS to this, and the embedder takes no more threads than that.
        num_cpus=1,
    ).write_parquet(args.destination)


if __name__ == "__main__":
    main()

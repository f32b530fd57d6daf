"""Add a column of vectors to a Parquet table, with Spark. Run it with spark-submit, or with python on one machine."""

import argparse
from collections.abc import Iterator

import inferry
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, FloatType, StructField, StructType


def with_vectors(table: DataFrame, embedder: inferry.Embedder) -> DataFrame:
    # Spark pickles this function with the embedder, which then loads once in each Python worker.
    def embed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            vectors = embedder.embed(batch["text"])
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), embedder.dimension)
            yield batch.append_column("vector", column.cast(pa.list_(pa.float32())))

    return table.mapInArrow(embed, StructType([*table.schema, StructField("vector", ArrayType(FloatType()))]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="Parquet with a column named text")
    parser.add_argument("destination", help="a new folder")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a Hub id, or a folder that every worker has")
    args = parser.parse_args()
    with SparkSession.builder.getOrCreate() as spark:
        # Spark sets OMP_NUM_THREADS to spark.task.cpus, and the embedder takes no more threads than that.
        table = spark.read.parquet(args.source).repartition(4 * spark.sparkContext.defaultParallelism)
        with_vectors(table, inferry.Embedder(args.model)).write.parquet(args.destination)


if __name__ == "__main__":
    main()

"""Writes `cases/tf-calls.tar.gz`: TensorFlow's everyday calls as SavedModels, with its own answers.

Run it with `tensorflow`, `tensorflow-text` and `onnx` installed. Each case is one family of calls.
Given a folder, it writes the cases there instead, with one for each call.
"""

import json
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_text as text
from onnx import TensorProto, helper, numpy_helper

Calls = dict[str, Callable[[Any], Any]]
Family = tuple[Any, Calls]
RANDOM = np.random.default_rng(0)
RAW = tf.raw_ops
BOTH = [False, True]

TEXTS = [
    *(
        line.encode()
        for line in [
            "The ferries' unaffable captain, at 12:30!",
            "  Café NAÏVE e\u0301\u0323 Ångström İstanbul ΟΔΟΣ Straße ﬁn ①½ ǅ ᾈ soft\u00adhyphen ",
            "中文字符，日本語のテキスト。한국어 \U00020000ab",
            "emoji 😀👍🏽 un😀able 👨\u200d👩\u200d👧 “quoted”—dash",
            "tab\tnew\nline\r\x00nul\x01\x1c\x7f\u0085\u00a0\u200b\u2028\u3000\ufeff\ufffdend",
            "a" * 99 + " " + "a" * 100 + " " + "a" * 101 + ",b " + "é" * 60,
            "## ##able # ###a [UNK] un##able",
            "",
            " ",
        ]
    ),
    b"bad \xff byte\xc3 \xe2\x82 cut\xf0\x9f\x98 \xed\xa0\x80 \xc0\xaf A\x80B",
]
LETTERS = "abcdefghilmnoprstuvyé"
VOCABULARY = ["[UNK]", "the", "ferr", "##ies", "un", "##aff", "##able", "cafe", "aaa", "##aaaa", "中", "文", "😀"]
VOCABULARY += [",", "!", "#", "'", *LETTERS, *(f"##{letter}" for letter in LETTERS)]


def floats(*shape: int) -> Any:
    return RANDOM.normal(size=shape).astype(np.float32)


def tokenizers() -> Family:
    ids = tf.range(len(VOCABULARY), dtype=tf.int64)
    table = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(VOCABULARY, ids), 1)
    white = text.WhitespaceTokenizer()

    def pieces(x: Any, **settings: Any) -> Any:
        return text.WordpieceTokenizer(table, **settings).tokenize_with_offsets(white.tokenize(x))

    def first_version(x: Any) -> Any:
        codes = tf.strings.unicode_decode(x, "UTF-8")
        op = sys.modules[type(white).__module__].gen_whitespace_tokenizer.whitespace_tokenize_with_offsets
        return tuple(op(input_values=codes.values, input_splits=codes.row_splits))

    calls: Calls = {
        "case_fold": text.case_fold_utf8,
        **{form: partial(text.normalize_utf8, normalization_form=form) for form in ["NFC", "nfd", "NFKC", "NFKD"]},
        "regex_split": lambda x: text.regex_split_with_offsets(x, r"\s+|\p{P}|\p{Han}", r"\p{P}|\p{Han}"),
        "regex_split_anchored": lambda x: text.regex_split_with_offsets(x, r"^a|\bun| "),
        "whitespace": white.tokenize_with_offsets,
        "whitespace_v1": first_version,
        "wordpiece": pieces,
        "wordpiece_strings": partial(pieces, token_out_type=tf.string, max_chars_per_token=2),
        "wordpiece_no_unknown": partial(pieces, token_out_type=tf.string, unknown_token=None, max_bytes_per_word=8),
        "wordpiece_split_unknown": partial(pieces, token_out_type=tf.string, split_unknown_characters=True),
        "bert": lambda x: text.BertTokenizer(table, lower_case=True).tokenize_with_offsets(x),
        "bert_cased": lambda x: text.BertTokenizer(table).tokenize_with_offsets(x),
    }
    for kind in [tf.int64, tf.string]:
        whole = text.FastWordpieceTokenizer(VOCABULARY, token_out_type=kind)
        words = text.FastWordpieceTokenizer(VOCABULARY, token_out_type=kind, no_pretokenization=True)
        calls[f"fast_wordpiece_{kind.name}"] = whole.tokenize_with_offsets
        calls[f"fast_words_{kind.name}"] = partial(lambda own, x: own.tokenize_with_offsets(white.tokenize(x)), words)
    calls["fast_normalize"] = text.FastBertNormalizer(lower_case_nfd_strip_accents=True).normalize_with_offsets
    for name, call in calls.items():
        calls[name] = Holder(call, table)
    return TEXTS, calls


class Holder(tf.Module):
    """A call, with the objects that must be saved with it."""

    def __init__(self, call: Callable[[Any], Any], *held: object) -> None:
        self.call, self.held = call, list(held)

    def __call__(self, x: Any) -> Any:
        return self.call(x)


def strings() -> Family:
    s = tf.strings
    numbers = [tf.constant([0.1, 1e-7, 16777217, 1 / 3, -0.0, np.inf, np.nan], kind) for kind in ["float32", "float64"]]
    cube = tf.reshape(tf.range(60), [3, 4, 5])
    return TEXTS[:5], {
        "character_ngrams": lambda x: s.ngrams(s.unicode_split(x, "UTF-8"), [2, 3], separator=""),
        "bytes_split": s.bytes_split,
        "ragged_join": lambda x: s.reduce_join(s.split(x), axis=1, separator="_"),
        "segment_join": lambda x: s.unsorted_segment_join(tf.stack([x, x[::-1]], 1), [2, 0, 2, 0, 2], 4, "+"),
        "script": lambda x: s.unicode_script(tf.concat([s.unicode_decode(x, "UTF-8").values, [-1, 0x110000]], 0)),
        "format_strings": lambda x: s.format("{} and {}: {}", (x[:3], x[4], s.length(x) > 40)),
        "format_numbers": lambda x: s.format("{} {} {}", (*numbers, tf.size(x)), summarize=-1),
        "format_edges": lambda x: [s.format("{}{}", (cube + tf.size(x), cube[:, :0]), summarize=n) for n in [1, 2]],
    }


def linalg() -> Family:
    la = tf.linalg

    def positive(x: Any) -> Any:
        return tf.matmul(x, x, transpose_b=True) + tf.eye(4)

    def failed_cholesky(x: Any) -> Any:
        # TensorFlow leaves the upper triangle of a failure unwritten.
        return la.band_part(la.cholesky(-positive(x)), -1, 0)

    def bands(x: Any) -> Any:
        x = tf.ensure_shape(x, [2, 4, 4])
        results = []
        for align in ["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"]:
            for k in [1, (-3, 1), (1, 2), (-2, -1)]:
                part = la.diag_part(x[..., :3], k=k, padding_value=9.0, align=align)
                built = la.diag(part, k=k, num_rows=4, num_cols=3, padding_value=7.0, align=align)
                whole = [part, built, la.diag(part, k=k, align=align), la.set_diag(x[..., :3], -part, k=k, align=align)]
                results += [tf.reshape(one, [-1]) for one in whole]
        return tf.concat(results, 0)

    def svd(x: Any) -> Any:
        s, u, v = la.svd(x)
        _, whole, _ = la.svd(x, full_matrices=True)
        return s, tf.matmul(u * s[:, None], v, transpose_b=True), tf.matmul(whole, whole, transpose_a=True)

    def eigh(x: Any) -> Any:
        values, vectors = la.eigh(x)
        return values, tf.abs(vectors), tf.matmul(vectors * values[:, None], vectors, transpose_b=True)

    return floats(2, 4, 4), {
        "eye": lambda x: tf.eye(tf.shape(x)[0], 3, batch_shape=[2], dtype=tf.int32),
        "bands": bands,
        "old_diagonals": lambda x: RAW.MatrixSetDiag(input=RAW.MatrixDiag(diagonal=x), diagonal=-x),
        "tensor_diag": lambda x: (la.tensor_diag(x[0, :2, :3]), la.tensor_diag_part(tf.reshape(x[0], [2, 2, 2, 2]))),
        "trace": la.trace,
        "det": lambda x: (la.det(x), *la.slogdet(x), la.logdet(positive(x)), la.det(x[:, :0, :0])),
        "inv": lambda x: (la.inv(x), la.inv(x * 1e10, adjoint=True) * 1e10),
        "solve": lambda x: (la.solve(x, x[::-1, :, :2]), la.solve(x, x[::-1], adjoint=True)),
        "triangular": lambda x: [la.triangular_solve(x, x[0], lower=a, adjoint=b) for a in BOTH for b in BOTH],
        "cholesky": lambda x: (la.cholesky_solve(la.cholesky(positive(x)), x), failed_cholesky(x)),
        "lu": lambda x: (*la.lu(x), la.lu_solve(*la.lu(x), x[::-1])),
        "qr": lambda x: [*la.qr(x[..., :2]), *la.qr(x[:, :3]), *la.qr(x[..., :2], full_matrices=True), *la.qr(x * 0)],
        "svd": lambda x: [svd(one) for one in [x, x[..., :2], x[:, :3], x * 0, tf.ones_like(x)]],
        "eigh": lambda x: (*eigh(x), la.eigvalsh(x * 1e15)),
        "lstsq": lambda x: [la.lstsq(one, one[..., :1] + 1, fast=False) for one in [x[..., :2], x[:, :2]]],
        "ridge": lambda x: la.lstsq(x[..., :2], x, l2_regularizer=0.5),
        "pinv": lambda x: (la.pinv(x[:, :3]), la.matrix_rank(x)),
        "norm": lambda x: [tf.norm(x, order, [-2, -1]) for order in ["fro", 1, 2, np.inf]],
        "expm": la.expm,
        "cross": lambda x: la.cross(x[0, :, :3], x[1, :, 1:]),
        "matvec": lambda x: (la.matvec(x, x[:, 0]), la.tensordot(x, x, [[1], [2]]), la.l2_normalize(x, -1)),
    }


def images() -> Family:
    im = tf.image

    def resize(method: str, x: Any) -> Any:
        return [im.resize(x, size, method, antialias=smooth) for size in [(3, 11), (5, 2)] for smooth in BOTH]

    def moved(x: Any) -> Any:
        settings = {"images": x, "size": [6, 7], "scale": [0.7, 1.6], "translation": [1.5, -2.25]}
        return [RAW.ScaleAndTranslate(**settings, kernel_type=kind) for kind in ["box", "lanczos1", "keyscubic"]]

    methods = ["bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"]
    pixels = RANDOM.integers(0, 5, (1, 7, 6, 3)).astype(np.float32) / 4
    return pixels, {
        **{method: partial(resize, method) for method in methods},
        "moved": moved,
        "area_corners": lambda x: RAW.ResizeArea(images=tf.cast(x * 255, tf.uint8), size=[3, 9], align_corners=True),
        "hsv": lambda x: (im.rgb_to_hsv(x), im.hsv_to_rgb(x)),
        "hue": lambda x: (im.adjust_hue(x, 0.3), im.adjust_hue(x * 255 - 9, -0.45)),
        "saturation": lambda x: (im.adjust_saturation(x, 0.4), im.adjust_saturation(x * 255, 3)),
        "tone": lambda x: (im.adjust_contrast(x, 1.5), im.adjust_brightness(x, 0.1), im.adjust_gamma(x, 2.0)),
        "spaces": lambda x: (im.rgb_to_grayscale(x), im.rgb_to_yuv(x), im.grayscale_to_rgb(x[..., :1])),
        "standardize": lambda x: (im.per_image_standardization(x), im.convert_image_dtype(x, tf.uint8, True)),
        "crops": lambda x: (im.central_crop(x, 0.5), im.resize_with_crop_or_pad(x, 4, 9), im.resize_with_pad(x, 4, 9)),
        "flips": lambda x: (im.flip_left_right(x), im.flip_up_down(x), im.rot90(x, 3), im.transpose(x)),
        "edges": lambda x: (im.sobel_edges(x), *im.image_gradients(x), im.total_variation(x)),
        "likeness": lambda x: (im.psnr(x, x * x, 1.0), im.ssim(x, x * x, 1.0, filter_size=3)),
        "patches": lambda x: im.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "SAME"),
    }


def sparse() -> Family:
    sp = tf.sparse

    def reduced(reduce: Callable[..., Any], s: Any) -> Any:
        settings = [(axis, keep) for axis in [None, 1, [0, -1]] for keep in BOTH]
        dense = [reduce(s, axis, keepdims=keep) for axis, keep in settings]
        return dense, reduce(s, 1, output_is_sparse=True), reduce(s, 0, keepdims=True, output_is_sparse=True)

    def ids(s: Any) -> Any:
        return sp.reshape(s.with_values(s.indices[:, 2]), [3, 8])

    def other(s: Any) -> Any:
        return sp.from_dense(-sp.to_dense(s)[::-1])

    calls: Calls = {
        "reduce_sum": partial(reduced, sp.reduce_sum),
        "reduce_max": partial(reduced, sp.reduce_max),
        "add": lambda s: (sp.add(s, other(s)), sp.add(s, other(s), 0.5), sp.add(s, sp.to_dense(other(s)))),
        "extremes": lambda s: (sp.maximum(s, other(s)), sp.minimum(s, other(s))),
        "with_dense": lambda s: (s * tf.range(4.0), s / tf.constant([[2.0], [4.0]])),
        "softmax": sp.softmax,
        "split": lambda s: sp.split(s, 3, -1),
        "layout": lambda s: (sp.transpose(s), sp.expand_dims(s, 1), sp.reshape(s, [-1, 6]), sp.reset_shape(s)),
        "retain": lambda s: (sp.retain(s, s.values > 0), sp.map_values(tf.abs, s)),
        "eye": lambda s: sp.eye(s.dense_shape[0]),
        "indicator": lambda s: sp.to_indicator(s.with_values(s.indices[:, 2]), 5),
        "bincount": lambda s: [sp.bincount(s.indices, axis=axis, maxlength=3) for axis in [0, -1]],
        "bincount_weights": lambda s: sp.bincount(s.indices[:, 2], s.values, minlength=7),
        "bincount_sparse": lambda s: sp.bincount(ids(s), axis=-1, binary_output=True),
    }
    through = {name: partial(lambda f, x: f(sp.from_dense(x)), call) for name, call in calls.items()}
    return floats(3, 2, 4) * (RANDOM.random((3, 2, 4)) < 0.6).astype(np.float32), dict(through)


def ragged() -> Family:
    rg = tf.ragged
    calls: Calls = {
        "reduce": lambda r: [f(r, axis) for f in [tf.reduce_sum, tf.reduce_max, tf.reduce_mean] for axis in [0, 1]],
        "join": lambda r: (tf.concat([r, r], 0), tf.concat([r, r], 1), rg.stack([r, r]), tf.tile(r, [2, 2])),
        "index": lambda r: (r[:, :2], r[:, -1:], r[::-1], tf.gather(r, [3, 0]), tf.gather_nd(r, [[0, 1]])),
        "mask": lambda r: (rg.boolean_mask(r, r > 0), tf.where(r > 0, r, -r), tf.reverse(r, [1])),
        "convert": lambda r: (r.to_tensor(9.0), r.to_sparse(), tf.RaggedTensor.from_tensor(r.to_tensor(), padding=0)),
        "broadcast": lambda r: (r + tf.range(4.0)[:, None], tf.nn.softmax(r), tf.cumsum(r, 1)),
        "range": lambda r: (rg.range(r.row_lengths()), tf.one_hot(rg.range(r.row_lengths()), 3)),
        "bincount": lambda r: tf.sparse.bincount(rg.range(r.row_lengths()), r, axis=-1),
        "partition": lambda r: rg.stack_dynamic_partitions(r, [1, 0, 1, 1], 2),
        "embed": lambda r: tf.nn.embedding_lookup_sparse(tf.eye(5), rg.range(r.row_lengths()), None),
        "safe_embed": lambda r: tf.nn.safe_embedding_lookup_sparse(tf.eye(5), rg.range(r.row_lengths())),
    }
    rows = partial(tf.RaggedTensor.from_row_splits, row_splits=[0, 3, 3, 4, 8])
    return floats(8), {name: partial(lambda f, x: f(rows(x)), call) for name, call in calls.items()}


def random() -> Family:
    r = tf.random

    def stateless(kind: tf.DType, seed: Any) -> Any:
        draws = [r.stateless_uniform, r.stateless_normal, r.stateless_truncated_normal]
        return [draw([3, 7], seed, dtype=kind) for draw in draws]

    def seeded(seed: Any) -> Any:
        shape = tf.shape(seed) * 5
        draws = [draw(shape, seed=3) for draw in [r.uniform, r.normal, r.truncated_normal]]
        return draws, r.uniform(shape, -3, 9, tf.int32, seed=4), tf.nn.dropout(tf.ones(shape), 0.5, seed=5)

    return np.array([7, -2], np.int32), {
        **{kind.name: partial(stateless, kind) for kind in [tf.float16, tf.float32, tf.float64]},
        "integers": lambda seed: [r.stateless_uniform([9], seed, -5, 2**30, kind) for kind in [tf.int32, tf.int64]],
        "bits": lambda seed: [r.stateless_uniform([5], seed, None, None, kind) for kind in [tf.int32, tf.uint64]],
        "first_version": lambda seed: RAW.StatelessRandomUniformInt(shape=[5], seed=seed, minval=2, maxval=99),
        "seeded": seeded,
    }


def layer_calls(layers: dict[str, Any]) -> Calls:
    return {name: Holder(layer, *tables_of(layer), *(one.value for one in layer.variables)) for name, layer in layers.items()}


def tables_of(layer: Any) -> list[object]:
    inner = getattr(layer, "_lookup_layer", layer)
    return [inner.lookup_table] if hasattr(inner, "lookup_table") else []


def keras_text() -> Family:
    k, lines = keras.layers, ["The ferry, the FOG!", "café au lait", "", "fog"]
    layers = {mode: k.TextVectorization(output_mode=mode, ngrams=2) for mode in ["int", "multi_hot", "count", "tf_idf"]}
    layers |= {"characters": k.TextVectorization(split="character", output_sequence_length=9)}
    layers |= {"lookup": k.StringLookup(num_oov_indices=2), "one_hot": k.StringLookup(output_mode="one_hot")}
    for layer in layers.values():
        layer.adapt(lines[:2])
    return lines, layer_calls(layers | {"hashing": k.Hashing(7), "salted": k.Hashing(7, salt=[1, 2])})


def keras_numbers() -> Family:
    k = keras.layers
    layers = {
        "lookup": k.IntegerLookup(vocabulary=[4, 1], num_oov_indices=2),
        "count": k.CategoryEncoding(6, "count"),
        "multi_hot": k.CategoryEncoding(6, "multi_hot"),
        "normalization": k.Normalization(mean=2.0, variance=4.0, axis=None),
        "discretization": k.Discretization([0.5, 3.0]),
        "hashing": k.Hashing(5),
    }
    cross = k.HashedCrossing(5)
    return np.array([[1, 4, 4], [0, 5, 2]]), layer_calls(layers) | {"cross": lambda x: cross((x[:, 0], x[:, 1]))}


def keras_images() -> Family:
    k = keras.layers
    layers = {
        "resizing": k.Resizing(4, 3, antialias=True, crop_to_aspect_ratio=True),
        "rescaling": k.Rescaling(0.5, -1),
        "center_crop": k.CenterCrop(3, 3),
        "auto_contrast": k.AutoContrast((0, 1)),
    }
    off = [k.RandomFlip(), k.RandomRotation(0.1), k.RandomZoom(0.1), k.RandomCrop(5, 5), k.RandomContrast(0.1)]
    switched_off = {layer.name: partial(layer, training=False) for layer in off}
    return RANDOM.random((1, 7, 6, 3), np.float32), layer_calls(layers) | switched_off


def write_tensor(path: Path, name: str, tensor: tf.Tensor) -> None:
    array = np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
    if tensor.dtype == tf.string:
        proto = helper.make_tensor(name, TensorProto.STRING, [0], [])
        proto.dims[:] = array.shape
        proto.string_data.extend(array.flat)
    else:
        proto = numpy_helper.from_array(array, name)
    path.write_bytes(proto.SerializeToString())


def write_case(case: Path, data: Any, calls: Calls) -> None:
    def serve(x: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = {name: tf.nest.flatten(call(x), expand_composites=True) for name, call in calls.items()}
        return {f"{name}_{k}": part for name in parts for k, part in enumerate(parts[name])}

    x, module = tf.constant(data), tf.Module()
    module.held = [call.held for call in calls.values() if isinstance(call, Holder)]
    spec = tf.TensorSpec([None, *x.shape[1:]], x.dtype, "x")
    function = tf.function(serve, autograph=False).get_concrete_function(spec)
    tf.saved_model.save(module, str(case / "model"), function)
    (case / "model/fingerprint.pb").unlink()
    (folder := case / "test_data_set_0").mkdir()
    write_tensor(folder / "input_0.pb", "x", x)
    for k, (name, answer) in enumerate(sorted(function(x).items())):
        write_tensor(folder / f"output_{k}.pb", name, answer)
    note = f"{', '.join(calls)}. Expected outputs from TensorFlow {tf.__version__}."
    (case / "case.json").write_text(json.dumps({"rtol": 1e-3, "atol": 1e-4, "note": note}) + "\n", encoding="utf-8")


FAMILIES = [tokenizers, strings, linalg, images, sparse, ragged, random, keras_text, keras_numbers, keras_images]


def main() -> None:
    if sys.argv[1:]:
        for family in FAMILIES:
            data, calls = family()
            for name, call in calls.items():
                write_case(Path(sys.argv[1], f"{family.__name__}_{name}"), data, {name: call})
        return
    with tempfile.TemporaryDirectory() as scratch:
        for family in FAMILIES:
            write_case(Path(scratch, family.__name__), *family())
        with tarfile.open(Path(__file__).parent / "cases/tf-calls.tar.gz", "w:gz") as archive:
            archive.add(scratch, "tf-calls", filter=lambda info: info.replace(mtime=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    main()

"""Run `inferry run` over folders of cases in the layout of the ONNX backend tests, and compare the results.

The comparison is done here, with numpy, so that it does not depend on the code under test. Exactly the
cases in known_failures.txt must fail, and in the way that it says.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

MODEL_NAMES = ("model.onnx", "model.pb", "model.pbtxt", "model")
KNOWN_FAILURES = Path(__file__).parents[2] / "crates/inferry-cli/tests/known_failures.txt"
REFUSAL_MEMORY = 4 << 30
REFUSAL_SECONDS = 10


class Failure(Exception):
    """A case did not hold. The text starts with the kind: refused, wrong, accepted, vague or crash."""


def find_model(case: Path) -> Path | None:
    return next((case / name for name in MODEL_NAMES if (case / name).exists()), None)


def find_cases(root: Path) -> list[Path]:
    if find_model(root):
        return [root]
    return [case for child in sorted(root.iterdir()) if child.is_dir() for case in find_cases(child)]


def numbered(folder: Path, stem: str) -> list[Path]:
    return sorted(folder.glob(f"{stem}_*.pb"), key=lambda path: int(path.stem.rsplit("_", 1)[1]))


def output_kinds(model: Path) -> list[Any]:
    """The message type of each graph output; empty where all are tensors."""
    if model.suffix != ".onnx" or model.stat().st_size > 1 << 20:
        return []
    kinds = {"sequence_type": onnx.SequenceProto, "optional_type": onnx.OptionalProto}
    outputs = onnx.load(model, load_external_data=False).graph.output
    found = [kinds.get(output.type.WhichOneof("value"), onnx.TensorProto) for output in outputs]
    return found if set(found) - {onnx.TensorProto} else []


def compare(got: Any, want: Any, rtol: float, atol: float) -> None:
    if isinstance(want, onnx.OptionalProto):
        for field in ("tensor_value", "sequence_value"):
            if got.HasField(field) != want.HasField(field):
                raise Failure(f"wrong: presence of {field}")
            if want.HasField(field):
                compare(getattr(got, field), getattr(want, field), rtol, atol)
    elif isinstance(want, onnx.SequenceProto):
        if len(got.tensor_values) != len(want.tensor_values):
            raise Failure(f"wrong: {len(got.tensor_values)} elements, expected {len(want.tensor_values)}")
        for got_item, want_item in zip(got.tensor_values, want.tensor_values):
            compare(got_item, want_item, rtol, atol)
    else:
        compare_tensors(got, want, rtol, atol)


def compare_tensors(got: onnx.TensorProto, want: onnx.TensorProto, rtol: float, atol: float) -> None:
    dtype = onnx.TensorProto.DataType.Name(want.data_type)
    if got.data_type != want.data_type or list(got.dims) != list(want.dims):
        got_dtype = onnx.TensorProto.DataType.Name(got.data_type)
        raise Failure(f"wrong: {want.name} is {got_dtype}{list(got.dims)}, expected {dtype}{list(want.dims)}")
    if dtype == "STRING":
        if list(got.string_data) != list(want.string_data):
            raise Failure(f"wrong: {want.name} is {got.string_data[:4]}, expected {want.string_data[:4]}")
        return
    a, b = numpy_helper.to_array(got), numpy_helper.to_array(want)
    if "INT" in dtype or dtype == "BOOL":
        same = a == b
    else:
        # One unit in the last place is within what a 16-bit float can promise.
        rtol = max(rtol, {"FLOAT16": 2**-10, "BFLOAT16": 2**-7}.get(dtype, 0))
        wide = np.complex128 if "COMPLEX" in dtype else np.float64
        same = np.isclose(a.astype(wide), b.astype(wide), rtol, atol, equal_nan=True)
    if not np.all(same):
        first = tuple(int(i) for i in np.argwhere(~np.asarray(same))[0])
        raise Failure(f"wrong: {want.name}{list(first)} is {a[first]}, expected {b[first]}")


def call(command: list[str], seconds: float, memory: int | None = None) -> subprocess.CompletedProcess[str]:
    try:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace") as child:
            if memory:
                resource.prlimit(child.pid, resource.RLIMIT_AS, (memory, memory))
            try:
                stderr = child.communicate(timeout=seconds)[1]
            finally:
                child.kill()
    except subprocess.TimeoutExpired:
        raise Failure(f"crash: no answer in {seconds} s") from None
    if child.returncode not in (0, 1) or "panicked" in stderr:
        raise Failure(f"crash: exit {child.returncode}: {stderr.strip()}")
    return subprocess.CompletedProcess(command, child.returncode, "", stderr.strip())


def check_refusal(command: list[str], case: Path, words: list[list[str]]) -> None:
    done = call(command, REFUSAL_SECONDS, REFUSAL_MEMORY)
    if done.returncode == 0:
        raise Failure("accepted: it should have been refused")
    message = done.stderr.replace(str(case), "").lower()  # The folder's name must not supply the words.
    for group in words:
        if not any(word.lower() in message for word in group):
            raise Failure(f"vague: none of {group} in: {done.stderr}")


def stored_name(case: Path) -> str:
    return f"{case.parent.name}/{case.name}.inferry"


def check_case(case: Path, args: argparse.Namespace) -> None:
    model = find_model(case)
    assert model is not None
    spec = json.loads((case / "case.json").read_text()) if (case / "case.json").exists() else {}
    kinds = [] if "error" in spec else output_kinds(model)
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--signature", spec["signature"]] if "signature" in spec else []
        flags += ["--no-optimize"] if args.no_optimize else []
        if args.convert and "error" not in spec:
            converted = Path(scratch, "model.inferry")
            done = call([args.inferry, "convert", str(model), str(converted)], args.timeout)
            if done.returncode:
                raise Failure(f"refused: convert: {done.stderr}")
            model = converted
        if args.stored:
            model = Path(scratch, "model.inferry")
            model.write_bytes(args.stored.read(stored_name(case)))
        data_sets = sorted(case.glob("test_data_set_*")) or [case]
        feeds = [(data, "input") for data in data_sets]
        feeds += [(data, "sparse_input") for data in data_sets if numbered(data, "sparse_input")]
        for data, stem in feeds:
            out = Path(scratch, stem, data.name)
            command = [args.inferry, "run", str(model), *flags, "--output-dir", str(out), "--output-format", "pb"]
            command += [word for path in numbered(data, stem) for word in ("--input", str(path))]
            if "error" in spec:
                check_refusal(command, case, spec["error"])
                continue
            expected = [
                (kinds[k] if kinds else onnx.TensorProto).FromString(path.read_bytes())
                for k, path in enumerate(numbered(data, "output"))
            ]
            if not expected:
                raise Failure("wrong: the case has no expected output")
            done = call(command + [word for value in expected for word in ("--output", value.name)], args.timeout)
            if done.returncode:
                raise Failure(f"refused: {done.stderr}")
            for k, want in enumerate(expected):
                if not (out / f"output_{k}.pb").exists():
                    raise Failure(f"wrong: no output_{k}.pb was written")
                got = type(want).FromString((out / f"output_{k}.pb").read_bytes())
                compare(got, want, spec.get("rtol", 1e-3), spec.get("atol", 1e-5))


def known_failures(no_optimize: bool) -> dict[str, str]:
    """How each case is known to fail: refused or wrong."""
    entries = (line.split() for line in KNOWN_FAILURES.read_text().splitlines() if line and line[0] != "#")
    return {name: kind for name, kind, *flags in entries if no_optimize or not flags}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", nargs="+", type=Path, help="cases, or folders of them")
    parser.add_argument("--inferry", default="target/release/inferry", help="the binary to run")
    parser.add_argument("--only", default="", help="a regular expression over case names")
    parser.add_argument("--convert", action="store_true", help="go through `inferry convert` first")
    parser.add_argument("--stored", type=zipfile.ZipFile, help="run this archive's .inferry files instead")
    parser.add_argument("--no-optimize", action="store_true", help="pass that flag on")
    parser.add_argument("--timeout", type=float, default=120)
    args = parser.parse_args()
    cases = [case for root in args.roots for case in find_cases(root.resolve()) if re.search(args.only, case.name)]
    if args.stored:
        cases = [case for case in cases if stored_name(case) in args.stored.NameToInfo]

    def attempt(case: Path) -> str | None:
        try:
            check_case(case, args)
        except Failure as failure:
            return str(failure)
        return None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = {case: why for case, why in zip(cases, pool.map(attempt, cases)) if why}
    known, surprises = known_failures(args.no_optimize), 0
    for case in cases:
        name, why = f"{case.parent.name}/{case.name}", failures.get(case)
        if (why and why.split(":")[0]) != known.get(name):
            surprises += 1
            print(f"{name}: {' '.join((why or 'holds, but is listed').split())[:300]}")
    passed = len(cases) - len(failures)
    refused = sum(why.startswith("refused") for why in failures.values())
    wrong = sum(why.startswith("wrong") for why in failures.values())
    broken = len(failures) - refused - wrong
    print(f"{passed} of {len(cases)} hold; {refused} refused, {wrong} wrong, {broken} crashed or badly refused")
    return 0 if cases and not surprises else 1


if __name__ == "__main__":
    sys.exit(main())
